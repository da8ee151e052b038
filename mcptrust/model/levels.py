"""The vocabularies of a verdict. Each value is the word that reports and policies use."""

from enum import StrEnum
from functools import cached_property


class Ranked(StrEnum):
    """Members are declared lowest first. Compare `rank`: the operators compare the words."""

    @cached_property
    def rank(self) -> int:
        return list(type(self)).index(self)


class Severity(Ranked):
    INFO = "info"
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    CRITICAL = "critical"


class Confidence(Ranked):
    SPECULATIVE = "speculative"
    HEURISTIC = "heuristic"
    STRONG = "strong"
    CONFIRMED = "confirmed"


class Grade(Ranked):
    F = "F"
    D = "D"
    C = "C"
    B = "B"
    A = "A"


class Capability(Ranked):
    MINIMAL = "minimal"
    MODERATE = "moderate"
    HIGH = "high"
    CRITICAL = "critical"


class Coverage(Ranked):
    """The evidence for a server's tools."""

    LAUNCH_ONLY = "launch-only"
    STALE = "stale"
    SOURCE = "source"
    MANIFEST = "manifest"
    LOCK = "lock"
    LIVE = "live"


class Axis(StrEnum):
    """Only findings on the trust axis lower a grade."""

    TRUST = "trust"
    CAPABILITY = "capability"


class Category(StrEnum):
    INJECTION = "injection"
    EXFILTRATION = "exfiltration"
    PERMISSIONS = "permissions"
    SUPPLY_CHAIN = "supply-chain"
    NETWORK = "network"
    HYGIENE = "hygiene"


class Role(StrEnum):
    UNTRUSTED_INPUT = "untrusted-input"
    SENSITIVE_SOURCE = "sensitive-source"
    EXTERNAL_SINK = "external-sink"
    CODE_EXEC = "code-exec"
    FILE_WRITE = "file-write"
    CREDENTIAL_ACCESS = "credential-access"
    DESTRUCTIVE = "destructive"


class Status(StrEnum):
    """How a finding or violation relates to the base."""

    NEW = "new"
    EXISTING = "existing"
