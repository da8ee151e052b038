"""MTC-CFG: what an entry gives away, and what it lets its server do."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from mcptrust import catalogue
from mcptrust.checks.config import access, approvals, environment
from mcptrust.checks.options import entry_finding, options_of, word_class
from mcptrust.checks.settings import Settings
from mcptrust.commands.words import program
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.location import Location, Pointer, Span, strings
from mcptrust.model.report import ToolRoles
from mcptrust.model.target import Command, FileRole, Launch, Target, TargetFile
from mcptrust.text.secrets import PLACEHOLDER, UNSURE, confirmed_kinds
from mcptrust.text.secrets.shapes import find_shapes
from mcptrust.text.source_lines import RedactedLines

LITERAL_SECRET = catalogue.rule("MTC-CFG-001")

_MAX_PER_FILE = 10


def detect(target: Target, settings: Settings, tools: Sequence[ToolRoles]) -> Iterator[Finding]:
    options = options_of(target)
    if target.launch:
        yield from _secrets(target, target.launch)
    for file in target.files if target.in_repository else ():
        yield from _secrets_in_file(target, file)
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


def _secrets_in_file(target: Target, file: TargetFile) -> Iterator[Finding]:
    """A server's source has its own rule for this, and of other files only a part is at hand."""
    is_whole = (file.role is FileRole.SCRIPT and file.language) or (
        file.role is FileRole.ENV and file.path != target.path
    )
    for line, kind, text in _credentials(file.text) if is_whole and file.text else ():
        message = f"A literal credential ({kind}) is written in this file. Rotate it."
        yield catalogue.finding(LITERAL_SECRET, message, Location(file.path, span=Span(line)), evidence=text)


@lru_cache(maxsize=1024)
def _credentials(text: str) -> list[tuple[int, str, str]]:
    """The first few, each with its line's number and text. Many targets may share one file."""
    whole = (hit for hit in find_shapes(text) if not text.startswith(("...", "…"), hit.end))
    hits = [hit for hit in whole if hit.kind != UNSURE][:_MAX_PER_FILE]
    lines = RedactedLines(text) if hits else RedactedLines("")
    numbered = ((text.count("\n", 0, hit.start) + 1, hit.kind) for hit in hits)
    return [(number, kind, (lines.line(number) or "").strip()) for number, kind in numbered]


def _hidden_program(command: Command) -> Pointer | None:
    """Where redaction took the program, or a runner's package, for a secret."""
    for word, pointer in zip(command.argv, command.pointers, strict=True):
        if not (word.startswith("-") or program(word) in word_class("programs", "runners")):
            return pointer if PLACEHOLDER.match(word) else None
    return None
