"""The shape of a JSON report, as `reports.json_report` writes it. Later versions may add fields, so none is refused."""

from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool
from pydantic.alias_generators import to_camel

from mcptrust.model.levels import Axis, Capability, Category, Confidence, Coverage, Grade, Role, Severity, Status
from mcptrust.model.report import ChangeKind, FileStatus
from mcptrust.model.target import Ecosystem, Outcome, Transport

Points = Annotated[int, Field(ge=0, le=100)]
RuleId = Annotated[str, Field(pattern=r"^MTC(-[A-Z0-9]+)+$")]
Position = Annotated[int, Field(ge=1)]


class Record(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, defer_build=True)


class Location(Record):
    path: str | None = Field(description="From the root of the repository; null for what came from no file.")
    line: Position | None
    column: Position | None = Field(description="From 1, in UTF-16 units.")
    end_column: Position | None


class Penalty(Record):
    rule: RuleId
    category: Category
    severity: Severity
    confidence: Confidence
    repeat: int = Field(description="How many costlier findings of this rule came before; each halves the penalty.")
    penalty: float = Field(allow_inf_nan=False)


class Scored(Record):
    grade: Grade
    score: Points
    vector: list[Penalty] = Field(description="The terms from which the score can be recomputed.")
    gates: list[str] = Field(description="What capped the grade, in words.")
    capability: Capability


class Package(Record):
    ecosystem: Ecosystem
    name: str
    version: str | None
    pinned: bool


class Tool(Record):
    name: str
    roles: list[Role]


class Registry(Record):
    version: str | None
    integrity: str | None
    licence: str | None
    repository: str | None
    deprecated: str | None
    provenance: bool | None
    weekly_downloads: int | None
    install_scripts: list[str]
    dependencies: list[str]


class Check(Record):
    rule: RuleId
    outcome: Outcome
    summary: str
    request: str
    response: str


class Server(Scored):
    id: str
    name: str
    path: str | None
    location: Location
    client: str | None
    context: str | None = Field(description="The agent context that it shares with other servers.")
    transport: Transport | None
    url: str | None
    disabled: bool
    coverage: Coverage = Field(description="The best evidence of its tools.")
    package: Package | None
    tools: list[Tool]
    registry: Registry | None
    checks: list[Check]
    notes: list[str]


class Context(Scored):
    id: str
    servers: list[str]


class Step(Record):
    location: Location
    note: str


class Waiver(Record):
    rule: str
    reason: str
    server: str | None = None
    path: str | None = None
    tool: str | None = None
    field: str | None = None
    fingerprint: str | None = None
    expires: date | None = None
    location: Location | None


class Finding(Record):
    rule: RuleId
    severity: Severity
    confidence: Confidence
    axis: Axis = Field(description="Only findings on the trust axis lower a grade.")
    server: str | None = Field(description="A server's id; null for a whole file or agent context.")
    tool: str | None
    field: str | None
    message: str
    evidence: str
    location: Location
    related: list[Step]
    code_flow: list[Step]
    fingerprint: str = Field(pattern="^[0-9a-f]+$")
    status: Status | None = Field(description="Null without a base.")
    waiver: Waiver | None


class FlowTool(Record):
    role: Role
    server: str | None = Field(description="Null for one of the client's own tools.")
    tool: str


class Flow(Record):
    rule: RuleId
    context: str
    tools: list[FlowTool]
    status: Status | None


class Change(Record):
    server: str
    kind: ChangeKind
    part: str
    name: str | None
    field: str | None
    before: Any
    after: Any
    location: Location | None


class Violation(Record):
    policy: str
    subject: str | None = Field(description="The server, agent context or file that the message is said of.")
    message: str
    fix: str
    location: Location | None
    causes: list[str]
    status: Status | None
    organisation: bool
    fails: StrictBool


class File(Record):
    path: str
    status: FileStatus
    reason: str | None


class RuleEdit(Record):
    path: str
    key: str
    before: Any
    after: Any
    applied: bool


class Comparison(Record):
    changes: list[Change]
    rule_edits: list[RuleEdit]
    approved_by: list[str]
    fixed: int


class Report(Record):
    """What `mcptrust scan --format json` writes."""

    schema_version: Literal[1]
    methodology_version: str
    tool_version: str
    passed: StrictBool
    grade: Grade | None = Field(description="The worst; null if there is no server.")
    score: Points | None
    capability: Capability | None
    live: bool = Field(description="Whether servers were contacted.")
    servers: list[Server]
    contexts: list[Context]
    findings: list[Finding] = Field(description="Worst first, waived ones included.")
    flows: list[Flow]
    drift: list[Change]
    violations: list[Violation]
    files: list[File]
    expired_waivers: list[Waiver]
    unused_waivers: list[Waiver]
    notices: list[str]
    comparison: Comparison | None = Field(description="Null without a base.")
