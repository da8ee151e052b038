"""The vocabularies of a verdict. Each value is the word that reports and policies use."""

from enum import StrEnum
from functools import cached_property


class Ranked(StrEnum):
    """Members are declared lowest first, and compare in that order, also with a member's word."""

    @cached_property
    def rank(self) -> int:
        return list(type(self)).index(self)

    def __lt__(self, other: str) -> bool:
        return self.rank < type(self)(other).rank

    def __le__(self, other: str) -> bool:
        return self.rank <= type(self)(other).rank

    def __gt__(self, other: str) -> bool:
        return self.rank > type(self)(other).rank

    def __ge__(self, other: str) -> bool:
        return self.rank >= type(self)(other).rank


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


class CapabilitySource(StrEnum):
    """What a server's capability level was worked out from."""

    TOOLS = "tools"
    KNOWN = "known"
    """The shipped table of well-known servers."""
    NONE = "none"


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


class Gap(StrEnum):
    """Why something was not seen."""

    UNREADABLE = "unreadable"
    """The input is broken, over a limit or unreachable. The only kind that gives grade F."""
    LOOKUP_FAILED = "lookup-failed"
    """A registry or the advisory database did not answer."""
    TOOLS_NOT_LISTED = "tools-not-listed"
    TOOLS_NOT_READ = "tools-not-read"
    """The repository holds a server's code, and its tools were not read from it."""
    STOPPED_SHORT = "stopped-short"
    """Our own analysis ran out of budget, or understood only a part of a file."""
    NOT_FOLLOWED = "not-followed"
    """A named file is missing, outside the repository, binary or too large."""


class Status(StrEnum):
    """How a finding or violation relates to the base."""

    NEW = "new"
    EXISTING = "existing"
