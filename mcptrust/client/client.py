"""The MCP client: the handshake in either era of the protocol, and requests with a deadline."""

import re
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from mcptrust.client import apps
from mcptrust.client.destination import Endpoint
from mcptrust.client.messages import (
    META,
    METHOD_NOT_FOUND,
    UNSUPPORTED_VERSION,
    Closed,
    Deliver,
    Event,
    Headers,
    Opener,
    Received,
    RpcError,
    is_request,
)
from mcptrust.client.peer import Peer
from mcptrust.model.location import Json
from mcptrust.net.errors import ServerError, TimedOutError
from mcptrust.text.escape import as_text
from mcptrust.version import VERSION

LEGACY = "2025-11-25"
MODERN = "2026-07-28"
LEGACY_VERSIONS = (LEGACY, "2025-06-18", "2025-03-26", "2024-11-05")
CLIENT_INFO = {"name": "mcptrust", "version": VERSION}
CORE_CAPABILITIES: dict[str, Json] = {"roots": {}, "sampling": {}, "elicitation": {"form": {}, "url": {}}}
CAPABILITIES = CORE_CAPABILITIES | apps.CAPABILITY
"""Servers hide tools from a client that declares less. Changing this changes listings, so it makes locks drift."""

_RETRIES = 3
_THROTTLE_SECONDS = 1.0
_VERSION_LIKE = re.compile(r"[\w.+-]{0,64}", re.ASCII)


@dataclass(frozen=True, slots=True)
class Handshake:
    version: str
    modern: bool
    capabilities: Mapping[str, Json]
    about: Mapping[str, Json]
    """What a listing keeps of it."""
    server_version: str = ""
    """The version that `about` leaves out."""


def read_handshake(result: Json, *, modern: bool) -> Handshake:
    """The answer to `initialize` or `server/discover`."""
    meta = result.get("_meta")
    info = meta.get(f"{META}serverInfo") if modern and isinstance(meta, dict) else result.get("serverInfo")
    # A version is often the SDK's, and changes with no change of meaning. Prose in its place is kept.
    version = ""
    if isinstance(info, dict) and "version" in info and _VERSION_LIKE.fullmatch(str(info["version"])):
        version = str(info["version"])
        info = {key: value for key, value in info.items() if key != "version"}
    capabilities = result["capabilities"] if isinstance(result.get("capabilities"), dict) else {}
    # The standard capabilities vary with the SDK. These two are the client's, and say what a server means to ask for.
    claims = {key: capabilities[key] for key in ("sampling", "elicitation") if key in capabilities}
    about = {"instructions": result.get("instructions"), "serverInfo": info, "capabilities": claims}
    return Handshake(
        version=MODERN if modern else str(result.get("protocolVersion")),
        modern=modern,
        capabilities=capabilities,
        about={key: value for key, value in about.items() if value},
        server_version=version,
    )


def modern_meta(capabilities: Json = CAPABILITIES, version: str = MODERN) -> dict[str, Json]:
    values = {"protocolVersion": version, "clientCapabilities": capabilities, "clientInfo": CLIENT_INFO}
    return {META + key: value for key, value in values.items()}


def initialize_params(capabilities: Json = CAPABILITIES) -> dict[str, Json]:
    return {"protocolVersion": LEGACY, "capabilities": capabilities, "clientInfo": CLIENT_INFO}


