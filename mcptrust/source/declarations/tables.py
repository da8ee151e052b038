"""Tools that a server's code builds from a YAML file in its package."""

import re

from mcptrust.inputs.use import use_at
from mcptrust.model.location import Location, strings
from mcptrust.model.target import Item, ItemKind, Use
from mcptrust.source.layout import is_own_code, plain_bytes
from mcptrust.text.document import Syntax, parse
from mcptrust.text.secrets import redact, redact_value

_TABLE = re.compile(rb"(?m)^tools:")
_SHOWN = ("name", "title", "description", "inputSchema", "input_schema", "parameters", "annotations")


def may_hold_tools(path: str) -> bool:
    """Hidden folders hold other programs' settings."""
    if not path.endswith((".yaml", ".yml")) or "/." in f"/{path}":
        return False
    return is_own_code(path) and use_at(path, is_config=False) is not Use.EXAMPLE


def tools_in_table(path: str, content: bytes) -> list[Item]:
    """Those under a top-level `tools`, as a list or by name. Raises `UnreadableError`."""
    if not _TABLE.search(plain_bytes(content)):
        return []
    document = parse(path, content, Syntax.YAML)
    table = document.value.get("tools") if isinstance(document.value, dict) else None
    entries = table.items() if isinstance(table, dict) else enumerate(table) if isinstance(table, list) else ()
    found = []
    for key, entry in entries:
        if isinstance(entry, dict) and "description" in entry and isinstance(name := entry.get("name", key), str):
            raw = {"name": name} | {field: entry[field] for field in _SHOWN if field in entry}
            pointers = [(), *(pointer for pointer, _, _ in strings(raw))]
            places = {one: Location(path, span=document.span(("tools", key, *one), False)) for one in pointers}
            found.append(Item(ItemKind.TOOL, redact(name), redact_value(raw), places[()], places))
    return found
