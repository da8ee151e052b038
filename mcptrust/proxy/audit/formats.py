"""Events as lines for people, and as JSON for programs."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from mcptrust.proxy.audit.records import Kind, StoredEvent
from mcptrust.proxy.verdict import Verdict
from mcptrust.text.escape import harden_json, log_line, shorten


def as_lines(events: Sequence[StoredEvent]) -> Iterator[str]:
    for stored in events:
        event = stored.event
        notes = [event.outcome, "" if stored.enforcing or stored.verdict is Verdict.ALLOW else "monitor only"]
        what = " ".join(filter(None, [event.server, event.subject, event.name]))
        yield log_line(
            f"{stored.time:%Y-%m-%d %H:%M:%S}Z  {stored.verdict.upper():5}  {event.kind:7}  {what}"
            f"  [{', '.join(filter(None, notes))}]"
        )
        below = [f"{one.text} ({one.rule}){': ' if one.evidence else ''}{one.evidence}" for one in event.reasons]
        if stored.explanation:
            below.append(f"in a model's words: {stored.explanation}")
        if event.kind is Kind.CHANGE:
            below += event.detail.split("\n")
        elif event.detail != "{}":
            below.append(shorten(event.detail, 200))
        yield from (f"    {log_line(line)}" for line in below if line)


def as_json(events: Sequence[StoredEvent]) -> str:
    records = [
        {
            "id": stored.id,
            "time": stored.time.isoformat(timespec="milliseconds"),
            "project": stored.project,
            "mode": "enforce" if stored.enforcing else "monitor",
            "verdict": stored.verdict,
            **asdict(stored.event),
            "milliseconds": stored.milliseconds and round(stored.milliseconds, 2),
            "explanation": stored.explanation,
        }
        for stored in events
    ]
    return harden_json(json.dumps({"schemaVersion": 1, "events": records}, indent=2, ensure_ascii=False)) + "\n"
