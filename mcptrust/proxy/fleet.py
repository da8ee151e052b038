"""All the servers behind one proxy: starting them, keeping their lists current, and speaking for them as one."""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import replace

from mcptrust import catalogue
from mcptrust.client.client import CLIENT_INFO
from mcptrust.enforce.assess import assess
from mcptrust.model.location import Json
from mcptrust.model.target import ItemKind
from mcptrust.proxy import wire
from mcptrust.proxy.audit.records import FlowRecord
from mcptrust.proxy.directory import Directory, Route
from mcptrust.proxy.front import Front
from mcptrust.proxy.plan import Plan
from mcptrust.proxy.recorder import Recorder
from mcptrust.proxy.trust import Offer
from mcptrust.proxy.upstream import FAMILY, Surroundings, Upstream
from mcptrust.proxy.wire import CallError, Object, as_object, in_thread

STRAGGLER_SECONDS = 5.0
"""How long servers that are ready wait for one that is not. It joins later, with a `list_changed`."""


class Fleet:
    def __init__(self, plan: Plan, timeout: float, front: Front, recorder: Recorder) -> None:
        self.directory = Directory(plan.enforcing)
        around = Surroundings(plan, timeout, front, recorder, self._changed, self.directory.public_uri)
        self.upstreams = [Upstream(server, around) for server in plan.servers]
        self.directory.rebuild(self.upstreams)
        self._plan = plan
        self._front = front
        self._recorder = recorder
        self._allowed = [one for one in self.upstreams if not one.refused]
        self._probing: asyncio.Future[list[bool]] | None = None
        self._starting: asyncio.Task[None] | None = None
        self._late: set[asyncio.Task[None]] = set()
        self._flows_due = asyncio.Event()
        front.peer.start(self._keep_flows())

    @property
    def serving(self) -> list[Upstream]:
        return [one for one in self.upstreams if one.started and not one.trouble]

    async def all_modern(self, capabilities: Json) -> bool:
        if self._probing is None and self._starting is None:
            self._probing = asyncio.gather(*(one.backend.probe(capabilities) for one in self._allowed))
        return self._probing is None or all(await asyncio.shield(self._probing))

    async def start(self, capabilities: Json) -> None:
        """Start the servers, once, as a client with these capabilities. Raises CallError if all of them fail."""
        if self._starting is None:
            self._starting = self._front.peer.start(self._start(capabilities))
        if not self._starting.done():
            await asyncio.shield(self._starting)
        self._starting.result()

    async def listed(self, kind: ItemKind) -> list[Json]:
        """Asked afresh each time, since a server need not announce a change."""
        checks = [self._front.peer.start(self._refresh(one, kind)) for one in self.serving]
        if checks:
            await asyncio.wait(checks, timeout=STRAGGLER_SECONDS if len(checks) > 1 else None)
        if len(self.upstreams) == 1 and checks and (error := checks[0].result()):
            raise error
        return self.directory.listed(kind)

    async def route(self, kind: ItemKind, name: str) -> Route | None:
        """Where a name leads, once its server's announced changes have been judged."""
        kinds = [one for one in ItemKind if FAMILY[one] == FAMILY[kind]]

        def find() -> Route | None:
            return self.directory.find_resource(name) if len(kinds) > 1 else self.directory.find(kind, name)

        route = find()
        stale = [one for one in ([route.upstream] if route else self.serving) if not all(map(one.is_current, kinds))]
        if route and stale:
            await route.upstream.refresh(kinds)
        elif stale:
            checks = [self._front.peer.start(self._refresh(one, *kinds, force=False)) for one in stale]
            await asyncio.wait(checks, timeout=STRAGGLER_SECONDS)
        return find() if stale else route

    def capabilities(self) -> Object:
        """Those of all the servers. Any list can change, since a verdict can."""
        merged: Object = {"tools": {}}
        if any(not task.done() for task in self._late):
            merged |= {family: {} for family in wire.FAMILIES}
        for upstream in self.serving:
            merged = _merged(merged, dict(upstream.backend.greeting.capabilities))
        return _merged(merged, {family: {"listChanged": True} for family in wire.FAMILIES if family in merged})

    def about(self) -> tuple[Object, Object]:
        """The `serverInfo`, and the `instructions` as a field of a result, from what has been approved."""
        own = {
            (one.server.surface.name, offer.key): offer.raw
            for one in self.serving
            for offer in self.directory.shown(one)
            if offer.kind is None
        }
        texts = {name: raw for (name, key), raw in own.items() if key == "instructions" and isinstance(raw, str)}
        info: Object = dict(CLIENT_INFO)
        if len(self.upstreams) > 1:
            texts = {name: f"# {name}\n\n{text}" for name, text in texts.items()}
        elif mirrored := as_object(own.get((self.upstreams[0].server.surface.name, "serverInfo"))):
            info |= {
                "version": self.upstreams[0].backend.greeting.server_version or "unknown",
                **mirrored,
            }
        return info, {"instructions": "\n\n".join(texts.values())} if texts else {}

    async def close(self) -> None:
        await asyncio.gather(*(one.backend.close() for one in self.upstreams))

    async def _start(self, capabilities: Json) -> None:
        if self._probing:
            await self._probing
        self._late = {self._front.peer.start(one.start(capabilities)) for one in self._allowed}
        while self._late and not self.serving:
            _, self._late = await asyncio.wait(self._late, return_when=asyncio.FIRST_COMPLETED)
        if self._late:
            await asyncio.wait(self._late, timeout=STRAGGLER_SECONDS)
        if self._allowed and not any(one.started for one in self._allowed):
            raise CallError(wire.INTERNAL_ERROR, "; ".join(str(one.trouble) for one in self._allowed))

    async def _refresh(self, upstream: Upstream, *kinds: ItemKind, force: bool = True) -> CallError | None:
        try:
            await upstream.refresh(kinds, force=force)
        except CallError as error:
            return error
        return None

    def _changed(self, announced: Collection[str]) -> None:
        changed = self.directory.rebuild(self.upstreams)
        if ItemKind.TOOL in changed:
            self._flows_due.set()
        for family in sorted({*announced, *(FAMILY[kind] for kind in changed)}):
            self._front.list_changed(family)

    async def _keep_flows(self) -> None:
        while await self._flows_due.wait():
            self._flows_due.clear()
            self._recorder.log.set_flows(self._plan.context, await in_thread(self._flows))

    def _flows(self) -> list[FlowRecord]:
        """The risky combinations among the tools that the client is shown."""
        targets = [
            replace(
                one.inspector.surface({"tools": _tools(self.directory.shown(one))}), context="proxy", disabled=False
            )
            for one in self.upstreams
        ]
        flows = assess(targets, self._plan.rules).flows
        return [FlowRecord(self._plan.context, flow.rule, catalogue.rule(flow.rule).title, flow.ends) for flow in flows]


def _tools(offers: Iterable[Offer]) -> list[Json]:
    return [offer.raw for offer in offers if offer.kind is ItemKind.TOOL]


def _merged(one: Object, other: Object) -> Object:
    merged = dict(one)
    for key, value in other.items():
        both = isinstance(value, dict) and isinstance(one.get(key), dict)
        merged[key] = _merged(one[key], value) if both else one.get(key) or value
    return merged
