"""The difference between two versions of a config, with no secret of either."""

from collections.abc import Iterator
from itertools import zip_longest

from mcptrust.text.document import Document
from mcptrust.text.source_lines import RedactedLines


def diff(before: Document, after: Document) -> Iterator[str]:
    """Unified and unescaped. It has no context lines: a comment in one could hold a secret that nothing marks."""
    old = RedactedLines(before.text, before)
    new = RedactedLines(after.text, after, old)
    yield from (f"--- a/{before.path}", f"+++ b/{after.path}")
    for start, end, new_start, new_end in _hunks(before.text.split("\n"), after.text.split("\n")):
        yield f"@@ -{_lines(start, end)} +{_lines(new_start, new_end)} @@"
        yield from (f"-{old.line(number + 1)}" for number in range(start, end))
        yield from (f"+{new.line(number + 1)}" for number in range(new_start, new_end))


def _hunks(old: list[str], new: list[str]) -> Iterator[tuple[int, int, int, int]]:
    """Each run of differing lines ends at the nearest line that both have. difflib is quadratic on such alike lines."""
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


def _lines(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"
