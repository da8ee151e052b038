"""Judging servers that come from no tree."""

from collections.abc import Sequence

from mcptrust.detectors.settings import Judge
from mcptrust.gate.check import Checker
from mcptrust.gate.enforce import enforce
from mcptrust.gate.rules import Rules
from mcptrust.lock.entry import is_lockable
from mcptrust.model.finding import Finding
from mcptrust.model.report import Report
from mcptrust.model.surface import Surface


def assess(
    surfaces: Sequence[Surface],
    rules: Rules,
    *,
    file_findings: Sequence[Finding] = (),
    judge: Judge | None = None,
) -> Report:
    """Check and enforce alone."""
    unlocked = {one.id for one in surfaces if one.in_repository and is_lockable(one)}
    return enforce(Checker().check(surfaces, rules.check_settings(judge), file_findings, unlocked), rules)
