"""The rule catalogue (`data/rules/`, one file a family), and the one way to make a finding."""

import hashlib
from functools import cache

from mcptrust import data
from mcptrust.model.finding import Finding, Rule, Step
from mcptrust.model.levels import Axis, Category, Confidence, Gap, Severity
from mcptrust.model.location import Location
from mcptrust.text.escape import shorten
from mcptrust.text.secrets import redact

EVIDENCE_LIMIT = 600

OWASP = {
    "MCP01": "secret exposure",
    "MCP02": "scope creep",
    "MCP03": "tool poisoning",
    "MCP04": "supply chain",
    "MCP05": "command injection",
    "MCP06": "intent flow subversion",
    "MCP07": "weak authentication",
    "MCP08": "no audit trail",
    "MCP09": "shadow servers",
    "MCP10": "context over-sharing",
}


@cache
def _families() -> list[str]:
    return sorted(file.stem for file in (data.FOLDER / "rules").glob("*.toml"))


@cache
def _family(name: str) -> dict[str, Rule]:
    return {
        rule_id: Rule(
            id=rule_id,
            title=entry["title"],
            severity=Severity(entry["severity"]),
            confidence=Confidence(entry["confidence"]),
            axis=Axis(entry["axis"]),
            category=Category(entry["category"]),
            why=entry["why"],
            fix=entry["fix"],
            false_positives=entry["false_positives"],
            owasp=entry["owasp"],
            cwe=entry["cwe"],
            gap=Gap(entry["gap"]) if "gap" in entry else None,
            fail_on=entry.get("fail_on"),
        )
        for rule_id, entry in data.load(f"rules/{name}.toml").items()
    }


def all_rules() -> list[Rule]:
    return [one for name in _families() for one in _family(name).values()]


@cache
def rule(rule_id: str) -> Rule:
    """The rule with this id, reading only its family's file. Raises KeyError for an unknown id."""
    name = rule_id.removeprefix("MTC-").partition("-")[0].lower()
    if name not in _families():
        raise KeyError(rule_id)
    return _family(name)[rule_id]


UNREADABLE = rule("MTC-META-002")
"""The one rule that every reader and check may raise."""
MISSING_REPORT = rule("MTC-INV-001")
"""`merge` raises it, and the reports tell it from a finding on a repository."""


def finding(
    declared: Rule,
    message: str,
    location: Location = Location(),
    *,
    evidence: str = "",
    basis: str | None = None,
    former_basis: str | None = None,
    tool: str | None = None,
    field: str | None = None,
    severity: Severity | None = None,
    confidence: Confidence | None = None,
    axis: Axis | None = None,
    related: tuple[Step, ...] = (),
    code_flow: tuple[Step, ...] = (),
) -> Finding:
    """A finding with its rule's defaults. The pipeline adds the server, and its name to the fingerprint.

    The fingerprint covers the rule, `tool`, `field` and `basis`, which defaults to the evidence. Where the evidence is
    an excerpt, pass the whole text as `basis`, so that a waiver lapses when any of it changes. Neither may hold a path
    or a line number. `former_basis` is the basis that a release gave this finding, whose waivers go on covering it.
    """
    rule_id, evidence = declared.id, redact(evidence)
    return Finding(
        rule=rule_id,
        severity=severity or declared.severity,
        confidence=confidence or declared.confidence,
        axis=axis or declared.axis,
        message=shorten(redact(message), EVIDENCE_LIMIT),
        evidence=shorten(evidence, EVIDENCE_LIMIT),
        location=location,
        tool=tool and shorten(tool, EVIDENCE_LIMIT),
        field=field and shorten(field, EVIDENCE_LIMIT),
        fingerprint=fingerprint(rule_id, tool or "", field or "", evidence if basis is None else basis),
        former_fingerprints=(
            () if former_basis is None else (fingerprint(rule_id, tool or "", field or "", former_basis),)
        ),
        gap=declared.gap,
        related=related,
        code_flow=code_flow,
    )


def fingerprint(*parts: str) -> str:
    text = "\0".join(parts).replace("\r\n", "\n")
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:24]
