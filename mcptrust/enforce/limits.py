"""Holding scored servers and agent contexts to a policy's limits."""

from collections.abc import Iterator, Sequence

from mcptrust.model.finding import Finding, gravity, is_serious
from mcptrust.model.levels import Capability, Coverage
from mcptrust.model.location import Location
from mcptrust.model.report import ContextReport, Score, ServerReport, Violation
from mcptrust.model.target import Target
from mcptrust.policy.globs import name_matches
from mcptrust.policy.matching import denied, not_allowed
from mcptrust.policy.schema import FailOn, Limits, Policy
from mcptrust.text.escape import plural, shorten

MEND = "Mend the findings, or waive one that you have checked in .mtcignore."
_FAIL_ON = {
    FailOn.DRIFT: (
        ("MTC-TOFU-001", "MTC-TOFU-002"),
        "has changed since it was pinned",
        "Review the change, then run `mcptrust pin` (with `--run` for live tools) and commit the lock.",
    ),
    FailOn.UNAPPROVED: (
        ("MTC-TOFU-005",),
        "is not in the lock",
        "Review the server, then run `mcptrust pin` (with `--run` for its tools) and commit the lock.",
    ),
    FailOn.INCOMPLETE: (
        ("MTC-META-002", "MTC-NET-007"),
        "was not fully checked",
        "Mend the cause that the finding names.",
    ),
}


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
        yield violation(
            "requireLock", "has no entry in the lock", "Run `mcptrust pin --run` and commit the lock.", program
        )
    if limits.require_tools and server.coverage in (Coverage.LAUNCH_ONLY, Coverage.STALE):
        fix = "Run `mcptrust pin --run` and commit the lock, or tie a tool list to it with `manifest` in the policy."
        yield violation(
            "requireTools", f"has {server.coverage} coverage: its current tools were not seen", fix, program
        )


def check_combination(
    limits: Limits, context: ContextReport, location: Location, members: Sequence[ServerReport]
) -> Iterator[Violation]:
    """What a context's servers can do together. A level that one of them reaches alone is that server's matter,
    whether it is a violation there or allowed by an override."""
    if all(server.capability.rank < context.capability.rank for server in members):
        yield from _check_capability(limits, context.id, location, context.capability)


def check_findings(
    limits: Limits, subject: str, location: Location, score: Score, findings: Sequence[Finding]
) -> Iterator[Violation]:
    active = [finding for finding in findings if finding.waiver is None]

    def violation(key: str, message: str, fix: str, causes: list[Finding]) -> Violation:
        worst = max(causes, key=gravity, default=None)
        fingerprints = tuple(finding.fingerprint for finding in causes)
        return Violation(key, message, fix, subject, worst.location if worst else location, fingerprints)

    for condition in limits.fail_on:
        rules, message, fix = _FAIL_ON[condition]
        if causes := [finding for finding in active if finding.rule in rules and finding.is_threat]:
            yield violation(condition.value, message, fix, causes)
    serious = [finding for finding in active if is_serious(finding)]
    if limits.min_grade and score.grade.rank < limits.min_grade.rank:
        yield violation("minGrade", f"has grade {score.grade}; the policy needs {limits.min_grade}", MEND, serious)
    if limits.fail_under and score.value < limits.fail_under:
        yield violation("failUnder", f"scores {score.value}; the policy needs {limits.fail_under}", MEND, serious)
    if causes := [f for f in active if any(name_matches(pattern, f.rule) for pattern in limits.deny_rules)]:
        ids = ", ".join(sorted({finding.rule for finding in causes}))
        yield violation(
            "denyRules", f"has {plural(len(causes), 'finding')} that the policy denies: {ids}", MEND, causes
        )


def _check_capability(limits: Limits, subject: str, location: Location, level: Capability) -> Iterator[Violation]:
    limit = limits.max_capability
    if limit and level.rank > limit.rank:
        message = f"has {level} capability; the policy allows {limit}"
        fix = "Remove or separate the tools behind it, or raise maxCapability for a server under `servers`."
        exceeded = tuple(one.value for one in Capability if limit.rank < one.rank <= level.rank)
        yield Violation("maxCapability", message, fix, subject, location, exceeded)
