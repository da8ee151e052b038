"""What the steps of a scan hand to the next. Locations are still symbolic."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mcptrust.model.finding import Finding
from mcptrust.model.report import Change, Flow, ToolRoles
from mcptrust.model.target import Target

FindingKey = tuple[str, str]
"""A finding's subject and fingerprint."""


@dataclass(frozen=True, slots=True)
class CheckedTarget:
    target: Target
    findings: tuple[Finding, ...]
    tools: tuple[ToolRoles, ...] = ()


@dataclass(frozen=True, slots=True)
class CheckedContext:
    """An agent context, or any other file with findings that belong to no one target."""

    id: str
    findings: tuple[Finding, ...]
    servers: tuple[str, ...] = ()
    builtin_tools: tuple[ToolRoles, ...] = ()


@dataclass(frozen=True, slots=True)
class Checked:
    """All that the checks found in one tree, before any waiver or limit."""

    targets: tuple[CheckedTarget, ...] = ()
    contexts: tuple[CheckedContext, ...] = ()
    flows: tuple[Flow, ...] = ()
    unlocked: frozenset[str] = frozenset()
    """The servers that could have an entry in the lock, and have none."""

    @property
    def findings(self) -> list[Finding]:
        groups = [*(one.findings for one in self.targets), *(one.findings for one in self.contexts)]
        return [finding for group in groups for finding in group]


@dataclass(frozen=True, slots=True)
class Delta:
    """How a tree differs from its base."""

    base: Checked
    target_changes: tuple[Change, ...] = ()
    text_changes: tuple[Change, ...] = ()
    """Of instruction text alone."""
    lock_changes: tuple[Change, ...] = ()
    quiet_files: tuple[str, ...] = ()
    base_subjects: Mapping[str, str] = field(default_factory=dict)
    """For each target, agent context and file that the base has too, its id there."""
    base_findings: Mapping[FindingKey, Finding] = field(default_factory=dict)
    """For each finding that the base has too, the base's."""
    new_findings: frozenset[FindingKey] = frozenset()
    """Those that the base lacks, and those that the change makes worse or brings to life."""
    needs_new_waiver: frozenset[FindingKey] = frozenset()
    """The new findings that no waiver of the base may cover: fresh secrets, and a newly loaded example's."""
    enabled: frozenset[str] = frozenset()
    """The servers that were disabled on the base, and no longer are."""
    removed_lock: str | None = None
    """The path of the base's lock, if the change deletes it."""
    lost_listings: tuple[Target, ...] = ()
    """The remaining servers whose tools left the lock."""
    workflow_edits: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
