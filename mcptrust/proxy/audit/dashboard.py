"""The log as one HTML page that loads nothing. Its one script filters the events."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import jinja2
from markupsafe import Markup

from mcptrust.proxy.audit import formats
from mcptrust.proxy.audit.reader import LogReader
from mcptrust.proxy.audit.records import Decision, FlowRecord, ItemRecord, Kind
from mcptrust.proxy.verdict import State, Verdict
from mcptrust.text.escape import plural, visible

_MAX_BARS = 60
_MIN_BARS = 12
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
    counts: dict[Decision, int]

    @property
    def total(self) -> int:
        return sum(self.counts.values())


def render(log: LogReader, limit: int) -> Iterator[str]:
    """The page, in pieces. It has every blocked event, and the latest `limit` of each other verdict."""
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
    flows = log.flows()
    # The notices come first on the page, and reading the events is what finds the damaged ones.
    count = sum(1 for _ in log.blocks_and_latest(limit))
    script = Path(__file__).with_suffix(".js").read_text("utf-8")
    page = environment.get_template("dashboard.html").stream(
        notices=list(_notices(log, limit)),
        unit=unit,
        bars=bars,
        totals=sum((Counter(bar.counts) for bar in bars), Counter[Decision]()),
        decisions=list(Decision),
        kinds=list(Kind),
        servers=servers,
        suspect=[(project, item) for project, item in items if item.reasons or item.state is not State.OK],
        hidden=sum(item.hidden for _, item in items),
        flows=flows,
        events=log.blocks_and_latest(limit),
        count=count,
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    page.enable_buffering(1000)
    return page


def _notices(log: LogReader, limit: int) -> Iterator[str]:
    yield from formats.notices(log)
    counts = log.counts()
    for verdict, noun in ((Verdict.WARN, "warnings"), (Verdict.ALLOW, "allowed events")):
        if 0 < limit < counts[verdict]:
            yield (
                f"Left out: the oldest {counts[verdict] - limit:,} of {counts[verdict]:,} {noun}. "
                "No blocked event is left out. To list everything, export with --limit 0."
            )
    if damage := formats.damage(log):
        yield f"Incomplete: {damage}."


def _timeline(log: LogReader) -> tuple[str, list[Bar]]:
    period = log.period()
    if period is None:
        return "", []
    first, last = period
    step = next((step for step in _STEPS if (last - first) / step < _MAX_BARS), max(_STEPS))
    counts = log.calls_by_step(step)
    end = int(last // step) + 1
    return _STEPS[step], [
        Bar(datetime.fromtimestamp(index * step, UTC), {one: counts[index, one] for one in Decision})
        for index in range(min(int(first // step), end - _MIN_BARS), end)
    ]


def _tools_by_role(flow: FlowRecord) -> dict[str, list[str]]:
    tools: dict[str, list[str]] = {}
    for end in flow.ends:
        owner = end.server.rpartition("#")[2] if end.server else "the client"
        tools.setdefault(end.role.value, []).append(f"{end.tool} ({owner})")
    return tools
