"""The repository's packages that use an MCP SDK, in any language. Every scan runs this, so it parses nothing."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from mcptrust import data
from mcptrust.source.layout import ancestors, is_own_code, mentions_mcp, plain_bytes


@dataclass(eq=False)
class Package:
    """The code of one language in the folder of a manifest, or at the root."""

    folder: str
    language: str
    """Its table in `sdks.toml`."""
    manifests: list[str] = field(default_factory=list)
    code: list[str] = field(default_factory=list)
    sdk_manifest: str | None = None
    """The manifest that depends on an SDK."""
    serving: list[str] = field(default_factory=list)
    """The files that use an SDK's server side."""
    is_client: bool = False

    @property
    def may_serve(self) -> bool:
        """An SDK serves clients too, so a dependency counts unless the code is seen to be only a client."""
        return bool(self.serving or (self.sdk_manifest and self.code and not self.is_client))


def sdks() -> Any:
    return data.load("source/sdks.toml")


@cache
def _languages(names: str) -> dict[str, str]:
    return {name.lstrip("*"): language for language, table in sdks().items() for name in table[names]}


@cache
def pattern_of(language: str, name: str) -> re.Pattern[bytes]:
    return re.compile(sdks()[language][name].encode())


def shows(sign: str, language: str, content: bytes) -> bool:
    return sign in sdks()[language] and bool(pattern_of(language, sign).search(plain_bytes(content)))


def find_packages(paths: Iterable[str], read: Callable[[str], bytes]) -> list[Package]:
    """All that have code, without tests and vendored code. `read` must not raise."""
    packages: dict[tuple[str, str], Package] = {}
    code: list[tuple[str, str]] = []
    manifests, suffixes = _languages("manifests"), _languages("suffixes")
    for path in sorted(paths):
        folder, _, name = path.rpartition("/")
        suffix = name[name.rfind(".") :]
        if language := manifests.get(name) or manifests.get(suffix):
            packages.setdefault((folder, language), Package(folder, language)).manifests.append(path)
        elif language := suffixes.get(suffix):
            code.append((path, language))

    @cache
    def package_of(folder: str, language: str) -> Package:
        home = next((one for one in ancestors(f"{folder}/") if (one, language) in packages), "")
        return packages.setdefault((home, language), Package(home, language))

    for path, language in code:
        package = package_of(posixpath.dirname(path), language)
        if not (is_own_code(path) or _is_built(path, package)):
            continue
        package.code.append(path)
        if mentions_mcp(content := read(path)):
            package.serving += [path] if shows("serves", language, content) else []
            package.is_client = package.is_client or shows("calls", language, content)
    found = [package for package in packages.values() if package.code]
    for package in found:
        depending = (path for path in package.manifests if shows("depends", package.language, read(path)))
        package.sdk_manifest = next(depending, None)
    return found


def _is_built(path: str, package: Package) -> bool:
    built = sdks()[package.language].get("built")
    inside = path.removeprefix(f"{package.folder}/")
    return bool(built and package.manifests and is_own_code(package.manifests[0]) and re.match(built, inside))


def package_holding(path: str, packages: Sequence[Package]) -> Package | None:
    language = _languages("suffixes").get(path[path.rfind(".") :])
    folders = ancestors(path)
    holders = (package for package in packages if package.language == language and package.folder in folders)
    return max(holders, key=lambda package: len(package.folder), default=None)
