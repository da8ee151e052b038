"""One server behind the proxy: what it offers now, and what it sends unasked."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from mcptrust.client.client import METHOD_NOT_FOUND
from mcptrust.client.lister import METHODS
from mcptrust.model.location import Json
from mcptrust.model.target import ItemKind
from mcptrust.proxy import rounds, wire
from mcptrust.proxy.audit.records import Event, ItemRecord, Kind
from mcptrust.proxy.backend import Backend
from mcptrust.proxy.checks import Checks, text_in
from mcptrust.proxy.front import Front
from mcptrust.proxy.plan import Plan, ServerPlan
from mcptrust.proxy.recorder import Recorder
from mcptrust.proxy.trust import Inspector, Offer
from mcptrust.proxy.verdict import Reason, Verdict, sentence
from mcptrust.proxy.wire import CallError, Object, in_thread, meta_of, with_meta

FAMILY = {kind: method.partition("/")[0] for kind, method in METHODS.items()}
BLOCKED = -32010
"""The error for what is refused and is no tool call. The SDKs give the codes down to -32002 meanings of their own."""

_SERVER_REQUESTS = ("sampling/createMessage", "elicitation/create", "roots/list", *wire.TASK_METHODS, "tasks/list")
_RELAYED = (wire.PROGRESS, wire.LOG, wire.UPDATED, "notifications/elicitation/complete", "notifications/tasks/status")
_FIRST_RETRY_SECONDS = 1.0
_LAST_RETRY_SECONDS = 300.0
_SETTLE_SECONDS = 0.05
"""A burst of changes is listed once, and a server that announces one after every listing cannot spin the proxy."""


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What all the servers of one proxy share."""

    plan: Plan
    timeout: float
    front: Front
    recorder: Recorder
    changed: Callable[[Collection[str]], None]
    """Called when a server's offers may have changed, with the families that it announced."""
    public_uri: Callable[["Upstream", str], str]


def blocked(reasons: Iterable[Reason], what: str = "this request") -> CallError:
    return CallError(BLOCKED, f"mcptrust blocked {what}: {sentence(reasons)}.")


