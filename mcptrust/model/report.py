"""The result of a scan. Every format is rendered from one `Report`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from mcptrust.model.finding import Finding, Waiver
from mcptrust.model.levels import (
    Capability,
    CapabilitySource,
    Category,
    Confidence,
    Coverage,
    Grade,
    Role,
    Severity,
    Status,
)
from mcptrust.model.location import Json, Location
from mcptrust.model.target import Check, Grant, Package, PackageFacts, TargetKind, Transport, Use


@dataclass(frozen=True, slots=True)
class Penalty:
    """One term of a score: `points = weight x confidence x 0.5^repeat`."""

    rule: str
    category: Category
    severity: Severity
    confidence: Confidence
    repeat: int
    points: float


@dataclass(frozen=True, slots=True)
class Score:
    value: int
    grade: Grade
    vector: tuple[Penalty, ...] = ()
    gates: tuple[str, ...] = ()
    """The rules that capped the grade, in words."""


@dataclass(frozen=True, slots=True)
class ToolRoles:
    name: str
    roles: frozenset[Role]


@dataclass(frozen=True, slots=True)
class FlowEnd:
    """A tool that plays a role in a flow. `server` is an id, or None for one of the client's own tools."""

    role: Role
    server: str | None
    tool: str


@dataclass(frozen=True, slots=True)
class Flow:
    """Tools of one agent context that can be chained."""

    rule: str
    context: str
    ends: tuple[FlowEnd, ...]
    status: Status | None = None


@dataclass(frozen=True, slots=True)
class ServerReport:
    id: str
    name: str
    location: Location
    coverage: Coverage
    score: Score
    capability: Capability
    client: str | None = None
    context: str | None = None
    transport: Transport | None = None
    url: str | None = None
    disabled: bool = False
    package: Package | None = None
    tools: tuple[ToolRoles, ...] = ()
    facts: PackageFacts | None = None
    checks: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()
    use: Use = Use.LOADED

    @property
    def capability_source(self) -> CapabilitySource:
        """With none, `capability` is only the least that it can be."""
        if self.coverage is not Coverage.LAUNCH_ONLY:
            return CapabilitySource.TOOLS
        return CapabilitySource.KNOWN if self.tools else CapabilitySource.NONE


@dataclass(frozen=True, slots=True)
class AgentFileReport:
    """A target that is not a server."""

    id: str
    name: str
    kind: TargetKind
    location: Location
    score: Score
    client: str | None = None
    files: tuple[str, ...] = ()
    use: Use = Use.LOADED
    notes: tuple[str, ...] = ()
    runs: tuple[Grant, ...] = ()
    """The commands that a client starts for it, and when."""


@dataclass(frozen=True, slots=True)
class ContextReport:
    """The enabled servers of one config. Its score is the worst of theirs and that of the file's own findings."""

    id: str
    servers: tuple[str, ...]
    score: Score
    capability: Capability


class ChangeKind(StrEnum):
    ADDED = "added"
    REMOVED = "removed"
    CHANGED = "changed"


@dataclass(frozen=True, slots=True)
class Change:
    """One difference between two states of a target."""

    server: str
    """The target's id, whatever its kind."""
    kind: ChangeKind
    part: str
    """`server`, `launch`, `package`, `about` (instructions), `tool`, `prompt`, `resource`, `template`, `listing` (a
    whole one), `lock` (the server's entry there) or `roles`. For any kind of target: `file` (`name` is its path
    and `field` its role) and `gap`. For the other kinds: `target` (a whole one) and `grant` (`field` is its kind)."""
    name: str | None = None
    """The tool, prompt, resource or template; for `listing`, its kind."""
    field: str | None = None
    """None when the whole part came or went."""
    before: Json = None
    after: Json = None
    location: Location | None = None
    hidden: bool = False
    """Whether only a redacted value changed, so that `before` and `after` read alike."""
    target_kind: TargetKind = TargetKind.SERVER

    @property
    def summary(self) -> str:
        """In words, unescaped: `the field description of tool 'add' changed`."""
        nouns = {
            "about": "the server",
            "lock": "the lock entry",
            "listing": f"the {self.name} listing",
            "target": f"the {self.target_kind}",
            "file": f"the file {self.name}",
            "grant": f"'{self.name}' ({self.field})",
            "gap": "code that was not analysed",
        }
        whole = nouns.get(self.part) or (f"the {self.part}" if self.name is None else f"{self.part} '{self.name}'")
        verb = "changed" if self.kind is ChangeKind.CHANGED else f"was {self.kind}"
        what = f"the field {self.field} of {whole}" if self.field and self.part not in ("file", "grant") else whole
        return f"a hidden value in {what} {verb}" if self.hidden else f"{what} {verb}"


