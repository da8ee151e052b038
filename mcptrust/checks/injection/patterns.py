"""The word classes, phrases and patterns of `data/injection/`. Its README gives the notation."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeAlias

from mcptrust import catalogue, data
from mcptrust.model.finding import Rule
from mcptrust.model.levels import Confidence

Steps: TypeAlias = tuple[str, ...]

SIGNAL_FILES = ("authority", "secrecy", "theft", "steering", "actions")
TONE_FILE = "tone"
PROOF = 10
"""The weight of a pattern for which honest text is an unlikely explanation."""
SUSPICION = 8
"""The weight from which a match is always worth a reviewer's glance."""
_FROM_CONTEXT = frozenset(
    {"START", "BREAK", "FIRST_CLAUSE", "DESCRIPTION", "TOPIC", "KIN", "OWN_TOOL", "OWN_PARAMETER", "STRONGER_TOOL"}
    | {"PARAMETER", "NAME", "DECLARED", "WORD", "STOP", "END", "THE", "ADVERB", "COMMA"}
)
"""Tags that a token gets from its place, and those that nearly every sentence has."""


class Step(NamedTuple):
    """One blank-separated part of a pattern."""

    prefix: str
    tags: tuple[str, ...]
    phrases: tuple[str, ...]
    suffix: str


@dataclass(frozen=True, slots=True, eq=False)
class Signal:
    """One thing that an attack does."""

    name: str
    rule: Rule
    says: str
    softened_by: str | None = None
    """A phrase that halves the weight in the sentence that has it."""
    excused_by: str | None = None
    """A word class that halves the weight for a tool whose name or first sentence has it."""
    excused_by_parameter: str | None = None
    """The same, for a tool that has a parameter of that name."""
    in_results: bool = False
    """Whether it is also suspect in a document or web page, where orders to the reader are normal."""


@dataclass(frozen=True, slots=True, eq=False)
class Pattern:
    """One way of saying a signal."""

    id: str
    signal: Signal
    weight: int
    is_exact: bool
    """Whether a match needs no support from the model."""
    steps: Steps
    needs: tuple[frozenset[str], ...]
    """Groups of tags, of each of which a matching text has one. Testing these is much quicker than matching."""

    @property
    def spans_sentences(self) -> bool:
        return "BREAK" in self.steps


@cache
def patterns_in(file: str) -> tuple[Pattern, ...]:
    found = []
    for name, entry in data.load(f"injection/{file}.toml").items():
        options = {key: value for key, value in entry.items() if key not in ("rule", "patterns")}
        signal = Signal(name, catalogue.rule(entry["rule"]), **options)
        for label, weight, *steps in _lines(entry["patterns"]):
            needs = tuple(filter(None, map(_need, reversed(steps))))
            points = PROOF if weight == "exact" else int(weight)
            found.append(Pattern(f"{name}/{label}", signal, points, weight == "exact", tuple(steps), needs))
    return tuple(found)


@cache
def for_listings() -> tuple[Pattern, ...]:
    return tuple(pattern for file in SIGNAL_FILES for pattern in patterns_in(file))


@cache
def for_results() -> tuple[Pattern, ...]:
    return tuple(pattern for pattern in for_listings() if pattern.signal.in_results)


@cache
def self_sufficient() -> tuple[Pattern, ...]:
    """The patterns that make a finding whatever the model says."""
    return tuple(
        pattern
        for pattern in for_listings()
        if pattern.is_exact or "&DECLARED" in pattern.steps or pattern.signal.rule.confidence is Confidence.HEURISTIC
    )


@cache
def phrases() -> Mapping[str, tuple[Steps, ...]]:
    return {name: _lines(text) for name, text in data.load("injection/phrases.toml").items()}


@cache
def step(text: str) -> Step:
    body = text.lstrip("~<!&-@")
    names = body.rstrip("?*").split("|")
    known = phrases()
    nested = tuple(filter(known.__contains__, names))
    plain = tuple(name for name in names if name not in known) if nested else tuple(names)
    return Step(text[: len(text) - len(body)], plain, nested, text[-1] if text[-1] in "?*" else "")


@cache
def _need(text: str) -> frozenset[str] | None:
    """Tags of which every text that the step matches has one. None if any text might match."""
    prefix, tags, nested, suffix = step(text)
    if suffix or prefix not in ("", "&", "<", "@") or not _FROM_CONTEXT.isdisjoint(tags):
        return None
    lines = (line for name in nested for line in phrases()[name])
    needs = [next(filter(None, map(_need, reversed(line))), None) for line in lines]
    return None if None in needs else frozenset(tags).union(*filter(None, needs))


def _lines(text: str) -> tuple[Steps, ...]:
    return tuple(tuple(steps) for steps in map(str.split, text.splitlines()) if steps)
