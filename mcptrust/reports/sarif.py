"""SARIF 2.1.0, as GitHub code scanning reads it."""

import json
from urllib.parse import quote

from mcptrust import catalogue
from mcptrust.model.finding import Finding, Step
from mcptrust.model.levels import Axis, Confidence, Severity, Status
from mcptrust.model.location import Json, Location, Span
from mcptrust.model.report import AgentFileReport, Report
from mcptrust.model.target import Use
from mcptrust.reports import tables
from mcptrust.reports.common import needs_rotation
from mcptrust.text.escape import harden_json, visible
from mcptrust.version import METHODOLOGY, VERSION

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
# Validators want a page about the tool. Each copy of this project has its own address, so this names the list of risks
# that the rules are filed under.
_INFORMATION = "https://owasp.org/www-project-mcp-top-10/"
_MAX_RESULTS = 25_000
_LEVELS = {Severity.CRITICAL: "error", Severity.HIGH: "error", Severity.MEDIUM: "warning"}
_SECURITY_SEVERITY = {Severity.CRITICAL: "9.5", Severity.HIGH: "8.0", Severity.MEDIUM: "5.5", Severity.LOW: "2.0"}
_PRECISION = {
    Confidence.CONFIRMED: "very-high",
    Confidence.STRONG: "high",
    Confidence.HEURISTIC: "medium",
    Confidence.SPECULATIVE: "low",
}
# Every result needs a committed file. One about a typed URL or package takes the first of these that exists.
_ANCHORS = ("mcptrust.lock", "mcptrust.yml", ".github/mcptrust.yml", "README.md")


def default_category(report: Report) -> str:
    """Offline and live scans differ, so that one does not close the other's alerts."""
    return "mcptrust-live" if report.live else "mcptrust"


def render(report: Report, category: str | None = None) -> str:
    # GitHub ignores `suppressions`, so a waived finding would open an alert. A secret to rotate should.
    findings = [finding for finding in report.findings if finding.waiver is None or needs_rotation(finding)]
    targets = tables.targets(report)
    rules: dict[str, Json] = {}
    for finding in findings[:_MAX_RESULTS]:
        if (rule_id := _rule_id(finding)) not in rules:
            rules[rule_id] = _rule(rule_id, finding)
    indexes = {rule_id: index for index, rule_id in enumerate(sorted(rules))}
    anchor = next((path for path in _ANCHORS if report.line_hash and report.line_hash(path, 1)), None)
    invocation: Json = {"executionSuccessful": True}
    if len(findings) > _MAX_RESULTS:
        text = f"Only the worst {_MAX_RESULTS} of {len(findings)} findings are here; the JSON report has all."
        invocation["toolExecutionNotifications"] = [{"level": "warning", "message": {"text": text}}]
    driver = {
        "name": "mcptrust",
        "informationUri": _INFORMATION,
        "semanticVersion": VERSION,
        "version": VERSION,
        "rules": [rules[key] for key in indexes],
    }
    run = {
        "tool": {"driver": driver},
        "automationDetails": {"id": f"{(category or default_category(report)).rstrip('/')}/"},
        "invocations": [invocation],
        "columnKind": "utf16CodeUnits",
        "results": [
            _result(finding, targets.get(finding.target or ""), indexes, report, anchor)
            for finding in findings[:_MAX_RESULTS]
        ],
        "properties": {"methodologyVersion": METHODOLOGY, "passed": report.passed},
    }
    return (
        harden_json(json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2, ensure_ascii=False))
        + "\n"
    )


def _rule_id(finding: Finding) -> str:
    """GitHub takes severity from the rule, so a finding that departs from its rule's gets a sub-id."""
    rule = catalogue.rule(finding.rule)
    if finding.waiver:
        return f"{rule.id}/rotate"
    if finding.axis is Axis.CAPABILITY:
        return rule.id if rule.axis is Axis.CAPABILITY else f"{rule.id}/capability"
    return (
        rule.id if (finding.severity, finding.axis) == (rule.severity, rule.axis) else f"{rule.id}/{finding.severity}"
    )


