"""The tables of servers and agent files, and what a registry or a probe said of each server."""

from collections.abc import Collection
from itertools import groupby

from mcptrust.model.levels import Grade
from mcptrust.model.report import Report, ServerReport
from mcptrust.model.target import Outcome, PackageFacts
from mcptrust.reports import common, tables
from mcptrust.reports.console import Console
from mcptrust.reports.tables import Table, TargetReport
from mcptrust.text.escape import shorten

_GRADE_STYLES = {Grade.A: "green", Grade.B: "green", Grade.C: "yellow", Grade.D: "red", Grade.F: "red"}
_OUTCOME_STYLES = {Outcome.PASS: "green", Outcome.FAIL: "red", Outcome.INDETERMINATE: "yellow"}
_AGENT_FILES_SHOWN = 12


def write_tables(console: Console, report: Report, details: bool) -> None:
    pending = common.pending(report)
    for table in tables.tables(report):
        console.heading(table.title)
        if table.servers:
            _servers(console, table, pending)
        else:
            _agent_files(console, table, details)
    if legend := tables.legend(report.servers):
        console.gap()
    for sentence in legend:
        console.wrapped("  ", sentence, "dim")
    noted: dict[str, list[str]] = {}
    for target in tables.targets(report).values():
        for note in target.notes:
            noted.setdefault(note, []).append(target.id)
    for note, ids in noted.items():
        console.wrapped("  - ", f"{', '.join(ids)}: {note}")
    for server in report.servers:
        _server_details(console, server, details)


def _name_and_grade(target: TargetReport, pending: Collection[str] = ()) -> list[tuple[str, str]]:
    traits = ", ".join(tables.traits(target))
    style = "yellow" if target.id in pending else _GRADE_STYLES[target.score.grade]
    return [(target.id + f" ({traits})" * bool(traits), ""), (tables.grade(target, pending), style)]


def _servers(console: Console, table: Table, pending: Collection[str]) -> None:
    header = [(name, "dim") for name in ("server", "grade", "capability", "tools")]
    rows = (
        [*_name_and_grade(one, pending), (tables.capability(one), ""), (tables.tools(one), "")] for one in table.servers
    )
    console.table([header, *rows])


def _agent_files(console: Console, table: Table, details: bool) -> None:
    worst_first = sorted(table.agent_files, key=lambda one: (one.score.grade, one.score.value))
    shown = worst_first
    if not details and len(worst_first) > _AGENT_FILES_SHOWN:
        shown = [one for one in worst_first[:_AGENT_FILES_SHOWN] if one.score.vector]
    if shown:
        header = [(name, "dim") for name in ("agent file", "grade", "client")]
        console.table([header, *([*_name_and_grade(one), (one.client or "", "")] for one in shown)])
    if rest := worst_first[len(shown) :]:
        kinds = tables.count_kinds(one.kind for one in rest)
        console.wrapped(
            "  ", f"{'And ' * bool(shown)}{', '.join(kinds)}: none below {tables.grade(rest[0])}. --details lists them."
        )


def _server_details(console: Console, server: ServerReport, details: bool) -> None:
    if not (server.facts or server.checks):
        return
    console.heading(server.id)
    if server.facts:
        console.table(
            [[(name, "dim"), (shorten(value, 300), "")] for name, value in _facts(server.facts).items() if value]
        )
    for _, run in groupby(server.checks, lambda one: one if details else (one.outcome, one.summary)):
        check, *alike = run
        label = f"  {check.outcome:<15}{check.rule:<14}"
        also = f" (also {', '.join(one.rule for one in alike)})" if alike else ""
        console.wrapped(label, check.summary + also, label_style=_OUTCOME_STYLES.get(check.outcome, "dim"))
        for arrow, text in (("> ", check.request), ("< ", check.response)):
            for line in text.splitlines() if details else ():
                console.wrapped("    " + arrow, line, "dim")


def _facts(facts: PackageFacts) -> dict[str, str | None]:
    return {
        "package": f"{facts.package.key}@{facts.version}" if facts.version else facts.package.key,
        "verified archive": facts.integrity,
        "repository": facts.repository,
        "licence": facts.licence,
        "deprecated": facts.deprecated,
        "provenance": {True: "attested", False: "none", None: "not stated"}[facts.provenance],
        "weekly downloads": None if facts.weekly_downloads is None else str(facts.weekly_downloads),
        "install scripts": ", ".join(facts.install_scripts),
        "dependencies": ", ".join(facts.dependencies),
    }
