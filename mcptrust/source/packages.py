"""The repository's packages that use an MCP SDK, in any language. Every scan runs this, so it parses nothing."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from mcptrust import data
from mcptrust.source.layout import ancestors, is_own_code, mentions_mcp, plain_bytes

_NAME = re.compile(rb"""(?m)^[ \t{]*"?(?:name"?[ \t]*[:=][ \t]*["']|module[ \t]+|<artifactId>)([\w@./-]+)""")
_MAVEN_PARENT = re.compile(rb"(?s)<parent>.{0,2000}?</parent>")
_MENTIONED_NAME = re.compile(r"""(?m)(?:["'>\\/:]|^)([\w@.-]++(?:/[\w.-]++)?)(?=["'<=~ \[])""")
_NO_DEPENDENCIES = re.compile(rb"""(?:keywords|tags)"?\s*[:=]\s*\[[^\]]*+|"(?:overrides|resolutions)"\s*:\s*\{[^}]*+""")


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


def is_client(path: str, content: bytes) -> bool:
    """Whether a file uses only an SDK's client side. What it registers are then the tools of other servers."""
    language = _languages("suffixes")[path[path.rfind(".") :]]
    return shows("calls", language, content) and not shows("serves", language, content)


def find_packages(paths: Iterable[str], read: Callable[[str], bytes]) -> list[Package]:
    """All that have code, without tests and vendored code. `read` must not raise."""
    packages: dict[tuple[str, str], Package] = {}
    code: list[tuple[str, str]] = []
    manifests, suffixes = _languages("manifests"), _languages("suffixes")
    for path in sorted(paths):
        folder, _, name = path.rpartition("/")
        suffix = name[name.rfind(".") :].lower()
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
        texts = ((path, _NO_DEPENDENCIES.sub(b"", plain_bytes(read(path)))) for path in package.manifests)
        package.sdk_manifest = next((path for path, text in texts if shows("depends", package.language, text)), None)
    return found


def _is_built(path: str, package: Package) -> bool:
    built = sdks()[package.language].get("built")
    inside = path.removeprefix(f"{package.folder}/")
    return bool(built and package.manifests and is_own_code(package.manifests[0]) and re.match(built, inside))


def package_holding(path: str, packages: Sequence[Package]) -> Package | None:
    language = _languages("suffixes").get(path[path.rfind(".") :].lower())
    folders = ancestors(path)
    holders = (package for package in packages if package.language == language and package.folder in folders)
    return max(holders, key=lambda package: len(package.folder), default=None)


class Workspace:
    """What the packages are called, and which of them need each other."""

    def __init__(self, packages: Sequence[Package], read: Callable[[str], bytes]) -> None:
        self._packages = packages
        self._read = read
        self.name = cache(self._name)
        self.needs = cache(self._needs)
        self._named_by = cache(self._named_in_manifests)

    def _name(self, package: Package) -> str:
        for path in package.manifests:
            if path.endswith((".csproj", ".gemspec")):
                return posixpath.splitext(posixpath.basename(path))[0]
            if match := _NAME.search(_MAVEN_PARENT.sub(b"", plain_bytes(self._read(path)), count=1)):
                return match[1].decode()
        return posixpath.basename(package.folder) if package.manifests else ""

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], Package]:
        return {(package.language, self.name(package)): package for package in self._packages if package.folder}

    def _named_in_manifests(self, user: Package) -> set[Package]:
        """A manifest also names its parent, which is no dependency."""
        text = b"\n".join(plain_bytes(self._read(path)) for path in user.manifests).decode(errors="replace")
        names = (name.removesuffix(".csproj").removesuffix(".workspace") for name in _MENTIONED_NAME.findall(text))
        named = filter(None, (self._by_name.get((user.language, name)) for name in names))
        return {one for one in named if not user.folder.startswith(f"{one.folder}/")}

    def _needs(self, package: Package) -> list[Package]:
        """Directly or not, in the order of their folders."""
        found, pending = {package}, [package]
        for user in pending:
            pending += self._named_by(user) - found
            found |= self._named_by(user)
        return sorted(found - {package}, key=lambda one: one.folder)
