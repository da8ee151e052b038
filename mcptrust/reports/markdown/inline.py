"""Scanned text as Markdown that stays text.

GitHub makes mentions, references, links and emoji out of prose even where it is backslash-escaped. Only a code span is
exempt, so anything but a plain word goes into one.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from urllib.parse import quote

from mcptrust.model.location import Location
from mcptrust.reports.markdown.layout import Group
from mcptrust.text.escape import log_line

_BACKTICKS = re.compile(r"`+")
# GitHub's parser gives up on a long delimiter, and what follows would be live.
_MANY_BACKTICKS = re.compile(r"`{9,}")
_PADDING = re.compile(r"\s{20,}")
_PADDING_IN_CODE = re.compile(r"\s{60,}")
_QUOTED = re.compile(r"(?<![^\s(])`([^`]+)`(?![^\s.,;:)])")
_PLAIN_WORD = re.compile(r"""[("']?(?:[A-Za-z]+(?:['-][A-Za-z]+)*|[0-9]{1,6})[)"']?[.,;:?]?""")
_PIECE = re.compile(r".{1,800}(?: |$)|.{800}")
_COMMIT_LIKE = re.compile(r"[A-Fa-f]{7}")


def code(text: str) -> str:
    """A code span. Leave white space or punctuation between two of them."""
    return _span(_one_line(text))


def spans(text: str) -> list[str]:
    """A text of any length as code spans, between which a line can be cut to a size."""
    lines = filter(str.strip, _without_padding(text).replace("\r\n", "\n").split("\n"))
    found = [
        "<br>" * bool(number and not place) + _span(piece.strip() or " ")
        for number, line in enumerate(lines)
        for place, piece in enumerate(_PIECE.findall(log_line(line).strip()))
    ]
    return found or [code(text)]


def block(language: str, lines: Iterable[str]) -> Group:
    """A code block, which can be cut between its lines. It must not stand inside a list."""
    shown = [
        _MANY_BACKTICKS.sub(_count_backticks, log_line(_without_padding(line, _PADDING_IN_CODE))) for line in lines
    ]
    fence = "`" * max(3, 1 + max(map(len, _BACKTICKS.findall("\n".join(shown))), default=0))
    return Group(f"\n{fence}{language}\n", [f"{line}\n" for line in shown], f"{fence}\n")


def _count_backticks(run: re.Match[str]) -> str:
    return f"<{len(run[0])} backticks>"


def _without_padding(text: str, padding: re.Pattern[str] = _PADDING) -> str:
    return padding.sub(lambda run: f" <{len(run[0])} blanks> ", text)


def _one_line(text: str) -> str:
    return log_line(_without_padding(text)).strip() or " "


def _span(text: str) -> str:
    shown = _MANY_BACKTICKS.sub(_count_backticks, text)
    fence = "`" * (1 + max(map(len, _BACKTICKS.findall(shown)), default=0))
    pad = " " * ("`" in (shown[0], shown[-1]))
    return f"{fence}{pad}{shown}{pad}{fence}"


def prose(text: str) -> str:
    """A sentence that may hold scanned text anywhere."""
    pieces = []
    for index, piece in enumerate(_QUOTED.split(text)):
        if index % 2:
            pieces.append(code(piece))
        elif index and (closing := re.match(r"[.,;:)]+", piece)):
            pieces[-1] += closing[0]
            pieces += _words(piece[closing.end() :])
        else:
            pieces += _words(piece)
    # At the start of a line, "1." would open a list.
    return re.sub(r"^([0-9]+)([.)])", r"\1\\\2", " ".join(pieces))


def _words(text: str) -> Iterable[str]:
    for plain, run in groupby(filter(None, text.split(" ")), key=_is_plain):
        words = " ".join(run)
        stem = words.rstrip(".,;")
        yield words if plain else code(stem) + words[len(stem) :] if stem else code(words)


def _is_plain(word: str) -> bool:
    return bool(_PLAIN_WORD.fullmatch(word)) and not _COMMIT_LIKE.search(word)


def some(items: Iterable[str], limit: int = 6) -> str:
    """The first few distinct items, which are Markdown already."""
    distinct = list(dict.fromkeys(items))
    return ", ".join(distinct[:limit]) + (f" and {len(distinct) - limit} more" if len(distinct) > limit else "")


def row(*cells: str) -> str:
    """In a table a pipe ends the cell, even inside a code span."""
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"


def table(titles: Sequence[str], rows: Sequence[str]) -> Group:
    return Group(row(*titles) + row(*["---"] * len(titles)), rows)


@dataclass(frozen=True, slots=True)
class Page:
    """Where a report is shown. All of it comes from the workflow, none from the scanned files."""

    files_url: str | None = None
    """The address that a file's path is appended to."""
    run_url: str | None = None
    commit: str | None = None
    """The commit that a reviewer would approve."""
    name: str | None = None
    pin_command: str | None = None
    """One line that installs mcptrust and clears the violations of the lock."""

    def place(self, location: Location | None, *, line: bool = True) -> str:
        """A file and line, linked where possible; empty for what came from no file."""
        if not (location and location.path):
            return ""
        label = code(f"{location.path}:{location.line}" if line and location.line else location.path)
        target = quote(location.path, errors="backslashreplace")
        if not self.files_url or len(target) > 600:
            return label
        return f"[{label}]({self.files_url}/{target}?plain=1#L{location.line or 1})"
