"""Advisories from OSV (https://osv.dev), beyond those that are shipped."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from mcptrust.checks.supply.advisories import Advisory, Range, shipped
from mcptrust.checks.supply.names import canonical
from mcptrust.model.levels import Severity
from mcptrust.model.location import Json
from mcptrust.model.target import Ecosystem, Package
from mcptrust.registry import nuget
from mcptrust.registry.service import NotCheckedError, Services, member

VARIABLE = "MCPTRUST_OSV_URL"
ECOSYSTEMS = {Ecosystem.NPM: "npm", Ecosystem.PYPI: "PyPI", Ecosystem.GO: "Go", Ecosystem.NUGET: "NuGet"}

_DEFAULT = "https://api.osv.dev"
_MAX_PAGES = 20
_SEVERITIES = {"CRITICAL": Severity.CRITICAL, "HIGH": Severity.HIGH, "LOW": Severity.LOW}


class SkippedError(NotCheckedError):
    """The user's set-up does not allow the look-up. Unlike an outage, this does not fail the gate."""


def further_advisories(services: Services, package: Package, version: str) -> list[Advisory]:
    """Those that cover the version, once each, less the shipped ones that do."""
    seen = {name for one in shipped(package) if one.range_of(version) for name in (one.id, *one.aliases)}
    filed, records = _find(services, package, version)
    advisories = []
    # Of the records for one flaw, GitHub's has a severity.
    for record in sorted(records, key=lambda one: (not one["id"].startswith(("MAL", "GHSA")), one["id"])):
        advisory = _advisory(record, filed, version)
        if not record.get("withdrawn") and seen.isdisjoint(names := {advisory.id, *advisory.aliases}):
            seen |= names
            advisories.append(advisory)
    return advisories


def _find(services: Services, package: Package, version: str) -> tuple[Package, list[Json]]:
    """The package under the name that OSV files it by, and its records. OSV matches Go and NuGet names exactly."""
    service = os.environ.get(VARIABLE) or _DEFAULT
    if service.lower() == "off":
        raise SkippedError(f"{VARIABLE} is off")
    names, is_guess = [package.name], False
    if package.ecosystem is Ecosystem.GO:
        names = list(_possible_modules(package.name))
    elif package.ecosystem is Ecosystem.NUGET:
        published = nuget.published_name(services, package.name, version)
        names, is_guess = [published] if published else [package.name, package.name.title()], not published
    for name in dict.fromkeys(names):
        filed = replace(package, name=name)
        if records := list(_records(services, service, filed, version)):
            return filed, records
    if is_guess:
        raise SkippedError("OSV needs the name's exact letter case, and no feed in your NuGet.Config confirmed it")
    return package, []


def _possible_modules(path: str) -> Iterator[str]:
    """A Go package's module is one of the prefixes of its path, and ends no earlier than a major version."""
    yield path
    while path.count("/") > 1 and not re.search(r"[/.]v\d+$", path):
        path = path.rpartition("/")[0]
        yield path


def _records(services: Services, service: str, package: Package, version: str) -> Iterator[Json]:
    query = {
        "package": {"ecosystem": ECOSYSTEMS[package.ecosystem], "name": package.name},
        "version": version.removeprefix("v"),
    }
    for _ in range(_MAX_PAGES):
        page = services.json("OSV", f"{service.rstrip('/')}/v1/query", {}, query)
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
