"""Findings as a compiler would print them: place, line, carets, reason and fix."""

import textwrap
import unicodedata
from collections.abc import Mapping, Sequence

from mcptrust import catalogue
from mcptrust.model.finding import Finding, subject_of
from mcptrust.model.levels import Axis, Severity
from mcptrust.model.report import Report
from mcptrust.reports import common
from mcptrust.reports.console import WIDTH, Console
from mcptrust.reports.snippet import Snippet, snippets
from mcptrust.reports.triage import ADVICE, Entry, Section, level
from mcptrust.text.escape import log_line

_STYLES = {"critical": "red", "high": "red", "medium": "yellow", "capability": "blue"}
_BRIEF = 8
"""How many places of one rule are listed without `details`."""


def write_findings(
    console: Console, report: Report, sections: Mapping[Section, Sequence[Entry]], details: bool
) -> None:
    explained: set[str] = set()
    for section, entries in sections.items():
        if section in (Section.ROTATE, Section.WAIVED):
            _heading(console, section)
            _waived(console, entries)
        elif details or section is Section.URGENT:
            _heading(console, section)
            for entry in entries:
                _in_full(console, report, entry, explain=entry.rule.id not in explained)
                explained.add(entry.rule.id)
        elif section is Section.CAPABILITIES:
            _heading(console, section)
            _capabilities(console, entries)
        else:
            _in_brief(console, entries, section)


def _heading(console: Console, section: Section) -> None:
    if section is not Section.URGENT:
        console.heading(section)
    if section in ADVICE:
        console.wrapped("  ", ADVICE[section], "cyan")


def _label(finding: Finding) -> tuple[str, str]:
    return f"{level(finding)}[{finding.rule}]", _STYLES.get(level(finding), "bold")


def _place(finding: Finding) -> str:
    return str(finding.location) or subject_of(finding)


def _in_full(console: Console, report: Report, entry: Entry, explain: bool) -> None:
    worst, rule, shown = entry.worst, entry.rule, snippets(entry, report)
    margin = " " * max((len(str(one.location.line)) for one in shown if one.location), default=1)
    state = ", ".join([worst.status or worst.confidence, *["in an example"] * entry.is_example])
    console.gap()
    console.line(_label(worst), (f": {rule.title}", "bold"), (f" ({state})", "dim"))
    for one in entry.places:
        about = " > ".join(filter(None, [entry.name if one.location.path else one.target, one.tool, one.field]))
        console.line((f"{margin}--> ", "blue"), str(one.location), ("  " * bool(one.location.path) + about, "dim"))
    for snippet in shown:
        if snippet.location and snippet.location.path != worst.location.path:
            console.line((f"{margin}--> ", "blue"), str(snippet.location))
        _snippet(console, snippet, margin, _label(worst)[1])
    console.wrapped(f"{margin} = ", worst.message)
    for other, message in entry.others:
        console.wrapped(f"{margin} = also {_label(other)[0]}: ", message or catalogue.rule(other.rule).title)
    for step in (
        step for step in entry.steps if all(step.location != one.location for one in shown) or worst.code_flow
    ):
        console.wrapped(f"{margin} = ", f"{step.location}: {step.note}" if step.location.path else step.note)
    if explain:
        console.wrapped(f"{margin} = why: ", rule.why)
        console.wrapped(f"{margin} = fix: ", rule.fix)
        console.wrapped(f"{margin} = ref: ", f"OWASP {rule.owasp} {catalogue.OWASP[rule.owasp]}, {rule.cwe}")
    if entry.waiver:
        console.line((f"{margin} = waive: {entry.waiver}", "dim"))


def _snippet(console: Console, snippet: Snippet, margin: str, style: str) -> None:
    width, number = WIDTH - len(margin) - 3, str(snippet.location.line) if snippet.location else ""
    if not snippet.location:
        for line in filter(None, snippet.pieces[0][0].split("\n")):
            console.wrapped(f"{margin} | ", line, label_style="blue")
        return
    pieces = [(log_line(text.expandtabs(4)), is_marked) for text, is_marked in snippet.pieces]
    text = "".join(text for text, _ in pieces)
    underline = "".join((" ", "^")[is_marked] * len(text) for text, is_marked in pieces)
    done = 0
    for row in textwrap.wrap(text, width, break_on_hyphens=False, drop_whitespace=False):
        console.line((f"{number:>{len(margin)}} | ", "blue"), row)
        pairs = zip(row.rstrip(), underline[done:], strict=False)
        carets = "".join(below * _columns(letter) for letter, below in pairs)
        if "^" in carets:
            console.line((f"{margin} | ", "blue"), (carets, style))
        done, number = done + len(row), ""


def _columns(letter: str) -> int:
    return 0 if unicodedata.combining(letter) else 2 if unicodedata.east_asian_width(letter) in ("W", "F") else 1


def _in_brief(console: Console, entries: Sequence[Entry], section: Section) -> None:
    by_rule: dict[str, list[Finding]] = {}
    for entry in entries:
        for finding in (finding for findings in entry.copies for finding in findings):
            if finding.is_threat or section is Section.GAPS:
                by_rule.setdefault(finding.rule, []).append(finding)
    if by_rule:
        _heading(console, section)
    for rule_id, findings in by_rule.items():
        rule = catalogue.rule(rule_id)
        console.line("  ", _label(findings[0]), f": {rule.title}")
        for finding in findings[:_BRIEF]:
            said = finding.evidence if section is Section.READ else finding.message
            console.wrapped("    - ", f"{_place(finding)}: {said}")
        if len(findings) > _BRIEF:
            console.line((f"      and {len(findings) - _BRIEF} more; --details shows all", "dim"))
        if section is Section.MINOR:
            console.wrapped("    = fix: ", rule.fix)


def _capabilities(console: Console, entries: Sequence[Entry]) -> None:
    counts: dict[str, int] = {}
    told = [one for one in entries if one.worst.severity is Severity.CRITICAL or one.worst.axis is Axis.TRUST]
    for entry in told[:_BRIEF]:
        console.wrapped("  - ", f"{subject_of(entry.worst)}: {entry.worst.message}")
    for entry in entries:
        counts[entry.rule.id] = counts.get(entry.rule.id, 0) + len(entry.copies)
    console.table([[(rule, "blue"), (catalogue.rule(rule).title, ""), (str(n), "")] for rule, n in counts.items()])
    console.line(("  --details shows each.", "dim"))


def _waived(console: Console, entries: Sequence[Entry]) -> None:
    for finding in (finding for entry in entries for finding in entry.places):
        assert finding.waiver is not None
        limits = common.waiver_limits(finding.waiver)
        said = finding.message if common.needs_rotation(finding) else finding.waiver.reason
        console.wrapped("  - ", f"{finding.rule} at {_place(finding)}: {said}" + f" ({limits})" * bool(limits))
