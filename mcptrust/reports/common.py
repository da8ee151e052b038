"""The verdict, and what else several formats say in the same words. Nothing here is escaped."""

from collections.abc import Collection, Iterator

from mcptrust import catalogue
from mcptrust.model.finding import Finding, Waiver, is_serious, subject_of
from mcptrust.model.levels import Capability, Gap, Severity
from mcptrust.model.report import AgentFileReport, ContextReport, FileStatus, Report, ServerReport, Violation
from mcptrust.model.target import Use
from mcptrust.reports.tables import has_known_capability
from mcptrust.text.escape import plural

_BY_SCORE = ("minGrade", "failUnder")
_BY_LOCK = ("drift", "unapproved")


def verdict(report: Report) -> str:
    """One sentence, with no scanned text in it."""
    old = " The base already had {}." if report.passed and report.violations else ""
    return f"{outcome(report)}: {facts(report)}.{old.format(plural(len(report.violations), 'violation'))}"


def outcome(report: Report) -> str:
    if report.passed:
        return "Passed"
    return (
        "Failed, awaiting approval"
        if awaits_approval(report)
        else f"Failed with {plural(len(reasons(report)), 'violation')}"
    )


def facts(report: Report) -> str:
    excluded = sum(file.status is FileStatus.EXCLUDED for file in report.files)
    if not (report.servers or report.agent_files or report.findings or report.violations or report.repositories):
        return (
            f"no MCP server was scanned; {plural(excluded, 'file')} skipped" if excluded else "no MCP server was found"
        )
    secrets = len({finding.fingerprint for finding in report.findings if needs_rotation(finding)})
    rotate = [f"{plural(secrets, 'secret')} to rotate"] * bool(secrets)
    return ", ".join([*_counts(report), *_grade(report), *_capability(report), *rotate])


def _counts(report: Report) -> Iterator[str]:
    if report.repositories:
        missing = sum(map(is_missing_report, report.findings))
        count = len(report.repositories)
        yield f"{count} {'repository' if count == 1 else 'repositories'}" + f" ({missing} missing)" * bool(missing)
    for noun, targets in (("server", report.servers), ("agent file", report.agent_files)):
        examples = sum(target.use is Use.EXAMPLE for target in targets)
        if targets or (noun == "server" and not report.agent_files):
            yield plural(len(targets), noun) + f" ({plural(examples, 'example')})" * bool(examples)


def _grade(report: Report) -> Iterator[str]:
    """That of the worst target or config. One that only awaits approval, or is a missing report, says nothing."""
    missing = {subject_of(finding) for finding in report.findings if is_missing_report(finding)}
    graded: list[ServerReport | AgentFileReport | ContextReport] = [*report.servers, *report.agent_files]
    lowest = "lowest " * (len(graded) > 1)
    graded += [context for context in report.contexts if context.id not in missing]
    worst = min(graded, key=lambda one: (one.score.grade, one.score.value), default=None)
    if worst and report.grade and worst.id not in pending(report):
        unread = {subject_of(one) for one in report.findings if one.gap is Gap.UNREADABLE and one.is_threat}
        why = "not fully checked" if worst.id in unread else f"score {worst.score.value}"
        yield f"{lowest}grade {worst.score.grade} ({why})"


def _capability(report: Report) -> Iterator[str]:
    unknown = sum(not has_known_capability(server) for server in report.servers)
    if not report.servers:
        return
    if not unknown or report.capability is Capability.CRITICAL:
        yield f"{report.capability} capability"
    elif report.capability:
        yield f"at least {report.capability} capability ({plural(unknown, 'server')} unknown)"
    else:
        yield "capability unknown" + f" for {plural(unknown, 'server')}" * (unknown < len(report.servers))


def is_lock_difference(finding: Finding) -> bool:
    """Whether it is plain drift or an unpinned server: a change to approve, and no sign of an attack."""
    return catalogue.rule(finding.rule).fail_on in _BY_LOCK and finding.severity < Severity.CRITICAL


def is_missing_report(finding: Finding) -> bool:
    """`merge` raises it, and reads no waivers."""
    return finding.rule == catalogue.MISSING_REPORT.id


def needs_rotation(finding: Finding) -> bool:
    """A secret that is waived only for a time, as by a baseline, is taken to be real."""
    is_put_off = finding.waiver is not None and finding.waiver.expires is not None
    return is_put_off and finding.severity >= Severity.MEDIUM and catalogue.rule(finding.rule).finds_secrets


def pending(report: Report) -> set[str]:
    """The targets whose only serious findings are differences from the lock."""
    serious = [finding for finding in report.findings if is_serious(finding)]
    return {subject_of(one) for one in serious} - {subject_of(one) for one in serious if not is_lock_difference(one)}


def awaits_approval(report: Report) -> bool:
    """Whether the gate fails only for changes that nobody has approved yet."""
    waiting = pending(report)
    return not report.passed and all(needs_only_approval(one, waiting) for one in reasons(report))


def needs_only_approval(violation: Violation, waiting: Collection[str]) -> bool:
    """`waiting` are the `pending` targets."""
    return violation.policy == "requireApproval" or (violation.policy in _BY_LOCK and violation.subject in waiting)


def blocking(report: Report) -> set[tuple[str | None, str]]:
    """The keys of the findings that fail the gate."""
    return {(one.subject, cause) for one in report.violations if one.fails for cause in one.causes}


def reasons(report: Report) -> list[Violation]:
    """The failing violations, less a low grade that another of them fully explains, as drift does."""
    failing = [violation for violation in report.violations if violation.fails]
    explained = {(one.subject, cause) for one in failing if one.policy not in _BY_SCORE for cause in one.causes}
    return [
        one
        for one in failing
        if one.policy not in _BY_SCORE or not one.causes or any((one.subject, c) not in explained for c in one.causes)
    ]


def by_fix(violations: list[Violation]) -> dict[str, list[Violation]]:
    groups: dict[str, list[Violation]] = {}
    for violation in violations:
        groups.setdefault(violation.fix, []).append(violation)
    return groups


def sentence(violation: Violation) -> str:
    """A violation's message is said of its subject."""
    return f"{violation.subject} {violation.message}" if violation.subject else violation.message


def policy_name(violation: Violation) -> str:
    return f"{violation.policy}, organisation policy" if violation.organisation else violation.policy


def waiver_lists(report: Report) -> dict[str, tuple[Waiver, ...]]:
    lists = {
        "Waivers that expire within two weeks": report.expiring_waivers,
        "Expired waivers": report.expired_waivers,
        "Unused waivers": report.unused_waivers,
    }
    return {title: waivers for title, waivers in lists.items() if waivers}


def waiver_limits(waiver: Waiver) -> str:
    """`until 2027-01-31, owner @acme/web`, or as much of that as it has."""
    return ", ".join(f"{word} {value}" for word, value in (("until", waiver.expires), ("owner", waiver.owner)) if value)
