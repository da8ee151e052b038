"""Stands in for a costly helper that has been followed before and touched nothing outside the program.

Without this, every tool would pay again for all the parsing and formatting code behind it.
"""

from dataclasses import dataclass

from mcptrust.source.evaluation.marks import Mark, Origin, Proofs, proved_for
from mcptrust.source.evaluation.values import (
    Closure,
    Invocation,
    Items,
    Known,
    Record,
    Value,
    derived,
    join,
    marks_of,
    options,
    remarked,
)

COSTLY = 150
"""Steps. A cheaper call is simply followed again."""


@dataclass(frozen=True, slots=True)
class Summary:
    given: list[Mark]
    result: Value
    before: Proofs
    after: Proofs
    fenced: Proofs

    def replay(self, call: Invocation) -> tuple[Value, Proofs, Proofs]:
        """The same result and checks, of this call's arguments instead."""
        now = dict(zip((mark.path for mark in self.given), arguments_in(call), strict=False))

        def renamed(mark: Mark) -> Mark:
            new = now.get(mark.path) or now.get(mark.path[:1]) if mark.origin is Origin.ARGUMENT else None
            return Mark(new.origin, new.at, new.path, new.run, new.safe | mark.safe) if new else mark

        def copied(value: Value) -> Value:
            if isinstance(value, Record | Items) and any(mark.origin is Origin.ARGUMENT for mark in marks_of(value)):
                held = remarked(derived(value), renamed)
                return Record(type=value.type, rest=held) if isinstance(value, Record) else Items([held])
            if isinstance(value, Known) and value.proofs:
                return Known(value.value, value.at, _renamed(value.proofs - self.before, now))
            return remarked(value, renamed)

        return (
            join(map(copied, options(self.result))),
            _renamed(self.after - self.before, now),
            _renamed(self.fenced, now),
        )


def _renamed(proofs: Proofs, now: dict[tuple[str, ...], Mark]) -> Proofs:
    """A check of something that was not passed in is of a captured variable, which is the same as before."""
    return frozenset((now[path].path if path in now else path, danger) for path, danger in proofs)


def arguments_in(call: Invocation) -> list[Mark]:
    return [mark for value in call.inputs for mark in marks_of(value) if mark.origin is Origin.ARGUMENT]


def likeness(closure: Closure, call: Invocation, proofs: Proofs) -> object | None:
    """Equal for calls that one summary can serve. None for a dispatcher's, which is given all the arguments."""
    if any(not mark.path for mark in arguments_in(call)):
        return None
    receiver = closure.receiver.type if isinstance(closure.receiver, Record) else None
    return closure.function, closure.scope, receiver, *call.named, *(_sort(one, proofs) for one in call.inputs)


def _sort(value: Value, proofs: Proofs) -> object:
    if isinstance(value, Known):
        return value.value if isinstance(value.value, bool) else None
    if isinstance(value, Closure):
        return value.function
    return frozenset((mark.origin, mark.safe, proved_for(mark.path, proofs)) for mark in marks_of(value))
