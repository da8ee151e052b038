"""The source analysis for a package's archive."""

import configparser
from collections.abc import Mapping, Sequence

from mcptrust.catalogue import finding
from mcptrust.model.location import Location, Span
from mcptrust.model.target import Observation, Target
from mcptrust.source.entries import declared, python_module
from mcptrust.source.layout import language_of, search
from mcptrust.source.packages import find_packages
from mcptrust.source.runtime import deep_stack
from mcptrust.source.tree import Tree, in_memory


def analyse_archive(files: Mapping[str, bytes], more_entries: Sequence[str] = ()) -> Observation:
    """The locations are inside the archive. The package's manifest is the registry client's to judge."""
    from mcptrust.source.analysis import analyse, united
    from mcptrust.source.declarations.servers import Declarations, Server
    from mcptrust.source.imports import Sources
    from mcptrust.source.limits import PACKAGE_SEEN_IN_PART
    from mcptrust.source.servers import Grouping, Unit

    tree = in_memory(files)
    sources = Sources(tree)
    grouping = Grouping(sources, search(files, files.__getitem__))
    # Whatever a package's entry points import runs on the user's machine, so all of it counts as the server's.
    entries = [
        path
        for path in (*declared("", tree), *_console_scripts(tree, files), *filter(files.__contains__, more_entries))
        if language_of(path)
    ]
    with deep_stack():
        units = [grouping.launched_by(entry) for entry in dict.fromkeys(entries)]
        servers, programs = (
            [unit for unit in units if unit.creators],
            [unit.entry for unit in units if not unit.creators],
        )
        # Programs that create no server mostly share their code, so they are followed together.
        together = [Unit(programs[0], tuple(programs), (), (), tuple(programs))] if programs else []
        units = [*servers, *together] if servers else [*together, *grouping.units()]
        analyses = [analyse(sources, unit, is_own=False) for unit in units]
        if not analyses:
            return Observation()
        whole = united(analyses)
        traced = Target("", "", listings=tuple(filter(None, [whole.listing])))
        server = Server(traced, [path for unit in units for path in (unit.entry, *unit.roots)])
        completed = Declarations(sources, find_packages(files, files.__getitem__), list(files)).complete([server])[0]
    # Its publisher, not the user, chose to minify it, so this is stated and does not fail the gate.
    skipped = [
        finding(
            PACKAGE_SEEN_IN_PART,
            f"The file was not analysed: {e.cause}.",
            Location(e.path, span=Span(e.line or 1)),
            basis=e.path,
        )
        for e in whole.failures
    ]
    return Observation(completed.listings, (*whole.findings, *skipped), notes=whole.notes)


def _console_scripts(tree: Tree, files: Mapping[str, bytes]) -> list[str]:
    parser = configparser.ConfigParser(strict=False, interpolation=None)
    try:
        for path in (path for path in files if path.endswith(".dist-info/entry_points.txt")):
            parser.read_string(files[path].decode(errors="replace"))
    except configparser.Error:
        return []
    targets = parser["console_scripts"].values() if parser.has_section("console_scripts") else ()
    return [file for target in targets for file in list(python_module(target.partition(":")[0].strip(), "", tree))[:1]]
