"""Holding scored targets and agent contexts to a policy's limits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mcptrust import catalogue
from mcptrust.model.finding import Finding, is_blocking, is_serious, severity_order
from mcptrust.model.levels import Capability, Coverage, Gap
from mcptrust.model.location import Location
from mcptrust.model.report import ContextReport, Score, ServerReport, Violation
from mcptrust.model.target import Target
from mcptrust.policy.globs import name_matches
from mcptrust.policy.matching import denied, not_allowed
from mcptrust.policy.schema import FailOn, Limits, Policy
from mcptrust.text.escape import plural, shorten

_FIX_OR_WAIVE = "Fix the findings, or waive one that you have checked in .mtcignore."
_FAIL_ON = {
    FailOn.DRIFT: (
        "has changed since it was pinned",
        "Review the change, then run `mcptrust pin` (with `--run` for live tools) and commit the lock.",
    ),
    FailOn.UNAPPROVED: (
        "is not in the lock",
        "Review the server, then run `mcptrust pin` (with `--run` for its tools) and commit the lock.",
    ),
    FailOn.INCOMPLETE: ("was not fully checked", "Fix the cause that the finding names."),
}
_UNREAD_CODE = (Gap.TOOLS_NOT_READ, Gap.STOPPED_SHORT)


def gates_anything(policy: Policy) -> bool:
    """False for a policy that, like `advisory`, lets every tool and launch pass."""
    keys = ("min_grade", "fail_under", "fail_on", "max_capability", "deny_rules", "deny_capabilities")
    every = (policy, *policy.servers.values())
    return any(getattr(limits, key) for limits in every for key in (*keys, "require_lock", "require_tools"))


def check_server(
    policy: Policy, limits: Limits, target: Target, server: ServerReport, findings: Sequence[Finding], unlocked: bool
) -> Iterator[Violation]:
    """`unlocked` says that the server could have an entry in the lock, and has none."""

    def violation(key: str, message: str, fix: str, *causes: str) -> Violation:
        return Violation(key, message, fix, target.id, target.location, causes)

    yield from check_findings(limits, target.id, target.location, server.score, findings)
    yield from _check_capability(limits, target.id, target.location, server.capability)
    for role in limits.deny_capabilities:
        if names := [tool.name for tool in server.tools if role in tool.roles]:
            message = f"has tools with the denied role {role}: {shorten(', '.join(names), 200)}"
            fix = "Remove the server, or override denyCapabilities for it under `servers` in the policy."
            yield violation("denyCapabilities", message, fix, *(f"{role} {name}" for name in names))
    for key, reason in (("denyServers", denied(policy, target)), ("allowServers", not_allowed(policy, target))):
        if reason:
            fix = f"Remove the server, or have {key} changed in the policy."
            yield violation(key, f"is not permitted: {reason}", fix, str(target.launch and target.launch.identity))
    floating = [package.key for package in target.launch.packages if not package.pinned] if target.launch else []
    if limits.require_pinned and floating:
        fix = "Give an exact version or digest; `mcptrust fix --online --write` does it for npm and PyPI."
        yield violation("requirePinned", f"does not pin {', '.join(floating)}", fix, *floating)
    # Another program under an old name does not inherit the old one's violation.
    program = target.launch.program if target.launch else ""
    if limits.require_lock and unlocked:
        fix = "Run `mcptrust pin --run` and commit the lock."
        yield replace(violation("requireLock", "has no entry in the lock", fix, program), needs_pin=True)
    if limits.require_tools and server.coverage <= Coverage.STALE:
        message = f"has {server.coverage} coverage: its current tools were not seen"
        fix = "Run `mcptrust pin --run` and commit the lock, or tie a tool list to it with `manifest` in the policy."
        yield replace(violation("requireTools", message, fix, program), needs_pin=True)
    elif limits.require_tools and (gaps := [one for one in findings if _leaves_code_unread(one, server)]):
        yield _caused_by(gaps, "requireTools", "has code that was not fully read", target.id)


def _leaves_code_unread(finding: Finding, server: ServerReport) -> bool:
    is_answered = finding.gap is Gap.TOOLS_NOT_READ and server.coverage > Coverage.SOURCE
    return finding.gap in _UNREAD_CODE and finding.waiver is None and not is_answered


def unchecked_capability(servers: Sequence[ServerReport]) -> tuple[str, ...]:
    """A notice, not a violation: `requireTools` is the key that demands the tools."""
    names = ", ".join(f"`{server.id}`" for server in servers)
    notice = (
        f"The policy's capability limits could not be checked for {names}, whose tools are unknown. "
        "`mcptrust pin --run` records them, and `requireTools` makes this a violation."
    )
    return (notice,) if servers else ()


def check_combination(
    limits: Limits, context: ContextReport, location: Location, members: Sequence[ServerReport]
) -> Iterator[Violation]:
    """What a context's servers can do together. A level that one of them reaches alone is that server's matter,
    whether it is a violation there or allowed by an override."""
    if all(server.capability < context.capability for server in members):
        yield from _check_capability(limits, context.id, location, context.capability)


def check_findings(
    limits: Limits, subject: str, location: Location, score: Score, findings: Sequence[Finding]
) -> Iterator[Violation]:
    yield from _check_conditions(limits, subject, findings)
    serious = [finding for finding in findings if is_serious(finding)]
    if limits.min_grade and score.grade < limits.min_grade:
        message = f"has grade {score.grade}; the policy needs {limits.min_grade}"
        yield _caused_by(serious, "minGrade", message, subject, location)
    if limits.fail_under and score.value < limits.fail_under:
        message = f"scores {score.value}; the policy needs {limits.fail_under}"
        yield _caused_by(serious, "failUnder", message, subject, location)
    yield from _check_denied_rules(limits, subject, findings)


def check_agent_file(limits: Limits, target: Target, findings: Sequence[Finding]) -> Iterator[Violation]:
    """Grades and the other limits are for servers. The other kinds fail on evidence of a threat."""
    yield from _check_conditions(limits, target.id, findings)
    threats = [finding for finding in findings if is_blocking(finding) and not finding.gap]
    if threats and (limits.min_grade or limits.fail_under or limits.fail_on):
        yield _caused_by(threats, "threat", f"has {plural(len(threats), 'serious threat')}", target.id)
    yield from _check_denied_rules(limits, target.id, findings)


def _check_conditions(limits: Limits, subject: str, findings: Sequence[Finding]) -> Iterator[Violation]:
    for condition in limits.fail_on:
        if causes := [one for one in findings if one.is_threat and catalogue.rule(one.rule).fail_on == condition]:
            message, fix = _FAIL_ON[condition]
            violation = _caused_by(causes, condition.value, message, subject)
            yield replace(violation, fix=fix, waivable=False, needs_pin=condition is not FailOn.INCOMPLETE)


def _check_denied_rules(limits: Limits, subject: str, findings: Sequence[Finding]) -> Iterator[Violation]:
    active = (finding for finding in findings if finding.waiver is None)
    if causes := [one for one in active if any(name_matches(pattern, one.rule) for pattern in limits.deny_rules)]:
        ids = ", ".join(sorted({finding.rule for finding in causes}))
        message = f"has {plural(len(causes), 'finding')} that the policy denies: {ids}"
        yield _caused_by(causes, "denyRules", message, subject)


def _caused_by(
    causes: Sequence[Finding], key: str, message: str, subject: str, location: Location | None = None
) -> Violation:
    location = max(causes, key=severity_order).location if causes else location
    return Violation(
        key, message, _FIX_OR_WAIVE, subject, location, tuple(one.fingerprint for one in causes), waivable=True
    )


def _check_capability(limits: Limits, subject: str, location: Location, level: Capability) -> Iterator[Violation]:
    limit = limits.max_capability
    if limit and level > limit:
        message = f"has {level} capability; the policy allows {limit}"
        fix = "Remove or separate the tools behind it, or raise maxCapability for a server under `servers`."
        exceeded = tuple(one.value for one in Capability if limit < one <= level)
        yield Violation("maxCapability", message, fix, subject, location, exceeded)
