"""Published advisories: the shipped ones (`data/advisories.json`), and how any advisory becomes a finding."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from mcptrust import catalogue, data
from mcptrust.catalogue import finding
from mcptrust.checks.supply.names import canonical
from mcptrust.checks.supply.versions import order
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Severity
from mcptrust.model.location import Json, Location, dotted
from mcptrust.model.target import Ecosystem, Package

VULNERABLE = catalogue.rule("MTC-NET-001")
MALWARE = catalogue.rule("MTC-SUP-001")


@dataclass(frozen=True, slots=True)
class Range:
    introduced: str = "0"
    fixed: str | None = None
    last_affected: str | None = None


@dataclass(frozen=True, slots=True)
class Advisory:
    id: str
    ecosystem: Ecosystem
    """The one whose order its versions follow."""
    severity: Severity
    summary: str
    ranges: tuple[Range, ...]
    aliases: tuple[str, ...] = ()
    malicious: bool = False

    def range_of(self, version: str | None) -> Range | None:
        """The range that holds a version. An unknown version is the newest, so it is only in a range with no end."""
        here = None if version is None else order(self.ecosystem, version)
        if here is None:
            return next((one for one in self.ranges if not (one.fixed or one.last_affected)), None)
        for one in self.ranges:
            start, fixed, last = (
                None if text in (None, "0") else order(self.ecosystem, str(text))
                for text in (one.introduced, one.fixed, one.last_affected)
            )
            if (start is None or start <= here) and (fixed is None or here < fixed) and (last is None or here <= last):
                return one
        return None


def shipped(package: Package) -> list[Advisory]:
    """Those of a package, of the module that holds it, or of the project that an image is a release of."""
    table = data.load("advisories.json")
    name = canonical(package.ecosystem, package.name)
    key = f"{package.ecosystem}:{name}"
    if package.ecosystem is Ecosystem.OCI:
        key = table["images"].get(name, key)
    elif package.ecosystem is Ecosystem.GO:
        key = next((module for module in table["packages"] if key.startswith(f"{module}/")), key)
    return [_advisory(Ecosystem(key.partition(":")[0]), row) for row in table["packages"].get(key, ())]


def _advisory(ecosystem: Ecosystem, row: Json) -> Advisory:
    return Advisory(
        id=row["id"],
        ecosystem=ecosystem,
        severity=Severity.MEDIUM if row["severity"] == "unknown" else Severity(row["severity"]),
        summary=row["summary"],
        ranges=tuple(Range(**one) for one in row["ranges"]),
        aliases=tuple(row.get("aliases", ())),
        malicious=row.get("malicious", False),
    )


def lowest_clear_version(package: Package, further: Iterable[Advisory] = ()) -> str | None:
    """The lowest version from the package's own on that no advisory covers. None if no advisory names one."""
    advisories = [*shipped(package), *further]
    if package.version is None or not any(advisory.range_of(package.version) for advisory in advisories):
        return package.version
    ecosystem = advisories[0].ecosystem
    current = order(ecosystem, package.version)
    fixes = {one.fixed: order(ecosystem, one.fixed) for each in advisories for one in each.ranges if one.fixed}
    later = [fix for fix, rank in fixes.items() if rank is not None and current is not None and rank > current]
    clear = [fix for fix in later if not any(advisory.range_of(fix) for advisory in advisories)]
    return min(clear, key=fixes.__getitem__, default=None)


def advisory_findings(
    package: Package, version: str | None, advisories: Sequence[Advisory], location: Location
) -> Iterator[Finding]:
    """For the advisories that cover the version. `location` is the package's own."""
    named = f"{package.name} {version}" if version else package.name
    field = dotted(package.pointer) or None
    for advisory in advisories:
        if (covering := advisory.range_of(version)) is None:
            continue
        ids = " / ".join([advisory.id, *(alias for alias in advisory.aliases if alias.startswith("CVE-"))])
        remedy = f" Fixed in {covering.fixed}." if covering.fixed else ""
        evidence = f"{package.key} {advisory.id}"
        message = f"{named} is affected by {ids}: {advisory.summary}{remedy}"
        yield finding(VULNERABLE, message, location, evidence=evidence, field=field, severity=advisory.severity)
        if advisory.malicious:
            yield finding(MALWARE, f"{named} is known malware ({ids}).", location, evidence=evidence, field=field)
