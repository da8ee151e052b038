"""A before and after as one line: struck-out and underlined words among a little of what stayed."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from mcptrust.model.location import Json
from mcptrust.reports.markdown.inline import spans
from mcptrust.text.escape import as_text, visible

_WORD = re.compile(r"\S+\s*|\s+")
_CONTEXT = 6
_MAX_WORDS = 500
"""Matching is quadratic. A longer stretch of differences is shown as replaced whole."""


def word_diff(before: Json, after: Json) -> list[str]:
    """The pieces of a line. Only words that stayed are left out."""
    return list(_pieces(*(_WORD.findall(as_text(value)) for value in (before, after))))


def removed(text: str) -> list[str]:
    return [f"<del>{span}</del>" for span in spans(text)]


def added(text: str) -> list[str]:
    return [f"<ins><b>{span}</b></ins>" for span in spans(text)]


def _pieces(old: list[str], new: list[str]) -> Iterator[str]:
    # Words match whatever follows them, unless white space is all that changed.
    keys = [[word.strip() for word in words] for words in (old, new)]
    steps = _steps(*(keys if keys[0] != keys[1] else (old, new)))
    if keys[0] == keys[1]:
        old, new = ([visible(word) for word in words] for words in (old, new))
    for index, (same, was, now) in enumerate(steps):
        if not same:
            yield from removed("".join(old[was])) if old[was] else ()
            yield from added("".join(new[now])) if new[now] else ()
            continue
        words = new[now]
        head, tail = _CONTEXT * (index > 0), _CONTEXT * (index < len(steps) - 1)
        if len(words) > head + tail + 2:
            words = [*words[:head], "… ", *words[len(words) - tail :]]
        yield from spans("".join(words))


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
