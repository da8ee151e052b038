"""A before and after as one line: struck-out and underlined words among a little of what stayed."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from mcptrust.model.location import Json
from mcptrust.reports.markdown.inline import code
from mcptrust.text.escape import as_text, plural

_WORD = re.compile(r"\S+\s*|\s+")
_CONTEXT = 6
_MAX_WORDS = 500
"""Matching is quadratic. A longer stretch of differences is shown as replaced whole."""
_MAX_PIECES = 24
_PIECE_LIMIT = 1200
_LINE_LIMIT = 3000


def word_diff(before: Json, after: Json) -> str:
    old, new = (_WORD.findall(as_text(value)) for value in (before, after))
    pieces, length = [], 0
    differences = list(_pieces(old, new))
    for number, piece in enumerate(differences):
        if number >= _MAX_PIECES or length > _LINE_LIMIT:
            pieces.append(f"… and {plural(len(differences) - number, 'more passage')}")
            break
        pieces.append(piece)
        length += len(piece)
    return " ".join(pieces)


def removed(text: str) -> str:
    return f"<del>{code(text, _PIECE_LIMIT // 4)}</del>"


def added(text: str) -> str:
    return f"<ins><b>{code(text, _PIECE_LIMIT)}</b></ins>"


def _pieces(old: list[str], new: list[str]) -> Iterator[str]:
    # Words match whatever follows them, unless white space is all that changed.
    keys = [[word.strip() for word in words] for words in (old, new)]
    steps = _steps(*(keys if keys[0] != keys[1] else (old, new)))
    for index, (same, was, now) in enumerate(steps):
        if not same:
            yield from (mark("".join(words)) for mark, words in ((removed, old[was]), (added, new[now])) if words)
            continue
        words = new[now]
        head, tail = _CONTEXT * (index > 0), _CONTEXT * (index < len(steps) - 1)
        if len(words) > head + tail + 2:
            words = [*words[:head], "… ", *words[len(words) - tail :]]
        yield code("".join(words))


def _steps(old: list[str], new: list[str]) -> list[tuple[bool, slice, slice]]:
    start = _same_start(old, new)
    end = _same_start(old[start:][::-1], new[start:][::-1])
    was, now = slice(start, len(old) - end), slice(start, len(new) - end)
    middle = [(False, was, now)]
    if max(len(old[was]), len(new[now])) <= _MAX_WORDS:
        matcher = SequenceMatcher(None, old[was], new[now], autojunk=False)
        # A rewritten passage reads better whole than around the few words that it happens to share.
        if matcher.ratio() > 0.5:
            middle = [
                (tag == "equal", slice(start + a, start + b), slice(start + c, start + d))
                for tag, a, b, c, d in matcher.get_opcodes()
            ]
    same_start = [(True, slice(start), slice(start))] * bool(start)
    return same_start + middle + [(True, slice(was.stop, None), slice(now.stop, None))] * bool(end)


def _same_start(old: list[str], new: list[str]) -> int:
    differing = (index for index, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))
