"""The MCP Apps extension. A server lists user-interface metadata only to the clients that declare it."""

from collections.abc import Mapping

from mcptrust.model.location import Json

EXTENSION = "io.modelcontextprotocol/ui"
CAPABILITY = {"extensions": {EXTENSION: {"mimeTypes": ["text/html;profile=mcp-app"]}}}

_META_KEYS = ("ui", "ui/resourceUri")


def is_declared(capabilities: Json) -> bool:
    extensions = capabilities.get("extensions")
    return isinstance(extensions, dict) and EXTENSION in extensions


def is_used(listing: Mapping[str, Json]) -> bool:
    items = (item for value in listing.values() if isinstance(value, list) for item in value if isinstance(item, dict))
    return any(without_metadata(item) != item or str(item.get("uri")).startswith("ui://") for item in items)


def without_metadata(item: Json) -> Json:
    """An item as most servers list it to a client without the extension."""
    meta = item.get("_meta") if isinstance(item, dict) else None
    if not (isinstance(meta, dict) and meta.keys() & _META_KEYS):
        return item
    kept = {key: value for key, value in meta.items() if key not in _META_KEYS}
    return {key: value for key, value in item.items() if key != "_meta"} | ({"_meta": kept} if kept else {})
