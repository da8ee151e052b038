"""The log as one HTML page that loads nothing and runs no script."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import jinja2

from mcptrust.proxy.audit.reader import LogReader
from mcptrust.proxy.audit.records import FlowRecord, ItemRecord
from mcptrust.proxy.verdict import State, Verdict
from mcptrust.text.escape import plural, visible

_MOST_BARS = 60
_FEWEST_BARS = 12
_STEPS = {
    1: "second",
    10: "10 seconds",
    60: "minute",
    600: "10 minutes",
    3600: "hour",
    6 * 3600: "6 hours",
    86400: "day",
    7 * 86400: "week",
    30 * 86400: "30 days",
    365 * 86400: "365 days",
}


@dataclass(frozen=True, slots=True)
class Bar:
    start: datetime
    counts: dict[Verdict, int]

    @property
    def total(self) -> int:
        return sum(self.counts.values())


def render(log: LogReader, limit: int) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    environment.globals.update(plural=plural, tools_by_role=_tools_by_role)
    unit, bars = _timeline(log)
    items = [(project, item) for project, item in log.items() if item.state is not State.ABSENT]
    servers: dict[tuple[str, str], list[ItemRecord]] = {}
    for project, item in items:
        servers.setdefault((project, item.server), []).append(item)
    return environment.get_template("dashboard.html").render(
        unit=unit,
        bars=bars,
        totals=sum((Counter(bar.counts) for bar in bars), Counter[Verdict]()),
        verdicts=list(Verdict),
        servers=servers,
        suspect=[item for _, item in items if item.reasons or item.state is not State.OK],
        flows=log.flows(),
        notable=log.events(limit, only_notable=True)[::-1],
        latest=log.events(limit)[::-1],
        count=log.count(),
    )


def _timeline(log: LogReader) -> tuple[str, list[Bar]]:
    period = log.period()
    if period is None:
        return "", []
    first, last = period
    step = next((step for step in _STEPS if (last - first) / step < _MOST_BARS), max(_STEPS))
    counts = log.calls_by_step(step)
    end = int(last // step) + 1
    return _STEPS[step], [
        Bar(datetime.fromtimestamp(index * step, UTC), {one: counts.get((index, one), 0) for one in Verdict})
        for index in range(min(int(first // step), end - _FEWEST_BARS), end)
    ]


def _tools_by_role(flow: FlowRecord) -> dict[str, list[str]]:
    tools: dict[str, list[str]] = {}
    for end in flow.ends:
        owner = end.server.rpartition("#")[2] if end.server else "the client"
        tools.setdefault(end.role.value, []).append(f"{owner}: {end.tool}")
    return tools
