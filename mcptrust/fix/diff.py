"""The difference between two versions of a config, with no secret of either."""

from collections.abc import Iterator

from mcptrust.text.diff import hunks
from mcptrust.text.document import Document
from mcptrust.text.source_lines import RedactedLines


def diff(before: Document, after: Document) -> Iterator[str]:
    """Unified and unescaped. It has no context lines: a comment in one could hold a secret that nothing marks."""
    old = RedactedLines(before.text, before)
    new = RedactedLines(after.text, after, old)
    yield from (f"--- a/{before.path}", f"+++ b/{after.path}")
    for start, end, new_start, new_end in hunks(before.text.split("\n"), after.text.split("\n")):
        yield f"@@ -{_lines(start, end)} +{_lines(new_start, new_end)} @@"
        yield from (f"-{old.line(number + 1)}" for number in range(start, end))
        yield from (f"+{new.line(number + 1)}" for number in range(new_start, new_end))


def _lines(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"
