"""Queries over the log. Events are streamed, so memory does not grow with their number."""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from mcptrust.model.errors import McptrustError
from mcptrust.model.levels import Role
from mcptrust.model.report import FlowEnd
from mcptrust.proxy.audit import database, retention
from mcptrust.proxy.audit.records import Decision, Event, FlowRecord, ItemRecord, Kind, StoredEvent, load_reasons
from mcptrust.proxy.verdict import State, Verdict

T = TypeVar("T")

_SERVER = "(:server IS NULL OR server GLOB :server OR server GLOB '*#' || :server)"
_NAME = "(:tool IS NULL OR name GLOB :tool)"
_PROJECT = "(:project IS NULL OR project GLOB :project OR replace(project, '\\', '/') GLOB '*/' || :project)"
_IS_DAMAGED = f"""(
    verdict NOT IN {tuple(map(str, Verdict))} OR kind NOT IN {tuple(map(str, Kind))} OR project IS NULL
    OR NOT time BETWEEN 0 AND 2e11
)"""
# No filter can tell whether a damaged row would have matched, so each lets it through to be reported.
_EVENTS = f"""
    FROM events LEFT JOIN sessions ON sessions.id = session
    WHERE ({_IS_DAMAGED} OR {_SERVER} AND {_NAME} AND {_PROJECT} AND instr(:verdict, verdict) AND instr(:kind, kind)
    AND (:since IS NULL OR time >= :since) AND (:until IS NULL OR time < :until)
    AND (:mode IS NULL OR enforcing = (:mode = 'enforce')))
"""
_CALLS = f"{_EVENTS} AND kind = 'call' AND NOT {_IS_DAMAGED}"
_COLUMNS = (
    f"events.id, {_IS_DAMAGED}, time, project, enforcing, verdict, milliseconds, explanation,"
    " kind, server, subject, name, reasons, detail, outcome"
)


@dataclass(frozen=True, slots=True)
class Filter:
    """Each field is named as its option. `server`, `tool` and `project` are globs."""

    verdict: tuple[Verdict, ...] = ()
    kind: tuple[Kind, ...] = ()
    server: str | None = None
    tool: str | None = None
    project: str | None = None
    mode: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    def given(self) -> dict[str, str]:
        """The fields that are set, as text."""
        values = {name: value for name in self.__slots__ if (value := getattr(self, name)) not in (None, ())}
        return {name: _text_of(value) for name, value in values.items()}


