"""Sorts the code files into servers."""

import posixpath
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeAlias

from mcptrust.source.entries import declared, sources_of
from mcptrust.source.imports import Sources
from mcptrust.source.layout import Search, in_folder, language_of, shows

Project: TypeAlias = tuple[str, str]
"""A folder, and the language of the code that its manifest covers."""

_USUAL_ENTRIES = ("__main__.py", "main.py", "main.go", "index.ts", "main.ts")
_ENTRY_DEPTH = 3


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
        self._tree = sources.tree
        self._reach = cache(lambda path: frozenset(sources.reachable([path])))
        self._project_in = cache(self._find_project)
        self._registrars = cache(self._find_registrars)
        self._entry_points = cache(self._find_entry_points)
        self._code: dict[Project, list[str]] = {}
        for path in search.code:
            self._code.setdefault(self._project(path), []).append(path)
        creating = set(map(self._project, search.creators))
        self._stand_ins = frozenset(path for path in search.registrars if self._project(path) not in creating)
        """Where a dependency creates a project's server, the files that register with it stand for its creator."""
        self._creators = self._stand_ins.union(search.creators)

    def units(self, taken: Collection[str] = ()) -> list[Unit]:
        """Every server but those whose creating file is already part of one."""
        return [unit for project in self._code for unit in self._units(project, taken)]

    def launched_by(self, entry: str) -> Unit:
        creators: Sequence[str] = sorted(self._reach(entry) & self._creators)
        if not creators and entry in self._entry_points(self._project(entry)):
            # An entry point that finds its project's only server in a way that no import shows.
            others = self._units(self._project(entry))
            creators = others[0].creators if len(others) == 1 else ()
        return replace(self._unit(entry, [entry], creators), launched=(entry,))

    def sources_of(self, entry: str) -> list[Unit]:
        """For a compiler's output, the servers that its sources create."""
        project = self._project(entry)
        if not (self._is_compiled(entry) and self._has_sources(project)):
            return []
        units = (self.launched_by(path) for path in sources_of(entry, self._tree) if not self._is_compiled(path))
        return [unit for unit in units if unit.creators][:1] or self._units(project)

    def _project(self, path: str) -> Project:
        return self._project_in(path.rpartition("/")[0], path[path.rfind(".") :])

    def _find_project(self, folder: str, suffix: str) -> Project:
        """Compiled output belongs to the project that it lies in, even if it has a manifest of its own."""
        folders = folder.split("/") if folder else []
        cut = next((index for index, step in enumerate(folders) if in_folder("compiled", f"{step}/")), len(folders))
        return self._tree.project_of("/".join([*folders[:cut], f"any{suffix}"])), language_of(suffix) or ""

    def _is_compiled(self, path: str) -> bool:
        twins = (re.sub(r"\.[cm]?js$", ending, path) for ending in (".ts", ".mts"))
        return in_folder("compiled", path) or ".min." in path or any(self._tree.has(t) for t in twins if t != path)

    def _has_sources(self, project: Project) -> bool:
        return any(path in self._creators and not self._is_compiled(path) for path in self._code.get(project, ()))

    def _preferred(self, project: Project, paths: Sequence[str]) -> list[str]:
        """Without the compiled ones, if the project has a server's sources."""
        return [path for path in paths if not self._is_compiled(path)] if self._has_sources(project) else list(paths)

    def _units(self, project: Project, taken: Collection[str] = ()) -> list[Unit]:
        """Files that create a server are parts of one if one imports the other, or an entry point imports both."""
        found = [path for path in self._code.get(project, ()) if path in self._creators and path not in taken]
        creators = self._preferred(project, found)
        entries = self._entry_points(project) if creators else []
        groups = [group for group in [self._stand_ins.intersection(creators)] if group]
        for start in (*creators, *entries):
            if group := self._reach(start).intersection(creators):
                joined = group.union(*(other for other in groups if other & group))
                groups = [*(other for other in groups if not other & group), joined]
        return [
            self._unit(
                max(members, key=lambda path: len(self._reach(path) & self._creators)),
                [path for path in entries if not self._reach(path).isdisjoint(members)],
                members,
            )
            for members in sorted(map(sorted, groups))
        ]

    def _unit(self, entry: str, starts: Sequence[str], creators: Sequence[str]) -> Unit:
        own = frozenset().union(*map(self._reach, (*starts, *creators)))
        candidates = (
            path for project in dict.fromkeys(map(self._project, creators)) for path in self._registrars(project)
        )
        registrars = (path for path in candidates if path in own or self._plugs_into(path, creators))
        return Unit(entry, tuple(starts), tuple(creators), tuple(registrars))

    def _find_entry_points(self, project: Project) -> list[str]:
        folder, language = project
        near = (path for path in self._code.get(project, ()) if path.count("/") - folder.count("/") <= _ENTRY_DEPTH)
        found = [*declared(folder, self._tree), *(path for path in near if posixpath.basename(path) in _USUAL_ENTRIES)]
        return self._preferred(project, [path for path in dict.fromkeys(found) if language_of(path) == language])

    def _find_registrars(self, project: Project) -> list[str]:
        others = (path for path in self._code.get(project, ()) if path not in self._creators)
        return [path for path in others if shows("registers", project[1], self._tree.peek(path))]

    def _plugs_into(self, path: str, creators: Sequence[str]) -> bool:
        """Whether a file that the server does not import registers with it, as a plug-in would."""
        if self._is_compiled(path) != self._is_compiled(creators[0]):
            return False
        if imported := self._reach(path) & self._creators:
            return not imported.isdisjoint(creators)
        rivals = [
            other
            for other in self._code[self._project(path)]
            if other in self._creators and self._is_compiled(other) == self._is_compiled(path)
        ]
        if any(path in self._reach(other) for other in rivals):
            return False
        nearest = max(
            rivals, key=lambda other: (len(posixpath.commonpath([other, path])), other in creators), default=None
        )
        return nearest in creators and b"mcp" in self._tree.peek(path).lower()
