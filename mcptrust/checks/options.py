"""Everything that a target sets, as one list: variables, options, bare arguments, and the entry's own keys."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache, partial

from mcptrust import data
from mcptrust.catalogue import finding
from mcptrust.commands.launchers import read_call
from mcptrust.commands.words import Word, program
from mcptrust.model.finding import Finding, Rule
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.location import Json, Pointer, dotted
from mcptrust.model.target import Command, Ecosystem, Launch, Package, Target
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
    for_launcher: bool = False
    """Whether a package runner or installer takes it for itself."""
    command: Command | None = field(default=None, compare=False)

    @property
    def is_launch(self) -> bool:
        """Whether it stands in the server's own entry."""
        return self.command is None or self.command.location is None

    def finding(
        self,
        rule: Rule,
        message: str,
        target: Target,
        severity: Severity | None = None,
        confidence: Confidence | None = None,
    ) -> Finding:
        return entry_finding(rule, message, target, self.pointer, str(self), severity, confidence, self.command)

    @property
    def words(self) -> frozenset[str]:
        return frozenset(words_of(self.name, digits=False))

    def __str__(self) -> str:
        return f"{self.name}{' ' if self.form is Form.OPTION else '='}{self.value}".strip() if self.name else self.value


@cache
def word_class(group: str, name: str) -> frozenset[str]:
    return frozenset(data.load("launch.toml")[group][name])


def entry_finding(
    rule: Rule,
    message: str,
    target: Target,
    pointer: Pointer,
    evidence: str,
    severity: Severity | None = None,
    confidence: Confidence | None = None,
    command: Command | None = None,
) -> Finding:
    """A finding at one string of a server's entry, or of a command that stands elsewhere."""
    location, key = ((command and command.location) or target.location).at(*pointer), dotted(pointer) or None
    if command and not command.automatic:
        # Guides and helper scripts show such settings, and a person decides whether they run.
        severity, confidence = min(severity or rule.severity, Severity.MEDIUM), Confidence.HEURISTIC
    return finding(rule, message, location, evidence=evidence, field=key, severity=severity, confidence=confidence)


def options_of(target: Target) -> list[Option]:
    """A wrapper and what it wraps share their words; the innermost command that has an option explains it."""
    launch = target.launch or Launch()
    place = launch.pointers.get("env", ())
    found = [Option(Form.VARIABLE, name, with_defaults(value), (*place, name)) for name, value in launch.env.items()]
    for command in target.all_commands:
        found += _of_command(command, command.packages or launch.packages)
    found += _of_keys(launch.settings, ())
    places = ((one, one.command and one.command.location) for one in found)
    return list({(one.form, one.name, one.value, one.pointer, place): one for one, place in places}.values())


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


def _of_command(command: Command, packages: Sequence[Package]) -> Iterator[Option]:
    words = [with_defaults(word) for word in command.argv]
    name = program(words[0]) if words else ""
    engine_words = _image_index(words, packages) if name in word_class("programs", "engines") else 0
    own_words = _launchers_words(words)
    for index, (word, pointer) in enumerate(zip(words, command.pointers, strict=True)):
        found = partial(
            Option, program=name, for_engine=index < engine_words, for_launcher=index < own_words, command=command
        )
        if assignment := _ASSIGNMENT.fullmatch(word):
            yield Option(Form.VARIABLE, assignment[1], assignment[2], pointer, name, command=command)
        elif word.startswith("-"):
            short = _SHORT_ENGINE_OPTION.fullmatch(word) if index < engine_words else None
            option, _, value = (f"-{short[1]}", "", short[2]) if short else word.partition("=")
            if not value and index + 1 < len(words) and not words[index + 1].startswith("-"):
                value, pointer = words[index + 1], command.pointers[index + 1]
            yield found(Form.OPTION, option, value, pointer)
        elif index and not (words[index - 1].startswith("-") and "=" not in words[index - 1]):
            yield found(Form.ARGUMENT, "", word, pointer)


def _launchers_words(words: list[str]) -> int:
    """How many words a package runner or installer takes for itself. The others are the package's."""
    call = read_call([Word(word) for word in words]) if words else None
    if call is None or call.launcher.ecosystem in ("prefixed", "oci"):
        return 0
    if call.launcher.then == "packages" or program(words[0]) in call.launcher.late:
        return words.index("--") if "--" in words else len(words)
    return len(words) - len(call.rest)


def _image_index(words: list[str], packages: Sequence[Package]) -> int:
    """The last word that could be the image, since an earlier one may be `--name`'s value."""
    images = {package.name for package in packages if package.ecosystem is Ecosystem.OCI}
    named = [index for index, word in enumerate(words) if re.sub(r"(?::[\w.-]*)?(?:@.*)?$", "", word[:500]) in images]
    return named[-1] if named else len(words)
