"""Each ecosystem's order of versions, and its ranges. The libraries load only when two versions are compared."""

from typing import Any

from mcptrust.model.target import Ecosystem

_LONGEST_RANGE = 1000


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
        import nodesemver  # type: ignore[import-untyped]

        # No real range is this long, and the library's patterns are slow on one that is.
        if len(wanted) > _LONGEST_RANGE:
            return None
        return bool(nodesemver.make_range(wanted, loose=False).test(str(candidate)))
    except ValueError:
        return None
