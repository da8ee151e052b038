"""The repository's servers as targets: each joins the entries that launch it, or stands alone."""

import hashlib
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from mcptrust.catalogue import UNREADABLE, finding
from mcptrust.inputs.inventory import Inventory
from mcptrust.model.finding import Finding
from mcptrust.model.location import Location, Span
from mcptrust.model.report import FileRecord, FileStatus
from mcptrust.model.target import Target
from mcptrust.source.analysis import Analysis, analyse, united
from mcptrust.source.declarations.servers import Declarations, Server
from mcptrust.source.imports import Sources
from mcptrust.source.layout import Search, language_of, settings
from mcptrust.source.manifests import judge_manifest
from mcptrust.source.packages import Package, shows
from mcptrust.source.runtime import deep_stack
from mcptrust.source.servers import Grouping, Unit
from mcptrust.source.tree import Tree, within
from mcptrust.text.document import UnreadableError


def with_servers(
    inventory: Inventory, tree: Tree, search: Search, packages: Sequence[Package], entries: Mapping[str, str]
) -> Inventory:
    """`entries` has the file that each config entry launches, by the entry's id."""
    reader = _Reader(tree, search)
    with deep_stack():
        servers = [reader.launched_by(one, entries[one.id]) for one in inventory.targets if one.id in entries]
        servers += reader.standalone()
        declarations = Declarations(reader.sources, packages, inventory.other_paths)
        targets = [*(one for one in inventory.targets if one.id not in entries), *declarations.complete(servers)]
    declaring = {path: FileRecord(path, FileStatus.SCANNED) for path in declarations.files}
    records = {**declaring, **reader.records, **{record.path: record for record in inventory.files}}
    return replace(
        inventory,
        targets=tuple(sorted(targets, key=lambda target: target.id)),
        files=tuple(records[path] for path in sorted(records)),
    )


class _Reader:
    def __init__(self, tree: Tree, search: Search) -> None:
        self._tree = tree
        self.sources = Sources(tree)
        self._grouping = Grouping(self.sources, search)
        self._taken: set[str] = set()
        self.launched = cache(self._launched)
        self.records: dict[str, FileRecord] = {}

    def launched_by(self, target: Target, entry: str) -> Server:
        written = [path for unit in self._grouping.sources_of(entry) for path in unit.roots]
        return Server(self.joined(target, self.launched(entry)), [*written, *self._grouping.launched_by(entry).roots])

    def _launched(self, entry: str) -> Analysis:
        """Compiled code is what runs, but its sources are what a reviewer reads, so findings point at those first."""
        unit = self._grouping.launched_by(entry)
        written = self._grouping.sources_of(entry)
        self._taken.update(*(one.creators for one in (unit, *written)))
        if not written:
            return self._analysed(unit)
        compiled = analyse(self.sources, unit, is_own=False)
        notes = [f"{error.path} was not analysed, as {error.cause}; its sources were." for error in compiled.failures]
        return united([*map(self._analysed, written), replace(compiled, failures=(), notes=tuple(notes))])

    def standalone(self) -> Iterator[Server]:
        for unit in self._grouping.units(self._taken):
            analysis = self._analysed(unit)
            if analysis.is_server or any(error.path in unit.creators for error in analysis.failures):
                name = analysis.name or posixpath.splitext(posixpath.basename(unit.entry))[0]
                target = Target(f"{unit.entry}#{name}", name, analysis.location)
                yield Server(self.joined(target, analysis), [unit.entry, *unit.roots])

    def _analysed(self, unit: Unit) -> Analysis:
        analysis = analyse(self.sources, unit)
        findings, failures, files = list(analysis.findings), list(analysis.failures), list(analysis.files)
        for path in self._manifests(unit):
            try:
                findings += judge_manifest(self._tree, path)
            except UnreadableError as error:
                failures.append(error)
            files.append(path)
        return replace(analysis, findings=tuple(findings), failures=tuple(failures), files=tuple(files))

    def _manifests(self, unit: Unit) -> Sequence[str]:
        """A manifest further up is the server's own only if it depends on an SDK."""
        project, language = self._tree.project_of(unit.entry), language_of(unit.entry) or ""
        paths = filter(self._tree.has, (within(project, name) for name in settings()[language]["manifests"]))
        is_beside = project == posixpath.dirname(unit.entry)
        return [path for path in paths if is_beside or shows("depends", language, self._tree.peek(path))]

    def joined(self, target: Target, analysis: Analysis) -> Target:
        self.records |= {p: FileRecord(p, FileStatus.SCANNED) for p in analysis.files if p not in self.records}
        self.records |= {e.path: FileRecord(e.path, FileStatus.UNREADABLE, e.cause) for e in analysis.failures}
        return replace(
            target,
            listings=(*target.listings, *filter(None, [analysis.listing])),
            findings=(*target.findings, *analysis.findings, *map(self._not_analysed, analysis.failures)),
            notes=(*target.notes, *analysis.notes),
        )

    def _not_analysed(self, error: UnreadableError) -> Finding:
        content = self._tree.peek(error.path).replace(b"\r\n", b"\n")
        location = Location(error.path, span=Span(error.line or 1))
        message = f"{error.path} is part of the server's code and was not analysed: {error.cause}."
        return finding(UNREADABLE, message, location, basis=hashlib.sha256(content).hexdigest())