@dataclass(frozen=True, slots=True)
class Violation:
    """One reason for the gate to fail."""

    policy: str
    """The policy key (`minGrade`), `failOn` value (`drift`) or pull-request rule (`lockRemoved`) that was broken."""
    message: str
    fix: str
    subject: str | None = None
    """The id of a server or agent context, or a file's path."""
    location: Location | None = None
    causes: tuple[str, ...] = ()
    """Fingerprints of the findings behind it, or other stable tokens. With a base, it is new if one of these is."""
    status: Status | None = None
    organisation: bool = False
    fails: bool = True
    """False for an existing violation under `--scope new`."""
    waivable: bool = False
    """Whether its remedy is to fix or waive the findings behind it."""
    needs_pin: bool = False
    """Whether its remedy is to run `mcptrust pin`."""


class FileStatus(StrEnum):
    SCANNED = "scanned"
    UNREADABLE = "unreadable"
    EXCLUDED = "excluded"


@dataclass(frozen=True, slots=True)
class FileRecord:
    """A file that is, or may be, about MCP."""

    path: str
    status: FileStatus
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class RuleEdit:
    """A change's own edit to the policy or the waivers."""

    path: str
    key: str
    """A policy key, or `waiver`."""
    before: Json
    after: Json
    applied: bool
    """Whether it already counts in this run."""


@dataclass(frozen=True, slots=True)
class Approval:
    """What the code host says of a change. Without one, nothing is approved."""

    reviewers: tuple[str, ...] = ()
    """Independent reviewers with write access who approved the current head; empty unless that holds throughout."""
    trusted_author: bool = False
    """The author can write to this repository, and the change comes from it."""


@dataclass(frozen=True, slots=True)
class Comparison:
    """How a change differs from its base."""

    changes: tuple[Change, ...] = ()
    """What merging approves: the differences in servers, their tools and the lock."""
    rule_edits: tuple[RuleEdit, ...] = ()
    approval: Approval = Approval()
    fixed: int = 0
    """The base's threats that are gone."""
    workflow_edits: tuple[str, ...] = ()
    """The paths of the edited workflows that run the gate."""
    quiet_files: tuple[str, ...] = ()
    """The changed files that are only a server's source or instruction text. They alone call for no comment."""


@dataclass(frozen=True, slots=True)
class Report:
    servers: tuple[ServerReport, ...] = ()
    contexts: tuple[ContextReport, ...] = ()
    findings: tuple[Finding, ...] = ()
    """Worst first, waived ones included."""
    flows: tuple[Flow, ...] = ()
    drift: tuple[Change, ...] = ()
    violations: tuple[Violation, ...] = ()
    files: tuple[FileRecord, ...] = ()
    expired_waivers: tuple[Waiver, ...] = ()
    unused_waivers: tuple[Waiver, ...] = ()
    notices: tuple[str, ...] = ()
    comparison: Comparison | None = None
    """None without a base."""
    live: bool = False
    """Whether servers were contacted."""
    line_hash: Callable[[str, int], str | None] | None = field(default=None, repr=False, compare=False)
    """GitHub's hash of a file's line. A function, so that a report never holds a file's unredacted text."""
    agent_files: tuple[AgentFileReport, ...] = ()
    expiring_waivers: tuple[Waiver, ...] = ()
    """Those in use that expire within two weeks."""
    repositories: tuple[str, ...] = ()
    """In an inventory, the names of the merged reports. Every id and path starts with one."""
    source_line: Callable[[str, int], str | None] | None = field(default=None, repr=False, compare=False)
    """A file's line with its secrets hidden."""
    origin: str | None = field(default=None, compare=False)
    """The repository and commit that were scanned, in words."""

    @property
    def passed(self) -> bool:
        return not any(violation.fails for violation in self.violations)

    @property
    def grade(self) -> Grade | None:
        return min((score.grade for score in self._scores), default=None)

    @property
    def score(self) -> int | None:
        return min((score.value for score in self._scores), default=None)

    @property
    def capability(self) -> Capability | None:
        """The highest that is known. It is never minimal while a server's is unknown."""
        level = max((server.capability for server in self.servers), default=None)
        is_unknown = any(server.capability_source is CapabilitySource.NONE for server in self.servers)
        return None if level is Capability.MINIMAL and is_unknown else level

    @property
    def _scores(self) -> list[Score]:
        # Clean instruction files alone are nothing to grade.
        graded = (self.servers, self.contexts, self.agent_files if self.servers or self.findings else ())
        return [one.score for group in graded for one in group]
