"""Raw JSON-RPC: what a transport delivers, and the bounded readers behind it.

The SDK's client drops unknown fields, rejects whole pages, sees no repeated key and has no size limit. A scanner must
see all that a server sends, so nothing here uses it.
"""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from mcptrust.model.location import Json, Pointer
from mcptrust.net.errors import Response, ServerError
from mcptrust.text.limits import MAX_DEPTH, MAX_FILE_BYTES

MAX_MESSAGE_BYTES = MAX_FILE_BYTES
TOO_LARGE = f"sent a message of more than {MAX_MESSAGE_BYTES >> 20} MiB"
META = "io.modelcontextprotocol/"
"""The prefix of the protocol's own `_meta` keys."""
CANCELLED = "notifications/cancelled"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
UNSUPPORTED_VERSION = -32022

_TOO_DEEP = f"sent a message nested more than {MAX_DEPTH} levels deep"
_CHUNK = 1 << 16
_KEPT_ENDS = 512


class RpcError(ServerError):
    """A request was answered with a JSON-RPC error."""

    def __init__(self, method: str, error: Json, response: Response | None = None) -> None:
        self.error: dict[str, Json] = error if isinstance(error, dict) else {"message": error}
        self.code: int | None = code if isinstance(code := self.error.get("code"), int) else None
        cause = f"answered {method} with error {self.code}"
        super().__init__(cause, detail=str(self.error.get("message")), response=response)


@dataclass(frozen=True, slots=True)
class Received:
    message: dict[str, Json]
    duplicates: tuple[Pointer, ...] = ()
    """The values that a later, equal key shadows. Each stays in the message, as `name (duplicate 1)`."""
    size: int = 0
    response: Response | None = None
    """The HTTP response that carried it."""


@dataclass(frozen=True, slots=True)
class Junk:
    """Output that is not JSON-RPC. Clients skip it."""

    text: str


@dataclass(frozen=True, slots=True)
class Failed:
    """One request will get no answer; the connection lives on."""

    request_id: Json
    error: ServerError


@dataclass(frozen=True, slots=True)
class Closed:
    """The connection has ended, and not because it was asked to."""

    error: ServerError


Event: TypeAlias = Received | Junk | Failed | Closed
Deliver: TypeAlias = Callable[[Event], None]
"""Called on a transport's own threads, as things arrive."""


Headers: TypeAlias = Mapping[str, str | None]
"""HTTP headers for one message. None removes one that the transport would send."""


class Connection(Protocol):
    def send(self, message: Json, headers: Headers | None = None) -> None:
        """Queue a message, from any thread. It never blocks or raises: a failure is delivered as an event."""

    def close(self) -> None:
        """Release everything. It may be called again, and from any thread."""


Opener: TypeAlias = Callable[[Deliver], Connection]


def encode(message: Json) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode()


def is_request(message: Json) -> bool:
    return "method" in message and "id" in message


class _Shadowed(str):
    """The stand-in for a key that its object repeats."""


def parse_messages(data: bytes) -> list[Received]:
    """One message, or those of a batch. Raises ValueError for what is not JSON-RPC, and ServerError past a limit."""
    repeats = False

    def keep_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
        nonlocal repeats
        merged = dict(pairs)
        if len(merged) == len(pairs):
            return merged
        repeats = True
        return _rename_shadowed(pairs)

    try:
        text = data.decode("utf-8-sig", "replace")
        value = json.loads(text, object_pairs_hook=keep_repeats, parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise ServerError(_TOO_DEEP) from None
    batch = value if isinstance(value, list) else [value]
    if not batch or not all(isinstance(one, dict) and one.keys() & {"method", "result", "error"} for one in batch):
        raise ValueError("not a JSON-RPC message")
    walk = repeats or data.count(b"{") + data.count(b"[") > MAX_DEPTH
    return [Received(one, _shadowed(one) if walk else (), len(data) // len(batch)) for one in batch]


def to_events(data: bytes) -> list[Event]:
    """The same for a transport, where junk is an event and blank input is nothing."""
    try:
        return [*parse_messages(data)]
    except ValueError:
        return [Junk(data.decode(errors="replace").strip())] if data.strip() else []


def _finite(text: str) -> float | str:
    # A lock must stay JSON, which has no spelling for these numbers.
    return number if math.isfinite(number := float(text)) else text


def _rename_shadowed(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    left = Counter(key for key, _ in pairs)
    numbers: Counter[str] = Counter()
    merged: dict[str, Json] = {}
    for key, value in pairs:
        left[key] -= 1
        name = key
        while left[key] and name in left:
            numbers[key] += 1
            name = _Shadowed(f"{key} (duplicate {numbers[key]})")
        merged[name] = value
    return merged


def _shadowed(message: Json) -> tuple[Pointer, ...]:
    found: list[Pointer] = []
    pending: list[tuple[Pointer, Json]] = [((), message)]
    while pending:
        pointer, node = pending.pop()
        if len(pointer) >= MAX_DEPTH:
            raise ServerError(_TOO_DEEP)
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(key, _Shadowed):
                found.append((*pointer, str(key)))
            if child and isinstance(child, dict | list):
                pending.append(((*pointer, key), child))
    return tuple(found)


class LongLine(bytes):
    """The two ends of a line that was over the limit."""


def read_lines(read: Callable[[int], bytes], *, skip_long: bool = False) -> Iterator[bytes]:
    """The lines of a stream, without their ends. `read` returns what is there, and nothing at the end.

    A line over the limit raises ServerError, or with `skip_long` comes as a `LongLine`.
    """
    line, kind = bytearray(), bytes
    while chunk := read(_CHUNK):
        *ended, rest = chunk.split(b"\n")
        for part in ended:
            yield kind(line + part)
            line, kind = bytearray(), bytes
        line += rest
        if len(line) > MAX_MESSAGE_BYTES:
            if not skip_long:
                raise ServerError(TOO_LARGE)
            line, kind = line[:_KEPT_ENDS] + line[-_KEPT_ENDS:], LongLine
    if line:
        yield kind(line)
