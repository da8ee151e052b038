"""Where a value's content came from, and the uses that it has been made safe for."""

from dataclasses import dataclass, field
from enum import IntEnum, StrEnum, auto
from functools import lru_cache
from typing import TypeAlias

from mcptrust.source.syntax.code import Place

_MAX_PATH = 3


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


Checks: TypeAlias = frozenset[tuple[tuple[str, ...], Danger]]
"""The arguments, by their paths, that have passed a check, each with the use that the check covers."""

NO_CHECKS: Checks = frozenset()


@dataclass(frozen=True, slots=True)
class Taint:
    """Says that a value holds something from a source that the rules care about."""

    origin: Origin
    at: Place = field(compare=False)
    path: tuple[str, ...] = ()
    """Which argument, variable or credential; empty for all the arguments, or the whole environment."""
    run: int = 0
    """The handler run that an argument belongs to."""
    safe: frozenset[Danger] = frozenset()

    @property
    def is_whole_environment(self) -> bool:
        return self.origin is Origin.ENVIRONMENT and not self.path

    def narrowed(self, key: str, at: Place | None) -> "Taint":
        if self.origin not in (Origin.ARGUMENT, Origin.ENVIRONMENT) or len(self.path) >= _MAX_PATH:
            return self
        return Taint(self.origin, self.at if self.path else at or self.at, (*self.path, key), self.run, self.safe)

    def after(self, checks: Checks) -> "Taint":
        safe = checked_for(self.path, checks) if self.origin is Origin.ARGUMENT else self.safe
        return self.made_safe(safe)

    def made_safe(self, dangers: frozenset[Danger]) -> "Taint":
        return self if dangers <= self.safe else Taint(self.origin, self.at, self.path, self.run, self.safe | dangers)


@lru_cache(maxsize=1024)
def checked_for(path: tuple[str, ...], checks: Checks) -> frozenset[Danger]:
    return frozenset(danger for checked, danger in checks if checked == path[: len(checked)])


Taints: TypeAlias = tuple[Taint, ...]
