"""Stands in for a costly helper that has been followed before and touched nothing outside the program.

Without this, every tool would pay again for all the parsing and formatting code behind it.
"""

from dataclasses import dataclass

from mcptrust.source.evaluation.taint import Checks, Origin, Taint, checked_for
from mcptrust.source.evaluation.values import (
    Closure,
    Invocation,
    Items,
    Known,
    Record,
    Value,
    derived,
    join,
    map_taints,
    options,
    taints_of,
)

COSTLY = 150
"""Steps. A cheaper call is simply followed again."""


@dataclass(frozen=True, slots=True)
class Summary:
    given: list[Taint]
    result: Value
    before: Checks
    after: Checks
    attempted: Checks

    def replay(self, call: Invocation) -> tuple[Value, Checks, Checks]:
        """The same result and checks, of this call's arguments instead."""
        now = dict(zip((taint.path for taint in self.given), arguments_in(call), strict=False))

        def renamed(taint: Taint) -> Taint:
            new = now.get(taint.path) or now.get(taint.path[:1]) if taint.origin is Origin.ARGUMENT else None
            return Taint(new.origin, new.at, new.path, new.run, new.safe | taint.safe) if new else taint

        def copied(value: Value) -> Value:
            if isinstance(value, Record | Items) and any(taint.origin is Origin.ARGUMENT for taint in taints_of(value)):
                held = map_taints(derived(value), renamed)
                return Record(type=value.type, rest=held) if isinstance(value, Record) else Items([held])
            if isinstance(value, Known) and value.checks:
                return Known(value.value, value.at, _renamed(value.checks - self.before, now))
            return map_taints(value, renamed)

        return (
            join(map(copied, options(self.result))),
            _renamed(self.after - self.before, now),
            _renamed(self.attempted, now),
        )


def _renamed(checks: Checks, now: dict[tuple[str, ...], Taint]) -> Checks:
    """A check of something that was not passed in is of a captured variable, which is the same as before."""
    return frozenset((now[path].path if path in now else path, danger) for path, danger in checks)


def arguments_in(call: Invocation) -> list[Taint]:
    return [taint for value in call.inputs for taint in taints_of(value) if taint.origin is Origin.ARGUMENT]


def likeness(closure: Closure, call: Invocation, checks: Checks) -> object | None:
    """Equal for calls that one summary can serve. None for a dispatcher's, which is given all the arguments."""
    if any(not taint.path for taint in arguments_in(call)):
        return None
    receiver = closure.receiver.type if isinstance(closure.receiver, Record) else None
    return closure.function, closure.scope, receiver, *call.named, *(_sort(one, checks) for one in call.inputs)


def _sort(value: Value, checks: Checks) -> object:
    if isinstance(value, Known):
        return value.value if isinstance(value.value, bool) else None
    if isinstance(value, Closure):
        return value.function
    return frozenset((taint.origin, taint.safe, checked_for(taint.path, checks)) for taint in taints_of(value))
