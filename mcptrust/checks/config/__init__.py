"""MTC-CFG: what an entry gives away, and what it lets its server do."""

from collections.abc import Iterator, Sequence

from mcptrust import catalogue
from mcptrust.checks.config import access, approvals, environment
from mcptrust.checks.options import entry_finding, options_of, word_class
from mcptrust.checks.settings import Settings
from mcptrust.commands.words import program
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.location import Pointer, strings
from mcptrust.model.report import ToolRoles
from mcptrust.model.target import Command, Launch, Target
from mcptrust.text.secrets import PLACEHOLDER, confirmed_kinds

LITERAL_SECRET = catalogue.rule("MTC-CFG-001")


def detect(target: Target, settings: Settings, tools: Sequence[ToolRoles]) -> Iterator[Finding]:
    options = options_of(target)
    if target.launch:
        yield from _secrets(target, target.launch)
    yield from access.detect(target, options)
    yield from environment.detect(target, options)
    yield from approvals.detect(target, tools)


def _secrets(target: Target, launch: Launch) -> Iterator[Finding]:
    # A target that was typed is in no file.
    if not target.path:
        return
    programs = {_hidden_program(command) for command in launch.commands}
    for pointer, text, _ in strings(launch.entry):
        if not PLACEHOLDER.search(text):
            continue
        severity, confidence = None, None
        if kinds := confirmed_kinds(text):
            message = f"A literal credential ({', '.join(dict.fromkeys(kinds))}) is written in the config. Rotate it."
            if not target.in_repository:
                # Only its owner reads it, and some clients have no other way to pass a secret.
                message, severity = f"A literal credential ({kinds[0]}) is kept in this file.", Severity.MEDIUM
        elif pointer in programs:
            message = "What the entry runs is written like a secret, so it cannot be shown or checked."
        else:
            message = "A literal that may be a secret is written in the config."
            severity, confidence = Severity.LOW, Confidence.HEURISTIC
        yield entry_finding(LITERAL_SECRET, message, target, pointer, text, severity, confidence)


def _hidden_program(command: Command) -> Pointer | None:
    """Where redaction took the program, or a runner's package, for a secret."""
    for word, pointer in zip(command.argv, command.pointers, strict=True):
        if not (word.startswith("-") or program(word) in word_class("programs", "runners")):
            return pointer if PLACEHOLDER.match(word) else None
    return None
