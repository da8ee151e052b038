"""A file's own lines, with their secrets hidden."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from mcptrust.model.location import value_at
from mcptrust.text.document import Document, UnreadableError, decode
from mcptrust.text.secrets import Secret, entry_secrets, redact_line
from mcptrust.text.secrets.schemas import find_in_schemas
from mcptrust.text.secrets.shapes import find_shapes

_SHORTEST_REPEAT = 4
_LONGEST_QUOTED = 100_000
_WORD_START = re.compile(r"(?<![\w-])")
_WORD_END = re.compile(r"(?![\w-])")


class SourceLines:
    """Gives a line of any file of a tree. Each file is read on first use. A very long line is None."""

    def __init__(self, read: Callable[[str], bytes | None], documents: Mapping[str, Document]) -> None:
        self._read = read
        self._documents = documents
        self._files: dict[str, RedactedLines] = {}
        self._lines: dict[tuple[str, int], str | None] = {}

    def __call__(self, path: str, line: int) -> str | None:
        if path not in self._files:
            document = self._documents.get(path)
            self._files[path] = RedactedLines(document.text if document else self._text(path), document)
        if (path, line) not in self._lines:
            self._lines[path, line] = self._files[path].line(line, _LONGEST_QUOTED)
        return self._lines[path, line]

    def _text(self, path: str) -> str:
        with suppress(UnreadableError):
            return decode(path, self._read(path) or b"")
        return ""


class RedactedLines:
    """What gives a secret away can stand on another line, so the whole file is searched."""

    def __init__(self, text: str, document: Document | None = None, earlier: "RedactedLines | None" = None) -> None:
        """`document` is the text as parsed. The secrets of an `earlier` version stay hidden in this one."""
        secrets = [*entry_secrets(document.value), *find_in_schemas(document.value)] if document else []
        if document:
            text = _replaced(text, _values_without(secrets, document))
        text = _replaced(
            text, ((hit.start, hit.end, _mark(text[hit.start : hit.end], hit.kind)) for hit in find_shapes(text))
        )
        self._lines = text.split("\n")
        self._kinds: dict[str, str] = {one.text: one.kind for one in secrets if len(one.text) >= _SHORTEST_REPEAT}
        self._kinds |= earlier._kinds if earlier else {}
        self._lengths = sorted(set(map(len, self._kinds)), reverse=True)

    def line(self, number: int, limit: int | None = None) -> str | None:
        """From 1. None if there is no such line, or it is longer than the limit."""
        if not 0 < number <= len(self._lines) or (limit and len(self._lines[number - 1]) > limit):
            return None
        return redact_line(self._without_repeats(self._lines[number - 1]))

    def _without_repeats(self, line: str) -> str:
        """A secret can be repeated where nothing marks it, as in a comment."""
        found, done = [], 0
        for start in (match.start() for match in _WORD_START.finditer(line)) if self._kinds else ():
            ends = (start + length for length in self._lengths if start >= done)
            if end := next((end for end in ends if line[start:end] in self._kinds and _WORD_END.match(line, end)), 0):
                found.append((start, end, _mark("", self._kinds[line[start:end]])))
                done = end
        return _replaced(line, found)


def _values_without(secrets: Iterable[Secret], document: Document) -> list[tuple[int, int, str]]:
    """Each value without its secrets. It is hidden whole where escapes or folding change a secret's spelling."""
    values: dict[tuple[int, int], str] = {}
    for secret in sorted(secrets, key=lambda one: -len(one.text)):
        if (extent := document.extent(secret.pointer)) is None:
            continue
        written = document.text[extent[0] : extent[1]]
        is_plain = written.count(secret.text) >= str(value_at(document.value, secret.pointer)).count(secret.text)
        value = values.get(extent, written)
        part = secret.text if is_plain else value
        values[extent] = value.replace(part, _mark(part, secret.kind))
    return [(*extent, value) for extent, value in sorted(values.items())]


def _mark(secret: str, kind: str) -> str:
    """It takes as many lines as the secret."""
    return f"<redacted:{kind}>" + "\n" * secret.count("\n")


def _replaced(text: str, replacements: Iterable[tuple[int, int, str]]) -> str:
    pieces, done = [], 0
    for start, end, new in replacements:
        pieces += [text[done:start], new]
        done = end
    return "".join([*pieces, text[done:]])
