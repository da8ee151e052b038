"""The table of clients (`data/clients.toml`), and which of them loads a file of a given name."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from typing import Any, Generic, TypeVar

from mcptrust import data
from mcptrust.inputs.fields import folded
from mcptrust.model.location import Json, Pointer
from mcptrust.model.target import Transport

GENERIC = "generic"
"""The client of a config that is known only by its shape."""

_T = TypeVar("_T")


class Purpose(StrEnum):
    """What a file is to its client. Each value is the table's key for such files."""

    CONFIG = "configs"
    SETTINGS = "settings"
    PLUGIN = "plugins"


@dataclass(frozen=True, slots=True)
class AllowRules:
    at: str
    separator: str
    prefix: str = ""
    suffix: str = ""
    deny: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Client:
    """One row. The table's header explains the fields."""

    key: str
    name: str
    files: Mapping[Purpose, Sequence[str]]
    servers: Sequence[str] = ("mcpServers",)
    reference: str | None = None
    untyped: Transport | None = None
    switch: Mapping[str, str] = field(default_factory=dict)
    approve_all: Mapping[str, Json] = field(default_factory=dict)
    start_all: Mapping[str, Json] = field(default_factory=dict)
    allow: AllowRules | None = None
    off: str | None = None
    off_in: str | None = None
    only: str | None = None


@dataclass(frozen=True, slots=True)
class ClientUse:
    """How a client uses one file."""

    client: Client
    purpose: Purpose
    project: str
    """The folder in which the client is opened. Its settings there apply to its servers there."""


@cache
def clients() -> dict[str, Client]:
    return {key: _client(key, dict(row)) for key, row in data.load("clients.toml").items()}


def client(key: str | None) -> Client:
    return clients()[key or GENERIC]


def client_use_of(path: str) -> ClientUse | None:
    found = _files().search(path)
    return ClientUse(*found[0], project=found[1]) if found else None


def project_of_folder(path: str) -> str | None:
    """The project for which a client looks into this folder, if any does."""
    found = _folders().search(path)
    return found[1] if found else None


def values_at(value: Json, route: str) -> list[tuple[Pointer, Json]]:
    """Every value that a route of the table leads to, shadowed ones and other letter cases included."""
    found: list[tuple[Pointer, Json]] = [((), value)]
    for step in route.lower().split("/"):
        found = [
            ((*pointer, key), child)
            for pointer, node in found
            if isinstance(node, dict)
            for key, child in node.items()
            if step in ("*", folded(key))
        ]
    return found


def _client(key: str, row: dict[str, Any]) -> Client:
    files = {purpose: row.pop(purpose, ()) for purpose in Purpose}
    if "allow" in row:
        row["allow"] = AllowRules(**row["allow"])
    if "untyped" in row:
        row["untyped"] = Transport(row["untyped"])
    return Client(key=key, files=files, **row)


def _relative_patterns() -> Iterator[tuple[str, Client, Purpose]]:
    for owner in clients().values():
        for purpose, patterns in owner.files.items():
            for pattern in patterns:
                yield pattern.split("/", 1)[1] if pattern[0] in "~{" else pattern, owner, purpose


class _Patterns(Generic[_T]):
    """Path patterns, filed so that a path is tried against almost none of them."""

    def __init__(self, rows: Iterable[tuple[str, _T]]) -> None:
        self._rows = sorted(rows, key=lambda row: (-row[0].count("/"), -len(row[0]), row[0]))
        self._by_step: dict[str, list[int]] = {}
        self._by_piece: list[tuple[str, int]] = []
        for index, (pattern, _) in enumerate(self._rows):
            if whole_steps := [step for step in pattern.lower().split("/") if "*" not in step]:
                self._by_step.setdefault(whole_steps[0], []).append(index)
            else:
                self._by_piece.append((max(pattern.lower().split("*"), key=len), index))

    def search(self, path: str) -> tuple[_T, str] | None:
        """What the most specific pattern that ends the path stands for, and the folder in front of it."""
        lowered = path.lower()
        indexes = [index for piece, index in self._by_piece if piece in lowered]
        for step in self._by_step.keys() & lowered.split("/"):
            indexes += self._by_step[step]
        for index in sorted(indexes):
            pattern, meaning = self._rows[index]
            if match := _compiled(pattern).search(path):
                return meaning, path[: match.start()].rstrip("/")
        return None


@cache
def _files() -> _Patterns[tuple[Client, Purpose]]:
    return _Patterns((pattern, (owner, purpose)) for pattern, owner, purpose in _relative_patterns())


@cache
def _folders() -> _Patterns[None]:
    # Only the dot-folders of projects: `Code` or `Claude` is a client's folder only in a user's own settings.
    steps = [pattern.split("/") for pattern, _, _ in _relative_patterns() if pattern.startswith(".")]
    return _Patterns({("/".join(parts[:length]), None) for parts in steps for length in range(1, len(parts))})


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    wildcards = {"**/": "(?:[^/]+/)*", "**": ".+", "*": "[^/]*"}
    body = "".join(wildcards.get(piece) or re.escape(piece) for piece in re.split(r"(\*\*/?|\*)", pattern))
    return re.compile(rf"(?<![^/]){body}\Z", re.IGNORECASE | re.DOTALL)
