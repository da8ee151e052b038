"""The last step: symbolic locations become lines and columns, and everything takes its fixed order."""

from collections.abc import Mapping
from dataclasses import replace

from mcptrust.model.finding import Finding, Step
from mcptrust.model.levels import Axis
from mcptrust.model.location import Location, Span
from mcptrust.model.report import Change, Report
from mcptrust.text.document import Document


def locate(report: Report, documents: Mapping[str, Document]) -> Report:
    def place(location: Location) -> Location:
        if location.span or not location.path:
            return location
        document = documents.get(location.path)
        span = document.span(location.pointer, location.on_key) if document else Span()
        return Location(location.path, location.pointer, location.on_key, span)

    def steps(given: tuple[Step, ...]) -> tuple[Step, ...]:
        return tuple(Step(place(step.location), step.note) for step in given) if given else given

    def changes(given: tuple[Change, ...]) -> tuple[Change, ...]:
        return tuple(replace(one, location=one.location and place(one.location)) for one in given)

    findings = (
        replace(one, location=place(one.location), related=steps(one.related), code_flow=steps(one.code_flow))
        for one in report.findings
    )
    violations = (replace(one, location=one.location and place(one.location)) for one in report.violations)
    comparison = report.comparison
    return replace(
        report,
        servers=tuple(replace(one, location=place(one.location)) for one in sorted(report.servers, key=lambda s: s.id)),
        agent_files=tuple(
            replace(one, location=place(one.location)) for one in sorted(report.agent_files, key=lambda one: one.id)
        ),
        findings=tuple(sorted(findings, key=_worst_first)),
        violations=tuple(sorted(violations, key=lambda one: (not one.fails, one.subject or ""))),
        drift=changes(report.drift),
        files=tuple(sorted(report.files, key=lambda file: file.path)),
        comparison=comparison and replace(comparison, changes=changes(comparison.changes)),
    )


def _worst_first(finding: Finding) -> tuple[bool, bool, int, int, str, int, str, str]:
    return (
        finding.waiver is not None,
        finding.axis is Axis.CAPABILITY,
        -finding.severity.rank,
        -finding.confidence.rank,
        finding.location.path,
        finding.location.line or 0,
        finding.rule,
        finding.fingerprint,
    )
