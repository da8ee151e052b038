"""One proxy's side of the log."""

import json
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from mcptrust.model.levels import Role
from mcptrust.proxy.audit import database, retention
from mcptrust.proxy.audit.records import Event, FlowRecord, ItemRecord, Kind, dump_reasons
from mcptrust.proxy.parent import client_identity
from mcptrust.proxy.verdict import Reason, State, verdict_of
from mcptrust.text.escape import plural, shorten
from mcptrust.text.secrets import redact
from mcptrust.version import VERSION

_LONGEST_NAME = 600
_LONGEST_ARGUMENTS = 2000
_LONGEST_DIFF = 50_000
_MAX_REASONS = 20
_MEMORY_SECONDS = 24 * 3600
_MAX_WAITING = 20_000
_LOCK_SECONDS = 0.25
"""How long one write waits for another program's lock. After that, writes queue and calls do not wait."""
_CLOSE_SECONDS = 2.0
_RETENTION_SECONDS = 3600


@dataclass(slots=True)
class Row:
    """Stands for a row that may not have been written yet."""

    id: int | None = None


class AuditLog:
    """Opening raises `McptrustError`. A later failure is reported, and never stops or delays enforcement."""

    def __init__(self, path: Path, project: str, enforcing: bool, warn: Callable[[str], None]) -> None:
        self._path = path
        self._project = _text(project, _LONGEST_NAME)
        self._warn = warn
        self._warned: set[str] = set()
        self._waiting: deque[Callable[[], object]] = deque()
        self._lost = 0
        self._busy_seconds = database.BUSY_SECONDS
        self._retention_due = 0.0
        self._client = client_identity()
        self._session = Row()
        self._database = database.connect(path)
        values = (time.time(), self._project, self._client, enforcing, VERSION)

        def start_session() -> None:
            self._session.id = self._database.execute(
                "INSERT INTO sessions (started, project, client, enforcing, release) VALUES (?, ?, ?, ?, ?)", values
            ).lastrowid

        with database.failures(path):
            path.chmod(0o600)
            database.prepare_for_writing(self._database)
            self._waiting.append(start_session)
            self._write_waiting(_LOCK_SECONDS)

    def add(self, event: Event) -> Row:
        row, insert = self._insertion(event)
        self._write(insert)
        return row

    def finish(self, row: Row, outcome: str, reasons: Sequence[Reason], milliseconds: float) -> None:
        """Complete a call that `add` recorded before it was forwarded."""
        values = (outcome, verdict_of(reasons), _reasons(reasons), milliseconds)
        self._update(
            "UPDATE events SET outcome = ?, verdict = ?, reasons = ?, milliseconds = ? WHERE id = ?", values, row
        )

    def explain(self, row: Row, explanation: str) -> None:
        self._update("UPDATE events SET explanation = ? WHERE id = ?", (_text(explanation, _LONGEST_NAME),), row)

    def set_items(
        self, server: str, items: Sequence[ItemRecord], on_changes: Callable[[list[tuple[Row, Event]]], None]
    ) -> None:
        """Store all that a server lists. `on_changes` gets the event added for each item in a new state."""
        self._write(lambda: on_changes(self._store_items(_text(server, _LONGEST_NAME), items)))

    def set_flows(self, context: str, flows: Sequence[FlowRecord]) -> None:
        key = (self._project, _text(context, _LONGEST_NAME))
        rows = [(*key, flow.rule, flow.title, json.dumps([asdict(end) for end in flow.ends])) for flow in flows]

        def store() -> None:
            with database.transaction(self._database):
                self._database.execute("DELETE FROM flows WHERE project = ? AND context = ?", key)
                self._database.executemany("INSERT INTO flows VALUES (?, ?, ?, ?, ?)", rows)

        self._write(store)

    def add_read(self, role: Role, source: str) -> None:
        values = (role, _text(source, _LONGEST_NAME), time.time())
        self._update("REPLACE INTO reads (role, source, time, session) VALUES (?, ?, ?, ?)", values, self._session)

    def reads_of_client(self) -> dict[Role, str]:
        """What has been read through this client's open proxies. The age limit covers those that were killed."""
        with suppress(sqlite3.Error, ValueError):
            rows = self._database.execute(
                "SELECT role, source FROM sessions JOIN reads ON session = id"
                " WHERE client = ? AND ended IS NULL AND time > ?",
                (self._client, time.time() - _MEMORY_SECONDS),
            )
            return {Role(role): source for role, source in rows}
        return {}

    def maintain(self) -> None:
        """Call this often. It writes what is waiting for a lock, and deletes what has expired."""
        self._flush(0)
        if not self._waiting and time.monotonic() >= self._retention_due:
            with suppress(sqlite3.Error):
                if not retention.delete_some(self._database):
                    self._retention_due = time.monotonic() + _RETENTION_SECONDS

    def close(self) -> None:
        self._update("UPDATE sessions SET ended = ? WHERE id = ?", (time.time(),), self._session)
        self._flush(_CLOSE_SECONDS)
        if lost := self._lost + len(self._waiting):
            self._warn(f"{self._path}: the audit log is incomplete: {plural(lost, 'write')} failed")
        self._database.close()

    def _store_items(self, server: str, items: Sequence[ItemRecord]) -> list[tuple[Row, Event]]:
        added = []
        with database.transaction(self._database):
            rows = self._database.execute(
                "SELECT subject, name, state, hidden, roles, reasons, diff FROM items WHERE project = ? AND server = ?",
                (self._project, server),
            )
            before = {row[:2]: row[2:] for row in rows}
            gone = {key: ItemRecord(server, key[0], key[1], State.ABSENT, False) for key in before}
            for key, item in (gone | {(one.subject, _text(one.name, _LONGEST_NAME)): one for one in items}).items():
                diff = _text(item.diff, _LONGEST_DIFF)
                state = (item.state, item.hidden, json.dumps(item.roles), _reasons(item.reasons), diff)
                if before.get(key) == state:
                    continue
                self._database.execute(
                    "REPLACE INTO items VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    (self._project, server, *key, *state, time.time()),
                )
                if key in before or item.reasons or item.state is not State.OK:
                    event = Event(Kind.CHANGE, server, key[0], key[1], item.reasons, diff, item.state)
                    row, insert = self._insertion(event)
                    insert()
                    added.append((row, event))
        return added

    def _insertion(self, event: Event) -> tuple[Row, Callable[[], None]]:
        """An event's row, and the function that writes it with the time of this call."""
        detail = _text(event.detail, _LONGEST_DIFF if event.kind is Kind.CHANGE else _LONGEST_ARGUMENTS)
        names = (_text(event.server, _LONGEST_NAME), event.subject, _text(event.name, _LONGEST_NAME))
        values = (
            time.time(),
            event.kind,
            *names,
            verdict_of(event.reasons),
            _reasons(event.reasons),
            detail,
            event.outcome,
        )
        row = Row()

        def insert() -> None:
            row.id = self._database.execute(
                "INSERT INTO events (session, time, kind, server, subject, name, verdict, reasons, detail, outcome)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (self._session.id, *values),
            ).lastrowid

        return row, insert

    def _update(self, statement: str, values: tuple[object, ...], row: Row) -> None:
        """The row's id is the statement's last parameter."""
        self._write(lambda: self._database.execute(statement, (*values, row.id)))

    def _write(self, write: Callable[[], object]) -> None:
        is_locked = bool(self._waiting)
        if len(self._waiting) < _MAX_WAITING:
            self._waiting.append(write)
        else:
            self._lost += 1
            self._warn_once("too much is waiting for the audit log's lock, so new events are dropped")
        self._flush(0 if is_locked else _LOCK_SECONDS)

    def _flush(self, seconds: float) -> None:
        while True:
            try:
                return self._write_waiting(seconds)
            except sqlite3.Error as error:
                self._waiting.popleft()
                self._lost += 1
                self._warn_once(f"cannot write the audit log ({error}); calls are still checked")

    def _write_waiting(self, seconds: float) -> None:
        """In order, until the log turns out to be locked for longer than `seconds`."""
        if self._waiting and seconds != self._busy_seconds:
            self._busy_seconds = seconds
            self._database.execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")
        try:
            while self._waiting:
                self._waiting[0]()
                self._waiting.popleft()
        except sqlite3.OperationalError as error:
            if not database.is_busy(error):
                raise
            self._warn_once("another program has locked the audit log; events wait in memory until it is free")

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._warn(f"{self._path}: {text}")


def _text(text: str, limit: int) -> str:
    """Redacted, bounded, and free of the lone surrogates that SQLite refuses."""
    return shorten(redact(text), limit).encode("utf-8", "backslashreplace").decode()


def _reasons(reasons: Sequence[Reason]) -> str:
    worst = sorted(reasons, key=lambda reason: reason.verdict, reverse=True)[:_MAX_REASONS]
    return dump_reasons(
        replace(one, text=_text(one.text, _LONGEST_NAME), evidence=_text(one.evidence, _LONGEST_NAME)) for one in worst
    )
