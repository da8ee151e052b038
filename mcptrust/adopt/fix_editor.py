"""Changing single values of a JSON, TOML or YAML file, and no other byte of it.

An edit is a guess at the text. It is kept only if the file then parses to exactly the intended value.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from mcptrust.model.location import Json, Pointer
from mcptrust.text.document import Document, Syntax, UnreadableError, encoding_of, parse

_MAX_GUESSES = 8


class Splice(NamedTuple):
    """Offsets are those of `Document.text`, and new lines end in LF."""

    start: int
    end: int
    text: str


def value_at(value: Json, pointer: Pointer) -> Json:
    """None if the pointer leads nowhere."""
    try:
        for step in pointer:
            value = None if isinstance(value, str) else value[step]
    except (LookupError, TypeError):
        return None
    return value


def with_value(value: Json, pointer: Pointer, new: Json) -> Json:
    """A copy that has `new` at the pointer."""
    if not pointer:
        return new
    copy = value.copy()
    copy[pointer[0]] = with_value(value_at(value, pointer[:1]), pointer[1:], new)
    return copy


class Editor:
    def __init__(self, content: bytes, syntax: Syntax, document: Document) -> None:
        self.content = content
        self.syntax = syntax
        self.document = document

    @classmethod
    def open(cls, content: bytes, scanned: Document) -> "Editor | None":
        """None if the content is not what was scanned."""
        for syntax in Syntax:
            with suppress(UnreadableError):
                document = parse(scanned.path, content, syntax)
                if _same(document.value, scanned.value):
                    return cls(content, syntax, document)
        return None

    def replace(self, pointer: Pointer, start: int, end: int, new: str) -> bool:
        """Replace a stretch of the string at a pointer. False if that cannot be done safely."""
        old, extent = value_at(self.document.value, pointer), self.document.extent(pointer)
        if not isinstance(old, str) or extent is None:
            return False
        changed = old[:start] + new + old[end:]
        guesses = _guesses(self.document.text, extent, old[start:end], new, changed)
        return self.apply(
            ([guess] for guess in guesses), with_value(self.document.value, pointer, changed), (old, changed)
        )

    def apply(self, guesses: Iterable[Sequence[Splice]], intended: Json, echo: tuple[str, str] | None = None) -> bool:
        """Keep the first guess that gives the intended value. A YAML alias may `echo` a changed string elsewhere."""
        for splices in guesses:
            with suppress(UnreadableError, UnicodeError):
                content = self._spliced(splices)
                document = parse(self.document.path, content, self.syntax)
                if _same(document.value, intended, echo):
                    self.content, self.document = content, document
                    return True
        return False

    def _spliced(self, splices: Sequence[Splice]) -> bytes:
        encoding = encoding_of(self.content)
        raw = self.content.decode(encoding)
        line_end = re.search(r"\r\n?|\n", raw)
        places = [(_raw_offset(raw, start), _raw_offset(raw, end), text) for start, end, text in splices]
        for start, end, text in sorted(places, reverse=True):
            raw = raw[:start] + text.replace("\n", line_end[0] if line_end else "\n") + raw[end:]
        return raw.encode(encoding)


def _raw_offset(raw: str, offset: int) -> int:
    """From the parsed text, which has no byte-order mark and no CRLF, to the file's own."""
    offset += len(raw) - len(raw.lstrip("\ufeff"))
    for pair in re.finditer("\r\n", raw):
        if pair.start() >= offset:
            break
        offset += 1
    return offset


def _guesses(text: str, extent: tuple[int, int], old: str, new: str, whole: str) -> Iterator[Splice]:
    """The stretch where it is written plainly or escaped; failing that, the whole value in double quotes."""
    for spelling in dict.fromkeys((old, json.dumps(old, ensure_ascii=False)[1:-1])):
        matches = re.compile(re.escape(spelling)).finditer(text, *extent)
        yield from (Splice(*match.span(), new) for match, _ in zip(matches, range(_MAX_GUESSES), strict=False))
    # A value of several lines can have comments within it.
    if "\n" not in text[extent[0] : extent[1]]:
        yield Splice(*extent, json.dumps(whole, ensure_ascii=False))


def _same(found: Json, intended: Json, echo: tuple[str, str] | None = None) -> bool:
    if isinstance(found, dict) and isinstance(intended, dict):
        return found.keys() == intended.keys() and all(_same(found[key], intended[key], echo) for key in found)
    if isinstance(found, list) and isinstance(intended, list):
        return len(found) == len(intended) and all(_same(*pair, echo) for pair in zip(found, intended, strict=True))
    return repr(found) == repr(intended) or (intended, found) == echo
