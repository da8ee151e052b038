"""What several formats say in the same words. Nothing here is escaped."""

import json
from collections.abc import Iterable

from mcptrust.model.finding import Finding, subject_of
from mcptrust.model.levels import Coverage, Status
from mcptrust.model.report import Report, Violation
from mcptrust.text.escape import plural

COVERAGE = {
    Coverage.LIVE: "listed by the server in this run",
    Coverage.LOCK: "from the lock: its committer's claim, which only `--run` confirms",
    Coverage.MANIFEST: "from a committed tool list",
    Coverage.SOURCE: "read from the server's code",
    Coverage.STALE: "pinned for an earlier launch; `mcptrust pin --run` refreshes them",
    Coverage.LAUNCH_ONLY: "not seen, only the launch was checked; `mcptrust pin --run` records them",
}
"""Where a server's tools came from."""

MISSING_REPORT = "MTC-INV-001"
"""The one rule that `merge` raises itself. It reads no waivers, so none is offered."""

_BY_SCORE = ("minGrade", "failUnder")


def verdict(report: Report) -> str:
    """One sentence, with no scanned text in it."""
    failing = len(reasons(report))
    if not report.servers and not report.findings and not failing:
        return "Passed: no MCP server was found."
    facts = [plural(len(report.servers), "server")]
    if report.grade:
        facts.append(f"{'lowest ' * (len(report.servers) > 1)}grade {report.grade} (score {report.score})")
    if report.capability and any(server.coverage is not Coverage.LAUNCH_ONLY for server in report.servers):
        facts.append(f"{report.capability} capability")
    if failing:
        return f"Failed with {plural(failing, 'violation')}: {', '.join(facts)}."
    old = f" The base already had {plural(len(report.violations), 'violation')}." if report.violations else ""
    return f"Passed: {', '.join(facts)}.{old}"


def can_waive(finding: Finding) -> bool:
    return finding.rule != MISSING_REPORT


def waiver_for(finding: Finding) -> str:
    """A line to paste into `.mtcignore`. It lapses when the evidence changes."""
    return json.dumps({"rule": finding.rule, "fingerprint": finding.fingerprint, "reason": "WHY THIS IS SAFE"})


def group_repeats(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Findings in their order, with those of one server that several client files repeat put together."""
    groups: dict[tuple[str, Status | None, bool], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.content_id, finding.status, finding.waiver is None), []).append(finding)
    return list(groups.values())


def blocking(report: Report) -> set[tuple[str | None, str]]:
    """The findings that fail the gate, as keys for `blocks`."""
    return {(one.subject, cause) for one in report.violations if one.fails for cause in one.causes}


def blocks(finding: Finding, keys: set[tuple[str | None, str]]) -> bool:
    return (subject_of(finding), finding.fingerprint) in keys


def reasons(report: Report) -> list[Violation]:
    """The failing violations, less a low grade that another of them fully explains, as drift does."""
    failing = [violation for violation in report.violations if violation.fails]
    explained = {(one.subject, cause) for one in failing if one.policy not in _BY_SCORE for cause in one.causes}
    return [
        one
        for one in failing
        if one.policy not in _BY_SCORE or not one.causes or any((one.subject, c) not in explained for c in one.causes)
    ]


def sentence(violation: Violation) -> str:
    """A violation's message is said of its subject."""
    return f"{violation.subject} {violation.message}" if violation.subject else violation.message


def policy_name(violation: Violation) -> str:
    return f"{violation.policy}, organisation policy" if violation.organisation else violation.policy
