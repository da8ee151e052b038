"""The two HTTP transports: Streamable HTTP, and the HTTP+SSE of revision 2024-11-05."""

import base64
import json
import queue
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from mcptrust.client.destination import Endpoint
from mcptrust.client.messages import (
    CANCELLED,
    MAX_MESSAGE_BYTES,
    META,
    Closed,
    Deliver,
    Event,
    Failed,
    Headers,
    Junk,
    Received,
    RpcError,
    encode,
    is_request,
    to_events,
)
from mcptrust.client.sse import EventStream
from mcptrust.model.location import Json
from mcptrust.net.errors import NetworkError, Response, ServerError
from mcptrust.net.guard import origin_of
from mcptrust.net.http import NETWORK_FAILURES, HttpClient, Reply, fetch, resolve
from mcptrust.net.threads import spawn

POST_HEADERS = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
STREAM_HEADERS = {"Accept": "text/event-stream"}
SESSION = "mcp-session-id"
VERSION_HEADER = "MCP-Protocol-Version"

_ERROR_BYTES = 1 << 16
_CLOSE_SECONDS = 2.0
_RESUME_FAILURES = 3


def modern_headers(message: Json) -> dict[str, str]:
    """The headers that mirror a request's body from revision 2026-07-28 on; none for a legacy message."""
    params = message.get("params")
    meta = params.get("_meta") if isinstance(params, dict) else None
    if not (isinstance(meta, dict) and f"{META}protocolVersion" in meta):
        return {}
    values = {VERSION_HEADER: meta[f"{META}protocolVersion"], "Mcp-Method": message.get("method")}
    if message.get("method") in ("tools/call", "prompts/get", "resources/read"):
        values["Mcp-Name"] = params.get("uri" if message["method"] == "resources/read" else "name")
    return {name: _header_value(value) for name, value in values.items() if isinstance(value, str)}


def parameter_headers(schema: Json, value: Json) -> dict[str, str]:
    """The arguments that a tool's schema marks with `x-mcp-header`, which a modern server wants as headers too."""
    if not isinstance(schema, dict):
        return {}
    if isinstance(header := schema.get("x-mcp-header"), str) and isinstance(value, str | int | float):
        return {f"Mcp-Param-{header}": _header_value(value if isinstance(value, str) else json.dumps(value))}
    headers: dict[str, str] = {}
    if isinstance(properties := schema.get("properties"), dict) and isinstance(value, dict):
        for name in properties.keys() & value.keys():
            headers |= parameter_headers(properties[name], value[name])
    return headers


def _header_value(text: str) -> str:
    """A value from a body, in the protocol's encoding where a header could not carry it as it is."""
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def body_events(reply: Reply, stream: EventStream) -> Iterator[Event]:
    """The messages of a JSON body or an event stream."""
    if reply.is_stream:
        bodies = (data for name, data in stream.read(reply.chunks) if name == "message")
        return _events(bodies, reply.summary())
    return _events([reply.read(MAX_MESSAGE_BYTES)], reply.summary())


def _events(bodies: Iterable[bytes], response: Response) -> Iterator[Event]:
    for body in bodies:
        yield from (replace(one, response=response) if isinstance(one, Received) else one for one in to_events(body))


def _check_status(reply: Reply, method: str) -> None:
    """Raise ServerError unless the reply is a success."""
    if reply.status < 300:
        return
    body = b"" if reply.is_stream else reply.start(_ERROR_BYTES)
    response = reply.summary(body.decode(errors="replace"))
    if reply.status == 429:
        raise ServerError(f"limits its rate, and answered {method} with HTTP 429", response=response)
    if reply.status in (401, 403):
        raise ServerError(f"needs a login (HTTP {reply.status})", response=response)
    if "location" in reply.headers:
        raise ServerError(f"has moved (HTTP {reply.status})", detail=reply.headers["location"], response=response)
    for event in to_events(body):
        if isinstance(event, Received) and isinstance(event.message.get("error"), dict):
            raise RpcError(method, event.message["error"], response)
    raise ServerError(f"answered {method} with HTTP {reply.status}", detail=response.body, response=response)


def _changed(headers: Mapping[str, str], changes: Headers | None) -> dict[str, str]:
    return {name: value for name, value in {**headers, **(changes or {})}.items() if value is not None}


