"""Raw lists of tools, prompts and resources, from wherever they came, as a `Listing`."""

from mcptrust.model.levels import Coverage
from mcptrust.model.location import Json, Location
from mcptrust.model.target import Item, ItemKind, Listing
from mcptrust.text.document import written_key
from mcptrust.text.secrets import redact_value

# These describe one response, not the server.
_TRANSIENT = frozenset({"nextCursor", "resultType", "ttlMs", "cacheScope"})
_ORDER: dict[str, int] = {kind: index for index, kind in enumerate(ItemKind)}


def build_listing(kind: Coverage, content: dict[str, Json], location: Location = Location()) -> Listing:
    """Redact and split `{"instructions": ..., "tools": [...], "prompts": [...], ...}`. No field is dropped."""
    about = {key: value for key, value in redact_value(content).items() if key not in _TRANSIENT and value is not None}
    items: list[Item] = []
    for item_kind, key in sorted(_lists(about), key=lambda pair: _ORDER[pair[0]]):
        items += [Item(item_kind, item_name(raw), raw, location.at(key, i)) for i, raw in enumerate(about.pop(key))]
    return Listing(kind, tuple(items), Item(ItemKind.TOOL, "", about, location) if about else None)


def listing_content(listing: Listing) -> dict[str, Json]:
    """The inverse of `build_listing`."""
    content: dict[str, Json] = dict(listing.about.raw) if listing.about else {}
    lists: dict[str, list[Json]] = {}
    for item in listing.items:
        lists.setdefault(item.kind.value, []).append(item.raw)
    return content | lists


def _lists(content: dict[str, Json]) -> list[tuple[ItemKind, str]]:
    """The keys that hold items, shadowed ones included."""
    keys = (key for key, value in content.items() if isinstance(value, list))
    return [(ItemKind(written_key(key)), key) for key in keys if written_key(key) in _ORDER]


def item_name(raw: Json) -> str:
    """What a tool, prompt or resource is known by; empty if it has no name."""
    for key in ("name", "uri", "uriTemplate") if isinstance(raw, dict) else ():
        if isinstance(name := raw.get(key), str):
            return name
    return ""
