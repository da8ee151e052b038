"""A report as a tree of whole entries, so that cutting it to a size never leaves Markdown half open."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

Entry: TypeAlias = "str | Group | Line"

_MORE_ENTRIES = "\n_{} more did not fit here._\n\n"
_REST_OF_LINE = " _… the rest did not fit here._\n"
_LEAST_SHARE = 4000
"""In bytes. Rather than give each of many entries less than this, the later ones are left out."""


@dataclass(frozen=True)
class Line:
    """One line, which may be cut after any of its pieces."""

    pieces: Sequence[str]

    @cached_property
    def text(self) -> str:
        return " ".join(self.pieces) + "\n"


@dataclass(frozen=True)
class Group:
    """Entries, most important first, between an opening and a closing that are never cut."""

    opening: str
    entries: Sequence[Entry]
    closing: str = "\n"
    label: str = ""
    """What to call it, in Markdown, if it is cut. Without one, the groups inside or around it are named."""

    @cached_property
    def text(self) -> str:
        return self.opening + "".join(map(_text, self.entries)) + self.closing


def section(title: str, entries: Sequence[Entry], closing: str = "") -> Group:
    return Group(f"### {title}\n\n", entries, closing, f'"{title}"')


def folded(summary: str, entries: Sequence[Entry], opening: str = "", label: str = "") -> Group:
    """The summary is HTML, where a code span protects nothing: it must hold no scanned text."""
    return Group(f"<details><summary>{summary}</summary>\n\n{opening}", entries, "\n</details>\n\n", label)


def fit(entry: Entry, budget: int) -> tuple[str, list[str]]:
    """As much as fits in so many bytes (empty if nothing does), and the labels of the groups that were cut."""
    if size(entry) <= budget:
        return _text(entry), []
    if isinstance(entry, str):
        return "", []
    if isinstance(entry, Line):
        return _fit_line(entry, budget), []
    own_label = [entry.label] if entry.label else []
    room = budget - size(entry.opening + _MORE_ENTRIES.format(len(entry.entries)) + entry.closing)
    if room < 0:
        return "", own_label or _labels(entry)
    share = max(_equal_share(entry.entries, room), _LEAST_SHARE)
    kept, labels = [], []
    for child in entry.entries:
        text, cut = fit(child, min(share, room))
        labels += cut
        if text:
            kept.append(text)
            room -= size(text)
        elif room < share:
            # What is left would only admit a scatter of short entries.
            room = 0
    if left_out := len(entry.entries) - len(kept):
        kept.append(_MORE_ENTRIES.format(left_out))
    return entry.opening + "".join(kept) + entry.closing, labels or own_label


def size(entry: Entry) -> int:
    return len(_text(entry).encode())


def _equal_share(entries: Sequence[Entry], room: int) -> int:
    """The most that each entry may take for all to fit, so that a flood in one pushes no other out of sight."""
    for index, needed in enumerate(sorted(map(size, entries))):
        if needed > (share := room // (len(entries) - index)):
            return share
        room -= needed
    return max(map(size, entries), default=0)


def _fit_line(line: Line, budget: int) -> str:
    room, kept = budget - size(_REST_OF_LINE), []
    for piece in line.pieces:
        if (room := room - size(piece) - 1) < 0:
            break
        kept.append(piece)
    return " ".join(kept) + _REST_OF_LINE if kept else ""


def _labels(group: Group) -> list[str]:
    inner = (child for child in group.entries if isinstance(child, Group))
    return [label for child in inner for label in ([child.label] if child.label else _labels(child))]


def _text(entry: Entry) -> str:
    return entry if isinstance(entry, str) else entry.text
