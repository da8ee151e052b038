"""A source file's text, and places in it."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from mcptrust.model.location import Location, Span


@dataclass(frozen=True, eq=False)
class Code:
    path: str
    data: bytes
    """UTF-8, with LF line ends and no byte-order mark."""

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer(b"\n", self.data))]


class Place(NamedTuple):
    """A range of bytes."""

    code: Code
    start: int = 0
    end: int = 0

    @property
    def text(self) -> str:
        return self.code.data[self.start : self.end].decode(errors="replace")

    @property
    def line(self) -> int:
        return bisect_right(self.code.line_starts, self.start)

    @property
    def location(self) -> Location:
        """The part of it that is on its first line."""
        data, line = self.code.data, self.line
        line_end = data.find(b"\n", self.start, self.end)
        column = 1 + _utf16_length(data[self.code.line_starts[line - 1] : self.start])
        width = _utf16_length(data[self.start : self.end if line_end < 0 else line_end])
        return Location(self.code.path, span=Span(line, column, column + max(width, 1)))


def _utf16_length(data: bytes) -> int:
    return len(data) if data.isascii() else len(data.decode(errors="replace").encode("utf-16-le")) // 2
