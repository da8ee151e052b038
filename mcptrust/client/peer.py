"""One end of a JSON-RPC connection: it sends messages, and matches answers to its requests."""

import itertools
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

from mcptrust.client.messages import CANCELLED, Event, Failed, Headers, Received
from mcptrust.model.location import Json
from mcptrust.net.errors import ServerError

# The protocol forbids cancelling the first, and an old server may not survive a message before its handshake.
_NEVER_CANCELLED = ("initialize", "server/discover")


class Request(Future[Received]):
    """The answer that is awaited, or a `ServerError`. Cancelling it tells the other side."""

    def __init__(self, request_id: int, method: str) -> None:
        super().__init__()
        self.id = request_id
        self.method = method


class Peer:
    """Any thread may use it."""

    def __init__(self, send: Callable[[Json, Headers | None], None]) -> None:
        self._send = send
        self._ids = itertools.count(1)
        self._pending: dict[str, Request] = {}
        self._lock = threading.Lock()
        self.ended: ServerError | None = None

    def begin(self, method: str, params: Json, headers: Headers | None = None) -> Request:
        request = Request(next(self._ids), method)
        with self._lock:
            if self.ended:
                request.set_exception(self.ended)
                return request
            self._pending[str(request.id)] = request
        request.add_done_callback(lambda _: self._forget(request))
        self._send({"jsonrpc": "2.0", "id": request.id, "method": method, "params": params}, headers)
        return request

    def notify(self, method: str, params: Json = None) -> None:
        self._send({"jsonrpc": "2.0", "method": method, **({"params": params} if params else {})}, None)

    def respond(self, request_id: Json, **result_or_error: Json) -> None:
        self._send({"jsonrpc": "2.0", "id": request_id, **result_or_error}, None)

    def settle(self, event: Event) -> bool:
        """Hand an answer or a failure to the request that waits for it. False if none does."""
        with suppress(KeyError, InvalidStateError):
            if isinstance(event, Failed):
                self._pending[str(event.request_id)].set_exception(event.error)
                return True
            # By its text, since the TypeScript SDK takes "1" for 1.
            if isinstance(event, Received) and "method" not in event.message:
                self._pending[str(event.message.get("id"))].set_result(event)
                return True
        return False

    def end(self, error: ServerError) -> None:
        """Fail every request, now and later."""
        with self._lock:
            self.ended = self.ended or error
            waiting = list(self._pending)
        for request_id in waiting:
            self.settle(Failed(request_id, error))

    def _forget(self, request: Request) -> None:
        with self._lock:
            del self._pending[str(request.id)]
        if request.cancelled() and request.method not in _NEVER_CANCELLED:
            self.notify(CANCELLED, {"requestId": request.id})
