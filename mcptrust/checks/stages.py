"""Which detectors run, in which order."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from mcptrust import catalogue
from mcptrust.checks import capability, flows, injection, meta, unicode
from mcptrust.checks.roles import merge_roles, profiles
from mcptrust.checks.settings import Analysis, Settings
from mcptrust.model.finding import Finding
from mcptrust.model.location import Location
from mcptrust.model.report import ToolRoles
from mcptrust.model.target import Target


def analyse_target(target: Target, settings: Settings) -> Analysis:
    """Run every check over one target: for a server, its launch and all its listings."""
    if not target.is_server:
        return _analyse_agent_file(target, settings)
    findings: list[Finding] = []
    read, tools, chains = [], Analysis().tools, Analysis()
    # The table raises capability findings only, so the checks for threats are not given its tools.
    known = tuple(ToolRoles(item.name, item.behaviour) for item in target.known_tools)
    with _contained("role", target.location, findings):
        best_first = sorted(target.listings, key=lambda listing: -listing.kind.rank)
        read = [tool for listing in best_first for tool in profiles(listing.tools)]
        tools = merge_roles(read)
        chains = flows.within_server(target, read, tools or known)
    checks: dict[str, Callable[[], Iterable[Finding]]] = {
        "Unicode": lambda: unicode.detect(target, settings),
        "injection": lambda: injection.detect(target, settings),
        "launch": lambda: (
            _launch_findings(target, settings, tools) if target.all_commands or target.launch or target.files else ()
        ),
        "capability": lambda: (*capability.detect(target, read), *chains.findings),
        "listing": lambda: meta.detect(target, len(tools)),
    }
    for name, check in checks.items():
        with _contained(name, target.location, findings):
            findings += check()
    return Analysis(tuple(findings), tools or known, chains.flows)


def _analyse_agent_file(target: Target, settings: Settings) -> Analysis:
    """The rules for tool descriptions are left out, since a skill or an instruction file gives orders by design."""
    from mcptrust.checks import grants, instructions

    checks: dict[str, Callable[[], Iterable[Finding]]] = {
        "instruction": lambda: instructions.detect(target, settings),
        "grant": lambda: grants.detect(target),
        "command": lambda: _check_launch(target, settings, ()),
    }
    findings: list[Finding] = []
    for name, check in checks.items():
        with _contained(name, target.location, findings):
            findings += check()
    return Analysis(tuple(findings))


def analyse_context(context: str, members: Sequence[tuple[Target, Analysis]], settings: Settings) -> Analysis:
    """What only shows across the enabled servers of one config: flows and name collisions.

    A finding that is one server's fault has its `server` set.
    """
    builtins = flows.builtin_tools(members[0][0].client) if settings.include_builtins and members else ()
    findings: list[Finding] = []
    chains, location = Analysis(), Location(members[0][0].path if members else context)
    with _contained("flow", location, findings):
        chains = flows.across_servers(context, members, builtins)
    seen = [(target, replace(analysis, tools=()) if target.known_tools else analysis) for target, analysis in members]
    if sum(bool(analysis.tools) for _, analysis in seen) > 1:
        from mcptrust.checks import collisions

        with _contained("name collision", location, findings):
            findings += collisions.detect(seen)
    return Analysis((*chains.findings, *findings), builtins, chains.flows)


@contextmanager
def _contained(check: str, location: Location, findings: list[Finding]) -> Iterator[None]:
    """A fault in one check fails its target, and leaves the other checks and targets to be reported."""
    try:
        yield
    except Exception as error:
        if os.environ.get("MCPTRUST_DEBUG"):
            raise
        # The error's text could hold a secret.
        message = (
            f"It was not fully checked: the {check} check stopped with an internal fault ({type(error).__name__}). "
            "MCPTRUST_DEBUG=1 shows where. Please report it."
        )
        findings.append(catalogue.finding(catalogue.UNREADABLE, message, location, basis=f"{check} check"))


def _launch_findings(target: Target, settings: Settings, tools: Sequence[ToolRoles]) -> Iterator[Finding]:
    """Where more is hidden than release 1.0.0 hid, each finding also keeps the fingerprint that it had there."""
    former: dict[tuple[str, Location, str], tuple[str, ...]] = {}
    if target.launch and target.launch.former:
        for old in _check_launch(replace(target, launch=target.launch.former), settings, tools):
            key = (old.rule, old.location, old.field or "")
            former[key] = (*former.get(key, ()), old.fingerprint, *old.former_fingerprints)
    for found in _check_launch(target, settings, tools):
        earlier = former.get((found.rule, found.location, found.field or ""), ())
        yield replace(found, former_fingerprints=(*found.former_fingerprints, *earlier)) if earlier else found


def _check_launch(target: Target, settings: Settings, tools: Sequence[ToolRoles]) -> Iterator[Finding]:
    """Imported here, since a scan of manifests alone needs none of them."""
    from mcptrust.checks import commands, config, network, supply

    yield from supply.detect(target, settings)
    yield from commands.detect(target)
    yield from network.detect(target, settings)
    yield from config.detect(target, settings, tools)
