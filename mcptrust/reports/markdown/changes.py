"""What merging a change approves, and its edits to the rules."""

import re
from collections.abc import Iterator, Mapping, Sequence

from mcptrust.model.levels import Role, Status
from mcptrust.model.location import Json
from mcptrust.model.report import Change, ChangeKind, Flow, Report, RuleEdit
from mcptrust.reports.markdown.inline import Page, code, some, spans
from mcptrust.reports.markdown.layout import Entry, Group, Line, folded, section
from mcptrust.reports.markdown.words import added, removed, word_diff
from mcptrust.text.escape import as_text, plural, shorten

_ITEMS = ("tool", "prompt", "resource", "template")
_MAX_OPEN_ITEMS = 8
_LABEL_LENGTH = 60
_TRIFECTAS = ("MTC-FLOW-001", "MTC-FLOW-002")
_LINKS = {
    "Untrusted input": (Role.UNTRUSTED_INPUT,),
    "Private data": (Role.SENSITIVE_SOURCE,),
    "A way out": (Role.EXTERNAL_SINK, Role.CODE_EXEC),
}


def changed_servers(changes: Sequence[Change], page: Page, names: Mapping[str, str]) -> list[Entry]:
    """One entry for each name, however many client files declare it."""
    by_name: dict[str, list[Change]] = {}
    for change in changes:
        by_name.setdefault(server_name(change.server, names), []).append(change)
    return [_server(name, found, page) for name, found in by_name.items()]


def server_name(server_id: str, names: Mapping[str, str]) -> str:
    """A removed server is in no report, but its id ends with its name."""
    return names.get(server_id) or server_id.rpartition("#")[2]


def _server(name: str, changes: Sequence[Change], page: Page) -> Group:
    files: dict[str, str] = {}
    repeats: dict[str, list[Change]] = {}
    launches = {one.server: as_text(one.after) for one in changes if one.part == "launch"}
    for change in sorted(changes, key=lambda one: one.part == "roles"):
        place = page.place(change.location) or code(change.server.partition("#")[0])
        files.setdefault(change.server, place)
        is_version = (change.part, change.field) == ("package", "version")
        # A version that the launch spells out shows there.
        if not (is_version and str(change.after) in launches.get(change.server, "")):
            repeats.setdefault(as_text([change.summary, change.before, change.after]), []).append(change)
    label = code(shorten(name, _LABEL_LENGTH))
    bullets: list[Entry] = []
    new_items: list[Entry] = []
    for found in repeats.values():
        first, servers = found[0], dict.fromkeys(one.server for one in found)
        only = [f"(in {some(files[server] for server in servers)})"] * (len(servers) < len(files))
        is_new_item = first.part in _ITEMS and first.kind is ChangeKind.ADDED and not first.field
        head, *pieces = _describe(first)
        lines = [Line([f"- {head}", *pieces, *only]), *(_item_fields(first.after) if is_new_item else ())]
        part = code(shorten(first.name, _LABEL_LENGTH)) if first.name else first.part
        (new_items if is_new_item else bullets).append(Group("", lines, "", f"{label} › {part}"))
    if len(new_items) > _MAX_OPEN_ITEMS:
        new_items = ["\n", folded(f"{len(new_items)} tools, prompts or resources added", new_items)]
    return Group(f"**{code(name)}** · {some(files.values())}\n\n", bullets + new_items, label=label)


def _describe(change: Change) -> list[str]:
    """The pieces of a line."""
    if change.part == "roles":
        gained = [f"**{role}**" for role in change.after if role not in change.before]
        return [f"Gains the role{'s' * (len(gained) > 1)} {', '.join(gained)}"]
    if change.part == "server":
        return _introduce(f"Server {change.kind}", _launch(change.after or change.before))
    if change.part == "lock":
        return ["Added to the lock" if change.kind is ChangeKind.ADDED else "Removed from the lock"]
    if change.part == "listing":
        if change.after == "stale":
            return ["Its locked tools are now **stale**: they were listed for an earlier launch"]
        return ["Its tools are recorded in the lock" if change.after else "Its tools are **dropped** from the lock"]
    noun = {"about": "Server's"}.get(change.part, change.part.capitalize())
    subject = f"{noun} {' › '.join(code(part) for part in (change.name, change.field) if part)}".rstrip()
    if change.kind is ChangeKind.CHANGED:
        return _introduce(subject, word_diff(change.before, change.after))
    if change.field:
        value = added(as_text(change.after)) if change.kind is ChangeKind.ADDED else removed(as_text(change.before))
        return _introduce(f"{subject} {change.kind}", value)
    return _introduce(f"{subject} {change.kind}", _description(change.after))


