"""Peeling the wrappers off a command, down to what it fetches and the server behind a bridge."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, dropwhile

from mcptrust.inputs.launch.launchers import Call, Word, fetches, is_launcher, positionals, program, read_call
from mcptrust.inputs.launch.shell import Dialect, split
from mcptrust.inputs.launch.specs import read_spec
from mcptrust.model.target import Command, Package
from mcptrust.text.variables import VARIABLE, with_defaults

MAX_WRAPPERS = 16

_KEYWORDS = frozenset({"if", "then", "elif", "else", "fi", "while", "until", "do", "done", "!", "{", "}"})
_SEPARATORS = ("--", "-c", "--command")
_MENTIONING = frozenset({"echo", "printf", "which", "where", "type", "hash"})
"""These name a program without starting it."""
_ASSIGNMENT = re.compile(r"[A-Za-z_][\w:/@.-]*=")
_URL = re.compile(r"[A-Za-z][\w+.-]*://")


class Peeler:
    """Collects what the commands of one entry do. Its methods return packages, the likeliest server first."""

    def __init__(self) -> None:
        self.commands: list[Command] = []
        self.urls: list[Word] = []
        self.doubts: list[str] = []
        self.too_deep = False
        self._scripts: set[tuple[Word, Dialect]] = set()

    def command(self, words: Sequence[Word], depth: int = 0) -> list[Package]:
        if not words or self._gives_up(depth):
            return []
        if _ASSIGNMENT.match(words[0].text):
            words = [Word("env", words[0].pointer), *words]
        call = read_call(words)
        line = _line(call) if call else []
        script = "".join(word.text for word in line) or None
        self.commands.append(Command(tuple(w.text for w in words), tuple(w.pointer for w in words), script))
        if call is None:
            return self._behind_stranger(words, depth + 1)
        if call.launcher.doubt:
            self.doubts.append(call.launcher.doubt)
        extras = [package for word in call.given("extra") for package in self._extras(call, word)]
        if not line:
            return self._operands(call, depth + 1) + extras
        named = self._fetched(call, call.given("package"))
        return self.script(line, call.launcher.dialect, depth + 1) + named + extras

    def script(self, pieces: Sequence[Word], dialect: Dialect = Dialect.POSIX, depth: int = 0) -> list[Package]:
        """Shell text, given as the pieces that make it up."""
        whole = Word("".join(piece.text for piece in pieces), pieces[0].pointer)
        # A substitution is met twice: where it is written, and in the script that it is part of.
        if (whole, dialect) in self._scripts or self._gives_up(depth):
            return []
        self._scripts.add((whole, dialect))
        ends = list(accumulate(len(piece.text) for piece in pieces))

        def placed(text: str, offset: int) -> Word:
            return Word(text, pieces[bisect_right(ends, offset)].pointer)

        script = split(whole.text, dialect)
        commands = ([placed(*word) for word in command] for command in script.commands)
        found = [self.command(list(dropwhile(lambda w: w.text in _KEYWORDS, words)), depth) for words in commands]
        inner = [self.script([placed(*text)], dialect, depth + 1) for text in script.substitutions]
        # Whatever comes before a script's last command prepares for it.
        return [package for packages in found[::-1] + inner for package in packages]

    def _gives_up(self, depth: int) -> bool:
        self.too_deep |= depth > MAX_WRAPPERS
        return self.too_deep

    def _operands(self, call: Call, depth: int) -> list[Package]:
        rest = call.rest[call.launcher.skip :]
        match call.launcher.then:
            case "package":
                return self._runner(call, depth)
            case "packages":
                return self._fetched(call, positionals(call, call.rest))
            case "image":
                return self._fetched(call, rest[:1]) + self._known([*call.given("program"), *rest[1:]], depth)
            case "command":
                inner = dropwhile(lambda word: word.text == "--" or _ASSIGNMENT.match(word.text), rest)
                return self.command([*call.given("program"), *inner], depth)
            case "tools":
                end = next((index for index, word in enumerate(rest) if word.text == "--"), len(rest))
                tools = [word for word in rest[:end] if ":" in word.text]
                return self.command(rest[end + 1 :], depth) + self._fetched(call, tools)
            case "url":
                return self._bridge(call, depth)
        if call.given("program"):
            return self._known([*call.given("program"), *rest], depth)
        # A shell's or an interpreter's first operand is a file, which may be npm's own or a wrapper.
        return self.command(rest, depth) if rest and fetches(rest) else self._behind_stranger(rest, depth)

    def _behind_stranger(self, words: Sequence[Word], depth: int) -> list[Package]:
        """A program that we do not know may be a wrapper: it is given a runner first, or a launcher after `--`."""
        separator = next((index for index, word in enumerate(words) if word.text in _SEPARATORS), 0)
        inner = words[1:] if len(words) > 1 and fetches(words[1:]) else words[separator + 1 :] if separator else ()
        if not inner or not is_launcher(inner[0].text) or program(words[0].text) in _MENTIONING:
            return []
        if packages := self.command(inner, depth):
            self.doubts.append(f"{program(words[0].text)} may do more than start the command that it is given")
        return packages

    def _runner(self, call: Call, depth: int) -> list[Package]:
        if unknown := call.given("unknown"):
            self.doubts.append(f"the unknown option {unknown[0].text} may take a value")
        if named := call.given("package"):
            return self.command(call.rest, depth) + self._fetched(call, named)
        if not call.rest:
            return []
        spec, *arguments = call.rest
        spec = next((Word(f"{spec.text}@{word.text}", spec.pointer) for word in call.given("version")), spec)
        packages = self._fetched(call, [spec])
        runs = packages[0].name if packages else spec.text
        words = [Word(runs, spec.pointer), *arguments]
        rivals = self._fetched(call, [call.rival] if call.rival else [])
        if is_launcher(runs):
            return self.command(words, depth) + packages + rivals
        return packages + rivals + self._behind_stranger(words, depth)

    def _bridge(self, call: Call, depth: int) -> list[Package]:
        self.urls += call.given("url")
        if not call.rest or _URL.match(with_defaults(call.rest[0].text)):
            self.urls += call.rest[:1]
            return []
        if VARIABLE.match(call.rest[0].text):
            self.doubts.append("a variable names the server behind the bridge")
        return self.command([word for word in call.rest if word.text != "--"], depth)

    def _known(self, words: Sequence[Word], depth: int) -> list[Package]:
        """Words that are a command only if they start with a launcher."""
        return self.command(words, depth) if words and is_launcher(words[0].text) else []

    def _extras(self, call: Call, word: Word) -> list[Package]:
        specs = re.split(r",(?=\s*[A-Za-z])(?![\w\s,-]{0,200}\])", word.text)
        return self._fetched(call, [Word(spec, word.pointer) for spec in specs])

    def _fetched(self, call: Call, specs: Sequence[Word]) -> list[Package]:
        packages = []
        for spec in specs:
            package = read_spec(call.launcher.ecosystem, spec.text)
            if package:
                packages.append(replace(package, pointer=spec.pointer))
            elif "://" in spec.text and "file://" not in spec.text:
                self.doubts.append("it fetches code from a URL, not from a registry")
            if VARIABLE.match(spec.text) and (package or not re.search(r"[/\\]", spec.text)):
                self.doubts.append("a variable names the package")
        return packages


def _line(call: Call) -> list[Word]:
    """The pieces of the script that a call hands to a shell; none if it has none."""
    launcher, rest = call.launcher, call.rest[call.launcher.skip :]
    if scripts := call.given("script"):
        given = [Word(f"{word.text}\n", word.pointer) for word in scripts[:-1]] + scripts[-1:]
        return given + _joined(rest, launcher.dialect) if launcher.then == "command" else given
    if launcher.then == "script":
        return list(rest[:1]) if call.given("run") else []
    if not rest or (launcher.then != "line" and not call.given("run")):
        return []
    first = rest[0].text
    if launcher.dialect is Dialect.CMD and len(rest) == 1 and first.count('"') > 1 and first[0] == first[-1] == '"':
        return [Word(first[1:-1], rest[0].pointer)]
    is_path = len(rest) > 1 and " " not in program(first) and re.match(r"[A-Za-z]:[\\/]|/", first)
    head = Word(_quoted(first, launcher.dialect), rest[0].pointer) if is_path else rest[0]
    return [head, *_joined(rest[1:], launcher.dialect)]


def _joined(words: Sequence[Word], dialect: Dialect) -> list[Word]:
    return [Word(f" {_quoted(word.text, dialect)}", word.pointer) for word in words]


def _quoted(text: str, dialect: Dialect) -> str:
    """An argument as a client passes it to a program that splits its command line again."""
    if dialect is Dialect.POWERSHELL or (text and not re.search(r"\s", text)):
        return text
    return "'" + text.replace("'", "'\\''") + "'" if dialect is Dialect.POSIX else '"' + text.replace('"', "'") + '"'
