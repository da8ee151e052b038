"""Sorts the code files into servers."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from mcptrust.source.entries import declared, sources_of
from mcptrust.source.imports import Sources
from mcptrust.source.layout import Search, in_folder, language_of, shows


@dataclass(frozen=True, slots=True)
class Unit:
    """The code of one server."""

    entry: str
    """The file that names it in reports."""
    starts: tuple[str, ...]
    """Entry points that lead to it."""
    creators: tuple[str, ...]
    registrars: tuple[str, ...]
    launched: tuple[str, ...] = ()
    """The entry points that are known to run as the server, whatever else they do."""

    @property
    def roots(self) -> list[str]:
        return list(dict.fromkeys([*self.starts, *self.creators, *self.registrars]))


class Grouping:
    def __init__(self, sources: Sources, search: Search) -> None:
        self._sources = sources
        self._tree = sources.tree
        self._search = search
        self._home = cache(lambda path: (self._tree.project_of(path), language_of(path)))
        self._reach = cache(lambda path: frozenset(sources.reachable([path])))
        self._registrars = cache(self._find_registrars)

    def sources_of(self, entry: str) -> list[Unit]:
        """For a compiler's output, the servers that its sources create."""
        units = self.units_of(entry) if self._looks_compiled(entry) else []
        built_from = (
            [self.launched_by(one) for one in sources_of(entry, self._tree) if one != entry][:1] if units else []
        )
        return [unit for unit in built_from if unit.creators] or units

    def _looks_compiled(self, path: str) -> bool:
        inside = path[len(self._home(path)[0]) :]
        has_source = any(
            self._tree.has(re.sub(r"\.[cm]?js$", ending, path)) for ending in (".ts", ".mts")
        ) and path.endswith("js")
        return (
            has_source
            or in_folder("compiled", path if in_folder("compiled", f"{self._home(path)[0]}/") else inside)
            or ".min." in inside
        )

    def units_of(self, path: str) -> list[Unit]:
        """The servers that the sources of this file's project create."""
        project = self._project(path)
        return self._units(
            [one for one in self._search.creators if not self._looks_compiled(one) and self._project(one) == project]
        )

    def _project(self, path: str) -> tuple[str, str | None]:
        """Compiled output belongs to the project that it lies in, even if it has a manifest of its own."""
        steps = path.split("/")
        cut = next(
            (index for index in range(len(steps) - 1) if in_folder("compiled", f"{steps[index]}/")), len(steps) - 1
        )
        return self._home("/".join([*steps[:cut], steps[-1]]))

    def units(self, taken: Iterable[str] = ()) -> list[Unit]:
        """Every server but those whose creating file is already part of one."""
        skipped = set(taken)
        written = {self._project(one) for one in self._search.creators if not self._looks_compiled(one)}
        wanted = (
            one for one in self._search.creators if not (self._looks_compiled(one) and self._project(one) in written)
        )
        return self._units([one for one in wanted if one not in skipped])

    def _units(self, creators: Sequence[str]) -> list[Unit]:
        """Files that create a server are parts of one if they import each other, or one entry point imports them."""
        entries = [one for home in dict.fromkeys(map(self._home, creators)) for one in self._entry_points(*home)]
        groups: list[set[str]] = []
        for start in (*creators, *entries):
            if group := set(self._reach(start).intersection(creators)):
                joined = [other for other in groups if other & group]
                groups = [other for other in groups if not other & group] + [group.union(*joined)]
        units = []
        for group in sorted(map(sorted, groups)):
            starts = [one for one in entries if not self._reach(one).isdisjoint(group)]
            outermost = max(group, key=lambda one: len(self._reach(one).intersection(group)))
            units.append(self._unit(outermost, starts, group))
        return units

    def launched_by(self, entry: str) -> Unit:
        creators = sorted(self._reach(entry).intersection(self._search.creators))
        if not creators and not self._looks_compiled(entry) and len(others := self.units_of(entry)) == 1:
            # An entry point that finds its server in a way that no import shows.
            if not shows("registers", language_of(entry) or "", self._tree.peek(entry)) and entry in self._entry_points(
                *self._home(entry)
            ):
                creators = list(others[0].creators)
        return replace(self._unit(entry, [entry], creators), launched=(entry,))

    def _entry_points(self, project: str, language: str | None) -> list[str]:
        found = [one for one in declared(project, self._tree) if language_of(one) == language]
        usual = ("__main__.py", "main.py", "main.go", "index.ts", "main.ts")
        found += [
            one
            for one in self._search.code
            if posixpath.basename(one) in usual
            and self._home(one) == (project, language)
            and one.count("/") - project.count("/") <= 3
        ]
        has_sources = any(
            not self._looks_compiled(one) for one in self._search.creators if self._home(one) == (project, language)
        )
        return [one for one in dict.fromkeys(found) if not (has_sources and self._looks_compiled(one))]

    def _unit(self, entry: str, starts: Sequence[str], creators: Sequence[str]) -> Unit:
        own = {path for one in (*starts, *creators) for path in self._reach(one)}
        registrars = [
            path
            for home in dict.fromkeys(map(self._home, creators))
            for path in self._registrars(home)
            if path in own or self._belongs(path, creators)
        ]
        return Unit(entry, tuple(starts), tuple(creators), tuple(registrars))

    def _find_registrars(self, home: tuple[str, str | None]) -> list[str]:
        creators = set(self._search.creators)
        files = (one for one in self._search.code if one not in creators and self._home(one) == home)
        return [one for one in files if shows("registers", home[1] or "", self._tree.peek(one))]

    def _belongs(self, path: str, creators: Sequence[str]) -> bool:
        """Whether a file that the server does not import registers with it, as a plug-in would."""
        if self._looks_compiled(path) != self._looks_compiled(creators[0]):
            return False
        if imported := self._reach(path).intersection(self._search.creators):
            return not imported.isdisjoint(creators)
        rivals = [one for one in self._search.creators if self._home(one) == self._home(path)]
        if any(path in self._reach(one) for one in rivals if self._looks_compiled(one) == self._looks_compiled(path)):
            return False
        nearest = max(rivals, key=lambda one: (len(posixpath.commonpath([one, path])), one in creators))
        return nearest in creators and b"mcp" in self._tree.peek(path).lower()
