"""cmd and PowerShell text, which a grammar for bash cannot read. Only commands, pipes and variables are understood.

A .NET method is given to the shell as a command: `$client.DownloadString($url)` is `DownloadString URL`, with the
client as its input.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from mcptrust.commands.shell import Shell, joined
from mcptrust.commands.words import OPAQUE, Dialect, Word

MAX_NESTING = 200

_CMD_TOKEN = re.compile(
    rf"""(?isx) (?P<comment>(?<![^\n])[ \t@]*+(?:rem\b|::)[^\n]*+) | (?P<space>[ \t\r]++|(?<![^\n])@)
    | \^(?:\n|(?P<literal>.)) | "(?P<string>[^"]*+)"? | (?P<text>{OPAQUE}|[^\s^"&|<>]++)
    | (?P<end>\|\||[&\n]) | (?P<pipe>\|) | (?P<redirection>>>?&?|<)"""
)
_POWERSHELL_TOKEN = re.compile(
    r"""(?sx) (?P<comment><\#.*?(?:\#>|\Z)|(?<![^\s;])\#[^\n]*+) | (?P<space>[ \t\r,]++|`\r?\n) | `(?P<escaped>.)
    | @'(?P<here>.*?)(?:\n'@|\Z) | @"(?P<here_string>.*?)(?:\n"@|\Z) | '(?P<literal>[^']*+)'?
    | "(?P<string>(?:`.|[^"])*+)"? | (?P<assignment>\$(?:\w++:)?\w++)[ \t]*+\+?=(?!=)
    | (?P<variable>\$(?:\w++:)?\w++|\$\{[^{}]*+\}) (?:\.\w++(?!\())*+
    | (?P<method>(?:\[[\w.]++\]::|\.)\w++)\( | (?P<open>[$@]?\(|@\{)
    | (?P<close>\)) (?:\.\w++(?!\())*+ | (?P<brace>[{}]) | (?P<end>&&|\|\||[;\n])
    | (?P<pipe>\|\s*+) | (?P<redirection>[\d*]?>>?&?)
    | (?P<text><[A-Za-z][\w:-]*+>|[\w/:=\\-]++|.)"""
)
_VARIABLE = {
    Dialect.CMD: re.compile(r"%(\w+)%"),
    Dialect.POWERSHELL: re.compile(r"\$\{?(?:(?i:env|script|global):)?(\w+)\}?"),
}
_KEYWORDS = frozenset({"if", "else", "elseif", "try", "catch", "finally", "return", "while", "do", "foreach", "&"})


@dataclass(slots=True)
class _Group:
    """The statements of a script, or of one pair of brackets in it."""

    start: int = 0
    method: Word | None = None
    is_table: bool = False
    stdin: Word | None = None
    outputs: list[str | None] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)
    word_start: int = 0
    is_value: bool = False
    """Whether the statement starts with a string, a variable or a bracket, and so is no command."""
    assigns: Word | None = None
    redirection: str = ""
    written: list[Word] = field(default_factory=list)


class WindowsScript:
    def __init__(self, shell: Shell, pieces: Sequence[Word], dialect: Dialect) -> None:
        self._shell = shell
        self._pieces = pieces
        self._dialect = dialect
        self._source = "".join(piece.text for piece in pieces)
        self._starts = [0, *accumulate(len(piece.text) for piece in pieces[:-1])]
        self._newlines = [match.start() for match in re.finditer("\n", self._source)]
        self._groups = [_Group()]

    def walk(self, stdin: Word | None) -> str | None:
        self._groups[0].stdin = stdin
        for token in (_CMD_TOKEN if self._dialect is Dialect.CMD else _POWERSHELL_TOKEN).finditer(self._source):
            if token.lastgroup:
                self._take(token.lastgroup, token[token.lastgroup], token.start())
        while len(self._groups) > 1:
            self._close(len(self._source))
        self._end_statement()
        return joined(self._groups[0].outputs)

    def _take(self, kind: str, text: str, start: int) -> None:
        group = self._groups[-1]
        if kind in ("text", "escaped", "literal", "here", "string", "here_string", "variable"):
            is_filled = kind in ("string", "here_string", "variable") or self._dialect is Dialect.CMD
            self._add(self._filled(text, start) if is_filled else text, start, kind not in ("text", "escaped"))
        elif kind in ("open", "method"):
            self._open(kind, text, start)
        elif len(self._groups) > 1 and (kind == "close" or (text == "}" and group.is_table)):
            self._close(start + 1)
        elif kind == "pipe":
            group.stdin = self._word(self._end_command() or "", start)
        elif kind in ("end", "brace") and not group.is_table:
            self._end_statement()
        else:
            self._end_word()
            group.redirection = text if kind == "redirection" else group.redirection
            if kind == "assignment":
                self._end_statement()
                group.assigns = self._word(text, start)

    def _word(self, text: str, offset: int) -> Word:
        index = bisect_right(self._starts, offset) - 1
        piece = self._pieces[index]
        lines = bisect_left(self._newlines, offset) - bisect_left(self._newlines, self._starts[index])
        return Word(text, piece.pointer, piece.line + lines)

    def _filled(self, text: str, start: int) -> str:
        if self._dialect is Dialect.POWERSHELL and "$(" in text:
            text = re.sub(
                r"\$\(([^()]*+(?:\([^()$]*+\)[^()]*+)*+)\)",
                lambda inner: (
                    WindowsScript(self._shell, [self._word(inner[1], start)], self._dialect).walk(None) or inner[0]
                ),
                text,
            )
        return _VARIABLE[self._dialect].sub(lambda name: self._shell.value_of(name[1].lower()) or name[0], text)

    def _add(self, text: str, start: int, is_value: bool) -> None:
        group = self._groups[-1]
        if not group.pieces:
            group.word_start = start
            if all(word.text.lower() in _KEYWORDS and word.text != "&" for word in group.words[:3]):
                group.is_value = self._dialect is Dialect.POWERSHELL and (is_value or text == "[")
        group.pieces.append(text)

    def _open(self, kind: str, text: str, start: int) -> None:
        if len(self._groups) > MAX_NESTING:
            self._shell.is_partial = True
            self._end_statement()
            return
        outer, method, receiver = self._groups[-1], None, None
        if kind == "method":
            method, receiver = (
                self._word(re.sub(r"(?i)^\.|^\[(?!scriptblock).*::", "", text), start),
                self._word("".join(outer.pieces), start),
            )
            outer.pieces.clear()
        else:
            self._end_word()
        self._groups.append(_Group(start, method, text == "@{", receiver))
        self._shell.substitutions += 1

    def _close(self, end: int) -> None:
        group = self._groups[-1]
        if group.method:
            self._end_word()
            output = self._shell.run([group.method, *group.words], group.stdin)
        else:
            group.is_value |= group.is_table
            self._end_statement()
            output = joined(group.outputs)
        self._groups.pop()
        self._shell.substitutions -= 1
        self._add(self._source[group.start : end][:1000] if output is None else output, group.start, is_value=True)

    def _end_word(self) -> None:
        group = self._groups[-1]
        if not group.pieces:
            return
        word = self._word("".join(group.pieces), group.word_start)
        if group.redirection == "<":
            group.stdin = word.with_text(self._shell.read_file(word) or "")
        elif not group.redirection:
            group.words.append(word)
        elif not group.redirection.startswith("2") and not group.redirection.endswith("&"):
            group.written.append(word)
        group.pieces, group.redirection = [], ""

    def _end_command(self) -> str | None:
        self._end_word()
        group = self._groups[-1]
        first = next((index for index, word in enumerate(group.words) if word.text.lower() not in _KEYWORDS), None)
        words, output = [] if first is None else group.words[first:], None
        if words and group.is_value:
            output = "".join(word.text for word in words if word.text != "+")
        elif words:
            output = self._shell.run(words, group.stdin)
            if len(words) == 2 and words[0].text.lower() == "set":
                name, _, value = words[1].text.partition("=")
                self._shell.assign(name.lower(), value)
        for path in group.written:
            self._shell.write_file(path, path.with_text(output or ""))
        group.words, group.written, group.is_value = [], [], False
        return output

    def _end_statement(self) -> None:
        group = self._groups[-1]
        if group.method:
            self._end_word()
            return
        output = self._end_command()
        if group.assigns:
            scope, _, name = group.assigns.text[1:].rpartition(":")
            self._shell.assign(name.lower(), output or "")
            if scope.lower() == "env" and output:
                self._shell.run([group.assigns.with_text(f"{name}={output}")], None)
        else:
            group.outputs.append(output)
        group.stdin = group.assigns = None
