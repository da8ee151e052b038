"""How two values or texts differ."""

from collections.abc import Iterator
from itertools import zip_longest

from mcptrust.model.location import Json
from mcptrust.text.escape import as_text, shorten

_CONTEXT = 40
_SHORT = 280
_CONTEXT_LINES = 2
_MAX_LINE_PAIRS = 250_000


def excerpts(before: Json, after: Json, limit: int | None = _SHORT) -> tuple[str, str]:
    """Both values as text, cut down to where they differ. A missing one is empty."""
    old, new = ("" if value is None else as_text(value) for value in (before, after))
    if max(len(old), len(new)) <= (limit or _SHORT):
        return old, new
    same_start = _agreeing(old, new)
    same_end = _agreeing(old[same_start:][::-1], new[same_start:][::-1])
    start, tail = max(0, same_start - _CONTEXT), max(0, same_end - _CONTEXT)

    def cut(text: str) -> str:
        differing = "…" * bool(start) + text[start : len(text) - tail] + "…" * bool(tail)
        return shorten(differing, limit) if limit else differing

    return cut(old), cut(new)


def before_and_after(before: Json, after: Json, limit: int | None = _SHORT) -> str:
    old, new = excerpts(before, after, limit)
    if before is None or after is None:
        return f"added: {new}" if before is None else f"removed: {old}"
    return f"{old} → {new}"


def _agreeing(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def line_diff(before: str, after: str) -> list[str]:
    """A unified diff's lines, in which `@@ line N` stands for the unchanged ones that are left out."""
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in (before, after))
    lines, done = [], 0
    found = list(hunks(old, new))
    for (start, end, new_start, new_end), following in zip_longest(found, found[1:]):
        if (first := max(done, new_start - _CONTEXT_LINES)) > done:
            lines.append(f"@@ line {first + 1}")
        done = min(new_end + _CONTEXT_LINES, following[2] if following else len(new))
        parts = (
            (" ", new[first:new_start]),
            ("-", old[start:end]),
            ("+", new[new_start:new_end]),
            (" ", new[new_end:done]),
        )
        lines += [f"{sign}{line}".expandtabs(4) for sign, part in parts for line in part]
    return lines


def hunks(old: list[str], new: list[str]) -> Iterator[tuple[int, int, int, int]]:
    """Where each run of differing lines starts and ends, in the old lines and in the new."""
    if len(old) * len(new) <= _MAX_LINE_PAIRS:
        from difflib import SequenceMatcher

        steps = SequenceMatcher(None, old, new).get_opcodes()
        yield from (step[1:] for step in steps if step[0] != "equal")
        return
    # difflib is quadratic. In a long file, a run ends at the nearest line that both sides have.
    here = there = 0
    while here < len(old) or there < len(new):
        end, new_end = _next_shared(old, new, here, there)
        if (end, new_end) != (here, there):
            yield here, end, there, new_end
        here, there = end + 1, new_end + 1


def _next_shared(old: list[str], new: list[str], here: int, there: int) -> tuple[int, int]:
    seen_old: dict[str, int] = {}
    seen_new: dict[str, int] = {}
    for one, other in zip_longest(range(here, len(old)), range(there, len(new))):
        if one is not None:
            if old[one] in seen_new:
                return one, seen_new[old[one]]
            seen_old.setdefault(old[one], one)
        if other is not None:
            if new[other] in seen_old:
                return seen_old[new[other]], other
            seen_new.setdefault(new[other], other)
    return len(old), len(new)
