"""The report for people at a terminal: the verdict and what to do first, then the findings, worst first."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

from mcptrust import catalogue
from mcptrust.model.finding import Finding, is_serious, subject_of
from mcptrust.model.levels import Axis, Coverage, Grade, Severity, Status
from mcptrust.model.report import Change, ChangeKind, Comparison, FileStatus, Report, ServerReport
from mcptrust.model.target import Outcome, PackageFacts
from mcptrust.reports import common
from mcptrust.reports.console import WIDTH, Console
from mcptrust.text.diff import before_and_after, excerpts
from mcptrust.text.escape import as_text, log_line, plural, shorten

_SEVERITY_STYLES = {Severity.CRITICAL: "red", Severity.HIGH: "red", Severity.MEDIUM: "yellow"}
_GRADE_STYLES = {Grade.A: "green", Grade.B: "green", Grade.C: "yellow", Grade.D: "red", Grade.F: "red"}
_OUTCOME_STYLES = {Outcome.PASS: "green", Outcome.FAIL: "red", Outcome.INDETERMINATE: "yellow"}
_BRIEF = 8
"""How many rows of a minor list are shown without `details`."""


def render(report: Report, *, colour: bool = False, details: bool = False, quiet: bool = False) -> str:
    console = Console(colour)
    verdict = (f"mcptrust: {common.verdict(report)}", "green" if report.passed else "red")
    console.line(verdict)
    if quiet:
        return str(console)
    _violations(console, report)
    _findings(console, report, details)
    if report.comparison:
        _comparison(console, report.comparison)
    _servers(console, report, details)
    _waivers(console, report)
    _files(console, report, details)
    for notice in report.notices:
        console.gap()
        console.wrapped("note: ", notice)
    if report.violations:
        console.gap()
        console.line(verdict)
    return str(console)


def write_changes(console: Console, changes: Iterable[Change]) -> None:
    """Each change under its server, with its before and after."""
    server = None
    for change in changes:
        if change.server != server:
            server = change.server
            console.line("  ", (server, "bold"))
        place = f"  {change.location}" if change.location and change.location.path else ""
        console.line("    ", change.summary, (place, "dim"))
        old, new = excerpts(change.before, change.after, limit=None)
        if change.kind is not ChangeKind.ADDED and old:
            console.wrapped("      - ", old, "red", "red")
        if change.kind is not ChangeKind.REMOVED and new:
            console.wrapped("      + ", new, "green", "green")


def _violations(console: Console, report: Report) -> None:
    by_fix: dict[str, list[str]] = {}
    for violation in common.reasons(report):
        by_fix.setdefault(violation.fix, []).append(f"{common.sentence(violation)} [{common.policy_name(violation)}]")
    for fix, sentences in by_fix.items():
        console.gap()
        for text in sentences:
            console.wrapped("  x ", text, label_style="red")
        console.wrapped("    ", fix, "cyan")


def _findings(console: Console, report: Report, details: bool) -> None:
    blocking = common.blocking(report)
    brief: dict[str, list[Finding]] = {}
    explained: set[str] = set()
    for group in common.group_repeats(finding for finding in report.findings if finding.waiver is None):
        first = group[0]
        is_news = is_serious(first) and first.status is not Status.EXISTING
        if details or is_news or any(common.blocks(finding, blocking) for finding in group):
            _finding(console, group, explain=first.rule not in explained)
            explained.add(first.rule)
        elif first.is_threat:
            brief.setdefault(first.rule, []).extend(group)
    for rule_id, findings in brief.items():
        rule = catalogue.rule(rule_id)
        console.gap()
        console.line(_label(findings[0]), (f": {rule.title}", "bold"))
        for finding in findings[:_BRIEF]:
            old = " (already on the base)" if finding.status is Status.EXISTING else ""
            console.wrapped("  - ", f"{str(finding.location) or finding.server}: {finding.message}{old}")
        if len(findings) > _BRIEF:
            console.line((f"    and {len(findings) - _BRIEF} more; --details shows all", "dim"))
        console.wrapped("  = fix: ", rule.fix)


def _label(finding: Finding) -> tuple[str, str]:
    if finding.axis is Axis.CAPABILITY:
        return f"capability[{finding.rule}]", "blue"
    return f"{finding.severity}[{finding.rule}]", _SEVERITY_STYLES.get(finding.severity, "bold")


def _finding(console: Console, group: Sequence[Finding], explain: bool) -> None:
    finding, rule = group[0], catalogue.rule(group[0].rule)
    margin = " " * len(str(finding.location.line or 0))
    console.gap()
    console.line(_label(finding), (f": {rule.title}", "bold"), (f" ({finding.status or finding.confidence})", "dim"))
    for one in group:
        server = one.server and one.server.removeprefix(f"{one.location.path}#")
        about = [f"{name} {value}" for name, value in (("server", server), ("tool", one.tool)) if value]
        console.line(
            (f"{margin}--> ", "blue"), str(one.location), ("  " * bool(one.location.path) + ", ".join(about), "dim")
        )
    # The snippet is the redacted evidence, never the file's own line, which could hold a neighbouring secret.
    snippet = ": ".join(filter(None, [None if finding.code_flow else finding.field, finding.evidence]))
    width = WIDTH - len(margin) - 3
    rows = [row for line in snippet.split("\n") for row in textwrap.wrap(log_line(line), width, break_on_hyphens=False)]
    for number, row in enumerate(rows):
        console.line((f"{margin if number else finding.location.line or margin} | ", "blue"), row)
    console.wrapped(f"{margin} {'^' if rows else '='} ", finding.message, label_style=_label(finding)[1])
    for step in finding.code_flow + finding.related:
        console.wrapped(f"{margin} = ", f"{step.location}: {step.note}" if step.location.path else step.note)
    if explain:
        console.wrapped(f"{margin} = why: ", rule.why)
        console.wrapped(f"{margin} = fix: ", rule.fix)
        console.wrapped(f"{margin} = ref: ", f"OWASP {rule.owasp} {catalogue.OWASP[rule.owasp]}, {rule.cwe}")
    if finding.severity is not Severity.INFO and common.can_waive(finding):
        console.line((f"{margin} = waive: {common.waiver_for(finding)}", "dim"))


def _comparison(console: Console, comparison: Comparison) -> None:
    if comparison.changes:
        console.heading("What this change approves")
        write_changes(console, comparison.changes)
    if comparison.rule_edits:
        console.heading("Edits to the policy and waivers")
    for edit in comparison.rule_edits:
        effect = "counts now" if edit.applied else "counts once merged or approved"
        values = before_and_after(edit.before, edit.after, limit=None)
        console.wrapped("  - ", f"{edit.path}: {edit.key} ({effect}): {values}")


def _servers(console: Console, report: Report, details: bool) -> None:
    if not report.servers:
        return
    console.heading("Servers")
    rows = [[(name, "dim") for name in ("server", "grade", "capability", "tools", "coverage")]]
    for server in report.servers:
        seen = server.coverage is not Coverage.LAUNCH_ONLY
        rows.append(
            [
                (server.id + " (disabled)" * server.disabled, ""),
                (f"{server.score.grade} {server.score.value:>3}", _GRADE_STYLES[server.score.grade]),
                (server.capability if seen else "unknown", ""),
                (str(len(server.tools)) if seen else "?", ""),
                (server.coverage, ""),
            ]
        )
    console.table(rows)
    console.gap()
    for coverage in sorted({server.coverage for server in report.servers}, key=lambda one: one.rank):
        console.wrapped(f"  {coverage}: ", f"tools {common.COVERAGE[coverage]}", "dim")
    for server in report.servers:
        _server_details(console, server, details)
    if not details:
        _capabilities(console, report)


def _server_details(console: Console, server: ServerReport, details: bool) -> None:
    if not (server.notes or server.facts or server.checks):
        return
    console.heading(server.id)
    for note in server.notes:
        console.wrapped("  ", note)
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


def _capabilities(console: Console, report: Report) -> None:
    powers = [finding for finding in report.findings if finding.axis is Axis.CAPABILITY and finding.waiver is None]
    if not powers:
        return
    console.heading("What the tools can do (never lowers a grade; --details shows each)")
    chains = [finding for finding in powers if finding.severity is Severity.CRITICAL]
    for finding in chains[:_BRIEF]:
        console.wrapped("  - ", f"{subject_of(finding)}: {finding.message}")
    counts = Counter(finding.rule for finding in powers)
    console.table(
        [[(rule_id, "blue"), (catalogue.rule(rule_id).title, ""), (str(n), "")] for rule_id, n in counts.items()]
    )


def _waivers(console: Console, report: Report) -> None:
    waived = [(finding, finding.waiver) for finding in report.findings if finding.waiver]
    if waived:
        console.heading("Waived")
    for finding, waiver in waived:
        until = f" (until {waiver.expires})" if waiver.expires else ""
        console.wrapped("  - ", f"{finding.rule} at {str(finding.location) or finding.server}: {waiver.reason}{until}")
    for title, waivers in (("Expired waivers", report.expired_waivers), ("Unused waivers", report.unused_waivers)):
        if waivers:
            console.heading(title)
        for waiver in waivers:
            console.wrapped("  - ", f"{waiver.location or 'policy'}: {as_text(waiver.terms)}")


def _files(console: Console, report: Report, details: bool) -> None:
    if details and report.files:
        console.heading("Files")
        console.table([[(file.path, ""), (file.status, ""), (file.reason or "", "dim")] for file in report.files])
    elif excluded := sum(file.status is FileStatus.EXCLUDED for file in report.files):
        console.gap()
        console.line((f"The policy excludes {plural(excluded, 'MCP file')}; --details lists them.", "dim"))
