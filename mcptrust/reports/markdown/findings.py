"""Findings: in full where a reviewer must act on them, and a line each otherwise."""

from collections.abc import Sequence

from mcptrust import catalogue
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Severity
from mcptrust.model.report import Report
from mcptrust.reports import common, triage
from mcptrust.reports.markdown.inline import Page, block, code, prose, some, spans
from mcptrust.reports.markdown.layout import Entry, Group, folded, section
from mcptrust.reports.snippet import Snippet, snippets
from mcptrust.reports.triage import ADVICE, Section, level

_MARKS = {Severity.CRITICAL: "🔴", Severity.HIGH: "🟠", Severity.MEDIUM: "🟡"}
OPEN = (Section.URGENT, Section.ROTATE, Section.READ, Section.MINOR)
"""The sections that are not folded."""


def findings_section(title: Section, entries: Sequence[triage.Entry], report: Report, page: Page) -> Group:
    if title is Section.URGENT:
        heading = "New findings" if all(entry.is_new for entry in entries) else "Findings"
        return section(heading, [_in_full(entry, report, page) for entry in entries])
    lines: list[Entry] = [line for entry in entries for line in _lines(entry, page)]
    if title in OPEN:
        return section(title, [f"{ADVICE[title]}\n\n", *lines] if title in ADVICE else lines, "\n")
    return folded(f"{title} ({len(lines)})", lines, label=f'"{title}"')


def _in_full(entry: triage.Entry, report: Report, page: Page) -> Group:
    worst = entry.worst
    heading = f"{_MARKS.get(worst.severity, '⚪')} {_heading(worst)}<br>{_where(entry, page)}\n\n"
    quoted = "<br>".join(_snippet(snippet) for snippet in snippets(entry, report))
    lines = [
        prose(worst.message),
        *(f"Also {_heading(one)}" + f": {prose(said or '')}" * bool(said) for one, said in entry.others),
        *(f"{page.place(step.location)} {prose(step.note)}".strip() for step in entry.steps),
    ]
    body = [f"> {quoted}\n\n"] * bool(quoted) + [f"- {line}\n" for line in lines]
    return Group(heading, body, f"\n**Fix:** {prose(entry.rule.fix)}\n\n{_how_to_waive(entry, report)}")


def _snippet(snippet: Snippet) -> str:
    if not snippet.location:
        return " ".join(spans(snippet.pieces[0][0]))
    pieces = ((code(text), is_marked) for text, is_marked in snippet.pieces if is_marked or text.strip(' ",'))
    return " ".join(f"<ins><b>{text}</b></ins>" if is_marked else text for text, is_marked in pieces)


def _how_to_waive(entry: triage.Entry, report: Report) -> str:
    if not entry.waiver:
        return ""
    counts = " It counts once a reviewer approves this change." * bool(report.comparison)
    how = f"{prose(entry.rule.why)}\n\nIf this is safe, add this to the array in `.mtcignore`.{counts}\n"
    return folded("Why it matters, and how to waive it", [block("json", [entry.waiver])], how).text


def _lines(entry: triage.Entry, page: Page) -> list[str]:
    return [f"- {_heading(one)}: {_where(entry, page)}. {_said(one, entry.section)}\n" for one in entry.findings]


def _said(finding: Finding, title: Section) -> str:
    if waiver := finding.waiver:
        limits = common.waiver_limits(waiver)
        said = prose(finding.message) if title is Section.ROTATE else f"Reason: {code(waiver.reason)}"
        return said + f" ({code(limits)})" * bool(limits)
    return " ".join(spans(finding.evidence)) if title is Section.READ else prose(finding.message)


def _where(entry: triage.Entry, page: Page) -> str:
    subject = " › ".join(code(part) for part in (entry.name, entry.worst.tool, entry.worst.field) if part)
    places = some(filter(None, (page.place(one.location) for one in entry.places)))
    example = " (an example)" * (entry.is_example and entry.section is not Section.EXAMPLES)
    return " in ".join(filter(None, [subject, places])) + example


def _heading(finding: Finding) -> str:
    return f"**{prose(catalogue.rule(finding.rule).title)}** ({level(finding)}, `{finding.rule}`)"
