"""Everything that can be learned of one package without running it. What cannot be learned is a finding."""

from collections.abc import Iterator, Mapping

from mcptrust import catalogue
from mcptrust.catalogue import UNREADABLE, finding
from mcptrust.checks.settings import Settings
from mcptrust.checks.supply.advisories import advisory_findings
from mcptrust.checks.supply.contents import INSTALL_SCRIPT, judge_dependencies, judge_scripts
from mcptrust.checks.supply.names import likeness
from mcptrust.model.finding import Finding, Rule
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.location import Location
from mcptrust.model.target import Observation, Package, PackageFacts
from mcptrust.registry import archive, osv
from mcptrust.registry.lookup import ECOSYSTEMS, Lookup
from mcptrust.registry.release import Metadata, Registry, Release
from mcptrust.registry.service import NotCheckedError, NotPublishedError
from mcptrust.registry.source import source_of_archive
from mcptrust.text.document import UnreadableError
from mcptrust.text.escape import shorten
from mcptrust.text.secrets import redact, redact_line

ADVISORIES_NOT_CHECKED = catalogue.rule("MTC-NET-007")
NOT_PUBLISHED = catalogue.rule("MTC-SUP-015")
WRONG_DIGEST = catalogue.rule("MTC-TOFU-003")
ARCHIVE_NOT_CHECKED = catalogue.rule("MTC-TOFU-004")

_LONGEST_FACT = 300


def inspect(lookup: Lookup, package: Package, settings: Settings) -> Observation:
    """The findings have no location."""
    if package.ecosystem in ECOSYSTEMS:
        seen = _from_registry(lookup, package, settings)
    else:
        seen = _unchecked(ARCHIVE_NOT_CHECKED, package, "The archive of", "only npm and PyPI archives are read")
    version = seen.facts.version if seen.facts else package.version
    if version and package.ecosystem in osv.ECOSYSTEMS:
        try:
            found = advisory_findings(package, version, lookup.advisories(package, version), Location())
            seen = _both(seen, Observation(findings=tuple(found)))
        except NotCheckedError as error:
            severity = Severity.INFO if isinstance(error, osv.SkippedError) else None
            seen = _both(seen, _unchecked(ADVISORIES_NOT_CHECKED, package, "OSV's record of", str(error), severity))
    return seen


def _from_registry(lookup: Lookup, package: Package, settings: Settings) -> Observation:
    try:
        release = lookup.release(package)
    except NotPublishedError as error:
        wanted = f"{package.name} {package.requested or ''}".strip()
        missing = finding(NOT_PUBLISHED, f"{wanted} is not published: {error}.", evidence=f"{package.key} {wanted}")
        return _both(
            Observation(findings=(missing,)), _unchecked(ARCHIVE_NOT_CHECKED, package, "The archive of", str(error))
        )
    except NotCheckedError as error:
        return _unchecked(UNREADABLE, package, "The package", str(error))
    registry = lookup.registry(package)
    digest, files, seen = _archive(registry, package, release)
    metadata = release.metadata
    if files is not None:
        seen = _both(seen, source_of_archive(files))
        try:
            metadata = registry.metadata(release, files)
        except NotCheckedError as error:
            seen = _both(seen, _unchecked(UNREADABLE, package, "The archive of", str(error)))
    # Counts change by the hour, so they are fetched only where they decide something.
    is_suspect = likeness(package.ecosystem, package.name, settings.protected_packages)
    facts = PackageFacts(
        package=package,
        version=release.version,
        integrity=digest,
        licence=_fact(metadata.licence),
        repository=_fact(metadata.repository),
        deprecated=_fact(release.deprecated),
        provenance=release.provenance,
        weekly_downloads=registry.weekly_downloads(package.name) if is_suspect else None,
        install_scripts=tuple(metadata.scripts),
        dependencies=tuple(sorted(shorten(redact(name), _LONGEST_FACT) for name in metadata.dependencies)),
    )
    return _both(seen, Observation(findings=tuple(_contents(package, release, metadata, files, settings)), facts=facts))


def _fact(text: str | None) -> str | None:
    return text and shorten(redact_line(text), _LONGEST_FACT)


def _archive(
    registry: Registry, package: Package, release: Release
) -> tuple[str | None, dict[str, bytes] | None, Observation]:
    """Its digest, its files, and what went wrong. An archive that fails its hash is neither pinned nor read."""
    try:
        content = registry.download(release)
    except NotCheckedError as error:
        return None, None, _unchecked(ARCHIVE_NOT_CHECKED, package, "The archive of", str(error))
    if algorithm := archive.failed_digest(content, release.digests):
        message = (
            f"The archive of {package.name} {release.version} fails the {algorithm} digest that the registry states."
        )
        tampered = finding(WRONG_DIGEST, message, evidence=archive.integrity(content, algorithm))
        return None, None, Observation(findings=(tampered,))
    digest = archive.integrity(content, registry.algorithm)
    seen = (
        Observation()
        if release.digests
        else _unchecked(ARCHIVE_NOT_CHECKED, package, "The hash of", "the registry states none")
    )
    try:
        return digest, archive.unpack(content), seen
    except UnreadableError as error:
        return digest, None, _both(seen, _unchecked(UNREADABLE, package, "The archive of", str(error)))


def _contents(
    package: Package, release: Release, metadata: Metadata, files: Mapping[str, bytes] | None, settings: Settings
) -> Iterator[Finding]:
    yield from judge_scripts(metadata.scripts, Location(), files or {})
    if release.builds and not metadata.scripts:
        message = f"Installing {package.name} {release.version} runs its build or install code."
        yield finding(INSTALL_SCRIPT, message, evidence=package.key, confidence=Confidence.HEURISTIC)
    yield from judge_dependencies(package.ecosystem, metadata.dependencies, Location(), settings)


def _unchecked(rule: Rule, package: Package, subject: str, cause: str, severity: Severity | None = None) -> Observation:
    message = f"{subject} {package.name} was not checked: {cause}."
    return Observation(findings=(finding(rule, message, evidence=str(package), severity=severity),), notes=(message,))


def _both(one: Observation, other: Observation) -> Observation:
    return Observation(
        listings=one.listings + other.listings,
        findings=one.findings + other.findings,
        facts=one.facts or other.facts,
        notes=one.notes + other.notes,
    )
