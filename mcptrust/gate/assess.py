"""From servers to a verdict: detectors, waivers, score, policy. Pure, but for the date that waivers expire by."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from mcptrust import catalogue
from mcptrust.detectors.settings import Analysis, Judge, Settings
from mcptrust.detectors.stages import analyse_context, analyse_surface
from mcptrust.gate.rules import Rules
from mcptrust.lock.entry import is_lockable
from mcptrust.model.finding import Finding, Step, gravity
from mcptrust.model.location import Location
from mcptrust.model.report import ContextReport, Flow, Report, ServerReport, ToolRoles, Violation
from mcptrust.model.surface import Surface
from mcptrust.policy import enforce
from mcptrust.policy.globs import name_matches
from mcptrust.policy.matching import for_file, for_server
from mcptrust.policy.schema import Limits
from mcptrust.policy.waivers import WaiverBook
from mcptrust.scoring.capability import capability
from mcptrust.scoring.score import score


def assess(
    surfaces: Sequence[Surface],
    rules: Rules,
    *,
    file_findings: Sequence[Finding] = (),
    locked: Collection[str] = (),
    lock_path: str = "",
    judge: Judge | None = None,
) -> Report:
    """The report, with symbolic locations and no base. `locked` are the servers that have an entry in the lock."""
    policy = rules.policy
    settings = Settings(
        tuple(policy.protected_packages), policy.include_builtins, policy.invisible_char_threshold, judge
    )
    members = [(surface, analyse_surface(surface, settings)) for surface in surfaces]
    groups: dict[str, list[tuple[Surface, Analysis]]] = {}
    for surface, analysis in members:
        if not surface.disabled and (surface.context or settings.include_builtins):
            groups.setdefault(surface.context or surface.id, []).append((surface, analysis))
    shared = {context: analyse_context(context, group, settings) for context, group in groups.items()}

    of_servers: dict[str, list[Finding]] = {}
    of_files: dict[str, list[Finding]] = {context: [] for context in groups}
    for finding in file_findings:
        of_files.setdefault(finding.location.path, []).append(finding)
    for context, analysis in shared.items():
        # A server that is its own context answers for what it can do with the client's tools.
        alone = None if groups[context][0][0].context else context
        for finding in analysis.findings:
            owner = finding.server or alone
            (of_servers.setdefault(owner, []) if owner else of_files[context]).append(finding)

    verdict = _Verdict(rules)
    for surface, analysis in members:
        found = (*surface.findings, *analysis.findings, *of_servers.get(surface.id, ()))
        unlocked = surface.in_repository and is_lockable(surface) and surface.id not in locked
        verdict.add_server(surface, analysis.tools, [_claim(one, surface, lock_path) for one in found], unlocked)
    for context, findings in sorted(of_files.items()):
        ids = tuple(surface.id for surface, _ in groups.get(context, ()))
        verdict.add_context(context, ids, shared.get(context, Analysis()).tools, findings)
    analyses = [*(analysis for _, analysis in members), *shared.values()]
    return verdict.report(tuple(flow for analysis in analyses for flow in analysis.flows))


class _Verdict:
    """Waives, scores and holds to the policy whatever is added: first the servers, then their contexts."""

    def __init__(self, rules: Rules) -> None:
        self._policy = rules.policy
        self._book = WaiverBook(rules.waivers, datetime.now(UTC).date())
        self._servers: dict[str, ServerReport] = {}
        self._contexts: list[ContextReport] = []
        self._findings: list[Finding] = []
        self._violations: list[Violation] = []

    def add_server(self, surface: Surface, tools: tuple[ToolRoles, ...], found: list[Finding], unlocked: bool) -> None:
        limits = for_server(self._policy, surface)
        findings = self._keep(found, limits, surface)
        self._servers[surface.id] = server = _server_report(surface, tools, findings)
        self._violations += enforce.check_server(self._policy, limits, surface, server, findings, unlocked)

    def add_context(
        self, context_id: str, ids: tuple[str, ...], builtins: tuple[ToolRoles, ...], found: list[Finding]
    ) -> None:
        limits, servers = for_file(self._policy), [self._servers[one] for one in ids]
        findings = self._keep(found, limits, None)
        own = score(findings)
        worst = min([own, *(server.score for server in servers)], key=lambda one: (one.grade.rank, one.value))
        level = capability([*builtins, *(tool for server in servers for tool in server.tools)])
        self._contexts.append(context := ContextReport(context_id, ids, worst, level))
        location = servers[0].location if servers else Location(context_id)
        self._violations += enforce.check_findings(limits, context_id, location, own, findings)
        self._violations += enforce.check_combination(limits, context, location, servers)

    def report(self, flows: tuple[Flow, ...]) -> Report:
        return Report(
            servers=tuple(self._servers.values()),
            contexts=tuple(self._contexts),
            findings=tuple(self._findings),
            flows=flows,
            violations=tuple(self._violations),
            expired_waivers=self._book.expired,
            unused_waivers=self._book.unused,
        )

    def _keep(self, found: list[Finding], limits: Limits, surface: Surface | None) -> list[Finding]:
        findings = [self._book.apply(finding, surface) for finding in _distinct(found, limits)]
        self._findings += findings
        return findings


def _claim(finding: Finding, surface: Surface, lock_path: str) -> Finding:
    """Tie a finding to its server. One on a live or locked tool moves to the server's entry."""
    location, related = finding.location, finding.related
    if location.path in ("", lock_path):
        related += (Step(location, "in the lock"),) if location.path else ()
        location = surface.location
    # The name tells two entries of a config apart. A manifest's may be that of its file, which can be renamed.
    name = surface.name if surface.client or not surface.in_repository else ""
    fingerprint = catalogue.fingerprint(name, finding.fingerprint)
    former = tuple(catalogue.fingerprint(name, one) for one in finding.former_fingerprints)
    finding = replace(finding, former_fingerprints=former)
    return replace(finding, server=surface.id, location=location, related=related, fingerprint=fingerprint)


def _distinct(findings: Iterable[Finding], limits: Limits) -> list[Finding]:
    """Several listings of a server often hold the same text. The gravest reading of it stands."""
    kept: dict[str, Finding] = {}
    for finding in findings:
        if any(name_matches(pattern, finding.rule) for pattern in limits.disabled_rules):
            continue
        first = kept.setdefault(finding.fingerprint, finding)
        if first is not finding:
            gravest = max(first, finding, key=gravity)
            kept[finding.fingerprint] = replace(gravest, related=first.related or finding.related)
    return list(kept.values())


def _server_report(surface: Surface, tools: tuple[ToolRoles, ...], findings: list[Finding]) -> ServerReport:
    launch = surface.launch
    return ServerReport(
        id=surface.id,
        name=surface.name,
        location=surface.location,
        coverage=surface.coverage,
        score=score(findings),
        capability=capability(tools),
        client=surface.client,
        context=surface.context,
        transport=launch.transport if launch else None,
        url=launch.url if launch else None,
        disabled=surface.disabled,
        package=launch.package if launch else None,
        tools=tools,
        facts=surface.facts,
        checks=surface.checks,
        notes=surface.notes,
    )
