"""Between the client library's threads and the proxy's event loop."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from mcptrust.client.messages import INTERNAL_ERROR, INVALID_REQUEST, Received
from mcptrust.client.peer import Peer, Request
from mcptrust.model.location import Json
from mcptrust.net.threads import in_background
from mcptrust.proxy.rpc import CallError, Object, RemoteError, ambiguity_in, is_id

T = TypeVar("T")


class Tasks:
    """The work that ends with one connection, including the answers to the other side's requests."""

    def __init__(self, report: Callable[[BaseException], None]) -> None:
        self._report = report
        self._serving: dict[Json, asyncio.Task[None]] = {}
        self._all: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._all.add(task)
        task.add_done_callback(self._all.discard)
        return task

    def serve(self, peer: Peer, request_id: Json, work: Callable[[], Coroutine[Any, Any, Object]]) -> None:
        """Answer a request with what `work` returns or raises."""
        if request_id in self._serving:
            refuse(peer, request_id, CallError(INVALID_REQUEST, "mcptrust: a request with this id is still running"))
        else:
            self._serving[request_id] = self.start(self._answer(peer, request_id, work))

    def cancel(self, request_id: Json) -> None:
        if is_id(request_id) and (task := self._serving.pop(request_id, None)):
            task.cancel()

    def cancel_requests(self) -> None:
        for request_id in list(self._serving):
            self.cancel(request_id)

    async def drain(self, seconds: float) -> None:
        """Wait for the answers that are still owed."""
        if self._serving:
            await asyncio.wait(self._serving.values(), timeout=seconds)

    async def stop(self) -> None:
        for task in self._all:
            task.cancel()
        await asyncio.gather(*self._all, return_exceptions=True)

    async def _answer(self, peer: Peer, request_id: Json, work: Callable[[], Coroutine[Any, Any, Object]]) -> None:
        try:
            peer.respond(request_id, result=await work())
        except CallError as error:
            refuse(peer, request_id, error)
        except Exception as error:
            # A fault in a check must fail its request, never let it through or leave it waiting.
            self._report(error)
            refuse(peer, request_id, CallError(INTERNAL_ERROR, "mcptrust could not handle this request"))
        finally:
            if self._serving.get(request_id) is asyncio.current_task():
                del self._serving[request_id]


def refuse(peer: Peer, request_id: Json, error: CallError) -> None:
    peer.respond(request_id if is_id(request_id) else None, error=error.error)


def malformed(fault: str) -> CallError:
    return CallError(INVALID_REQUEST, f"mcptrust refused a message: {fault}")


async def answer_to(request: Request, on_malformed: Callable[[str], None]) -> Object:
    """The result. Raises CallError for any other answer, and ServerError for none."""
    answer: Received = await asyncio.wrap_future(request)
    if fault := ambiguity_in(answer):
        on_malformed(fault)
        raise malformed(fault)
    if answer.message.get("error") is not None:
        raise RemoteError(answer.message["error"])
    if not isinstance(result := answer.message.get("result"), dict):
        raise CallError(INTERNAL_ERROR, "mcptrust: the result is not an object")
    return result


async def in_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but a stalled server can neither use up a pool nor keep the process alive."""
    return await asyncio.wrap_future(in_background(work))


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
