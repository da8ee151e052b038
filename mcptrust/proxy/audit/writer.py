"""One proxy's side of the log."""

import json
import os
import socket
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from mcptrust.model.levels import Role
from mcptrust.proxy.audit import database
from mcptrust.proxy.audit.records import Event, FlowRecord, ItemRecord, Kind, dump_reasons
from mcptrust.proxy.verdict import Reason, State, verdict_of
from mcptrust.text.escape import shorten
from mcptrust.text.secrets import redact
from mcptrust.version import VERSION

_LONGEST_NAME = 600
_LONGEST_ARGUMENTS = 2000
_LONGEST_DIFF = 50_000
_MOST_REASONS = 20
_MEMORY_SECONDS = 24 * 3600


class AuditLog:
    """Opening raises `McptrustError`. A later failure is reported once and never stops enforcement."""

    def __init__(self, path: Path, project: str, enforcing: bool, say: Callable[[str], None]) -> None:
        self._path = path
        self._project = _text(project, _LONGEST_NAME)
        self._say = say
        self._failing = False
        # The proxies that one client has started serve the same model.
        self._client = f"{socket.gethostname()}:{os.getppid()}"
        self._database = database.connect(path)
        with database.failures(path):
            path.chmod(0o600)
            database.prepare_for_writing(self._database)
            self._session = self._database.execute(
                "INSERT INTO sessions (started, project, client, enforcing, release) VALUES (?, ?, ?, ?, ?)",
                (time.time(), self._project, self._client, enforcing, VERSION),
            ).lastrowid

    def add(self, event: Event) -> int | None:
        """Commit an event, and return its id."""
        with self._tolerantly():
            return self._insert(event)
        return None

    def finish(self, event_id: int | None, outcome: str, reasons: Sequence[Reason], milliseconds: float) -> None:
        """Complete a call that `add` recorded before it was forwarded."""
        with self._tolerantly():
            self._database.execute(
                "UPDATE events SET outcome = ?, verdict = ?, reasons = ?, milliseconds = ? WHERE id = ?",
                (outcome, verdict_of(reasons), _reasons(reasons), milliseconds, event_id),
            )

    def explain(self, event_id: int, explanation: str) -> None:
        with self._tolerantly():
            self._database.execute(
                "UPDATE events SET explanation = ? WHERE id = ?", (_text(explanation, _LONGEST_NAME), event_id)
            )

    def set_items(self, server: str, items: Sequence[ItemRecord]) -> list[tuple[int | None, Event]]:
        """Store all that a server offers, and return the change event added for each item in a new state."""
        server = _text(server, _LONGEST_NAME)
        added: list[tuple[int | None, Event]] = []
        with self._tolerantly(), database.transaction(self._database):
            rows = self._database.execute(
                "SELECT subject, name, state, hidden, roles, reasons, diff FROM items WHERE project = ? AND server = ?",
                (self._project, server),
            )
            before = {row[:2]: row[2:] for row in rows}
            gone = {key: ItemRecord(server, key[0], key[1], State.ABSENT, False) for key in before}
            for key, item in (gone | {(one.subject, _text(one.name, _LONGEST_NAME)): one for one in items}).items():
                diff = _text(item.diff, _LONGEST_DIFF)
                row = (item.state, item.hidden, json.dumps(item.roles), _reasons(item.reasons), diff)
                if before.get(key) == row:
                    continue
                self._database.execute(
                    "REPLACE INTO items VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    (self._project, server, *key, *row, time.time()),
                )
                if key in before or item.reasons or item.state is not State.OK:
                    event = Event(Kind.CHANGE, server, key[0], key[1], item.reasons, diff, item.state)
                    added.append((self._insert(event), event))
        return added

    def set_flows(self, context: str, flows: Sequence[FlowRecord]) -> None:
        key = (self._project, _text(context, _LONGEST_NAME))
        with self._tolerantly(), database.transaction(self._database):
            self._database.execute("DELETE FROM flows WHERE project = ? AND context = ?", key)
            self._database.executemany(
                "INSERT INTO flows VALUES (?, ?, ?, ?, ?)",
                [(*key, flow.rule, flow.title, json.dumps([asdict(end) for end in flow.ends])) for flow in flows],
            )

    def add_read(self, role: Role, source: str) -> None:
        with self._tolerantly():
            self._database.execute(
                "REPLACE INTO reads VALUES (?, ?, ?, ?)",
                (self._session, role, _text(source, _LONGEST_NAME), time.time()),
            )

    def reads_of_client(self) -> dict[Role, str]:
        """What has been read through this client's open proxies. The age limit covers those that were killed."""
        with self._tolerantly():
            rows = self._database.execute(
                "SELECT role, source FROM sessions JOIN reads ON session = id"
                " WHERE client = ? AND ended IS NULL AND time > ?",
                (self._client, time.time() - _MEMORY_SECONDS),
            )
            return {Role(role): source for role, source in rows}
        return {}

    def close(self) -> None:
        with self._tolerantly():
            self._database.execute("UPDATE sessions SET ended = ? WHERE id = ?", (time.time(), self._session))
        self._database.close()

    def _insert(self, event: Event) -> int | None:
        detail = _text(event.detail, _LONGEST_DIFF if event.kind is Kind.CHANGE else _LONGEST_ARGUMENTS)
        names = (_text(event.server, _LONGEST_NAME), event.subject, _text(event.name, _LONGEST_NAME))
        judgement = (verdict_of(event.reasons), _reasons(event.reasons))
        return self._database.execute(
            "INSERT INTO events (session, time, kind, server, subject, name, verdict, reasons, detail, outcome)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (self._session, time.time(), event.kind, *names, *judgement, detail, event.outcome),
        ).lastrowid

    @contextmanager
    def _tolerantly(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if not self._failing:
                self._say(f"{self._path}: cannot write the audit log ({error}); calls are still checked")
            self._failing = True


def _text(text: str, limit: int) -> str:
    """Redacted, bounded, and free of the lone surrogates that SQLite refuses."""
    return shorten(redact(text), limit).encode("utf-8", "backslashreplace").decode()


def _reasons(reasons: Sequence[Reason]) -> str:
    worst = sorted(reasons, key=lambda reason: -reason.verdict.rank)[:_MOST_REASONS]
    return dump_reasons(
        replace(one, text=_text(one.text, _LONGEST_NAME), evidence=_text(one.evidence, _LONGEST_NAME)) for one in worst
    )
