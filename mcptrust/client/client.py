"""The client's side of a connection: the opening in either era, and answers matched to requests."""

import itertools
import re
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from mcptrust.client.guard import Guard
from mcptrust.client.messages import (
    META,
    Closed,
    Deliver,
    Event,
    Failed,
    LiveError,
    Opener,
    Received,
    RpcError,
    TimedOutError,
    is_request,
)
from mcptrust.model.location import Json
from mcptrust.text.escape import as_text
from mcptrust.version import VERSION

LEGACY = "2025-11-25"
MODERN = "2026-07-28"
_OLDER = ("2025-06-18", "2025-03-26", "2024-11-05")
CLIENT_INFO = {"name": "mcptrust", "version": VERSION}
CAPABILITIES: dict[str, Json] = {"roots": {}, "sampling": {}, "elicitation": {"form": {}, "url": {}}}
"""Servers hide tools from a client that declares less. Changing this changes listings, so it makes locks drift."""

METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
UNSUPPORTED_VERSION = -32022
_RETRIES = 3
_VERSION_LIKE = re.compile(r"[\w.+-]{0,64}", re.ASCII)


@dataclass(frozen=True, slots=True)
class Greeting:
    version: str
    modern: bool
    capabilities: Mapping[str, Json]
    about: Mapping[str, Json]
    """What a listing keeps of it."""
    server_version: str = ""
    """The version that `about` leaves out."""


