"""The enforce step: waivers, scores and the policy's limits. Pure, but for the date that waivers expire by."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from mcptrust.collect.rules import Rules
from mcptrust.enforce.limits import (
    check_agent_file,
    check_combination,
    check_findings,
    check_server,
    unchecked_capability,
)
from mcptrust.model.finding import Finding, Waiver
from mcptrust.model.levels import CapabilitySource
from mcptrust.model.location import Location
from mcptrust.model.report import AgentFileReport, ContextReport, Report, ServerReport, Violation
from mcptrust.model.steps import Checked, CheckedContext, CheckedTarget
from mcptrust.model.target import GrantKind, Target
from mcptrust.policy.capability import capability
from mcptrust.policy.globs import name_matches
from mcptrust.policy.matching import for_file, for_server
from mcptrust.policy.schema import Limits
from mcptrust.policy.score import score
from mcptrust.policy.waivers import WaiverMatcher


def enforce(checked: Checked, rules: Rules, may_waive: Callable[[Waiver, Finding], bool] | None = None) -> Report:
    """The verdict on one tree, with symbolic locations and no base."""
    verdict = _Verdict(rules, WaiverMatcher(rules.waivers, datetime.now(UTC).date(), checked.findings, may_waive))
    for one in checked.targets:
        if one.target.is_server:
            verdict.add_server(one, one.target.id in checked.unlocked)
        else:
            verdict.add_agent_file(one)
    for context in checked.contexts:
        verdict.add_context(context)
    return Report(
        servers=tuple(verdict.servers.values()),
        agent_files=tuple(verdict.agent_files),
        contexts=tuple(verdict.contexts),
        findings=tuple(verdict.findings),
        flows=checked.flows,
        violations=tuple(verdict.violations),
        notices=unchecked_capability(verdict.unchecked),
        expired_waivers=verdict.waivers.expired,
        expiring_waivers=verdict.waivers.expiring,
        unused_waivers=verdict.waivers.unused,
    )


class _Verdict:
    """Waives, scores and holds to the policy whatever is added: first the targets, then their contexts."""

    def __init__(self, rules: Rules, waivers: WaiverMatcher) -> None:
        self._policy = rules.policy
        self._file_limits = for_file(rules.policy)
        self.waivers = waivers
        self.servers: dict[str, ServerReport] = {}
        self.agent_files: list[AgentFileReport] = []
        self.contexts: list[ContextReport] = []
        self.findings: list[Finding] = []
        self.violations: list[Violation] = []
        self.unchecked: list[ServerReport] = []
        """The servers that a capability limit applies to, and whose capability is unknown."""

    def add_server(self, checked: CheckedTarget, unlocked: bool) -> None:
        target = checked.target
        limits = for_server(self._policy, target)
        findings = self._keep(checked.findings, limits, target)
        self.servers[target.id] = server = _server_report(checked, findings)
        self.violations += check_server(self._policy, limits, target, server, findings, unlocked)
        if (limits.max_capability or limits.deny_capabilities) and server.capability_source is CapabilitySource.NONE:
            self.unchecked.append(server)

    def add_agent_file(self, checked: CheckedTarget) -> None:
        target = checked.target
        findings = self._keep(checked.findings, self._file_limits, target)
        paths = tuple(sorted({target.path, *(file.path for file in target.files)}))
        self.agent_files.append(
            AgentFileReport(
                target.id,
                target.name,
                target.kind,
                target.location,
                score(findings),
                target.client,
                paths,
                target.use,
                target.notes,
                tuple(grant for grant in target.grants if grant.kind is GrantKind.RUNS),
            )
        )
        self.violations += check_agent_file(self._file_limits, target, findings)

    def add_context(self, checked: CheckedContext) -> None:
        limits, servers = self._file_limits, [self.servers[one] for one in checked.servers]
        findings = self._keep(checked.findings, limits, None)
        own = score(findings)
        worst = min([own, *(server.score for server in servers)], key=lambda one: (one.grade, one.value))
        level = capability([*checked.builtin_tools, *(tool for server in servers for tool in server.tools)])
        self.contexts.append(context := ContextReport(checked.id, checked.servers, worst, level))
        location = servers[0].location if servers else Location(checked.id)
        self.violations += check_findings(limits, checked.id, location, own, findings)
        self.violations += check_combination(limits, context, location, servers)

    def _keep(self, found: Iterable[Finding], limits: Limits, target: Target | None) -> list[Finding]:
        enabled = (one for one in found if not any(name_matches(rule, one.rule) for rule in limits.disabled_rules))
        findings = [self.waivers.apply(finding, target) for finding in enabled]
        self.findings += findings
        return findings


def _server_report(checked: CheckedTarget, findings: list[Finding]) -> ServerReport:
    target, launch = checked.target, checked.target.launch
    return ServerReport(
        id=target.id,
        name=target.name,
        location=target.location,
        coverage=target.coverage,
        score=score(findings),
        capability=capability(checked.tools),
        client=target.client,
        context=target.context,
        transport=launch.transport if launch else None,
        url=launch.url if launch else None,
        disabled=target.disabled,
        package=launch.package if launch else None,
        tools=checked.tools,
        facts=target.facts,
        checks=target.checks,
        notes=target.notes,
        use=target.use,
    )
