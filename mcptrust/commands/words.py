"""The words of a command, and the splitting of a line that needs no shell."""

import re
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from mcptrust.model.location import Pointer
from mcptrust.text.variables import with_defaults

OPAQUE = r"\$\{\{[^{}]*+\}\}|\$\{[^{}`(]*+\}|<[A-Za-z][\w:-]*+>"
"""A client's variable, or a placeholder such as `<redacted:token>`. It is part of a word whatever it holds."""
ASSIGNMENT = re.compile(r"[A-Za-z_][\w:/@.-]*=")

_POSIX_PIECE = re.compile(
    rf"""(?sx) (?P<space>[ \t\r]++) | '(?P<single>[^']*+)'? | \\(?P<escaped>.)
    | "(?P<double>(?:{OPAQUE}|\\.|\$(?!\()|[^"`$])*+)(?:"|\Z)
    | (?P<text>{OPAQUE} | (?<=[^\s])\# | \$(?!\() | [^;&|\n()<>`"$\#])"""
)
_WINDOWS_PIECE = re.compile(
    rf"""(?sx) (?P<space>[ \t\r]++) | \^(?P<escaped>.) | "(?P<single>(?:{OPAQUE}|[^"])*+)"?
    | (?P<text>{OPAQUE} | [^&|\n<>])"""
)


class Dialect(StrEnum):
    POSIX = "posix"
    CMD = "cmd"
    POWERSHELL = "powershell"


class Word(NamedTuple):
    text: str
    pointer: Pointer = ()
    """The string of the entry that it came from."""
    line: int = 0
    """How many lines below the start of the script it stands."""

    def with_text(self, text: str) -> "Word":
        return Word(text, self.pointer, self.line)


@lru_cache(maxsize=4096)
def program(text: str) -> str:
    """A command's name without its folder, letter case, Windows suffix or version: `Python3.12.exe` is `python`."""
    name = with_defaults(text).strip("\"' ").replace("\\", "/").rpartition("/")[2].lower()
    name = re.sub(r"\.(?:exe|cmd|bat|ps1|com)\Z|(?<=^np[mx])-cli\.js\Z", "", name)
    return re.sub(r"^(pythonw?|pip|pypy|perl|ruby|php|node|regsvr)[\d.]+\Z", r"\1", name)


def unescape_quoted(text: str) -> str:
    """The text between double quotes, without the backslashes that a POSIX shell removes there."""
    return re.sub(r'\\(?:\n|(["\\$`]))', r"\1", text) if "\\" in text else text


def split_line(text: str) -> list[str] | None:
    """The words of a command line; None if an operator, a redirection or a substitution needs a shell."""
    pieces = _WINDOWS_PIECE if re.search(r"[A-Za-z]:\\|\.\\|\w\\\w", text) else _POSIX_PIECE
    words: list[list[str]] = [[]]
    offset = 0
    while piece := pieces.match(text, offset):
        offset, kind = piece.end(), piece.lastgroup or ""
        if kind == "space":
            words.append([])
        elif kind != "escaped" or piece[kind] != "\n":
            words[-1].append(unescape_quoted(piece[kind]) if kind == "double" else piece[kind])
    return ["".join(word) for word in words if word] if offset == len(text) else None
