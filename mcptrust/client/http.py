"""The two HTTP transports: Streamable HTTP, and the HTTP+SSE of revision 2024-11-05."""

import base64
import queue
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from mcptrust.client.guard import Guard, origin_of
from mcptrust.client.messages import (
    META,
    Closed,
    Deliver,
    Event,
    Failed,
    Junk,
    LiveError,
    Received,
    RpcError,
    answers,
    encode,
    is_request,
    read_events,
    spawn,
    to_events,
)
from mcptrust.client.web import NETWORK_FAILURES, Reply, Web, fetch, resolve
from mcptrust.model.location import Json

POST_HEADERS = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
STREAM_HEADERS = {"Accept": "text/event-stream"}
SESSION = "Mcp-Session-Id"
VERSION_HEADER = "MCP-Protocol-Version"

_ERROR_BYTES = 1 << 16
_GOODBYE_SECONDS = 2.0
_REOPEN_SECONDS = 1.0
_THROTTLE_SECONDS = 1.0


def modern_headers(message: Json) -> dict[str, str]:
    """The headers that mirror a request's body from revision 2026-07-28 on; none for a legacy message."""
    params = message.get("params")
    meta = params.get("_meta") if isinstance(params, dict) else None
    if not (isinstance(meta, dict) and f"{META}protocolVersion" in meta):
        return {}
    values = {VERSION_HEADER: meta[f"{META}protocolVersion"], "Mcp-Method": message.get("method")}
    if message.get("method") in ("tools/call", "prompts/get", "resources/read"):
        values["Mcp-Name"] = params.get("uri" if message["method"] == "resources/read" else "name")
    return {name: header_value(value) for name, value in values.items() if isinstance(value, str)}


def header_value(text: str) -> str:
    """A value from a body, in the protocol's encoding where a header could not carry it as it is."""
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def body_events(reply: Reply) -> Iterator[Event]:
    """The messages of a JSON body or an event stream."""
    if not reply.is_stream:
        yield from to_events(reply.read())
        return
    for name, data in read_events(reply.chunks):
        if name == "message":
            yield from to_events(data)


def _refusal(reply: Reply, method: str) -> LiveError:
    """The error for a reply whose status is not a success."""
    if reply.status == 429:
        throttled = LiveError(f"limits its rate, and answered {method} with HTTP 429", status=reply.status)
        pause = reply.headers.get("retry-after", "")
        throttled.retry_after = float(pause) if pause.isdecimal() else _THROTTLE_SECONDS
        return throttled
    if reply.status in (401, 403):
        challenge = reply.headers.get("www-authenticate", "")
        return LiveError(f"needs a login (HTTP {reply.status})", status=reply.status, challenge=challenge)
    if "location" in reply.headers:
        return LiveError(f"has moved (HTTP {reply.status})", said=reply.headers["location"], status=reply.status)
    body = b"" if reply.is_stream else reply.start(_ERROR_BYTES)
    for event in to_events(body):
        if isinstance(event, Received) and isinstance(event.message.get("error"), dict):
            return RpcError(method, event.message["error"], reply.status)
    said = body.decode(errors="replace")
    return LiveError(f"answered {method} with HTTP {reply.status}", said=said, status=reply.status)


