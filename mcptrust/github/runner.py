"""Talking to the runner: log lines that cannot be commands, annotations of our own, outputs and the job summary."""

import os
from collections.abc import Mapping
from pathlib import Path

from mcptrust.model.errors import McptrustError
from mcptrust.model.location import Location, Span
from mcptrust.reports.annotations import command
from mcptrust.text.escape import log_line
from mcptrust.text.secrets import redact


def log(text: str) -> None:
    for line in text.rstrip("\n").split("\n"):
        print(log_line(line))


def notice(message: str) -> None:
    _say("notice", message)


def warning(message: str) -> None:
    _say("warning", message)


def error(failure: McptrustError) -> None:
    _say("error", str(failure), Location(failure.path, span=Span(failure.line or 1)))


def _say(level: str, message: str, location: Location | None = None) -> None:
    print(command(level, "mcptrust", [redact(message)], location))


def set_outputs(outputs: Mapping[str, str]) -> None:
    """No value may hold a line break. None comes from the scanned files, and inputs are checked."""
    _append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))


def add_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", markdown)


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)
