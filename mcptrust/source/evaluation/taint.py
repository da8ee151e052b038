"""Where a value's content came from, and the checks that it has passed."""

from dataclasses import dataclass, field
from enum import IntEnum, StrEnum, auto
from functools import lru_cache
from typing import TypeAlias

from mcptrust.source.syntax.code import Place

KEY, VALUE, FIRST_WORD = "<key>", "<value>", "<first word>"
"""Steps of a path that name a part of an argument rather than one of its fields."""
_MAX_PATH = 4


class Origin(IntEnum):
    ARGUMENT = auto()
    ENVIRONMENT = auto()
    CREDENTIAL = auto()
    DECODED = auto()
    DOWNLOADED = auto()


class Danger(StrEnum):
    """The uses that a value can be made safe for."""

    SHELL = "shell"
    EVAL = "eval"
    SQL = "sql"
    PATH = "path"
    OPTION = "option"
    HOST = "host"


class Doubt(StrEnum):
    """Something that happened to an argument and is no check, but makes a finding less certain."""

    TESTED = "tested"
    """One of the project's validators tested it for something."""
    EXAMINED = "examined"
    """One of the project's validators gave it to a library that has no model."""
    START_TESTED = "start tested"
    """Its start was compared with something, perhaps with the name of the one program that may be run."""
    START_ALLOWED = "start allowed"
    """The same, with something that the code calls allowed."""
    ACCEPTED = "accepted"
    """It was sent to another service, which may have refused a malformed one."""


@dataclass(frozen=True, slots=True)
class WeakPrefix:
    """A comparison with a folder's name that does not end in a separator."""

    at: Place


ALL_DANGERS = frozenset(Danger)
Path: TypeAlias = tuple[str, ...]
Checks: TypeAlias = frozenset[tuple[Path, Danger]]
"""The arguments, by their paths, that have passed a check, each with the use that the check covers."""
Attempt: TypeAlias = Danger | Doubt | WeakPrefix
Attempts: TypeAlias = frozenset[tuple[Path, Attempt]]

NO_CHECKS: Checks = frozenset()


@dataclass(slots=True, unsafe_hash=True)
class Taint:
    """Says that a value holds something from a source that the rules care about. It never changes."""

    origin: Origin
    at: Place = field(compare=False)
    path: Path = ()
    """Which argument, variable or credential; empty for all the arguments, or the whole environment."""
    run: int = 0
    """The handler run that an argument belongs to."""
    safe: frozenset[Danger] = frozenset()
    is_guessed: bool = False
    """It went through a call that was not followed exactly, so the value may not hold it at all."""

    source: tuple[object, ...] = field(init=False, compare=False, repr=False)
    """Equal for taints that differ only in their checks."""

    def __post_init__(self) -> None:
        self.source = self.origin, self.path, self.run, self.is_guessed

    @property
    def is_whole_environment(self) -> bool:
        return self.origin is Origin.ENVIRONMENT and not self.path

    def narrowed(self, key: str, at: Place | None = None) -> "Taint":
        if self.origin not in (Origin.ARGUMENT, Origin.ENVIRONMENT) or len(self.path) >= _MAX_PATH:
            return self
        at = self.at if self.path else at or self.at
        return Taint(self.origin, at, (*self.path, key), self.run, self.safe, self.is_guessed)

    def part(self, step: str) -> "Taint":
        is_whole = self.origin is Origin.ARGUMENT and self.path and self.path[-1] != step
        return self.narrowed(step) if is_whole else self

    def after(self, checks: Checks) -> "Taint":
        return self.made_safe(checked_for(self.path, checks)) if self.origin is Origin.ARGUMENT else self

    def made_safe(self, dangers: frozenset[Danger]) -> "Taint":
        return self if dangers <= self.safe else self.with_safe(self.safe | dangers)

    def with_safe(self, dangers: frozenset[Danger]) -> "Taint":
        return Taint(self.origin, self.at, self.path, self.run, dangers, self.is_guessed)

    def guessed(self) -> "Taint":
        return Taint(self.origin, self.at, self.path, self.run, self.safe, self.origin is Origin.ARGUMENT)


Taints: TypeAlias = tuple[Taint, ...]


@lru_cache(maxsize=4096)
def checked_for(path: Path, checks: Checks) -> frozenset[Danger]:
    """A check covers what is inside its subject. A loop may get a mapping's keys or a list's values, so both count."""
    parts = (*path, KEY), (*path, VALUE)
    found = _by_path(checks)
    covering = (*parts, *(path[: length + 1] for length in range(len(path))))
    return frozenset(danger for checked in covering for danger in found.get(checked, ()))


@lru_cache(maxsize=256)
def _by_path(checks: Checks) -> dict[Path, list[Danger]]:
    found: dict[Path, list[Danger]] = {}
    for path, danger in checks:
        found.setdefault(path, []).append(danger)
    return found


def attempts_on(path: Path, attempts: Attempts) -> set[Attempt]:
    return {kind for tested, kind in attempts if tested == path[: len(tested)] or path == tested[: len(path)]}
