"""One saved JSON report as a `Report` again, with its name before every id and path."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from mcptrust import catalogue
from mcptrust.merge import report_schema as saved
from mcptrust.model.finding import Finding, Step, Waiver
from mcptrust.model.location import Location, Span
from mcptrust.model.report import (
    Change,
    ContextReport,
    FileRecord,
    Flow,
    FlowEnd,
    Penalty,
    Report,
    Score,
    ServerReport,
    ToolRoles,
    Violation,
)
from mcptrust.model.target import Check, Package, PackageFacts
from mcptrust.reports.json_report import SCHEMA_VERSION
from mcptrust.text.document import Document, Syntax, parse
from mcptrust.text.secrets import redact_value
from mcptrust.text.validation import invalid, refuse_duplicates, validate

T = TypeVar("T")


def read_part(name: str, path: str, content: bytes) -> Report:
    """Raises `UnreadableError` for anything but a whole report that agrees with itself."""
    document = parse(path, content, Syntax.JSON)
    given = document.value
    if not isinstance(given, dict) or "methodologyVersion" not in given:
        raise invalid(document, (), "it is not a report of `mcptrust scan --format json`")
    if given.get("schemaVersion") != SCHEMA_VERSION:
        raise invalid(document, ("schemaVersion",), f"this mcptrust reads only schemaVersion {SCHEMA_VERSION}")
    refuse_duplicates(document)
    part = validate(saved.Report, document, redact_value(given))
    _refuse_unknown_rules(document, part)
    report = _Restorer(name).report(part)
    if report.passed != part.passed:
        raise invalid(document, ("passed",), "`passed` disagrees with the violations")
    return report


def _refuse_unknown_rules(document: Document, part: saved.Report) -> None:
    for key in ("findings", "flows"):
        for index, record in enumerate(getattr(part, key)):
            try:
                catalogue.rule(record.rule)
            except KeyError:
                cause = f"{record.rule} is unknown; merge with the version that scanned ({part.tool_version})"
                raise invalid(document, (key, index, "rule"), cause) from None


@dataclass(frozen=True)
class _Restorer:
    name: str

    def report(self, part: saved.Report) -> Report:
        """A comparison with a base is left out: an inventory is of what is there."""
        return Report(
            servers=tuple(map(self._server, part.servers)),
            contexts=tuple(
                ContextReport(self._id(one.id), tuple(map(self._id, one.servers)), _score(one), one.capability)
                for one in part.contexts
            ),
            findings=tuple(map(self._finding, part.findings)),
            flows=tuple(map(self._flow, part.flows)),
            drift=tuple(map(self._change, part.drift)),
            violations=tuple(map(self._violation, part.violations)),
            files=tuple(FileRecord(self._id(file.path), file.status, file.reason) for file in part.files),
            expired_waivers=tuple(map(self._waiver, part.expired_waivers)),
            unused_waivers=tuple(map(self._waiver, part.unused_waivers)),
            notices=tuple(f"{self.name}: {notice}" for notice in part.notices),
            live=part.live,
        )

    def _id(self, inner: str) -> str:
        return f"{self.name}/{inner}"

    def _location(self, given: saved.Location) -> Location:
        span = Span(given.line, given.column or 1, given.end_column or 2) if given.line else None
        return Location(self._id(given.path) if given.path else "", span=span)

    def _server(self, given: saved.Server) -> ServerReport:
        package = _as(Package, given.package) if given.package else None
        facts = None
        if package and (registry := given.registry):
            scripts, dependencies = tuple(registry.install_scripts), tuple(registry.dependencies)
            facts = _as(PackageFacts, registry, package=package, install_scripts=scripts, dependencies=dependencies)
        return ServerReport(
            id=self._id(given.id),
            name=given.name,
            location=self._location(given.location),
            coverage=given.coverage,
            score=_score(given),
            capability=given.capability,
            client=given.client,
            context=given.context and self._id(given.context),
            transport=given.transport,
            url=given.url,
            disabled=given.disabled,
            package=package,
            tools=tuple(ToolRoles(tool.name, frozenset(tool.roles)) for tool in given.tools),
            facts=facts,
            checks=tuple(_as(Check, check) for check in given.checks),
            notes=tuple(given.notes),
        )

    def _finding(self, given: saved.Finding) -> Finding:
        return _as(
            Finding,
            given,
            server=given.server and self._id(given.server),
            location=self._location(given.location),
            related=self._steps(given.related),
            code_flow=self._steps(given.code_flow),
            waiver=given.waiver and self._waiver(given.waiver),
        )

    def _steps(self, given: list[saved.Step]) -> tuple[Step, ...]:
        return tuple(Step(self._location(step.location), step.note) for step in given)

    def _waiver(self, given: saved.Waiver) -> Waiver:
        return _as(Waiver, given, location=given.location and self._location(given.location))

    def _flow(self, given: saved.Flow) -> Flow:
        ends = tuple(FlowEnd(end.role, end.server and self._id(end.server), end.tool) for end in given.tools)
        return Flow(given.rule, self._id(given.context), ends, given.status)

    def _change(self, given: saved.Change) -> Change:
        return _as(
            Change, given, server=self._id(given.server), location=given.location and self._location(given.location)
        )

    def _violation(self, given: saved.Violation) -> Violation:
        return _as(
            Violation,
            given,
            subject=given.subject and self._id(given.subject),
            message=given.message if given.subject else f"{self.name}: {given.message}",
            location=given.location and self._location(given.location),
            causes=tuple(given.causes),
        )


def _as(kind: Callable[..., T], given: saved.Record, **changed: object) -> T:
    """For a record whose fields have the model's own names."""
    return kind(**dict(given) | changed)


def _score(given: saved.Scored) -> Score:
    terms = (Penalty(t.rule, t.category, t.severity, t.confidence, t.repeat, t.penalty) for t in given.vector)
    return Score(given.score, given.grade, tuple(terms), tuple(given.gates))
