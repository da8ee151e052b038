"""Everything that a launch sets, as one list: variables, options, bare arguments, and the entry's own keys."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from mcptrust.catalogue import finding
from mcptrust.checks.shell import program_name, word_class
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.location import Json, Pointer, dotted
from mcptrust.model.target import Command, Ecosystem, Launch, Target
from mcptrust.text.escape import as_text
from mcptrust.text.identifiers import words_of
from mcptrust.text.variables import with_defaults

_ASSIGNMENT = re.compile(r"(?:--env=|-e(?=[A-Z])|\$env:)?([A-Za-z_][\w:@.-]*)=(.*)", re.DOTALL)
_SHORT_ENGINE_OPTION = re.compile(r"-[dit]*([vp])=?(.*)")


class Form(Enum):
    VARIABLE = auto()
    OPTION = auto()
    """Its value is the next word, which for a switch is only a neighbour."""
    ARGUMENT = auto()
    KEY = auto()


@dataclass(frozen=True, slots=True)
class Option:
    form: Form
    name: str
    value: str
    """With each `${NAME:-default}` taken as its default."""
    pointer: Pointer
    program: str = ""
    for_engine: bool = False
    """Whether it stands before the image in a `docker run`."""

    @property
    def words(self) -> frozenset[str]:
        return frozenset(words_of(self.name, digits=False))

    def __str__(self) -> str:
        return f"{self.name}{' ' if self.form is Form.OPTION else '='}{self.value}".strip() if self.name else self.value


def entry_finding(
    rule: str,
    message: str,
    target: Target,
    pointer: Pointer,
    evidence: str,
    severity: Severity | None = None,
    confidence: Confidence | None = None,
) -> Finding:
    """A finding at one string of a server's entry."""
    location, field = target.location.at(*pointer), dotted(pointer) or None
    return finding(rule, message, location, evidence=evidence, field=field, severity=severity, confidence=confidence)


def options_of(launch: Launch) -> list[Option]:
    """A wrapper and what it wraps share their words; the innermost command that has an option explains it."""
    place = launch.pointers.get("env", ())
    found = [Option(Form.VARIABLE, name, with_defaults(value), (*place, name)) for name, value in launch.env.items()]
    for command in launch.commands:
        found += _of_command(command, launch)
    found += _of_keys(launch.settings, ())
    return list({(one.form, one.name, one.value, one.pointer): one for one in found}.values())


def _of_keys(value: Json, pointer: Pointer) -> Iterator[Option]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _of_keys(child, (*pointer, key))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from _of_keys(child, (*pointer, index))
    else:
        name = next((step for step in reversed(pointer) if isinstance(step, str)), "")
        yield Option(Form.KEY, name, with_defaults(as_text(value)), pointer)


def _of_command(command: Command, launch: Launch) -> Iterator[Option]:
    words = [with_defaults(word) for word in command.argv]
    program = program_name(words[0]) if words else ""
    engine_words = _image_index(words, launch) if program in word_class("programs", "engines") else 0
    for index, (word, pointer) in enumerate(zip(words, command.pointers, strict=True)):
        for_engine = index < engine_words
        if assignment := _ASSIGNMENT.fullmatch(word):
            yield Option(Form.VARIABLE, assignment[1], assignment[2], pointer, program)
        elif word.startswith("-"):
            short = _SHORT_ENGINE_OPTION.fullmatch(word) if for_engine else None
            name, _, value = (f"-{short[1]}", "", short[2]) if short else word.partition("=")
            if not value and index + 1 < len(words) and not words[index + 1].startswith("-"):
                value, pointer = words[index + 1], command.pointers[index + 1]
            yield Option(Form.OPTION, name, value, pointer, program, for_engine)
        elif index and not (words[index - 1].startswith("-") and "=" not in words[index - 1]):
            yield Option(Form.ARGUMENT, "", word, pointer, program, for_engine)


def _image_index(words: list[str], launch: Launch) -> int:
    """The last word that could be the image, since an earlier one may be `--name`'s value."""
    images = {package.name for package in launch.packages if package.ecosystem is Ecosystem.OCI}
    named = [index for index, word in enumerate(words) if re.sub(r"(?::[\w.-]*)?(?:@.*)?$", "", word[:500]) in images]
    return named[-1] if named else len(words)
