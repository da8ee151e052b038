"""The account of a change, in the same words for every format. Nothing here is escaped."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from mcptrust.model.finding import subject_of
from mcptrust.model.location import Json, Location
from mcptrust.model.report import AgentFileReport, Change, ChangeKind, Report
from mcptrust.model.target import FileRole, Grant, GrantKind, TargetKind, Use
from mcptrust.reports import common, tables
from mcptrust.text.diff import line_diff
from mcptrust.text.escape import as_text

WORKFLOW_EDITED = (
    "This change edits the workflow that runs this check: {}. The check cannot judge that edit, so read it yourself."
)
QUIETLY_CHANGED = "Source or instruction text changed in {}."

_HOST = re.compile(r"://(?:[^\s/@]{0,200}@)?([\w-]++(?:\.[\w-]++)++)")
_MOST_HOSTS = 5
_ITEMS = ("tool", "prompt", "resource", "template")
_GRANTS = {
    GrantKind.RUNS: ("Now runs ({})", "No longer runs ({})", "Runs another command ({})"),
    GrantKind.ALLOWS: ("Now allowed without asking ({})", "No longer allowed ({})", "Allowed without asking ({})"),
    GrantKind.DENIES: ("Now denied ({})", "No longer denied ({})", "Denied ({})"),
    GrantKind.SENDS: ("Traffic ({}) now goes to", "Traffic ({}) no longer goes to", "Traffic ({}) now goes to"),
    GrantKind.ENVIRONMENT: ("Now sets the variable {}", "No longer sets the variable {}", "Changes the variable {}"),
    GrantKind.LOADS: ("Now loads ({})", "No longer loads ({})", "Now loads ({})"),
    GrantKind.SETTING: ("Now sets {}", "No longer sets {}", "Changes {}"),
}
"""The words for a grant that was added, removed and changed."""
_LISTED = (GrantKind.ALLOWS, GrantKind.DENIES, GrantKind.LOADS)
_NAMED_BY_FILE = (TargetKind.HOOK, TargetKind.SETTINGS)
_ORDER = (
    TargetKind.SERVER,
    TargetKind.HOOK,
    TargetKind.SETTINGS,
    TargetKind.PLUGIN,
    TargetKind.SKILL,
    TargetKind.INSTRUCTIONS,
)
"""A comment that is too long loses its end, so what runs by itself comes first."""
_FILES = {
    FileRole.SCRIPT: "Script",
    FileRole.ENV: "Environment file",
    FileRole.PACKAGE_SETTINGS: "Package-manager file",
    FileRole.SOURCE: "Code",
    FileRole.TEXT: "Text",
}


@dataclass(frozen=True, slots=True)
class Statement:
    """One thing that differs."""

    words: str
    """Our own, with `{}` for each of the names."""
    names: tuple[str, ...] = ()
    before: str | None = None
    after: str | None = None
    diff: tuple[str, ...] = ()
    """For a file, in place of `before` and `after`."""
    details: tuple["Statement", ...] = ()
    only_in: tuple[Location, ...] = ()
    """Where it holds, if not in all of its target's files."""
    is_new_item: bool = False
    """Whether it brings a whole tool, prompt or resource."""

    @property
    def sentence(self) -> str:
        return self.words.format(*self.names)


@dataclass(frozen=True, slots=True)
class ChangedTarget:
    """A server is one, however many clients' configs declare it."""

    name: str
    kind: TargetKind
    is_example: bool
    places: tuple[Location, ...]
    statements: tuple[Statement, ...]

    @property
    def noun(self) -> str:
        noun = {TargetKind.HOOK: "hooks in", TargetKind.SETTINGS: "settings in"}.get(self.kind, self.kind)
        return f"Example {noun}" if self.is_example else noun.capitalize()


@dataclass(frozen=True, slots=True)
class Account:
    title: str
    targets: list[ChangedTarget]


def accounts(report: Report) -> Iterator[Account]:
    """How the head differs from the base, and what else differs from the lock."""
    changes = report.comparison.changes if report.comparison else ()
    if changes:
        yield Account(
            "What this change approves" if report.passed else "What this change does", describe(changes, report)
        )
    # An edit that was not pinned is both drift and a change. It is shown as the latter.
    shown = {(change.server, _content(change)) for change in changes}
    shown |= {(change.server, change.kind) for change in changes if change.part == "server"}
    drift = [
        change
        for change in report.drift
        if (change.server, change.kind if change.part == "server" else _content(change)) not in shown
    ]
    if drift:
        waiting = {subject_of(one) for one in report.findings if one.is_threat and common.is_lock_difference(one)}
        awaiting = ", awaiting approval" * any(change.server in waiting for change in drift)
        yield Account(f"Differences from the lock{awaiting}", describe(drift, report))


