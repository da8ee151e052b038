"""All the servers behind one proxy: starting them, keeping their lists current, and presenting them as one server."""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import replace

from mcptrust import catalogue
from mcptrust.client.client import CLIENT_INFO
from mcptrust.client.messages import INTERNAL_ERROR
from mcptrust.enforce.assess import assess
from mcptrust.model.location import Json
from mcptrust.model.target import ItemKind
from mcptrust.proxy import rpc
from mcptrust.proxy.audit.records import FlowRecord
from mcptrust.proxy.downstream import Downstream
from mcptrust.proxy.listing_checks import ListedItem
from mcptrust.proxy.plan import Plan
from mcptrust.proxy.recorder import Recorder
from mcptrust.proxy.router import Route, Router
from mcptrust.proxy.rpc import CallError, Object, as_object
from mcptrust.proxy.tasks import in_thread
from mcptrust.proxy.upstream import FAMILY, Shared, Upstream

SLOW_SERVER_SECONDS = 5.0
"""How long servers that are ready wait for one that is not. It joins later, with a `list_changed`."""


class ServerGroup:
    def __init__(self, plan: Plan, timeout: float, downstream: Downstream, recorder: Recorder) -> None:
        self.router = Router(plan.enforcing)
        shared = Shared(plan, timeout, downstream, recorder, self._changed, self.router.public_uri)
        self.upstreams = [Upstream(server, shared) for server in plan.servers]
        self.router.rebuild(self.upstreams)
        self._plan = plan
        self._downstream = downstream
        self._recorder = recorder
        self._allowed = [one for one in self.upstreams if not one.refused]
        self._discovering: asyncio.Future[list[bool]] | None = None
        self._starting: asyncio.Task[None] | None = None
        self._late: set[asyncio.Task[None]] = set()
        self._flows_due = asyncio.Event()
        downstream.tasks.start(self._keep_flows())

    @property
    def serving(self) -> list[Upstream]:
        return [one for one in self.upstreams if one.started and not one.failure]

    async def all_modern(self, capabilities: Json) -> bool:
        if self._discovering is None and self._starting is None:
            self._discovering = asyncio.gather(*(one.connection.discover(capabilities) for one in self._allowed))
        return self._discovering is None or all(await asyncio.shield(self._discovering))

    async def start(self, capabilities: Json) -> None:
        """Start the servers, once, as a client with these capabilities. Raises CallError if all of them fail."""
        if self._starting is None:
            self._starting = self._downstream.tasks.start(self._start(capabilities))
        if not self._starting.done():
            await asyncio.shield(self._starting)
        self._starting.result()

    async def listed(self, kind: ItemKind) -> list[Json]:
        """Asked afresh each time, since a server need not announce a change."""
        checks = [self._downstream.tasks.start(self._refresh(one, kind)) for one in self.serving]
        if checks:
            await asyncio.wait(checks, timeout=SLOW_SERVER_SECONDS if len(checks) > 1 else None)
        if len(self.upstreams) == 1 and checks and (error := checks[0].result()):
            raise error
        return self.router.listed(kind)

    async def route(self, kind: ItemKind, name: str) -> Route | None:
        """Where a name leads, once its server's announced changes have been checked."""
        kinds = [one for one in ItemKind if FAMILY[one] == FAMILY[kind]]

        def find() -> Route | None:
            return self.router.find_resource(name) if len(kinds) > 1 else self.router.find(kind, name)

        route = find()
        stale = [one for one in ([route.upstream] if route else self.serving) if not all(map(one.is_current, kinds))]
        if route and stale:
            await route.upstream.refresh(kinds)
        elif stale:
            checks = [self._downstream.tasks.start(self._refresh(one, *kinds, force=False)) for one in stale]
            await asyncio.wait(checks, timeout=SLOW_SERVER_SECONDS)
        return find() if stale else route

    def capabilities(self) -> Object:
        """Those of all the servers. Any list can change, since a verdict can."""
        merged: Object = {"tools": {}}
        if any(not task.done() for task in self._late):
            merged |= {family: {} for family in rpc.FAMILIES}
        for upstream in self.serving:
            merged = _merged(merged, dict(upstream.connection.handshake.capabilities))
        return _merged(merged, {family: {"listChanged": True} for family in rpc.FAMILIES if family in merged})

    def about(self) -> tuple[Object, Object]:
        """The `serverInfo`, and the `instructions` as a field of a result, from what has been approved."""
        own = {
            (one.server.target.name, item.key): item.raw
            for one in self.serving
            for item in self.router.shown(one)
            if item.kind is None
        }
        texts = {name: raw for (name, key), raw in own.items() if key == "instructions" and isinstance(raw, str)}
        info: Object = dict(CLIENT_INFO)
        if len(self.upstreams) > 1:
            texts = {name: f"# {name}\n\n{text}" for name, text in texts.items()}
        elif mirrored := as_object(own.get((self.upstreams[0].server.target.name, "serverInfo"))):
            info |= {
                "version": self.upstreams[0].connection.handshake.server_version or "unknown",
                **mirrored,
            }
        return info, {"instructions": "\n\n".join(texts.values())} if texts else {}

    async def close(self) -> None:
        await asyncio.gather(*(one.connection.close() for one in self.upstreams))

    async def _start(self, capabilities: Json) -> None:
        if self._discovering:
            await self._discovering
        self._late = {self._downstream.tasks.start(one.start(capabilities)) for one in self._allowed}
        while self._late and not self.serving:
            _, self._late = await asyncio.wait(self._late, return_when=asyncio.FIRST_COMPLETED)
        if self._late:
            await asyncio.wait(self._late, timeout=SLOW_SERVER_SECONDS)
        if self._allowed and not any(one.started for one in self._allowed):
            raise CallError(INTERNAL_ERROR, "; ".join(str(one.failure) for one in self._allowed))

    async def _refresh(self, upstream: Upstream, *kinds: ItemKind, force: bool = True) -> CallError | None:
        try:
            await upstream.refresh(kinds, force=force)
        except CallError as error:
            return error
        return None

    def _changed(self, announced: Collection[str]) -> None:
        changed = self.router.rebuild(self.upstreams)
        if ItemKind.TOOL in changed:
            self._flows_due.set()
        for family in sorted({*announced, *(FAMILY[kind] for kind in changed)}):
            self._downstream.list_changed(family)

    async def _keep_flows(self) -> None:
        while await self._flows_due.wait():
            self._flows_due.clear()
            self._recorder.log.set_flows(self._plan.context, await in_thread(self._flows))

    def _flows(self) -> list[FlowRecord]:
        """The risky combinations among the tools that the client is shown."""
        targets = [
            replace(
                one.listing_checks.target({"tools": _tools(self.router.shown(one))}), context="proxy", disabled=False
            )
            for one in self.upstreams
        ]
        flows = assess(targets, self._plan.rules).flows
        return [FlowRecord(self._plan.context, flow.rule, catalogue.rule(flow.rule).title, flow.ends) for flow in flows]


def _tools(listed_items: Iterable[ListedItem]) -> list[Json]:
    return [item.raw for item in listed_items if item.kind is ItemKind.TOOL]


def _merged(one: Object, other: Object) -> Object:
    merged = dict(one)
    for key, value in other.items():
        both = isinstance(value, dict) and isinstance(one.get(key), dict)
        merged[key] = _merged(one[key], value) if both else one.get(key) or value
    return merged
