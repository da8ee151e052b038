"""JSON-RPC as the proxy speaks it to either side: well-formed messages, errors, and the two eras' results."""

import asyncio
import itertools
import threading
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

from mcptrust.client.messages import META, Received, spawn
from mcptrust.model.location import Json

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603

CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"
LOG = "notifications/message"
UPDATED = "notifications/resources/updated"
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
LISTEN = "subscriptions/listen"
SUBSCRIPTION_ID = f"{META}subscriptionId"
VERSION_KEY = f"{META}protocolVersion"
CAPABILITIES_KEY = f"{META}clientCapabilities"
LOG_LEVEL_KEY = f"{META}logLevel"
SERVER_INFO_KEY = f"{META}serverInfo"
MODERN_META = (VERSION_KEY, CAPABILITIES_KEY, LOG_LEVEL_KEY, f"{META}clientInfo")
"""The keys of a request's `_meta` that mark it as modern."""
TASK_METHODS = ("tasks/get", "tasks/result", "tasks/cancel", "tasks/update")
FAMILIES = ("tools", "prompts", "resources")
"""The capabilities whose lists can change."""

_ENVELOPE = ("jsonrpc", "id", "method", "params", "result", "error")
_PARAMS = ("name", "uri", "arguments", "ref", "argument", "context", "inputResponses", "taskId", "_meta")
_KEYS = {key.casefold(): key for key in _ENVELOPE + _PARAMS}
_CACHED = ("ttlMs", "cacheScope")

Object: TypeAlias = dict[str, Json]
Send: TypeAlias = Callable[[Object, Mapping[str, str] | None], None]
T = TypeVar("T")


class CallError(Exception):
    """A request ends in this JSON-RPC error."""

    def __init__(self, code: int, message: str, *, said: str = "", **rest: Json) -> None:
        super().__init__(message)
        self.said = said
        """A server's own words on a failure. They were never judged, so they go to the log and not to the client."""
        self.error: Object = {"code": code, "message": message, **rest}


class RemoteError(CallError):
    """The other side wrote the error."""

    def __init__(self, error: Json) -> None:
        given = as_object(error)
        code = given.get("code")
        data = {"data": given["data"]} if "data" in given else {}
        super().__init__(code if type(code) is int else INTERNAL_ERROR, str(given.get("message", error)), **data)


def as_object(value: Json) -> Object:
    return value if isinstance(value, dict) else {}


def meta_of(params: Object) -> Object:
    return as_object(params.get("_meta"))


def is_id(value: Json) -> bool:
    return type(value) in (int, str)


def fault_in(received: Received) -> str | None:
    """Why two parsers could read a message differently, if they could."""
    if received.duplicates:
        return "it repeats a key"
    message = received.message
    params = as_object(message.get("params"))
    for node in (message, params, as_object(params.get("ref"))):
        # Go's decoder matches keys whatever their case, and takes the long s for an s.
        if twin := next((_KEYS[key.casefold()] for key in node if _KEYS.get(key.casefold(), key) != key), None):
            return f"it has a key that passes for '{twin}'"
    if "method" not in message:
        return None
    if not isinstance(message["method"], str) or not isinstance(message.get("params"), dict | None):
        return "its method is not a string, or its params are not an object"
    return None if is_id(message.get("id", 0)) else "its id is not a string or an integer"


def with_meta(params: Object, meta: Object) -> Object:
    rest = {key: value for key, value in params.items() if key != "_meta"}
    return {**rest, "_meta": meta} if meta else rest


def modern_result(result: Object, *, cached: bool) -> Object:
    """With the fields that the modern era requires. Nothing may be reused: a verdict can change at any time."""
    return {"resultType": "complete", **({"ttlMs": 0, "cacheScope": "private"} if cached else {}), **result}


def legacy_result(result: Object) -> Object:
    """A modern server's result without the fields of its era."""
    meta = {key: value for key, value in meta_of(result).items() if key != SERVER_INFO_KEY}
    return with_meta({key: value for key, value in result.items() if key not in ("resultType", *_CACHED)}, meta)


