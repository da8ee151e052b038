"""Checking what a server lists against the lock, the detectors and the policy."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mcptrust import catalogue
from mcptrust.client import apps
from mcptrust.client.destination import Program
from mcptrust.client.listing import without_file_facts
from mcptrust.client.scrub import Scrubber
from mcptrust.client.variables import referenced
from mcptrust.collect.rules import Rules
from mcptrust.enforce.assess import assess
from mcptrust.inputs.listing import build_listing, item_name
from mcptrust.lock.compare import Difference, item_changes
from mcptrust.lock.drift import DRIFT
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Coverage, Grade, Role
from mcptrust.model.location import Json, dotted, strings
from mcptrust.model.report import ChangeKind
from mcptrust.model.target import ItemKind, Target
from mcptrust.policy.globs import name_matches
from mcptrust.policy.matching import for_server
from mcptrust.policy.score import score
from mcptrust.proxy.arguments import matches
from mcptrust.proxy.plan import REPEATED_KEY, ServerPlan
from mcptrust.proxy.verdict import Reason, State, Verdict, evidence_of, reasons_for, verdict_of
from mcptrust.text.diff import excerpts
from mcptrust.text.document import written_key
from mcptrust.text.escape import shorten
from mcptrust.text.secrets import redact_value

KEY_FIELD = {ItemKind.TOOL: "name", ItemKind.PROMPT: "name", ItemKind.RESOURCE: "uri", ItemKind.TEMPLATE: "uriTemplate"}
"""The field by which a client asks for each kind of item."""

_ABOUT = ("instructions", "serverInfo")
_TOOL_FILTERS = {
    **dict.fromkeys(("includeTools", "enabledTools", "enabled_tools", "available_tools", "tools"), True),
    **dict.fromkeys(("excludeTools", "disabledTools", "disabled_tools"), False),
}
"""For each list of tools that a config entry can hold, whether it names those that stay."""
_LONGEST_VALUE = 2000


@dataclass(frozen=True, slots=True)
class ListedItem:
    """One thing that a server lists, and the reasons to hide it or warn of it."""

    kind: ItemKind | None
    """None for the server's `instructions` and `serverInfo`."""
    key: str
    raw: Json
    """As the server sent it."""
    state: State
    reasons: tuple[Reason, ...] = ()
    roles: frozenset[Role] = frozenset()
    diff: str = ""

    @property
    def subject(self) -> str:
        return self.kind.noun if self.kind else "server"

    @property
    def blocked(self) -> bool:
        return verdict_of(self.reasons) is Verdict.BLOCK


