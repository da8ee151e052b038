"""Which of the model's attributes the JSON report holds, and under which keys.

The writer, the reader and the schema all come from this table and the model's types. Within `schemaVersion` 1 a key
may be added, marked `added`; none is renamed or removed.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mcptrust.model.finding import Finding, Step, Waiver
from mcptrust.model.location import Location
from mcptrust.model.report import (
    AgentFileReport,
    Change,
    Comparison,
    ContextReport,
    FileRecord,
    Flow,
    FlowEnd,
    Penalty,
    Report,
    RuleEdit,
    ServerReport,
    ToolRoles,
    Violation,
)
from mcptrust.model.target import Check, Package, PackageFacts, TargetKind
from mcptrust.reports.common import needs_rotation

SCHEMA_VERSION = 1


@dataclass(frozen=True)
class Key:
    name: str
    about: str | None = None
    source: str | Callable[[Any], Any] | None = None
    """An attribute other than the one of this name, such as `score.grade`, or a function that computes the value."""
    is_id: bool = False
    """Whether it holds ids or paths, in front of which `merge` puts a report's name."""
    added: bool = False
    """Whether a report of an earlier release can lack it."""
    sparse: bool = False
    """Whether it is left out when empty."""

    @property
    def attribute(self) -> str:
        return self.source if isinstance(self.source, str) else re.sub("[A-Z]", r"_\g<0>", self.name).lower()


def _keys(*keys: str | Key) -> tuple[Key, ...]:
    return tuple(Key(key) if isinstance(key, str) else key for key in keys)


def _path(location: Location) -> str | None:
    return location.path or None


def _column(location: Location) -> int | None:
    return location.span.column if location.span else None


def _end_column(location: Location) -> int | None:
    return location.span.end_column if location.span else None


def _file(target: ServerReport | AgentFileReport) -> str | None:
    return target.location.path or None


def _server(change: Change) -> str | None:
    return change.server if change.target_kind is TargetKind.SERVER else None


_ID = Key("id", is_id=True)
_USE = Key("use", "Whether a client loads it, the repository publishes it, or it is an example.", added=True)
_SCORE = (
    Key("grade", source="score.grade"),
    Key("score", source="score.value"),
    Key("vector", "The terms from which the score can be recomputed.", "score.vector"),
    Key("gates", "What capped the grade, in words.", "score.gates"),
)

KEYS: dict[type, tuple[Key, ...]] = {
    Report: _keys(
        "passed",
        Key("grade", "The worst of any server or agent file; null if there is none, and no finding."),
        *("score", "capability"),
        Key("live", "Whether servers were contacted."),
        Key("repositories", "Only in an inventory: the merged reports.", is_id=True, added=True, sparse=True),
        "servers",
        Key("agentFiles", "Hooks, settings, skills, instructions and plugins.", added=True),
        "contexts",
        Key("findings", "Worst first, waived ones included."),
        *("flows", "drift", "violations", "files", "expiredWaivers"),
        Key("expiringWaivers", "Those in use that expire within two weeks.", added=True),
        *("unusedWaivers", "notices"),
        Key("comparison", "Null without a base."),
    ),
    Location: _keys(
        Key("path", "From the root of the repository; null for what came from no file.", _path),
        "line",
        Key("column", "From 1, in UTF-16 units.", _column),
        Key("endColumn", source=_end_column),
    ),
    ServerReport: _keys(
        *(_ID, "name", Key("path", source=_file), "location", "client"),
        Key("context", "The agent context that it shares with other servers.", is_id=True),
        *("transport", "url", "disabled", _USE),
        Key("coverage", "The best evidence of its tools."),
        *("package", "capability"),
        Key("capabilitySource", "With `none`, the capability is unknown, whatever `capability` says.", added=True),
        *(*_SCORE, "tools", Key("registry", source="facts"), "checks", "notes"),
    ),
    AgentFileReport: _keys(
        *(_ID, "name", "kind", Key("path", source=_file), "location", "client"),
        Key("files", "The repository's files that decide what it runs or says.", is_id=True),
        *(_USE, *_SCORE, "notes"),
    ),
    ContextReport: _keys(_ID, Key("servers", is_id=True), "capability", *_SCORE),
    Package: _keys("ecosystem", "name", "version", "pinned"),
    PackageFacts: _keys(
        *("version", "integrity", "licence", "repository", "deprecated", "provenance"),
        *("weeklyDownloads", "installScripts", "dependencies"),
    ),
    ToolRoles: _keys("name", "roles"),
    Check: _keys("rule", "outcome", "summary", "request", "response"),
    Penalty: _keys(
        *("rule", "category", "severity", "confidence"),
        Key("repeat", "How many costlier findings of this rule came before; each halves the penalty."),
        Key("penalty", source="points"),
    ),
    Finding: _keys(
        *("rule", "severity", "confidence"),
        Key("axis", "Only findings on the trust axis lower a grade."),
        Key("server", "A server's id; null unless its target is a server.", is_id=True),
        Key("target", "A server's or agent file's id; null for a whole file or agent context.", is_id=True, added=True),
        *("tool", "field", "message", "evidence", "location", "related", "codeFlow", "fingerprint"),
        Key("status", "Null without a base."),
        "waiver",
        Key("needsRotation", "Only on a secret that is waived for a time.", needs_rotation, sparse=True),
    ),
    Step: _keys("location", "note"),
    Waiver: _keys(
        "rule",
        *(Key(name, sparse=True) for name in ("server", "path", "tool", "field", "fingerprint")),
        *("reason", Key("owner", sparse=True), Key("expires", sparse=True), "location"),
    ),
    Flow: _keys("rule", Key("context", is_id=True), Key("tools", source="ends"), "status"),
    FlowEnd: _keys("role", Key("server", "Null for one of the client's own tools.", is_id=True), "tool"),
    Change: _keys(
        Key("server", "Null unless its target is a server.", _server),
        Key("target", "A server's or agent file's id.", "server", is_id=True, added=True),
        Key("targetKind", added=True),
        *("kind", "part", "name", "field", "before", "after"),
        Key("hidden", "Whether only a redacted value changed, so that `before` and `after` read alike.", added=True),
        "location",
    ),
    Violation: _keys(
        "policy",
        Key("subject", "The target, agent context or file that the message is said of.", is_id=True),
        *("message", "fix", "location", "causes", "status", "organisation", "fails"),
    ),
    FileRecord: _keys(Key("path", is_id=True), "status", "reason"),
    RuleEdit: _keys("path", "key", "before", "after", "applied"),
    Comparison: _keys(
        *("changes", "ruleEdits", Key("approvedBy", source="approval.reviewers"), "fixed"),
        Key("workflowEdits", "The edited workflows that run the gate.", added=True),
        Key("quietFiles", "The changed files that are only a server's source or instruction text.", added=True),
    ),
}
