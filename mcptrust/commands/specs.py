"""Package specifications, as each ecosystem's launcher reads them. A path or an archive is no package: None."""

import re
from collections.abc import Callable
from dataclasses import replace

from mcptrust.model.target import Ecosystem, Package
from mcptrust.text.variables import VARIABLE, with_defaults

_SEMVER = r"\d+\.\d+\.\d+(?:-[0-9A-Za-z.-]+)?(?:\+[0-9A-Za-z.-]+)?"
_COMMIT = r"[0-9a-fA-F]{40}|[0-9a-fA-F]{64}"
# Any character but a separator, so that a name with a look-alike or invisible one still reaches the squat rules.
_NAME = r"[^\s./\\@:~$%{<=\"'-][^\s/\\@:$%{<>=!~;,\[]*+"
_ARCHIVE = (".tgz", ".tar.gz", ".tar", ".zip", ".whl")
_GIT_HOSTS = {"github": "github.com", "gitlab": "gitlab.com", "bitbucket": "bitbucket.org", "gist": "gist.github.com"}


def read_spec(kind: str, spec: str) -> Package | None:
    """`kind` is an ecosystem, `deno`, or `prefixed` for `npm:NAME` and the like. A variable is never a pin."""
    package = _READERS[kind](with_defaults(spec).strip())
    return replace(package, version=None, pinned=False) if package and VARIABLE.search(spec) else package


def _exact(ecosystem: Ecosystem, name: str, requested: str | None, pattern: str) -> Package:
    exact = re.fullmatch(pattern, requested or "")
    return Package(ecosystem, name, exact[1] if exact else None, bool(exact), requested or None)


def _npm(spec: str, ecosystem: Ecosystem = Ecosystem.NPM) -> Package | None:
    spec = re.sub(r"^(?:(?:@?[^@:]+@)?npm:)+", "", spec)
    if repository := _npm_git(spec):
        return repository
    named = re.fullmatch(rf"((?:@[^\s/@]+/)?{_NAME})(?:@(.*))?", spec, re.DOTALL)
    if not named or spec.endswith(_ARCHIVE):
        return None
    if named[2] and re.search(r"[/:]|^\.", with_defaults(named[2])) and not VARIABLE.search(named[2]):
        return _npm_git(named[2])
    return _exact(ecosystem, named[1], named[2], rf"=?v?({_SEMVER})")


def _npm_git(spec: str) -> Package | None:
    address, _, ref = spec.partition("#")
    host, _, path = address.partition(":")
    if host in _GIT_HOSTS:
        return _git(f"https://{_GIT_HOSTS[host]}/{path}", ref)
    if re.fullmatch(r"\w[\w-]*/[\w.-]+", address) and not address.endswith((*_ARCHIVE, ".js", ".mjs", ".ts")):
        return _git(f"https://github.com/{address}", ref)
    hosted = re.fullmatch(r"https://(?:github|gitlab)\.com/[^/]+/[^/]+/?|\w+://.*\.git", address)
    return _git(address, ref) if hosted or address.startswith(("git+", "git://", "git@")) else None


def _git(address: str, ref: str) -> Package | None:
    address = address.removeprefix("git+")
    if address.startswith("file:"):
        return None
    address = re.sub(r"^git@([^:/]+):", r"ssh://\1/", address)
    address = re.sub(r"(?<=://)[^/]*@", "", address, count=1)
    return _exact(Ecosystem.GIT, address.rstrip("/").removesuffix(".git"), ref, f"({_COMMIT})")


def _pypi(spec: str) -> Package | None:
    if repository := re.fullmatch(r"(?:[^@:/]++@\s*)?(git\+[\w+]+://[^/]*+/[^@#]*+)(?:@([^#]*+))?(?:#.*)?", spec):
        return _git(repository[1], repository[2] or "")
    named = re.fullmatch(rf"({_NAME})\s*+(?:\[[^\]]*+\])?\s*+((?:[@<>=!~][^;/\\]*+)?)(?:;.*)?", spec, re.DOTALL)
    if not named or spec.endswith((*_ARCHIVE, ".py")):
        return None
    requested = named[2].removeprefix("@").strip()
    return _exact(Ecosystem.PYPI, named[1], requested, r"(?:===?\s*)?v?(\d[0-9A-Za-z.!+_-]*)")


def _oci(spec: str) -> Package | None:
    image = re.fullmatch(r"((?:[^\s/@]++/)*+[^\s/:@]++)(?::([^@]*+))?(?:@(.*))?", spec.removeprefix("docker://"))
    if not image or VARIABLE.search(image[1].rpartition("/")[2]):
        return None
    name, tag, digest = image.groups()
    version = tag if tag and re.match(r"v?\d+(?:\.\d|$)", tag) else None
    pinned = bool(digest and re.fullmatch(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}", digest))
    return Package(Ecosystem.OCI, name, version, pinned, digest or tag)


def _go(spec: str) -> Package | None:
    module, at, requested = spec.partition("@")
    if not at or not re.match(r"[\w-]+\.\w", module):
        return None
    return _exact(Ecosystem.GO, module, requested, rf"(v{_SEMVER}|[0-9a-f]{{12,40}})")


def _nuget(spec: str) -> Package | None:
    named = re.fullmatch(rf"({_NAME})(?:@(.*))?", spec)
    exact = r"\[?(\d+(?:\.\d+){2,3}(?:-[0-9A-Za-z.-]+)?)\]?"
    return _exact(Ecosystem.NUGET, named[1], named[2], exact) if named else None


def _deno(spec: str) -> Package | None:
    module = re.match(r"(npm|jsr):/?((?:@[^/]+/)?[^/]+)", spec)
    return _npm(module[2], Ecosystem(module[1])) if module else None


def _prefixed(spec: str) -> Package | None:
    prefix, _, rest = spec.partition(":")
    reader = {"npm": _npm, "pipx": _pypi, "pypi": _pypi, "go": _go, "dotnet": _nuget}.get(prefix.lower())
    return reader(rest) if reader else None


_READERS: dict[str, Callable[[str], Package | None]] = {
    "npm": _npm,
    "pypi": _pypi,
    "oci": _oci,
    "go": _go,
    "nuget": _nuget,
    "deno": _deno,
    "prefixed": _prefixed,
}
