"""What a check concludes, and its forms in a report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from mcptrust import catalogue
from mcptrust.model.finding import Finding, Rule
from mcptrust.model.levels import Severity
from mcptrust.model.target import Check, Outcome
from mcptrust.text.escape import shorten

_WORST_FIRST = (Outcome.FAIL, Outcome.INDETERMINATE, Outcome.PASS, Outcome.NOT_APPLICABLE)


class Evidence(Protocol):
    """Both texts are already redacted."""

    @property
    def request(self) -> str: ...

    @property
    def response(self) -> str: ...


@dataclass(frozen=True, slots=True)
class Result:
    rule: Rule
    outcome: Outcome
    summary: str
    evidence: Sequence[Evidence] = ()
    severity: Severity | None = None
    tool: str | None = None
    field: str | None = None

    def as_check(self) -> Check:
        requests = "\n\n".join(one.request for one in self.evidence)
        return Check(
            self.rule.id, self.outcome, self.summary, requests, "\n\n".join(one.response for one in self.evidence)
        )

    def as_finding(self) -> Finding:
        shown = {_brief_request(one.request): _brief_response(one.response) for one in self.evidence}
        # Ports, ids and timings differ from run to run, and would void a waiver.
        return catalogue.finding(
            self.rule,
            self.summary,
            evidence=" | ".join(f"{request} -> {response}" for request, response in shown.items()),
            basis=str(self.severity),
            tool=self.tool,
            field=self.field,
            severity=self.severity,
        )


def passed(rule: Rule, summary: str, *evidence: Evidence) -> Result:
    return Result(rule, Outcome.PASS, summary, evidence)


def failed(rule: Rule, summary: str, *evidence: Evidence, severity: Severity | None = None) -> Result:
    return Result(rule, Outcome.FAIL, summary, evidence, severity)


def unknown(rule: Rule, summary: str, *evidence: Evidence) -> Result:
    return Result(rule, Outcome.INDETERMINATE, summary, evidence)


def inapplicable(rule: Rule, summary: str, *evidence: Evidence) -> Result:
    return Result(rule, Outcome.NOT_APPLICABLE, summary, evidence)


def worst(results: Iterable[Result]) -> Result:
    """One result for several tries of a check, with the evidence of all that ended alike."""

    def rank(result: Result) -> tuple[int, int]:
        severity = result.severity or result.rule.severity
        return _WORST_FIRST.index(result.outcome), -severity.rank

    first, *others = sorted(results, key=rank)
    evidence = [one for result in (first, *others) if rank(result) == rank(first) for one in result.evidence]
    return Result(first.rule, first.outcome, first.summary, evidence, first.severity)


def _brief_request(text: str) -> str:
    """On one line, without a JSON body."""
    return "; ".join(line for line in text.splitlines() if not line.startswith("{"))


def _brief_response(text: str) -> str:
    """The first line, and the start of the last."""
    first, *rest = text.splitlines() or [""]
    return "; ".join([first, *(shorten(line, 160) for line in rest[-1:])])