class StreamableHttp:
    """Each message is a POST with a thread and a connection to itself, so a slow call holds up no other."""

    def __init__(self, endpoint: Endpoint, deliver: Deliver, *, listen: bool = True) -> None:
        """With `listen`, a legacy server's stream of unsolicited messages is opened after the handshake."""
        self.url = endpoint.url
        self.session: dict[str, str] = {}
        """The headers that a legacy handshake agreed on."""
        self._headers = dict(endpoint.headers)
        self._guard = endpoint.guard
        self._deliver = deliver
        self._should_listen = listen
        self._idle: list[HttpClient] = []
        self._busy: dict[HttpClient, Json] = {}
        self._lock = threading.Lock()
        self._notifying: threading.Thread | None = None
        self._closed = threading.Event()

    def headers_for(self, message: Json, changes: Headers | None = None) -> dict[str, str]:
        return _changed({**self._headers, **POST_HEADERS, **(modern_headers(message) or self.session)}, changes)

    def send(self, message: Json, headers: Headers | None = None) -> None:
        if message.get("method") == CANCELLED and modern_headers(self._abandon(message["params"]["requestId"])):
            # In the modern era, closing its stream is what cancels a request.
            return
        with self._lock:
            if self._closed.is_set():
                return
            http = self._idle.pop() if self._idle else HttpClient(self._guard)
            self._busy[http] = message
            thread = spawn(self._post, http, message, headers, self._notifying)
            # A server must have taken `notifications/initialized` before the next request reaches it.
            if message.get("method") == "notifications/initialized":
                self._notifying = thread

    def close(self) -> None:
        with self._lock:
            if self._closed.is_set():
                return
            self._closed.set()
            clients = [*self._idle, *self._busy]
            self._busy.clear()
        for http in clients:
            http.close()
        self.end_session()

    def end_session(self) -> bool:
        """Whether there was a session, and the server agreed to end it."""
        session, self.session = self.session, {}
        if SESSION in session:
            headers, deadline = self._headers | session, time.monotonic() + _CLOSE_SECONDS
            with suppress(ServerError):
                return (
                    fetch(self._guard, "DELETE", self.url, headers, read=Reply.summary, deadline=deadline).status < 300
                )
        return False

    def _abandon(self, request_id: Json) -> Json:
        """Stop waiting for a request's answer. Returns the request, or {} if it is not in flight."""
        with self._lock:
            for http, message in self._busy.items():
                if is_request(message) and message["id"] == request_id:
                    del self._busy[http]
                    http.close()
                    return message
        return {}

    def _post(self, http: HttpClient, message: Json, changes: Headers | None, after: threading.Thread | None) -> None:
        if after:
            after.join()
        method, stream = str(message.get("method")), EventStream()
        try:
            try:
                with http.open("POST", self.url, self.headers_for(message, changes), encode(message)) as reply:
                    _check_status(reply, method)
                    if method == "initialize":
                        self._join_session(reply)
                    if is_request(message):
                        self._read_answer(message, reply, stream)
                    elif not reply.is_stream:
                        reply.start(_ERROR_BYTES)
            except (NetworkError, _NoAnswerError):
                if not stream.last_id or modern_headers(message):
                    raise
                self._resume(http, message, stream)
        except ServerError as error:
            if is_request(message) and http in self._busy:
                self._deliver(Failed(message["id"], error))
        with self._lock:
            if http not in self._busy:
                return
            if method == "notifications/initialized" and self._should_listen:
                self._should_listen = False
                spawn(self._listen, http)
            else:
                del self._busy[http]
                self._idle.append(http)

    def _read_answer(self, request: Json, reply: Reply, stream: EventStream) -> None:
        junk = ""
        for event in body_events(reply, stream):
            message = event.message if isinstance(event, Received) else {}
            is_answer = "method" not in message and str(message.get("id")) == str(request["id"])
            if is_answer and request["method"] == "initialize" and isinstance(result := message.get("result"), dict):
                self.session[VERSION_HEADER] = str(result.get("protocolVersion"))
            self._deliver(event)
            if is_answer:
                # Reading to the end lets the connection be used again.
                with suppress(*NETWORK_FAILURES):
                    reply.start(_ERROR_BYTES)
                return
            junk = event.text if isinstance(event, Junk) else junk
        raise _NoAnswerError(f"gave no MCP answer to {request['method']}", detail=junk, response=reply.summary(junk))

    def _resume(self, http: HttpClient, request: Json, stream: EventStream) -> None:
        """Ask for the rest of a stream that ended early, until the request is answered or abandoned."""
        failures = 0
        while not self._closed.wait(stream.retry_seconds) and http in self._busy:
            position = stream.last_id
            try:
                with self._get(http, stream) as reply:
                    if not (reply.status == 200 and reply.is_stream):
                        cause = f"ended its answer to {request['method']} early, and refused to resume it"
                        raise ServerError(f"{cause} (HTTP {reply.status}); the request may have been carried out")
                    self._read_answer(request, reply, stream)
                    return
            except _NoAnswerError:
                failures = 0
            except NetworkError:
                failures = failures + 1 if stream.last_id == position else 0
                if failures == _RESUME_FAILURES:
                    raise

    def _join_session(self, reply: Reply) -> None:
        # The session belongs to whoever issued it, and the credentials to the origin that they were given for.
        if origin_of(reply.url) != origin_of(self.url):
            self.url, self._headers = reply.url, {}
        self.session = {SESSION: reply.headers[SESSION]} if SESSION in reply.headers else {}

    def _get(self, http: HttpClient, stream: EventStream) -> AbstractContextManager[Reply]:
        return http.open("GET", self.url, self._headers | self.session | STREAM_HEADERS | stream.resume_headers)

    def _listen(self, http: HttpClient) -> None:
        """Deliver what a legacy server sends unasked, for as long as it offers the stream."""
        stream, offered = EventStream(), True
        while offered:
            with suppress(ServerError), self._get(http, stream) as reply:
                if reply.status == 200 and reply.is_stream:
                    for event in body_events(reply, stream):
                        self._deliver(event)
                else:
                    # A server that cannot resume may still offer a new stream.
                    stream, offered = EventStream(), bool(stream.last_id)
            if self._closed.wait(stream.retry_seconds):
                return


