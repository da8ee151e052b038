"""The JSON report, `schemaVersion` 1. Fields may be added; none is renamed or removed."""

import json

from mcptrust.model.finding import Finding, Step, Waiver
from mcptrust.model.location import Json, Location
from mcptrust.model.report import Change, Comparison, Flow, Report, Score, ServerReport, Violation
from mcptrust.model.target import Package, PackageFacts
from mcptrust.text.escape import harden_json
from mcptrust.version import METHODOLOGY, VERSION

SCHEMA_VERSION = 1


def render(report: Report) -> str:
    """One record a line: as easy to diff and grep as deep indentation, and several times as fast to write."""
    encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode

    def value(given: Json) -> str:
        if given and isinstance(given, list):
            return "[\n    " + ",\n    ".join(map(encode, given)) + "\n  ]"
        return encode(given)

    fields = ",\n".join(f'  "{key}": {value(given)}' for key, given in to_json(report).items())
    return harden_json(f"{{\n{fields}\n}}\n")


def to_json(report: Report) -> dict[str, Json]:
    return {
        "schemaVersion": SCHEMA_VERSION,
        "methodologyVersion": METHODOLOGY,
        "toolVersion": VERSION,
        "passed": report.passed,
        "grade": report.grade,
        "score": report.score,
        "capability": report.capability,
        "live": report.live,
        "servers": [_server(server) for server in report.servers],
        "contexts": [
            {"id": one.id, "servers": list(one.servers), "capability": one.capability, **_score(one.score)}
            for one in report.contexts
        ],
        "findings": [_finding(finding) for finding in report.findings],
        "flows": [_flow(flow) for flow in report.flows],
        "drift": [_change(change) for change in report.drift],
        "violations": [_violation(violation) for violation in report.violations],
        "files": [{"path": file.path, "status": file.status, "reason": file.reason} for file in report.files],
        "expiredWaivers": [_waiver(waiver) for waiver in report.expired_waivers],
        "unusedWaivers": [_waiver(waiver) for waiver in report.unused_waivers],
        "notices": list(report.notices),
        "comparison": report.comparison and _comparison(report.comparison),
    }


def _location(location: Location | None) -> Json:
    if location is None:
        return None
    span = location.span
    return {
        "path": location.path or None,
        "line": span and span.line,
        "column": span and span.column,
        "endColumn": span and span.end_column,
    }


def _server(server: ServerReport) -> Json:
    return {
        "id": server.id,
        "name": server.name,
        "path": server.location.path or None,
        "location": _location(server.location),
        "client": server.client,
        "context": server.context,
        "transport": server.transport,
        "url": server.url,
        "disabled": server.disabled,
        "coverage": server.coverage,
        "package": server.package and _package(server.package),
        "capability": server.capability,
        **_score(server.score),
        "tools": [{"name": tool.name, "roles": sorted(tool.roles)} for tool in server.tools],
        "registry": server.facts and _facts(server.facts),
        "checks": [
            {"rule": c.rule, "outcome": c.outcome, "summary": c.summary, "request": c.request, "response": c.response}
            for c in server.checks
        ],
        "notes": list(server.notes),
    }


def _package(package: Package) -> Json:
    return {"ecosystem": package.ecosystem, "name": package.name, "version": package.version, "pinned": package.pinned}


def _facts(facts: PackageFacts) -> Json:
    return {
        "version": facts.version,
        "integrity": facts.integrity,
        "licence": facts.licence,
        "repository": facts.repository,
        "deprecated": facts.deprecated,
        "provenance": facts.provenance,
        "weeklyDownloads": facts.weekly_downloads,
        "installScripts": list(facts.install_scripts),
        "dependencies": list(facts.dependencies),
    }


def _score(score: Score) -> dict[str, Json]:
    vector = [
        {
            "rule": term.rule,
            "category": term.category,
            "severity": term.severity,
            "confidence": term.confidence,
            "repeat": term.repeat,
            "penalty": term.points,
        }
        for term in score.vector
    ]
    return {"grade": score.grade, "score": score.value, "vector": vector, "gates": list(score.gates)}


def _finding(finding: Finding) -> Json:
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "confidence": finding.confidence,
        "axis": finding.axis,
        "server": finding.server,
        "tool": finding.tool,
        "field": finding.field,
        "message": finding.message,
        "evidence": finding.evidence,
        "location": _location(finding.location),
        "related": _steps(finding.related),
        "codeFlow": _steps(finding.code_flow),
        "fingerprint": finding.fingerprint,
        "status": finding.status,
        "waiver": finding.waiver and _waiver(finding.waiver),
    }


def _steps(steps: tuple[Step, ...]) -> Json:
    return [{"location": _location(step.location), "note": step.note} for step in steps]


def _waiver(waiver: Waiver) -> Json:
    return {**waiver.terms, "location": _location(waiver.location)}


def _flow(flow: Flow) -> Json:
    tools = [{"role": end.role, "server": end.server, "tool": end.tool} for end in flow.ends]
    return {"rule": flow.rule, "context": flow.context, "tools": tools, "status": flow.status}


def _change(change: Change) -> Json:
    return {
        "server": change.server,
        "kind": change.kind,
        "part": change.part,
        "name": change.name,
        "field": change.field,
        "before": change.before,
        "after": change.after,
        "location": _location(change.location),
    }


def _violation(violation: Violation) -> Json:
    return {
        "policy": violation.policy,
        "subject": violation.subject,
        "message": violation.message,
        "fix": violation.fix,
        "location": _location(violation.location),
        "causes": list(violation.causes),
        "status": violation.status,
        "organisation": violation.organisation,
        "fails": violation.fails,
    }


def _comparison(comparison: Comparison) -> Json:
    return {
        "changes": [_change(change) for change in comparison.changes],
        "ruleEdits": [
            {"path": edit.path, "key": edit.key, "before": edit.before, "after": edit.after, "applied": edit.applied}
            for edit in comparison.rule_edits
        ],
        "approvedBy": list(comparison.approval.reviewers),
        "fixed": comparison.fixed,
    }
