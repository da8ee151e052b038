"""The chains of tools that a change completes, drawn with Mermaid."""

import re
from collections.abc import Mapping

from mcptrust.model.levels import Status
from mcptrust.model.report import Report
from mcptrust.reports import flows
from mcptrust.reports.markdown.inline import code, some
from mcptrust.reports.markdown.layout import Entry, Group, folded
from mcptrust.text.escape import plural, shorten

_SERVERS_DRAWN = 3

_Links = Mapping[str, Mapping[str, list[str]]]


def completed_trifectas(report: Report) -> list[Entry]:
    names: dict[str | None, str] = {None: "built-in"} | {server.id: server.name for server in report.servers}
    alike: dict[str, tuple[_Links, list[str]]] = {}
    for flow in report.flows:
        if flow.rule in (flows.ONE_TOOL_TRIFECTA.id, flows.TRIFECTA.id) and flow.status is Status.NEW:
            links = {
                title: {names.get(server) or str(server): tools for server, tools in servers.items()}
                for title, servers in flows.links([flow]).items()
            }
            alike.setdefault(_graph(links), (links, []))[1].append(code(flow.context))
    return [
        Group(
            f"⚠️ **This change opens a way to leak data** in {some(contexts)}: text that an outsider wrote can steer "
            f"the agent to read private data and send it out.\n\n```mermaid\n{graph}```\n\n",
            _all_tools(links),
            "",
        )
        for graph, (links, contexts) in alike.items()
    ]


def _graph(links: _Links) -> str:
    lines = ["flowchart LR"]
    for number, (title, servers) in enumerate(links.items()):
        labels = [
            f"{_label(server)}/{_label(tools[0])}" + f" +{len(tools) - 1}" * (len(tools) > 1)
            for server, tools in servers.items()
        ]
        more = [f"and {plural(len(labels) - _SERVERS_DRAWN, 'more server')}"] * (len(labels) > _SERVERS_DRAWN)
        lines.append(f'  n{number}["{"<br>".join([f"<b>{title}</b>", *labels[:_SERVERS_DRAWN], *more])}"]')
    return "\n".join([*lines, "  n0 --> n1 --> n2", ""])


def _all_tools(links: _Links) -> list[Entry]:
    """Nothing if the graph names them all."""
    if all(sum(map(len, servers.values())) == len(servers) <= _SERVERS_DRAWN for servers in links.values()):
        return []
    lines = [
        f"- {title}, from {code(server)}: {', '.join(map(code, tools))}\n"
        for title, servers in links.items()
        for server, tools in servers.items()
    ]
    return [folded("All the tools that take part", lines)]


def _label(text: str) -> str:
    """Mermaid has directives, links and HTML, and no one way to escape them."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", shorten(text, 40))
