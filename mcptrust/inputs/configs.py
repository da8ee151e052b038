"""The servers that a client config declares."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from mcptrust.inputs.approvals import entry_approvals, off_switches
from mcptrust.inputs.clients import Client, ClientUse, Purpose, client, values_at
from mcptrust.inputs.fields import find_fields, folded, is_shadowed, transport_named
from mcptrust.inputs.prefilter import SERVER_KEYS, has_suggestive_name
from mcptrust.inputs.tool_lists import inline_listing
from mcptrust.model.location import Json, Location, Pointer, dotted, strings
from mcptrust.model.target import Target
from mcptrust.text.document import Document, Syntax, UnreadableError, parse, written_key
from mcptrust.text.escape import as_text
from mcptrust.text.secrets import redact
from mcptrust.text.variables import VARIABLE

_AMBIGUOUS_ROUTES = ("servers", "mcp/servers", "mcp", "extensions")
"""Other programs use these too, so an entry there must show that it is MCP."""
_SAMPLE_KEYS = frozenset({"example", "examples", "default", "properties"})
"""What a schema says of a config is not a config."""
_API_DESCRIPTIONS = ("openapi", "asyncapi")
"""A file with one of these keys has `servers` of another kind."""
_REPOSITORY_PAGE = r"https://(?:www\.)?github\.com/"
"""A directory of servers links to these."""
_BUILT_IN = ("builtin", "platform", "frontend", "inline_python")
_MAX_DOTS = 5
"""How many unquoted dots a server's name may have in TOML."""
_REMARKS = ("comment", "comments", "description", "note", "notes", "inputs")
_PROGRAM = r"[a-z./~$%{]|[A-Z]:[\\/]|\w+\.(?:exe|cmd|bat)"


@dataclass(frozen=True, slots=True)
class Table:
    """A map or list of server entries."""

    pointer: Pointer
    value: Json
    is_certain: bool
    """Whether a client reads servers here, so that an entry which makes no sense is a fault and not a stranger."""


def find_tables(document: Document, uses: Sequence[ClientUse], *, deep: bool = True) -> list[Table]:
    """In the order of their claim to a server's name. Without `deep`, only the usual places are looked at."""
    value = document.value
    routes = [route for use in uses for route in use.client.servers]
    is_config = any(use.purpose is Purpose.CONFIG for use in uses)
    tables = {
        pointer: Table(pointer, node, is_certain=True)
        for route in routes + (["mcpServers", "servers"] if is_config else [])
        for pointer, node in values_at(value, route)
    }
    for pointer, node in _keyed_tables(value, ()) if deep else ():
        entries = [entry for _, _, entry in _entries(node, pointer)]
        if servers := sum(map(_is_server, entries)):
            is_plain = len(pointer) == 1 and sum(isinstance(entry, str) for entry in entries) <= servers
            tables.setdefault(pointer, Table(pointer, node, is_certain=is_plain))
    is_api = not uses and isinstance(value, dict) and any(key in value for key in _API_DESCRIPTIONS)
    keys = set(map(folded, value)) if isinstance(value, dict) and not is_api else set()
    ambiguous = [
        found for route in _AMBIGUOUS_ROUTES if route.partition("/")[0] in keys for found in values_at(value, route)
    ]
    is_suggestive = is_config or has_suggestive_name(document.path)
    for pointer, node in ambiguous + ([((), value)] if is_suggestive else []):
        if pointer not in tables and _shows_mcp(node, pointer, tables, is_config, is_suggestive):
            tables[pointer] = Table(pointer, node, is_certain=False)
    return sorted(tables.values(), key=lambda table: is_shadowed(table.pointer))


