"""Choosing the version that a package should have, and writing it into its launch."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from mcptrust.checks.supply.advisories import Advisory, lowest_clear_version, shipped
from mcptrust.fix.editor import Editing, Editor, with_value
from mcptrust.fix.secrets import UnfixableError
from mcptrust.inputs.launch import read_launch
from mcptrust.model.location import Json, value_at
from mcptrust.model.target import Ecosystem, Package, Target

if TYPE_CHECKING:
    from mcptrust.registry.lookup import Lookup

_MAX_RAISES = 10


class Versions:
    """What the registries and OSV say, asked once. Without a `lookup`, the shipped advisories alone."""

    def __init__(self, lookup: "Lookup | None") -> None:
        self._lookup = lookup
        self._published: dict[tuple[str, str | None], str] = {}
        self._advisories: dict[tuple[str, str], list[Advisory]] = {}
        self.notes: dict[str, None] = {}

    def can_resolve(self, package: Package) -> bool:
        return self._lookup is not None and package.ecosystem in (Ecosystem.NPM, Ecosystem.PYPI)

    def published(self, package: Package) -> str:
        """The version that the registry gives for the package as it is requested."""
        from mcptrust.registry.service import NotCheckedError

        assert self._lookup is not None
        key = package.key, package.requested
        if key not in self._published:
            try:
                self._published[key] = self._lookup.release(package).version
            except NotCheckedError as error:
                raise UnfixableError(f"{package} could not be looked up: {error}") from None
        return self._published[key]

    def advisories(self, package: Package, version: str) -> list[Advisory]:
        """OSV's, beyond the shipped ones."""
        if self._lookup is None:
            return []
        from mcptrust.registry.osv import ECOSYSTEMS
        from mcptrust.registry.service import NotCheckedError

        key = package.key, version
        if key not in self._advisories and package.ecosystem in ECOSYSTEMS:
            self._advisories[key] = []
            try:
                self._advisories[key] = self._lookup.advisories(package, version)
            except NotCheckedError as error:
                self.notes[f"Only the shipped advisories were checked: {error}."] = None
        return self._advisories.get(key, [])

    def clear(self, package: Package, version: str) -> str:
        """The lowest version from this one on that no advisory covers. A fix can have advisories of its own."""
        known: list[Advisory] = []
        current = version
        for _ in range(_MAX_RAISES):
            known += self.advisories(package, current)
            better = lowest_clear_version(replace(package, version=current), known)
            if better is None or any(one.malicious and one.range_of(current) for one in (*shipped(package), *known)):
                break
            if better == current:
                if current != version and self.can_resolve(package):
                    return self.published(replace(package, version=current, requested=current))
                return current
            current = better
        raise UnfixableError(f"no safe successor of {package.name} {version} is known; remove or replace the server")


def set_version(editor: Editor, target: Target, package: Package, version: str) -> Editing[None]:
    entry = value_at(editor.document.value, target.location.pointer)
    text = value_at(entry, package.pointer)
    if package.version and package.version.startswith("v"):
        version = f"v{version.removeprefix('v')}"
    if package.ecosystem is Ecosystem.OCI and package.pinned:
        raise UnfixableError(f"its digest must change too; move to {version} by hand")

    def is_done(candidate: Json) -> bool:
        here = [one for one in read_launch(candidate).packages if one.key == package.key]
        return package not in here and any(one.version == version for one in here)

    # Through a YAML alias it may have been rewritten already.
    if is_done(entry):
        return
    for start, end, spec in _specs(text, package, version) if isinstance(text, str) else ():
        # The name can also be a folder's or a program's; the launch reader tells which one is the package.
        changed = with_value(entry, package.pointer, text[:start] + spec + text[end:])
        pointer = (*target.location.pointer, *package.pointer)
        if is_done(changed) and (yield editor.replacement(pointer, start, end, spec)):
            return
    raise UnfixableError(f"the way it is written cannot be edited safely; move to {version} by hand")


def _specs(text: str, package: Package, version: str) -> Iterator[tuple[int, int, str]]:
    """Each stretch that could be the package with its request, and what would stand there instead."""
    request = rf"\s*(?P<sign>[@:]?)\s*{re.escape(package.requested)}" if package.requested else "(?P<sign>)"
    pattern = rf"(?<![\w@/.-])(?P<name>{re.escape(package.name)}(?:\[[\w, .-]*\])?){request}(?![\w@/.=<>\[-])"
    for match in re.finditer(pattern, text):
        # `==` is the form that pip, pipx and every option of uv take; mise's `pipx:NAME` needs `@`.
        is_requirement = package.ecosystem is Ecosystem.PYPI and not text[: match.start()].endswith(":")
        yield *match.span(), f"{match['name']}{match['sign'] or ('==' if is_requirement else '@')}{version}"
