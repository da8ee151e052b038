"""Which tests count as checking an argument, and for which use.

The aim is to tell code that checks from code that does not. Whether a check is watertight is left to a reviewer.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from mcptrust.source.evaluation.marks import NO_PROOFS, Danger, Origin, Proofs
from mcptrust.source.evaluation.members import entries_of
from mcptrust.source.evaluation.text import readings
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
    derived,
    marks_of,
    string,
    verdict,
    walk,
)
from mcptrust.source.words import matches

if TYPE_CHECKING:
    from mcptrust.source.evaluation.machine import Machine


def ruled_out(pattern: str) -> list[Danger]:
    """The uses for which a value is safe once this text or regular expression is gone from it."""
    return [
        danger for danger in Danger if matches("unlisted_characters", pattern) or matches(f"{danger}_syntax", pattern)
    ]


def pattern_of(value: Value) -> str | None:
    """The source of a regular expression, compiled or not."""
    if isinstance(value, Symbol) and (calls := value.calls()):
        value = calls[0].argument(0)
    return next(iter(readings(value, "")), None)


class Guards:
    def __init__(self, machine: "Machine") -> None:
        self._machine = machine

    def proofs(self, value: Value, dangers: Iterable[Danger] = Danger) -> Proofs:
        paths = [mark.path for mark in marks_of(value) if mark.origin is Origin.ARGUMENT and mark.path]
        return frozenset((path, danger) for danger in dangers for path in paths) if paths else NO_PROOFS

    def _fence(self, value: Value) -> Proofs:
        """What a test of whether a path lies in a folder would prove."""
        proofs = self.proofs(value, [Danger.PATH])
        self._machine.fenced |= proofs
        return proofs

    def _verdict(self, if_true: Proofs = NO_PROOFS, if_false: Proofs = NO_PROOFS) -> Value:
        return verdict(self._machine.proofs | if_true, self._machine.proofs | if_false)

    def equality(self, one: Value, other: Value) -> Proofs:
        """Being equal to the server's own text makes a value safe; so does being equal to a cleaned copy of itself."""
        if isinstance(other, Known):
            return self.proofs(one) if isinstance(other.value, str) else NO_PROOFS
        if not (self.proofs(one) and self.proofs(other)):
            return self.proofs(one) | self.proofs(other)
        marks = (mark for mark in marks_of(one, other) if mark.origin is Origin.ARGUMENT and mark.path)
        return frozenset((mark.path, danger) for mark in marks for danger in mark.safe)

    def membership(self, element: Value, container: Value) -> Value:
        if not isinstance(container, Record) and self.proofs(container) and not self.proofs(element):
            if (text := string(element)) is None or matches("base_folder", text):
                return self._verdict(if_true=self._fence(container))
            return self._verdict(if_false=self.proofs(container, ruled_out(text)))
        if isinstance(element, Known) and isinstance(container, Items | Record):
            held = container.values if isinstance(container, Items) else [key for key, _ in entries_of(container)]
            if any(isinstance(one, Known) and one.value == element.value for one in held):
                return Known(True, None, self._machine.proofs)
            if held and isinstance(container, Items) and all(isinstance(one, Known) for one in held):
                return Known(False, None, self._machine.proofs)
        is_cache = isinstance(container, Record) and not container.fields
        if is_cache or not self.proofs(element):
            return self._verdict()
        denied = "".join(string(one) or "" for one in walk(container))
        is_denylist = bool(denied) and not any(character.isalnum() for character in denied)
        return self._verdict(self.proofs(element), self.proofs(element, ruled_out(denied) if is_denylist else ()))

    def check(self, meaning: str, call: Invocation) -> Value | None:
        """The result of a library call that the data file lists under `checks`."""
        first, second = call.argument(0), call.argument(1)
        whole = Items(list(call.args))
        match meaning:
            case "contains":
                return self.membership(second, first)
            case "position":
                found = self.membership(second, first)
                sides = found.options if isinstance(found, Either) else ()
                return Either(
                    [Known(0 if s.value else -1, None, s.proofs) for s in sides if isinstance(s, Known)] or [UNKNOWN]
                )
            case "prefix":
                return self._prefix(first, second)
            case "match" | "whole_match":
                return self._match([*filter(None, [call.receiver]), *call.args], meaning == "whole_match")
            case "plain":
                return self._verdict(if_true=self.proofs(whole))
            case "confined":
                return self._verdict(if_true=self._fence(whole))
            case "parses" | "confines":
                self._machine.proofs |= self.proofs(whole) if meaning == "parses" else self._fence(whole)
                return derived(whole)
            case "parses_with_error":
                return Results([UNKNOWN, Either([Known(None, None, self.proofs(whole)), Known("error")])])
        return None

    def by_name(self, call: Invocation) -> Value | None:
        """A function that cannot be read is believed if it is named as a check."""
        name, proofs = call.name or call.library, self.proofs(Items(call.inputs))
        if proofs and matches("validator_name", name):
            self._machine.proofs |= proofs
        return self._verdict(if_true=proofs) if proofs and matches("predicate_name", name) else None

    def _prefix(self, subject: Value, prefix: Value) -> Value:
        text = string(prefix)
        if isinstance(subject, Known) and isinstance(prefix, Known):
            return Known(str(subject.value).startswith(str(prefix.value)), None, self._machine.proofs)
        if text is None or matches("base_folder", text):
            return self._verdict(if_true=self._fence(subject))
        return self._verdict(if_false=self._fence(subject) if text.startswith("..") else NO_PROOFS)

    def _match(self, operands: Sequence[Value], is_whole: bool) -> Value:
        subject = Items([one for one in operands if marks_of(one)])
        patterns = (pattern_of(one) for one in operands if not marks_of(one))
        pattern = next((text for text in patterns if text is not None), None)
        if pattern is None:
            return self._verdict(self.proofs(subject), self.proofs(subject))
        if is_whole or matches("anchored_pattern", pattern):
            return self._verdict(if_true=NO_PROOFS if matches("wildcard", pattern) else self.proofs(subject))
        return self._verdict(if_false=self.proofs(subject, ruled_out(pattern)))
