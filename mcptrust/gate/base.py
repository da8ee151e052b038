"""Judging a change against its base, by the base's rules."""

from dataclasses import dataclass, replace
from functools import cache

from mcptrust.gate.change_rules import approval_violations, lock_violations
from mcptrust.gate.changes import changes_between
from mcptrust.gate.contact import Contact
from mcptrust.gate.examine import Examined, Tree, examine
from mcptrust.gate.gaps import unread_on_base
from mcptrust.gate.novelty import mark
from mcptrust.gate.request import Request
from mcptrust.gate.rules import Rules, load_rules, policy_edits, waiver_edits, with_flags
from mcptrust.inputs.files import FileSource
from mcptrust.lock.entry import Lock
from mcptrust.lock.store import LOCK_FILE, read_lock
from mcptrust.model.levels import Status
from mcptrust.model.report import Approval, Comparison, Report, RuleEdit, Violation
from mcptrust.policy.load import preset
from mcptrust.text.document import UnreadableError


@dataclass(frozen=True)
class Standing:
    """The rules for each side of a change."""

    for_base: Rules
    for_head: Rules
    edits: tuple[RuleEdit, ...] = ()
    broken: UnreadableError | None = None
    """Why the base's own rules could not be used."""


class ChangeGate:
    def __init__(self, request: Request, base_files: FileSource, head: Tree, contact: Contact) -> None:
        self._request = request
        self._head = head
        self._contact = contact
        self._approval = cache(request.approval)
        self._notices = list(unread_on_base(base_files, request))
        self._base = Tree(base_files, self._base_lock(base_files), is_base=True)

    def judge(self, own: Rules) -> Examined:
        """The verdict under the repository's rules; `own` are those of the change."""
        standing = self._standing(own)
        head = examine(self._head, standing.for_head, self._request, self._contact, ask=True)
        base = examine(self._base, standing.for_base, self._request, self._contact)
        # Old faults cannot be held against the one change that can mend the rules.
        report = self._compare(base, head, standing.for_base, self._request.scope_all and not standing.broken)
        if standing.broken:
            report = _only_a_repair(report, standing.broken)
        elif standing.edits and base.report.passed and report.passed:
            report = self._under_own_rules(report, own)
        assert report.comparison is not None
        asked = self._approval.cache_info().currsize
        comparison = replace(
            report.comparison, rule_edits=standing.edits, approval=self._approval() if asked else Approval()
        )
        return replace(head, report=replace(report, comparison=comparison, notices=(*self._notices, *report.notices)))

    def judge_by(self, rules: Rules) -> Examined:
        """The verdict under rules that the change cannot edit."""
        head, base = (examine(tree, rules, self._request, self._contact) for tree in (self._head, self._base))
        return replace(head, report=self._compare(base, head, rules, self._request.scope_all))

    def _base_lock(self, files: FileSource) -> Lock | None:
        name = self._request.lockfile or LOCK_FILE
        try:
            lock = read_lock(files, name, repair=True)
            if lock is None and self._head.files.read(LOCK_FILE) is None:
                # The change moves the lock from its usual place, and must keep what it held.
                lock = read_lock(files, LOCK_FILE, repair=True)
            return lock
        except UnreadableError as error:
            self._notices.append(f"The base's lock is broken, so all of this change's lock shows as new: {error}")
            return Lock(error.path, {})

    def _standing(self, own: Rules) -> Standing:
        request = self._request
        try:
            theirs = load_rules(self._base.files, request, is_base=True)
        except UnreadableError as error:
            if request.rules_from_head:
                return Standing(own, own)
            default = Rules(with_flags(preset("default"), request))
            return Standing(default, default, (*policy_edits(default, own), *waiver_edits(default, own)), error)
        to_policy, to_waivers = tuple(policy_edits(theirs, own)), tuple(waiver_edits(theirs, own))
        if request.rules_from_head:
            return Standing(own, own, _applied(to_policy + to_waivers))
        if not (to_policy or to_waivers):
            return Standing(theirs, own)
        if self._approval().reviewers:
            return Standing(theirs, own, _applied(to_policy + to_waivers))
        if theirs.policy.approval == "author" and self._approval().trusted_author:
            return Standing(theirs, replace(theirs, waivers=own.waivers), to_policy + _applied(to_waivers))
        return Standing(theirs, theirs, to_policy + to_waivers)

    def _compare(self, base: Examined, head: Examined, rules: Rules, scope_all: bool) -> Report:
        changes = changes_between(base, head, self._request.covers)
        report = mark(base, head, changes.earlier_ids, scope_all)
        further = (
            *lock_violations(base, head, changes, rules.policy),
            *approval_violations(changes, rules.policy, self._approval),
        )
        comparison = replace(report.comparison or Comparison(), changes=changes.all)
        return replace(report, violations=report.violations + further, comparison=comparison)

    def _under_own_rules(self, report: Report, own: Rules) -> Report:
        """Merging must not turn a passing branch into a failing one."""
        after = examine(self._head, own, self._request, self._contact).report
        violations = tuple(
            replace(one, message=f"{one.message}, once this change's own rules apply", status=Status.NEW)
            for one in after.violations
        )
        return replace(report, violations=report.violations + violations)


def _applied(edits: tuple[RuleEdit, ...]) -> tuple[RuleEdit, ...]:
    return tuple(replace(edit, applied=True) for edit in edits)


def _only_a_repair(report: Report, broken: UnreadableError) -> Report:
    touched = (report.comparison and report.comparison.changes) or any(f.status is Status.NEW for f in report.findings)
    if not touched:
        return replace(report, notices=(*report.notices, f"This change repairs the base's rules: {broken}"))
    message = f"is broken on the base (line {broken.line or 1}: {broken.cause}), so no change to a server can be judged"
    fix = "Repair it in a change that touches no server."
    return replace(
        report, violations=(Violation("baseRules", message, fix, broken.path, status=Status.NEW), *report.violations)
    )