class Peer:
    """Requests in both directions over one connection, and their cancellation.

    Its own ids are strings, since the `Client` that lists a server on the same connection uses integers.
    """

    def __init__(self, send: Send, report: Callable[[BaseException], None]) -> None:
        self._send = send
        self._report = report
        self._ids = itertools.count(1)
        self._asked: dict[str, asyncio.Future[Object]] = {}
        self._serving: dict[Json, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    def new_id(self) -> str:
        return f"mcptrust-{next(self._ids)}"

    async def request(
        self, method: str, params: Object, headers: Mapping[str, str] | None = None, request_id: str = ""
    ) -> Object:
        """Raises CallError. Cancelling the wait cancels the request."""
        request_id = request_id or self.new_id()
        answer = self._asked[request_id] = asyncio.Future[Object]()
        self._send({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}, headers)
        try:
            return await answer
        except asyncio.CancelledError:
            self.notify(CANCELLED, {"requestId": request_id})
            raise
        finally:
            del self._asked[request_id]

    def notify(self, method: str, params: Object | None = None) -> None:
        self._send({"jsonrpc": "2.0", "method": method, **({"params": params} if params else {})}, None)

    def settle(self, message: Object) -> None:
        """Take the answer to a request."""
        if message.get("error") is not None:
            self.fail(message.get("id"), RemoteError(message["error"]))
        elif not isinstance(message.get("result"), dict):
            self.fail(message.get("id"), CallError(INTERNAL_ERROR, "mcptrust: the result is not an object"))
        elif answer := self._open(message.get("id")):
            answer.set_result(message["result"])

    def fail(self, request_id: Json, error: CallError) -> None:
        if answer := self._open(request_id):
            answer.set_exception(error)

    def fail_all(self, error: CallError) -> None:
        for request_id in list(self._asked):
            self.fail(request_id, error)

    def serve(self, request_id: Json, work: Callable[[], Coroutine[Any, Any, Object]]) -> None:
        """Answer the other side's request with what `work` returns or raises."""
        if request_id in self._serving:
            self.refuse(request_id, CallError(INVALID_REQUEST, "mcptrust: a request with this id is still running"))
        else:
            self._serving[request_id] = self.start(self._answer(request_id, work))

    def refuse(self, request_id: Json, error: CallError) -> None:
        self._send({"jsonrpc": "2.0", "id": request_id if is_id(request_id) else None, "error": error.error}, None)

    def refuse_message(self, message: Object, fault: str) -> None:
        """Whoever waits on a malformed message, on either side, is told."""
        error = CallError(INVALID_REQUEST, f"mcptrust refused a message: {fault}")
        if "method" not in message:
            self.fail(message.get("id"), error)
        elif "id" in message:
            self.refuse(message["id"], error)

    def cancel(self, request_id: Json) -> None:
        if is_id(request_id) and (task := self._serving.pop(request_id, None)):
            task.cancel()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run something that ends with this connection."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def drain(self, seconds: float) -> None:
        """Wait for the answers that are still owed."""
        if self._serving:
            await asyncio.wait(self._serving.values(), timeout=seconds)

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _open(self, request_id: Json) -> asyncio.Future[Object] | None:
        answer = self._asked.get(request_id) if isinstance(request_id, str) else None
        return answer if answer and not answer.done() else None

    async def _answer(self, request_id: Json, work: Callable[[], Coroutine[Any, Any, Object]]) -> None:
        try:
            self._send({"jsonrpc": "2.0", "id": request_id, "result": await work()}, None)
        except CallError as error:
            self.refuse(request_id, error)
        except Exception as error:
            # A fault in a check must fail its request, never let it through or leave it waiting.
            self._report(error)
            self.refuse(request_id, CallError(INTERNAL_ERROR, "mcptrust could not handle this request"))
        finally:
            if self._serving.get(request_id) is asyncio.current_task():
                del self._serving[request_id]


async def in_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but a stalled server can neither use up a pool nor keep the process alive."""
    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[T] = loop.create_future()

    def settle(setter: Callable[[Any], None], value: object) -> None:
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(lambda: None if outcome.done() else setter(value))

    def run() -> None:
        try:
            settle(outcome.set_result, work())
        except Exception as error:
            settle(outcome.set_exception, error)

    spawn(run)
    return await outcome


def from_threads(take: Callable[[T], None], backlog: int = 64) -> Callable[[T], None]:
    """A way for threads to hand values to the running loop, in order. It holds back a thread that floods."""
    loop = asyncio.get_running_loop()
    room = threading.Semaphore(backlog)

    def taken(value: T) -> None:
        room.release()
        take(value)

    def hand_over(value: T) -> None:
        room.acquire()
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(taken, value)

    return hand_over
