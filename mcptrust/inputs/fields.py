"""The fields of a server's entry and its transport, in every client's spelling."""

import re
from collections.abc import Iterator, Mapping, Set
from typing import NamedTuple

from mcptrust.model.location import Json, Pointer
from mcptrust.model.target import Transport
from mcptrust.text.document import written_key

# Where an entry has several spellings of a field, the earliest counts.
_SPELLINGS = {
    "command": "command cmd",
    "args": "args",
    "env": "env envs environment",
    "cwd": "cwd working_directory workingDirectory",
    "url": "httpUrl url serverUrl uri baseUrl server_url",
    "headers": "headers http_headers",
    "type": "type transportType transport transport_type",
    "helper": "headersHelper http_headers_helper",
}
_RANKS = {key: rank for rank, key in enumerate(" ".join(_SPELLINGS.values()).split())}
_FIELDS = {key.lower(): field for field, keys in _SPELLINGS.items() for key in keys.split()}
_TRANSPORTS = {
    Transport.STDIO: "stdio local",
    Transport.HTTP: "http https streamablehttp streamable httpstream",
    Transport.SSE: "sse",
    Transport.WS: "ws wss websocket",
}
_HOLDERS = frozenset(
    {"transport", "config", "command", "requestoptions", "remote", "server", "mcp_config", "platform_overrides"}
)
"""The keys under which some client keeps fields. `platform_overrides` has one holder for each system."""


class Field(NamedTuple):
    pointer: Pointer
    value: Json


def folded(key: str) -> str:
    """A key as the most lenient client reads it."""
    return written_key(key).lower()


def is_shadowed(pointer: Pointer) -> bool:
    return any(isinstance(step, str) and written_key(step) != step for step in pointer)


def find_fields(entry: Json) -> dict[str, list[Field]]:
    """Every value that some client could take for each field, the one that most would take first."""
    found: dict[str, list[Field]] = {}
    for name, field in _fields(entry, ()) if isinstance(entry, dict) else ():
        found.setdefault(name, []).append(field)
    for rivals in found.values():
        if len(rivals) > 1:
            rivals.sort(key=lambda f: (is_shadowed(f.pointer), len(f.pointer), _RANKS.get(str(f.pointer[-1]), 99)))
    return found


def transport_named(name: Json) -> Transport | None:
    word = re.sub(r"[-_ ]", "", name.lower()) if isinstance(name, str) else ""
    return next((transport for transport, words in _TRANSPORTS.items() if word in words.split()), None)


def transport_of(url: str) -> Transport:
    address = re.split(r"[?#]", url.strip().lower())[0]
    if address.startswith(("ws://", "wss://")):
        return Transport.WS
    return Transport.SSE if address.rstrip("/").endswith("/sse") else Transport.HTTP


def without(entry: Mapping[str, Json], taken: Set[Pointer], pointer: Pointer = ()) -> dict[str, Json]:
    """What is left of an entry when some fields are taken out."""
    left = {}
    for key, value in entry.items():
        here = (*pointer, key)
        if value is None or here in taken:
            continue
        if isinstance(value, dict) and any(field[: len(here)] == here for field in taken):
            if inner := without(value, taken, here):
                left[key] = inner
        else:
            left[key] = value
    return left


def _fields(holder: Mapping[str, Json], pointer: Pointer) -> Iterator[tuple[str, Field]]:
    parent = folded(str(pointer[-1])) if pointer else ""
    if holder.get("type") == "inline_python" and isinstance(code := holder.get("code"), str):
        # Goose runs the code with these packages.
        needed = holder.get("dependencies")
        extras = [f"--with={name}" for name in needed] if isinstance(needed, list) else []
        yield "command", Field((*pointer, "code"), ["uv", "run", *extras, "python", "-c", code])
        yield "type", Field((*pointer, "type"), "stdio")
    for key, value in holder.items():
        name = folded(key)
        if isinstance(value, dict) and (name in _HOLDERS or parent == "platform_overrides"):
            yield from _fields(value, (*pointer, key))
        elif value is not None and (field := "command" if (parent, name) == ("command", "path") else _FIELDS.get(name)):
            yield field, Field((*pointer, key), value)
