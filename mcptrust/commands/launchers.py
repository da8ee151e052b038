"""The table of launchers (`data/launchers.toml`), and the reading of a command's options by its row."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import dropwhile, takewhile
from typing import Any

from mcptrust import data
from mcptrust.commands.words import Dialect, Word, program

_MEANINGS = (
    *("switches", "run", "valued", "paired", "package", "extra", "version", "url", "script", "program"),
    *("code", "file", "preload", "folder", "settings", "env_file", "output", "body", "upload"),
)


@dataclass(frozen=True, slots=True)
class Launcher:
    then: str
    ecosystem: str
    dialect: Dialect
    language: str | None
    skip: int
    attached: bool
    late: Sequence[str]
    doubt: str | None
    options: Mapping[str, str]
    """What each option is: one of `_MEANINGS`."""
    unlisted: str
    """What any other option is: `switches`, `valued` or `unknown`."""


@dataclass(slots=True)
class Call:
    """A command, taken apart by its launcher's row."""

    launcher: Launcher
    values: dict[str, list[Word]] = field(default_factory=dict)
    """The options' values by meaning; for an option that takes none, the option."""
    rest: Sequence[Word] = ()
    """The words after the options."""
    rival: Word | None = None
    """The first of them instead, should the unknown option in front of them take a value."""

    def given(self, meaning: str) -> list[Word]:
        return self.values.get(meaning, [])


def is_launcher(text: str) -> bool:
    return program(text) in _table()


def fetches(words: Sequence[Word]) -> bool:
    """Whether the words are a runner's call, with a package or an image."""
    call = read_call(words)
    return call is not None and call.launcher.then in ("package", "image") and bool(call.rest)


def read_call(words: Sequence[Word]) -> Call | None:
    name = program(words[0].text)
    for subcommands, launcher in _table().get(name, ()):
        call = Call(launcher)
        index = _read_options(call, words, 1)
        for subcommand in subcommands:
            if call.rival and call.rival.text == subcommand:
                index += 1
            if index >= len(words) or words[index].text != subcommand:
                break
            index = _read_options(call, words, index + 1)
        else:
            call.rest = words[index:]
            if name in launcher.late and words[index - 1].text != "--":
                _read_late_options(call)
            return call
    return None


def wrapped_command(call: Call) -> list[Word]:
    """The command that a wrapper, a container or a package runner starts, with the variables that it sets."""
    rest = call.rest[call.launcher.skip :]
    match call.launcher.then:
        case "command" | "tools" | "url":
            inner = list(dropwhile(lambda word: word.text == "--", rest))
            ends = (
                index + 1 for index, word in enumerate(inner) if word.text == "--" and call.launcher.then == "tools"
            )
            return [*call.given("program"), *inner[next(ends, 0) :]]
        case "image":
            return [*call.given("program"), *rest[1:]]
        case "package" if rest:
            name = rest[0].with_text(re.sub(r"(?<=\w)(?:@|==).*", "", rest[0].text))
            return [name, *rest[1:]]
    return []


def shell_text(call: Call) -> list[Word]:
    """The pieces of the script that a call hands to a shell; none if it has none."""
    launcher, rest = call.launcher, call.rest[call.launcher.skip :]
    if scripts := call.given("script"):
        given = [word.with_text(f"{word.text}\n") for word in scripts[:-1]] + scripts[-1:]
        return given + _joined(rest, launcher.dialect) if launcher.then == "command" else given
    if launcher.then == "script":
        return list(rest[:1]) if call.given("run") else []
    if not rest or call.given("file") or (launcher.then != "line" and not call.given("run")):
        return []
    first = rest[0].text
    if launcher.dialect is Dialect.CMD and len(rest) == 1 and first.count('"') > 1 and first[0] == first[-1] == '"':
        return [rest[0].with_text(first[1:-1])]
    is_path = len(rest) > 1 and " " not in program(first) and re.match(r"[A-Za-z]:[\\/]|/", first)
    head = rest[0].with_text(_quoted(first, launcher.dialect)) if is_path else rest[0]
    return [head, *_joined(rest[1:], launcher.dialect)]