class LogReader:
    def __init__(self, connection: sqlite3.Connection, wanted: Filter) -> None:
        self.filter = wanted
        self.retention = retention.read(connection)
        self.damaged: dict[str, None] = {}
        """The rows met so far that could not be read, such as `event 12`."""
        self._database = connection
        self._values = {name: getattr(wanted, name) for name in wanted.__slots__} | {
            "verdict": " ".join(wanted.verdict or Verdict),
            "kind": " ".join(wanted.kind or Kind),
            "since": wanted.since and wanted.since.timestamp(),
            "until": wanted.until and wanted.until.timestamp(),
        }

    def total(self) -> int:
        """The number of events, whatever the filter."""
        return int(self._query("SELECT count(*) FROM events").fetchone()[0])

    def counts(self) -> Counter[str]:
        """The number of matching events of each verdict."""
        return Counter(dict(self._query(f"SELECT verdict, count(*) {_EVENTS} GROUP BY 1")))

    def events(self, limit: int) -> Iterator[StoredEvent]:
        """The latest events, oldest first; all of them for a limit of 0."""
        query = f"SELECT {_COLUMNS} {_EVENTS} AND events.id >= :first ORDER BY events.id"
        return self._readable("event", _event, self._query(query, first=self._first_of_latest(limit)))

    def blocks_and_latest(self, limit: int) -> Iterator[StoredEvent]:
        """Every blocked event, and the latest `limit` of each other verdict; newest first."""
        firsts = {verdict.value: self._first_of_latest(limit, verdict) for verdict in (Verdict.WARN, Verdict.ALLOW)}
        wanted = "events.id >= CASE verdict WHEN 'warn' THEN :warn WHEN 'allow' THEN :allow ELSE 0 END"
        query = f"SELECT {_COLUMNS} {_EVENTS} AND {wanted} ORDER BY events.id DESC"
        return self._readable("event", _event, self._query(query, **firsts))

    def period(self) -> tuple[float, float] | None:
        """The times of the first and the last call."""
        first, last = self._query(f"SELECT min(time), max(time) {_CALLS}").fetchone()
        return None if first is None else (first, last)

    def calls_by_step(self, seconds: int) -> Counter[tuple[int, Decision]]:
        """The number of calls with each decision, by `time // seconds`."""
        columns = "CAST(time / :step AS INTEGER), verdict, enforcing, outcome"
        rows = self._query(f"SELECT {columns}, count(*) {_CALLS} GROUP BY 1, 2, 3, 4", step=seconds)
        counts: Counter[tuple[int, Decision]] = Counter()
        for step, verdict, enforcing, outcome, count in rows:
            counts[step, Decision.of(Verdict(verdict), enforcing, outcome)] += count
        return counts

    def items(self) -> list[tuple[str, ItemRecord]]:
        """Each with its project."""
        rows = self._query(
            "SELECT rowid, project, server, subject, name, state, hidden, roles, reasons, diff FROM items"
            f" WHERE {_SERVER} AND {_NAME} AND {_PROJECT} ORDER BY project, server, subject != 'tool', subject, name"
        )
        return list(self._readable("item", _item, rows))

    def flows(self) -> list[tuple[str, FlowRecord]]:
        """Each with its project."""
        query = f"SELECT rowid, project, context, rule, title, ends FROM flows WHERE {_PROJECT} ORDER BY 2, 3, 4"
        return list(self._readable("flow", _flow, self._query(query)))

    def _query(self, query: str, **more: object) -> sqlite3.Cursor:
        return self._database.execute(query, self._values | more)

    def _first_of_latest(self, limit: int, verdict: Verdict | None = None) -> int:
        query = (
            f"SELECT events.id {_EVENTS} AND verdict = coalesce(:only, verdict) ORDER BY 1 DESC LIMIT 1 OFFSET :skip"
        )
        row = self._query(query, only=verdict, skip=limit - 1).fetchone() if limit else None
        return row[0] if row else 0

    def _readable(self, noun: str, parse: Callable[[Sequence[Any]], T], rows: Iterable[Sequence[Any]]) -> Iterator[T]:
        for number, *row in rows:
            try:
                if bytes in map(type, row):
                    raise TypeError
                record = parse((number, *row))
            except database.DAMAGED:
                self.damaged[f"{noun} {number}"] = None
            else:
                yield record


@contextmanager
def read_log(path: Path, wanted: Filter) -> Iterator[LogReader]:
    """One consistent view of the log, while proxies go on writing."""
    if not path.is_file():
        raise McptrustError("there is no audit log here; `mcptrust proxy` writes it", str(path))
    with closing(database.connect(path)) as connection, database.failures(path):
        connection.text_factory = _decoded
        connection.execute("BEGIN")
        yield LogReader(connection, wanted)


def _decoded(text: bytes) -> str | bytes:
    """Invalid text stays bytes, which marks its row as damaged. SQLite's own decoding would end the query."""
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text


def _text_of(value: tuple[str, ...] | datetime | str) -> str:
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat(timespec="seconds")
    return value if isinstance(value, str) else ", ".join(value)


def _event(row: Sequence[Any]) -> StoredEvent:
    number, is_damaged, time, project, enforcing, verdict, took, explanation, *rest = row
    kind, server, subject, name, reasons, detail, outcome = rest
    if is_damaged:
        raise ValueError
    event = Event(Kind(kind), server, subject, name, load_reasons(reasons), detail, outcome)
    when, took = datetime.fromtimestamp(time, UTC), None if took is None else float(took)
    return StoredEvent(number, when, project, bool(enforcing), Verdict(verdict), event, took, explanation)


def _item(row: Sequence[Any]) -> tuple[str, ItemRecord]:
    _, project, server, subject, name, state, hidden, roles, reasons, diff = row
    role_names = tuple(map(str, json.loads(roles)))
    return project, ItemRecord(
        server, subject, name, State(state), bool(hidden), role_names, load_reasons(reasons), diff
    )


def _flow(row: Sequence[Any]) -> tuple[str, FlowRecord]:
    _, project, context, rule, title, ends = row
    tools = tuple(FlowEnd(Role(end["role"]), end["server"], end["tool"]) for end in json.loads(ends))
    return project, FlowRecord(context, rule, title, tools)
