"""The table of launchers (`data/launchers.toml`), and the reading of a command's options by its row."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple

from mcptrust import data
from mcptrust.inputs.launch.shell import Dialect
from mcptrust.model.location import Pointer
from mcptrust.text.variables import with_defaults

_MEANINGS = ("switches", "run", "valued", "paired", "package", "extra", "version", "url", "script", "program")


class Word(NamedTuple):
    text: str
    pointer: Pointer
    """The string of the entry that it came from."""


@dataclass(frozen=True, slots=True)
class Launcher:
    then: str
    ecosystem: str
    dialect: Dialect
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


def program(text: str) -> str:
    """A command's name without its folder, letter case, Windows suffix or Python version."""
    name = with_defaults(text).strip("\"' ").replace("\\", "/").rpartition("/")[2].lower()
    name = re.sub(r"\.(?:exe|cmd|bat|ps1|com)\Z|(?<=^np[mx])-cli\.js\Z", "", name)
    return re.sub(r"^(python|pip)[\d.]+\Z", r"\1", name)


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
        call.values.setdefault(meaning, []).append(Word(value or "", word.pointer))
        if meaning == "program" and call.launcher.then == "arguments":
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
        skip=row.get("skip", 0),
        attached=row.get("attached", False),
        late=row.get("late", "").split(),
        doubt=row.get("doubt"),
        options={option: meaning for meaning in _MEANINGS for option in row.get(meaning, "").split()},
        unlisted="switches" if "switches" not in row else "unknown" if "valued" in row else "valued",
    )
