"""Changing single values of a JSON, TOML or YAML file, and no other byte of it.

An edit is a guess at the text. It is kept only if the file then parses to exactly the intended value. Edits to
different servers are tried together, so that the file is not parsed again for each.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias, TypeVar

from mcptrust.model.location import Json, Pointer, value_at
from mcptrust.text.document import Document, Syntax, UnreadableError, encoding_of, parse

T = TypeVar("T")

_MAX_GUESSES = 8


class Splice(NamedTuple):
    """Offsets are those of `Document.text`, and new lines end in LF."""

    start: int
    end: int
    text: str


class Edit(NamedTuple):
    """The value that a pointer is to have, and guesses at the text that gives it, the likeliest first."""

    pointer: Pointer
    value: Json
    guesses: Sequence[Sequence[Splice]]


Editing: TypeAlias = Generator[Edit, bool, T]
"""Work on one server. It yields an edit at a time, and is told whether that was made."""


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

    def replacement(self, pointer: Pointer, start: int, end: int, new: str) -> Edit:
        """The edit that replaces a stretch of the string at a pointer."""
        old, extent = value_at(self.document.value, pointer), self.document.extent(pointer)
        if not isinstance(old, str) or extent is None:
            return Edit(pointer, old, ())
        text, changed = self.document.text, old[:start] + new + old[end:]
        parent = self.document.extent(pointer[:-1])
        # Inside YAML's brackets, a value with no quotes ends at the first of these characters.
        needs_quotes = parent and text[parent[0]] in "[{" and text[extent[0]] not in "\"'" and set(new) & set("[]{},")
        guesses = [] if needs_quotes else list(_occurrences(text, extent, old[start:end], new))
        # A value of several lines can have comments within it.
        if "\n" not in text[extent[0] : extent[1]]:
            guesses.append(Splice(*extent, json.dumps(changed, ensure_ascii=False)))
        likeliest = old.count(old[start:end], 0, start)
        return Edit(pointer, changed, [[guess] for guess in guesses[likeliest:] + guesses[:likeliest]][:_MAX_GUESSES])

    def run(self, tasks: Iterable[Editing[None]]) -> None:
        """In rounds, each with the next edit of every task."""
        waiting = [(task, edit) for task in tasks if (edit := next(task, None))]
        while waiting:
            made = self._make([edit for _, edit in waiting])
            answered, waiting = waiting, []
            for task, edit in answered:
                with suppress(StopIteration):
                    waiting.append((task, task.send(edit.pointer in made)))

    def _make(self, edits: list[Edit]) -> set[Pointer]:
        """Make those that can be made safely, and give their pointers."""
        edits = [edit for edit in edits if edit.guesses]
        if not (result := self._tried(edits)):
            edits = self._sound(edits)
            result = self._tried(edits)
        if not result:
            return set()
        self.content, self.document = result
        return {edit.pointer for edit in edits}

    def _sound(self, edits: list[Edit]) -> list[Edit]:
        """Those with a guess that works, with that guess first. A set that fails together is halved."""
        if self._tried(edits):
            return edits
        if len(edits) > 1:
            return self._sound(edits[: len(edits) // 2]) + self._sound(edits[len(edits) // 2 :])
        return self._sound([edit._replace(guesses=edit.guesses[1:]) for edit in edits if edit.guesses[1:]])

    def _tried(self, edits: Sequence[Edit]) -> tuple[bytes, Document] | None:
        """The file with the first guess of each edit, if that gives the intended value."""
        if not edits:
            return self.content, self.document
        intended = _copy(self.document.value)
        echoes = set()
        for pointer, value, _ in edits:
            if isinstance(value, str):
                echoes.add((value_at(self.document.value, pointer), value))
            value_at(intended, pointer[:-1])[pointer[-1]] = value
        with suppress(UnreadableError, UnicodeError):
            content = _spliced(self.content, {splice for edit in edits for splice in edit.guesses[0]})
            document = parse(self.document.path, content, self.syntax)
            if _same(document.value, intended, echoes):
                return content, document
        return None


def _spliced(content: bytes, splices: Iterable[Splice]) -> bytes:
    encoding = encoding_of(content)
    raw = content.decode(encoding)
    line_end = re.search(r"\r\n?|\n", raw)
    # The parsed text has no byte-order mark, and one character for each CRLF.
    mark = len(raw) - len(raw.lstrip("\ufeff"))
    pairs = [pair.start() - mark - count for count, pair in enumerate(re.finditer("\r\n", raw))]
    pieces, done = [], 0
    for splice in sorted(splices):
        start, end = (offset + mark + bisect_left(pairs, offset) for offset in (splice.start, splice.end))
        pieces += [raw[done:start], splice.text.replace("\n", line_end[0] if line_end else "\n")]
        done = end
    return "".join([*pieces, raw[done:]]).encode(encoding)


def _occurrences(text: str, extent: tuple[int, int], old: str, new: str) -> Iterator[Splice]:
    """Each place where the stretch is written, plainly or escaped."""
    for spelling in dict.fromkeys((old, json.dumps(old, ensure_ascii=False)[1:-1])):
        start = extent[0]
        while (start := text.find(spelling, start, extent[1])) >= 0:
            yield Splice(start, start + len(spelling), new)
            start += len(spelling) or 1


def _copy(value: Json) -> Json:
    """Unlike `deepcopy`, it gives each use of a YAML alias a value of its own."""
    if isinstance(value, dict):
        return {key: _copy(child) for key, child in value.items()}
    return [_copy(child) for child in value] if isinstance(value, list) else value


def _same(found: Json, intended: Json, echoes: Collection[tuple[str, str]] = ()) -> bool:
    """A YAML alias may repeat a changed string elsewhere: `echoes` are the strings before and after."""
    if isinstance(found, dict) and isinstance(intended, dict):
        return found.keys() == intended.keys() and all(_same(found[key], intended[key], echoes) for key in found)
    if isinstance(found, list) and isinstance(intended, list):
        return len(found) == len(intended) and all(_same(*pair, echoes) for pair in zip(found, intended, strict=True))
    is_text = isinstance(found, str) and isinstance(intended, str)
    return repr(found) == repr(intended) or (is_text and (intended, found) in echoes)
