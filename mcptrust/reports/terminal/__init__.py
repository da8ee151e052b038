"""The report for people at a terminal: the verdict and what to do first, then the findings, worst first."""

from collections import Counter

from mcptrust.model.report import FileStatus, Report
from mcptrust.reports import common
from mcptrust.reports.console import Console
from mcptrust.reports.terminal.changes import write_changes, write_comparison
from mcptrust.reports.terminal.findings import write_findings
from mcptrust.reports.terminal.targets import write_tables
from mcptrust.reports.triage import Section, triage
from mcptrust.text.escape import as_text, plural

__all__ = ["render", "write_changes", "write_verdict"]

_AFTER_TABLES = (Section.CAPABILITIES, Section.WAIVED)


def render(report: Report, *, colour: bool = False, details: bool = False, quiet: bool = False) -> str:
    console = Console(colour)
    write_verdict(console, report)
    if quiet:
        return str(console)
    sections = triage(report, everything=details)
    _violations(console, report)
    write_findings(console, report, {key: sections[key] for key in sections if key not in _AFTER_TABLES}, details)
    write_comparison(console, report)
    write_tables(console, report, details)
    write_findings(console, report, {key: sections[key] for key in sections if key in _AFTER_TABLES}, details)
    for title, waivers in common.waiver_lists(report).items():
        console.heading(title)
        for waiver in waivers:
            console.wrapped("  - ", f"{waiver.location or 'policy'}: {as_text(waiver.terms)}")
    _files(console, report, details)
    for notice in report.notices:
        console.gap()
        console.wrapped("note: ", notice)
    if report.violations:
        console.gap()
        write_verdict(console, report)
    return str(console)


def write_verdict(console: Console, report: Report) -> None:
    style = "green" if report.passed else "yellow" if common.awaits_approval(report) else "red"
    console.line((f"mcptrust: {common.verdict(report)}", style))


def _violations(console: Console, report: Report) -> None:
    for fix, violations in common.by_fix(common.reasons(report)).items():
        console.gap()
        for one in violations:
            console.wrapped("  x ", f"{common.sentence(one)} [{common.policy_name(one)}]", label_style="red")
        console.wrapped("    ", fix, "cyan")


def _files(console: Console, report: Report, details: bool) -> None:
    if details and report.files:
        console.heading("Files")
        console.table([[(file.path, ""), (file.status, ""), (file.reason or "", "dim")] for file in report.files])
        return
    skipped = (file for file in report.files if file.status is FileStatus.EXCLUDED)
    if causes := Counter(str(file.reason).partition(":")[0] for file in skipped):
        console.gap()
        listed = ", ".join(f"{plural(count, 'file')} ({cause})" for cause, count in causes.items())
        console.wrapped("", f"Skipped {listed}. --details lists them.", "dim")
