"""Which tests count as checking an argument, and for which use.

The aim is to tell code that checks from code that does not. Whether a check is watertight is left to a reviewer.
"""

from collections.abc import Sequence

from mcptrust.source.evaluation.machine import Machine
from mcptrust.source.evaluation.members import entries_of
from mcptrust.source.evaluation.taint import NO_CHECKS, Checks, Danger, Origin
from mcptrust.source.evaluation.text import possible_texts
from mcptrust.source.evaluation.values import (
    UNKNOWN,
    Either,
    Invocation,
    Items,
    Known,
    Record,
    Results,
    Symbol,
    Value,
    checks_of,
    derived,
    string,
    taints_of,
    verdict,
    walk,
)
from mcptrust.source.patterns import matches


def ruled_out(pattern: str) -> list[Danger]:
    """The uses for which a value is safe once this text or regular expression is gone from it."""
    return [
        danger for danger in Danger if matches("unlisted_characters", pattern) or matches(f"{danger}_syntax", pattern)
    ]


def pattern_of(value: Value) -> str | None:
    """The source of a regular expression, compiled or not."""
    if isinstance(value, Symbol) and (calls := value.calls()):
        value = calls[0].argument(0)
    return next(iter(possible_texts(value, "")), None)


def _confinement(machine: Machine, value: Value) -> Checks:
    """What a test of whether a path lies in a folder would prove."""
    checks = checks_of(value, [Danger.PATH])
    machine.attempted |= checks
    return checks


def _verdict(machine: Machine, if_true: Checks = NO_CHECKS, if_false: Checks = NO_CHECKS) -> Value:
    return verdict(machine.checks | if_true, machine.checks | if_false)


def equality(one: Value, other: Value) -> Checks:
    """Being equal to the server's own text makes a value safe; so does being equal to a cleaned copy of itself."""
    if isinstance(other, Known):
        return checks_of(one) if isinstance(other.value, str) else NO_CHECKS
    if not (checks_of(one) and checks_of(other)):
        return checks_of(one) | checks_of(other)
    taints = (taint for taint in taints_of(one, other) if taint.origin is Origin.ARGUMENT and taint.path)
    return frozenset((taint.path, danger) for taint in taints for danger in taint.safe)


def membership(machine: Machine, element: Value, container: Value) -> Value:
    if not isinstance(container, Record) and checks_of(container) and not checks_of(element):
        if (text := string(element)) is None or matches("base_folder", text):
            return _verdict(machine, if_true=_confinement(machine, container))
        return _verdict(machine, if_false=checks_of(container, ruled_out(text)))
    if isinstance(element, Known) and isinstance(container, Items | Record):
        held = container.values if isinstance(container, Items) else [key for key, _ in entries_of(container)]
        if any(isinstance(one, Known) and one.value == element.value for one in held):
            return Known(True, None, machine.checks)
        if held and isinstance(container, Items) and all(isinstance(one, Known) for one in held):
            return Known(False, None, machine.checks)
    is_cache = isinstance(container, Record) and not container.fields
    if is_cache or not checks_of(element):
        return _verdict(machine)
    denied = "".join(string(one) or "" for one in walk(container))
    is_denylist = bool(denied) and not any(character.isalnum() for character in denied)
    return _verdict(machine, checks_of(element), checks_of(element, ruled_out(denied) if is_denylist else ()))


def check(machine: Machine, meaning: str, call: Invocation) -> Value | None:
    """The result of a library call that the data file lists under `checks`."""
    first, second = call.argument(0), call.argument(1)
    whole = Items(list(call.args))
    match meaning:
        case "contains":
            return membership(machine, second, first)
        case "position":
            found = membership(machine, second, first)
            sides = found.options if isinstance(found, Either) else ()
            return Either(
                [Known(0 if s.value else -1, None, s.checks) for s in sides if isinstance(s, Known)] or [UNKNOWN]
            )
        case "prefix":
            return _prefix(machine, first, second)
        case "match" | "whole_match":
            return _match(machine, [*filter(None, [call.receiver]), *call.args], meaning == "whole_match")
        case "plain":
            return _verdict(machine, if_true=checks_of(whole))
        case "confined":
            return _verdict(machine, if_true=_confinement(machine, whole))
        case "parses" | "confines":
            machine.checks |= checks_of(whole) if meaning == "parses" else _confinement(machine, whole)
            return derived(whole)
        case "parses_with_error":
            return Results([UNKNOWN, Either([Known(None, None, checks_of(whole)), Known("error")])])
    return None


def by_name(machine: Machine, call: Invocation) -> Value | None:
    """A function that cannot be read is believed if it is named as a check."""
    name, checks = call.name or call.library, checks_of(Items(call.inputs))
    if checks and matches("validator_name", name):
        machine.checks |= checks
    return _verdict(machine, if_true=checks) if checks and matches("predicate_name", name) else None


def _prefix(machine: Machine, subject: Value, prefix: Value) -> Value:
    text = string(prefix)
    if isinstance(subject, Known) and isinstance(prefix, Known):
        return Known(str(subject.value).startswith(str(prefix.value)), None, machine.checks)
    if text is None or matches("base_folder", text):
        return _verdict(machine, if_true=_confinement(machine, subject))
    return _verdict(machine, if_false=_confinement(machine, subject) if text.startswith("..") else NO_CHECKS)


def _match(machine: Machine, operands: Sequence[Value], is_whole: bool) -> Value:
    subject = Items([one for one in operands if taints_of(one)])
    patterns = (pattern_of(one) for one in operands if not taints_of(one))
    pattern = next((text for text in patterns if text is not None), None)
    if pattern is None:
        return _verdict(machine, checks_of(subject), checks_of(subject))
    if is_whole or matches("anchored_pattern", pattern):
        return _verdict(machine, if_true=NO_CHECKS if matches("wildcard", pattern) else checks_of(subject))
    return _verdict(machine, if_false=checks_of(subject, ruled_out(pattern)))
