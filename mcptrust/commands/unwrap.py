"""Taking the wrappers off a command, down to what it fetches and the server behind a bridge."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile

from mcptrust.commands.launchers import Call, fetches, is_launcher, positionals, read_call, shell_text
from mcptrust.commands.shell import Shell
from mcptrust.commands.specs import read_spec
from mcptrust.commands.walk import walk
from mcptrust.commands.words import ASSIGNMENT, Dialect, Word, program
from mcptrust.model.target import Command, Package
from mcptrust.text.variables import VARIABLE, with_defaults

MAX_WRAPPERS = 16

_SEPARATORS = ("--", "-c", "--command")
_MENTIONING = frozenset({"echo", "printf", "which", "where", "type", "hash"})
"""These name a program without starting it."""
_URL = re.compile(r"[A-Za-z][\w+.-]*://")


class _Commands(Shell):
    """Lists a script's simple commands, each with the number of substitutions that it is inside."""

    def __init__(self) -> None:
        super().__init__()
        self.found: dict[tuple[Word, ...], int] = {}

    def run(self, words: Sequence[Word], stdin: Word | None) -> None:
        self.found.setdefault(tuple(words), self.substitutions)


class Unwrapper:
    """Collects the commands of one entry. Its methods return packages, the likeliest server first."""

    def __init__(self) -> None:
        self.commands: list[Command] = []
        self.urls: list[Word] = []
        self.doubts: list[str] = []
        self.too_deep = False
        self._scripts: set[tuple[Word, Dialect]] = set()

    def command(self, words: Sequence[Word], depth: int = 0) -> list[Package]:
        if not words or self._gives_up(depth):
            return []
        if ASSIGNMENT.match(words[0].text):
            words = [Word("env", words[0].pointer), *words]
        call = read_call(words)
        line = shell_text(call) if call else []
        script = "".join(word.text for word in line) or None
        argv, pointers = tuple(word.text for word in words), tuple(word.pointer for word in words)
        self.commands.append(Command(argv, pointers, script, nested=depth > 0))
        if call is None:
            return self._behind_stranger(words, depth + 1)
        if call.launcher.doubt:
            self.doubts.append(call.launcher.doubt)
        extras = [package for word in call.given("extra") for package in self._extras(call, word)]
        if not line:
            return self._operands(call, depth + 1) + extras
        named = self._fetched(call, call.given("package"))
        return self.script(line, call.launcher.dialect, depth + 1) + named + extras

    def script(self, pieces: Sequence[Word], dialect: Dialect = Dialect.POSIX, depth: int = 1) -> list[Package]:
        """Shell text, given as the pieces that make it up."""
        whole = Word("".join(piece.text for piece in pieces), pieces[0].pointer)
        # A substitution is met twice: where it is written, and in the script that it is part of.
        if (whole, dialect) in self._scripts or self._gives_up(depth):
            return []
        self._scripts.add((whole, dialect))
        shell = _Commands()
        shell.allow(len(whole.text))
        walk(shell, pieces, dialect)
        found = [(inside, self.command(words, depth + inside)) for words, inside in shell.found.items()]
        # Whatever comes before a script's last command prepares for it.
        ordered = [one for inside, one in reversed(found) if not inside] + [one for inside, one in found if inside]
        return [package for packages in ordered for package in packages]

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
                inner = dropwhile(lambda word: word.text == "--" or ASSIGNMENT.match(word.text), rest)
                return self.command([*call.given("program"), *inner], depth)
            case "tools":
                end = next((index for index, word in enumerate(rest) if word.text == "--"), len(rest))
                tools = [word for word in rest[:end] if ":" in word.text]
                return self.command(rest[end + 1 :], depth) + self._fetched(call, tools)
            case "url":
                return self._bridge(call, depth)
        if call.given("code") or call.launcher.then in ("request", "code"):
            return []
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
