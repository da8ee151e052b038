"""Saved lists of tools, prompts and resources: bare, in JSON-RPC envelopes, or in a model vendor's dialect."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from mcptrust.catalogue import UNREADABLE, finding
from mcptrust.inputs.listing import build_listing
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Coverage
from mcptrust.model.location import Json, Location, Pointer
from mcptrust.model.target import Item, ItemKind, Listing
from mcptrust.text.document import UnreadableError, written_key
from mcptrust.text.limits import MAX_TOOLS
from mcptrust.text.readers.tree import distinct_keys
from mcptrust.text.secrets import redact_entry

_SCHEMA_KEYS = ("inputSchema", "input_schema")
_TOOL_KEYS = frozenset(
    {"name", "title", "description", "parameters", "arguments", "outputSchema", "annotations", "icons", "_meta"}
)
_CONVERSATION_KEYS = ("messages", "system", "input")
"""In a saved request to a model, these are its user's words and not a server's."""
_LAUNCH_KEYS = ("command", "args", "env", "url", "headers")
"""A saved list may say how its server was reached. There, a key or an option gives a secret away too."""
_MAX_NESTING = 4
"""How far below the top of a file a server's list is looked for."""


class Part(NamedTuple):
    """An object that holds lists, or a bare list of tools."""

    pointer: Pointer
    value: Json


def find_lists(value: Json, *, lenient: bool) -> list[list[Part]]:
    """The parts of each server's listing. `lenient` is for a value that is said to be one."""
    if _are_tools(value, is_sure=lenient) or _holds_lists(value, lenient):
        return [[Part((), value), *_results(value, ())]]
    messages = enumerate(value) if isinstance(value, list) else ()
    results = [*_results(value, ()), *(part for index, message in messages for part in _results(message, (index,)))]
    if any(_holds_lists(part.value, lenient=True) for part in results):
        return [results]
    if _has_schema(value) and (lenient or "description" in value):
        return [[Part((), value)]]
    return [[part] for part in _nested(value, ())]


def read_listing(parts: Sequence[Part], path: str) -> tuple[Listing, tuple[Finding, ...]]:
    """Raises `UnreadableError` past the limit on tools."""
    lists = [one for part in parts for one in (part.value.values() if isinstance(part.value, dict) else [part.value])]
    if sum(len(one) for one in lists if isinstance(one, list)) > MAX_TOOLS:
        raise UnreadableError(f"it lists more than {MAX_TOOLS:,} tools, prompts and resources", path)
    listings = [_listing(part.value, Location(path, part.pointer)) for part in parts]
    items = tuple(item for listing in listings for item in listing.items)
    shows_tools = bool(items) or any(isinstance(part.value, list) or "tools" in part.value for part in parts)
    kind = Coverage.MANIFEST if shows_tools else Coverage.LAUNCH_ONLY
    about = _merged([listing.about for listing in listings if listing.about])
    return Listing(kind, items, about), tuple(_unfinished(parts, path, items))


def inline_listing(entry: dict[str, Json], location: Location) -> Listing | None:
    """What a config entry itself tells the model: LibreChat's instructions, or whole tool definitions."""
    content = {key: text for key in ("instructions", "serverInstructions") if isinstance(text := entry.get(key), str)}
    if _are_tools(entry.get("tools"), is_sure=True):
        return build_listing(Coverage.MANIFEST, content | {"tools": entry["tools"]}, location)
    return build_listing(Coverage.LAUNCH_ONLY, content, location) if content else None


def _has_schema(tool: Json) -> bool:
    return isinstance(tool, dict) and "name" in tool and any(isinstance(tool.get(key), dict) for key in _SCHEMA_KEYS)


def _is_tool(tool: Json) -> bool:
    """Whether it shows by itself that it is a tool."""
    if not isinstance(tool, dict):
        return False
    if tool.get("type") == "function":
        function = tool.get("function", tool)
        return (
            isinstance(function, dict)
            and "name" in function
            and not {"parameters", "description"}.isdisjoint(function)
            and "inputs" not in function
            and not isinstance(function.get("parameters"), list)
        )
    arguments = tool.get("arguments")
    is_dockers = isinstance(arguments, list) and any(isinstance(one, dict) and "desc" in one for one in arguments)
    return _has_schema(tool) or (is_dockers and "name" in tool)


def _are_tools(tools: Json, *, is_sure: bool = False, is_keyed: bool = False) -> bool:
    """A name and a description make a tool only under the key `tools`, and with no key that tools do not have."""
    if not isinstance(tools, list):
        return False
    if any(map(_is_tool, tools)):
        return True
    described = (tool for tool in tools if isinstance(tool, dict) and "name" in tool and "description" in tool)
    return any((is_sure and is_keyed) or ((is_sure or is_keyed) and tool.keys() <= _TOOL_KEYS) for tool in described)


