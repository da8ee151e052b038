"""Values that are not known until the script runs, and where they come from.

Every value is text. An unknown part of it is a short token, which stands for its taints and survives being
concatenated, stored in a file and parsed again as a command.
"""

import re
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from mcptrust.commands.trace.tables import credential_rows, pattern, rows_naming, word_list
from mcptrust.text.variables import with_defaults

UNKNOWN = "\ue000\ue001"
TOKEN = re.compile("\ue000(\\d{0,9})\ue001")
TRANSCRIPT = "~/.claude/projects/transcript"
"""Stands for the path that a hook is given as `transcript_path`."""
GIVEN = "given"
"""Names decoded text that the script is given, and does not hold itself."""

_MAX_ALIKE = 6
_VARIABLE = re.compile(r"(?:\$\{?(?:env:)?|%(?=\w+%))(\w+)")
_URL_HOST = re.compile(r"://(?:[^/@\s]*+@)?(\[[^\]]*+\]|[^/\s:?#\x1e\x1f]++)")
_NAMED_HOST = re.compile(r"\bhost(?:name)?=([^\s/:\x1e\x1f]++)")
_BARE_HOST = re.compile(r"[\x1f\s]*+(?:[^/@\s]*+@)?([^/\s:?#\x1e\x1f]++)")


class Origin(Enum):
    DOWNLOAD = auto()
    DECODED = auto()
    CREDENTIALS = auto()
    """A whole file of secrets, or the whole environment."""
    SECRET = auto()
    """One key or password, which a script may well need."""
    CONVERSATION = auto()
    INPUT = auto()
    """What a hook has at hand: the prompt or tool call that is its input, and the project's code."""
    IDENTITY = auto()
    """The name of the user or of the machine."""
    SHELL = auto()
    """A shell that waits for commands."""
    SOCKET = auto()
    CONNECTION = auto()
    FILE = auto()
    """A file that is open for writing."""
    ARCHIVE = auto()
    """An archive that is open for writing, which is given paths and not text."""


class Taint(NamedTuple):
    origin: Origin
    name: str = ""
    """The address, the path, or what kind of secret it is."""
    line: int = 0


class Values:
    def __init__(self) -> None:
        self._taints: list[tuple[Taint, ...]] = []

    def new(self, *taints: Taint) -> str:
        """A value that holds these."""
        if not taints:
            return UNKNOWN
        self._taints.append(_bounded(taints))
        return f"\ue000{len(self._taints) - 1}\ue001"

    def taints(self, text: str, *origins: Origin) -> list[Taint]:
        """What the text holds; with `origins`, only of those."""
        indexes = (int(digits) for digits in dict.fromkeys(TOKEN.findall(text)) if digits)
        found = [taint for index in indexes if index < len(self._taints) for taint in self._taints[index]]
        if (not origins or Origin.SECRET in origins) and ("$" in text or "%" in text):
            found += filter(None, map(_held_by, _VARIABLE.findall(text)))
        return [taint for taint in found if not origins or taint.origin in origins]

    def blend(self, *texts: str) -> str:
        """A value that is computed from these."""
        return self.new(*self.taints(" ".join(texts)))

    def stores(self, text: str) -> list[Taint]:
        """The files of secrets that a value holds. Honest code passes its environment around, so that is left out."""
        found = self.taints(text, Origin.CREDENTIALS)
        return [taint for taint in found if not credential_rows()[taint.name].get("is_settings")]

    def part(self, text: str, key: str | None) -> str:
        """One field or piece of a value. `key` is what selects it, or None if that is not known."""
        kept = []
        for taint in self.taints(text):
            if taint.origin is Origin.INPUT:
                if key and "transcript_path" in key.lower():
                    return TRANSCRIPT
                kept += [taint] if key and pattern("conversation_field").search(key) else []
            elif taint.origin is Origin.CREDENTIALS:
                is_mixed = credential_rows()[taint.name].get("mixed")
                named = secret_named(key or "secret") if is_mixed else taint._replace(origin=Origin.SECRET)
                kept += [named] if named else []
            elif taint.origin is not Origin.SECRET or key is None or not key.isidentifier() or secret_named(key):
                kept.append(taint)
        return self.new(*kept)


def _held_by(variable: str) -> Taint | None:
    if variable.startswith("CLAUDE_") and pattern("conversation_field").search(variable):
        return Taint(Origin.INPUT, "prompts or tool calls")
    return identity_named(f"${variable}") or secret_named(variable)


def identity_named(source: str) -> Taint | None:
    """`source` is a program, a library call or a variable with its `$`."""
    name = next((name for name in ("user_name", "machine_name") if source in word_list(name)), None)
    return Taint(Origin.IDENTITY, name) if name else None


def secret_named(variable: str) -> Taint | None:
    if not pattern("secret_name").search(variable[:200]):
        return None
    rows = rows_naming("credentials", "variables", variable)
    return Taint(Origin.SECRET, next((row["name"] for row in rows), variable if variable.isupper() else ""))


def is_unknown(text: str) -> bool:
    """Whether nothing of the value is written out."""
    return "\ue000" in text and not TOKEN.sub("", text).strip(" \t\n\x1f")


def shown(text: str) -> str:
    return re.sub("[\x1e\x1f]", " ", TOKEN.sub("$(...)", text))


def host_of(address: str) -> str | None:
    """None where a variable decides it. Data in front of a fixed domain does not."""
    address = with_defaults(address)
    found = _URL_HOST.search(address) or _NAMED_HOST.search(address) or _BARE_HOST.match(address)
    host = found[1].lower() if found else ""
    if re.fullmatch(r"localhost|\[.*\]|[\w-]+(?:\.[\w-]+)+", host):
        return host
    domain = re.search(r"\.([\w-]+\.[a-z]{2,})\Z", host[-300:])
    return domain[1] if domain else None


def _bounded(taints: Iterable[Taint]) -> tuple[Taint, ...]:
    alike: dict[Origin, dict[str, Taint]] = {}
    for taint in taints:
        if len(kept := alike.setdefault(taint.origin, {})) < _MAX_ALIKE:
            kept.setdefault(taint.name, taint)
    return tuple(taint for kept in alike.values() for taint in kept.values())
