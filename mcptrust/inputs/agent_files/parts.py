"""The parts of a target, gathered while its files are read."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mcptrust import catalogue, commands
from mcptrust.commands.trace.tables import word_list
from mcptrust.inputs.files import FileSource
from mcptrust.model.finding import Finding
from mcptrust.model.location import Location
from mcptrust.model.target import Command, Grant, GrantKind, Target, TargetFile, TargetKind, Text, Use
from mcptrust.text.document import Document
from mcptrust.text.secrets import redact, redact_entry, redact_line, redact_value

NOT_FOLLOWED = catalogue.rule("MTC-META-007")


@dataclass(frozen=True, slots=True)
class AgentFile:
    """A file to read, and what its names say of it."""

    path: str
    """Without links."""
    client: str
    use: Use
    project: str
    files: FileSource
    documents: dict[str, Document]
    """Where a reader keeps each document that its locations point into."""


@dataclass(slots=True)
class Parts:
    texts: list[Text] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    grants: list[Grant] = field(default_factory=list)
    files: list[TargetFile] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def __bool__(self) -> bool:
        return any((self.texts, self.commands, self.grants, self.files, self.findings))

    def grant(self, kind: GrantKind, name: str, value: str, location: Location) -> None:
        self.grants.append(Grant(kind, redact(name), redact_line(value), location))

    def say(self, text: str, location: Location, key: str | None = None) -> None:
        self.texts.append(Text(redact_value(text), location, key and redact(key)))

    def run(self, when: str, command: str | Sequence[str], location: Location, shell: str = "posix") -> None:
        """A command that the client starts by itself."""
        self.grant(GrantKind.RUNS, when, command if isinstance(command, str) else shlex.join(command), location)
        self.commands += commands.read_command(command, location, shell)

    def set_variables(self, variables: Mapping[str, str], location: Location) -> None:
        for name, value in redact_entry({"env": dict(variables)})["env"].items():
            self.grant(GrantKind.ENVIRONMENT, name, value, location.at(name))
        self.commands += commands.read_variables(variables, location)
        for name in sorted(word_list("command_variables").intersection(variables)):
            self.commands += commands.read_command(variables[name], location.at(name))

    def gap(self, message: str, location: Location, evidence: str, basis: str | None = None) -> None:
        self.findings.append(catalogue.finding(NOT_FOLLOWED, message, location, evidence=evidence, basis=basis))

    def target(self, kind: TargetKind, name: str, file: AgentFile, location: Location | None = None) -> Target:
        return Target(
            id=f"{kind}:{file.path}",
            name=redact(name),
            location=location or Location(file.path),
            client=file.client,
            use=file.use,
            kind=kind,
            texts=tuple(self.texts),
            commands=tuple(self.commands),
            grants=tuple(self.grants),
            files=tuple({one.path: one for one in self.files}.values()),
            findings=tuple(self.findings),
        )
