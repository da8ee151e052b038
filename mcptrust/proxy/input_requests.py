"""A server's own requests across the eras.

A legacy server sends a request in the middle of a call. A modern one ends the call with `input_required`, and the
client calls again with the answers. Each form is turned into the other here.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from mcptrust.client.messages import INTERNAL_ERROR, INVALID_PARAMS
from mcptrust.model.location import Json
from mcptrust.proxy import rpc
from mcptrust.proxy.rpc import CallError, Object, as_object, meta_of

_MAX_RETRIES = 100
_PAUSE_SECONDS = 0.1
_EXPIRY_SECONDS = 1800.0
"""How long a call waits for a client that has been asked something and has not called again."""
_RETRY_KEYS = ("inputResponses", "requestState")


def needs_input(result: Object) -> bool:
    return result.get("resultType") == "input_required"


async def call_with_input(
    call: Callable[[Object], Awaitable[Object]], params: Object, ask: Callable[[str, Object], Awaitable[Object]]
) -> Object:
    """Call a modern server for a legacy client, which `ask` puts each of the server's requests to."""
    result = await call(params)
    for _ in range(_MAX_RETRIES):
        if not needs_input(result):
            return rpc.legacy_result(result)
        requests = {key: as_object(one) for key, one in as_object(result.get("inputRequests")).items()}
        if not requests:
            await asyncio.sleep(_PAUSE_SECONDS)
        answers = {
            key: await ask(str(one.get("method")), as_object(one.get("params"))) for key, one in requests.items()
        }
        retry = dict(zip(_RETRY_KEYS, (answers or None, result.get("requestState")), strict=True))
        result = await call(params | {key: value for key, value in retry.items() if value is not None})
    raise CallError(INTERNAL_ERROR, f"mcptrust: the server still wanted input after {_MAX_RETRIES} retries")


@dataclass(frozen=True, slots=True)
class _Suspended:
    """A call that is still running on the server while its client is asked something."""

    task: asyncio.Future[Object]
    subject: Json
    progress_token: Json
    answers: dict[str, asyncio.Future[Object]]
    expiry: asyncio.TimerHandle


class InputRequests:
    """One legacy server's requests, for a modern client.

    A request does not say which call it belongs to, so it leaves with whichever is running, or else with the next.
    """

    def __init__(self) -> None:
        self._waiting: dict[str, tuple[Object, asyncio.Future[Object]]] = {}
        self._arrived = asyncio.Event()
        self._suspended: dict[str, _Suspended] = {}
        self._tokens: dict[Json, Json] = {}

    async def ask(self, method: str, params: Object) -> Object:
        key, answer = secrets.token_hex(8), asyncio.Future[Object]()
        self._waiting[key] = ({"method": method, "params": params}, answer)
        self._arrived.set()
        try:
            return await answer
        finally:
            self._waiting.pop(key, None)

    def progress_token(self, token: Json) -> Json:
        """The server knows a call by its first token, and the client by that of its latest retry."""
        return self._tokens.get(token, token) if rpc.is_id(token) else token

    async def run(self, call: Callable[[Object], Awaitable[Object]], method: str, params: Object) -> Object:
        """The call's result, or `input_required` as soon as the server has a request."""
        subject = [method, params.get("name"), params.get("uri")]
        first_token = token = meta_of(params).get("progressToken")
        if any(params.get(key) is not None for key in _RETRY_KEYS):
            suspended = self._resume(subject, params)
            task, first_token = suspended.task, suspended.progress_token
        else:
            task = asyncio.ensure_future(call(params))
        if first_token != token and rpc.is_id(first_token):
            self._tokens[first_token] = token
        try:
            while not (task.done() or self._waiting):
                self._arrived.clear()
                arrival: asyncio.Future[Any] = asyncio.ensure_future(self._arrived.wait())
                try:
                    await asyncio.wait([task, arrival], return_when=asyncio.FIRST_COMPLETED)
                finally:
                    arrival.cancel()
        except asyncio.CancelledError:
            task.cancel()
            raise
        finally:
            if rpc.is_id(first_token):
                self._tokens.pop(first_token, None)
        return task.result() if task.done() else self._suspend(task, subject, first_token)

    def abandon(self, state: Json, error: CallError | None = None) -> None:
        """End a suspended call whose requests will not be answered."""
        if suspended := self._suspended.pop(str(state), None):
            suspended.expiry.cancel()
            suspended.task.cancel()
            for answer in suspended.answers.values():
                if not answer.done():
                    answer.set_exception(error or _unanswered())

    def _suspend(self, task: asyncio.Future[Object], subject: Json, token: Json) -> Object:
        state, asked, self._waiting = secrets.token_urlsafe(24), self._waiting, {}
        expiry = asyncio.get_running_loop().call_later(_EXPIRY_SECONDS, self.abandon, state)
        self._suspended[state] = _Suspended(task, subject, token, {key: one[1] for key, one in asked.items()}, expiry)
        requests = {key: request for key, (request, _) in asked.items()}
        return {"resultType": "input_required", "inputRequests": requests, "requestState": state}

    def _resume(self, subject: Json, params: Object) -> _Suspended:
        state = str(params.get("requestState"))
        if state not in self._suspended or self._suspended[state].subject != subject:
            raise CallError(INVALID_PARAMS, "mcptrust: this requestState is unknown or has expired")
        suspended = self._suspended.pop(state)
        suspended.expiry.cancel()
        for key, answer in suspended.answers.items():
            given = as_object(params.get("inputResponses")).get(key)
            if answer.done():
                continue
            if isinstance(given, dict):
                answer.set_result(given)
            else:
                answer.set_exception(_unanswered())
        return suspended


def _unanswered() -> CallError:
    return CallError(INTERNAL_ERROR, "mcptrust: the client did not answer")