def _introduce(subject: str, pieces: Sequence[str]) -> list[str]:
    return [f"{subject}:", *pieces] if pieces else [subject]


def _launch(launch: Json) -> list[str]:
    rest = {key: value for key, value in (launch or {}).items() if key not in ("transport", "type")}
    args = rest.pop("args") if isinstance(rest.get("args"), list) else ()
    words = [rest.pop("command", None), *args, rest.pop("url", None)]
    line = " ".join(as_text(word) for word in words if word is not None)
    return (spans(line) if line else []) + ["with"] * bool(line and rest) + (spans(as_text(rest)) if rest else [])


def _description(raw: Json) -> list[str]:
    text = raw.get("description") if isinstance(raw, dict) else raw
    return spans(as_text(text)) if text else []


def _item_fields(raw: Json) -> Iterator[Line]:
    """Everything of a new tool, prompt or resource but its name and description, since a model reads it all."""
    fields = _without(raw, "name", "description")
    schema = fields.get("inputSchema")
    if isinstance(schema, dict) and isinstance(parameters := schema.get("properties", {}), dict):
        yield from (_parameter(name, declared) for name, declared in parameters.items())
        fields["inputSchema"] = _without(schema, "properties", *["type"] * (schema.get("type") == "object"))
    for key, value in fields.items():
        if value not in ({}, [], None):
            yield Line([f"  - {code(key)}:", *spans(as_text(value))])


def _parameter(name: str, declared: Json) -> Line:
    rest = _without(declared, "description")
    kind = f" ({code(as_text(rest.pop('type')))})" if "type" in rest else ""
    details = _description(declared) + (spans(as_text(rest)) if rest else [])
    return Line(_introduce(f"  - Parameter {code(name)}{kind}", details))


def _without(raw: Json, *keys: str) -> dict[str, Json]:
    return {key: value for key, value in raw.items() if key not in keys} if isinstance(raw, dict) else {}


def completed_trifectas(report: Report, names: Mapping[str, str]) -> Iterator[str]:
    graphs: dict[str, list[str]] = {}
    for flow in report.flows:
        if flow.rule in _TRIFECTAS and flow.status is Status.NEW:
            graphs.setdefault(_graph(flow, names), []).append(code(flow.context))
    for graph, contexts in graphs.items():
        yield (
            f"⚠️ **This change completes a trifecta** in {some(contexts)}: text that an outsider wrote can steer the "
            f"agent to read private data and send it out.\n\n```mermaid\n{graph}```\n\n"
        )


def _graph(flow: Flow, names: Mapping[str, str]) -> str:
    lines = ["flowchart LR"]
    for number, (title, roles) in enumerate(_LINKS.items()):
        by_server: dict[str, list[str]] = {}
        for end in flow.ends:
            if end.role in roles:
                by_server.setdefault(names.get(end.server, end.server) if end.server else "built-in", []).append(
                    end.tool
                )
        labels = [
            f"{_label(server)}/{_label(tools[0])}{f' +{len(set(tools)) - 1}' if len(set(tools)) > 1 else ''}"
            for server, tools in by_server.items()
        ]
        more = [f"and {plural(len(labels) - 3, 'more server')}"] * (len(labels) > 3)
        lines.append(f'  n{number}["{"<br>".join([f"<b>{title}</b>", *labels[:3], *more])}"]')
    return "\n".join([*lines, "  n0 --> n1 --> n2", ""])


def _label(text: str) -> str:
    """Mermaid has directives, links and HTML, and no one way to escape them."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", shorten(text, 40))


def rule_edits(edits: Sequence[RuleEdit]) -> Group:
    return section("Edits to the policy and waivers", [_edit(edit) for edit in edits], "\n")


def _edit(edit: RuleEdit) -> Line:
    if edit.key == "waiver":
        what = ["waives" if edit.after else "no longer waives", *_waiver(edit.after or edit.before)]
    else:
        before, after = ("unset" if value is None else value for value in (edit.before, edit.after))
        what = [f"changes {code(edit.key)}:", *word_diff(before, after)]
    return Line([f"- {'✅ Counts now' if edit.applied else '⏳ Does not count yet'}: {code(edit.path)}", *what])


def _waiver(terms: Mapping[str, str]) -> list[str]:
    bounds = [f"{key} {code(terms[key])}" for key in ("server", "path", "tool", "field", "fingerprint") if key in terms]
    reach = f"for {', '.join(bounds)}" if bounds else "**everywhere**"
    until = f" until {code(str(terms['expires']))}" if "expires" in terms else ""
    return [f"{code(terms['rule'])} {reach}{until}. Reason:", *spans(terms["reason"])]
