"""Which tests count as checking an argument, and for which use.

The aim is to tell code that checks from code that does not. Whether a check is watertight is left to a reviewer.
"""

from collections.abc import Sequence

from mcptrust.source.evaluation.machine import Machine
from mcptrust.source.evaluation.members import entries_of
from mcptrust.source.evaluation.paths import HOME, WORKING_FOLDER
from mcptrust.source.evaluation.regexes import allowed_by, groups_of, pattern_of, ruled_out
from mcptrust.source.evaluation.taint import FIRST_WORD, NO_CHECKS, Checks, Danger, Doubt, Origin, WeakPrefix
from mcptrust.source.evaluation.values import (
    UNKNOWN,
    Either,
    Invocation,
    Items,
    Known,
    Match,
    Record,
    Results,
    Symbol,
    Text,
    Unknown,
    Value,
    checks_if_empty,
    checks_of,
    derived,
    options,
    part_of,
    string,
    taints_of,
    verdict,
    walk,
)
from mcptrust.source.patterns import matches
from mcptrust.source.syntax.code import Place


def _verdict(machine: Machine, if_true: Checks = NO_CHECKS, if_false: Checks = NO_CHECKS) -> Value:
    return verdict(machine.checks | if_true, machine.checks | if_false)


def _confinement(machine: Machine, value: Value) -> Checks:
    """What a test of whether a path lies in a folder would establish."""
    machine.attempt(value, Danger.PATH)
    return checks_of(value, [Danger.PATH])


def equality(one: Value, other: Value) -> Checks:
    """Being equal to the server's own text makes a value safe; so does being equal to a cleaned copy of itself."""
    if isinstance(other, Known):
        return checks_of(one) if isinstance(other.value, str) else checks_if_empty(one)
    if not (checks_of(one) and checks_of(other)):
        return checks_of(one) | checks_of(other)
    taints = (taint for taint in taints_of(one, other) if taint.origin is Origin.ARGUMENT and taint.path)
    return frozenset((taint.path, danger) for taint in taints for danger in taint.safe)


def membership(machine: Machine, element: Value, container: Value) -> Value:
    machine.note_constants(element)
    if not isinstance(container, Record) and checks_of(container) and not checks_of(element):
        machine.note_test(container)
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
    machine.attempt(element, Danger.HOST)
    denied = "".join(string(one) or "" for one in walk(container))
    is_denylist = bool(denied) and not any(character.isalnum() for character in denied)
    return _verdict(machine, checks_of(element), checks_of(element, ruled_out(denied) if is_denylist else ()))


def check(machine: Machine, meaning: str, call: Invocation) -> Value | None:
    """The result of a library call that the data file lists under `checks`."""
    first, second = call.argument(0), call.argument(1)
    whole = Items(list(call.args))
    if meaning != "type":
        machine.note_test(whole)
    match meaning:
        case "contains":
            return membership(machine, second, first)
        case "position":
            sides = [one for one in options(membership(machine, second, first)) if isinstance(one, Known)]
            return Either([Known(0 if one.value else -1, None, one.checks) for one in sides]) if sides[1:] else UNKNOWN
        case "prefix":
            return _prefix(machine, first, second, call.at)
        case "match" | "whole_match":
            return _match(machine, [*filter(None, [call.receiver]), *call.args], meaning == "whole_match")
        case "common_prefix":
            machine.attempt(whole, WeakPrefix(call.at))
            return UNKNOWN
        case "type":
            return _type(machine, first, second)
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
    if not checks:
        return None
    if matches("validator_name", name):
        machine.checks |= checks
    return _verdict(machine, if_true=checks) if matches("predicate_name", name) else None


def _type(machine: Machine, subject: Value, types: Value) -> Value:
    """Only text is dangerous, so a value is safe where it has turned out to be a number, or to be no text."""
    names = [one.name or one.library if isinstance(one, Symbol) else string(one) or "" for one in _listed(types)]
    if names and all(matches("scalar_type", name) for name in names):
        return _verdict(machine, if_true=checks_of(subject))
    if any(matches("text_type", name) for name in names):
        return _verdict(machine, if_false=NO_CHECKS if isinstance(subject, Record | Items) else checks_of(subject))
    texts: list[Value] = [one for one in options(subject) if isinstance(one, Unknown) and one.is_text]
    return _verdict(machine, if_true=checks_of(Items(texts)) if all(names) else NO_CHECKS)


def _listed(types: Value) -> Sequence[Value]:
    if isinstance(types, Symbol) and types.name == "Union" and types.call:
        return types.call.args
    return types.values if isinstance(types, Items) else [types]


def _prefix(machine: Machine, subject: Value, prefix: Value, at: Place) -> Value:
    if isinstance(subject, Known) and isinstance(prefix, Known):
        machine.note_constants(subject)
        return Known(str(subject.value).startswith(str(prefix.value)), None, machine.checks)
    text = string(prefix.values[0] if isinstance(prefix, Items) and prefix.values else prefix)
    machine.attempt(subject, Doubt.START_TESTED)
    if matches("allowlist_name", at.text):
        machine.attempt(subject, Doubt.START_ALLOWED)
    is_process_folder = isinstance(prefix, Known) and not prefix.at and text in (HOME, WORKING_FOLDER)
    if text is None or is_process_folder or matches("base_folder", text):
        machine.attempt(subject, Danger.HOST)
        if _ends_in_separator(prefix):
            return _verdict(machine, if_true=_confinement(machine, subject))
        machine.attempt(subject, WeakPrefix(at))
        return _verdict(machine)
    if text.startswith(".."):
        return _verdict(machine, if_false=_confinement(machine, subject))
    if matches("host_syntax", text) or matches("url_with_host", text):
        machine.attempt(subject, Danger.HOST)
    if text.startswith("-"):
        machine.attempt(subject, Danger.OPTION)
    is_word = matches("program_name", text)
    return _verdict(machine, if_true=checks_of(part_of(subject, FIRST_WORD)) if is_word else NO_CHECKS)


def _ends_in_separator(prefix: Value) -> bool:
    """On some branch: code that adds one where it is missing has thought of it."""
    for one in prefix.values if isinstance(prefix, Items) else options(prefix):
        if isinstance(one, Text) and _ends_in_separator(one.parts[-1]):
            return True
        if matches("separator", one.name if isinstance(one, Symbol) else string(one) or ""):
            return True
    return False


def _match(machine: Machine, operands: Sequence[Value], is_whole: bool) -> Value:
    subject = derived(*operands)
    patterns = (pattern_of(one) for one in operands if not taints_of(one))
    pattern = next((text for text in patterns if text is not None), None)
    if pattern is None:
        if_true = if_false = checks_of(subject)
    elif is_whole or matches("anchored_pattern", pattern):
        if_true, if_false = checks_of(subject, allowed_by(pattern)), NO_CHECKS
        for danger in set(Danger) - allowed_by(pattern) if if_true else ():
            machine.attempt(subject, danger)
    else:
        if_true, if_false = NO_CHECKS, checks_of(subject, ruled_out(pattern))
    if pattern and (matches("host_syntax", pattern) or matches("url_with_host", pattern)):
        machine.attempt(subject, Danger.HOST)
    if not subject.taints:
        return _verdict(machine)
    found = Match(True, None, machine.checks | if_true, groups_of(pattern, subject))
    return Either((found, Known(None, None, machine.checks | if_false)))
