"""MTC-UNI: characters that hide text from a reviewer, or show other text than the model reads."""

import json
import re
from collections.abc import Iterator

from mcptrust.catalogue import finding
from mcptrust.checks.fields import Field, is_identifier, items_of
from mcptrust.checks.settings import Settings
from mcptrust.checks.unicode.checks import MIXED_SCRIPTS, oddities
from mcptrust.checks.unicode.hidden import unusual_in
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Severity
from mcptrust.model.location import Json, strings
from mcptrust.model.target import Target
from mcptrust.text.secrets import redact

_serialise = json.JSONEncoder(check_circular=False, default=str).encode
_ESCAPED = re.compile(r"\\[ubfr]")
_COLOUR = r"\x1b\[(?:(?:[0-79]|[2-49][0-79]|10[0-7]|0[0-7]|[34]8;5;\d{1,3});?){0,8}[mK]"


def detect(target: Target, settings: Settings) -> Iterator[Finding]:
    for field in _fields(target):
        yield from _check(field, settings.invisible_char_threshold)


def inspect_text(text: str) -> list[Finding]:
    """Findings for free prose, such as a tool's result.

    Web pages are full of stray invisible characters, and commands print colours and progress lines. Only what carries
    a message or rewrites the screen counts.
    """
    text = (re.sub(_COLOUR, "", text) if "\x1b" in text else text).replace("\r", "\n").replace("\f", "\n")
    # An excerpt could cut a secret in two, and half of one is not recognised.
    return _hidden_in(redact(text)) if _hidden_in(text) else []


def _hidden_in(text: str) -> list[Finding]:
    found = _check(Field(text, "The text"), Settings().invisible_char_threshold)
    return [one for one in found if one.severity >= Severity.HIGH and one.rule != MIXED_SCRIPTS.id]


def _fields(target: Target) -> Iterator[Field]:
    name_place = target.location.at(on_key=isinstance(next(reversed(target.location.pointer), None), str))
    yield Field(target.name, "The server's name", name_place, is_name=is_identifier(target.name))
    if target.launch and _has_unusual(target.launch.entry):
        for pointer, text, on_key in strings(target.launch.entry):
            yield Field.of_entry(target, pointer, text, on_key)
    for item in items_of(target):
        if _has_unusual(item.raw):
            yield from (Field.of_item(item, *found) for found in strings(item.raw) if unusual_in(found[1]))


def _has_unusual(value: Json) -> bool:
    """A quick test that spares nearly all tools the walk: JSON escapes every control but DEL, and all beyond ASCII."""
    serialised = _serialise(value)
    return "\x7f" in serialised or bool(_ESCAPED.search(serialised))


def _check(field: Field, threshold: int) -> Iterator[Finding]:
    for odd in oddities(field.text, is_name=field.is_name, threshold=threshold):
        yield finding(
            odd.rule,
            f"{field.label} {odd.what}.",
            field.location,
            evidence=odd.evidence,
            basis=field.text,
            tool=field.tool,
            field=field.path,
            severity=odd.severity,
            confidence=odd.confidence,
        )
