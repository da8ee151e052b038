"""Which detectors run, in which order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mcptrust.detectors import capability, flows, injection, meta, unicode
from mcptrust.detectors.roles import merge_roles, profiles
from mcptrust.detectors.settings import Analysis, Settings
from mcptrust.model.finding import Finding
from mcptrust.model.location import Location
from mcptrust.model.report import ToolRoles
from mcptrust.model.surface import Surface


def analyse_surface(surface: Surface, settings: Settings) -> Analysis:
    """Run every stage over one server's launch and all its listings."""
    best_first = sorted(surface.listings, key=lambda listing: -listing.kind.rank)
    read = [tool for listing in best_first for tool in profiles(listing.tools)]
    tools = merge_roles(read)
    chains = flows.within_server(surface, read, tools)
    findings = (
        *unicode.detect(surface, settings),
        *injection.detect(surface, settings),
        *(_launch_findings(surface, settings, tools) if surface.launch else ()),
        *capability.detect(surface, read),
        *chains.findings,
        *meta.detect(surface, len(tools)),
    )
    return Analysis(findings, tools, chains.flows)


def analyse_context(context: str, members: Sequence[tuple[Surface, Analysis]], settings: Settings) -> Analysis:
    """What only shows across the enabled servers of one config: flows and name collisions.

    A finding that is one server's fault has its `server` set.
    """
    builtins = flows.builtin_tools(members[0][0].client) if settings.include_builtins and members else ()
    chains = flows.across_servers(context, members, builtins)
    findings = chains.findings
    if sum(bool(analysis.tools) for _, analysis in members) > 1:
        from mcptrust.detectors import collisions

        findings += tuple(collisions.detect(members))
    return Analysis(findings, builtins, chains.flows)


def _launch_findings(surface: Surface, settings: Settings, tools: Sequence[ToolRoles]) -> Iterator[Finding]:
    """Where more is hidden than release 1.0.0 hid, each finding also keeps the fingerprint that it had there."""
    former: dict[tuple[str, Location, str], tuple[str, ...]] = {}
    if surface.launch and surface.launch.former:
        for old in _check_launch(replace(surface, launch=surface.launch.former), settings, tools):
            key = (old.rule, old.location, old.field or "")
            former[key] = (*former.get(key, ()), old.fingerprint, *old.former_fingerprints)
    for found in _check_launch(surface, settings, tools):
        earlier = former.get((found.rule, found.location, found.field or ""), ())
        yield replace(found, former_fingerprints=(*found.former_fingerprints, *earlier)) if earlier else found


def _check_launch(surface: Surface, settings: Settings, tools: Sequence[ToolRoles]) -> Iterator[Finding]:
    """Imported here, since a scan of manifests alone needs none of them."""
    from mcptrust.detectors import config, network, supply

    yield from supply.detect(surface, settings)
    yield from network.detect(surface, settings)
    yield from config.detect(surface, settings, tools)