def _holds_lists(value: Json, lenient: bool) -> bool:
    for key, items in value.items() if isinstance(value, dict) else ():
        kind = written_key(key)
        if kind == "tools" and isinstance(items, dict):
            items = [{"name": name} | tool for name, tool in items.items() if isinstance(tool, dict)]
            if any(map(_has_schema, items)):
                return True
        elif kind == "tools" and ((lenient and items == []) or _are_tools(items, is_sure=lenient, is_keyed=True)):
            return True
        elif kind in ("prompts", "resources", "resourceTemplates") and isinstance(items, list):
            named = [item for item in items if isinstance(item, dict) and "name" in item]
            mark = {"prompts": "arguments", "resources": "mimeType", "resourceTemplates": "uriTemplate"}[kind]
            is_beside_tools = value.get("tools") == []
            if any(lenient or is_beside_tools or (mark in item and "description" in item) for item in named):
                return True
    return (
        isinstance(value, dict)
        and value.get("tools") == []
        and ("instructions" in value or "serverInfo" in value)
        and "model" not in value
    )


def _results(message: Json, pointer: Pointer) -> list[Part]:
    members = message.items() if isinstance(message, dict) else ()
    results = [
        Part((*pointer, key), one) for key, one in members if written_key(key) == "result" and isinstance(one, dict)
    ]
    return [part for part in results if "jsonrpc" in message or _holds_lists(part.value, lenient=False)]


def _nested(node: Json, pointer: Pointer) -> Iterator[Part]:
    members = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for step, child in members if len(pointer) < _MAX_NESTING else ():
        tools = child.get("tools") if isinstance(child, dict) else None
        if isinstance(tools, list) and any(_has_schema(tool) and "inputSchema" in tool for tool in tools):
            yield Part((*pointer, step), child)
        elif isinstance(child, dict | list):
            yield from _nested(child, (*pointer, step))


def _listing(value: Json, location: Location) -> Listing:
    is_single = _has_schema(value) and "tools" not in value
    content = {"tools": [value]} if is_single else {"tools": value} if isinstance(value, list) else dict(value)
    names = None
    if isinstance(tools := content.get("tools"), dict) and all(isinstance(tool, dict) for tool in tools.values()):
        names, content["tools"] = list(tools), [{"name": name} | tool for name, tool in tools.items()]
    for key in _CONVERSATION_KEYS if "model" in content or "messages" in content else ():
        content.pop(key, None)
    if launch := {key: content[key] for key in content if written_key(key) in _LAUNCH_KEYS}:
        content |= dict(zip(launch, redact_entry(launch).values(), strict=True))
    listing = build_listing(Coverage.MANIFEST, content, location)

    if not (is_single or names or isinstance(value, list)) and all(item.name for item in listing.items):
        return listing

    def placed(item: Item) -> Item:
        key, index = item.location.pointer[-2:]
        if is_single or isinstance(value, list):
            item = replace(item, location=location if is_single else location.at(index))
        elif names and key == "tools":
            item = replace(item, location=location.at(key, names[int(index)]))
        return _unwrapped(item)

    return replace(listing, items=tuple(map(placed, listing.items)))


def _unwrapped(item: Item) -> Item:
    """OpenAI keeps a tool's fields under `function`. Whatever stands beside that is kept too."""
    function = item.raw.get("function") if isinstance(item.raw, dict) else None
    if not isinstance(function, dict) or item.name:
        return item
    beside = {
        key: value for key, value in item.raw.items() if (key, value) != ("type", "function") and key != "function"
    }
    raw = dict(zip(distinct_keys([*beside, *function]), [*beside.values(), *function.values()], strict=True))
    name = function.get("name")
    return Item(item.kind, name if isinstance(name, str) else "", raw, item.location.at("function"))


def _merged(abouts: Sequence[Item]) -> Item | None:
    if len(abouts) < 2:
        return next(iter(abouts), None)
    fields = [(key, value, about.location.at(key)) for about in abouts for key, value in about.raw.items()]
    keys = distinct_keys([key for key, _, _ in fields])
    raw = {key: value for key, (_, value, _) in zip(keys, fields, strict=True)}
    places: dict[Pointer, Location] = {(key,): place for key, (_, _, place) in zip(keys, fields, strict=True)}
    return replace(abouts[0], raw=raw, places=places)


def _unfinished(parts: Sequence[Part], path: str, items: Sequence[Item]) -> Iterator[Finding]:
    for kind in ItemKind:
        pages = [part for part in parts if isinstance(part.value, dict) and kind in part.value]
        if pages and pages[-1].value.get("nextCursor") not in (None, ""):
            message = f"The list is incomplete: nextCursor says that the server has more {kind.noun}s."
            basis = "\n".join(f"{item.name} {item.description}" for item in items)
            yield finding(UNREADABLE, message, Location(path, (*pages[-1].pointer, "nextCursor")), basis=basis)
            return
