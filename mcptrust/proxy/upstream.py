"""One server behind the proxy: what it offers now, and what it sends unasked."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from mcptrust.client.listing import METHODS
from mcptrust.client.messages import METHOD_NOT_FOUND
from mcptrust.model.location import Json
from mcptrust.model.target import ItemKind
from mcptrust.proxy import input_requests, rpc
from mcptrust.proxy.audit.records import Event, ItemRecord, Kind
from mcptrust.proxy.call_checks import CallChecks, text_in
from mcptrust.proxy.connection import UpstreamConnection
from mcptrust.proxy.destination import scrubber_for
from mcptrust.proxy.downstream import Downstream
from mcptrust.proxy.listing_checks import ListedItem, ListingChecks
from mcptrust.proxy.plan import Plan, ServerPlan
from mcptrust.proxy.recorder import Recorder
from mcptrust.proxy.rpc import CallError, Object, meta_of, with_meta
from mcptrust.proxy.tasks import in_thread
from mcptrust.proxy.verdict import Reason, Verdict, sentence

FAMILY = {kind: method.partition("/")[0] for kind, method in METHODS.items()}
BLOCKED = -32010
"""The error for a blocked request other than a tool call. The SDKs use the codes from -32000 to -32002."""

_SERVER_REQUESTS = ("sampling/createMessage", "elicitation/create", "roots/list", *rpc.TASK_METHODS, "tasks/list")
_MAY_NEED_INPUT = ("tools/call", "prompts/get", "resources/read")
_RELAYED = (rpc.PROGRESS, rpc.LOG, rpc.UPDATED, "notifications/elicitation/complete", "notifications/tasks/status")
_FIRST_RETRY_SECONDS = 1.0
_LAST_RETRY_SECONDS = 300.0
_SETTLE_SECONDS = 0.05
"""A burst of changes is listed once, and a server that announces one after every listing cannot spin the proxy."""


@dataclass(frozen=True, slots=True)
class Shared:
    """What all the servers of one proxy share."""

    plan: Plan
    timeout: float
    downstream: Downstream
    recorder: Recorder
    changed: Callable[[Collection[str]], None]
    """Called when a server's items may have changed, with the families that it announced."""
    public_uri: Callable[["Upstream", str], str]


def blocked(reasons: Iterable[Reason], what: str = "this request") -> CallError:
    return CallError(BLOCKED, f"mcptrust blocked {what}: {sentence(reasons)}.")


