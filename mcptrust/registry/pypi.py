"""A Python package index, through the Simple API, which is the one that every mirror has."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from email.message import Message
from email.parser import HeaderParser

from packaging.requirements import InvalidRequirement, Requirement
from pypi_simple import ACCEPT_JSON_PREFERRED, DistributionPackage, ProjectPage, UnsupportedRepoVersionError

from mcptrust.checks.supply.names import canonical
from mcptrust.checks.supply.versions import allows, order
from mcptrust.model.target import Ecosystem, Package
from mcptrust.registry.configuration import PipSetup
from mcptrust.registry.release import Metadata, Release
from mcptrust.registry.service import NotCheckedError, NotPublishedError, Services, json_object

_WHO = "the Python package index"
_NAME = re.compile(r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?")
_METADATA_FILE = re.compile(r"[^/]+\.dist-info/METADATA|PKG-INFO")
_SOURCE_LABEL = re.compile(r"(?i)source|repo|code|git")
_FORGE = re.compile(r"://(?:www\.)?(?:github\.com|gitlab\.|bitbucket\.org|codeberg\.org|git\.)")
_ALGORITHMS = ("sha256", "sha384", "sha512", "sha1")


class PyPI:
    algorithm = "sha256"

    def __init__(self, services: Services, setup: PipSetup) -> None:
        self._services = services
        self._setup = setup

    def release(self, package: Package) -> Release:
        page = self._page(canonical(Ecosystem.PYPI, package.name))
        usable = [file for file in page.packages if file.package_type in ("wheel", "sdist") and _rank(file) is not None]
        if package.version:
            wanted = order(Ecosystem.PYPI, package.version)
            files = [file for file in usable if _rank(file) == wanted]
        else:
            files = _newest([file for file in usable if not file.is_yanked], package.requested)
        if not files:
            raise NotPublishedError(f"{_WHO} has no such version")
        file = min(files, key=_preference)
        status = page.status.value if page.status and page.status.value != "active" else None
        return Release(
            version=str(_rank(file)),
            url=file.url,
            digests={name: _bytes(digest) for name, digest in file.digests.items() if name in _ALGORITHMS},
            deprecated=f"yanked ({file.yanked_reason or 'no reason given'})" if file.is_yanked else status,
            provenance=True if file.provenance_url else None,
            builds=file.package_type == "sdist",
        )

    def _page(self, name: str) -> ProjectPage:
        if not _NAME.fullmatch(name):
            raise NotPublishedError("no Python package can have this name")
        try:
            url = f"{self._setup.index}/{name}/"
            content, response = self._services.document(
                _WHO, url, {"Accept": ACCEPT_JSON_PREFERRED, **self._setup.headers(url)}
            )
            if "json" in response.headers.get("content-type", ""):
                return ProjectPage.from_json_data(json_object(content), response.url)
            page = ProjectPage.from_html(name, content, response.url)
        except (ValueError, UnsupportedRepoVersionError):
            raise NotCheckedError(f"{_WHO} did not answer with a list of files") from None
        # A login page is HTML too.
        if not any(file.version for file in page.packages):
            raise NotCheckedError(f"{_WHO} did not answer with a list of files")
        return page

    def download(self, release: Release) -> bytes:
        return self._services.fetch(_WHO, release.url, self._setup.headers(release.url))[0]

    def metadata(self, release: Release, files: Mapping[str, bytes]) -> Metadata:
        path = next(filter(_METADATA_FILE.fullmatch, files), None)
        if path is None:
            raise NotCheckedError("it has no metadata file")
        fields = HeaderParser().parsestr(files[path].decode(errors="replace"))
        classified = [one.rpartition(":: ")[2] for one in _all(fields, "Classifier") if one.startswith("License ::")]
        licences = [
            *_all(fields, "License-Expression"),
            *classified,
            *_all(fields, "License"),
            *_all(fields, "License-File"),
        ]
        links = [*_all(fields, "Project-URL"), *_all(fields, "Home-page")]
        sources = [link for link in links if _SOURCE_LABEL.search(link.rpartition(",")[0])] + [
            *filter(_FORGE.search, links)
        ]
        return Metadata(
            licence=licences[0].splitlines()[0] if licences else "",
            repository=sources[0].rpartition(",")[2].strip() if sources else "",
            dependencies=_dependencies(_all(fields, "Requires-Dist")),
        )

    def weekly_downloads(self, name: str) -> int | None:
        """The index does not count them."""
        return None


def _rank(file: DistributionPackage) -> object:
    return order(Ecosystem.PYPI, file.version or "")


def _newest(files: Sequence[DistributionPackage], requested: str | None) -> list[DistributionPackage]:
    """The files of the highest version that is allowed; of a pre-release only if there is no other."""
    versions = {file.version: order(Ecosystem.PYPI, file.version) for file in files if file.version}
    if requested and requested != "latest":
        versions = {text: rank for text, rank in versions.items() if allows(Ecosystem.PYPI, requested, text)}
        best = max(versions.values(), default=None)
    else:
        best = max(versions.values(), key=lambda rank: (not rank.is_prerelease, rank), default=None)
    return [file for file in files if _rank(file) == best]


def _preference(file: DistributionPackage) -> tuple[bool, bool, bool, str]:
    """The same file on every machine, so that a pinned digest holds: a pure wheel, a Linux one, any, the source."""
    name = file.filename
    linux = "manylinux" in name and "x86_64" in name
    return file.package_type != "wheel", not name.endswith("-any.whl"), not linux, name


def _bytes(digest: str) -> bytes:
    try:
        return bytes.fromhex(digest)
    except ValueError:
        return b""


def _all(fields: Message, name: str) -> list[str]:
    values = (str(value).strip() for value in fields.get_all(name, ()))
    return [value for value in values if value and value != "UNKNOWN"]


def _dependencies(requirements: Sequence[str]) -> dict[str, str]:
    """Those that are installed without an extra."""
    found = {}
    for text in requirements:
        with suppress(InvalidRequirement):
            requirement = Requirement(text)
            if "extra" not in str(requirement.marker):
                found[requirement.name] = requirement.url or str(requirement.specifier)
    return found
