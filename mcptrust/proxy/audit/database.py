"""The log's file: where it is, its schema, and opening it. Every release must open every earlier version."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mcptrust.model.errors import McptrustError

APPLICATION_ID = int.from_bytes(b"MTCA")
BUSY_SECONDS = 10.0
DAMAGED = (ValueError, KeyError, TypeError, OverflowError, RecursionError)
"""What parsing a damaged row can raise."""

# Step n turns version n into n + 1. Never edit a released step: add one.
_STEPS = (
    """
    CREATE TABLE sessions (
        id INTEGER PRIMARY KEY, started REAL NOT NULL, ended REAL, project TEXT NOT NULL, client TEXT NOT NULL,
        enforcing INTEGER NOT NULL, release TEXT NOT NULL
    );
    CREATE TABLE events (
        id INTEGER PRIMARY KEY, session INTEGER NOT NULL REFERENCES sessions, time REAL NOT NULL, kind TEXT NOT NULL,
        server TEXT NOT NULL, subject TEXT NOT NULL, name TEXT NOT NULL, verdict TEXT NOT NULL, reasons TEXT NOT NULL,
        detail TEXT NOT NULL, outcome TEXT NOT NULL, milliseconds REAL, explanation TEXT
    );
    CREATE TABLE items (
        project TEXT NOT NULL, server TEXT NOT NULL, subject TEXT NOT NULL, name TEXT NOT NULL, state TEXT NOT NULL,
        hidden INTEGER NOT NULL, roles TEXT NOT NULL, reasons TEXT NOT NULL, diff TEXT NOT NULL, since REAL NOT NULL,
        PRIMARY KEY (project, server, subject, name)
    );
    CREATE TABLE flows (
        project TEXT NOT NULL, context TEXT NOT NULL, rule TEXT NOT NULL, title TEXT NOT NULL, ends TEXT NOT NULL
    );
    CREATE TABLE reads (
        session INTEGER NOT NULL REFERENCES sessions, role TEXT NOT NULL, source TEXT NOT NULL, time REAL NOT NULL,
        PRIMARY KEY (session, role)
    );
    CREATE INDEX sessions_by_client ON sessions (client)
    """,
)
VERSION = len(_STEPS)


def default_path() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA")
    return (Path(state) if state else Path.home() / ".local" / "state") / "mcptrust" / "audit.db"


@contextmanager
def failures(path: Path) -> Iterator[None]:
    """Turn whatever the file or SQLite raises into an error that names the log."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise McptrustError(f"cannot use the audit log: {cause}", str(path)) from None


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    """Takes the write lock first, so that what is read inside cannot be changed by another proxy."""
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield


def is_busy(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def connect(path: Path) -> sqlite3.Connection:
    """Open the log, creating it or bringing it up to date. Somebody else's file is refused and left as it is."""
    with failures(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            # SQLite gives its side files the mode of this one.
            path.touch(mode=0o600)
        database = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)
        try:
            if _version(database, path) < VERSION:
                _upgrade(database, path)
        except BaseException:
            database.close()
            raise
        return database


def prepare_for_writing(database: sqlite3.Connection) -> None:
    """With a write-ahead log, proxies and readers do not wait for each other, and a commit outlives a kill."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # SQLite does not wait for this lock, and a client starts all its proxies at once.
            if not is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    database.execute("PRAGMA synchronous = NORMAL")
    database.execute("PRAGMA cache_size = -256")


def _version(database: sqlite3.Connection, path: Path) -> int:
    application, version, tables = database.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != APPLICATION_ID and (application or version or tables):
        raise McptrustError("this database is not an mcptrust audit log", str(path))
    if version > VERSION:
        raise McptrustError(
            f"the audit log has version {version}, and this release reads up to {VERSION}; "
            "upgrade mcptrust, or name another file with --audit-log",
            str(path),
        )
    return int(version)


def _upgrade(database: sqlite3.Connection, path: Path) -> None:
    with transaction(database):
        for step in _STEPS[_version(database, path) :]:
            for statement in step.split(";"):
                database.execute(statement)
        database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        database.execute(f"PRAGMA user_version = {VERSION}")
