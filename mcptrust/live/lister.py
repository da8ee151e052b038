"""Asking an opened server for everything that it offers. No tool is ever called."""

import time
from collections.abc import Iterable

from mcptrust.live.client import METHOD_NOT_FOUND, MODERN, Client
from mcptrust.live.messages import MAX_MESSAGE_BYTES, Event, Junk, LiveError, Received, RpcError, is_request
from mcptrust.model.location import Json, strings
from mcptrust.model.surface import ItemKind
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
_SECOND_ERA_SECONDS = 2.0
"""How long a legacy server, which may ignore the question, gets to say that it is modern too."""


class Traffic:
    """Watches one listing: bounds it, and remembers what the server did beside answering."""

    def __init__(self) -> None:
        self.requests: list[Json] = []
        self.junk = ""
        self.repeated_keys: set[str] = set()
        self.list_changes = 0
        self._bytes = 0
        self._messages = 0

    def __call__(self, event: Event) -> None:
        self._messages += 1
        if isinstance(event, Junk):
            self._bytes += len(event.text)
            self.junk = self.junk or event.text
        elif isinstance(event, Received):
            self._bytes += event.size
            self.repeated_keys.update(str(pointer[-1]).rpartition(" (")[0] for pointer in event.duplicates)
            self.list_changes += str(event.message.get("method")).endswith("/list_changed")
            if is_request(event.message):
                self.requests.append(event.message)
        if self._bytes > MAX_TOTAL_BYTES:
            raise LiveError(f"flooded the connection with more than {MAX_TOTAL_BYTES >> 20} MiB")
        if self._messages > MAX_MESSAGES or len(self.requests) > MAX_REQUESTS:
            raise LiveError("flooded the connection with messages")


def list_everything(client: Client, traffic: Traffic, deadline: float) -> dict[str, Json]:
    """The content of a listing. Raises LiveError rather than return a part of it."""
    changes = traffic.list_changes
    content = _list_era(client, deadline)
    # Servers add tools once they have seen the client's capabilities, and a real client would ask again.
    if traffic.list_changes > changes:
        content = _list_era(client, deadline)
    if client.greeting.modern:
        return content
    try:
        client.discover(min(deadline, time.monotonic() + _SECOND_ERA_SECONDS))
    except LiveError:
        return content
    try:
        return _merge_eras(content, _list_era(client, deadline))
    except RpcError:
        # A server may hold a connection to the era that it began in.
        return content


def _list_era(client: Client, deadline: float) -> dict[str, Json]:
    lists = {kind.value: list_items(client, kind, deadline) for kind in ItemKind}
    lists[ItemKind.RESOURCE.value] = [without_file_facts(item) for item in lists[ItemKind.RESOURCE.value]]
    return {**client.greeting.about, **{key: items for key, items in lists.items() if items}}


def list_items(client: Client, kind: ItemKind, deadline: float) -> list[Json]:
    """Every page of one list."""
    method = METHODS[kind]
    declared = method.partition("/")[0] in client.greeting.capabilities
    # Many clients ask for tools whether or not they are declared.
    if not declared and kind is not ItemKind.TOOL:
        return []
    items: list[Json] = []
    cursors: set[str] = set()
    params: dict[str, Json] = {}
    for _ in range(MAX_PAGES):
        try:
            page = client.request(method, params, deadline)
        except RpcError as error:
            if not params and (error.code == METHOD_NOT_FOUND or not declared):
                return []
            raise
        if not isinstance(page.get(kind.value), list):
            raise LiveError(f"answered {method} without a `{kind.value}` list")
        items += page[kind.value]
        if len(items) > MAX_TOOLS:
            raise LiveError(f"listed more than {MAX_TOOLS:,} {kind.noun}s")
        # An empty string is a real cursor.
        if (cursor := page.get("nextCursor")) is None:
            return items
        if as_text(cursor) in cursors:
            raise LiveError(f"repeated a cursor of {method}, so its list never ends")
        cursors.add(as_text(cursor))
        params = {"cursor": cursor}
    raise LiveError(f"sent more than {MAX_PAGES:,} pages of {method}")


def without_file_facts(resource: Json) -> Json:
    """A resource without its size and date, which describe today's content and would be false drift."""
    if not isinstance(resource, dict):
        return resource
    kept = {key: value for key, value in resource.items() if not (key == "size" and isinstance(value, int))}
    notes = kept.get("annotations")
    if isinstance(notes, dict) and set(str(notes.get("lastModified"))) <= set("0123456789TZ:.+- "):
        kept["annotations"] = {key: value for key, value in notes.items() if key != "lastModified"}
    return kept


def _merge_eras(legacy: dict[str, Json], modern: dict[str, Json]) -> dict[str, Json]:
    """Add the text that a server shows to modern clients only. The eras differ in structure even when it is honest."""
    merged = dict(legacy)
    for key, value in modern.items():
        if key in tuple(ItemKind):
            known = {(_name(item), text) for item in legacy.get(key, []) for text in _texts(item)}
            extra = [item for item in value if any((_name(item), text) not in known for text in _texts(item))]
            merged[key] = legacy.get(key, []) + extra
        elif not set(_texts(value)) <= set(_texts(legacy.get(key))):
            merged[f"{key} ({MODERN})" if key in legacy else key] = value
    return merged


def _name(item: Json) -> str:
    return as_text(item.get("name")) if isinstance(item, dict) else ""


def _texts(value: Json) -> Iterable[str]:
    return (text for _, text, _ in strings(value))
