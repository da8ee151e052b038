"""Telling a release's version bump in the repository's own manifests from any other change to them."""

import re
from collections.abc import Callable, Iterator

from mcptrust.lock.compare import Difference
from mcptrust.lock.entry import MANIFEST, Entry
from mcptrust.model.location import Json
from mcptrust.model.target import Target, Use

_VERSION = re.compile(r"v?\d+\.\d+(\.\d+)?([-+.]?[A-Za-z][\w.+-]*)?")


def version_bump_test(target: Target, before: Entry, after: Entry) -> Callable[[Difference], bool]:
    """A test for the differences between two states of a target. Nothing that a client loads is ever such a bump."""
    versions = _own_versions(target, before, after) if target.use is Use.PUBLISHED else ()
    bumps = {(old, new) for old, new in versions if old != new and _is_version(old) and _is_version(new)}

    def is_bump(difference: Difference) -> bool:
        old, new, last = difference.before, difference.after, difference.pointer[-1:]
        if not (bumps and isinstance(old, str) and isinstance(new, str)):
            return False
        if difference.part in ("launch", "package"):
            # A bundle's digest changes with every release.
            return last in (("fileSha256",), ("file_sha256",)) or any(old.replace(*bump) == new for bump in bumps)
        return difference.part == "about" and (old, new) in bumps

    return is_bump


def _own_versions(target: Target, before: Entry, after: Entry) -> Iterator[tuple[Json, Json]]:
    old, new = (entry.listings.get(MANIFEST, {}) for entry in (before, after))
    yield _version(old), _version(new)
    old_packages, new_packages = before.settings.get("packages"), after.settings.get("packages")
    if isinstance(old_packages, list) and isinstance(new_packages, list):
        yield from zip(map(_version, old_packages), map(_version, new_packages), strict=False)
    if target.launch and target.launch.package and target.launch.package.key in target.own_packages:
        yield before.resolved.get("version"), after.resolved.get("version")


def _version(value: Json) -> Json:
    """Early revisions of `server.json` nest it."""
    if not isinstance(value, dict):
        return None
    return value.get("version") or _version(value.get("version_detail") or value.get("serverInfo"))


def _is_version(value: Json) -> bool:
    return isinstance(value, str) and _VERSION.fullmatch(value) is not None