def read_servers(document: Document, tables: Sequence[Table], owners: Sequence[Client]) -> Iterator[Target]:
    """`owners` are the clients that load the file, under any of its names. Ids are not yet unique."""
    path, owner = document.path, owners[0]
    claimed = {table.pointer[:length] for table in tables for length in range(1, len(table.pointer) + 1)}
    starts = {table.pointer for table in tables}
    for table in tables:
        group, switch = _group(table.pointer), _honoured_switch(table, owners)
        for name, pointer, entry in _entries(table.value, table.pointer):
            is_anothers = any(pointer[:length] in starts for length in range(len(table.pointer) + 1, len(pointer)))
            if pointer not in claimed and not is_anothers and _counts(name, entry, table):
                context = None if is_shadowed(pointer) else f"{path}#{group}" if group else path
                location = Location(path, tuple(redact(step) if isinstance(step, str) else step for step in pointer))
                name = redact(name)
                server_id = f"{path}#{group}/{name}" if group and pointer[0] == "projects" else f"{path}#{name}"
                yield from _targets(Target(server_id, name, location, owner.key, context), entry, owner, switch)
    for pointer, command in values_at(document.value, "mcp/serverCommand"):
        if isinstance(command, str) and command:
            target = Target(f"{path}#mcp", "mcp", Location(path, pointer), owner.key, path)
            yield from _targets(target, {"command": command}, owner)


def lone_server(document: Document, owner: Client, *, is_certain: bool) -> Iterator[Target]:
    """A config that is one entry, named by its file, as Continue allows."""
    path, fields = document.path, find_fields(document.value)
    # A URL alone may be a home page.
    has_way = "command" in fields or any(transport_named(field.value) for field in fields.get("type", ()))
    if _has_launch(document.value) if is_certain else has_way and _is_server(document.value):
        name = redact(PurePosixPath(path).stem)
        yield from _targets(Target(f"{path}#{name}", name, Location(path), owner.key, path), document.value, owner)


def embedded_servers(document: Document) -> Iterator[Target]:
    """Servers in JSON that a YAML string holds, as a workflow passes it to an agent."""
    for pointer, text, _ in strings(document.value):
        start = re.search(r'\{\s*+"mcpServers"', text)
        inner = _leading_json(document.path, text[start.start() :]) if start else None
        for target in read_servers(inner, find_tables(inner, ()), [client(None)]) if inner else ():
            location = Location(document.path, pointer + target.location.pointer)
            findings = tuple(replace(one, location=location) for one in target.findings)
            yield replace(target, location=location, findings=findings, context=f"{document.path}#{dotted(pointer)}")


def _honoured_switch(table: Table, owners: Sequence[Client]) -> str | None:
    """The key that keeps an entry of this table from starting, in every client that loads it."""
    holder = str(table.pointer[-1]) if table.pointer else ""
    switches = {owner.switch.get(holder) for owner in owners}
    return switches.pop() if len(switches) == 1 else None


def _targets(target: Target, entry: Json, owner: Client, switch: str | None = None) -> Iterator[Target]:
    # A scan of tool lists alone needs no launchers.
    from mcptrust.inputs.launch import launched, read_entry

    reading = read_entry(entry, owner.untyped)
    entry = reading.launch.entry
    if isinstance(entry, dict):
        switches = off_switches(entry)
        listing = inline_listing(entry, target.location)
        is_bare = not (reading.launch.command or reading.launch.url or reading.fault)
        notes = ["The entry has no command or URL; the client finds the server elsewhere."] if is_bare else []
        if switches and switch not in switches:
            notes.append(f'Its client is not known to honour "{switches[0]}", so it is judged as enabled.')
        target = replace(
            target,
            disabled=switch in switches,
            approvals=tuple(entry_approvals(entry, target.location)),
            listings=(listing,) if listing else (),
            notes=tuple(notes),
        )
    return launched(target, reading)


def _group(pointer: Pointer) -> str:
    """What sets a table's servers apart from the file's others, such as the project that they belong to."""
    steps = [step for step in pointer[:-1] if step not in ("mcp", "settings", "powers", "experimental")]
    if steps[:1] == ["projects"]:
        return redact(dotted(tuple(steps[1:])))
    return redact(dotted(tuple(steps))) if len(steps) > 1 and steps[0] != "customizations" else ""


def _keyed_tables(node: Json, pointer: Pointer) -> Iterator[tuple[Pointer, Json]]:
    members = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for step, child in members:
        if isinstance(child, dict | list):
            key = folded(step) if isinstance(step, str) else ""
            # An editor's settings put the extension's name in front, as in `amp.mcpServers`.
            if key.rpartition(".")[2] in SERVER_KEYS or key.endswith("mcp.servers"):
                yield (*pointer, step), child
            elif key not in _SAMPLE_KEYS:
                yield from _keyed_tables(child, (*pointer, step))


