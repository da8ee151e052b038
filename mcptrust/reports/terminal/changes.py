"""The account of a change at a terminal."""

from collections.abc import Iterable

from mcptrust.model.report import Report
from mcptrust.reports import account
from mcptrust.reports.account import ChangedTarget, Statement
from mcptrust.reports.console import Console
from mcptrust.text.diff import before_and_after, excerpts

_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}


def write_comparison(console: Console, report: Report) -> None:
    for one in account.accounts(report):
        console.heading(one.title)
        _targets(console, one.targets)
    if not (comparison := report.comparison):
        return
    if comparison.rule_edits:
        console.heading("Edits to the policy and waivers")
    for edit in comparison.rule_edits:
        effect = "counts now" if edit.applied else "counts once merged or approved"
        values = before_and_after(edit.before, edit.after, limit=None)
        console.wrapped("  - ", f"{edit.path}: {edit.key} ({effect}): {values}")
    if comparison.workflow_edits:
        console.gap()
        console.wrapped("warning: ", account.WORKFLOW_EDITED.format(", ".join(comparison.workflow_edits)), "", "yellow")
    if comparison.quiet_files:
        console.gap()
        console.wrapped("note: ", account.QUIETLY_CHANGED.format(", ".join(comparison.quiet_files)))


def write_changes(console: Console, report: Report) -> None:
    """The differences from the lock alone."""
    _targets(console, account.describe(report.drift, report))


def _targets(console: Console, targets: Iterable[ChangedTarget]) -> None:
    for target in targets:
        places = ", ".join(str(place) for place in target.places if place.path not in ("", target.name))
        console.line("  ", (f"{target.noun} {target.name}", "bold"), (f"  {places}", "dim"))
        for statement in target.statements:
            _statement(console, statement)


def _statement(console: Console, statement: Statement) -> None:
    only = f" (in {', '.join(map(str, statement.only_in))})" * bool(statement.only_in)
    console.line("    ", statement.sentence, (only, "dim"))
    old, new = excerpts(statement.before, statement.after, limit=None)
    _text(console, "      - ", old, "red")
    _text(console, "      + ", new, "green")
    for detail in statement.details:
        _text(console, "      + ", ": ".join(filter(None, [detail.sentence, detail.after])), "green")
    for line in statement.diff:
        console.line("      ", (line, _DIFF_STYLES.get(line[0], "")))


def _text(console: Console, label: str, text: str, style: str) -> None:
    for line in filter(str.strip, text.replace("\r\n", "\n").split("\n")):
        console.wrapped(label, line, style, style)