def _level(finding: Finding) -> str:
    # GitHub's own check fails on an error or a high security severity, which mere capability must not cause.
    return _LEVELS.get(finding.severity, "note") if finding.is_threat else "note"


def _rule(rule_id: str, finding: Finding) -> Json:
    rule = catalogue.rule(finding.rule)
    owasp = f"{rule.owasp} {catalogue.OWASP[rule.owasp]}"
    sections = {"Fix": rule.fix, "Can be wrong for": rule.false_positives, "OWASP MCP Top 10": owasp}
    properties: Json = {"tags": [finding.axis, rule.category, rule.owasp], "precision": _PRECISION[rule.confidence]}
    if finding.is_threat:
        properties["tags"] = ["security", *properties["tags"], f"external/cwe/{rule.cwe.lower()}"]
        properties["security-severity"] = _SECURITY_SEVERITY[finding.severity]
    return {
        "id": rule_id,
        "name": "".join(character for character in rule.title.title() if character.isalnum()),
        "shortDescription": {"text": rule.title},
        "fullDescription": {"text": rule.why},
        "help": {
            "text": "\n\n".join([rule.why, *(f"{name}: {text}" for name, text in sections.items())]),
            "markdown": "\n\n".join([rule.why, *(f"**{name}:** {text}" for name, text in sections.items())]),
        },
        "defaultConfiguration": {"level": _level(finding)},
        "properties": properties,
    }


def _result(
    finding: Finding, target: tables.TargetReport | None, indexes: dict[str, int], report: Report, anchor: str | None
) -> Json:
    location = finding.location if finding.location.path or not anchor else Location(anchor, span=Span())
    noun = target.kind.value if isinstance(target, AgentFileReport) else "server"
    noun = f"example {noun}" if target and target.use is Use.EXAMPLE else noun
    about = {noun.capitalize(): finding.target or finding.server, "Tool": finding.tool, "Evidence": finding.evidence}
    rotate = ["It is waived for now, but still needs to be rotated."] * needs_rotation(finding)
    text = " ".join(
        [finding.message, *rotate, *(f"{name}: {value.rstrip('.')}." for name, value in about.items() if value)]
    )
    line_hash = report.line_hash and location.path and report.line_hash(location.path, location.line or 1)
    result: Json = {
        "ruleId": _rule_id(finding),
        "ruleIndex": indexes[_rule_id(finding)],
        "level": _level(finding),
        "message": _message(text),
        "locations": [
            _place(location) if location.path else {"logicalLocations": [{"name": visible(finding.target or "")}]}
        ],
        "partialFingerprints": {
            "primaryLocationLineHash": line_hash or f"{finding.fingerprint[:16]}:1",
            "mcptrust/v1": finding.fingerprint,
        },
        "properties": {"rule": finding.rule, "severity": finding.severity, "confidence": finding.confidence},
    }
    if target:
        result["properties"] |= {"target": target.id, "use": target.use}
    if finding.status:
        result["baselineState"] = "new" if finding.status is Status.NEW else "unchanged"
    if related := _steps(finding.related):
        result["relatedLocations"] = [{"id": number, **step} for number, step in enumerate(related, 1)]
    if flow := _steps(finding.code_flow):
        result["codeFlows"] = [{"threadFlows": [{"locations": [{"location": step} for step in flow]}]}]
    return result


def _steps(steps: tuple[Step, ...]) -> list[Json]:
    return [{**_place(step.location), "message": _message(step.note)} for step in steps if step.location.path]


def _place(location: Location) -> Json:
    span = location.span or Span()
    region = {"startLine": span.line, "startColumn": span.column, "endLine": span.line, "endColumn": span.end_column}
    uri = quote(location.path, errors="surrogateescape")
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


def _message(text: str) -> Json:
    """In SARIF braces are placeholders and brackets make links."""
    text = visible(text).replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    return {"text": text.replace("{", "{{").replace("}", "}}")}
