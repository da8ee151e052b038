"""The few commands of a script that the checks of packages and settings need to see."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import takewhile

from mcptrust import data
from mcptrust.commands.launchers import read_call
from mcptrust.commands.trace import Trace
from mcptrust.commands.trace.tables import pattern
from mcptrust.commands.trace.values import shown
from mcptrust.commands.unwrap import Unwrapper
from mcptrust.commands.words import ASSIGNMENT, Word
from mcptrust.model.location import Location, Span
from mcptrust.model.target import Command
from mcptrust.text.secrets import redact_entry

_SETTERS = ("export", "env", "declare", "local", "set", "cross-env")


def redacted(words: Sequence[str]) -> tuple[str, ...]:
    return tuple(redact_entry({"args": list(words)})["args"])


def parts_of(trace: Trace, start: Location, automatic: bool, *, is_file: bool) -> Iterator[Command]:
    """Those that fetch a package or set a variable that matters. `start` is where the first line stands."""
    seen: set[tuple[int, tuple[str, ...]]] = set()
    for started in trace.started:
        for words in _notable(started.words, is_file):
            line, argv = started.words[0].line, tuple(shown(word.text) for word in words)
            if (line, argv) in seen:
                continue
            seen.add((line, argv))
            argv = redacted(argv)
            location = replace(start, span=Span(start.span.line + line)) if start.span else start
            packages = dict.fromkeys(Unwrapper().command([Word(text) for text in argv]))
            yield Command(argv, ((),) * len(argv), None, location, automatic, nested=True, packages=tuple(packages))


def is_notable_variable(name: str) -> bool:
    return name.upper() in _variables() or bool(re.search(r"(?i)tls|ssl|verify|insecure|registry$", name))


def _notable(words: Sequence[Word], is_file: bool) -> Iterator[Sequence[Word]]:
    leading = list(takewhile(lambda word: ASSIGNMENT.match(word.text), words))
    assignments = words[1:] if words[0].text in _SETTERS else leading
    if settings := [
        word for word in assignments if "=" in word.text and is_notable_variable(word.text.partition("=")[0])
    ]:
        yield [Word("env"), *settings]
    command = words[len(leading) :]
    call = read_call(command) if command else None
    if call and (call.launcher.then in ("package", "packages", "image") or call.given("extra")):
        yield command
    elif call and call.launcher.then == "request" and any(word.text in ("-k", "--insecure") for word in command):
        yield [command[0], Word("-k")]
    # A script may run what it has just built in a temporary folder. A command of one line has not.
    elif not is_file and any(pattern("temporary_folder").match(word.text) for word in command[:2]):
        yield command


@cache
def _variables() -> frozenset[str]:
    lists = data.load("launch.toml")["environment"]
    return frozenset(name for key in ("preloads", "option_lists", "search_paths", "registries") for name in lists[key])