class Upstream:
    def __init__(self, server: ServerPlan, shared: Shared) -> None:
        self.server = server
        self.id = server.target.id
        self.scrubber = scrubber_for(server.destination)
        self.listing_checks = ListingChecks(server, shared.plan.rules, shared.plan.root, self.scrubber)
        self.checks = CallChecks(server, shared.plan.rules, self.scrubber)
        self.connection = UpstreamConnection(
            server.target.name, server.destination, self.scrubber, shared.timeout, self
        )
        self.inputs = input_requests.InputRequests()
        self.listed_items: list[ListedItem] = []
        self.refused = shared.recorder.stops(server.reasons)
        self.failure: CallError | None = blocked(server.reasons, f"the server '{self.id}'") if self.refused else None
        """Why it is not in service."""
        self.started = False
        self._shared = shared
        self._downstream = shared.downstream
        self._recorder = shared.recorder
        self._content: dict[str, Json] = {}
        self._stale: set[ItemKind] = set(ItemKind)
        self._checking: set[ItemKind] = set()
        self._announced: set[str] = set()
        self._listing = asyncio.Lock()
        self._retrying: asyncio.Task[None] | None = None
        self._asking: list[Object] = []
        if server.reasons:
            outcome = "not started" if self.refused else "started"
            self._recorder.record(Event(Kind.SERVER, self.id, "server", "", server.reasons, outcome=outcome))
        if self.refused:
            self._recorder.set_items(self.id, [])

    async def start(self, capabilities: Json) -> None:
        try:
            await self.connection.open(capabilities)
        except CallError as error:
            self.failure = error
            self._record_failure(error, "did not start")
            await self.connection.close()
            return
        with suppress(CallError):
            await self.refresh(ItemKind, force=True)
        self.started = True

    def is_current(self, kind: ItemKind) -> bool:
        return not (kind in self._stale or kind in self._checking or self.connection.is_lost)

    async def refresh(self, kinds: Iterable[ItemKind], *, force: bool = False) -> None:
        """List and check again what may have changed. Raises CallError if a list cannot be fetched."""
        kinds = set(kinds)
        if force:
            self._stale |= kinds
        async with self._listing:
            if self.failure:
                raise self.failure
            if self.connection.is_lost:
                self._stale |= set(ItemKind)
                await self._reconnect()
            self._checking = self._stale & kinds
            self._stale -= kinds
            try:
                await self._list(sorted(self._checking))
            except BaseException:
                self._stale |= self._checking
                raise
            finally:
                self._checking = set()

    async def forward(self, method: str, params: Object, headers: Mapping[str, str] | None = None) -> Object:
        """Make a checked request, in the server's era, and return the result in the client's."""
        connection, downstream = self.connection, self._downstream
        call = partial(connection.call, method, headers=headers)
        if connection.handshake.modern and not downstream.modern:
            level = {rpc.LOG_LEVEL_KEY: downstream.log_level or "debug"} if connection.can("logging") else {}
            return await input_requests.call_with_input(call, with_meta(params, meta_of(params) | level), self.asked)
        if downstream.modern and not connection.handshake.modern and method in _MAY_NEED_INPUT:
            return await self.inputs.run(call, method, params)
        return await call(params)

    async def asked(self, method: str, params: Object) -> Object:
        if method not in _SERVER_REQUESTS:
            raise CallError(METHOD_NOT_FOUND, "mcptrust does not relay this method")
        if self._withholds(method, reasons := self.checks.incoming(text_in(params), method).reasons):
            raise blocked(reasons)
        await self._downstream.ready.wait()
        if self._downstream.modern:
            # The retry that brings the answer is checked as a call.
            return await self.inputs.ask(method, params)
        self._asking.append(params)
        try:
            answer = await self._downstream.request(method, params)
        finally:
            self._asking.remove(params)
        if self._withholds(method, reasons := self.checks.credentials(answer)[1]):
            raise blocked(reasons, "the client's answer")
        return answer

    def relay_progress(self, params: Object) -> None:
        """The client's progress, if it is on one of this server's requests."""
        is_own = any(meta_of(one).get("progressToken") == params.get("progressToken") for one in self._asking)
        if is_own and not self._withholds(rpc.PROGRESS, self.checks.credentials(params)[1]):
            self.connection.notify(rpc.PROGRESS, params)

    def notified(self, method: str, params: Object) -> None:
        family = method.removeprefix("notifications/").removesuffix("/list_changed")
        if family in rpc.FAMILIES:
            self._stale |= {kind for kind in ItemKind if FAMILY[kind] == family}
            if not self._announced:
                self.connection.tasks.start(self._follow_changes())
            self._announced.add(family)
        elif method not in _RELAYED or self._withholds(method, self.checks.incoming(text_in(params), method).reasons):
            return
        elif method == rpc.LOG:
            self._downstream.log(params)
        elif method == rpc.UPDATED:
            self._downstream.resource_updated(params | {"uri": self._shared.public_uri(self, str(params.get("uri")))})
        elif method == rpc.PROGRESS:
            token = self.inputs.progress_token(params.get("progressToken"))
            self._downstream.notify(method, params | {"progressToken": token})
        elif not self._downstream.modern:
            self._downstream.notify(method, params)

    def malformed(self, fault: str) -> None:
        reason = Reason(Verdict.BLOCK, "protocol", f"a message from the server was refused: {fault}")
        self._recorder.record(Event(Kind.MESSAGE, self.id, "message", "", (reason,), outcome="refused"))

    def ended(self, error: CallError) -> None:
        self._record_failure(error, "ended")

    def report(self, error: BaseException) -> None:
        self._recorder.report(error)

    def _withholds(self, method: str, reasons: list[Reason]) -> bool:
        """Record any reasons against a message that is not part of a call, and say whether it stops here."""
        stops = self._recorder.stops(reasons)
        if reasons:
            outcome = "withheld" if stops else "relayed"
            self._recorder.record(Event(Kind.MESSAGE, self.id, "message", method, tuple(reasons), outcome=outcome))
        return stops

    def _record_failure(self, error: CallError, outcome: str) -> None:
        reason = Reason(Verdict.WARN, "server", str(error).removeprefix("mcptrust: "), error.detail)
        self._recorder.record(Event(Kind.SERVER, self.id, "server", "", (reason,), outcome=outcome))

    async def _reconnect(self) -> None:
        try:
            await self.connection.reopen()
        except CallError as error:
            self._record_failure(error, "did not restart")
            raise
        self._recorder.record(Event(Kind.SERVER, self.id, "server", "", outcome="restarted"))

    async def _follow_changes(self) -> None:
        await asyncio.sleep(_SETTLE_SECONDS)
        announced, self._announced = self._announced, set()
        if self.connection.is_open:
            with suppress(CallError):
                await self.refresh(kind for kind in ItemKind if FAMILY[kind] in announced)
            self._shared.changed(announced)

    async def _list(self, kinds: list[ItemKind]) -> None:
        """What could be listed is checked even if another list fails. The items of a failed one are withdrawn."""
        lists = await asyncio.gather(*map(self.connection.items, kinds), return_exceptions=True)
        errors = {kind: one for kind, one in zip(kinds, lists, strict=True) if isinstance(one, BaseException)}
        fresh = {kind.value: [] if kind in errors else one for kind, one in zip(kinds, lists, strict=True)}
        kept = {key: value for key, value in self._content.items() if key in tuple(ItemKind)}
        content = {**self.connection.handshake.about, **kept, **fresh}
        if content != self._content:
            client = {"modern": self.connection.handshake.modern, "has_apps": self.connection.has_apps}
            listed_items = await in_thread(partial(self.listing_checks.inspect, content, **client))
            self._content, self.listed_items = content, listed_items
            self._recorder.set_items(self.id, [self._record_of(item) for item in listed_items])
            self._shared.changed(())
        self._checking = set(errors)
        for error in errors.values():
            if isinstance(error, CallError) and not self.failure and (self._retrying is None or self._retrying.done()):
                self._record_failure(error, "not listed")
                self._retrying = self.connection.tasks.start(self._list_again())
            raise error

    async def _list_again(self) -> None:
        """A client that was told of an empty list will not ask again by itself."""
        pause = _FIRST_RETRY_SECONDS
        while self._stale and not self.failure:
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LAST_RETRY_SECONDS)
            with suppress(CallError):
                await self.refresh(ItemKind)

    def _record_of(self, item: ListedItem) -> ItemRecord:
        hidden, roles = self._recorder.stops(item.reasons), tuple(sorted(role.value for role in item.roles))
        name = self.scrubber.text(item.key)
        return ItemRecord(self.id, item.subject, name, item.state, hidden, roles, item.reasons, item.diff)