class Upstream:
    def __init__(self, server: ServerPlan, around: Surroundings) -> None:
        self.server = server
        self.id = server.surface.id
        self.scrubber = server.target.scrubber()
        self.inspector = Inspector(server, around.plan.rules, around.plan.root, self.scrubber)
        self.checks = Checks(server, around.plan.rules, self.scrubber)
        self.backend = Backend(server.surface.name, server.target, self.scrubber, around.timeout, self)
        self.questions = rounds.Questions()
        self.offers: list[Offer] = []
        self.refused = around.recorder.stops(server.reasons)
        self.trouble: CallError | None = blocked(server.reasons, f"the server '{self.id}'") if self.refused else None
        """Why it is not in service."""
        self.started = False
        self._around = around
        self._front = around.front
        self._recorder = around.recorder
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
            await self.backend.open(capabilities)
        except CallError as error:
            self._fail(error, "did not start")
            await self.backend.close()
            return
        with suppress(CallError):
            await self.refresh(ItemKind, force=True)
        self.started = True

    def is_current(self, kind: ItemKind) -> bool:
        return not (kind in self._stale or kind in self._checking or self.backend.expired)

    async def refresh(self, kinds: Iterable[ItemKind], *, force: bool = False) -> None:
        """List and judge again what may have changed. Raises CallError if a list cannot be had."""
        kinds = set(kinds)
        if force:
            self._stale |= kinds
        async with self._listing:
            if self.trouble:
                raise self.trouble
            if self.backend.expired:
                self._stale |= set(ItemKind)
                await self.backend.reopen()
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
        backend, front = self.backend, self._front
        call = partial(backend.call, method, headers=headers)
        if backend.greeting.modern and not front.modern:
            level = {wire.LOG_LEVEL_KEY: front.log_level or "debug"} if backend.can("logging") else {}
            return await rounds.answer_rounds(call, with_meta(params, meta_of(params) | level), self.asked)
        if front.modern and not backend.greeting.modern and method in ("tools/call", "prompts/get", "resources/read"):
            return await self.questions.run(call, method, params)
        return await call(params)

    async def asked(self, method: str, params: Object) -> Object:
        if method not in _SERVER_REQUESTS:
            raise CallError(METHOD_NOT_FOUND, "mcptrust does not relay this method")
        if self._withholds(method, reasons := self.checks.incoming(text_in(params), method).reasons):
            raise blocked(reasons)
        await self._front.ready.wait()
        if self._front.modern:
            # The retry that brings the answer is checked as a call.
            return await self.questions.ask(method, params)
        self._asking.append(params)
        try:
            answer = await self._front.peer.request(method, params)
        finally:
            self._asking.remove(params)
        if self._withholds(method, reasons := self.checks.credentials(answer)[1]):
            raise blocked(reasons, "the client's answer")
        return answer

    def relay_progress(self, params: Object) -> None:
        """The client's progress, if it is on one of this server's requests."""
        is_own = any(meta_of(one).get("progressToken") == params.get("progressToken") for one in self._asking)
        if is_own and not self._withholds(wire.PROGRESS, self.checks.credentials(params)[1]):
            self.backend.peer.notify(wire.PROGRESS, params)

    def notified(self, method: str, params: Object) -> None:
        family = method.removeprefix("notifications/").removesuffix("/list_changed")
        if family in wire.FAMILIES:
            self._stale |= {kind for kind in ItemKind if FAMILY[kind] == family}
            if not self._announced:
                self.backend.peer.start(self._follow_changes())
            self._announced.add(family)
        elif method not in _RELAYED or self._withholds(method, self.checks.incoming(text_in(params), method).reasons):
            return
        elif method == wire.LOG:
            self._front.log(params)
        elif method == wire.UPDATED:
            self._front.resource_updated(params | {"uri": self._around.public_uri(self, str(params.get("uri")))})
        elif method == wire.PROGRESS:
            token = self.questions.progress_token(params.get("progressToken"))
            self._front.notify(method, params | {"progressToken": token})
        elif not self._front.modern:
            self._front.notify(method, params)

    def malformed(self, fault: str) -> None:
        reason = Reason(Verdict.BLOCK, "protocol", f"a message from the server was refused: {fault}")
        self._recorder.record(Event(Kind.MESSAGE, self.id, "message", "", (reason,), outcome="refused"))

    def failed(self, error: CallError) -> None:
        self._fail(error, "ended")

    def report(self, error: BaseException) -> None:
        self._recorder.report(error)

    def _withholds(self, method: str, reasons: list[Reason]) -> bool:
        """Record any objection to a message that is no part of a call, and say whether it stops here."""
        stops = self._recorder.stops(reasons)
        if reasons:
            outcome = "withheld" if stops else "relayed"
            self._recorder.record(Event(Kind.MESSAGE, self.id, "message", method, tuple(reasons), outcome=outcome))
        return stops

    def _fail(self, error: CallError, outcome: str) -> None:
        self.trouble = error
        self._record_trouble(error, outcome)

    def _record_trouble(self, error: CallError, outcome: str) -> None:
        reason = Reason(Verdict.WARN, "server", str(error).removeprefix("mcptrust: "), error.said)
        self._recorder.record(Event(Kind.SERVER, self.id, "server", "", (reason,), outcome=outcome))

    async def _follow_changes(self) -> None:
        await asyncio.sleep(_SETTLE_SECONDS)
        announced, self._announced = self._announced, set()
        if self.backend.is_open:
            with suppress(CallError):
                await self.refresh(kind for kind in ItemKind if FAMILY[kind] in announced)
            self._around.changed(announced)

    async def _list(self, kinds: list[ItemKind]) -> None:
        """What could be listed is judged even if another list fails. The items of a failed one are withdrawn."""
        lists = await asyncio.gather(*map(self.backend.items, kinds), return_exceptions=True)
        errors = {kind: one for kind, one in zip(kinds, lists, strict=True) if isinstance(one, BaseException)}
        fresh = {kind.value: [] if kind in errors else one for kind, one in zip(kinds, lists, strict=True)}
        kept = {key: value for key, value in self._content.items() if key in tuple(ItemKind)}
        content = {**self.backend.greeting.about, **kept, **fresh}
        if content != self._content:
            offers = await in_thread(partial(self.inspector.inspect, content, self.backend.greeting.modern))
            self._content, self.offers = content, offers
            self._recorder.set_items(self.id, [self._record_of(offer) for offer in offers])
            self._around.changed(())
        self._checking = set(errors)
        for error in errors.values():
            if isinstance(error, CallError) and not self.trouble and (self._retrying is None or self._retrying.done()):
                self._record_trouble(error, "not listed")
                self._retrying = self.backend.peer.start(self._list_again())
            raise error

    async def _list_again(self) -> None:
        """A client that was told of an empty list will not ask again by itself."""
        pause = _FIRST_RETRY_SECONDS
        while self._stale and not self.trouble:
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LAST_RETRY_SECONDS)
            with suppress(CallError):
                await self.refresh(ItemKind)

    def _record_of(self, offer: Offer) -> ItemRecord:
        hidden, roles = self._recorder.stops(offer.reasons), tuple(sorted(role.value for role in offer.roles))
        name = self.scrubber.text(offer.key)
        return ItemRecord(self.id, offer.subject, name, offer.state, hidden, roles, offer.reasons, offer.diff)
