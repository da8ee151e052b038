"""Where verdicts go: the audit log, the client's log of our stderr, and the explainer."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from mcptrust.model.levels import Role
from mcptrust.proxy.audit.records import Event, ItemRecord, Kind
from mcptrust.proxy.audit.writer import AuditLog
from mcptrust.proxy.explain import Explainer
from mcptrust.proxy.verdict import Reason, Verdict, sentence, verdict_of

_MOST_ANNOUNCED = 10


class Recorder:
    def __init__(self, log: AuditLog, enforcing: bool, say: Callable[[str], None], explainer: Explainer | None) -> None:
        self.log = log
        self.enforcing = enforcing
        self._say = say
        self._explainer = explainer
        self._reads: dict[Role, str] = {}

    def stops(self, reasons: Sequence[Reason]) -> bool:
        return self.enforcing and verdict_of(reasons) is Verdict.BLOCK

    def record(self, event: Event) -> None:
        self._announce(self.log.add(event), event)

    def begin(self, event: Event) -> Callable[[str, Sequence[Reason]], None]:
        """Record a call before it is forwarded. The function returned takes its outcome and its result's reasons."""
        event_id, started = self.log.add(replace(event, outcome="unanswered")), time.perf_counter()

        def finish(outcome: str, reasons: Sequence[Reason]) -> None:
            ended = replace(event, outcome=outcome, reasons=(*event.reasons, *reasons))
            self.log.finish(event_id, outcome, ended.reasons, (time.perf_counter() - started) * 1000)
            self._announce(event_id, ended)

        return finish

    def set_items(self, server: str, items: Sequence[ItemRecord]) -> None:
        for event_id, event in self.log.set_items(server, items)[:_MOST_ANNOUNCED]:
            self._announce(event_id, event)
        if hidden := sum(item.hidden for item in items):
            self._say(f"{server}: {hidden} of its {len(items)} items are hidden; `mcptrust audit` says why")

    def note_reads(self, roles: frozenset[Role], source: str) -> None:
        for role in roles - self._reads.keys():
            self._reads[role] = source
            self.log.add_read(role, source)

    def have_read(self) -> Mapping[Role, str]:
        return self.log.reads_of_client() | self._reads

    def report(self, error: BaseException) -> None:
        # The error's own text could hold a secret.
        self._say(f"internal fault ({type(error).__name__}); the request was refused. Please report it.")

    def _announce(self, event_id: int | None, event: Event) -> None:
        if not event.reasons:
            return
        verdict = verdict_of(event.reasons).upper() + ("" if self.enforcing else " (monitor only)")
        what = event.server if event.kind is Kind.SERVER else f"{event.server} {event.subject} {event.name}".strip()
        said = "".join(f": {one.evidence}" for one in event.reasons if one.evidence and event.kind is Kind.SERVER)
        self._say(f"{verdict} {what}: {sentence(event.reasons)}{said}")
        if self._explainer and event_id is not None and event.kind is not Kind.SERVER:
            self._explainer.submit(event_id, event)
