"""A report as a tree of whole entries, so that cutting it to a size never leaves Markdown half open."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

Entry: TypeAlias = "str | Group"

_LEFT_OUT = "\n_{} more did not fit here; the JSON report has everything._\n\n"
_SHARES = 8


@dataclass(frozen=True)
class Group:
    """Entries, most important first, between an opening and a closing that are never cut."""

    opening: str
    entries: Sequence[Entry]
    closing: str = "\n"

    @cached_property
    def text(self) -> str:
        return self.opening + "".join(map(_text, self.entries)) + self.closing


def folded(summary: str, entries: Sequence[Entry], opening: str = "") -> Group:
    """The summary is HTML, where a code span protects nothing: it must hold no scanned text."""
    return Group(f"<details><summary>{summary}</summary>\n\n{opening}", entries, "\n</details>\n\n")


def fit(entry: Entry, budget: int) -> str:
    """As much as fits in so many bytes; empty if nothing does."""
    if _size(entry) <= budget:
        return _text(entry)
    if isinstance(entry, str):
        return ""
    room = budget - _size(entry.opening + _LEFT_OUT.format(len(entry.entries)) + entry.closing)
    if room < 0:
        return ""
    kept = []
    for index, child in enumerate(entry.entries):
        # A flood in one group must not push the next ones out of sight.
        later = entry.entries[index + 1 : index + _SHARES] if isinstance(child, Group) else ()
        text = fit(child, room - sum(min(_size(one), room // _SHARES) for one in later))
        if not text:
            kept.append(_LEFT_OUT.format(len(entry.entries) - index))
            break
        kept.append(text)
        room -= _size(text)
    return entry.opening + "".join(kept) + entry.closing


def _text(entry: Entry) -> str:
    return entry if isinstance(entry, str) else entry.text


def _size(entry: Entry) -> int:
    return len(_text(entry).encode())
