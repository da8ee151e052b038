"""Rules, what they find, and what waives it."""

from dataclasses import dataclass
from datetime import date

from mcptrust.model.levels import Axis, Category, Confidence, Gap, Severity, Status
from mcptrust.model.location import Location

CONTENT_DIGITS = 16
"""How much of a fingerprint is the same for equal findings in different places."""


@dataclass(frozen=True, slots=True)
class Rule:
    """One entry of the catalogue. Severity and confidence are defaults."""

    id: str
    title: str
    severity: Severity
    confidence: Confidence
    axis: Axis
    category: Category
    why: str
    fix: str
    false_positives: str
    owasp: str
    cwe: str
    gap: Gap | None = None
    """Set for a rule that says what was not seen."""
    fail_on: str | None = None
    """The policy's `failOn` condition that its findings meet."""

    @property
    def family(self) -> str:
        """`INJ` for `MTC-INJ-AUTH-2`."""
        return self.id.split("-")[1]

    @property
    def finds_secrets(self) -> bool:
        return self.cwe == "CWE-798"


@dataclass(frozen=True, slots=True)
class Step:
    """A further place that explains a finding: its line in the lock, or one hop of a code flow."""

    location: Location
    note: str


@dataclass(frozen=True, slots=True)
class Waiver:
    """An accepted finding. Every field that is set must match."""

    rule: str
    reason: str
    server: str | None = None
    path: str | None = None
    tool: str | None = None
    field: str | None = None
    fingerprint: str | None = None
    expires: date | None = None
    location: Location | None = None
    owner: str | None = None

    @property
    def terms(self) -> dict[str, str]:
        """The waiver as `.mtcignore` writes it."""
        keys = ("rule", "server", "path", "tool", "field", "fingerprint", "reason", "owner", "expires")
        return {key: str(value) for key in keys if (value := getattr(self, key)) is not None}


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing that a rule found. Its texts are redacted but not escaped: each output escapes for its medium."""

    rule: str
    severity: Severity
    confidence: Confidence
    axis: Axis
    message: str
    evidence: str = ""
    location: Location = Location()
    server: str | None = None
    """The server's id; None unless its target is a server."""
    tool: str | None = None
    field: str | None = None
    fingerprint: str = ""
    related: tuple[Step, ...] = ()
    code_flow: tuple[Step, ...] = ()
    status: Status | None = None
    waiver: Waiver | None = None
    target: str | None = None
    """The id of its target, of any kind; None for a finding about a whole file or agent context."""
    gap: Gap | None = None
    former_fingerprints: tuple[str, ...] = ()
    """What a waiver may also call it: the fingerprint that it shares with its equals, and those of earlier releases."""

    @property
    def content_id(self) -> str:
        """The same for equal findings, wherever they stand."""
        return self.fingerprint[:CONTENT_DIGITS]

    @property
    def is_threat(self) -> bool:
        """Whether it lowers the grade."""
        return self.axis is Axis.TRUST and self.waiver is None and self.severity is not Severity.INFO


def subject_of(finding: Finding) -> str:
    """What a violation that it causes is said of: its target, else its file."""
    return finding.target or finding.server or finding.location.path


def key_of(finding: Finding) -> tuple[str, str]:
    """What tells it from every other finding of its scan."""
    return subject_of(finding), finding.fingerprint


def is_blocking(finding: Finding) -> bool:
    """Whether it is evidence, and not a guess, of a threat of high or above."""
    return finding.is_threat and finding.severity >= Severity.HIGH and finding.confidence >= Confidence.STRONG


def is_serious(finding: Finding) -> bool:
    return finding.is_threat and finding.severity >= Severity.MEDIUM


def severity_order(finding: Finding) -> tuple[int, int]:
    """A sort key, worst last."""
    return finding.severity.rank, finding.confidence.rank
