"""The connection to one server, in whichever era and on whichever transport it speaks."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Protocol

from mcptrust.client.client import MODERN, Client, Greeting, modern_meta, open_url
from mcptrust.client.guard import Guard
from mcptrust.client.lister import list_items
from mcptrust.client.messages import Closed, Event, Failed, LiveError, Opener, Received, RpcError, TimedOutError
from mcptrust.client.scrub import Scrubber
from mcptrust.client.stdio import Stdio
from mcptrust.model.location import Json
from mcptrust.model.target import ItemKind
from mcptrust.proxy import wire
from mcptrust.proxy.destination import Destination
from mcptrust.proxy.wire import CallError, Object, Peer, RemoteError, as_object, in_thread, meta_of, with_meta

_LONGEST_OPENING = 120.0
_PROBE_SECONDS = 6.0
"""A legacy server may ignore `server/discover`, and clients wait 10 s for the proxy's own answer to it."""
_RELISTEN_SECONDS = 1.0
# The user's own client would connect wherever the config says.
_NO_GUARD = Guard(allow_private=True)


class Listener(Protocol):
    """What a backend tells its owner."""

    def notified(self, method: str, params: Object) -> None: ...
    def asked(self, method: str, params: Object) -> Coroutine[Any, Any, Object]: ...
    def malformed(self, fault: str) -> None: ...
    def failed(self, error: CallError) -> None: ...
    def report(self, error: BaseException) -> None: ...


