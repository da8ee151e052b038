"""Where verdicts go: the audit log, the client's log of our stderr, and the explainer."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from mcptrust.model.levels import Role
from mcptrust.proxy.audit.records import Decision, Event, ItemRecord, Kind
from mcptrust.proxy.audit.writer import AuditLog, Row
from mcptrust.proxy.explain import Explainer
from mcptrust.proxy.verdict import Reason, Verdict, sentence, verdict_of

_MAX_ANNOUNCED = 10


class Recorder:
    def __init__(
        self, log: AuditLog, enforcing: bool, warn: Callable[[str], None], explainer: Explainer | None
    ) -> None:
        self.log = log
        self.enforcing = enforcing
        self._warn = warn
        self._explainer = explainer
        self._reads: dict[Role, str] = {}

    def stops(self, reasons: Sequence[Reason]) -> bool:
        return self.enforcing and verdict_of(reasons) is Verdict.BLOCK

    def record(self, event: Event) -> None:
        self._announce(self.log.add(event), event)

    def begin(self, event: Event) -> Callable[[str, Sequence[Reason]], None]:
        """Record a call before it is forwarded. The function returned takes its outcome and its result's reasons."""
        row, started = self.log.add(replace(event, outcome="unanswered")), time.perf_counter()

        def finish(outcome: str, reasons: Sequence[Reason]) -> None:
            ended = replace(event, outcome=outcome, reasons=(*event.reasons, *reasons))
            self.log.finish(row, outcome, ended.reasons, (time.perf_counter() - started) * 1000)
            self._announce(row, ended)

        return finish

    def set_items(self, server: str, items: Sequence[ItemRecord]) -> None:
        def announce(changes: list[tuple[Row, Event]]) -> None:
            for row, event in changes[:_MAX_ANNOUNCED]:
                self._announce(row, event)

        self.log.set_items(server, items, announce)
        if hidden := sum(item.hidden for item in items):
            self._warn(f"{server}: {hidden} of its {len(items)} items are hidden; `mcptrust audit` says why")

    def note_reads(self, roles: frozenset[Role], source: str) -> None:
        for role in roles - self._reads.keys():
            self._reads[role] = source
            self.log.add_read(role, source)

    def have_read(self) -> Mapping[Role, str]:
        return self.log.reads_of_client() | self._reads

    def report(self, error: BaseException) -> None:
        # The error's own text could hold a secret.
        self._warn(f"internal fault ({type(error).__name__}); the request was refused. Please report it.")

    def _announce(self, row: Row, event: Event) -> None:
        if not event.reasons:
            return
        verdict = Decision.of(verdict_of(event.reasons), self.enforcing, event.outcome).upper()
        what = event.server if event.kind is Kind.SERVER else f"{event.server} {event.subject} {event.name}".strip()
        detail = "".join(f": {one.evidence}" for one in event.reasons if one.evidence and event.kind is Kind.SERVER)
        self._warn(f"{verdict} {what}: {sentence(event.reasons)}{detail}")
        if self._explainer and event.kind is not Kind.SERVER:
            self._explainer.submit(row, event)
