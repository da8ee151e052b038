"""The organisation's policy: a second gate, which the repository's policy, excludes and waivers do not touch."""

from dataclasses import replace

from mcptrust.model.finding import Finding, subject_of
from mcptrust.model.location import Location
from mcptrust.model.report import Report, Violation


def join(report: Report, floor: Report) -> Report:
    """The repository's verdict with the organisation's violations, and whatever of their causes it had hidden."""
    excluded = {one.id for one in floor.servers} - {one.id for one in report.servers}
    violations = tuple(_of_organisation(one, one.subject in excluded) for one in floor.violations)
    causes = {(one.subject, cause) for one in violations for cause in one.causes}
    shown = {
        _identity(finding): finding
        for finding in floor.findings
        if (subject_of(finding), finding.fingerprint) in causes
    }
    subjects = {one.subject for one in violations}
    servers = {one.id: one for one in report.servers} | {s.id: s for s in floor.servers if s.id in subjects}
    contexts = {one.id: one for one in report.contexts} | {c.id: c for c in floor.contexts if c.id in subjects}
    agent_files = {one.id: one for one in (*report.agent_files, *(a for a in floor.agent_files if a.id in subjects))}
    return replace(
        report,
        agent_files=tuple(agent_files.values()),
        servers=tuple(servers.values()),
        contexts=tuple(contexts.values()),
        findings=(*(f for f in report.findings if _identity(f) not in shown), *shown.values()),
        violations=report.violations + violations,
        notices=tuple(dict.fromkeys(report.notices + floor.notices)),
    )


def _identity(finding: Finding) -> tuple[str | None, str, Location]:
    """The two scans can see different files, and so tell equal findings apart in different ways."""
    return finding.target, finding.content_id, finding.location


def _of_organisation(violation: Violation, is_excluded: bool) -> Violation:
    fix = "Fix the findings." if violation.waivable else violation.fix
    if is_excluded and violation.needs_pin:
        fix += " If the repository's policy excludes its file, name it: `mcptrust pin FILE`."
    return replace(violation, fix=f"{fix} Only the organisation's policy can make an exception.", organisation=True)
