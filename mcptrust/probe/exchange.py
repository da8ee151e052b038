"""The probe's HTTP requests: paced, bounded, and kept as redacted evidence."""

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from mcptrust.client.http import POST_HEADERS, SESSION, body_events
from mcptrust.client.messages import Junk, Received, encode, to_events
from mcptrust.client.oauth import MAX_DOCUMENT_BYTES
from mcptrust.client.scrub import CREDENTIAL, Scrubber
from mcptrust.client.sse import EventStream
from mcptrust.model.location import Json
from mcptrust.net.errors import Response, ServerError
from mcptrust.net.guard import Guard
from mcptrust.net.http import Reply, fetch

INTERVAL = 0.21
"""Seconds between requests: a little under 5 a second."""
REQUEST_SECONDS = 10.0

_BODY_LIMIT = 400
_SHOWN_HEADERS = (
    *("content-type", "location", "retry-after", "server", "strict-transport-security"),
    *("www-authenticate", "x-content-type-options", "x-powered-by", SESSION),
)
# Ids shorter than this are themselves the finding.
_SHORTEST_MASKED_ID = 16


class Pacer:
    """Spaces the requests of all threads evenly."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._next = 0.0

    def __call__(self) -> None:
        with self._lock:
            time.sleep(max(0, self._next - time.monotonic()))
            self._next = time.monotonic() + INTERVAL


@dataclass(frozen=True, slots=True)
class Exchange:
    request: str = ""
    response: str = ""
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """By lower-case name."""
    body: str = field(default="", repr=False)
    """Unredacted. Of an event stream, the answer or the first event."""
    answer: Json = field(default=None, repr=False)
    """The JSON-RPC answer in the body."""
    error: ServerError | None = None
    seconds: float = 0.0

    @classmethod
    def of(cls, response: Response) -> "Exchange":
        answer = None
        with suppress(ServerError):
            messages = (one.message for one in to_events(response.body.encode()) if isinstance(one, Received))
            answer = next((message for message in messages if "method" not in message), None)
        return cls(status=response.status, headers=response.headers, body=response.body, answer=answer)

    @property
    def result(self) -> Json:
        """The MCP result, if there is one. Only that shows acceptance: a proxy or a login page can answer 200."""
        result = self.answer.get("result") if self.answer and self.status and self.status < 300 else None
        return result if isinstance(result, dict) else None

    @property
    def code(self) -> Json:
        error = self.answer.get("error") if self.answer else None
        return error.get("code") if isinstance(error, dict) else None

    @property
    def denied(self) -> bool:
        return self.status in (401, 403)

    @property
    def is_conclusive(self) -> bool:
        """Whether the server accepted or refused the request, and did not fail, throttle it or ask for a login."""
        return self.status is not None and self.status < 500 and self.status not in (401, 429)

    @property
    def outcome(self) -> str:
        return f"HTTP {self.status}" if self.status else "no answer"


@dataclass(frozen=True, slots=True)
class Requester:
    guard: Guard
    scrubber: Scrubber
    credentials: Mapping[str, str] = field(repr=False)
    deadline: float

    @property
    def request_deadline(self) -> float:
        return min(self.deadline, time.monotonic() + REQUEST_SECONDS)

    def within(self, seconds: float) -> "Requester":
        return replace(self, deadline=min(self.deadline, time.monotonic() + seconds))

    def unconfined(self) -> "Requester":
        """The same, following redirects to other origins."""
        return replace(self, guard=replace(self.guard, confined=False))

    def send(self, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None) -> Exchange:
        """Never raises: an exchange without a status carries its error."""
        started = time.monotonic()
        read = _read_answer if method == "POST" else _read_start
        try:
            seen = Exchange.of(fetch(self.guard, method, url, headers, body, read=read, deadline=self.request_deadline))
        except ServerError as error:
            seen = Exchange(error=error)
        seen = self.shown(replace(seen, seconds=time.monotonic() - started))
        return replace(seen, request=self.describe(method, url, headers, body))

    def describe(self, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None) -> str:
        lines = [f"{method} {url}"]
        for name, value in headers.items():
            if name not in POST_HEADERS:
                lines.append(f"{name}: {CREDENTIAL if self.credentials.get(name) == value else value}")
        return self._text(lines, (body or b"").decode(errors="replace"))

    def shown(self, seen: Exchange) -> Exchange:
        """The exchange with the text of its response."""
        if seen.error:
            return replace(seen, response=f"(the server {self.scrubber.explain(seen.error)})")
        if len(session := seen.headers.get(SESSION, "")) >= _SHORTEST_MASKED_ID:
            self.scrubber.add(session, f"<session id of {len(session)} characters>")
        headers = [f"{name}: {seen.headers[name]}" for name in _SHOWN_HEADERS if name in seen.headers]
        status = seen.outcome + (f", error {seen.code}" if isinstance(seen.code, int) else "")
        return replace(seen, response=self._text([status, *headers], seen.body))

    def _text(self, lines: list[str], body: str) -> str:
        return "\n".join(
            filter(None, [*map(self.scrubber.quote, lines), self.scrubber.quote(body, _BODY_LIMIT).replace("\n", " ")])
        )


def _read_answer(reply: Reply) -> Response:
    junk = ""
    for event in body_events(reply, EventStream()):
        if isinstance(event, Junk):
            junk = event.text
        elif isinstance(event, Received) and "method" not in event.message:
            return reply.summary(encode(event.message).decode())
    return reply.summary(junk)


def _read_start(reply: Reply) -> Response:
    return reply.summary("" if reply.is_stream else reply.start(MAX_DOCUMENT_BYTES).decode(errors="replace"))
