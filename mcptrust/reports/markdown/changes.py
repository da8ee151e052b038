"""What merging a change approves, and its edits to the rules."""

import re
from collections.abc import Iterator, Mapping, Sequence

from mcptrust.model.levels import Role, Status
from mcptrust.model.location import Json
from mcptrust.model.report import Change, ChangeKind, Flow, Report, RuleEdit
from mcptrust.reports.markdown.inline import Page, code, some
from mcptrust.reports.markdown.layout import Entry, Group, folded
from mcptrust.reports.markdown.words import added, removed, word_diff
from mcptrust.text.escape import as_text, plural, shorten

_ITEMS = ("tool", "prompt", "resource", "template")
_MAX_OPEN_ITEMS = 8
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
    rows: dict[str, list[Change]] = {}
    launches = {one.server: as_text(one.after) for one in changes if one.part == "launch"}
    for change in sorted(changes, key=lambda one: one.part == "roles"):
        place = page.place(change.location) or code(change.server.partition("#")[0])
        files.setdefault(change.server, place)
        # A version that the launch spells out shows there.
        if (change.part, change.field) != ("package", "version") or str(change.after) not in launches.get(
            change.server, ""
        ):
            rows.setdefault(_describe(change), []).append(change)
    bullets: list[Entry] = []
    new_items: list[Entry] = []
    for text, found in rows.items():
        servers = dict.fromkeys(one.server for one in found)
        only = f" (in {some(files[server] for server in servers)})" if len(servers) < len(files) else ""
        first = found[0]
        is_new_item = first.part in _ITEMS and first.kind is ChangeKind.ADDED and not first.field
        (new_items if is_new_item else bullets).append(f"- {text}{only}\n")
    if len(new_items) > _MAX_OPEN_ITEMS:
        new_items = ["\n", folded(f"{len(new_items)} tools, prompts or resources added", new_items)]
    return Group(f"**{code(name)}** · {some(files.values())}\n\n", bullets + new_items)


def _describe(change: Change) -> str:
    if change.part == "roles":
        gained = [f"**{role}**" for role in change.after if role not in change.before]
        return f"Gains the role{'s' * (len(gained) > 1)} {', '.join(gained)}"
    if change.part == "server":
        launch = _launch(change.after or change.before)
        return f"Server {change.kind}{': ' + launch if launch else ''}"
    if change.part == "lock":
        return "Added to the lock" if change.kind is ChangeKind.ADDED else "Removed from the lock"
    if change.part == "listing":
        if change.after == "stale":
            return "Its locked tools are now **stale**: they were listed for an earlier launch"
        return "Its tools are recorded in the lock" if change.after else "Its tools are **dropped** from the lock"
    noun = {"about": "Server's"}.get(change.part, change.part.capitalize())
    subject = f"{noun} {' › '.join(code(part, 100) for part in (change.name, change.field) if part)}".rstrip()
    if change.kind is ChangeKind.CHANGED:
        return f"{subject}: {word_diff(change.before, change.after)}"
    if change.field:
        value = added(as_text(change.after)) if change.kind is ChangeKind.ADDED else removed(as_text(change.before))
        return f"{subject} {change.kind}: {value}"
    return f"{subject} {change.kind}{_item(change.after)}"


def _launch(launch: Json) -> str:
    rest = {key: value for key, value in (launch or {}).items() if key not in ("transport", "type")}
    args = rest.pop("args") if isinstance(rest.get("args"), list) else ()
    words = [rest.pop("command", None), *args, rest.pop("url", None)]
    line = " ".join(as_text(word) for word in words if word is not None)
    return " with ".join(code(text, 600) for text in (line, as_text(rest) if rest else "") if text)


def _item(raw: Json) -> str:
    if not isinstance(raw, dict):
        return ""
    schema = raw.get("inputSchema")
    parameters = schema.get("properties") if isinstance(schema, dict) else None
    takes = (
        f" (takes {some(code(name, 60) for name in parameters)})" if isinstance(parameters, dict) and parameters else ""
    )
    return takes + (f": {code(as_text(raw['description']), 600)}" if raw.get("description") else "")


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
    return Group("### Edits to the policy and waivers\n\n", [_edit(edit) for edit in edits])


def _edit(edit: RuleEdit) -> str:
    if edit.key == "waiver":
        what = f"{'waives' if edit.after else 'no longer waives'} {_waiver(edit.after or edit.before)}"
    else:
        before, after = ("unset" if value is None else value for value in (edit.before, edit.after))
        what = f"changes {code(edit.key)}: {word_diff(before, after)}"
    return f"- {'✅ Counts now' if edit.applied else '⏳ Does not count yet'}: {code(edit.path)} {what}\n"


def _waiver(terms: Mapping[str, str]) -> str:
    bounds = [f"{key} {code(terms[key])}" for key in ("server", "path", "tool", "field", "fingerprint") if key in terms]
    reach = f"for {', '.join(bounds)}" if bounds else "**everywhere**"
    until = f" until {code(str(terms['expires']))}" if "expires" in terms else ""
    return f"{code(terms['rule'])} {reach}{until}. Reason: {code(terms['reason'], 300)}"
