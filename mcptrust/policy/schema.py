"""The shape of a policy file. The descriptions are those of the published JSON Schema."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from mcptrust.model.levels import Capability, Grade, Role
from mcptrust.model.target import TargetKind
from mcptrust.policy.runtime import Runtime
from mcptrust.policy.values import Day, Lower, Model, Number, RulePattern, ServerPattern, Text, Upper, WithoutNulls


class FailOn(StrEnum):
    DRIFT = "drift"
    UNAPPROVED = "unapproved"
    INCOMPLETE = "incomplete"


class NeedsApproval(StrEnum):
    NEW_SERVER = "new-server"
    LAUNCH_CHANGE = "launch-change"
    LOCK_CHANGE = "lock-change"
    AGENT_CHANGE = "agent-change"
    INSTRUCTION_CHANGE = "instruction-change"


Variables = Annotated[dict[str, str], WithoutNulls]


Fingerprints = Annotated[
    list[Text],
    Field(min_length=1),
    BeforeValidator(
        lambda given: given if isinstance(given, list) else [given], json_schema_input_type=str | list[str]
    ),
]


class WaiverEntry(Model):
    rule: RulePattern = Field(description="The rule to waive; `*` matches any run of characters.")
    reason: Text = Field(description="Why the finding is acceptable.")
    server: Text | None = Field(None, description="A server's id or name; `*` is allowed.")
    path: Text | None = Field(None, description="A glob for the finding's file.")
    tool: Text | None = Field(None, description="A tool's name; `*` is allowed.")
    field: Text | None = Field(None, description="A field, such as `description`; `*` is allowed.")
    fingerprint: Fingerprints | None = Field(None, description="One finding or a list, until the evidence changes.")
    owner: Text | None = Field(None, description="Who answers for it, such as a team. Reports show it.")
    expires: Day | None = Field(None, description="The last day on which the waiver holds (UTC).")


class Live(Model):
    env: Variables = Field({}, description="Variables for the server. `${NAME}` needs `--env NAME`.")
    headers: Variables = Field({}, description="Headers for the server's origin. `${NAME}` needs `--env NAME`.")
    allow_private: bool = Field(False, description="Allow a private, loopback or link-local address.")
    volatile: list[Text] = Field([], description="Fields that differ by machine, as `TOOL.FIELD` globs: never drift.")
    skip: Text | None = Field(None, description="Why `--run` leaves this server out.")


class Limits(Model):
    """The keys that an entry of `servers` can override."""

    min_grade: Annotated[Grade, Upper] | None = Field(None, description="The lowest grade that passes.")
    fail_under: Number | None = Field(None, ge=0, le=100, description="The lowest score that passes.")
    fail_on: list[Annotated[FailOn, Lower]] = Field([], description="Conditions that fail whatever the grade.")
    max_capability: Annotated[Capability, Lower] | None = Field(None, description="The highest level that passes.")
    deny_rules: list[RulePattern] = Field([], description="Rules whose findings always fail.")
    deny_capabilities: list[Annotated[Role, Lower]] = Field([], description="Roles that no tool may have.")
    require_pinned: bool = Field(False, description="Packages need an exact version or a digest.")
    require_lock: bool = Field(False, description="Servers need an entry in the lock.")
    require_tools: bool = Field(False, description="Tools or server code that were not seen fail.")
    disabled_rules: list[RulePattern] = Field([], description="Rules that report nothing.")


class Override(Limits):
    live: Live | None = Field(None, description="How `--run` reaches this server.")
    manifest: Text | None = Field(None, description="A committed tool list that belongs to this server.")


class Policy(Limits):
    schema_: str | None = Field(None, alias="$schema", exclude=True)
    extends: Text | None = Field(None, description="A preset (default, strict, advisory) or a path from this file.")
    allow_servers: list[ServerPattern] | None = Field(None, description="If set, the only servers that pass.")
    deny_servers: list[ServerPattern] = Field([], description="Servers that never pass.")
    require_approval: list[Annotated[NeedsApproval, Lower]] = Field([], description="Changes that need an approval.")
    approval: Annotated[Literal["review", "author"], Lower] = Field(
        "review", description="`author` lets a sole maintainer's own waivers count at once."
    )
    targets: list[Annotated[TargetKind, Lower]] = Field(
        list(TargetKind), min_length=1, description="The kinds of target to scan."
    )
    lock: Annotated[Literal["all", "used"], Lower] = Field(
        "all", description="`used` holds only the servers that a client loads to the lock."
    )
    listings: Text | None = Field(
        None, description="In an organisation's policy: a central lock, as a path from this file."
    )
    exclude: list[Text] = Field([], description="Globs of files that are not scanned.")
    servers: Annotated[dict[ServerPattern, Override], WithoutNulls] = Field(
        {}, description="Overrides by id, package or URL."
    )
    suppress: list[WaiverEntry] = Field([], description="Waivers, as in `.mtcignore`.")
    protected_packages: list[Text] = Field([], description="Further package names to defend against squats.")
    include_builtins: bool = Field(False, description="Count the client's own tools in flows.")
    invisible_char_threshold: Number = Field(5, ge=1, description="How many zero-width characters make a finding.")
    runtime: Runtime | None = Field(None, description="How `mcptrust proxy` judges calls.")
