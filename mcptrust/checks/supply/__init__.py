"""MTC-SUP and MTC-NET-001: who published what a command fetches, and what is known against it."""

from collections.abc import Iterator
from dataclasses import replace

from mcptrust import catalogue
from mcptrust.catalogue import finding
from mcptrust.checks.settings import Settings
from mcptrust.checks.supply.advisories import MALWARE, advisory_findings, shipped
from mcptrust.checks.supply.names import NEAR_MISS, canonical, likeness, protected
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.location import Location, dotted
from mcptrust.model.target import Ecosystem, Package, PackageFacts, Target

NO_REPOSITORY = catalogue.rule("MTC-SUP-011")
NO_LICENCE = catalogue.rule("MTC-SUP-012")
UNPINNED = catalogue.rule("MTC-SUP-013")
DEPRECATED = catalogue.rule("MTC-SUP-016")

ESTABLISHED = 5000
"""Weekly downloads from which a similar name is taken for a package in its own right."""
NEGLIGIBLE = 100
"""Weekly downloads below which a near miss is taken for a squat."""

_PIN = {Ecosystem.OCI: "a digest", Ecosystem.GIT: "a full commit hash"}


def detect(target: Target, settings: Settings) -> Iterator[Finding]:
    for package in target.launch.packages if target.launch else ():
        yield from _package(package, target.location, target, settings)
    for command in target.commands:
        for package in command.packages:
            for found in _package(package, command.location or target.location, target, settings):
                if command.automatic or found.rule == MALWARE.id:
                    yield found
                elif found.confidence >= Confidence.STRONG:
                    yield replace(found, severity=min(found.severity, Severity.MEDIUM), confidence=Confidence.HEURISTIC)


def _package(package: Package, entry: Location, target: Target, settings: Settings) -> Iterator[Finding]:
    facts = target.facts if target.facts and target.facts.package.key == package.key else None
    location = entry.at(*package.pointer)
    version = package.version or (facts.version if facts else None)
    yield from advisory_findings(package, version, shipped(package), location)
    found = [*_name(package, facts, settings, location), *_pin(package, version, target, location)]
    if facts:
        found += _metadata(facts, location)
    yield from (replace(one, field=dotted(package.pointer) or None) for one in found)


def _name(package: Package, facts: PackageFacts | None, settings: Settings, location: Location) -> Iterator[Finding]:
    malware = next((one for one in shipped(package) if one.malicious), None)
    is_known = canonical(package.ecosystem, package.name) in protected(package.ecosystem, settings.protected_packages)
    if malware and not is_known and not malware.range_of(package.version or (facts.version if facts else None)):
        message = f"{package.name} has been published as malware ({malware.id}): {malware.summary}"
        yield finding(MALWARE, message, location, evidence=package.key, confidence=Confidence.STRONG)
    like = likeness(package.ecosystem, package.name, settings.protected_packages)
    if like is None:
        return
    message = f"{package.name} {like.how} {like.original}."
    severity, confidence = None, like.confidence
    downloads = facts.weekly_downloads if facts else None
    if downloads is not None:
        if downloads >= ESTABLISHED and (confidence is Confidence.HEURISTIC or like.rule is NEAR_MISS):
            return
        message += f" It had {downloads} downloads last week."
        if downloads < NEGLIGIBLE and like.rule is NEAR_MISS:
            severity = Severity.HIGH
    yield finding(like.rule, message, location, evidence=package.key, severity=severity, confidence=confidence)


def _pin(package: Package, version: str | None, target: Target, location: Location) -> Iterator[Finding]:
    # Nothing is committed for a package that is typed as a target, so there is nothing to pin.
    if package.pinned or not target.is_server or not (target.path or (target.launch and target.launch.command)):
        return
    written = f"{package.name}, requested as {package.requested}," if package.requested else package.name
    message = f"{written} is not pinned to {_PIN.get(package.ecosystem, 'an exact version')}."
    if version and not package.version:
        message += f" It now resolves to {version}."
    yield finding(UNPINNED, message, location, evidence=package.key)


def _metadata(facts: PackageFacts, location: Location) -> Iterator[Finding]:
    """An empty text means that the package declares none; None, that its metadata was not read."""
    name, key = facts.package.name, facts.package.key
    if facts.repository == "":
        yield finding(NO_REPOSITORY, f"{name} names no source repository.", location, evidence=key)
    if facts.licence == "":
        yield finding(NO_LICENCE, f"{name} declares no licence.", location, evidence=key)
    if facts.deprecated:
        message = f"{name} {facts.version} is deprecated: {facts.deprecated}"
        yield finding(DEPRECATED, message, location, evidence=key)
