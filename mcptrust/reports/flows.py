"""The tools of a flow, sorted into the three links of its chain."""

from collections.abc import Iterable

from mcptrust import catalogue
from mcptrust.model.levels import Role
from mcptrust.model.report import Flow

ONE_TOOL_TRIFECTA = catalogue.rule("MTC-FLOW-001")
TRIFECTA = catalogue.rule("MTC-FLOW-002")
READS_AND_SENDS = catalogue.rule("MTC-FLOW-003")

_LINKS = {
    "Untrusted input": (Role.UNTRUSTED_INPUT,),
    "Private data": (Role.SENSITIVE_SOURCE,),
    "Way out": (Role.EXTERNAL_SINK, Role.CODE_EXEC),
}


def links(flows: Iterable[Flow]) -> dict[str, dict[str | None, list[str]]]:
    """For each link that they have, the tools of each server. None stands for the client's own tools."""
    ends = [end for flow in flows for end in flow.ends]
    found: dict[str, dict[str | None, dict[str, None]]] = {}
    for title, roles in _LINKS.items():
        for end in (end for end in ends if end.role in roles):
            found.setdefault(title, {}).setdefault(end.server, {})[end.tool] = None
    return {title: {server: list(tools) for server, tools in servers.items()} for title, servers in found.items()}