def _joined(words: Sequence[Word], dialect: Dialect) -> list[Word]:
    return [word.with_text(f" {_quoted(word.text, dialect)}") for word in words]


def _quoted(text: str, dialect: Dialect) -> str:
    """An argument as a client passes it to a program that splits its command line again."""
    if dialect is Dialect.POWERSHELL or (text and not re.search(r"\s", text)):
        return text
    return "'" + text.replace("'", "'\\''") + "'" if dialect is Dialect.POSIX else '"' + text.replace('"', "'") + '"'


def _read_options(call: Call, words: Sequence[Word], index: int) -> int:
    """Note the options that start at an index, and return the index of the word after them."""
    meaning = ""
    while index < len(words) and _is_option(words[index].text, call.launcher):
        word = words[index]
        index += 1
        if word.text == "--":
            meaning = ""
            break
        meaning, value = _option(call, word)
        if meaning in ("switches", "run", "unknown"):
            value = word.text
        elif value is None and index < len(words):
            word, value = words[index], words[index].text
            index += 2 if meaning == "paired" else 1
        call.values.setdefault(meaning, []).append(word.with_text(value or ""))
        if meaning in ("program", "file") and call.launcher.then in ("arguments", "line"):
            break
    call.rival = words[index + 1] if meaning == "unknown" and index + 1 < len(words) else None
    return min(index, len(words))


def positionals(call: Call, words: Sequence[Word]) -> list[Word]:
    """The words that are not options, where the two can be mixed. The options are noted."""
    found, index = [], 0
    while (index := _read_options(call, words, index)) < len(words):
        found.append(words[index])
        index += 1
    return found


def _read_late_options(call: Call) -> None:
    late = Call(call.launcher)
    positionals(late, list(takewhile(lambda word: word.text != "--", call.rest)))
    for meaning in ("package", "version", "script"):
        call.values[meaning] = call.given(meaning) + late.given(meaning)


def _is_option(text: str, launcher: Launcher) -> bool:
    if launcher.dialect is Dialect.CMD:
        return bool(re.fullmatch(r"(?:/\w(?::\w+)?)+", text))
    return text.startswith(("-", "+") if launcher.then == "script" else "-")


def _option(call: Call, word: Word) -> tuple[str, str | None]:
    """An option's meaning, and its value if the same word holds it."""
    launcher = call.launcher
    text = word.text.lower() if launcher.dialect is Dialect.POWERSHELL else word.text
    if launcher.attached and not text.startswith("--"):
        for position, letter in enumerate(text[1:], 2):
            meaning = launcher.options.get(f"-{letter}", launcher.unlisted)
            if meaning == "run":
                call.values[meaning] = [word]
            elif meaning != "switches":
                return meaning, text[position:].removeprefix("=") or None
        return "switches", None
    name, equals, value = text.partition("=")
    unlisted = "switches" if equals or name.startswith("--no-") else launcher.unlisted
    return launcher.options.get(name, unlisted), value if equals else None


@cache
def _table() -> dict[str, list[tuple[list[str], Launcher]]]:
    table: dict[str, list[tuple[list[str], Launcher]]] = {}
    for row in data.load("launchers.toml")["launcher"]:
        launcher = _launcher(row)
        for command in row["commands"]:
            name, *subcommands = command.split()
            table.setdefault(name, []).append((subcommands, launcher))
    return table


def _launcher(row: Mapping[str, Any]) -> Launcher:
    return Launcher(
        then=row.get("then", "arguments"),
        ecosystem=row.get("ecosystem", "prefixed"),
        dialect=Dialect(row.get("dialect", "posix")),
        language=row.get("language"),
        skip=row.get("skip", 0),
        attached=row.get("attached", False),
        late=row.get("late", "").split(),
        doubt=row.get("doubt"),
        options={option: meaning for meaning in _MEANINGS for option in row.get(meaning, "").split()},
        unlisted="switches" if "switches" not in row else "unknown" if "valued" in row else "valued",
    )
