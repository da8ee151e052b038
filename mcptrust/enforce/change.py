"""The enforce step for a change: only what is new fails, and the base's waivers stay with what they were made for."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from mcptrust.collect.rules_in_force import RulesInForce
from mcptrust.enforce.change_rules import approval_violations, lock_violations
from mcptrust.enforce.verdict import enforce
from mcptrust.lock.entry import canonical
from mcptrust.model.finding import Finding, Waiver, key_of
from mcptrust.model.levels import Status
from mcptrust.model.report import Approval, Change, Comparison, Report, Violation
from mcptrust.model.steps import Checked, Delta
from mcptrust.text.document import UnreadableError


def enforce_change(checked: Checked, delta: Delta, rules: RulesInForce, scope_all: bool) -> Report:
    """With `scope_all`, the violations that the base already had fail too."""
    base = enforce(delta.base, rules.for_base)
    head = enforce(checked, rules.for_head, _may_waive(base, delta, rules.for_base.waivers))
    old_flows = {(flow.rule, flow.context) for flow in base.flows}
    remaining = set(map(key_of, delta.base_findings.values()))
    report = replace(
        head,
        findings=tuple(replace(one, status=_status(key_of(one) not in delta.new_findings)) for one in head.findings),
        flows=tuple(
            replace(flow, status=_status((flow.rule, delta.base_subjects.get(flow.context)) in old_flows))
            for flow in head.flows
        ),
        violations=(
            # Old faults cannot be held against the one change that can repair the rules.
            *_with_status(head.violations, base, delta, scope_all and not rules.broken),
            *lock_violations(delta, rules.for_base.policy),
            *approval_violations(delta, rules.for_base.policy, rules.approval),
        ),
        comparison=Comparison(
            changes=_without_repeats(delta.target_changes + delta.lock_changes),
            rule_edits=rules.edits,
            approval=rules.approval.answer or Approval(),
            fixed=sum(one.is_threat and key_of(one) not in remaining for one in base.findings),
            quiet_files=delta.quiet_files,
            workflow_edits=delta.workflow_edits,
        ),
        notices=head.notices + delta.notices,
    )
    return _only_a_repair(report, rules.broken) if rules.broken else report


def once_merged(report: Report, under_own_rules: Report) -> Report:
    """Merging must not turn a passing branch into a failing one."""
    violations = tuple(
        replace(one, message=f"{one.message}, once this change's own rules apply", status=Status.NEW)
        for one in under_own_rules.violations
    )
    return replace(report, violations=report.violations + violations)


def _status(is_old: bool) -> Status:
    return Status.EXISTING if is_old else Status.NEW


def _may_waive(base: Report, delta: Delta, base_waivers: Iterable[Waiver]) -> Callable[[Waiver, Finding], bool]:
    def terms(waivers: Iterable[Waiver | None]) -> set[Waiver]:
        return {replace(waiver, location=None) for waiver in waivers if waiver}

    earlier, in_use = terms(base_waivers), terms(finding.waiver for finding in base.findings)

    def may_waive(waiver: Waiver, finding: Finding) -> bool:
        key, waiver = key_of(finding), replace(waiver, location=None)
        if key in delta.needs_new_waiver:
            return waiver not in earlier
        # A fingerprint stands for one finding, and not for its copies too.
        return key in delta.base_findings or not (waiver.fingerprint and waiver in in_use)

    return may_waive


def _with_status(violations: Iterable[Violation], base: Report, delta: Delta, scope_all: bool) -> Iterator[Violation]:
    old_causes: dict[tuple[str, str | None], set[str]] = {}
    for violation in base.violations:
        old_causes.setdefault((violation.policy, violation.subject), set()).update(violation.causes)

    def on_base(subject: str, cause: str) -> str | None:
        if (subject, cause) in delta.new_findings:
            return None
        return old.fingerprint if (old := delta.base_findings.get((subject, cause))) else cause

    for violation in violations:
        subject = violation.subject or ""
        causes = old_causes.get((violation.policy, delta.base_subjects.get(subject)))
        is_old = (
            causes is not None
            and subject not in delta.enabled
            and all(on_base(subject, cause) in causes for cause in violation.causes)
        )
        yield replace(violation, status=_status(is_old), fails=scope_all or not is_old)


def _without_repeats(changes: Iterable[Change]) -> tuple[Change, ...]:
    """An honest change shows once in the config and once in the lock."""
    distinct: dict[str, Change] = {}
    for change in changes:
        distinct.setdefault(
            canonical([change.server, change.summary, change.field, change.before, change.after]), change
        )
    return tuple(sorted(distinct.values(), key=lambda change: change.server))


def _only_a_repair(report: Report, broken: UnreadableError) -> Report:
    touched = (report.comparison and report.comparison.changes) or any(f.status is Status.NEW for f in report.findings)
    if not touched:
        return replace(report, notices=(*report.notices, f"This change repairs the base's rules: {broken}"))
    message = f"is broken on the base (line {broken.line or 1}: {broken.cause}), so no change to a server can be judged"
    fix = "Repair it in a change that touches no server."
    return replace(
        report, violations=(Violation("baseRules", message, fix, broken.path, status=Status.NEW), *report.violations)
    )
