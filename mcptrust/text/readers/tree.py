"""What the readers share: plain values, the places where they were written, and the fate of repeated keys."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from mcptrust.model.location import Json, Pointer
from mcptrust.text.limits import MAX_DEPTH

Extent: TypeAlias = tuple[int, int]
"""Start and end, as offsets into the text."""

TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
TOO_LONG_A_NUMBER = "it holds a number with too many digits"

_SHADOWED = re.compile(r" \(duplicate \d+\)\Z")


class ReadError(Exception):
    """Why reading stopped, and at which offset. The cause never quotes the text, which may be a secret."""

    def __init__(self, cause: str, offset: int = 0) -> None:
        super().__init__(cause)
        self.cause = cause
        self.offset = offset


@dataclass(slots=True)
class Place:
    """Where a value and its key were written."""

    value: Extent
    key: Extent | None = None
    children: dict[str | int, "Place"] | None = None


@dataclass(frozen=True, slots=True)
class Tree:
    value: Json
    root: Callable[[], Place]
    """Called once, and only if a position is wanted."""
    children: Callable[[Place], Mapping[str | int, Place]] = lambda place: place.children or {}
    shadowed: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """By the `id` of a mapping, its keys that `distinct_keys` renamed."""

    def duplicates(self) -> tuple[Pointer, ...]:
        found: list[Pointer] = []
        unreported = dict(self.shadowed)

        def visit(node: Json, pointer: Pointer) -> None:
            found.extend((*pointer, key) for key in unreported.pop(id(node), ()))
            for step, child in node.items() if isinstance(node, dict) else enumerate(node):
                if unreported and isinstance(child, dict | list):
                    visit(child, (*pointer, step))

        if unreported:
            visit(self.value, ())
        return tuple(found)


def distinct_keys(keys: Sequence[str]) -> list[str]:
    """The keys, with all but the last of each repeated one renamed, since the last is what most clients use."""
    last = {key: index for index, key in enumerate(keys)}
    seen: Counter[str] = Counter()
    distinct = list(keys)
    for index, key in enumerate(keys):
        while last.get(distinct[index], index) != index:
            seen[key] += 1
            distinct[index] = f"{key} (duplicate {seen[key]})"
    return distinct


def written_key(key: str) -> str:
    """A key as the file has it: the inverse of `distinct_keys`."""
    return _SHADOWED.sub("", key) if key.endswith(")") else key


def finite(number: str) -> float | str:
    """A float, or its text where JSON has no such number."""
    value = float(number)
    return value if math.isfinite(value) else number


def count_keys(value: Json) -> int | None:
    """The keys at every depth; None for a value that is nested too deep."""
    keys = 0
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        members: list[Json] = []
        is_last = True
        for node in level:
            if type(node) is dict:
                keys += len(node)
                members += node.values()
            elif type(node) is list:
                members += node
            else:
                continue
            is_last = False
        if is_last:
            return keys
        level = members
    return None