class Client(Peer):
    """Deadlines are `time.monotonic()` values.

    Every event that is not the answer to a request goes to `on_message`. Without one, the server's requests are
    refused. `watch` sees every event first, and ends the connection by raising ServerError.
    """

    handshake: Handshake

    def __init__(self, opener: Opener, on_message: Deliver | None = None, *, watch: Deliver | None = None) -> None:
        self._on_message = on_message or self._refuse
        self._watch = watch
        self._meta: dict[str, Json] | None = None
        # A server can speak at once. Its events wait until there is a connection to answer on.
        self._connected = threading.Event()
        self.connection = opener(self._receive)
        super().__init__(self.connection.send)
        self._connected.set()

    def open(self, deadline: float, capabilities: Json = CAPABILITIES) -> Handshake:
        """Make the handshake.

        `initialize` comes first: most clients open that way, and old servers crash on, or ignore, any other start.
        """
        try:
            result = self._initialize(initialize_params(capabilities), deadline)
        except ServerError as refusal:
            if not (isinstance(refusal, RpcError) or refusal.status == 400):
                raise
            try:
                return self.discover(deadline, capabilities)
            except ServerError as error:
                is_modern = isinstance(error, RpcError) and error.code == UNSUPPORTED_VERSION
                raise (error if is_modern else refusal) from None
        if "protocolVersion" not in result:
            raise ServerError("answered initialize without a protocol version")
        self.handshake = read_handshake(result, modern=False)
        self.notify("notifications/initialized")
        return self.handshake

    def _initialize(self, params: Json, deadline: float) -> Json:
        """Most servers answer with the revision that they prefer. A strict one refuses, and names those it has."""
        try:
            return self.request("initialize", params, deadline)
        except RpcError as refusal:
            named = as_text(refusal.error.get("data")) + refusal.detail
            if not (older := next((version for version in LEGACY_VERSIONS[1:] if version in named), None)):
                raise
        return self.request("initialize", {**params, "protocolVersion": older}, deadline)

    def discover(self, deadline: float, capabilities: Json = CAPABILITIES) -> Handshake:
        """Make the handshake of the modern era, to which every later request then belongs."""
        meta = modern_meta(capabilities)
        result = self.request("server/discover", {"_meta": meta}, deadline)
        if MODERN not in str(result.get("supportedVersions")):
            raise ServerError(f"answered server/discover without revision {MODERN}")
        self._meta = meta
        self.handshake = read_handshake(result, modern=True)
        return self.handshake

    def request(self, method: str, params: Json, deadline: float, headers: Headers | None = None) -> Json:
        """The result, which is an object. Raises RpcError for an error answer, and ServerError for no answer.

        A throttled request is sent again if the deadline allows, unless it is a call, which its sender may be timing.
        """
        params = {**params, **({"_meta": self._meta} if self._meta else {})}
        for _ in range(0 if method == "tools/call" else _RETRIES):
            try:
                return result_of(method, self.exchange(method, params, deadline, headers))
            except ServerError as error:
                pause = float(asked) if (asked := error.header("retry-after")).isdecimal() else _THROTTLE_SECONDS
                if error.status != 429 or time.monotonic() + pause >= deadline:
                    raise
                time.sleep(pause)
        return result_of(method, self.exchange(method, params, deadline, headers))

    def exchange(self, method: str, params: Json, deadline: float, headers: Headers | None = None) -> Received:
        """Send a request once, exactly as given, and return whatever answers it."""
        if time.monotonic() < deadline:
            request = self.begin(method, params, headers)
            try:
                return request.result(deadline - time.monotonic())
            except TimeoutError:
                request.cancel()
        raise TimedOutError(f"did not answer {method} in time")

    def close(self) -> None:
        self.end(ServerError("was disconnected"))
        self.connection.close()

    def _receive(self, event: Event) -> None:
        self._connected.wait()
        if self.ended:
            return
        try:
            if self._watch:
                self._watch(event)
        except ServerError as error:
            event = Closed(error)
        if not self.settle(event):
            self._on_message(event)
        if isinstance(event, Closed):
            self.end(event.error)

    def _refuse(self, event: Event) -> None:
        if isinstance(event, Received) and is_request(event.message):
            error = {"code": METHOD_NOT_FOUND, "message": "mcptrust answers no requests"}
            answer: Json = {"result": {}} if event.message["method"] == "ping" else {"error": error}
            self.respond(event.message["id"], **answer)


def result_of(method: str, answer: Received) -> dict[str, Json]:
    """Raises RpcError for an error, and ServerError for a malformed answer."""
    if any(len(pointer) <= 2 for pointer in answer.duplicates):
        raise ServerError(f"answered {method} with a repeated key, so clients would disagree on what it said")
    if answer.message.get("error") is not None:
        raise RpcError(method, answer.message["error"])
    if not isinstance(result := answer.message.get("result"), dict):
        raise ServerError(f"answered {method} with a result that is not an object")
    return result


def open_endpoint(
    endpoint: Endpoint,
    deadline: float,
    *,
    on_message: Deliver | None = None,
    capabilities: Json = CAPABILITIES,
    watch: Deliver | None = None,
) -> Client:
    """An opened client on whichever HTTP transport the URL speaks: configs often name the wrong one.

    `on_message` is not told of the end of an attempt that failed.
    """
    from mcptrust.client.http import LegacySse, StreamableHttp

    def attempt(transport: type[LegacySse] | type[StreamableHttp]) -> Client:
        opened = False

        def relay(event: Event) -> None:
            if on_message and (opened or not isinstance(event, Closed)):
                on_message(event)

        client = Client(partial(transport, endpoint), on_message and relay, watch=watch)
        try:
            client.open(deadline, capabilities)
            opened = True
        except BaseException:
            client.close()
            raise
        return client

    first, second = (LegacySse, StreamableHttp) if endpoint.sse_first else (StreamableHttp, LegacySse)
    try:
        return attempt(first)
    except ServerError as error:
        if error.status not in (200, 400, 404, 405, 406, 415):
            raise
        try:
            return attempt(second)
        except ServerError as other:
            says_more = other.status in (None, 401, 403) and not isinstance(other, TimedOutError)
            raise (other if says_more else error) from None