def effects(changes: Sequence[Change]) -> list[str]:
    """What a reviewer most needs to know, as clauses."""

    def grants(kind: GrantKind, *how: ChangeKind) -> bool:
        return any((one.part, one.field) == ("grant", kind) and one.kind in how for one in changes)

    new = (ChangeKind.ADDED, ChangeKind.CHANGED)
    scripts = any(one.part == "file" and one.field in (FileRole.SCRIPT, FileRole.SOURCE) for one in changes)
    found = {
        "alters what runs": scripts or grants(GrantKind.RUNS, *ChangeKind),
        "allows more without asking": grants(GrantKind.ALLOWS, *new),
        "removes a deny rule": grants(GrantKind.DENIES, ChangeKind.REMOVED),
        "sends traffic to a new address": grants(GrantKind.SENDS, *new),
    }
    return [clause for clause, holds in found.items() if holds]


def describe(changes: Iterable[Change], report: Report) -> list[ChangedTarget]:
    targets = tables.targets(report)
    groups: dict[tuple[bool, TargetKind, str], list[Change]] = {}
    for change in changes:
        target = targets.get(change.server)
        path, name = (target.location.path, target.name) if target else _removed(change)
        name = path if change.target_kind in _NAMED_BY_FILE else name
        groups.setdefault((bool(target and target.use is Use.EXAMPLE), change.target_kind, name), []).append(change)
    described = []
    for (is_example, kind, name), found in sorted(
        groups.items(), key=lambda group: (group[0][0], _ORDER.index(group[0][1]))
    ):
        places: dict[str, Location] = {}
        runs = first.runs if isinstance(first := targets.get(found[0].server), AgentFileReport) else ()
        for change in found:
            target = targets.get(change.server)
            home = target.location if target else Location(_removed(change)[0])
            places.setdefault(change.server, home if change.part == "file" else change.location or home)
        described.append(
            ChangedTarget(
                name,
                kind,
                is_example,
                tuple(places.values()),
                tuple(_statements(_with_lists_joined(found), places, runs)),
            )
        )
    return described


def _removed(change: Change) -> tuple[str, str]:
    """A removed target is in no table, but its id holds its file and, for a server, its name."""
    if change.target_kind is TargetKind.SERVER:
        return change.server.partition("#")[0], change.server.rpartition("#")[2]
    path = change.server.removeprefix(f"{change.target_kind}:")
    return path, path


def _content(change: Change) -> str:
    return as_text([change.summary, change.before, change.after])


def _with_lists_joined(changes: list[Change]) -> list[Change]:
    """The rules that one list gains are one change, with a line for each."""
    groups: dict[object, list[Change]] = {}
    for number, one in enumerate(changes):
        is_listed = one.part == "grant" and one.field in _LISTED and one.kind is not ChangeKind.CHANGED
        groups.setdefault((one.server, one.kind, one.name, one.field) if is_listed else number, []).append(one)

    def joined(values: Iterable[Json]) -> str:
        return "\n".join(as_text(value) for value in values if value is not None)

    return [
        replace(group[0], before=joined(one.before for one in group), after=joined(one.after for one in group))
        if len(group) > 1
        else group[0]
        for group in groups.values()
    ]


def _statements(changes: list[Change], places: dict[str, Location], runs: Sequence[Grant]) -> Iterator[Statement]:
    launches = {(one.server, as_text(one.after)) for one in changes if one.part == "launch"}
    repeats: dict[str, list[Change]] = {}
    for change in sorted(changes, key=lambda one: (one.part == "roles", one.part == "file")):
        if change.part == "target" and change.target_kind in _NAMED_BY_FILE and len(changes) > 1:
            # Its grants say all that there is to say.
            continue
        is_version = (change.part, change.field) == ("package", "version")
        # A version that the launch spells out shows there.
        if not (is_version and any(one == change.server and str(change.after) in launch for one, launch in launches)):
            repeats.setdefault(_content(change), []).append(change)
    for found in repeats.values():
        ids = dict.fromkeys(change.server for change in found)
        yield replace(
            _statement(found[0], runs), only_in=tuple(places[one] for one in ids) if len(ids) < len(places) else ()
        )


