"""The MCP client, driven one request at a time so that a check can break any one rule and see the HTTP response."""

import time
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import Self

from mcptrust.client.client import MODERN, Client, initialize_params, modern_meta
from mcptrust.client.destination import Endpoint
from mcptrust.client.http import SESSION, STREAM_HEADERS, LegacySse, StreamableHttp
from mcptrust.client.messages import Headers, encode
from mcptrust.model.location import Json
from mcptrust.net.errors import ServerError
from mcptrust.probe.exchange import Exchange, Requester


class Mode(Enum):
    MODERN = auto()
    LEGACY = auto()
    """Streamable HTTP with `initialize` and sessions."""
    SSE = auto()
    """The transport of revision 2024-11-05."""


class Conversation:
    """Creating one makes the handshake."""

    def __init__(self, requester: Requester, url: str, headers: dict[str, str], mode: Mode) -> None:
        self.requester = requester
        self.mode = mode
        endpoint = Endpoint(url, headers, requester.guard)
        self._client = Client(
            partial(LegacySse, endpoint) if mode is Mode.SSE else partial(StreamableHttp, endpoint, listen=False)
        )
        assert isinstance(self._client.connection, LegacySse | StreamableHttp)
        self._transport = self._client.connection
        self._must_confirm = False
        self.opening = (
            self.ask("server/discover") if mode is Mode.MODERN else self.ask("initialize", initialize_params({}))
        )
        self._must_confirm = self.is_open and mode is not Mode.MODERN
        self.session = self.opening.headers.get(SESSION) if self.is_open else None
        self.announcement: Exchange | None = None
        """The GET of an event stream that named a URL for messages."""
        if isinstance(self._transport, LegacySse):
            request = requester.describe("GET", url, headers | STREAM_HEADERS)
            if announced := self._transport.announcement:
                # The URL's query holds the session's id.
                seen = Exchange.of(replace(announced, body=f"endpoint: {announced.body.partition('?')[0]}"))
                self.announcement = requester.shown(replace(seen, request=request))
            else:
                self.opening = replace(self.opening, request=request)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    @property
    def is_open(self) -> bool:
        return bool(self.opening.result and self.opening.result.keys() & {"protocolVersion", "supportedVersions"})

    @property
    def version(self) -> str:
        return str((self.opening.result or {}).get("protocolVersion", MODERN))

    def message(self, method: str, params: Json = None) -> dict[str, Json]:
        meta = {"_meta": modern_meta({})} if self.mode is Mode.MODERN else {}
        return {"jsonrpc": "2.0", "id": 0, "method": method, "params": {**meta, **(params or {})}}

    def ask(self, method: str, params: Json = None, headers: Headers | None = None) -> Exchange:
        """Never raises."""
        # Most conversations end after the opening, so the rest of the handshake waits until it is needed.
        if self._must_confirm:
            self._must_confirm = False
            self._client.notify("notifications/initialized")
        message, started = self.message(method, params), time.monotonic()
        sent = self._transport.headers_for(message, headers)
        try:
            answer = self._client.exchange(method, message["params"], self.requester.request_deadline, headers)
            assert answer.response
            seen = Exchange.of(replace(answer.response, body=encode(answer.message).decode()))
        except ServerError as error:
            seen = Exchange.of(error.response) if error.response else Exchange(error=error)
        if self.mode is Mode.SSE and (query := self._transport.url.partition("?")[2]):
            self.requester.scrubber.add(f"?{query}", "?<session>")
        seen = self.requester.shown(replace(seen, seconds=time.monotonic() - started))
        shown = encode({key: value for key, value in message.items() if key != "id"})
        return replace(seen, request=self.requester.describe("POST", self._transport.url, sent, shown))

    def post_malformed(self, body: bytes) -> Exchange:
        """With the headers of a sound request, so that it gets as far as the server's parser."""
        headers = self._transport.headers_for(self.message("tools/list"))
        return self.requester.send("POST", self._transport.url, headers, body)

    def list_tools(self) -> Exchange:
        """The answer to `tools/list`, or the refusal that came before it."""
        return self.ask("tools/list") if self.is_open else self.opening

    def end_session(self) -> bool:
        return isinstance(self._transport, StreamableHttp) and self._transport.end_session()
