"""Shell text as simple commands. Nothing is expanded or run, and no text is refused."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache


class Dialect(StrEnum):
    POSIX = "posix"
    CMD = "cmd"
    POWERSHELL = "powershell"


@dataclass(slots=True)
class Script:
    commands: list[list[tuple[str, int]]] = field(default_factory=list)
    """Each word without its quotes, with the offset at which it starts."""
    substitutions: list[tuple[str, int]] = field(default_factory=list)
    """The text inside each `$(...)` and pair of backticks, which is a script too."""
    is_plain: bool = True
    """False if it needs a shell: it has an operator, a redirection or a substitution."""


_ESCAPE = {Dialect.POSIX: r"\\", Dialect.CMD: r"\^", Dialect.POWERSHELL: "`"}
# A client's variable, or a placeholder such as `<redacted:token>`, is part of a word whatever it holds.
_OPAQUE = r"\$\{\{[^{}]*+\}\}|\$\{[^{}`(]*+\}|<[A-Za-z][\w:-]*+>"


@cache
def _tokens(dialect: Dialect, quoted: bool) -> re.Pattern[str]:
    posix, cmd = dialect is Dialect.POSIX, dialect is Dialect.CMD
    escapable = r'["\\$`\n]' if quoted and posix else "."
    tokens = {
        "opaque": _OPAQUE,
        "quote": '"',
        "escaped": None if quoted and cmd else _ESCAPE[dialect] + escapable,
        "substitution": None if cmd else r"\$\(" if quoted else r"[$<>]\(",
        "backticks": r"`[^`]*+`?" if posix else None,
    }
    if not quoted:
        tokens |= {
            "literal": None if cmd else r"'[^']*+'?",
            "comment": None if cmd else r"(?<![^\s;&|])#[^\n]*+",
            "redirection": r"[\d&]?(?:>>?|<{1,3})&?",
            "operator": r"[&|\n]" if cmd else r"[;&|\n()]",
            "space": r"[ \t\r]++",
        }
    tokens["text"] = r"[\w./:=@,-]++|."
    return re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in tokens.items() if pattern), re.DOTALL)


def split(text: str, dialect: Dialect = Dialect.POSIX) -> Script:
    return _Splitter(text, dialect).run()


class _Splitter:
    def __init__(self, text: str, dialect: Dialect) -> None:
        self._text = text
        self._dialect = dialect
        self._script = Script()
        self._words: list[tuple[str, int]] = []
        self._pieces: list[str] = []
        self._word_start = 0
        self._redirected = False

    def run(self) -> Script:
        offset, quoted = 0, False
        while token := _tokens(self._dialect, quoted).match(self._text, offset):
            kind, start, offset = token.lastgroup, token.start(), token.end()
            if kind == "quote":
                quoted = not quoted
                self._add("", start)
            elif kind == "substitution":
                offset = self._closing(offset)
                self._substitute(self._text[token.end() : offset].removesuffix(")"), start, offset)
            elif kind == "backticks":
                self._substitute(token[0].strip("`"), start, offset)
            elif kind == "literal":
                self._add(token[0].strip("'"), start)
            elif kind == "escaped":
                if token[0][1] != "\n":
                    self._add(token[0][1], start)
            elif kind in ("opaque", "text"):
                self._add(token[0], start)
            else:
                self._separate(kind)
        self._end_command()
        return self._script

    def _add(self, piece: str, start: int) -> None:
        if not self._pieces:
            self._word_start = start
        self._pieces.append(piece)

    def _substitute(self, inner: str, start: int, end: int) -> None:
        self._script.substitutions.append((inner, start))
        self._script.is_plain = False
        self._add(self._text[start:end], start)

    def _closing(self, offset: int) -> int:
        depth = 1
        for mark in re.compile(r"""(?s)\\.|'[^']*+'|[()]""").finditer(self._text, offset):
            depth += {"(": 1, ")": -1}.get(mark[0], 0)
            if not depth:
                return mark.end()
        return len(self._text)

    def _separate(self, kind: str | None) -> None:
        self._end_word()
        if kind == "operator":
            self._end_command()
        elif kind == "redirection":
            self._redirected = True
        self._script.is_plain &= kind == "space"

    def _end_word(self) -> None:
        if self._pieces:
            if not self._redirected:
                self._words.append(("".join(self._pieces), self._word_start))
            self._pieces, self._redirected = [], False

    def _end_command(self) -> None:
        self._end_word()
        if self._words:
            self._script.commands.append(self._words)
        self._words, self._redirected = [], False
