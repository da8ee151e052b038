"""What the log holds."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import datetime
from enum import StrEnum

from mcptrust.model.report import FlowEnd
from mcptrust.proxy.verdict import Reason, State, Verdict


class Kind(StrEnum):
    CALL = "call"
    """The client asked for a tool, a prompt or a resource."""
    MESSAGE = "message"
    """Another message that got a warning or was blocked: a server's own request, a notification, a malformed line."""
    CHANGE = "change"
    """A tool or other item was seen in a new state."""
    SERVER = "server"
    """A server was not started, failed or was restarted."""


class Decision(StrEnum):
    """A verdict as people are shown it. In monitor mode, a call that gets BLOCK is forwarded all the same."""

    ALLOW = "allow"
    WARN = "warn"
    WOULD_BLOCK = "would block"
    BLOCK = "block"

    @classmethod
    def of(cls, verdict: Verdict, enforcing: bool, outcome: str) -> "Decision":
        # A malformed message cannot be forwarded in either mode.
        was_forwarded = verdict is Verdict.BLOCK and not enforcing and outcome != "refused"
        return cls.WOULD_BLOCK if was_forwarded else cls(verdict.value)


@dataclass(frozen=True, slots=True)
class Event:
    kind: Kind
    server: str
    subject: str
    """`tool`, `prompt`, `resource`, `template`, `completion`, `task`, `server` or `message`."""
    name: str
    reasons: tuple[Reason, ...] = ()
    detail: str = ""
    """A call's redacted arguments, or a change's diff."""
    outcome: str = ""
    """How a call ended, or the state that an item changed to."""


@dataclass(frozen=True, slots=True)
class StoredEvent:
    id: int
    time: datetime
    project: str
    enforcing: bool
    verdict: Verdict
    event: Event
    milliseconds: float | None
    explanation: str | None

    @property
    def decision(self) -> Decision:
        return Decision.of(self.verdict, self.enforcing, self.event.outcome)


@dataclass(frozen=True, slots=True)
class ItemRecord:
    """The latest state of a tool, prompt, resource or template, or of a server's own text."""

    server: str
    subject: str
    name: str
    state: State
    hidden: bool
    roles: tuple[str, ...] = ()
    reasons: tuple[Reason, ...] = ()
    diff: str = ""


@dataclass(frozen=True, slots=True)
class FlowRecord:
    context: str
    rule: str
    title: str
    ends: tuple[FlowEnd, ...]


def dump_reasons(reasons: Iterable[Reason]) -> str:
    return json.dumps([asdict(reason) for reason in reasons])


def load_reasons(text: str) -> tuple[Reason, ...]:
    texts = ("rule", "text", "evidence")
    return tuple(Reason(Verdict(one["verdict"]), *(str(one[key]) for key in texts)) for one in json.loads(text))
