"""The difference between two versions of a config, with no secret of either."""

import re
from collections.abc import Iterator
from itertools import zip_longest

from mcptrust.fix.editor import value_at
from mcptrust.text.document import Document
from mcptrust.text.secrets import entry_secrets, redact_line

_SHORTEST_ECHO = 4
_WORD_START = re.compile(r"(?<![\w-])")
_WORD_END = re.compile(r"(?![\w-])")


def diff(before: Document, after: Document) -> Iterator[str]:
    """Unified and unescaped. It has no context lines: a comment in one could hold a secret that nothing marks."""
    old, new = before.text.split("\n"), after.text.split("\n")
    shown_old, shown_new = _blanked(before), _blanked(after)
    known = {secret.text: secret.kind for secret in entry_secrets(before.value) if len(secret.text) >= _SHORTEST_ECHO}

    lengths = sorted(set(map(len, known)), reverse=True)

    def safe(line: str) -> str:
        """A secret can be repeated where nothing marks it, as in a comment."""
        pieces, done = [], 0
        for start in (match.start() for match in _WORD_START.finditer(line)):
            ends = (start + length for length in lengths if start >= done)
            end = next((end for end in ends if line[start:end] in known and _WORD_END.match(line, end)), None)
            if end:
                pieces += [line[done:start], f"<redacted:{known[line[start:end]]}>"]
                done = end
        return redact_line("".join([*pieces, line[done:]]))

    yield from (f"--- a/{before.path}", f"+++ b/{after.path}")
    for start, end, new_start, new_end in _hunks(old, new):
        yield f"@@ -{_lines(start, end)} +{_lines(new_start, new_end)} @@"
        yield from (f"-{safe(line)}" for line in shown_old[start:end])
        yield from (f"+{safe(line)}" for line in shown_new[new_start:new_end])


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


def _blanked(document: Document) -> list[str]:
    """Its lines, with each secret's place blanked; the whole value's, where escapes or folding change its spelling."""
    tokens: dict[tuple[int, int], str] = {}
    for secret in sorted(entry_secrets(document.value), key=lambda one: -len(one.text)):
        if (extent := document.extent(secret.pointer)) is None:
            continue
        written = document.text[extent[0] : extent[1]]
        mark = f"<redacted:{secret.kind}>"
        is_plain = written.count(secret.text) >= str(value_at(document.value, secret.pointer)).count(secret.text)
        token = tokens.get(extent, written)
        part = secret.text if is_plain else token
        tokens[extent] = token.replace(part, mark + "\n" * part.count("\n"))
    pieces, done = [], 0
    for (start, end), token in sorted(tokens.items()):
        pieces += [document.text[done:start], token]
        done = end
    return "".join([*pieces, document.text[done:]]).split("\n")
