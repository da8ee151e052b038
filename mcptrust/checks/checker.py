"""The check step: from targets to findings. It knows the detectors' few settings, and nothing of limits or waivers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from mcptrust import catalogue
from mcptrust.checks.fingerprints import for_target, told_apart
from mcptrust.checks.settings import Analysis, Settings
from mcptrust.checks.stages import analyse_context, analyse_target
from mcptrust.model.finding import Finding, Step, severity_order
from mcptrust.model.levels import Confidence, Gap, Severity
from mcptrust.model.location import Location
from mcptrust.model.steps import Checked, CheckedContext, CheckedTarget
from mcptrust.model.target import Target

_VULNERABLE_VERSION = catalogue.rule("MTC-NET-001")


@dataclass(frozen=True)
class ToCheck:
    targets: Sequence[Target]
    settings: Settings
    file_findings: Sequence[Finding] = ()
    unlocked: frozenset[str] = frozenset()
    """The servers that should have an entry in the lock, and have none."""
    lock_path: str = ""


class Checker:
    """Runs the checks once for each distinct target and settings, however many trees and policies meet it."""

    def __init__(self) -> None:
        self._done: dict[tuple[str, Settings], list[tuple[Target, Analysis]]] = {}

    def check(self, given: ToCheck) -> Checked:
        targets, settings, lock_path = given.targets, given.settings, given.lock_path
        members = [(target, self._analyse(target, settings)) for target in targets]
        groups: dict[str, list[tuple[Target, Analysis]]] = {}
        for target, analysis in members:
            if target.is_server and not target.disabled and (target.context or settings.include_builtins):
                groups.setdefault(target.context or target.id, []).append((target, analysis))
        shared = {context: analyse_context(context, group, settings) for context, group in groups.items()}

        of_servers: dict[str, list[Finding]] = {}
        of_files: dict[str, list[Finding]] = {context: [] for context in groups}
        for finding in given.file_findings:
            of_files.setdefault(finding.location.path, []).append(finding)
        for context, analysis in shared.items():
            # A server that is its own context answers for what it can do with the client's tools.
            alone = None if groups[context][0][0].context else context
            for finding in analysis.findings:
                owner = finding.server or alone
                (of_servers.setdefault(owner, []) if owner else of_files[context]).append(finding)

        checked = []
        for target, analysis in members:
            # A lock, a tool list or a run can show the tools that the code did not.
            own = (one for one in target.findings if not (analysis.tools and one.gap is Gap.TOOLS_NOT_READ))
            found = _distinct((*own, *analysis.findings, *of_servers.get(target.id, ())), lock_path)
            placed = (_anchored(_for_own_package(one, target), target, lock_path) for one in found)
            findings = tuple(for_target(one, target) for one in placed)
            checked.append(CheckedTarget(target, findings, analysis.tools))
        contexts = [
            CheckedContext(
                context,
                _distinct(findings),
                tuple(target.id for target, _ in groups.get(context, ())),
                shared.get(context, Analysis()).tools,
            )
            for context, findings in sorted(of_files.items())
        ]
        analyses = [*(analysis for _, analysis in members), *shared.values()]
        flows = tuple(flow for analysis in analyses for flow in analysis.flows)
        return told_apart(Checked(tuple(checked), tuple(contexts), flows, given.unlocked))

    def _analyse(self, target: Target, settings: Settings) -> Analysis:
        done = self._done.setdefault((target.id, settings), [])
        for earlier, analysis in done:
            # To `==`, JSON's true and 1 are the same.
            if earlier is target or (earlier == target and repr(earlier) == repr(target)):
                return analysis
        done.append((target, analyse_target(target, settings)))
        return done[-1][1]


def _for_own_package(finding: Finding, target: Target) -> Finding:
    """An advisory against the version in the repository's own manifest does not block: no client here starts it."""
    if finding.rule != _VULNERABLE_VERSION.id or finding.evidence.partition(" ")[0] not in target.own_packages:
        return finding
    message = f"{finding.message} This is the repository's own package: update the version in its manifest."
    return replace(finding, message=message, severity=Severity.LOW, confidence=Confidence.HEURISTIC)


def _anchored(finding: Finding, target: Target, lock_path: str) -> Finding:
    """A finding on a live or locked tool moves to the server's entry."""
    if finding.location.path not in ("", lock_path):
        return finding
    in_lock = (Step(finding.location, "in the lock"),) if finding.location.path else ()
    return replace(finding, location=target.location, related=finding.related + in_lock)


def _distinct(findings: Iterable[Finding], lock_path: str = "") -> tuple[Finding, ...]:
    """One finding for each place. A live or locked listing has no place of its own: it repeats what a file says."""
    equal: dict[str, dict[Location | None, Finding]] = {}
    for finding in findings:
        places = equal.setdefault(finding.fingerprint, {})
        place = None if finding.location.path in ("", lock_path) else finding.location
        places[place] = _worse(places[place], finding, lock_path) if place in places else finding
    for places in equal.values():
        if len(places) > 1 and (repeat := places.pop(None, None)):
            first = next(iter(places))
            places[first] = replace(_worse(places[first], repeat, lock_path), location=places[first].location)
    return tuple(finding for places in equal.values() for finding in places.values())


def _worse(first: Finding, second: Finding, lock_path: str) -> Finding:
    worse = max(first, second, key=severity_order)
    in_lock = [one.location for one in (first, second) if lock_path and one.location.path == lock_path]
    if in_lock and worse.location.path != lock_path:
        return replace(worse, related=(*worse.related, Step(in_lock[0], "in the lock")))
    return replace(worse, related=first.related or second.related)
