"""Telling a change's own findings and violations from those that its base already had."""

from collections.abc import Mapping
from dataclasses import replace

from mcptrust.gate.examine import Examined
from mcptrust.model.finding import Finding, gravity, subject_of
from mcptrust.model.levels import Status
from mcptrust.model.report import Comparison, Report, Violation


def mark(base: Examined, head: Examined, earlier_ids: Mapping[str, str], scope_all: bool) -> Report:
    """The head's report with every status set. An old fault is new where it is copied, or its server is enabled."""
    earlier = _earlier_subjects(base.report, head.report, earlier_ids)
    dormant = {server.id for server in base.report.servers if server.disabled}
    woken = {server.id for server in head.report.servers if not server.disabled and earlier.get(server.id) in dormant}

    def status(is_old: bool) -> Status:
        return Status.EXISTING if is_old else Status.NEW

    def key_in_base(finding: Finding) -> tuple[str | None, str]:
        return earlier.get(subject_of(finding)), finding.fingerprint

    old_findings = {(subject_of(f), f.fingerprint): f for f in base.report.findings}

    def marked(finding: Finding) -> Finding:
        old = old_findings.get((earlier.get(subject_of(finding), ""), finding.fingerprint))
        is_old = old is not None and gravity(old) >= gravity(finding) and finding.server not in woken
        return replace(finding, status=status(is_old))

    findings = tuple(map(marked, head.report.findings))
    renewed = {(subject_of(f), f.fingerprint) for f in findings if f.status is Status.NEW}
    old_causes: dict[tuple[str, str | None], set[str]] = {}
    for violation in base.report.violations:
        old_causes.setdefault((violation.policy, violation.subject), set()).update(violation.causes)

    def judged(violation: Violation) -> Violation:
        causes = old_causes.get((violation.policy, earlier.get(violation.subject or "")))
        is_old = (
            causes is not None
            and violation.subject not in woken
            and all(cause in causes and (violation.subject, cause) not in renewed for cause in violation.causes)
        )
        return replace(violation, status=status(is_old), fails=scope_all or not is_old)

    old_flows = {(flow.rule, flow.context) for flow in base.report.flows}
    remaining = set(map(key_in_base, findings))
    return replace(
        head.report,
        findings=findings,
        violations=tuple(map(judged, head.report.violations)),
        flows=tuple(
            replace(f, status=status((f.rule, earlier.get(f.context)) in old_flows)) for f in head.report.flows
        ),
        comparison=Comparison(fixed=sum(f.is_threat and key not in remaining for key, f in old_findings.items())),
    )


def _earlier_subjects(base: Report, head: Report, earlier_ids: Mapping[str, str]) -> dict[str, str]:
    """For each server, agent context and file, what the base called it."""
    present = {context.id for context in head.contexts}
    earlier = {context.id: context.id for context in base.contexts if context.id in present} | dict(earlier_ids)
    vanished = {context.id for context in base.contexts} - present
    old_context = {server.id: server.context or "" for server in base.servers}
    old_path = {f.fingerprint: f.location.path for f in base.findings if not f.server and f.location.path in vanished}
    clues = [(server.context, old_context.get(earlier_ids.get(server.id, ""))) for server in head.servers]
    clues += [(f.location.path, old_path.get(f.fingerprint)) for f in head.findings if not f.server]
    for now, then in clues:
        if now and now not in earlier and then in vanished:
            earlier[now] = then
            vanished.remove(then)
    return earlier