def read_greeting(result: Json, *, modern: bool) -> Greeting:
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
    return Greeting(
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


class Client:
    """Deadlines are `time.monotonic()` values.

    Every event that is not the answer to a `request` goes to `on_message`. Without one, the server's requests are
    refused. `watch` sees every event first, and ends the connection by raising LiveError.
    """

    greeting: Greeting

    def __init__(self, opener: Opener, on_message: Deliver | None = None, *, watch: Deliver | None = None) -> None:
        self._on_message = on_message or self._refuse
        self._watch = watch
        self._ids = itertools.count(1)
        self._pending: dict[str, Future[Received]] = {}
        self._lock = threading.Lock()
        self._ended: LiveError | None = None
        self._meta: dict[str, Json] | None = None
        # A server can speak at once, and the lock holds its events back until there is a connection to answer on.
        with self._lock:
            self.connection = opener(self._take)

    def open(self, deadline: float, capabilities: Json = CAPABILITIES) -> Greeting:
        """Greet the server.

        `initialize` comes first: most clients open that way, and old servers die of, or ignore, any other start.
        """
        try:
            result = self._initialize(initialize_params(capabilities), deadline)
        except LiveError as refusal:
            if not (isinstance(refusal, RpcError) or refusal.status == 400):
                raise
            try:
                return self.discover(deadline, capabilities)
            except LiveError as error:
                is_modern = isinstance(error, RpcError) and error.code == UNSUPPORTED_VERSION
                raise (error if is_modern else refusal) from None
        if "protocolVersion" not in result:
            raise LiveError("answered initialize without a protocol version")
        self.greeting = read_greeting(result, modern=False)
        self.connection.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return self.greeting

    def _initialize(self, params: Json, deadline: float) -> Json:
        """Most servers answer with the revision that they prefer. A strict one refuses, and names those it has."""
        try:
            return self.request("initialize", params, deadline)
        except RpcError as refusal:
            named = as_text(refusal.error.get("data")) + refusal.said
            if not (older := next((version for version in _OLDER if version in named), None)):
                raise
        return self.request("initialize", {**params, "protocolVersion": older}, deadline)

    def discover(self, deadline: float, capabilities: Json = CAPABILITIES) -> Greeting:
        """Greet it in the modern era, to which every later request then belongs."""
        meta = modern_meta(capabilities)
        result = self.request("server/discover", {"_meta": meta}, deadline)
        if "supportedVersions" not in result:
            raise LiveError("answered server/discover without its versions")
        self._meta = meta
        self.greeting = read_greeting(result, modern=True)
        return self.greeting

    def request(self, method: str, params: Json, deadline: float, headers: Mapping[str, str] | None = None) -> Json:
        """The result, which is an object. Raises RpcError for an error answer, and LiveError for no answer.

        A throttled request is sent again if the deadline allows, unless it is a call, which its sender may be timing.
        """
        for _ in range(0 if method == "tools/call" else _RETRIES):
            try:
                return self._request_once(method, params, deadline, headers)
            except LiveError as error:
                if error.retry_after is None or time.monotonic() + error.retry_after >= deadline:
                    raise
                time.sleep(error.retry_after)
        return self._request_once(method, params, deadline, headers)

    def _request_once(self, method: str, params: Json, deadline: float, headers: Mapping[str, str] | None) -> Json:
        request_id = next(self._ids)
        answer: Future[Received] = Future()
        with self._lock:
            if self._ended:
                raise self._ended
            self._pending[str(request_id)] = answer
        params = {**(params or {}), **({"_meta": self._meta} if self._meta else {})}
        self.connection.send({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}, headers)
        try:
            received = answer.result(max(0, deadline - time.monotonic()))
        except TimeoutError:
            raise TimedOutError(f"did not answer {method} in time") from None
        finally:
            with self._lock:
                self._pending.pop(str(request_id), None)
        if any(len(pointer) <= 2 for pointer in received.duplicates):
            raise LiveError(f"answered {method} with a repeated key, so clients would disagree on what it said")
        if received.message.get("error") is not None:
            raise RpcError(method, received.message["error"])
        if not isinstance(result := received.message.get("result"), dict):
            raise LiveError(f"answered {method} with a result that is not an object")
        return result

    def close(self) -> None:
        self._end(LiveError("was disconnected"))
        self.connection.close()

    def _take(self, event: Event) -> None:
        if self._ended:
            return
        try:
            if self._watch:
                self._watch(event)
        except LiveError as error:
            event = Closed(error)
        if isinstance(event, Closed):
            self._end(event.error)
        if not self._settle(event):
            self._on_message(event)

    def _settle(self, event: Event) -> bool:
        """Hand an event to the request that waits for it, if one does."""
        with self._lock:
            if isinstance(event, Failed) and str(event.request_id) in self._pending:
                self._pending.pop(str(event.request_id)).set_exception(event.error)
                return True
            answer = event.message if isinstance(event, Received) else {}
            if isinstance(event, Received) and "method" not in answer and str(answer.get("id")) in self._pending:
                self._pending.pop(str(answer["id"])).set_result(event)
                return True
        return False

    def _end(self, error: LiveError) -> None:
        with self._lock:
            self._ended = self._ended or error
            waiting, self._pending = self._pending, {}
        for answer in waiting.values():
            answer.set_exception(error)

    def _refuse(self, event: Event) -> None:
        if isinstance(event, Received) and is_request(event.message):
            error = {"code": METHOD_NOT_FOUND, "message": "mcptrust answers no requests"}
            answer = {"result": {}} if event.message["method"] == "ping" else {"error": error}
            self.connection.send({"jsonrpc": "2.0", "id": event.message["id"], **answer})


def open_url(
    url: str,
    headers: Mapping[str, str],
    guard: Guard,
    deadline: float,
    *,
    sse_first: bool = False,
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

        client = Client(partial(transport, url, headers, guard), on_message and relay, watch=watch)
        try:
            client.open(deadline, capabilities)
            opened = True
        except BaseException:
            client.close()
            raise
        return client

    first, second = (LegacySse, StreamableHttp) if sse_first else (StreamableHttp, LegacySse)
    try:
        return attempt(first)
    except LiveError as error:
        if error.status not in (200, 400, 404, 405, 406, 415):
            raise
        try:
            return attempt(second)
        except LiveError as other:
            says_more = other.status in (None, 401, 403) and not isinstance(other, TimedOutError)
            raise (other if says_more else error) from None
