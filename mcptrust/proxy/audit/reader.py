"""Queries over the log."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mcptrust.model.errors import McptrustError
from mcptrust.model.levels import Role
from mcptrust.model.report import FlowEnd
from mcptrust.proxy.audit import database
from mcptrust.proxy.audit.records import Event, FlowRecord, ItemRecord, Kind, StoredEvent, load_reasons
from mcptrust.proxy.verdict import State, Verdict

_SERVER = "(:server IS NULL OR server GLOB :server OR server GLOB '*#' || :server)"
_NAME = "(:name IS NULL OR name GLOB :name)"
_EVENTS = f"""
    FROM events JOIN sessions ON sessions.id = session
    WHERE {_SERVER} AND {_NAME} AND (:since IS NULL OR time >= :since)
    AND instr(:verdicts, verdict) AND instr(:kinds, kind)
"""


@dataclass(frozen=True, slots=True)
class Filter:
    verdicts: tuple[Verdict, ...] = ()
    kinds: tuple[Kind, ...] = ()
    server: str | None = None
    """A glob for a server's name or id."""
    name: str | None = None
    since: datetime | None = None


class LogReader:
    def __init__(self, connection: sqlite3.Connection, wanted: Filter) -> None:
        self._database = connection
        self._values = {
            "verdicts": " ".join(wanted.verdicts or Verdict),
            "kinds": " ".join(wanted.kinds or Kind),
            "server": wanted.server,
            "name": wanted.name,
            "since": wanted.since and wanted.since.timestamp(),
        }

    def count(self) -> int:
        return int(self._database.execute(f"SELECT count(*) {_EVENTS}", self._values).fetchone()[0])

    def events(self, limit: int, only_notable: bool = False) -> list[StoredEvent]:
        """The latest events, oldest first; all of them for a limit of 0. Allowed calls are not notable."""
        notable = "AND (verdict != 'allow' OR kind != 'call')" if only_notable else ""
        rows = self._database.execute(
            "SELECT events.id, time, project, enforcing, verdict, kind, server, subject, name, reasons, detail,"
            f" outcome, milliseconds, explanation {_EVENTS} {notable} ORDER BY events.id DESC LIMIT :limit",
            {**self._values, "limit": limit or -1},
        )
        return [_event(row) for row in reversed(rows.fetchall())]

    def period(self) -> tuple[float, float] | None:
        """The times of the first and the last call."""
        query = f"SELECT min(time), max(time) {_EVENTS} AND kind = 'call'"
        first, last = self._database.execute(query, self._values).fetchone()
        return None if first is None else (first, last)

    def calls_by_step(self, seconds: int) -> dict[tuple[int, Verdict], int]:
        """The number of calls of each verdict, by `time // seconds`."""
        rows = self._database.execute(
            f"SELECT CAST(time / :step AS INTEGER), verdict, count(*) {_EVENTS} AND kind = 'call' GROUP BY 1, 2",
            {**self._values, "step": seconds},
        )
        return {(step, Verdict(verdict)): count for step, verdict, count in rows}

    def items(self) -> list[tuple[str, ItemRecord]]:
        """Each with its project."""
        rows = self._database.execute(
            "SELECT project, server, subject, name, state, hidden, roles, reasons, diff FROM items"
            f" WHERE {_SERVER} AND {_NAME} ORDER BY project, server, subject != 'tool', subject, name",
            self._values,
        )
        return [(row[0], _item(row[1:])) for row in rows]

    def flows(self) -> list[tuple[str, FlowRecord]]:
        """Each with its project."""
        rows = self._database.execute("SELECT project, context, rule, title, ends FROM flows ORDER BY 1, 2, 3")
        return [
            (project, FlowRecord(context, rule, title, _ends(ends))) for project, context, rule, title, ends in rows
        ]


@contextmanager
def read_log(path: Path, wanted: Filter) -> Iterator[LogReader]:
    """One consistent view of the log, while proxies go on writing."""
    if not path.is_file():
        raise McptrustError("there is no audit log here; `mcptrust proxy` writes it", str(path))
    with closing(database.connect(path)) as connection, database.failures(path):
        connection.execute("BEGIN")
        try:
            yield LogReader(connection, wanted)
        except (ValueError, KeyError, TypeError, OverflowError):
            raise McptrustError("the audit log holds a damaged record", str(path)) from None


def _event(row: Sequence[Any]) -> StoredEvent:
    number, time, project, enforcing, verdict, kind, server, subject, name, why, detail, outcome, took, explained = row
    event = Event(Kind(kind), server, subject, name, load_reasons(why), detail, outcome)
    when = datetime.fromtimestamp(time, UTC)
    return StoredEvent(number, when, project, bool(enforcing), Verdict(verdict), event, took, explained)


def _item(row: Sequence[Any]) -> ItemRecord:
    server, subject, name, state, hidden, roles, why, diff = row
    return ItemRecord(
        server, subject, name, State(state), bool(hidden), tuple(json.loads(roles)), load_reasons(why), diff
    )


def _ends(text: str) -> tuple[FlowEnd, ...]:
    return tuple(FlowEnd(Role(end["role"]), end["server"], end["tool"]) for end in json.loads(text))
