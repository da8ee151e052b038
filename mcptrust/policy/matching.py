"""Which parts of a policy apply to a server."""

import re
from collections.abc import Iterable
from dataclasses import fields
from functools import lru_cache
from typing import Any

from mcptrust.model.target import Ecosystem, Package, Target
from mcptrust.policy.globs import name_matches, url_matches
from mcptrust.policy.pattern_index import PatternIndex
from mcptrust.policy.schema import Limits, Override, Policy


def for_server(policy: Policy, target: Target) -> Override:
    """The policy's limits with every override for this server applied, later ones winning."""
    values = _limits(policy)
    for pattern in _worth_trying(policy.servers, target):
        if means(pattern, target):
            values |= policy.servers[pattern].given
    return Override(**values)


def for_file(policy: Policy) -> Override:
    """The limits for what belongs to no one server."""
    return Override(**_limits(policy))


def _limits(policy: Policy) -> dict[str, Any]:
    return {one.name: getattr(policy, one.name) for one in fields(Limits)}


def means(pattern: str, target: Target) -> bool:
    """Whether a pattern names the server by its id, its own package or its URL."""
    launch = target.launch
    own = [launch.package, launch.url] if launch else []
    return _is_id(pattern, target) or any(_is_part(pattern, part) for part in own if part)


def rejection(policy: Policy, target: Target) -> str | None:
    """Why `denyServers` or `allowServers` keeps the server out, if one does."""
    return denied(policy, target) or not_allowed(policy, target)


def denied(policy: Policy, target: Target) -> str | None:
    for pattern in _worth_trying(policy.deny_servers, target):
        if _is_id(pattern, target) or any(_is_part(pattern, part) for part in _parts(target)):
            return f"it matches '{pattern}' in denyServers"
    return None


def not_allowed(policy: Policy, target: Target) -> str | None:
    """An entry passes by its id, or if all that it fetches and calls is allowed. A tool list starts nothing."""
    allowed, launch = _worth_trying(policy.allow_servers or (), target), target.launch
    if policy.allow_servers is None or launch is None or any(_is_id(pattern, target) for pattern in allowed):
        return None
    if launch.doubt or not (launch.packages if launch.command else _parts(target)):
        return "it names no package or URL for sure, and its id is not in allowServers"
    strangers = [str(part) for part in _parts(target) if not any(_is_part(pattern, part) for pattern in allowed)]
    return f"{', '.join(strangers)} is not in allowServers" if strangers else None


def names_of(target: Target) -> list[str]:
    """Every text by which a pattern can name it."""
    return [target.id, target.name, *map(str, _parts(target))]


def _worth_trying(patterns: Iterable[str], target: Target) -> list[str]:
    listed = tuple(patterns)
    return [listed[place] for place in _index(listed).candidates(names_of(target))] if listed else []


@lru_cache(maxsize=16)
def _index(patterns: tuple[str, ...]) -> PatternIndex:
    return PatternIndex([[pattern] for pattern in patterns])


def _parts(target: Target) -> list[Package | str]:
    launch = target.launch
    return [*launch.packages, *filter(None, [launch.url])] if launch else []


def _is_url(pattern: str) -> bool:
    return pattern.partition(":")[2].startswith("//")


def _is_id(pattern: str, target: Target) -> bool:
    # A package or URL pattern never reads an id: whoever adds a server chooses its file's name and its own.
    return pattern == "*" or ("#" in pattern and not _is_url(pattern) and name_matches(pattern, target.id))


def _is_part(pattern: str, part: Package | str) -> bool:
    if isinstance(part, str):
        return _is_url(pattern) and url_matches(pattern, part)
    ecosystem, _, name = pattern.partition(":")
    if ecosystem != part.ecosystem:
        return False
    if _is_url(name):
        return url_matches(name, part.name)
    return any(name_matches(_fold(name, ecosystem), spelling) for spelling in _spellings(part))


def _spellings(package: Package) -> list[str]:
    forms = (package.name, f"{package.name}@{package.version}") if package.version else (package.name,)
    return [_fold(form, package.ecosystem) for form in forms]


def _fold(name: str, ecosystem: str) -> str:
    return re.sub(r"[-_.]+", "-", name.lower()) if ecosystem == Ecosystem.PYPI else name.lower()
