"""The fenced code blocks and code spans of Markdown, found in linear time."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_FENCE = re.compile(r"([`~](?:(?<=`)`{2,}+|(?<=~)~{2,}+))([^\n`]*+)(?![^\n])")
_BEFORE_FENCE = re.compile(r"[ \t>]*+(?:(?:[-*+]|\d++\.)[ \t]++)?")
CODE_SPAN = re.compile(r"(?<!`)`{1,2}+([^`\n]++)`{1,2}+")


class Block(NamedTuple):
    """A fenced block without its fences, or the prose between two."""

    text: str
    line: int
    """Counted from 0."""
    start: int
    language: str | None = None
    """None for prose, and empty for a fence that names none."""


def blocks(text: str) -> Iterator[Block]:
    start, line, opening = 0, 0, None
    for fence in _FENCE.finditer(text) if "```" in text or "~~~" in text else ():
        line_start = text.rfind("\n", 0, fence.start()) + 1
        if not _BEFORE_FENCE.fullmatch(text, line_start, fence.start()):
            continue
        if opening and (fence[2].strip() or not fence[1].startswith(opening[1])):
            continue
        yield Block(text[start:line_start], line, start, _language(opening))
        line += text.count("\n", start, fence.end()) + 1
        start, opening = fence.end() + 1, None if opening else fence
    yield Block(text[start:], line, start, _language(opening))


def _language(opening: re.Match[str] | None) -> str | None:
    return next(iter(opening[2].lower().split()), "") if opening else None
