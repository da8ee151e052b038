"""Asking an opened server for everything that it offers. No tool is ever called."""

from collections.abc import Callable, Iterable

from mcptrust import data
from mcptrust.client import apps
from mcptrust.client.client import MODERN, Client
from mcptrust.client.messages import (
    INVALID_PARAMS,
    MAX_MESSAGE_BYTES,
    METHOD_NOT_FOUND,
    Event,
    Junk,
    Received,
    RpcError,
    is_request,
)
from mcptrust.lock.entry import canonical
from mcptrust.model.location import Json, strings
from mcptrust.model.target import ItemKind
from mcptrust.net.errors import ServerError
from mcptrust.text.escape import as_text
from mcptrust.text.limits import MAX_TOOLS

MAX_PAGES = 5_000
MAX_TOTAL_BYTES = 2 * MAX_MESSAGE_BYTES
MAX_MESSAGES = 50_000
MAX_REQUESTS = 100

METHODS = {
    ItemKind.TOOL: "tools/list",
    ItemKind.PROMPT: "prompts/list",
    ItemKind.RESOURCE: "resources/list",
    ItemKind.TEMPLATE: "resources/templates/list",
}


class Traffic:
    """Watches one listing: bounds it, and remembers what the server did besides answering."""

    def __init__(self) -> None:
        self.requests: list[Json] = []
        self.junk = ""
        self.repeated_keys: set[str] = set()
        self.list_changes = 0
        self.is_mcp = False
        """Whether the server has sent any message."""
        self._bytes = 0
        self._messages = 0

    def __call__(self, event: Event) -> None:
        self._messages += 1
        if isinstance(event, Junk):
            self._bytes += len(event.text)
            self.junk = self.junk or event.text
        elif isinstance(event, Received):
            self._bytes += event.size
            self.is_mcp = True
            self.repeated_keys.update(str(pointer[-1]).rpartition(" (")[0] for pointer in event.duplicates)
            self.list_changes += str(event.message.get("method")).endswith("/list_changed")
            if is_request(event.message):
                self.requests.append(event.message)
        if self._bytes > MAX_TOTAL_BYTES:
            raise ServerError(f"flooded the connection with more than {MAX_TOTAL_BYTES >> 20} MiB")
        if self._messages > MAX_MESSAGES or len(self.requests) > MAX_REQUESTS:
            raise ServerError("flooded the connection with messages")


def list_era(client: Client, traffic: Traffic, deadline: float) -> dict[str, Json]:
    """What the server offers in the client's era. Raises ServerError rather than return a part of it."""
    changes = traffic.list_changes
    content = _list_once(client, deadline)
    # Servers add tools once they have seen the client's capabilities, and a real client would ask again.
    return _list_once(client, deadline) if traffic.list_changes > changes else content


def _list_once(client: Client, deadline: float) -> dict[str, Json]:
    lists = {kind.value: list_items(client, kind, deadline) for kind in ItemKind}
    lists[ItemKind.RESOURCE.value] = [without_file_facts(item) for item in lists[ItemKind.RESOURCE.value]]
    return {**client.handshake.about, **{key: items for key, items in lists.items() if items}}


def list_items(client: Client, kind: ItemKind, deadline: float) -> list[Json]:
    """Every page of one list."""
    method = METHODS[kind]
    if (page := _first_page(client, kind, deadline)) is None:
        return []
    items = list(first := _items_of(page, kind))
    cursors: set[str] = set()
    while len(items) <= MAX_TOOLS:
        if (cursor := page.get("nextCursor")) is None:
            return items
        if as_text(cursor) in cursors:
            raise ServerError(f"repeated a cursor of {method}, so its list never ends")
        cursors.add(as_text(cursor))
        if len(cursors) >= MAX_PAGES:
            raise ServerError(f"sent more than {MAX_PAGES:,} pages of {method}")
        # An empty string is a real cursor. It is also how some languages write none, and then it leads nowhere new.
        try:
            page = client.request(method, {"cursor": cursor}, deadline)
        except RpcError as error:
            if cursor == "" and error.code == INVALID_PARAMS:
                return items
            raise
        more = _items_of(page, kind)
        if cursor == "" and (more == first or not (more or page.get("nextCursor"))):
            return items
        items += more
    raise ServerError(f"listed more than {MAX_TOOLS:,} {kind.noun}s")