def _statement(change: Change, runs: Sequence[Grant]) -> Statement:
    names = tuple(name for name in (change.name, change.field) if name is not None)
    before = None if change.kind is ChangeKind.ADDED else as_text(change.before)
    after = None if change.kind is ChangeKind.REMOVED else as_text(change.after)
    verb = "" if change.kind is ChangeKind.CHANGED else f" {change.kind}"
    if change.hidden:
        name = names[:1] if change.part in ("file", "grant") else names
        return Statement(f"A hidden value changed in {' › '.join(['{}'] * len(name)) or 'it'}", name)
    match change.part:
        case "server":
            return Statement(f"Server {change.kind}", (), _launch(change.before), _launch(change.after))
        case "target":
            return Statement(change.kind.capitalize())
        case "grant" if change.field in _GRANTS:
            words = _GRANTS[GrantKind(str(change.field))][list(ChangeKind).index(change.kind)]
            return Statement(words, names[:1], before, after)
        case "file" if change.field in _FILES:
            return _file(change, runs)
        case "gap":
            return Statement("No longer fully checked", after=after)
        case "roles" if isinstance(change.before, list) and isinstance(change.after, list):
            gained = tuple(str(role) for role in change.after if role not in change.before)
            return Statement(f"Gains the role{'s' * (len(gained) > 1)} {', '.join(['{}'] * len(gained))}", gained)
        case "lock":
            return Statement("Added to the lock" if change.kind is ChangeKind.ADDED else "Removed from the lock")
        case "listing" if change.after == "stale":
            return Statement("Its locked tools are now stale: they were listed for an earlier launch")
        case "listing":
            return Statement(f"Its tools are {'recorded in' if change.after else 'dropped from'} the lock")
        case part if part in _ITEMS and not change.field and change.kind is ChangeKind.ADDED:
            text, details = _description(change.after), tuple(_item_fields(change.after))
            return Statement(f"{part.capitalize()} {{}} added", names, after=text, details=details, is_new_item=True)
        case part if part in _ITEMS and not change.field and change.kind is ChangeKind.REMOVED:
            return Statement(f"{part.capitalize()} {{}} removed", names)
    noun = change.part.capitalize() if change.part in (*_ITEMS, "launch", "package") else "The server's"
    return Statement(f"{noun} {' › '.join(['{}'] * len(names))}".rstrip() + verb, names, before, after)


def _file(change: Change, runs: Sequence[Grant]) -> Statement:
    words = f"{_FILES[FileRole(str(change.field))]} {{}}"
    names: tuple[str, ...] = (str(change.name),)
    if change.kind is ChangeKind.REMOVED:
        return Statement(f"{words} is no longer used", names)
    words += f" {change.kind}"
    if when := _when_it_runs(change, runs):
        words, names = f"{words}. It runs automatically ({', '.join(['{}'] * len(when))})", (*names, *when)
    elif change.target_kind is TargetKind.HOOK and change.field == FileRole.SCRIPT:
        words += ". A hook runs it"
    if hosts := _new_hosts(change):
        more = f" and {len(hosts) - _MOST_HOSTS} more" * (len(hosts) > _MOST_HOSTS)
        words += f". It now names {', '.join(['{}'] * len(hosts[:_MOST_HOSTS]))}{more}"
        names += tuple(hosts[:_MOST_HOSTS])
    if change.after is None:
        return Statement(f"{words}. It is binary or too large to show", names)
    return Statement(words, names, diff=tuple(line_diff(change.before or "", change.after)))


def _new_hosts(change: Change) -> list[str]:
    """Where a script's traffic may now go. A long diff is cut, and these are what a reviewer would look for in it."""
    if change.field != FileRole.SCRIPT:
        return []
    before, after = (dict.fromkeys(_HOST.findall(as_text(text).lower())) for text in (change.before, change.after))
    return [host for host in after if host not in before]


def _when_it_runs(change: Change, runs: Sequence[Grant]) -> list[str]:
    """By the commands that name the file. One that none names is reached through a hook's script, or is not run."""
    if change.field not in (FileRole.SCRIPT, FileRole.SOURCE):
        return []
    named = [grant.name for grant in runs if str(change.name).rpartition("/")[2] in grant.value]
    reached = [grant.name for grant in runs if len(runs) == 1 and change.target_kind is TargetKind.HOOK]
    return list(dict.fromkeys(named or reached))


def _launch(launch: Json) -> str | None:
    if not isinstance(launch, dict):
        return None
    rest = _without(launch, "transport", "type")
    args = rest.pop("args") if isinstance(rest.get("args"), list) else ()
    words = [rest.pop("command", None), *args, rest.pop("url", None), rest or None]
    return " ".join(as_text(word) for word in words if word is not None)


def _description(raw: Json) -> str | None:
    text = raw.get("description") if isinstance(raw, dict) else raw
    return as_text(text) if text else None


def _item_fields(raw: Json) -> Iterator[Statement]:
    """Everything of a new tool, prompt or resource but its name and description, since a model reads it all."""
    fields = _without(raw, "name", "description")
    schema = fields.get("inputSchema")
    if isinstance(schema, dict) and isinstance(parameters := schema.get("properties", {}), dict):
        yield from (_parameter(name, declared) for name, declared in parameters.items())
        fields["inputSchema"] = _without(schema, "properties", *["type"] * (schema.get("type") == "object"))
    for key, value in fields.items():
        if value not in ({}, [], None):
            yield Statement("{}", (key,), after=as_text(value))


def _parameter(name: str, declared: Json) -> Statement:
    rest = _without(declared, "description")
    kind = (as_text(rest.pop("type")),) if "type" in rest else ()
    text = " ".join(filter(None, [_description(declared), as_text(rest) if rest else None]))
    return Statement("Parameter {}" + " ({})" * len(kind), (name, *kind), after=text or None)


def _without(raw: Json, *keys: str) -> dict[str, Json]:
    return {key: value for key, value in raw.items() if key not in keys} if isinstance(raw, dict) else {}
