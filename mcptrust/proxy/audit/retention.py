"""How long the log keeps events. The period is stored in the log, so it applies to every proxy that shares it.

It is not a policy key: the log is the user's, and a repository must not be able to erase it.
"""

import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from mcptrust.proxy.audit import database

_BATCH = 2000
# Earlier releases ignore a table that they do not know, so it needs no new schema version.
_TABLE = "CREATE TABLE IF NOT EXISTS retention (seconds REAL, deleted INTEGER NOT NULL, deleted_before REAL)"


@dataclass(frozen=True, slots=True)
class Retention:
    period: timedelta | None = None
    """None keeps everything."""
    deleted: int = 0
    deleted_before: datetime | None = None


def read(connection: sqlite3.Connection) -> Retention:
    has_table = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'retention'").fetchone()
    row = has_table and connection.execute("SELECT seconds, deleted, deleted_before FROM retention").fetchone()
    if not row:
        return Retention()
    seconds, deleted, before = row
    try:
        period = timedelta(seconds=seconds) if seconds else None
        return Retention(period, int(deleted), before and datetime.fromtimestamp(before, UTC))
    except database.DAMAGED:
        raise sqlite3.DatabaseError("its retention period is damaged; set it again with --retain") from None


def set_period(path: Path, period: timedelta | None) -> int:
    """Store the period and apply it at once. Returns the number of events deleted."""
    with closing(database.connect(path)) as connection, database.failures(path):
        with database.transaction(connection):
            connection.execute(_TABLE)
            connection.execute("INSERT OR IGNORE INTO retention (rowid, deleted) VALUES (1, 0)")
            connection.execute("UPDATE retention SET seconds = ?", (period and period.total_seconds(),))
        deleted = sum(iter(lambda: delete_some(connection), 0))
        if deleted:
            connection.execute("VACUUM")
        return deleted


def delete_some(connection: sqlite3.Connection) -> int:
    """Delete one batch of expired events, so that other writers are held up briefly. Returns how many."""
    if (period := read(connection).period) is None:
        return 0
    cutoff = time.time() - period.total_seconds()
    connection.execute("PRAGMA secure_delete = ON")
    with database.transaction(connection):
        deleted = connection.execute(
            "DELETE FROM events WHERE id IN (SELECT id FROM events WHERE time < ? LIMIT ?)", (cutoff, _BATCH)
        ).rowcount
        if deleted:
            connection.execute("UPDATE retention SET deleted = deleted + ?, deleted_before = ?", (deleted, cutoff))
        else:
            connection.execute("DELETE FROM items WHERE state = 'absent' AND since < ?", (cutoff,))
            connection.execute(
                "DELETE FROM sessions WHERE ended < ? AND id NOT IN (SELECT session FROM events)", (cutoff,)
            )
            connection.execute("DELETE FROM reads WHERE session NOT IN (SELECT id FROM sessions)")
    return deleted