class StreamableHttp:
    """Each message is a POST with a thread and a connection to itself, so a slow call holds up no other."""

    def __init__(self, url: str, headers: Mapping[str, str], guard: Guard, deliver: Deliver) -> None:
        self._url = url
        self._headers = dict(headers)
        self._guard = guard
        self._deliver = deliver
        self._idle: list[Web] = []
        self._busy: dict[Web, Json] = {}
        self._session: dict[str, str] = {}
        self._lock = threading.Lock()
        self._notifying: threading.Thread | None = None
        self._listening: threading.Thread | None = None
        self._closed = threading.Event()

    def send(self, message: Json, headers: Mapping[str, str] | None = None) -> None:
        if message.get("method") == "notifications/cancelled" and self._hang_up(message.get("params")):
            return
        with self._lock:
            if self._closed.is_set():
                return
            web = self._idle.pop() if self._idle else Web(self._guard)
            self._busy[web] = message
            thread = spawn(self._post, web, message, headers or {}, self._notifying)
            # A server must have taken `notifications/initialized` before the next request reaches it.
            if "id" not in message:
                self._notifying = thread

    def close(self) -> None:
        with self._lock:
            if self._closed.is_set():
                return
            self._closed.set()
            webs = [*self._idle, *self._busy]
            self._busy.clear()
        for web in webs:
            web.close()
        if SESSION in self._session:
            deadline = time.monotonic() + _GOODBYE_SECONDS
            with suppress(LiveError):
                fetch(self._guard, "DELETE", self._url, self._headers | self._session, read=id, deadline=deadline)

    def _hang_up(self, params: Json) -> bool:
        """Cancel a modern request, which is done by closing its stream. False if no such request is in flight."""
        cancelled = params.get("requestId") if isinstance(params, dict) else None
        with self._lock:
            for web, message in self._busy.items():
                if is_request(message) and message["id"] == cancelled and modern_headers(message):
                    del self._busy[web]
                    web.close()
                    return True
        return False

    def _post(self, web: Web, message: Json, extra: Mapping[str, str], after: threading.Thread | None) -> None:
        if after:
            after.join()
        method = str(message.get("method"))
        headers = {**self._headers, **POST_HEADERS, **(modern_headers(message) or self._session), **extra}
        try:
            with web.open("POST", self._url, headers, encode(message)) as reply:
                if reply.status >= 300:
                    raise _refusal(reply, method)
                if is_request(message):
                    self._take_answer(message, reply)
                elif not reply.is_stream:
                    reply.start(_ERROR_BYTES)
        except LiveError as error:
            if is_request(message) and web in self._busy:
                self._deliver(Failed(message["id"], error))
        with self._lock:
            if web not in self._busy:
                return
            if method == "notifications/initialized" and not self._listening:
                self._listening = spawn(self._listen, web)
            else:
                del self._busy[web]
                self._idle.append(web)

    def _take_answer(self, request: Json, reply: Reply) -> None:
        junk = ""
        for event in body_events(reply):
            if isinstance(event, Received) and answers(event.message, request["id"]):
                if request["method"] == "initialize":
                    self._join_session(reply, event.message.get("result"))
                self._deliver(event)
                # Reading to the end lets the connection serve again.
                with suppress(*NETWORK_FAILURES):
                    reply.start(_ERROR_BYTES)
                return
            junk = event.text if isinstance(event, Junk) else junk
            self._deliver(event)
        raise LiveError(f"gave no MCP answer to {request['method']}", said=junk, status=reply.status)

    def _join_session(self, reply: Reply, result: Json) -> None:
        if not isinstance(result, dict):
            return
        # The session belongs to whoever issued it, and the credentials to the origin that they were given for.
        if origin_of(reply.url) != origin_of(self._url):
            self._url, self._headers = reply.url, {}
        values = {SESSION: reply.headers.get(SESSION), VERSION_HEADER: result.get("protocolVersion")}
        self._session = {name: value for name, value in values.items() if isinstance(value, str)}

    def _listen(self, web: Web) -> None:
        """Take what a legacy server sends unasked, for as long as it offers the stream."""
        offered = True
        while offered:
            with (
                suppress(LiveError),
                web.open("GET", self._url, self._headers | self._session | STREAM_HEADERS) as reply,
            ):
                if offered := reply.status == 200 and reply.is_stream:
                    for event in body_events(reply):
                        self._deliver(event)
            if self._closed.wait(_REOPEN_SECONDS):
                return


class LegacySse:
    """Messages go to the endpoint that the stream names, and every answer comes back on the stream."""

    def __init__(self, url: str, headers: Mapping[str, str], guard: Guard, deliver: Deliver) -> None:
        self._url = url
        self._headers = dict(headers)
        self._deliver = deliver
        self._web = Web(guard)
        self._outbox: queue.SimpleQueue[tuple[Json, Mapping[str, str]] | None] = queue.SimpleQueue()
        self._closed = False
        spawn(self._listen)

    def send(self, message: Json, headers: Mapping[str, str] | None = None) -> None:
        if not self._closed:
            self._outbox.put((message, headers or {}))

    def close(self) -> None:
        self._closed = True
        self._outbox.put(None)
        self._web.close()

    def _listen(self) -> None:
        try:
            with self._web.open("GET", self._url, self._headers | STREAM_HEADERS) as reply:
                if reply.status >= 300:
                    raise _refusal(reply, "GET")
                events = read_events(reply.chunks) if reply.is_stream else iter(())
                name, data = next(events, ("", b""))
                if name != "endpoint":
                    raise LiveError("does not speak MCP at this URL", status=reply.status)
                spawn(self._post_all, self._endpoint(reply.url, data.decode(errors="replace").strip()))
                for name, data in events:
                    for event in to_events(data) if name == "message" else ():
                        self._deliver(event)
            raise LiveError("closed its event stream")
        except LiveError as error:
            if not self._closed:
                self._deliver(Closed(error))
                self.close()

    def _endpoint(self, stream_url: str, reference: str) -> str:
        endpoint = resolve(stream_url, reference)
        if origin_of(endpoint) != origin_of(stream_url):
            raise LiveError("asked for its messages at another origin", said=str(origin_of(endpoint)))
        if origin_of(endpoint) != origin_of(self._url):
            self._headers = {}
        return endpoint

    def _post_all(self, endpoint: str) -> None:
        while queued := self._outbox.get():
            message, extra = queued
            headers = {**self._headers, **POST_HEADERS, **extra}
            try:
                with self._web.open("POST", endpoint, headers, encode(message)) as reply:
                    if reply.status >= 300:
                        raise _refusal(reply, str(message.get("method")))
                    reply.start(_ERROR_BYTES)
            except LiveError as error:
                if is_request(message) and not self._closed:
                    self._deliver(Failed(message["id"], error))
