"""The shape of a policy file. The descriptions are those of the published JSON Schema."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import Annotated, Literal

from mcptrust.model.levels import Capability, Grade, Role
from mcptrust.model.target import TargetKind
from mcptrust.policy.runtime import Runtime
from mcptrust.policy.values import RulePattern, ServerPattern, Text, not_empty
from mcptrust.text.records import ANY_CASE, Record, key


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


@dataclass(frozen=True, kw_only=True)
class WaiverEntry(Record):
    rule: RulePattern = key(description="The rule to waive; `*` matches any run of characters.")
    reason: Text = key(description="Why the finding is acceptable.")
    server: Text | None = key(None, "A server's id or name; `*` is allowed.")
    path: Text | None = key(None, "A glob for the finding's file.")
    tool: Text | None = key(None, "A tool's name; `*` is allowed.")
    field: Text | None = key(None, "A field, such as `description`; `*` is allowed.")
    fingerprint: Text | Annotated[list[Text], not_empty] | None = key(
        None, "One finding or a list, until the evidence changes."
    )
    owner: Text | None = key(None, "Who answers for it, such as a team. Reports show it.")
    expires: date | None = key(None, "The last day on which the waiver holds (UTC).")


@dataclass(frozen=True, kw_only=True)
class Live(Record):
    env: dict[str, str] = key({}, "Variables for the server. `${NAME}` needs `--env NAME`.")
    headers: dict[str, str] = key({}, "Headers for the server's origin. `${NAME}` needs `--env NAME`.")
    allow_private: bool = key(False, "Allow a private, loopback or link-local address.")
    volatile: list[Text] = key([], "Fields that differ by machine, as `TOOL.FIELD` globs: never drift.")
    skip: Text | None = key(None, "Why `--run` leaves this server out.")


@dataclass(frozen=True, kw_only=True)
class Limits(Record):
    """The keys that an entry of `servers` can override."""

    min_grade: Annotated[Grade, ANY_CASE] | None = key(None, "The lowest grade that passes.")
    fail_under: int | None = key(None, ge=0, le=100, description="The lowest score that passes.")
    fail_on: list[Annotated[FailOn, ANY_CASE]] = key([], "Conditions that fail whatever the grade.")
    max_capability: Annotated[Capability, ANY_CASE] | None = key(None, "The highest level that passes.")
    deny_rules: list[RulePattern] = key([], "Rules whose findings always fail.")
    deny_capabilities: list[Annotated[Role, ANY_CASE]] = key([], "Roles that no tool may have.")
    require_pinned: bool = key(False, "Packages need an exact version or a digest.")
    require_lock: bool = key(False, "Servers need an entry in the lock.")
    require_tools: bool = key(False, "Tools or server code that were not seen fail.")
    disabled_rules: list[RulePattern] = key([], "Rules that report nothing.")


@dataclass(frozen=True, kw_only=True)
class Override(Limits):
    live: Live | None = key(None, "How `--run` reaches this server.")
    manifest: Text | None = key(None, "A committed tool list that belongs to this server.")


@dataclass(frozen=True, kw_only=True)
class Policy(Limits):
    schema_: str | None = key(None, alias="$schema")
    extends: Text | None = key(None, "A preset (default, strict, advisory) or a path from this file.")
    allow_servers: list[ServerPattern] | None = key(None, "If set, the only servers that pass.")
    deny_servers: list[ServerPattern] = key([], "Servers that never pass.")
    require_approval: list[Annotated[NeedsApproval, ANY_CASE]] = key([], "Changes that need an approval.")
    approval: Annotated[Literal["review", "author"], ANY_CASE] = key(
        "review", "`author` lets a sole maintainer's own waivers count at once."
    )
    targets: Annotated[list[Annotated[TargetKind, ANY_CASE]], not_empty] = key(
        list(TargetKind), "The kinds of target to scan."
    )
    lock: Annotated[Literal["all", "used"], ANY_CASE] = key(
        "all", "`used` holds only the servers that a client loads to the lock."
    )
    listings: Text | None = key(None, "In an organisation's policy: a central lock, as a path from this file.")
    exclude: list[Text] = key([], "Globs of files that are not scanned.")
    servers: dict[ServerPattern, Override] = key({}, "Overrides by id, package or URL.")
    suppress: list[WaiverEntry] = key([], "Waivers, as in `.mtcignore`.")
    protected_packages: list[Text] = key([], "Further package names to defend against squats.")
    include_builtins: bool = key(False, "Count the client's own tools in flows.")
    invisible_char_threshold: int = key(5, ge=1, description="How many zero-width characters make a finding.")
    runtime: Runtime | None = key(None, "How `mcptrust proxy` judges calls.")
