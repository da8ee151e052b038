"""The tables of servers and agent files."""

from collections.abc import Collection, Iterator

from mcptrust.model.report import Report, ServerReport
from mcptrust.model.target import Outcome
from mcptrust.reports import common, tables
from mcptrust.reports.markdown.inline import Page, code, prose, row, some, table
from mcptrust.reports.markdown.layout import Entry, Group, folded, section
from mcptrust.reports.tables import Table, TargetReport


def target_tables(report: Report, page: Page) -> Iterator[Entry]:
    pending = common.pending(report)
    for one in tables.tables(report):
        rows = _servers(one, page, pending) if one.servers else _agent_files(one, page)
        notes = [f"- {prose(sentence)}\n" for sentence in tables.legend(one.servers)]
        targets: list[TargetReport] = [*one.servers, *one.agent_files]
        notes += dict.fromkeys(f"- {code(each.name)}: {prose(note)}\n" for each in targets for note in each.notes)
        parts = [rows, Group("", notes)] if notes else [rows]
        if report.comparison or one.is_examples or one.agent_files:
            yield folded(f"All {one.title.lower()} ({len(rows.entries)})", parts, label=f'"{one.title}"')
        else:
            yield section(one.title, parts)
    checks = [
        row(
            code(server.name),
            f"`{check.rule}`",
            f"**{check.outcome}**" if check.outcome is Outcome.FAIL else check.outcome,
            prose(check.summary),
        )
        for server in report.servers
        for check in server.checks
    ]
    if checks:
        yield folded(f"Endpoint checks ({len(checks)})", [table(("Server", "Check", "Outcome", "Detail"), checks)])


def _worst_first(target: TargetReport) -> tuple[int, int]:
    return target.score.grade.rank, target.score.value


def _name(target: TargetReport) -> str:
    traits = ", ".join(tables.traits(target))
    return code(target.name) + f" ({traits})" * bool(traits)


def _servers(servers: Table, page: Page, pending: Collection[str]) -> Group:
    """A server that several clients' configs repeat has one row."""
    alike: dict[tuple[str, ...], list[ServerReport]] = {}
    for server in sorted(servers.servers, key=_worst_first):
        origin = str(server.package or server.url or "")
        name = _name(server) + f"<br>{code(origin)}" * bool(origin)
        cells = (name, tables.grade(server, pending), tables.capability(server), tables.tools(server))
        alike.setdefault(cells, []).append(server)
    rows = [
        row(cells[0], some((page.place(one.location, line=False) for one in found), 4), *cells[1:])
        for cells, found in alike.items()
    ]
    return table(("Server", "In", "Grade", "Capability", "Tools"), rows)


def _agent_files(files: Table, page: Page) -> Group:
    rows = [
        row(_name(one), one.kind, page.place(one.location, line=False), tables.grade(one))
        for one in sorted(files.agent_files, key=_worst_first)
    ]
    return table(("Name", "Kind", "In", "Grade"), rows)
