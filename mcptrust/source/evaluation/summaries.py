"""What a call did, kept so that a later call with arguments of the same shape need not be followed.

Without summaries, every tool would pay again for the API client and the formatting code that all tools share.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from mcptrust.source.evaluation.effect import Effect
from mcptrust.source.evaluation.taint import Attempts, Checks, Origin, Path, Taint, Taints, checked_for
from mcptrust.source.evaluation.values import (
    Closure,
    Invocation,
    Items,
    Known,
    Record,
    Results,
    Text,
    Unknown,
    Value,
    derived,
    join,
    map_taints,
    options,
    taints_of,
    walk,
)

_Kind = TypeVar("_Kind")


@dataclass(frozen=True, slots=True)
class Summary:
    given: Sequence[Taints]
    """The arguments of the tool that each input of the call held."""
    result: Value
    before: Checks
    gained: Checks
    attempts: Attempts
    effects: Sequence[Effect]
    depth: int
    """How many of each effect's callers lie outside the call."""

    def for_inputs(self, given: Sequence[Taints]) -> "Summary":
        """The same, said of other arguments."""
        renaming = _Renaming(self.given, given, self.before)
        effects = [
            replace(
                one,
                operand=renaming.value(one.operand),
                payload=renaming.taints(one.payload),
                authentication=renaming.taints(one.authentication),
            )
            for one in self.effects
        ]
        gained, attempts = renaming.checks(self.gained), renaming.checks(self.attempts)
        return Summary(given, renaming.value(self.result), self.before, gained, attempts, effects, self.depth)


class _Renaming:
    def __init__(self, old: Sequence[Taints], new: Sequence[Taints], before: Checks) -> None:
        self._before = before
        self._now: dict[Path, Taints] = {}
        for were, are in zip(old, new, strict=True):
            # Which of an input's several arguments went where is not recorded.
            for taint in were:
                self._now.setdefault(taint.path, are if len(are) == 1 else tuple(one.guessed() for one in are))

    def _found(self, path: Path) -> list[tuple[Taint, Path]]:
        length = next((length for length in range(len(path), -1, -1) if path[:length] in self._now), None)
        return [] if length is None else [(new, new.path + path[length:]) for new in self._now[path[:length]]]

    def taints(self, taints: Taints) -> Taints:
        renamed = [taint for taint in taints if taint.origin is not Origin.ARGUMENT]
        for old in (taint for taint in taints if taint.origin is Origin.ARGUMENT):
            renamed += [
                Taint(new.origin, new.at, path, new.run, new.safe | old.safe, new.is_guessed or old.is_guessed)
                for new, path in self._found(old.path)
            ]
        return tuple(dict.fromkeys(renamed))

    def checks(self, checks: frozenset[tuple[Path, _Kind]]) -> frozenset[tuple[Path, _Kind]]:
        return frozenset((path, kind) for old, kind in checks for _, path in self._found(old))

    def value(self, value: Value) -> Value:
        return join([self._option(one) for one in options(value)])

    def _option(self, value: Value) -> Value:
        if isinstance(value, Known):
            return Known(value.value, value.at, self.checks(value.checks - self._before)) if value.checks else value
        if isinstance(value, Text | Results):
            return type(value)(
                [self.value(part) for part in (value.parts if isinstance(value, Text) else value.values)]
            )
        if not arguments_in(value):
            return value
        held = Unknown(self.taints(taints_of(value)))
        if isinstance(value, Record | Items):
            held = derived(map_taints(held, Taint.guessed))
            return Record(type=value.type, rest=held) if isinstance(value, Record) else Items([held])
        return replace(value, taints=held.taints) if isinstance(value, Unknown) else held


def arguments_in(value: Value) -> Taints:
    return tuple(taint for taint in taints_of(value) if taint.origin is Origin.ARGUMENT)


def inputs_of(closure: Closure, call: Invocation) -> list[Value]:
    """A method's object is an input only as far as it holds what the rules follow."""
    receiver = closure.receiver
    own = receiver.fields.values() if isinstance(receiver, Record) else ()
    return [*call.inputs, derived(*(one for one in own if isinstance(one, Unknown | Text)))]


def summary_key(
    closure: Closure, call: Invocation, inputs: Sequence[Value], checks: Checks, deciding: Collection[str]
) -> object:
    """Equal for calls that one summary can serve. Of their texts, only those in `deciding` tell two calls apart."""
    receiver = closure.receiver.type if isinstance(closure.receiver, Record) else None
    return closure.function, closure.scope, receiver, *call.named, *(_shape(one, checks, deciding) for one in inputs)


def _shape(value: Value, checks: Checks, deciding: Collection[str]) -> object:
    features: set[object] = set()
    for part in walk(value):
        if isinstance(part, Known):
            is_text = isinstance(part.value, str)
            is_kept = not is_text or part.value in deciding or "://" in str(part.value)
            features.add(part.value if is_kept and not isinstance(part.value, int | float) else part.value is True)
        elif isinstance(part, Closure):
            features.add(part.function)
        elif isinstance(part, Unknown):
            features.update(_kind_of(taint, checks) for taint in part.taints)
    starts_fixed = any(isinstance(one, Text) and isinstance(one.parts[0], Known) for one in options(value))
    return type(value), starts_fixed, frozenset(features)


def _kind_of(taint: Taint, checks: Checks) -> object:
    if taint.origin is Origin.ARGUMENT:
        return bool(taint.path), taint.safe | checked_for(taint.path, checks)
    return taint.origin, taint.path
