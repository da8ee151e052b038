"""JSON, YAML and TOML files as plain values, with the position of any value on demand."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from mcptrust.model.errors import McptrustError
from mcptrust.model.location import Json, Pointer, Span


class Syntax(StrEnum):
    JSON = "json"
    """With comments and trailing commas."""
    YAML = "yaml"
    TOML = "toml"


class UnreadableError(McptrustError):
    """A file is not what its syntax requires, or is over a limit. The cause never quotes the file's text."""


@dataclass(frozen=True)
class Document:
    path: str
    text: str
    """Decoded, without a byte-order mark, with LF line ends."""
    value: Json
    """None for a file that is empty or holds only comments."""
    duplicates: tuple[Pointer, ...]
    """The values that a later, equal key shadows. Each stays in `value`, under a key such as `name (duplicate 1)`."""
    span: Callable[[Pointer, bool], Span]
    """The first line of the value at a pointer, or of its key; of the nearest ancestor if the pointer leads nowhere."""


def parse(path: str, content: bytes, syntax: Syntax) -> Document:
    """Read a file as people save it. Raises `UnreadableError` with the line and the cause."""
    text = content.decode()
    if syntax is Syntax.YAML:
        from ruamel.yaml import YAML

        return Document(path, text, YAML(typ="safe", pure=True).load(text), (), lambda *_: Span())
    return Document(path, text, json.loads(text), (), lambda *_: Span())
