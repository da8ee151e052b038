"""Raw JSON-RPC: what a transport delivers, and the bounded readers behind it.

The SDK's typed client drops unknown fields, rejects whole pages and sees no repeated key, so nothing here uses it.
"""

import json
import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from mcptrust.model.location import Json, Pointer
from mcptrust.text.limits import MAX_DEPTH, MAX_FILE_BYTES

MAX_MESSAGE_BYTES = MAX_FILE_BYTES
TOO_LARGE = f"sent a message of more than {MAX_MESSAGE_BYTES >> 20} MiB"
META = "io.modelcontextprotocol/"
"""The prefix of the protocol's own `_meta` keys."""

_TOO_DEEP = f"sent a message nested more than {MAX_DEPTH} levels deep"
_CHUNK = 1 << 16


class LiveError(Exception):
    """A server could not be used. The cause reads on from "the server ...".

    `said` is the server's own text, uncut, so that secrets can be scrubbed from it before it is shortened.
    """

    retry_after: float | None = None
    """For a request that was throttled, the seconds after which it may be sent again."""

    def __init__(self, cause: str, *, said: str = "", status: int | None = None, challenge: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.said = said
        self.status = status
        self.challenge = challenge
        """The `WWW-Authenticate` header."""


class TimedOutError(LiveError):
    """A deadline passed."""


class RpcError(LiveError):
    """A request was answered with a JSON-RPC error."""

    def __init__(self, method: str, error: Json, status: int | None = None) -> None:
        self.error: dict[str, Json] = error if isinstance(error, dict) else {"message": error}
        self.code: int | None = code if isinstance(code := self.error.get("code"), int) else None
        super().__init__(
            f"answered {method} with error {self.code}", said=str(self.error.get("message")), status=status
        )


@dataclass(frozen=True, slots=True)
class Received:
    message: dict[str, Json]
    duplicates: tuple[Pointer, ...] = ()
    """The values that a later, equal key shadows. Each stays in the message, as `name (duplicate 1)`."""
    size: int = 0


@dataclass(frozen=True, slots=True)
class Junk:
    """Output that is not JSON-RPC. Clients skip it."""

    text: str


@dataclass(frozen=True, slots=True)
class Failed:
    """One request will get no answer; the connection lives on."""

    request_id: Json
    error: LiveError


@dataclass(frozen=True, slots=True)
class Closed:
    """The connection has ended, and not because it was asked to."""

    error: LiveError


Event: TypeAlias = Received | Junk | Failed | Closed
Deliver: TypeAlias = Callable[[Event], None]
"""Called on a transport's own threads, as things arrive."""


class Connection(Protocol):
    def send(self, message: Json, headers: Mapping[str, str] | None = None) -> None:
        """Queue a message, from any thread. It never blocks or raises: trouble is delivered as an event."""

    def close(self) -> None:
        """Release everything. It may be called again, and from any thread."""


Opener: TypeAlias = Callable[[Deliver], Connection]


def spawn(target: Callable[..., object], *args: object) -> threading.Thread:
    """Start a thread that a stalled server cannot use to keep the process alive."""
    thread = threading.Thread(target=target, args=args, daemon=True)
    thread.start()
    return thread


def encode(message: Json) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode()


def is_request(message: Json) -> bool:
    return "method" in message and "id" in message


def answers(message: Json, request_id: Json) -> bool:
    """Whether a message answers that request. The TypeScript SDK takes "1" for 1, so this does too."""
    return "method" not in message and str(message.get("id")) == str(request_id)


class _Shadowed(str):
    """The stand-in for a key that its object repeats."""


def parse_messages(data: bytes) -> list[Received]:
    """One message, or those of a batch. Raises ValueError for what is not JSON-RPC, and LiveError past a limit."""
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
        raise LiveError(_TOO_DEEP) from None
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
            raise LiveError(_TOO_DEEP)
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(key, _Shadowed):
                found.append((*pointer, str(key)))
            if child and isinstance(child, dict | list):
                pending.append(((*pointer, key), child))
    return tuple(found)


def read_lines(read: Callable[[int], bytes]) -> Iterator[bytes]:
    """The lines of a stream, without their ends. `read` returns what is there, and nothing at the end."""
    line = bytearray()
    while chunk := read(_CHUNK):
        *ended, rest = chunk.split(b"\n")
        for part in ended:
            yield bytes(line + part)
            line.clear()
        line += rest
        if len(line) > MAX_MESSAGE_BYTES:
            raise LiveError(TOO_LARGE)
    if line:
        yield bytes(line)


def read_events(chunks: Iterator[bytes]) -> Iterator[tuple[str, bytes]]:
    """The (name, data) of each server-sent event that has data."""
    normalised = _with_line_feeds(chunks)
    name, data = "message", bytearray()
    for line in read_lines(lambda _: next(normalised, b"")):
        field, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        if not line:
            if data.strip():
                yield name, bytes(data[:-1])
            name, data = "message", bytearray()
        elif field == b"event":
            name = value.decode(errors="replace").strip() or "message"
        elif field == b"data":
            data += value.removeprefix(b" ") + b"\n"
            if len(data) > MAX_MESSAGE_BYTES:
                raise LiveError(TOO_LARGE)


def _with_line_feeds(chunks: Iterator[bytes]) -> Iterator[bytes]:
    after_return = False
    for chunk in chunks:
        rest = chunk.removeprefix(b"\n") if after_return else chunk
        after_return = chunk.endswith(b"\r")
        if rest:
            yield rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
