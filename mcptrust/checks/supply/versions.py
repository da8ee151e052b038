"""Each ecosystem's order of versions, and its ranges. The libraries load only when two versions are compared."""

import operator
import re
from collections.abc import Callable, Iterator
from typing import Any

from mcptrust.model.target import Ecosystem

_COMPARATOR = re.compile(
    r"(\^|~>?|[<>]=?|=)?v?(\d{1,16}|[xX*])(?:\.(\d{1,16}|[xX*]))?(?:\.(\d{1,16}|[xX*]))?([-+][\w.+-]+)?"
)
_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
}


def order(ecosystem: Ecosystem, version: str) -> Any:
    """A value that sorts as the ecosystem does (PEP 440 or semver), or None if the text is no version."""
    try:
        if ecosystem is Ecosystem.PYPI:
            from packaging.version import Version

            return Version(version)
        import semver

        return semver.Version.parse(version.lstrip("=v"), optional_minor_and_patch=True)
    except ValueError:
        return None


def allows(ecosystem: Ecosystem, wanted: str, version: str) -> bool | None:
    """Whether a range admits a version, as pip or npm would judge it. None if either cannot be read."""
    candidate = order(ecosystem, version)
    if candidate is None:
        return None
    try:
        if ecosystem is Ecosystem.PYPI:
            from packaging.specifiers import SpecifierSet

            specifiers = SpecifierSet(wanted)
            return specifiers.contains(candidate, prereleases=bool(specifiers.prereleases))
        alternatives = [list(_npm_bounds(part)) for part in wanted.split("||")]
    except ValueError:
        return None
    return any(_within(candidate, bounds) for bounds in alternatives)


def _within(candidate: Any, bounds: list[tuple[str, Any]]) -> bool:
    """npm admits a pre-release only where a bound is a pre-release of the same version."""
    release = candidate.finalize_version()
    if candidate.prerelease and not any(at.prerelease and at.finalize_version() == release for _, at in bounds):
        return False
    return all(_TESTS[test](candidate, at) for test, at in bounds)


def _npm_bounds(wanted: str) -> Iterator[tuple[str, Any]]:
    from semver import Version

    low, hyphen, high = wanted.partition(" - ")
    for word in re.sub(r"(?<=[<>=~^])\s+", "", f">={low.strip()} <={high}" if hyphen else wanted).split():
        match = _COMPARATOR.fullmatch(word)
        if match is None:
            raise ValueError(word)
        sign = match[1] or "="
        numbers = [int(part) for part in re.findall(r"\d+", re.split(r"[xX*+-]", word)[0])]
        if not numbers:
            continue
        floor = Version.parse(".".join(map(str, [*numbers, 0, 0][:3])) + (match[5] or ""))
        if len(numbers) == 3 and sign in _TESTS:
            yield sign, floor
            continue
        kept = numbers[: _fixed_parts(sign, numbers)]
        ceiling = Version(*[*kept[:-1], kept[-1] + 1])
        if sign not in ("<", "<="):
            yield ">=", ceiling if sign == ">" else floor
        if sign not in (">", ">="):
            yield "<", floor if sign == "<" else ceiling


def _fixed_parts(sign: str, numbers: list[int]) -> int:
    if sign == "^":
        return next((index + 1 for index, number in enumerate(numbers) if number), len(numbers))
    return 2 if sign.startswith("~") else len(numbers)
