"""The tables of servers and agent files, as every format for people has them. Nothing here is escaped."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from mcptrust.model.levels import CapabilitySource, Coverage
from mcptrust.model.report import AgentFileReport, Report, ServerReport
from mcptrust.model.target import TargetKind, Use
from mcptrust.text.escape import plural

TargetReport: TypeAlias = ServerReport | AgentFileReport

_NOUNS = {
    TargetKind.HOOK: "hook file",
    TargetKind.SETTINGS: "settings file",
    TargetKind.INSTRUCTIONS: "instruction file",
}
_TOOLS = {
    Coverage.LIVE: ("live", "the server listed its tools in this run"),
    Coverage.LOCK: ("lock", "the tools are those in the lock, which only `--run` confirms"),
    Coverage.MANIFEST: ("manifest", "the tools come from a committed tool list"),
    Coverage.SOURCE: ("source", "the tools were read from the server's code"),
    Coverage.STALE: ("stale", "the tools were pinned for an earlier launch; `mcptrust pin --run` refreshes them"),
    Coverage.LAUNCH_ONLY: ("not seen", "only the launch was checked; `mcptrust pin --run` records the tools"),
}
"""Where a server's tools came from: a word for its row, and what that means."""
_KNOWN = ("known", "the tools' names and roles come from mcptrust's table; `mcptrust pin --run` records their text")


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    servers: tuple[ServerReport, ...] = ()
    agent_files: tuple[AgentFileReport, ...] = ()
    is_examples: bool = False

    def __len__(self) -> int:
        return len(self.servers) + len(self.agent_files)


def tables(report: Report) -> list[Table]:
    """Those that have a row. Examples stand apart."""
    found = []
    for is_examples, titles in (
        (False, ("Servers", "Agent files")),
        (True, ("Example servers", "Example agent files")),
    ):
        servers = tuple(one for one in report.servers if (one.use is Use.EXAMPLE) == is_examples)
        files = tuple(one for one in report.agent_files if (one.use is Use.EXAMPLE) == is_examples)
        found += [Table(titles[0], servers, (), is_examples), Table(titles[1], (), files, is_examples)]
    return [table for table in found if table]


def targets(report: Report) -> dict[str, TargetReport]:
    return {one.id: one for one in report.servers} | {one.id: one for one in report.agent_files}


def count_kinds(kinds: Iterable[TargetKind]) -> list[str]:
    """`2 servers`, `1 skill`."""
    counts = Counter(kinds)
    return [plural(counts[kind], _NOUNS.get(kind, kind)) for kind in TargetKind if counts[kind]]


def has_known_capability(server: ServerReport) -> bool:
    return server.capability_source is not CapabilitySource.NONE


def grade(target: TargetReport, pending: Collection[str] = ()) -> str:
    """`pending` are the ids of those that await approval, whose low grade would read as an accusation."""
    return "awaits approval" if target.id in pending else f"{target.score.grade} ({target.score.value})"


def capability(server: ServerReport) -> str:
    return server.capability if has_known_capability(server) else "unknown"


def tools(server: ServerReport) -> str:
    word, _ = _source_of_tools(server)
    return f"{len(server.tools)} ({word})" if has_known_capability(server) else word


def legend(servers: Iterable[ServerReport]) -> list[str]:
    """What the words in the column of tools mean."""
    meanings = dict(map(_source_of_tools, sorted(servers, key=lambda server: server.coverage)))
    return [f'"{word.capitalize()}" means that {meaning}.' for word, meaning in meanings.items()]


def traits(target: TargetReport) -> list[str]:
    found = {"published": target.use is Use.PUBLISHED}
    if isinstance(target, ServerReport):
        found |= {"remote": target.url is not None, "disabled": target.disabled}
    return [word for word, holds in found.items() if holds]


def _source_of_tools(server: ServerReport) -> tuple[str, str]:
    return _KNOWN if server.capability_source is CapabilitySource.KNOWN else _TOOLS[server.coverage]
