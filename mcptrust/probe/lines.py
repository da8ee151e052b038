"""The three ways to hold a conversation over HTTP, by hand, so that a check can break any one rule."""

import itertools
import queue
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Self

from mcptrust.client.client import MODERN, initialize_params, modern_meta
from mcptrust.client.guard import origin_of
from mcptrust.client.http import SESSION, STREAM_HEADERS, VERSION_HEADER, modern_headers
from mcptrust.client.messages import LiveError, Received, TimedOutError, answers, encode, read_events, spawn, to_events
from mcptrust.client.web import Web, resolve
from mcptrust.model.location import Json
from mcptrust.probe.wire import Exchange, Wire, head_of

_INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}
_MAX_EVENTS = 200


class Line(ABC):
    """One conversation, in which every request carries the same headers. Entering it greets the server."""

    opening: Exchange

    def __init__(self, wire: Wire, url: str, headers: Mapping[str, str]) -> None:
        self.wire = wire
        self.url = url
        self.headers = dict(headers)
        self._ids = itertools.count(1)

    def __enter__(self) -> Self:
        self.opening = self._greet()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_open(self) -> bool:
        return bool(self.opening.result and self.opening.result.keys() & {"protocolVersion", "supportedVersions"})

    @property
    def version(self) -> str:
        return str((self.opening.result or {}).get("protocolVersion", MODERN))

    def message(self, method: str, params: Json = None) -> dict[str, Json]:
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params or {}}

    def ask(self, method: str, params: Json = None) -> Exchange:
        return self.post(self.message(method, params))

    def post(self, message: Json | bytes, changes: Mapping[str, str | None] | None = None) -> Exchange:
        """Send anything. `changes` replace the line's headers, and None removes one."""
        headers = {**self.headers, **(changes or {})}
        return self.wire.post(self.url, {name: value for name, value in headers.items() if value is not None}, message)

    def list_tools(self) -> Exchange:
        """The answer to `tools/list`, or the refusal that came before it."""
        return self.ask("tools/list") if self.is_open else self.opening

    @abstractmethod
    def _greet(self) -> Exchange: ...

    @abstractmethod
    def close(self) -> None: ...


class ModernLine(Line):
    def message(self, method: str, params: Json = None) -> dict[str, Json]:
        return super().message(method, {"_meta": modern_meta({}), **(params or {})})

    def post(self, message: Json | bytes, changes: Mapping[str, str | None] | None = None) -> Exchange:
        # A broken body has nothing to mirror, and should get as far as the server's parser.
        mirrored = {} if isinstance(message, bytes) else modern_headers(message)
        return super().post(
            message, {VERSION_HEADER: MODERN, "Mcp-Method": "tools/list", **mirrored, **(changes or {})}
        )

    def _greet(self) -> Exchange:
        return self.ask("server/discover")

    def close(self) -> None:
        """The modern era has no sessions."""


class LegacyLine(Line):
    session: str | None = None
    _ready = False

    def post(self, message: Json | bytes, changes: Mapping[str, str | None] | None = None) -> Exchange:
        # Most lines are only greeted, so the rest of the handshake waits until it is needed.
        if not self._ready and hasattr(self, "opening"):
            self._ready = True
            super().post(_INITIALIZED)
        return super().post(message, changes)

    def _greet(self) -> Exchange:
        opening = self.ask("initialize", initialize_params({}))
        if opening.result:
            self.session = opening.headers.get(SESSION.lower())
            self.headers[VERSION_HEADER] = str(opening.result.get("protocolVersion"))
            self.headers |= {SESSION: self.session} if self.session else {}
        return opening

    def close(self) -> None:
        self.end_session()

    def end_session(self) -> Exchange | None:
        session, self.session = self.session, None
        return self.wire.send("DELETE", self.url, self.headers) if session else None


class SseLine(Line):
    """The transport of revision 2024-11-05."""

    stream: Exchange
    """The GET, with its first event."""

    def __init__(self, wire: Wire, url: str, headers: Mapping[str, str]) -> None:
        super().__init__(wire, url, headers)
        self._web = Web(wire.guard)
        self._events: queue.SimpleQueue[Exchange] = queue.SimpleQueue()

    def post(self, message: Json | bytes, changes: Mapping[str, str | None] | None = None) -> Exchange:
        started = time.monotonic()
        posted = super().post(message, changes)
        if posted.answer or not (
            posted.status and posted.status < 300 and isinstance(message, dict) and "id" in message
        ):
            return posted
        deadline = self.wire.request_deadline
        while not (event := self._next(deadline)).error and not answers(event.answer, message["id"]):
            pass
        seconds = time.monotonic() - started
        if event.error:
            return self.wire.shown(Exchange(posted.request, error=event.error, seconds=seconds))
        return self.wire.shown(replace(posted, body=event.body, answer=event.answer, seconds=seconds))

    def _greet(self) -> Exchange:
        headers = self.headers | STREAM_HEADERS
        spawn(self._listen, headers)
        request = self.wire.describe("GET", self.url, headers)
        first = self._next(self.wire.request_deadline)
        # The endpoint's query holds the session's id.
        self.stream = self.wire.shown(replace(first, request=request, body=first.body.partition("?")[0]))
        endpoint = self.url
        with suppress(LiveError):
            endpoint = resolve(self.url, first.body.removeprefix("endpoint: "))
        if not first.body or origin_of(endpoint) != origin_of(self.url):
            return self.stream
        self.url = endpoint
        if query := endpoint.partition("?")[2]:
            self.wire.scrubber.add(f"?{query}", "?<session>")
        opening = self.ask("initialize", initialize_params({}))
        if opening.result:
            self.post(_INITIALIZED)
        return opening

    def close(self) -> None:
        self._web.close()

    def _next(self, deadline: float) -> Exchange:
        with suppress(queue.Empty):
            if (left := deadline - time.monotonic()) > 0:
                return self._events.get(timeout=left)
        return Exchange(error=TimedOutError("did not answer in time"))

    def _listen(self, headers: Mapping[str, str]) -> None:
        try:
            with self._web.open("GET", self.url, headers) as reply:
                events = read_events(reply.chunks) if reply.is_stream and reply.status == 200 else iter(())
                name, data = next(events, ("", b""))
                body = f"endpoint: {data.decode(errors='replace').strip()}" if name == "endpoint" else ""
                self._events.put(replace(head_of(reply), body=body))
                for _, data in itertools.islice(events, _MAX_EVENTS if body else 0):
                    for event in to_events(data):
                        if isinstance(event, Received) and "method" not in event.message:
                            self._events.put(Exchange(body=encode(event.message).decode(), answer=event.message))
            raise LiveError("closed its event stream")
        except LiveError as error:
            self._events.put(Exchange(error=error))
