"""The proxy's connection to one server: opening it, opening it again when it is lost, and timing its calls."""

import asyncio
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Protocol

from mcptrust.client import apps
from mcptrust.client.client import Client, Handshake, modern_meta, open_endpoint
from mcptrust.client.destination import Endpoint, Program
from mcptrust.client.http import StreamableHttp
from mcptrust.client.listing import list_items
from mcptrust.client.messages import CANCELLED, INTERNAL_ERROR, Closed, Event, Failed, Received, RpcError, is_request
from mcptrust.client.peer import Request
from mcptrust.client.scrub import Scrubber
from mcptrust.client.stdio import Stdio
from mcptrust.model.location import Json
from mcptrust.model.target import ItemKind
from mcptrust.net.errors import ServerError, TimedOutError
from mcptrust.proxy import rpc
from mcptrust.proxy.destination import Destination
from mcptrust.proxy.rpc import CallError, Object, RemoteError, as_object, meta_of, with_meta
from mcptrust.proxy.tasks import Tasks, answer_to, from_threads, in_thread, malformed, refuse

_LONGEST_OPENING = 120.0
_DISCOVER_SECONDS = 6.0
"""A legacy server may ignore `server/discover`, and clients wait 10 s for the proxy's own answer to it."""
_RELISTEN_SECONDS = 1.0
_MAX_RESTARTS = 3
_RESTART_WINDOW = 60.0


class Listener(Protocol):
    """What a connection tells its owner."""

    def notified(self, method: str, params: Object) -> None: ...
    def asked(self, method: str, params: Object) -> Coroutine[Any, Any, Object]: ...
    def malformed(self, fault: str) -> None: ...
    def ended(self, error: CallError) -> None: ...
    def report(self, error: BaseException) -> None: ...


