"""What a call did, kept so that a later call with arguments of the same shape need not be followed.

Without summaries, every tool would pay again for the API client and the formatting code that all tools share.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from mcptrust.source.evaluation.effect import Effect
from mcptrust.source.evaluation.taint import Attempts, Checks, Origin, Path, Taint, Taints, checked_for
from mcptrust.source.evaluation.values import (
    UNKNOWN,
    Class,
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


@dataclass(slots=True)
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
        if not any(given) and not any(self.given):
            return self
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
            # Which of an input's several arguments went where is not recorded, unless they are the same ones.
            same = {one.path: (one,) for one in are}
            others = are if len(are) == 1 else tuple(one.guessed() for one in are)
            for taint in were:
                self._now.setdefault(taint.path, same.get(taint.path, others))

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


def outline(closure: Closure, call: Invocation) -> object:
    """Equal for calls that are given the same texts, functions and literals, even if those were built afresh."""
    captured = closure.scope.variables.values() if closure.scope.function else ()
    features: set[object] = set()
    for part in (part for value in (closure.receiver or UNKNOWN, *call.inputs, *captured) for part in walk(value)):
        if isinstance(part, Known) and isinstance(part.value, str):
            features.add(part.value)
        elif isinstance(part, Record | Closure | Class):
            features.add(part.at if isinstance(part, Record) else part.function if isinstance(part, Closure) else part)
        elif isinstance(part, Unknown | Text):
            features.update(part.taints)
    return frozenset(features)


class Inputs:
    """What a call is given. A method's object counts only as far as it holds functions or what the rules follow."""

    def __init__(self, closure: Closure, call: Invocation, checks: Checks) -> None:
        receiver = closure.receiver if isinstance(closure.receiver, Record) else Record()
        own = derived(*(one for one in receiver.fields.values() if isinstance(one, Unknown | Text)))
        functions = frozenset(one.function for one in receiver.fields.values() if isinstance(one, Closure))
        callee = closure.function, closure.scope, receiver.type, functions, *call.named
        self._parts = [list(walk(value)) for value in (*call.inputs, own)]
        taints = [taints_of(parts[0]) for parts in self._parts]
        self.arguments = [tuple(taint for taint in held if taint.origin is Origin.ARGUMENT) for held in taints]
        kinds = tuple(frozenset(_kind_of(taint, checks) for taint in held) for held in taints)
        has_code = any(isinstance(part, Closure) for parts in self._parts for part in parts)
        is_dispatch = any(not taint.path for held in self.arguments for taint in held)
        starts = tuple(_starts_fixed(parts[0]) for parts in self._parts)
        self._common = callee, kinds, starts
        self._is_plain = not has_code and not is_dispatch

    def key(self, deciding: Collection[str]) -> object:
        """Equal for calls that one summary can serve. Of their texts, only those in `deciding` tell them apart."""
        return self._common, *(_shape(parts, deciding) for parts in self._parts)

    def loose_key(self, deciding: Collection[str]) -> object:
        """The same without the constants inside collections, other than URLs. None where that is too loose."""
        texts = [(one.value, one is parts[0]) for parts in self._parts for one in parts if isinstance(one, Known)]
        kept = (text for text, is_whole in texts if "://" in str(text) or (is_whole and text in deciding))
        return (self._common, frozenset(kept)) if self._is_plain else None


def _shape(parts: Sequence[Value], deciding: Collection[str]) -> object:
    features: set[object] = set()
    for part in parts:
        if isinstance(part, Known) and isinstance(part.value, str):
            features.add(part.value if part.value in deciding or "://" in part.value else "")
        elif isinstance(part, Known):
            features.add(bool(part.value))
        elif isinstance(part, Closure):
            features.add(part.function)
    return type(parts[0]), frozenset(features)


def _starts_fixed(value: Value) -> bool:
    return any(isinstance(one, Text) and isinstance(one.parts[0], Known) for one in options(value))


def _kind_of(taint: Taint, checks: Checks) -> object:
    if taint.origin is Origin.ARGUMENT:
        return bool(taint.path), taint.safe | checked_for(taint.path, checks)
    return taint.origin, taint.path