class Backend:
    def __init__(self, name: str, target: Destination, scrubber: Scrubber, timeout: float, listener: Listener) -> None:
        self.greeting = Greeting("", False, {}, {})
        self.failure: str | None = None
        """Why it will answer no more; it reads on from "the server ..."."""
        self.expired = False
        """Whether an HTTP server has forgotten the session, so that it must be opened again."""
        self.peer = Peer(self._send, listener.report)
        self._name = name
        self._target = target
        self._scrubber = scrubber
        self._timeout = timeout
        self._listener = listener
        self._deliver = wire.from_threads(self._take)
        self._client: Client | None = None
        self._opened = asyncio.Event()
        self._capabilities: Json = {}
        self._clocks: dict[asyncio.Timeout, Json] = {}
        self._questions = 0
        self._subscribers: Counter[str] = Counter()
        self._streams: dict[str | None, asyncio.Task[None]] = {}
        self._acknowledgements: dict[str, asyncio.Event] = {}

    async def probe(self, capabilities: Json) -> bool:
        """Ask what a modern client asks first. If the answer is no, `open` greets it as a legacy server."""
        if self._target.fault or self._target.sse_first:
            return False
        with suppress(LiveError):
            client = self._client = Client(self._opener(), self._deliver)
            deadline = time.monotonic() + min(self._timeout, _PROBE_SECONDS)
            answer = await in_thread(
                partial(client.request, "server/discover", {"_meta": modern_meta(capabilities)}, deadline)
            )
            if MODERN in str(answer.get("supportedVersions")):
                self.greeting = await in_thread(partial(client.discover, self._deadline(), capabilities))
        return self.greeting.modern

    async def open(self, capabilities: Json) -> None:
        """Raises CallError."""
        self._capabilities = capabilities
        self._opened.clear()
        try:
            if not self.greeting.modern:
                self.greeting = await self._greet()
        except LiveError as error:
            raise self._error_for(error) from None
        self.expired = False
        self._opened.set()
        if not self.greeting.modern:
            for uri in self._subscribers:
                self.peer.start(self._quietly("resources/subscribe", {"uri": uri}))
        elif changes := {f"{family}ListChanged": True for family in wire.FAMILIES if self.can(family, "listChanged")}:
            await self._listen(None, changes)

    async def reopen(self) -> None:
        self.peer.fail_all(self.error("forgot the session"))
        await self.open(self._capabilities)

    @property
    def is_open(self) -> bool:
        return self._opened.is_set()

    def can(self, capability: str, feature: str = "") -> bool:
        declared = self.greeting.capabilities.get(capability)
        return bool(as_object(declared).get(feature)) if feature else declared is not None

    def error(self, cause: str, said: str = "") -> CallError:
        return CallError(wire.INTERNAL_ERROR, f"mcptrust: the server '{self._name}' {cause}", said=said)

    async def items(self, kind: ItemKind) -> list[Json]:
        """Raises CallError."""
        assert self._client
        try:
            return await in_thread(partial(list_items, self._client, kind, self._deadline()))
        except LiveError as error:
            self._note_expiry(error)
            raise self._error_for(error) from None

    async def call(self, method: str, params: Object, headers: Mapping[str, str] | None = None) -> Object:
        """Raises CallError. Progress starts the time limit again, and a question to the user suspends it."""
        if self.failure:
            raise self.error(self.failure)
        try:
            async with asyncio.timeout(None if self._questions else self._timeout) as clock:
                self._clocks[clock] = meta_of(params).get("progressToken")
                try:
                    return await self.peer.request(method, self._in_its_era(params), headers)
                finally:
                    del self._clocks[clock]
        except TimeoutError:
            raise self.error(f"did not answer within {self._timeout:g} s") from None

    async def subscribe(self, uri: str) -> None:
        if not self._subscribers[uri]:
            if self.greeting.modern:
                await self._listen(uri, {"resourceSubscriptions": [uri]})
            else:
                await self.call("resources/subscribe", {"uri": uri})
        self._subscribers[uri] += 1

    def unsubscribe(self, uri: str) -> None:
        self._subscribers -= Counter([uri])
        if self._subscribers[uri]:
            return
        if stream := self._streams.pop(uri, None):
            stream.cancel()
        elif not self.greeting.modern:
            self.tell("resources/unsubscribe", {"uri": uri})

    def tell(self, method: str, params: Object) -> None:
        """Make a request whose answer nobody waits for."""
        self.peer.start(self._quietly(method, params))

    async def close(self) -> None:
        self.failure = self.failure or "was disconnected"
        await self.peer.stop()
        if self._client:
            await in_thread(self._client.close)

    def _error_for(self, error: LiveError) -> CallError:
        return self.error(self._scrubber.quote(error.cause), self._scrubber.quote(error.said))

    def _opener(self) -> Opener:
        target = self._target
        if target.argv:
            return partial(Stdio, target.argv, target.env, target.cwd, inherit_stderr=True)
        from mcptrust.client.http import StreamableHttp

        return partial(StreamableHttp, target.url, target.headers, _NO_GUARD)

    async def _greet(self) -> Greeting:
        target, probed = self._target, self._client
        if target.fault:
            raise LiveError(target.fault)
        if probed and target.argv:
            try:
                return await in_thread(partial(probed.open, self._deadline(), self._capabilities))
            except LiveError as error:
                # Some old servers die of being probed, and get a second start.
                if isinstance(error, RpcError | TimedOutError):
                    raise
        if probed:
            await in_thread(probed.close)
        if target.argv:
            self._client = Client(self._opener(), self._deliver)
            return await in_thread(partial(self._client.open, self._deadline(), self._capabilities))
        connect = partial(open_url, target.url, target.headers, _NO_GUARD, self._deadline(), on_message=self._deliver)
        self._client = await in_thread(partial(connect, sse_first=target.sse_first, capabilities=self._capabilities))
        return self._client.greeting

    def _deadline(self) -> float:
        return time.monotonic() + min(self._timeout, _LONGEST_OPENING)

    def _in_its_era(self, params: Object) -> Object:
        meta = meta_of(params)
        if self.greeting.modern:
            return with_meta(params, modern_meta(self._capabilities) | meta)
        return with_meta(params, {key: value for key, value in meta.items() if key not in wire.MODERN_META})

    async def _quietly(self, method: str, params: Object) -> None:
        with suppress(CallError):
            await self.call(method, params)

    async def _listen(self, uri: str | None, wanted: Object) -> None:
        """Open a modern server's stream of notifications, and return once it is sure to miss none."""
        started = asyncio.Event()
        self._streams[uri] = self.peer.start(self._keep_listening(wanted, started))
        with suppress(TimeoutError):
            await asyncio.wait_for(started.wait(), min(self._timeout, _PROBE_SECONDS))

    async def _keep_listening(self, wanted: Object, started: asyncio.Event) -> None:
        while not self.failure:
            request_id = self.peer.new_id()
            self._acknowledgements[request_id] = started
            try:
                await self.peer.request(wire.LISTEN, self._in_its_era({"notifications": wanted}), None, request_id)
            except RemoteError:
                return
            except CallError:
                pass
            finally:
                del self._acknowledgements[request_id]
                started.set()
            await asyncio.sleep(_RELISTEN_SECONDS)

    def _send(self, message: Object, headers: Mapping[str, str] | None) -> None:
        if self._client:
            self._client.connection.send(message, headers)

    def _take(self, event: Event) -> None:
        if isinstance(event, Received):
            self._receive(event)
        elif isinstance(event, Failed):
            self._note_expiry(event.error)
            answered = isinstance(event.error, RpcError) and not self.expired and event.error.error
            self.peer.fail(event.request_id, RemoteError(answered) if answered else self._error_for(event.error))
        elif isinstance(event, Closed) and self._opened.is_set() and not self.failure:
            self.peer.fail_all(error := self._error_for(event.error))
            if self._target.argv:
                self.failure = event.error.cause
                self._listener.failed(error)
            else:
                self.expired = True

    def _note_expiry(self, error: LiveError) -> None:
        # The protocol says 404 for a session that has ended; servers on the TypeScript SDK's pattern say 400.
        forgotten = error.status == 404 or (error.status == 400 and "session" in error.said.lower())
        self.expired = self.expired or (forgotten and not self.greeting.modern)

    def _receive(self, received: Received) -> None:
        message = received.message
        method, params = message.get("method"), as_object(message.get("params"))
        if fault := wire.fault_in(received):
            self.peer.refuse_message(message, fault)
            self._listener.malformed(fault)
        elif method is None:
            self.peer.settle(message)
        elif "id" in message:
            self.peer.serve(message["id"], partial(self._answer, method, params))
        elif method == wire.CANCELLED:
            self.peer.cancel(params.get("requestId"))
            if str(params.get("requestId")) in self._acknowledgements:
                self.peer.fail(params["requestId"], self.error("ended a subscription"))
        elif method == wire.ACKNOWLEDGED:
            self._acknowledgements.get(str(meta_of(params).get(wire.SUBSCRIPTION_ID)), asyncio.Event()).set()
        else:
            if method == wire.PROGRESS and not self._questions:
                self._set_clocks(self._timeout, lambda token: token == params.get("progressToken"))
            meta = {key: value for key, value in meta_of(params).items() if key != wire.SUBSCRIPTION_ID}
            self._listener.notified(method, with_meta(params, meta))

    async def _answer(self, method: str, params: Object) -> Object:
        if method == "ping":
            return {}
        await self._opened.wait()
        with self._clocks_stopped():
            return await self._listener.asked(method, params)

    @contextmanager
    def _clocks_stopped(self) -> Iterator[None]:
        self._questions += 1
        self._set_clocks(None)
        try:
            yield
        finally:
            self._questions -= 1
            if not self._questions:
                self._set_clocks(self._timeout)

    def _set_clocks(self, seconds: float | None, chosen: Callable[[Json], bool] = lambda _: True) -> None:
        for clock, token in self._clocks.items():
            if chosen(token) and not clock.expired():
                clock.reschedule(seconds and asyncio.get_running_loop().time() + seconds)