class ListingChecks:
    """Checks one server's listings. It keeps no state between them, so it can run on any thread."""

    def __init__(self, server: ServerPlan, rules: Rules, root: Path, scrubber: Scrubber) -> None:
        self._server = server
        self._rules = rules
        self._scrubber = scrubber
        self._limits = for_server(rules.policy, server.target)
        self._locked: dict[tuple[ItemKind | None, str], list[Json]] = {}
        for kind, key, raw in _parts(server.locked):
            self._locked.setdefault((kind, key), []).append(raw)
        # Pinning writes `${NAME}` where a server repeats a variable that it was given, and likewise for its folders.
        self._as_pinned = Scrubber()
        variables = server.destination.env if isinstance(server.destination, Program) else os.environ
        for name in {name for _, text, _ in strings(dict(server.locked)) if "${" in text for name in referenced(text)}:
            if value := variables.get(name, "").strip():
                self._as_pinned.add(value, f"${{{name}}}")
        if len(home := os.path.expanduser("~")) > 1:  # noqa: PTH111 (never raises)
            self._as_pinned.add_folder(Path(home), "~")
        self._as_pinned.add_root(root)

    def is_locked(self, kind: ItemKind, key: str) -> bool:
        return (kind, key) in self._locked

    def target(self, content: Mapping[str, Json]) -> Target:
        return replace(self._server.target, listings=(build_listing(Coverage.LIVE, dict(content)),), findings=())

    def inspect(self, content: Mapping[str, Json], *, modern: bool, has_apps: bool) -> list[ListedItem]:
        """An entry for each item that a client could ask for. Items that share a key are hidden together."""
        parts = list(_parts(content))
        clean = [redact_value(self._scrubber.value(_comparable(kind, raw))) for kind, _, raw in parts]
        listing: dict[str, Json] = {}
        for (kind, key, _), value in zip(parts, clean, strict=True):
            if kind:
                listing.setdefault(kind.value, []).append(value)
            else:
                listing[key] = value
        report = assess([self.target(listing)], self._rules)
        roles = {tool.name: tool.roles for tool in report.servers[0].tools}
        findings: dict[tuple[bool, str], list[Finding]] = {}
        for found in report.findings:
            owner = found.tool or (found.field or "").partition(".")[0]
            findings.setdefault((bool(found.tool), owner), []).append(found)
        listed_items = []
        for (kind, key, raw), value in zip(parts, clean, strict=True):
            name = item_name(value) if kind else key
            own_roles = roles.get(name, frozenset()) if kind is ItemKind.TOOL else frozenset()
            item = self._against_lock(
                ListedItem(kind, key, raw, State.OK, roles=own_roles), name, value, modern, has_apps
            )
            own = findings.get((bool(kind), shorten(name, catalogue.EVIDENCE_LIMIT)), [])
            listed_items.append(replace(item, reasons=(*item.reasons, *self._threats(own), *self._denials(item))))
        blocked = {(item.kind, item.key): item for item in listed_items if item.blocked}
        return [replace(blocked.get((item.kind, item.key), item), raw=item.raw) for item in listed_items]

    def _against_lock(self, item: ListedItem, name: str, value: Json, modern: bool, has_apps: bool) -> ListedItem:
        what = f"the {item.subject}" if item.kind else f"the server's `{item.key}`"
        forms = (value, redact_value(self._as_pinned.value(_comparable(item.kind, item.raw))))
        keys = {form[KEY_FIELD[item.kind]] if item.kind else item.key for form in forms}
        locked = [raw for key in sorted(keys) for raw in self._locked.get((item.kind, key), ())]
        if not locked:
            reasons = reasons_for(self._server.calls.on_new, "onNew", f"{what} is not in the lock")
            added = item_changes({}, value if isinstance(value, dict) else {item.key: value})
            return replace(item, state=State.NEW, reasons=tuple(reasons), diff=_diff(list(added), item.key))
        if not has_apps:
            locked += [apps.without_metadata(one) for one in locked]
        changes = min((self._changes(name, one, form, modern) for form in forms for one in locked), key=len)
        if not changes:
            return item
        reason = Reason(Verdict.BLOCK, DRIFT.id, f"{what} has changed since it was pinned")
        return replace(item, state=State.CHANGED, reasons=(reason,), diff=_diff(changes, item.key))

    def _changes(self, name: str, locked: Json, now: Json, modern: bool) -> list[Difference]:
        volatile = self._limits.live.volatile if self._limits.live else []
        return [
            change
            for change in item_changes(locked, now)
            if not (modern and _is_of_era(change, locked))
            if change.kind is not ChangeKind.CHANGED
            or not any(name_matches(pattern, dotted((name, *change.pointer))) for pattern in volatile)
        ]

    def _threats(self, findings: Sequence[Finding]) -> Iterator[Reason]:
        """An item is poisoned if its own findings would fail the gate."""
        fails = score(findings).grade < (self._limits.min_grade or Grade.B) if findings else False
        for found in findings:
            denied = not found.waiver and any(name_matches(pattern, found.rule) for pattern in self._limits.deny_rules)
            if denied or (fails and found.is_threat):
                text = "it matches a rule in denyRules" if denied else "its text is poisoned"
                yield Reason(Verdict.BLOCK, found.rule, text, evidence_of(found))

    def _denials(self, item: ListedItem) -> Iterator[Reason]:
        if item.kind is ItemKind.TOOL and matches(item.key, self._server.calls.deny_tools):
            yield Reason(Verdict.BLOCK, "denyTools", "the policy denies the tool")
        if item.kind is ItemKind.TOOL and (key := self._filter_against(item.key)):
            yield Reason(Verdict.BLOCK, key, "the server's entry switches the tool off")
        if any(is_key and written_key(text) != text for _, text, is_key in strings(item.raw)):
            yield Reason(Verdict.BLOCK, REPEATED_KEY.id, "its listing repeats a key")
        for role in sorted(item.roles.intersection(self._limits.deny_capabilities)):
            yield Reason(Verdict.BLOCK, "denyCapabilities", f"the policy denies tools with the role {role}")

    def _filter_against(self, name: str) -> str | None:
        """The key of the config entry by which its own client would have left a tool out."""
        launch = self._server.target.launch
        for key, names in launch.settings.items() if launch else ():
            if key in _TOOL_FILTERS and isinstance(names, list) and (names or key != "available_tools"):
                is_named = any(name_matches(str(pattern), name) for pattern in names)
                if is_named != _TOOL_FILTERS[key]:
                    return key
        return None


def _parts(content: Mapping[str, Json]) -> Iterator[tuple[ItemKind | None, str, Json]]:
    for key in _ABOUT:
        # A lock holds each form, as `instructions (LABEL)`, where a server shows different clients their own.
        yield from ((None, key, raw) for name, raw in content.items() if name.partition(" (")[0] == key and raw)
    for kind, key in KEY_FIELD.items():
        for raw in items if isinstance(items := content.get(kind), list) else ():
            if isinstance(raw, dict) and isinstance(raw.get(key), str):
                yield kind, raw[key], raw


def _comparable(kind: ItemKind | None, raw: Json) -> Json:
    return without_file_facts(raw) if kind is ItemKind.RESOURCE else raw


def _is_of_era(change: Difference, locked: Json) -> bool:
    """A lock holds the legacy form of a tool. The modern one has no `execution`, and need not wrap its output."""
    if change.pointer == ("execution",):
        return change.kind is ChangeKind.REMOVED
    if change.pointer[:1] != ("outputSchema",):
        return False
    known = {text for _, text, _ in strings(locked)}
    return {
        *(step for step in change.pointer if isinstance(step, str)),
        *(t for _, t, _ in strings(change.after)),
    } <= known


def _diff(changes: Sequence[Difference], key: str) -> str:
    lines = []
    for change in changes:
        before, after = excerpts(change.before, change.after, _LONGEST_VALUE)
        lines.append("@ " + (dotted(change.pointer) or key).replace("\n", "\\n"))
        lines += [f"- {line}" for line in before.split("\n") if before]
        lines += [f"+ {line}" for line in after.split("\n") if after]
    return "\n".join(lines)
