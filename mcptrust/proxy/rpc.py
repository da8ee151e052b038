"""JSON-RPC as the proxy speaks it to either side: well-formed messages, errors, and the two eras' results."""

from typing import TypeAlias

from mcptrust.client.messages import INTERNAL_ERROR, META, Received
from mcptrust.model.location import Json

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


class CallError(Exception):
    """A request ends in this JSON-RPC error."""

    def __init__(self, code: int, message: str, *, detail: str = "", **rest: Json) -> None:
        super().__init__(message)
        self.detail = detail
        """A server's own words on a failure. They were never checked, so they go to the log and not to the client."""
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


def ambiguity_in(received: Received) -> str | None:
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
