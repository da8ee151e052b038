"""What the proxy decides, and why."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice

from mcptrust import catalogue
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Ranked
from mcptrust.text.escape import shorten, visible
from mcptrust.text.secrets import redact

_MAX_REASONS = 10


class Verdict(Ranked):
    ALLOW = "allow"
    WARN = "warn"
    BLOCK = "block"


class State(StrEnum):
    """How something that a server offers relates to the lock."""

    OK = "ok"
    NEW = "new"
    CHANGED = "changed"
    ABSENT = "absent"
    """Offered earlier, and no longer."""


@dataclass(frozen=True, slots=True)
class Reason:
    """One reason to warn or block. The model may be shown `text`, so whatever a server wrote belongs in `evidence`."""

    verdict: Verdict
    rule: str
    """A policy key (`allowHosts`), or the id of a rule of the catalogue."""
    text: str
    evidence: str = ""


def reasons_for(action: str, rule: str, text: str, evidence: str = "") -> list[Reason]:
    """The reason that a policy's `action` calls for: none where it says `allow`."""
    verdict = Verdict(action)
    return [] if verdict is Verdict.ALLOW else [Reason(verdict, rule, text, evidence)]


def verdict_of(reasons: Iterable[Reason]) -> Verdict:
    return max((reason.verdict for reason in reasons), default=Verdict.ALLOW)


def sentence(reasons: Iterable[Reason]) -> str:
    """The reasons that decided the verdict, as the client is told them."""
    reasons = list(reasons)
    verdict = verdict_of(reasons)
    rules: dict[str, dict[str, None]] = {}
    for reason in reasons:
        if reason.verdict is verdict:
            rules.setdefault(reason.text, {})[reason.rule] = None
    return "; ".join(f"{text} ({', '.join(ids)})" for text, ids in islice(rules.items(), _MAX_REASONS))


def evidence_of(finding: Finding) -> str:
    return f"{catalogue.rule(finding.rule).title}: {finding.evidence or finding.message}"


def quoted(text: str) -> str:
    """A value inside a reason: redacted before it is cut, since half a secret is no longer recognised."""
    return f"'{shorten(visible(redact(text)), 120)}'"