def _entries(table: Json, pointer: Pointer, prefix: str = "") -> Iterator[tuple[str, Pointer, Json]]:
    if isinstance(table, list):
        for index, item in enumerate(table):
            if _is_group(item):
                yield from _entries(item, (*pointer, index))
            elif isinstance(item, dict):
                name = next((item[key] for key in ("name", "id", "uses") if item.get(key)), f"server-{index + 1}")
                yield as_text(name), (*pointer, index), item
    elif isinstance(table, dict):
        for key, entry in table.items():
            if pointer and _is_group(entry):
                # TOML reads an unquoted dot in a server's name as a nested table.
                yield from _entries(entry, (*pointer, key), f"{prefix}{key}.")
            else:
                yield prefix + key, (*pointer, key), entry


def _is_group(node: Json, depth: int = _MAX_DOTS) -> bool:
    """Whether it is a map of entries, and not an entry."""
    if not depth or not isinstance(node, dict) or _has_launch(node):
        return False
    inner = (child for key, child in node.items() if folded(key) not in ("settings", "env", "headers", "oauth"))
    return any(_has_launch(child) or _is_group(child, depth - 1) for child in inner)


def _has_launch(entry: Json) -> bool:
    return not find_fields(entry).keys().isdisjoint(("command", "url"))


def _counts(name: str, entry: Json, table: Table) -> bool:
    if isinstance(entry, dict) and entry.get("type") in _BUILT_IN and not _has_launch(entry):
        return False
    if not table.is_certain:
        return _has_launch(entry)
    is_remark = written_key(name).startswith(("_", "$", "/", "#")) or folded(name) in _REMARKS
    return entry is not None and (_has_launch(entry) or not is_remark)


def _is_server(entry: Json) -> bool:
    """Whether it could start or reach a server. The labels of a settings form have the same keys, but cannot."""
    fields = find_fields(entry)
    urls = [field.value for field in fields.get("url", ()) if isinstance(field.value, str)]
    commands = [field.value for field in fields.get("command", ())]
    if commands and any(isinstance(field.value, list) for field in fields.get("args", ())):
        return any(isinstance(command, str | list) for command in commands)
    if any(urls) and any(commands) and not any(transport_named(field.value) for field in fields.get("type", ())):
        return False
    if any(_is_address(url) for url in urls):
        return True
    is_label = any(isinstance(field.value, str) for name in ("args", "env") for field in fields.get(name, ()))
    return any(not isinstance(one, str) or (not is_label and re.match(_PROGRAM, one)) for one in commands)


def _is_address(url: str) -> bool:
    return bool(re.match(r"\s*\w+://\S", url) or VARIABLE.match(url)) and not re.match(_REPOSITORY_PAGE, url)


def _shows_mcp(node: Json, pointer: Pointer, known: Collection[Pointer], is_config: bool, is_suggestive: bool) -> bool:
    for name, at, entry in _entries(node, pointer):
        if not isinstance(entry, dict) or at[: len(pointer) + 1] in known:
            continue
        if not (_has_launch(entry) if is_config else _is_server(entry)):
            continue
        types = [as_text(field.value).lower() for field in find_fields(entry).get("type", ())]
        if is_config or "stdio" in types:
            return True
        if pointer and (is_suggestive or folded(str(pointer[0])) == "mcp"):
            return True
        has_form = any(map(transport_named, types)) or "args" in entry
        if has_form and (is_suggestive or re.search("(?i)mcp|modelcontextprotocol|streamable", name + as_text(entry))):
            return True
    return False


def _leading_json(path: str, text: str) -> Document | None:
    """The JSON object that the text starts with."""
    depth = 0
    for mark in re.finditer(r'(?s)"(?:[^"\\]++|\\.?)*+"?|[{}]', text):
        depth += {"{": 1, "}": -1}.get(mark[0], 0)
        if not depth:
            try:
                return parse(path, text[: mark.end()].encode(errors="replace"), Syntax.JSON)
            except UnreadableError:
                break
    return None
