"""The word classes, phrases and signals of `data/injection/`. Its README gives the pattern notation."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeAlias

from mcptrust import data

Pattern: TypeAlias = tuple[str, ...]

SIGNAL_FILES = ("authority", "secrecy", "theft", "misplaced", "steering", "actions", "hints", "cues")


class Step(NamedTuple):
    """One blank-separated part of a pattern."""

    prefix: str
    tags: tuple[str, ...]
    phrases: tuple[str, ...]
    suffix: str


@dataclass(frozen=True, slots=True, eq=False)
class Signal:
    """One thing that an attack does, and the ways of saying it."""

    name: str
    rule: str | None
    """None for a cue that only adds weight to other signals."""
    says: str
    patterns: tuple[tuple[int, Pattern], ...]
    """Each with its weight, heaviest first."""
    softened_by: str | None
    """A phrase that halves the weight in the clause that has it."""
    excused_by: str | None
    """A word class that halves the weight for a tool whose name or first sentence has it."""
    excused_by_parameter: str | None
    """The same, for a tool that has a parameter of that name."""
    supports: tuple[str, ...]
    """For a cue, the only signals that it adds to; empty for all."""
    in_results: bool
    """Whether it is also suspect in a document or web page, where orders to the reader are normal."""
    is_hint: bool
    """Whether it is too loose for cues to make proof of it."""


@cache
def signals(file: str) -> tuple[Signal, ...]:
    return tuple(
        Signal(
            name=name,
            rule=entry.get("rule"),
            says=entry["says"],
            patterns=tuple(sorted(((int(line[0]), line[1:]) for line in _lines(entry["patterns"])), reverse=True)),
            softened_by=entry.get("softened_by"),
            excused_by=entry.get("excused_by"),
            excused_by_parameter=entry.get("excused_by_parameter"),
            supports=tuple(entry.get("supports", ())),
            in_results=entry.get("in_results", False),
            is_hint=file == "hints",
        )
        for name, entry in data.load(f"injection/{file}.toml").items()
    )


@cache
def anchors() -> tuple[Signal, ...]:
    """The signals that can make a finding by themselves."""
    return tuple(signal for file in SIGNAL_FILES[:-1] for signal in signals(file))


def cues() -> tuple[Signal, ...]:
    """The signals that honest text has too. They count only near an anchor."""
    return signals(SIGNAL_FILES[-1])


@cache
def phrases() -> Mapping[str, tuple[Pattern, ...]]:
    return {name: _lines(text) for name, text in data.load("injection/phrases.toml").items()}


@cache
def vocabulary() -> Mapping[str, list[str]]:
    """The classes of each word."""
    classes: dict[str, list[str]] = {}
    for name, words in data.load("injection/words.toml").items():
        for word in words.split():
            classes.setdefault(word, []).append(name)
    return classes


@cache
def step(text: str) -> Step:
    body = text.lstrip("~<!&-@")
    names = body.rstrip("?*").split("|")
    known = phrases()
    nested = tuple(filter(known.__contains__, names))
    plain = tuple(name for name in names if name not in known) if nested else tuple(names)
    return Step(text[: len(text) - len(body)], plain, nested, text[-1] if text[-1] in "?*" else "")


def _lines(text: str) -> tuple[Pattern, ...]:
    return tuple(tuple(steps) for steps in map(str.split, text.splitlines()) if steps)
