"""Where the boxes and arrows of a flow graph go. The template draws them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from mcptrust.model.report import Flow, Report
from mcptrust.reports.flows import ONE_TOOL_TRIFECTA, READS_AND_SENDS, links
from mcptrust.text.escape import shorten, visible

BOX_WIDTH = 270
LINE_HEIGHT = 19
_GUTTER = 130
_PADDING = 14
_TOP = 34
_HUB_RADIUS = 24
_LINE_LENGTH = 31
_TOOLS_SHOWN = 4
_BOXES_SHOWN = 8


@dataclass(frozen=True, slots=True)
class Box:
    """One server's tools in one column."""

    title: str
    lines: tuple[str, ...]
    tooltip: str
    is_threat: bool = False
    x: int = 0
    y: int = 0

    @property
    def height(self) -> int:
        return (len(self.lines) + 1) * LINE_HEIGHT + _PADDING


@dataclass(frozen=True, slots=True)
class Graph:
    """The flows of one agent context. Arrows meet in hubs, so they grow with the boxes and not their pairs."""

    context: str
    rules: tuple[str, ...]
    width: int
    height: int
    headings: tuple[tuple[int, str], ...]
    boxes: tuple[Box, ...]
    hubs: tuple[tuple[int, int, int], ...]
    """The centre and radius of what joins two columns."""
    hub_label: str
    arrows: tuple[str, ...]
    tools: Mapping[str, Sequence[tuple[str, Sequence[str]]]]
    """Under each heading, every server's name with all its tools."""
    is_whole: bool
    """Whether the boxes name every tool."""


def graphs(report: Report) -> list[Graph]:
    """The longest chains first."""
    names: dict[str | None, str] = {None: "the client's own tools"} | {one.id: one.name for one in report.servers}
    by_context: dict[str, list[Flow]] = defaultdict(list)
    for flow in report.flows:
        by_context[flow.context].append(flow)
    drawn = (_graph(context, flows, names) for context, flows in by_context.items())
    return sorted(drawn, key=lambda graph: (graph.rules[0], graph.context))


def _graph(context: str, flows: Sequence[Flow], names: Mapping[str | None, str]) -> Graph:
    threats = {end.server for flow in flows if flow.rule == ONE_TOOL_TRIFECTA.id for end in flow.ends}
    columns = links(flows)
    stacks = [_stack(servers, names, threats) for servers in columns.values()]
    heights = [sum(box.height + _PADDING for box in stack) for stack in stacks]
    tallest = max(heights, default=0)
    middle = _TOP + (tallest - _PADDING) // 2
    lefts = [1 + place * (BOX_WIDTH + _GUTTER) for place in range(len(stacks))]
    boxes, arrows = [], []
    for x, stack, height in zip(lefts, stacks, heights, strict=True):
        y = _TOP + (tallest - height) // 2
        for box in stack:
            boxes.append(replace(box, x=x, y=y))
            centre, right = y + box.height // 2, x + BOX_WIDTH
            if x != lefts[0]:
                arrows.append(_curve(x - _GUTTER // 2 + _HUB_RADIUS, middle, x, centre))
            if x != lefts[-1]:
                arrows.append(_curve(right, centre, right + _GUTTER // 2 - _HUB_RADIUS, middle))
            y += box.height + _PADDING
    return Graph(
        context=context,
        rules=tuple(sorted({flow.rule for flow in flows})),
        width=max(lefts, default=0) + BOX_WIDTH + 1,
        height=_TOP + tallest,
        headings=tuple(zip(lefts, columns, strict=True)),
        boxes=tuple(boxes),
        hubs=tuple((x - _GUTTER // 2, middle, _HUB_RADIUS) for x in lefts[1:]),
        hub_label="model"
        if any(flow.rule not in (ONE_TOOL_TRIFECTA.id, READS_AND_SENDS.id) for flow in flows)
        else "1 call",
        arrows=tuple(arrows),
        tools={
            heading: [(names.get(server) or str(server), tools) for server, tools in servers.items()]
            for heading, servers in columns.items()
        },
        is_whole=all(
            len(servers) <= _BOXES_SHOWN and all(_lines(tools) == tuple(tools) for tools in servers.values())
            for servers in columns.values()
        ),
    )


def _stack(
    servers: Mapping[str | None, Sequence[str]], names: Mapping[str | None, str], threats: set[str | None]
) -> list[Box]:
    """The boxes of a column, not yet placed. Servers past the first few share the last box."""
    order = sorted(servers, key=lambda server: server not in threats)
    titles = [names.get(server) or str(server) for server in order]
    stack = [
        Box(_fit(title), _lines(servers[server]), ", ".join(servers[server]), server in threats)
        for server, title in zip(order[:_BOXES_SHOWN], titles, strict=False)
    ]
    if rest := titles[_BOXES_SHOWN:]:
        stack.append(Box("further servers", _lines(rest), ", ".join(rest)))
    return stack


def _lines(names: Sequence[str]) -> tuple[str, ...]:
    if len(names) <= _TOOLS_SHOWN + 1:
        return tuple(map(_fit, names))
    return (*map(_fit, names[:_TOOLS_SHOWN]), f"and {len(names) - _TOOLS_SHOWN} more, listed below")


def _fit(text: str) -> str:
    return shorten(visible(text), _LINE_LENGTH)


def _curve(x1: int, y1: int, x2: int, y2: int) -> str:
    """It ends level, so that the arrowhead points along the chain."""
    bend = (x1 + x2) // 2 - 4
    return f"M{x1} {y1}C{bend} {y1} {bend} {y2} {x2 - 8} {y2}H{x2}"
