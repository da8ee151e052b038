"""Advisories from OSV (https://osv.dev), beyond those that are shipped."""

import os
from collections.abc import Iterator

from mcptrust.checks.supply.advisories import Advisory, Range, shipped
from mcptrust.checks.supply.names import canonical
from mcptrust.model.levels import Severity
from mcptrust.model.location import Json
from mcptrust.model.target import Ecosystem, Package
from mcptrust.registry.web import NotCheckedError, Web, member

VARIABLE = "MCPTRUST_OSV_URL"
ECOSYSTEMS = {Ecosystem.NPM: "npm", Ecosystem.PYPI: "PyPI", Ecosystem.GO: "Go", Ecosystem.NUGET: "NuGet"}

_DEFAULT = "https://api.osv.dev"
_MAX_PAGES = 20
_SEVERITIES = {"CRITICAL": Severity.CRITICAL, "HIGH": Severity.HIGH, "LOW": Severity.LOW}


class SwitchedOffError(NotCheckedError):
    """The user chose to do without OSV."""


def further_advisories(web: Web, package: Package, version: str) -> list[Advisory]:
    """Those that cover the version, once each, less the shipped ones that do."""
    seen = {name for one in shipped(package) if one.range_of(version) for name in (one.id, *one.aliases)}
    advisories = []
    # Of the records for one flaw, GitHub's has a severity.
    for record in sorted(
        _records(web, package, version), key=lambda one: (not one["id"].startswith(("MAL", "GHSA")), one["id"])
    ):
        advisory = _advisory(record, package, version)
        if not record.get("withdrawn") and seen.isdisjoint(names := {advisory.id, *advisory.aliases}):
            seen |= names
            advisories.append(advisory)
    return advisories


def _records(web: Web, package: Package, version: str) -> Iterator[Json]:
    service = os.environ.get(VARIABLE) or _DEFAULT
    if service.lower() == "off":
        raise SwitchedOffError(f"{VARIABLE} is off")
    query = {
        "package": {"ecosystem": ECOSYSTEMS[package.ecosystem], "name": package.name},
        "version": version.removeprefix("v"),
    }
    for _ in range(_MAX_PAGES):
        page = web.json("OSV", f"{service.rstrip('/')}/v1/query", {}, query)
        records = page.get("vulns", [])
        is_list = isinstance(records, list) and all(member(record, "id", str) for record in records)
        if not is_list or page.keys() - {"vulns", "next_page_token"}:
            raise NotCheckedError("OSV did not answer with a list of advisories")
        yield from records
        if not page.get("next_page_token"):
            return
        query["page_token"] = page["next_page_token"]
    raise NotCheckedError(f"OSV sent more than {_MAX_PAGES} pages")


def _advisory(record: Json, package: Package, version: str) -> Advisory:
    malicious = record["id"].startswith("MAL-")
    rated = member(member(record, "database_specific", dict), "severity", str).upper()
    summary = member(record, "summary", str) or member(record, "details", str).partition(". ")[0] or "No summary"
    return Advisory(
        id=record["id"],
        ecosystem=package.ecosystem,
        severity=Severity.CRITICAL if malicious else _SEVERITIES.get(rated, Severity.MEDIUM),
        summary=summary.strip().rstrip(".")[:300] + ".",
        # OSV has said that the version is affected, whether or not its ranges can be read here.
        ranges=(*_ranges(record, package), Range(version, last_affected=version)),
        aliases=tuple(alias for alias in member(record, "aliases", list) if isinstance(alias, str)),
        malicious=malicious,
    )


def _ranges(record: Json, package: Package) -> Iterator[Range]:
    name = canonical(package.ecosystem, package.name)
    for affected in member(record, "affected", list):
        if canonical(package.ecosystem, member(member(affected, "package", dict), "name", str)) != name:
            continue
        for stretch in member(affected, "ranges", list):
            start = None
            for event in member(stretch, "events", list) if member(stretch, "type", str) != "GIT" else ():
                fixed, last = member(event, "fixed", str), member(event, "last_affected", str)
                if start and (fixed or last):
                    yield Range(start, fixed or None, last or None)
                start = member(event, "introduced", str)
            if start:
                yield Range(start)
