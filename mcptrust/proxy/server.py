"""The MCP server that the client talks to. A method that is not named here is refused, since it was never checked."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from mcptrust.client.client import LEGACY, LEGACY_VERSIONS, MODERN
from mcptrust.client.listing import METHODS
from mcptrust.client.messages import (
    CANCELLED,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    UNSUPPORTED_VERSION,
    Received,
    is_request,
)
from mcptrust.model.location import Json
from mcptrust.model.target import ItemKind
from mcptrust.proxy import input_requests, rpc
from mcptrust.proxy.audit.records import Event, Kind
from mcptrust.proxy.calls import TOOL_CALL, Call, Caller, refusal, text_param
from mcptrust.proxy.downstream import LOG_LEVELS, Downstream
from mcptrust.proxy.group import ServerGroup
from mcptrust.proxy.listing_checks import ListedItem
from mcptrust.proxy.recorder import Recorder
from mcptrust.proxy.router import Route
from mcptrust.proxy.rpc import CallError, Object, as_object, meta_of, with_meta
from mcptrust.proxy.tasks import malformed, refuse
from mcptrust.proxy.upstream import blocked
from mcptrust.proxy.verdict import Reason, State, Verdict, quoted

_CACHEABLE = ("server/discover", "resources/read", *METHODS.values())


class Server:
    def __init__(self, downstream: Downstream, group: ServerGroup, recorder: Recorder) -> None:
        self._downstream = downstream
        self._group = group
        self._recorder = recorder
        self._caller = Caller(group.router, recorder)
        self._initialized = False
        self._subscribed: dict[str, Route] = {}
        self._handlers: dict[str, Callable[[Object], Awaitable[Object]]] = {
            **{method: partial(self._list, kind) for kind, method in METHODS.items()},
            **{method: partial(self._task, method) for method in rpc.TASK_METHODS},
            TOOL_CALL: partial(self._use, TOOL_CALL, ItemKind.TOOL, "name"),
            "prompts/get": partial(self._use, "prompts/get", ItemKind.PROMPT, "name"),
            "resources/read": partial(self._use, "resources/read", ItemKind.RESOURCE, "uri"),
            "resources/subscribe": self._subscribe,
            "resources/unsubscribe": self._unsubscribe,
            "completion/complete": self._complete,
            "logging/setLevel": self._set_level,
            "tasks/list": self._list_tasks,
            "server/discover": self._discover,
        }

    def receive(self, received: Received) -> None:
        message, peer, tasks = received.message, self._downstream.peer, self._downstream.tasks
        method, params = message.get("method"), as_object(message.get("params"))
        if peer.settle(received):
            return
        if fault := rpc.ambiguity_in(received):
            self._downstream.record_malformed(fault)
            if is_request(message):
                refuse(peer, message["id"], malformed(fault))
        elif is_request(message):
            tasks.serve(peer, message["id"], partial(self._answer, message["id"], message["method"], params))
        elif method == "notifications/initialized":
            self._downstream.ready.set()
        elif method == CANCELLED:
            tasks.cancel(params.get("requestId"))
        elif method == "notifications/roots/list_changed":
            for upstream in self._group.serving:
                if not upstream.connection.handshake.modern:
                    upstream.connection.notify(method)
        elif method == rpc.PROGRESS:
            for upstream in self._group.serving:
                upstream.relay_progress(params)

    async def _answer(self, request_id: Json, method: str, params: Object) -> Object:
        if method == "initialize":
            return await self._initialize(params)
        if rpc.VERSION_KEY in meta_of(params) and not self._initialized:
            return await self._answer_modern(request_id, method, params)
        if method == "ping":
            return {}
        if not self._initialized:
            raise CallError(INVALID_PARAMS, f"mcptrust: send `initialize` first, or `{rpc.VERSION_KEY}` in _meta")
        await self._group.start({})
        if method == "server/discover":
            raise _unknown_method()
        return await self._handlers.get(method, _refuse)(params)

    async def _initialize(self, params: Object) -> Object:
        self._initialized, self._downstream.modern = True, False
        self._downstream.ready.clear()
        await self._group.start(as_object(params.get("capabilities")))
        info, instructions = self._group.about()
        version = params["protocolVersion"] if params.get("protocolVersion") in LEGACY_VERSIONS else LEGACY
        return {
            "protocolVersion": version,
            "capabilities": self._group.capabilities(),
            "serverInfo": info,
        } | instructions

    async def _answer_modern(self, request_id: Json, method: str, params: Object) -> Object:
        meta, downstream = meta_of(params), self._downstream
        if meta[rpc.VERSION_KEY] != MODERN:
            data = {"supported": [MODERN, *LEGACY_VERSIONS], "requested": meta[rpc.VERSION_KEY]}
            raise CallError(UNSUPPORTED_VERSION, "mcptrust: unsupported protocol version", data=data)
        if not isinstance(capabilities := meta.get(rpc.CAPABILITIES_KEY), dict):
            raise CallError(INVALID_PARAMS, f"mcptrust: _meta lacks `{rpc.CAPABILITIES_KEY}`")
        all_modern = await self._group.all_modern(capabilities)
        # Like a legacy server itself, this sends a client of both eras to the one in which nothing need be translated.
        if method == "server/discover" and not (all_modern or downstream.modern):
            raise _unknown_method()
        downstream.modern = not self._initialized
        downstream.ready.set()
        await self._group.start(capabilities)
        downstream.log_levels[request_id] = meta.get(rpc.LOG_LEVEL_KEY)
        try:
            if method == rpc.LISTEN:
                return await self._listen(request_id, as_object(params.get("notifications")))
            result = await self._handlers.get(method, _refuse)(params)
        finally:
            downstream.log_levels.pop(request_id, None)
        return rpc.modern_result(result, cached=method in _CACHEABLE and not input_requests.needs_input(result))

    async def _discover(self, params: Object) -> Object:
        info, instructions = self._group.about()
        capabilities = {key: value for key, value in self._group.capabilities().items() if key != "tasks"}
        result = {"supportedVersions": [MODERN], "capabilities": capabilities, **instructions}
        return with_meta(result, {rpc.SERVER_INFO_KEY: info})

    async def _list(self, kind: ItemKind, params: Object) -> Object:
        if params.get("cursor") is not None:
            raise CallError(INVALID_PARAMS, "mcptrust: this list has one page, and no cursor")
        items = await self._group.listed(kind)
        if kind is ItemKind.TOOL and not self._downstream.modern:
            items = [_for_legacy_client(tool) for tool in items]
        return {kind.value: items}

    async def _use(self, method: str, kind: ItemKind, key: str, params: Object) -> Object:
        if not isinstance(params.get("arguments"), dict | None):
            raise CallError(INVALID_PARAMS, "mcptrust: `arguments` must be an object")
        name = text_param(params, key)
        if route := await self._route(kind, name):
            return await self._caller.make(Call(method, kind.noun, route, params | {key: route.key}))
        return refusal(method, self._unknown(kind, name))

    async def _complete(self, params: Object) -> Object:
        reference = as_object(params.get("ref"))
        is_prompt = reference.get("type") == "ref/prompt"
        key = "name" if is_prompt else "uri"
        route = await self._find(ItemKind.PROMPT if is_prompt else ItemKind.TEMPLATE, text_param(reference, key))
        sent = params | {"ref": reference | {key: route.key}}
        return await self._caller.make(Call("completion/complete", "completion", route, sent))

    async def _task(self, method: str, params: Object) -> Object:
        if not (route := self._caller.tasks.get(text_param(params, "taskId"))):
            raise CallError(INVALID_PARAMS, "mcptrust: there is no such task")
        return await self._caller.make(Call(method, "task", route, params))

    async def _list_tasks(self, params: Object) -> Object:
        tasks: list[Json] = []
        listing = [
            one
            for one in self._group.serving
            if "list" in as_object(one.connection.handshake.capabilities.get("tasks"))
        ]
        for upstream in listing:
            page = await self._caller.make(Call("tasks/list", "task", Route(upstream, "list"), params))
            if len(listing) == 1:
                return page
            tasks += page["tasks"] if isinstance(page.get("tasks"), list) else ()
        return {"tasks": tasks}

    async def _set_level(self, params: Object) -> Object:
        if params.get("level") not in LOG_LEVELS:
            raise CallError(INVALID_PARAMS, f"mcptrust: `level` must be one of {', '.join(LOG_LEVELS)}")
        self._downstream.log_level = params["level"]
        for upstream in self._group.serving:
            if upstream.connection.can("logging") and not upstream.connection.handshake.modern:
                upstream.connection.call_later("logging/setLevel", {"level": params["level"]})
        return {}

    async def _subscribe(self, params: Object) -> Object:
        if (uri := text_param(params, "uri")) not in self._subscribed:
            self._subscribed[uri] = await self._watch(uri)
        return {}

    async def _unsubscribe(self, params: Object) -> Object:
        if route := self._subscribed.pop(text_param(params, "uri"), None):
            route.upstream.connection.unsubscribe(route.key)
        return {}

    async def _listen(self, stream_id: Json, wanted: Object) -> Object:
        """Runs until the client cancels it."""
        topics = (f"{family}ListChanged" for family in rpc.FAMILIES if family in self._group.capabilities())
        granted: Object = {topic: True for topic in topics if wanted.get(topic) is True}
        uris = wanted.get("resourceSubscriptions")
        routes: dict[str, Route] = {}
        try:
            for uri in dict.fromkeys(map(str, uris)) if isinstance(uris, list) else ():
                try:
                    routes[uri] = await self._watch(uri)
                except CallError:
                    continue
            granted |= {"resourceSubscriptions": list(routes)} if routes else {}
            self._downstream.streams[stream_id] = granted
            self._downstream.notify(
                rpc.ACKNOWLEDGED, {"notifications": granted, "_meta": {rpc.SUBSCRIPTION_ID: stream_id}}
            )
            never: asyncio.Future[Object] = asyncio.Future()
            return await never
        finally:
            self._downstream.streams.pop(stream_id, None)
            for route in routes.values():
                route.upstream.connection.unsubscribe(route.key)

    async def _watch(self, uri: str) -> Route:
        route = await self._find(ItemKind.RESOURCE, uri)
        await self._caller.subscribe(route)
        return route

    async def _route(self, kind: ItemKind, name: str) -> Route | None:
        """Monitor mode forwards even what is not listed, if there is just one server to pass it to."""
        route, upstreams = await self._group.route(kind, name), self._group.upstreams
        if route or self._recorder.enforcing or len(upstreams) > 1:
            return route
        return Route(upstreams[0], name, ListedItem(kind, name, {}, State.NEW, (_not_offered(kind, name),)))

    async def _find(self, kind: ItemKind, name: str) -> Route:
        if route := await self._route(kind, name):
            return route
        raise self._unknown(kind, name)

    def _unknown(self, kind: ItemKind, name: str) -> CallError:
        """Record a request for what no server offers. It may have been meant for one that was not started."""
        reasons = [_not_offered(kind, name)]
        for one in self._group.upstreams:
            if one.refused:
                reasons += [replace(why, text=f"{one.id}: {why.text}") for why in one.server.reasons]
        self._recorder.record(Event(Kind.CALL, "", kind.noun, quoted(name)[1:-1], tuple(reasons), outcome="refused"))
        return CallError(INVALID_PARAMS, str(blocked(reasons, "this call")))


def _for_legacy_client(tool: Object) -> Object:
    """A legacy client rejects the whole list for one output schema that is not an object."""
    if "outputSchema" in tool and as_object(tool["outputSchema"]).get("type") != "object":
        return {key: value for key, value in tool.items() if key != "outputSchema"}
    return tool


def _not_offered(kind: ItemKind, name: str) -> Reason:
    return Reason(Verdict.BLOCK, "unknown", f"no server in service offers the {kind.noun} {quoted(name)}")


def _unknown_method() -> CallError:
    return CallError(METHOD_NOT_FOUND, "Method not found")


async def _refuse(params: Object) -> Object:
    raise _unknown_method()
