"""GitHub's `primaryLocationLineHash`, by which code scanning follows an alert as lines move."""

import struct
from collections import Counter

from mcptrust.inputs.files import FileSource
from mcptrust.text.document import UnreadableError

_WINDOW = struct.Struct("<100H")


class LineHashes:
    """A line's hash covers the next 100 UTF-16 units that are not blanks, and counts equal ones above it."""

    def __init__(self, files: FileSource) -> None:
        self._files = files
        self._lines: dict[str, tuple[bytes, list[tuple[int, int]]]] = {}

    def __call__(self, path: str, line: int) -> str | None:
        """None if the tree has no such file or line."""
        if path not in self._lines:
            self._lines[path] = self._index(path)
        units, lines = self._lines[path]
        if not 1 <= line <= len(lines):
            return None
        start, count = lines[line - 1]
        value = 0
        for unit in _WINDOW.unpack_from(units, start):
            value = (value * 37 + unit) % 2**64
        return f"{value:x}:{count}"

    def _index(self, path: str) -> tuple[bytes, list[tuple[int, int]]]:
        try:
            content = self._files.read(path)
        except UnreadableError:
            content = b""
        if content is None:
            return b"", []
        text = content.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")
        text = text.replace(" ", "").replace("\t", "")
        units = (text + "\uffff").encode("utf-16-le") + bytes(_WINDOW.size)
        seen: Counter[int] = Counter()
        lines, start = [], 0
        for line in text.split("\n"):
            window = hash(units[start : start + _WINDOW.size])
            seen[window] += 1
            lines.append((start, seen[window]))
            start += len(line.encode("utf-16-le")) + 2
        return units, lines