class UpstreamConnection:
    def __init__(
        self, name: str, destination: Destination, scrubber: Scrubber, timeout: float, listener: Listener
    ) -> None:
        self.handshake = Handshake("", False, {}, {})
        self.tasks = Tasks(listener.report)
        self._name = name
        self._destination = destination
        self._scrubber = scrubber
        self._timeout = timeout
        self._listener = listener
        self._deliver = from_threads(self._receive)
        self._client: Client | None = None
        self._is_stale = False
        self._opened = asyncio.Event()
        self._capabilities: Json = {}
        self._restarts: deque[float] = deque(maxlen=_MAX_RESTARTS)
        self._timeouts: dict[asyncio.Timeout, Json] = {}
        """Those of the running calls, each with its progress token."""
        self._open_questions = 0
        self._subscribers: Counter[str] = Counter()
        self._streams: dict[str | None, asyncio.Task[None]] = {}
        self._acknowledgements: dict[str, asyncio.Event] = {}

    @property
    def is_open(self) -> bool:
        return self._opened.is_set()

    @property
    def is_lost(self) -> bool:
        """Whether the server has crashed or forgotten the session, so that `reopen` is needed."""
        return self._is_stale or bool(self._client and self._client.ended)

    @property
    def has_apps(self) -> bool:
        """Whether the server was told that the client supports MCP Apps."""
        return apps.is_declared(self._capabilities)

    def can(self, capability: str, feature: str = "") -> bool:
        declared = self.handshake.capabilities.get(capability)
        return bool(as_object(declared).get(feature)) if feature else declared is not None

    async def discover(self, capabilities: Json) -> bool:
        """Ask what a modern client asks first. If the answer is no, `open` makes the legacy handshake."""
        if not (isinstance(self._destination, Endpoint) and self._destination.sse_first):
            with suppress(ServerError):
                deadline = time.monotonic() + min(self._timeout, _DISCOVER_SECONDS)
                self.handshake = await in_thread(partial(self._connect().discover, deadline, capabilities))
        return self.handshake.modern

    async def open(self, capabilities: Json) -> None:
        """Raises CallError."""
        self._capabilities = capabilities
        try:
            if self.handshake.modern and not self._client:
                self.handshake = await in_thread(partial(self._connect().discover, self._deadline(), capabilities))
            elif not self.handshake.modern:
                self.handshake = await self._initialize()
        except ServerError as error:
            await self._disconnect()
            raise self._error_for(error) from None
        self._is_stale = False
        self._opened.set()
        changes = {f"{family}ListChanged": True for family in rpc.FAMILIES if self.can(family, "listChanged")}
        if changes and self.handshake.modern:
            await self._listen(None, changes)
        for uri in list(self._subscribers):
            with suppress(CallError):
                await self._subscribe(uri)

    async def reopen(self) -> None:
        """Raises CallError. A program that keeps crashing is left alone for a while."""
        self._is_stale = True
        if isinstance(self._destination, Program):
            wait = self._restarts[0] + _RESTART_WINDOW - time.monotonic() if len(self._restarts) == _MAX_RESTARTS else 0
            if wait > 0:
                raise self._error(f"keeps crashing, and will not be started again for {math.ceil(wait)} s")
            self._restarts.append(time.monotonic())
        await self._disconnect()
        await self.open(self._capabilities)

    async def close(self) -> None:
        await self.tasks.stop()
        await self._disconnect()

    async def items(self, kind: ItemKind) -> list[Json]:
        """Raises CallError."""
        with self._translating_errors():
            return await in_thread(partial(list_items, self._connected(), kind, self._deadline()))

    async def call(self, method: str, params: Object, headers: Mapping[str, str] | None = None) -> Object:
        """Raises CallError. Progress starts the time limit again, and a question to the user suspends it."""
        try:
            async with asyncio.timeout(None if self._open_questions else self._timeout) as timeout:
                self._timeouts[timeout] = meta_of(params).get("progressToken")
                try:
                    return await self._answer_to(self._begin(method, params, headers))
                finally:
                    del self._timeouts[timeout]
        except TimeoutError:
            raise self._error(f"did not answer within {self._timeout:g} s") from None

    def call_later(self, method: str, params: Object) -> None:
        """Make a request whose answer nobody waits for."""

        async def quietly() -> None:
            with suppress(CallError):
                await self.call(method, params)

        self.tasks.start(quietly())

    def notify(self, method: str, params: Object | None = None) -> None:
        if self._client:
            self._client.notify(method, params)

    async def subscribe(self, uri: str) -> None:
        if not self._subscribers[uri]:
            await self._subscribe(uri)
        self._subscribers[uri] += 1

    def unsubscribe(self, uri: str) -> None:
        self._subscribers -= Counter([uri])
        if self._subscribers[uri]:
            return
        if stream := self._streams.pop(uri, None):
            stream.cancel()
        elif not self.handshake.modern:
            self.call_later("resources/unsubscribe", {"uri": uri})

    def _connect(self) -> Client:
        destination = self._destination
        if isinstance(destination, Program):
            self._client = Client(partial(Stdio, destination, inherit_stderr=True), self._deliver)
        elif isinstance(destination, Endpoint):
            self._client = Client(partial(StreamableHttp, destination), self._deliver)
        else:
            raise destination
        return self._client

    def _connected(self) -> Client:
        if self._client is None:
            raise self._error("is not connected")
        return self._client

    async def _disconnect(self) -> None:
        self._opened.clear()
        self.tasks.cancel_requests()
        while self._streams:
            self._streams.popitem()[1].cancel()
        client, self._client = self._client, None
        if client:
            await in_thread(client.close)

    async def _initialize(self) -> Handshake:
        if self._client and isinstance(self._destination, Program):
            try:
                return await in_thread(partial(self._client.open, self._deadline(), self._capabilities))
            except ServerError as error:
                # Some old servers crash on `server/discover`, and get a second start.
                if isinstance(error, RpcError | TimedOutError):
                    raise
        await self._disconnect()
        if not isinstance(self._destination, Endpoint):
            return await in_thread(partial(self._connect().open, self._deadline(), self._capabilities))
        connect = partial(open_endpoint, self._destination, self._deadline(), on_message=self._deliver)
        self._client = await in_thread(partial(connect, capabilities=self._capabilities))
        return self._client.handshake

    def _deadline(self) -> float:
        return time.monotonic() + min(self._timeout, _LONGEST_OPENING)

    def _begin(self, method: str, params: Object, headers: Mapping[str, str] | None = None) -> Request:
        """Send a request in the server's era."""
        if self.handshake.modern:
            meta = modern_meta(self._capabilities) | meta_of(params)
        else:
            meta = {key: value for key, value in meta_of(params).items() if key not in rpc.MODERN_META}
        return self._connected().begin(method, with_meta(params, meta), headers)

    async def _answer_to(self, request: Request) -> Object:
        with self._translating_errors(relay=True):
            return await answer_to(request, self._listener.malformed)

    @contextmanager
    def _translating_errors(self, *, relay: bool = False) -> Iterator[None]:
        """With `relay`, a JSON-RPC error stays the server's own, to be checked like a result."""
        try:
            yield
        except ServerError as error:
            # The protocol says 404 for a session that has ended; servers on the TypeScript SDK's pattern say 400.
            forgotten = error.status == 404 or (error.status == 400 and "session" in error.detail.lower())
            if forgotten and not self.handshake.modern:
                self._is_stale = True
            elif relay and isinstance(error, RpcError):
                raise RemoteError(error.error) from None
            raise self._error_for(error) from None

    def _error(self, cause: str, detail: str = "") -> CallError:
        return CallError(INTERNAL_ERROR, f"mcptrust: the server '{self._name}' {cause}", detail=detail)

    def _error_for(self, error: ServerError) -> CallError:
        return self._error(self._scrubber.quote(error.cause), self._scrubber.quote(error.detail))

    async def _subscribe(self, uri: str) -> None:
        if self.handshake.modern:
            await self._listen(uri, {"resourceSubscriptions": [uri]})
        else:
            await self.call("resources/subscribe", {"uri": uri})

    async def _listen(self, uri: str | None, wanted: Object) -> None:
        """Open a modern server's stream of notifications, and return once it is sure to miss none."""
        started = asyncio.Event()
        self._streams[uri] = self.tasks.start(self._keep_listening(wanted, started))
        with suppress(TimeoutError):
            await asyncio.wait_for(started.wait(), min(self._timeout, _DISCOVER_SECONDS))

    async def _keep_listening(self, wanted: Object, started: asyncio.Event) -> None:
        while self._client and not self.is_lost:
            request = self._begin(rpc.LISTEN, {"notifications": wanted})
            self._acknowledgements[str(request.id)] = started
            try:
                await self._answer_to(request)
            except RemoteError:
                return
            except CallError:
                pass
            finally:
                self._acknowledgements.pop(str(request.id), None)
                started.set()
            await asyncio.sleep(_RELISTEN_SECONDS)

    def _receive(self, event: Event) -> None:
        if isinstance(event, Closed) and self.is_open:
            self._is_stale = True
            self._opened.clear()
            self._listener.ended(self._error_for(event.error))
        elif isinstance(event, Received):
            if self._client:
                self._handle(self._client, event)
            else:
                self.tasks.start(self._handle_once_open(event))

    async def _handle_once_open(self, received: Received) -> None:
        """An HTTP server can speak before `open_endpoint` has returned its client."""
        await self._opened.wait()
        self._handle(self._connected(), received)

    def _handle(self, client: Client, received: Received) -> None:
        message = received.message
        method, params = message.get("method", ""), as_object(message.get("params"))
        if fault := rpc.ambiguity_in(received):
            self._listener.malformed(fault)
            if is_request(message):
                refuse(client, message["id"], malformed(fault))
        elif is_request(message):
            self.tasks.serve(client, message["id"], partial(self._answer, method, params))
        elif method == CANCELLED:
            self.tasks.cancel(request_id := params.get("requestId"))
            if self.handshake.modern and str(request_id) in self._acknowledgements:
                client.settle(Failed(request_id, ServerError("ended a subscription")))
        elif method == rpc.ACKNOWLEDGED:
            self._acknowledgements.get(str(meta_of(params).get(rpc.SUBSCRIPTION_ID)), asyncio.Event()).set()
        elif method:
            if method == rpc.PROGRESS and not self._open_questions:
                self._set_timeouts(self._timeout, lambda token: token == params.get("progressToken"))
            meta = {key: value for key, value in meta_of(params).items() if key != rpc.SUBSCRIPTION_ID}
            self._listener.notified(method, with_meta(params, meta))

    async def _answer(self, method: str, params: Object) -> Object:
        if method == "ping":
            return {}
        await self._opened.wait()
        self._open_questions += 1
        self._set_timeouts(None)
        try:
            return await self._listener.asked(method, params)
        finally:
            self._open_questions -= 1
            if not self._open_questions:
                self._set_timeouts(self._timeout)

    def _set_timeouts(self, seconds: float | None, chosen: Callable[[Json], bool] = lambda _: True) -> None:
        for timeout, token in self._timeouts.items():
            if chosen(token) and not timeout.expired():
                timeout.reschedule(seconds and asyncio.get_running_loop().time() + seconds)
