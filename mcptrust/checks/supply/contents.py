"""What a package brings with it: install scripts (MTC-SUP-010) and dependencies (MTC-SUP-014)."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from types import MappingProxyType

from mcptrust import catalogue
from mcptrust.catalogue import finding
from mcptrust.checks.commands import arbitrary_code, downloads_or_decodes
from mcptrust.checks.settings import Settings
from mcptrust.checks.supply.advisories import Advisory, shipped
from mcptrust.checks.supply.names import likeness
from mcptrust.checks.supply.versions import allows
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.location import Location
from mcptrust.model.target import Ecosystem, Package

INSTALL_SCRIPT = catalogue.rule("MTC-SUP-010")
SUSPECT_DEPENDENCY = catalogue.rule("MTC-SUP-014")

INSTALL_HOOKS = ("preinstall", "install", "postinstall")

_NO_FILES: Mapping[str, bytes] = MappingProxyType({})
_DEFAULTS = Settings()
_OUTSIDE_REGISTRY = re.compile(r"(?:git\+)?\w+://|(?:git@|github:|gitlab:|bitbucket:|gist:)|[\w-]+/[\w.-]+(?:#.*)?$")
_ALIAS = re.compile(r"npm:(@?[^@]+)(?:@(.*))?")
_LOWEST = re.compile(r"(?<![<!\d.])(?<![<!]=)\d+(?:\.\d+){0,3}(?:-[\w.]+)?")


def judge_scripts(
    scripts: Mapping[str, str], location: Location, files: Mapping[str, bytes] = _NO_FILES
) -> Iterator[Finding]:
    """For the `scripts` of a package.json at `location`. A file of `files` that a script names is read too."""
    for hook in INSTALL_HOOKS:
        script = scripts.get(hook)
        if not isinstance(script, str) or not script.strip():
            continue
        message = f"The {hook} script runs when the package is installed"
        severity, confidence = None, None
        paths = [posixpath.normpath(word.strip("\"'")) for word in script.split()]
        run = {path: files[name] for path in paths for name in (path, f"{path}.js") if name in files}
        if how := arbitrary_code(script) or downloads_or_decodes(script):
            message, severity = f"{message}, and {how}", Severity.HIGH
        else:
            for path, content in run.items():
                if how := downloads_or_decodes(content.decode(errors="replace")):
                    # Many honest packages fetch their own binary this way.
                    message, severity, confidence = f"{message}; {path} {how}", Severity.HIGH, Confidence.HEURISTIC
                    break
        yield finding(
            INSTALL_SCRIPT,
            f"{message}.",
            _at(location, hook),
            evidence=script,
            field=f"scripts.{hook}",
            severity=severity,
            confidence=confidence,
        )


def judge_dependencies(
    ecosystem: Ecosystem, dependencies: Mapping[str, str], location: Location, settings: Settings = _DEFAULTS
) -> Iterator[Finding]:
    """For names with their ranges or URLs, as declared at `location`."""
    for name, wanted in dependencies.items():
        if isinstance(wanted, str) and (doubt := _doubt(ecosystem, name, wanted.strip(), settings)):
            how, severity, confidence = doubt
            yield finding(
                SUSPECT_DEPENDENCY,
                f"The dependency {name} {how}.",
                _at(location, name, on_key=True),
                evidence=f"{name} {wanted}".strip(),
                field=f"dependencies.{name}",
                severity=severity,
                confidence=confidence,
            )


def _at(location: Location, name: str, on_key: bool = False) -> Location:
    return location if location.span or not location.path else location.at(name, on_key=on_key)


def _doubt(ecosystem: Ecosystem, name: str, wanted: str, settings: Settings) -> tuple[str, Severity, Confidence] | None:
    if alias := _ALIAS.fullmatch(wanted):
        name, wanted = alias[1], alias[2] or ""
    unavoidable = [one for one in shipped(Package(ecosystem, name)) if _is_unavoidable(one, wanted)]
    if malware := next((one for one in unavoidable if one.malicious), None):
        return f"is known malware ({malware.id})", Severity.HIGH, Confidence.CONFIRMED
    like = likeness(ecosystem, name, settings.protected_packages)
    if like and like.confidence is Confidence.STRONG:
        return f"{like.how} {like.original}", Severity.MEDIUM, Confidence.STRONG
    if _OUTSIDE_REGISTRY.match(wanted):
        return "comes from outside the registry", Severity.MEDIUM, Confidence.HEURISTIC
    if unavoidable:
        worst = max(unavoidable, key=lambda one: one.severity.rank)
        more = f" and {len(unavoidable) - 1} more" if len(unavoidable) > 1 else ""
        # Whether the server reaches the flaw is unknown, and most flaws of the SDKs need an HTTP transport.
        return f"allows only versions that are affected by {worst.id}{more}", Severity.MEDIUM, Confidence.HEURISTIC
    return None


def _is_unavoidable(advisory: Advisory, wanted: str) -> bool:
    """Whether the range starts in an affected stretch, and does not reach the release that ends it."""
    endless = advisory.range_of(None)
    # A range resolves to its newest version.
    if endless and allows(advisory.ecosystem, wanted, endless.introduced):
        return True
    lowest = _LOWEST.search(wanted)
    covering = advisory.range_of(lowest[0] if lowest else None)
    if covering is None or not (covering.fixed or covering.last_affected):
        return covering is not None
    if covering.fixed:
        return allows(advisory.ecosystem, wanted, covering.fixed) is False
    return lowest is not None and wanted.lstrip("=v ") == lowest[0]
