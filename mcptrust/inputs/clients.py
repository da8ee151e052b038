"""The table of clients (`data/clients.toml`), and which of them loads a file of a given name."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from typing import Any

from mcptrust import data
from mcptrust.inputs.fields import folded
from mcptrust.inputs.path_patterns import PathPatterns, relative
from mcptrust.model.location import Json, Pointer
from mcptrust.model.target import Transport

GENERIC = "generic"
"""The client of a config that is known only by its shape."""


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
    wildcards: bool = False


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
    approve_all_with: Mapping[str, Json] = field(default_factory=dict)
    start_all: Mapping[str, Json] = field(default_factory=dict)
    allow: Sequence[AllowRules] = ()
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
            for key, child in members(node)
            if step == "*" or (isinstance(key, str) and step == folded(key))
        ]
    return found


def members(node: Json) -> Iterable[tuple[str | int, Json]]:
    """The keys of a map or the indexes of a list, each with its value."""
    return node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()


def _client(key: str, row: dict[str, Any]) -> Client:
    files = {purpose: row.pop(purpose, ()) for purpose in Purpose}
    row["allow"] = [AllowRules(**form) for form in row.get("allow", ())]
    if "untyped" in row:
        row["untyped"] = Transport(row["untyped"])
    return Client(key=key, files=files, **row)


def _relative_patterns() -> Iterator[tuple[str, Client, Purpose]]:
    for owner in clients().values():
        for purpose, patterns in owner.files.items():
            for pattern in patterns:
                yield relative(pattern), owner, purpose


@cache
def _files() -> PathPatterns[tuple[Client, Purpose]]:
    return PathPatterns((pattern, (owner, purpose)) for pattern, owner, purpose in _relative_patterns())


@cache
def _folders() -> PathPatterns[None]:
    # Only the dot-folders of projects: `Code` or `Claude` is a client's folder only in a user's own settings.
    steps = [pattern.split("/") for pattern, _, _ in _relative_patterns() if pattern.startswith(".")]
    return PathPatterns({("/".join(parts[:length]), None) for parts in steps for length in range(1, len(parts))})
