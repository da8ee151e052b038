"""JSON with comments and trailing commas, and JSON framed as server-sent events.

Whatever is not JSON is overwritten with spaces, so the standard parser does the work and offsets stay true.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial

from mcptrust.model.location import Json
from mcptrust.text.limits import MAX_DEPTH
from mcptrust.text.readers.tree import (
    TOO_DEEP,
    TOO_LONG_A_NUMBER,
    Extent,
    Place,
    ReadError,
    Tree,
    count_keys,
    distinct_keys,
    finite,
)

# An unclosed string or comment runs to the end, so that no pattern ever starts over.
_STRING = r'"(?:[^"\\]++|\\.?)*+"?'
# Some editors' parsers end a line comment at U+2028 and U+2029, so what follows one is read.
_COMMENT = r"//[^\n\u2028\u2029]*+[\u2028\u2029]?|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?"
_NEXT_COMMENT = rf"(?s)(?:[^\"/]++|{_STRING}|/(?![/*]))*+({_COMMENT}|\Z)"
_NEXT_TRAILING_COMMA = rf"(?s)(?:[^\",\[{{]++|{_STRING}|[\[{{](?:\s*+,)?|,(?!\s*+[\]}}]))*+(,|\Z)"
_NEXT_BRACKET = rf"(?s)(?:[^\"\[\]{{}}]++|{_STRING})*+([\[\]{{}}]|\Z)"
_NEXT_MEMBER = re.compile(r"[\s,:]*+(?![\]}])")
_SKIPPER = json.JSONDecoder()

_CAUSES = {
    "Expecting value": "expected a value",
    "Expecting property name": "expected a key in double quotes",
    "Expecting ','": "expected a comma or a closing bracket",
    "Expecting ':'": "expected a colon",
    "Extra data": "there is more text after the end of the value",
    "Unterminated string": "a string is not closed",
    "Invalid control character": "a string is not closed, or holds a raw tab or control character",
    "Invalid \\": "a backslash starts no valid escape (in a Windows path, write each one twice)",
}


def read(text: str) -> Tree:
    try:
        return _read_plain(text)
    except json.JSONDecodeError:
        plain = _blank(_blank(text, _NEXT_COMMENT), _NEXT_TRAILING_COMMA)
    if not plain.strip():
        return Tree(None, lambda: Place((0, 0)))
    try:
        return _read_plain(plain)
    except json.JSONDecodeError as error:
        end = len(plain.rstrip())
        if error.pos >= end:
            raise ReadError("invalid JSON: the file ends before its brackets are closed", end) from None
        cause = next((ours for theirs, ours in _CAUSES.items() if error.msg.startswith(theirs)), "unexpected text")
        raise ReadError(f"invalid JSON: {cause}", error.pos) from None


def read_events(text: str) -> Tree:
    """The JSON messages of an event stream, as one list. Other data, such as an endpoint's address, is left out."""
    lines = []
    separator, in_message = "[", False
    for line in text.split("\n"):
        if not line.startswith("data:"):
            in_message = in_message and bool(line)
            lines.append(" " * len(line))
        elif in_message:
            lines.append(" " * 5 + line[5:])
        elif line[5:].lstrip().startswith("{"):
            lines.append(separator.ljust(5) + line[5:])
            separator, in_message = ",", True
        else:
            lines.append(" " * len(line))
    return read("\n".join(lines) + ("]" if separator == "," else "[]"))


def _read_plain(text: str) -> Tree:
    shadowed: dict[int, list[str]] = {}

    def mapping(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
        result = dict(pairs)
        if len(result) < len(pairs):
            keys = distinct_keys([key for key, _ in pairs])
            result = {key: value for key, (_, value) in zip(keys, pairs, strict=True)}
            shadowed[id(result)] = [key for key, (written, _) in zip(keys, pairs, strict=True) if key != written]
        return result

    value, keys = _load(text, None)
    # Every key ends in `":` unless there is space before a colon, so equal counts prove that none was repeated.
    if keys != text.count('":') or re.search(r":(?<=\s:)", text):
        del value
        value, _ = _load(text, mapping)
    return Tree(value, partial(_root, text), partial(_children, text), shadowed)


def _load(text: str, mapping: Callable[[list[tuple[str, Json]]], Json] | None) -> tuple[Json, int]:
    """The value, and how many keys it has."""
    try:
        value = json.loads(text, object_pairs_hook=mapping, parse_float=finite, parse_constant=str)
        keys = count_keys(value)
    except json.JSONDecodeError:
        raise
    except RecursionError:
        keys = None
    except ValueError:
        raise ReadError(TOO_LONG_A_NUMBER) from None
    if keys is None:
        raise ReadError(TOO_DEEP, _first_too_deep(text))
    return value, keys


def _blank(text: str, pattern: str) -> str:
    """The text with spaces over the group of each match."""
    parts, kept = [], 0
    for match in re.finditer(pattern, text):
        start, end = match.span(1)
        if text.startswith("/*", start) and not text.endswith("*/", start + 2, end):
            raise ReadError("invalid JSON: a comment is not closed", start)
        parts += [text[kept:start], " " * (end - start)]
        kept = end
    return "".join(parts)


def _first_too_deep(text: str) -> int:
    depth = 0
    for bracket in re.finditer(_NEXT_BRACKET, text):
        depth += 1 if bracket[1] in ("[", "{") else -1
        if depth > MAX_DEPTH:
            return bracket.start(1)
    return 0


def _root(text: str) -> Place:
    return Place((len(text) - len(text.lstrip()), len(text.rstrip())))


def _children(text: str, place: Place) -> dict[str | int, Place]:
    """A container's members are looked at once, when the first of them is asked for."""
    if place.children is None:
        opener = text[place.value[0]]
        members = list(_members(text, place.value[0] + 1)) if opener in "[{" else []
        if opener == "{":
            keys = distinct_keys([_SKIPPER.raw_decode(text, start)[0] for start, _ in members[::2]])
            place.children = dict(zip(keys, map(Place, members[1::2], members[::2]), strict=True))
        else:
            place.children = dict(enumerate(map(Place, members)))
    return place.children


def _members(text: str, offset: int) -> Iterator[Extent]:
    while member := _NEXT_MEMBER.match(text, offset):
        offset = _SKIPPER.raw_decode(text, member.end())[1]
        yield member.end(), offset