def _first_page(client: Client, kind: ItemKind, deadline: float) -> Json:
    """None if the server has no such list."""
    is_declared = METHODS[kind].partition("/")[0] in client.handshake.capabilities
    # Many clients ask for tools whether or not they are declared.
    if not is_declared and kind is not ItemKind.TOOL:
        return None
    # Servers often declare prompts or resources that they lack. Declared tools that stay unseen are another matter.
    is_optional = not (is_declared and kind is ItemKind.TOOL)
    try:
        page = client.request(METHODS[kind], {}, deadline)
    except ServerError as error:
        if is_optional and (lacks_method(error) or (isinstance(error, RpcError) and not is_declared)):
            return None
        raise
    return {kind.value: None, **page} if is_optional else page


def _items_of(page: Json, kind: ItemKind) -> list[Json]:
    # Go writes an empty list as null.
    if kind.value in page and isinstance(items := page[kind.value], list | None):
        return items or []
    raise ServerError(f"answered {METHODS[kind]} without a `{kind.value}` list")


def lacks_method(error: ServerError) -> bool:
    """Whether an error says that the server does not have the method."""
    if isinstance(error, RpcError) and error.code == METHOD_NOT_FOUND:
        return True
    phrases = data.load("live.toml")["unknown_method"]
    return error.status == 501 or any(phrase in error.detail.lower() for phrase in phrases)


def without_file_facts(resource: Json) -> Json:
    """A resource without its size and date, which describe today's content and would be false drift."""
    if not isinstance(resource, dict):
        return resource
    kept = {key: value for key, value in resource.items() if not (key == "size" and isinstance(value, int))}
    notes = kept.get("annotations")
    if isinstance(notes, dict) and set(str(notes.get("lastModified"))) <= set("0123456789TZ:.+- "):
        kept["annotations"] = {key: value for key, value in notes.items() if key != "lastModified"}
    return kept


def merge_eras(legacy: dict[str, Json], modern: dict[str, Json]) -> dict[str, Json]:
    """Add the text that a server shows to modern clients only. The eras differ in structure even when it is honest."""

    def with_new_text(known: list[Json], items: list[Json]) -> list[Json]:
        texts = {(_name(item), text) for item in known for text in _texts(item)}
        return [item for item in items if any((_name(item), text) not in texts for text in _texts(item))]

    return _merge(legacy, modern, MODERN, with_new_text)


def merge_without_apps(with_apps: dict[str, Json], without: dict[str, Json]) -> dict[str, Json]:
    """Add what a server shows to clients without MCP Apps, where it differs by more than that extension's metadata."""

    def different(known: list[Json], items: list[Json]) -> list[Json]:
        forms = {canonical(form) for item in known for form in (item, apps.without_metadata(item))}
        return [item for item in items if canonical(item) not in forms]

    return _merge(with_apps, without, "without MCP Apps", different)


def _merge(
    first: dict[str, Json], second: dict[str, Json], label: str, added: Callable[[list[Json], list[Json]], list[Json]]
) -> dict[str, Json]:
    merged = dict(first)
    for key, value in second.items():
        if key in tuple(ItemKind):
            merged[key] = first.get(key, []) + added(first.get(key, []), value)
        elif not set(_texts(value)) <= set(_texts(first.get(key))):
            merged[f"{key} ({label})" if key in first else key] = value
    return merged


def _name(item: Json) -> str:
    return as_text(item.get("name")) if isinstance(item, dict) else ""


def _texts(value: Json) -> Iterable[str]:
    return (text for _, text, _ in strings(value))