class _NoAnswerError(ServerError):
    """A reply ended without the answer."""


class LegacySse:
    """Messages go to the URL that the stream names, and every answer comes back on the stream."""

    def __init__(self, endpoint: Endpoint, deliver: Deliver) -> None:
        self.url = endpoint.url
        """The stream's, until it names the one for messages."""
        self.announcement: Response | None = None
        """The response that named it, with that URL as its body."""
        self._headers = dict(endpoint.headers)
        self._deliver = deliver
        self._http = HttpClient(endpoint.guard)
        self._outbox: queue.SimpleQueue[tuple[Json, Headers | None] | None] = queue.SimpleQueue()
        self._closed = False
        spawn(self._listen)

    def headers_for(self, message: Json, changes: Headers | None = None) -> dict[str, str]:
        return _changed(self._headers | POST_HEADERS, changes)

    def send(self, message: Json, headers: Headers | None = None) -> None:
        if not self._closed:
            self._outbox.put((message, headers))

    def close(self) -> None:
        self._closed = True
        self._outbox.put(None)
        self._http.close()

    def _listen(self) -> None:
        try:
            with self._http.open("GET", self.url, self._headers | STREAM_HEADERS) as reply:
                _check_status(reply, "GET")
                events = EventStream().read(reply.chunks) if reply.is_stream else iter(())
                name, data = next(events, ("", b""))
                if name != "endpoint":
                    raise ServerError("does not speak MCP at this URL", response=reply.summary())
                self.announcement = reply.summary(data.decode(errors="replace").strip())
                self._move_to(resolve(reply.url, self.announcement.body), reply.url)
                spawn(self._post_all)
                for event in _events((data for name, data in events if name == "message"), reply.summary()):
                    self._deliver(event)
            raise NetworkError("closed its event stream")
        except ServerError as error:
            if not self._closed:
                self._deliver(Closed(error))
                self.close()

    def _move_to(self, url: str, stream_url: str) -> None:
        if origin_of(url) != origin_of(stream_url):
            raise ServerError("asked for its messages at another origin", detail=str(origin_of(url)))
        if origin_of(url) != origin_of(self.url):
            self._headers = {}
        self.url = url

    def _post_all(self) -> None:
        while queued := self._outbox.get():
            message, changes = queued
            try:
                with self._http.open("POST", self.url, self.headers_for(message, changes), encode(message)) as reply:
                    _check_status(reply, str(message.get("method")))
                    reply.start(_ERROR_BYTES)
            except ServerError as error:
                if is_request(message) and not self._closed:
                    self._deliver(Failed(message["id"], error))
