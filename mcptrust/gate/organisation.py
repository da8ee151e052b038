"""The organisation's policy: a second gate, which the repository's policy, excludes and waivers do not touch."""

from dataclasses import replace

from mcptrust.gate.examine import Examined
from mcptrust.model.finding import subject_of
from mcptrust.model.report import Violation
from mcptrust.policy.enforce import MEND


def join(own: Examined, floor: Examined) -> Examined:
    """The repository's verdict with the organisation's violations, and whatever of their causes it had hidden."""
    report = own.report
    excluded = {one.id for one in floor.report.servers} - {one.id for one in report.servers}
    violations = tuple(_of_organisation(one, one.subject in excluded) for one in floor.report.violations)
    causes = {(one.subject, cause) for one in violations for cause in one.causes}
    shown = {
        (finding.server, finding.fingerprint): finding
        for finding in floor.report.findings
        if (subject_of(finding), finding.fingerprint) in causes
    }
    subjects = {one.subject for one in violations}
    servers = {one.id: one for one in report.servers} | {s.id: s for s in floor.report.servers if s.id in subjects}
    contexts = {one.id: one for one in report.contexts} | {c.id: c for c in floor.report.contexts if c.id in subjects}
    report = replace(
        report,
        servers=tuple(servers.values()),
        contexts=tuple(contexts.values()),
        findings=(*(f for f in report.findings if (f.server, f.fingerprint) not in shown), *shown.values()),
        violations=report.violations + violations,
    )
    return replace(own, report=report, documents={**floor.documents, **own.documents})


def _of_organisation(violation: Violation, is_excluded: bool) -> Violation:
    fix = "Mend the findings." if violation.fix == MEND else violation.fix
    if is_excluded and "mcptrust pin" in fix:
        fix += " If the repository's policy excludes its file, name it: `mcptrust pin FILE`."
    return replace(violation, fix=f"{fix} Only the organisation's policy can make an exception.", organisation=True)
