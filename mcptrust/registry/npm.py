"""An npm registry."""

import base64
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote

from mcptrust.checks.supply.contents import INSTALL_HOOKS
from mcptrust.checks.supply.versions import allows, order
from mcptrust.model.location import Json
from mcptrust.model.target import Ecosystem, Package
from mcptrust.registry.configuration import NpmSetup
from mcptrust.registry.release import Metadata, Release
from mcptrust.registry.service import NotCheckedError, NotPublishedError, Services, json_object, member

DOWNLOADS_VARIABLE = "MCPTRUST_NPM_DOWNLOADS_URL"

_WHO = "the npm registry"
_NAME = re.compile(r"(?:@[\w~-][\w.~-]*/)?[\w~-][\w.~-]*", re.ASCII)
_SHORT_FORM = "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8"


class Npm:
    algorithm = "sha512"

    def __init__(self, services: Services, setup: NpmSetup) -> None:
        self._services = services
        self._setup = setup

    def release(self, package: Package) -> Release:
        if not _NAME.fullmatch(package.name):
            raise NotPublishedError("no npm package can have this name")
        url = f"{self._setup.registry(package.name)}/{package.name.replace('/', '%2f')}"
        document = self._services.json(_WHO, url, {"Accept": _SHORT_FORM, **self._setup.headers(url)})
        if not isinstance(document.get("versions"), dict) and "time" not in document:
            raise NotCheckedError(f"{_WHO} did not answer with a list of versions")
        versions = member(document, "versions", dict)
        version = _choose(
            package.version or package.requested or "latest", member(document, "dist-tags", dict), versions
        )
        if version is None or order(Ecosystem.NPM, version) is None:
            raise NotPublishedError(f"{_WHO} has no such version")
        entry = versions[version]
        dist = member(entry, "dist", dict)
        return Release(
            version=version,
            url=member(dist, "tarball", str),
            digests=_digests(dist),
            metadata=_metadata(entry),
            deprecated=member(entry, "deprecated", str) or None,
            provenance=True if dist.get("attestations") else None,
            builds=member(entry, "hasInstallScript", bool),
        )

    def download(self, release: Release) -> bytes:
        return self._services.fetch(_WHO, release.url, self._setup.headers(release.url))[0]

    def metadata(self, release: Release, files: Mapping[str, bytes]) -> Metadata:
        manifest = json_object(files.get("package.json", b""))
        if manifest is None:
            raise NotCheckedError("its package.json is missing or not JSON")
        listed, packed = release.metadata, _metadata(manifest)
        scripts = {**listed.scripts, **packed.scripts}
        if "binding.gyp" in files and not scripts.keys() & {"preinstall", "install"}:
            scripts["install"] = "node-gyp rebuild"
        return Metadata(
            licence=packed.licence or listed.licence or "",
            repository=packed.repository or listed.repository or "",
            scripts=scripts,
            dependencies={**packed.dependencies, **listed.dependencies},
        )

    def weekly_downloads(self, name: str) -> int | None:
        """From the counting service if the user names one, else from the registry's search, where it has counts."""
        with suppress(NotCheckedError):
            if service := os.environ.get(DOWNLOADS_VARIABLE):
                url = f"{service.rstrip('/')}/downloads/point/last-week/{name}"
                counts = [self._services.json("the download counter", url, {}).get("downloads")]
            else:
                url = f"{self._setup.registry(name)}/-/v1/search?size=5&text={quote(name, safe='')}"
                results = member(self._services.json(_WHO, url, self._setup.headers(url)), "objects", list)
                same = [one for one in results if member(one, "package", dict).get("name") == name]
                counts = [member(one, "downloads", dict).get("weekly") for one in same]
            return next((count for count in counts if type(count) is int and count >= 0), None)
        return None


def _choose(wanted: str, tags: Json, versions: Json) -> str | None:
    """As npm does: a tag; else `latest` if the range allows it; else the highest, deprecated ones last."""
    if wanted in tags or wanted in versions:
        version = member(tags, wanted, str) or wanted
        return version if version in versions else None
    allowed = [version for version in versions if allows(Ecosystem.NPM, wanted, version)]
    latest = tags.get("latest")

    def preference(version: str) -> tuple[bool, bool, Json]:
        return not member(versions[version], "deprecated", str), version == latest, order(Ecosystem.NPM, version)

    return max(allowed, key=preference, default=None)


def _digests(dist: Json) -> dict[str, bytes]:
    """A digest that cannot be decoded is kept as one that nothing matches."""
    digests = {}
    if shasum := member(dist, "shasum", str):
        digests["sha1"] = bytes.fromhex(shasum) if re.fullmatch(r"[0-9a-fA-F]{40}", shasum) else b""
    for algorithm, encoded in re.findall(r"\b(sha(?:1|256|384|512))-([^\s?]*)", member(dist, "integrity", str)):
        digests[algorithm] = b""
        with suppress(ValueError):
            digests[algorithm] = base64.b64decode(encoded)
    return digests


def _metadata(manifest: Json) -> Metadata:
    def text(key: str, inner: str) -> str | None:
        return member(manifest, key, str) or member(member(manifest, key, dict), inner, str) or None

    scripts = member(manifest, "scripts", dict)
    dependencies = member(manifest, "optionalDependencies", dict) | member(manifest, "dependencies", dict)
    return Metadata(
        licence=text("license", "type"),
        repository=text("repository", "url"),
        scripts={hook: scripts[hook] for hook in INSTALL_HOOKS if member(scripts, hook, str)},
        dependencies={name: wanted for name, wanted in dependencies.items() if isinstance(wanted, str)},
    )
