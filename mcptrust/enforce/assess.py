"""Judging servers that come from no tree."""

from collections.abc import Sequence

from mcptrust.checks.checker import Checker, ToCheck
from mcptrust.checks.settings import Judge
from mcptrust.collect.rules import Rules
from mcptrust.enforce.verdict import enforce
from mcptrust.lock.entry import is_lockable
from mcptrust.model.finding import Finding
from mcptrust.model.report import Report
from mcptrust.model.target import Target


def assess(
    targets: Sequence[Target],
    rules: Rules,
    *,
    file_findings: Sequence[Finding] = (),
    judge: Judge | None = None,
) -> Report:
    """Check and enforce alone."""
    unlocked = {one.id for one in targets if one.in_repository and is_lockable(one)}
    return enforce(
        Checker().check(ToCheck(targets, rules.check_settings(judge), file_findings, frozenset(unlocked))), rules
    )
