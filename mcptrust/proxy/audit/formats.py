"""Events as lines for people and as JSON for programs, and the notices of what an export leaves out."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from datetime import timedelta

from mcptrust.model.location import Json
from mcptrust.proxy.audit.reader import LogReader
from mcptrust.proxy.audit.records import Kind, StoredEvent
from mcptrust.proxy.verdict import Verdict
from mcptrust.text.escape import harden_json, log_line, plural, shorten

_DAMAGED_NAMED = 10


def as_lines(log: LogReader, limit: int) -> Iterator[str]:
    for stored in log.events(limit):
        event = stored.event
        notes = [event.outcome, "" if stored.enforcing or stored.verdict is Verdict.ALLOW else "monitor mode"]
        what = " ".join(filter(None, [event.server, event.subject, event.name]))
        head = f"{stored.time:%Y-%m-%d %H:%M:%S}Z  {stored.decision.upper():5}  {event.kind:7}  {what}"
        yield log_line(f"{head}  [{', '.join(filter(None, notes))}]") + "\n"
        below = [f"{one.text} ({one.rule}){': ' if one.evidence else ''}{one.evidence}" for one in event.reasons]
        if stored.explanation:
            below.append(f"in a model's words: {stored.explanation}")
        if event.kind is Kind.CHANGE:
            below += event.detail.split("\n")
        elif event.detail != "{}":
            below.append(shorten(event.detail, 200))
        yield from (f"    {log_line(line)}\n" for line in below if line)


def as_json(log: LogReader, limit: int) -> Iterator[str]:
    """One object, written an event at a time."""
    yield '{\n  "schemaVersion": 1,\n  "events": ['
    for number, stored in enumerate(log.events(limit)):
        yield f"{',' if number else ''}\n    {_dumps(_as_object(stored))}"
    kept, before = log.retention.period, log.retention.deleted_before
    about = {
        "filter": log.filter.given(),
        "limit": limit or None,
        "matching": log.counts().total(),
        "total": log.total(),
        "damaged": list(log.damaged),
        "retention": {
            "seconds": kept and round(kept.total_seconds()),
            "deleted": log.retention.deleted,
            "deletedBefore": before and before.isoformat(timespec="seconds"),
        },
    }
    yield "\n  ]" + "".join(f',\n  "{key}": {_dumps(value)}' for key, value in about.items()) + "\n}\n"


def notices(log: LogReader) -> Iterator[str]:
    """What the filter and the retention period leave out."""
    if given := log.filter.given():
        wanted = " ".join(f"--{name} {value}" for name, value in given.items())
        yield f"Filtered ({wanted}): {log.counts().total():,} of the log's {log.total():,} events match."
    if before := log.retention.deleted_before:
        deleted = plural(log.retention.deleted, "event")
        yield f"The retention period has deleted {deleted} from before {before:%Y-%m-%d %H:%M} UTC."


def damage(log: LogReader) -> str:
    """A clause on the rows that could not be read; empty if there were none."""
    names = list(log.damaged)
    named = ", ".join(names[:_DAMAGED_NAMED]) + (" and more" if len(names) > _DAMAGED_NAMED else "")
    return f"{plural(len(names), 'damaged record')} could not be read ({named})" if names else ""


def duration(period: timedelta) -> str:
    hours = period / timedelta(hours=1)
    return plural(round(hours / 24), "day") if hours % 24 == 0 else f"{hours:g} h"


def _as_object(stored: StoredEvent) -> dict[str, Json]:
    event = stored.event
    return {
        "id": stored.id,
        "time": stored.time.isoformat(timespec="milliseconds"),
        "project": stored.project,
        "mode": "enforce" if stored.enforcing else "monitor",
        "verdict": stored.verdict,
        "kind": event.kind,
        "server": event.server,
        "subject": event.subject,
        "name": event.name,
        "reasons": [asdict(reason) for reason in event.reasons],
        "detail": event.detail,
        "outcome": event.outcome,
        "milliseconds": stored.milliseconds and round(stored.milliseconds, 2),
        "explanation": stored.explanation,
    }


def _dumps(value: Json) -> str:
    return harden_json(json.dumps(value, ensure_ascii=False))
