"""Where something is: symbolically while scanning, by line and column once reported."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

Json: TypeAlias = Any
"""A parsed value: None, bool, int, float, str, list, or dict with string keys."""

Pointer: TypeAlias = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of one line. Lines and columns start at 1, columns count UTF-16 units, the end is exclusive."""

    line: int = 1
    column: int = 1
    end_column: int = 2


@dataclass(frozen=True, slots=True)
class Location:
    """A file and a pointer into it. The path is empty for what came from no file, such as a live listing."""

    path: str = ""
    pointer: Pointer = ()
    on_key: bool = False
    span: Span | None = None
    """Known at once for source code and parse errors; otherwise filled in for the report."""

    def at(self, *steps: str | int, on_key: bool = False) -> "Location":
        return Location(self.path, self.pointer + steps, on_key, self.span)

    @property
    def line(self) -> int | None:
        return self.span.line if self.span else None

    def __str__(self) -> str:
        return f"{self.path}:{self.span.line}:{self.span.column}" if self.span else self.path


def dotted(pointer: Pointer) -> str:
    """A pointer as reports, waivers and policies write it: `inputSchema.properties.path.description`."""
    return ".".join(map(str, pointer))


def value_at(value: Json, pointer: Pointer) -> Json:
    """None if the pointer leads nowhere."""
    try:
        for step in pointer:
            value = None if isinstance(value, str) else value[step]
    except (LookupError, TypeError):
        return None
    return value


def strings(value: Json, pointer: Pointer = ()) -> Iterator[tuple[Pointer, str, bool]]:
    """Every key and string at any depth, as (pointer, text, is a key), in document order."""
    pending: list[tuple[Pointer, Json]] = [(pointer, value)]
    while pending:
        here, node = pending.pop()
        if len(here) > len(pointer) and isinstance(here[-1], str):
            yield here, here[-1], True
        if isinstance(node, str):
            yield here, node, False
        elif isinstance(node, dict):
            pending.extend([((*here, key), child) for key, child in reversed(node.items())])
        elif isinstance(node, list):
            pending.extend([((*here, index), node[index]) for index in reversed(range(len(node)))])
