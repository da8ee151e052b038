"""MTC-FLOW: tools that a model can chain to carry data out, within a server and across an agent context."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from mcptrust import catalogue, data
from mcptrust.checks.roles import TRIFECTA, Profile
from mcptrust.checks.settings import Analysis
from mcptrust.checks.summary import some, summarise
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Role
from mcptrust.model.location import Location
from mcptrust.model.report import Flow, FlowEnd, ToolRoles
from mcptrust.model.target import Target

CHAIN_IN_ONE_TOOL = catalogue.rule("MTC-FLOW-001")
WHOLE_CHAIN = catalogue.rule("MTC-FLOW-002")
READS_AND_SENDS = catalogue.rule("MTC-FLOW-003")
SOURCE_WITH_SINK = catalogue.rule("MTC-FLOW-004")
INPUT_WITH_SINK = catalogue.rule("MTC-FLOW-005")

_INPUT, _SOURCE, _SINK = TRIFECTA
_LINK = {_INPUT: _INPUT, _SOURCE: _SOURCE, _SINK: _SINK, Role.CODE_EXEC: _SINK}
"""The link of a chain that each role supplies. Code that runs can send."""
_CHAINS = {WHOLE_CHAIN: TRIFECTA, SOURCE_WITH_SINK: (_SOURCE, _SINK), INPUT_WITH_SINK: (_INPUT, _SINK)}
"""Longest first: only the first that is complete is reported."""
_PHRASES = {_INPUT: "untrusted input from", _SOURCE: "private data from", _SINK: "a way out through"}


def within_server(target: Target, profiles: Sequence[Profile], tools: Sequence[ToolRoles]) -> Analysis:
    if not any(tool.roles for tool in tools):
        return Analysis()
    context = target.id if target.disabled else target.context or target.id
    findings = []
    flows = []
    whole = {tool.item.name: tool.item for tool in reversed(profiles) if tool.is_whole_chain}
    for name, item in sorted(whole.items()):
        message = f"{some([name])} takes in untrusted content, reads private data and sends data out, all in one call."
        place = item.at(("description",))
        findings.append(
            catalogue.finding(
                CHAIN_IN_ONE_TOOL, message, place, evidence=item.description, tool=name, field="description"
            )
        )
        flows.append(Flow(CHAIN_IN_ONE_TOOL.id, context, tuple(FlowEnd(role, target.id, name) for role in TRIFECTA)))

    senders = [
        tool for tool in profiles if _SOURCE in tool.roles and _SINK in tool.roles and tool.item.name not in whole
    ]
    claim = "{} can read private data and send it out in one call."
    findings += summarise(READS_AND_SENDS, claim, [(tool.item, ("name",)) for tool in senders])
    for name in sorted({tool.item.name for tool in senders}):
        flows.append(
            Flow(READS_AND_SENDS.id, context, tuple(FlowEnd(role, target.id, name) for role in (_SOURCE, _SINK)))
        )

    flow = _longest_chain(context, _ends(target.id, tools))
    # A chain of one tool may just have been reported as such.
    if flow and not any(set(flow.ends) == set(other.ends) for other in flows[:1]):
        findings.append(_chain_finding(flow, "This server has", {target.id: ""}, target.location))
        flows.append(flow)
    return Analysis(tuple(findings), flows=tuple(flows))


def across_servers(context: str, members: Sequence[tuple[Target, Analysis]], builtins: Sequence[ToolRoles]) -> Analysis:
    """The longest chain that two or more servers, or a server and the client's own tools, take part in."""
    ends = [end for target, analysis in members for end in _ends(target.id, analysis.tools)]
    flow = _longest_chain(context, [*ends, *_ends(None, builtins)])
    parties = {end.server for end in flow.ends} if flow else set()
    if flow is None or len(parties) < 2:
        return Analysis()
    labels: dict[str | None, str] = {None: "built-in "} | {target.id: f"{target.name}/" for target, _ in members}
    anchor = next(target for target, _ in members if target.id in parties)
    return Analysis(
        (_chain_finding(flow, "Together, this agent's tools have", labels, anchor.location),), flows=(flow,)
    )


def builtin_tools(client: str | None) -> tuple[ToolRoles, ...]:
    table = data.load("builtins.toml")
    roles: dict[str, set[Role]] = {}
    for kind, name in table["clients"].get(client, table["clients"]["generic"]).items():
        roles.setdefault(name, set()).update(map(Role, table["roles"][kind]))
    return tuple(ToolRoles(name, frozenset(roles[name])) for name in sorted(roles))


def _ends(server: str | None, tools: Iterable[ToolRoles]) -> Iterator[FlowEnd]:
    return (FlowEnd(role, server, tool.name) for tool in tools if tool.roles for role in _LINK if role in tool.roles)


def _longest_chain(context: str, ends: Iterable[FlowEnd]) -> Flow | None:
    links: dict[Role, list[FlowEnd]] = {}
    for end in ends:
        links.setdefault(_LINK[end.role], []).append(end)
    for rule, needed in _CHAINS.items():
        if all(link in links for link in needed):
            return Flow(rule.id, context, tuple(end for link in needed for end in links[link]))
    return None


def _chain_finding(flow: Flow, opening: str, labels: Mapping[str | None, str], location: Location) -> Finding:
    # Each server's first tool leads, so that the few that are shown say which servers take part.
    leaders: dict[tuple[Role, str | None], FlowEnd] = {}
    for end in flow.ends:
        leaders.setdefault((_LINK[end.role], end.server), end)
    names: dict[Role, dict[str, None]] = {}
    for end in (*leaders.values(), *flow.ends):
        names.setdefault(_LINK[end.role], {})[labels[end.server] + end.tool] = None
    message = "; ".join(f"{_PHRASES[link]} {some(list(tools))}" for link, tools in names.items())
    evidence = " -> ".join(", ".join(tools) for tools in names.values())
    return catalogue.finding(catalogue.rule(flow.rule), f"{opening} {message}.", location, evidence=evidence)
