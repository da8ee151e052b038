"""Field-by-field differences between two states of a server. Order and line ends have no meaning."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest

from mcptrust.inputs.listing import item_name
from mcptrust.lock.entry import Entry, canonical
from mcptrust.model.location import Json, Location, Pointer, dotted
from mcptrust.model.report import Change, ChangeKind
from mcptrust.model.target import ItemKind

_ABSENT = object()
_LISTS = frozenset(ItemKind)
# In JSON Schema and in approval settings these lists are sets.
_UNORDERED = frozenset({"required", "enum", "type", "autoApprove", "alwaysAllow"})


@dataclass(frozen=True, slots=True)
class Difference:
    """A `Change` that is not yet tied to a server."""

    kind: ChangeKind
    part: str
    name: str | None = None
    pointer: Pointer = ()
    before: Json = None
    after: Json = None

    def change(self, server: str, location: Location | None) -> Change:
        field = dotted(self.pointer) or None
        return Change(server, self.kind, self.part, self.name, field, self.before, self.after, location)


def same_meaning(before: Json, after: Json) -> bool:
    return next(_fields(before, after, ()), None) is None


def item_changes(before: Json, after: Json, part: str = "tool", name: str | None = None) -> Iterator[Difference]:
    """How one tool, prompt or other value changed."""
    for pointer, old, new in _fields(before, after, ()):
        if old is _ABSENT:
            yield Difference(ChangeKind.ADDED, part, name, pointer, after=new)
        elif new is _ABSENT:
            yield Difference(ChangeKind.REMOVED, part, name, pointer, before=old)
        else:
            yield Difference(ChangeKind.CHANGED, part, name, pointer, old, new)


def launch_changes(before: Entry, after: Entry) -> Iterator[Difference]:
    yield from item_changes(dict(before.launch), dict(after.launch), "launch")
    yield from item_changes(dict(before.settings), dict(after.settings), "launch")


def listing_changes(before: Mapping[str, Json], after: Mapping[str, Json]) -> Iterator[Difference]:
    yield from item_changes(_about(before), _about(after), "about")
    for kind in ItemKind:
        old, new = _by_name(before.get(kind)), _by_name(after.get(kind))
        for name in sorted(old.keys() | new.keys()):
            for one, other in zip_longest(old.get(name, ()), new.get(name, ()), fillvalue=_ABSENT):
                yield from item_changes(one, other, kind.noun, name)


def _about(content: Mapping[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in content.items() if not (key in _LISTS and isinstance(value, list))}


def _by_name(items: Json) -> dict[str, list[Json]]:
    groups: dict[str, list[Json]] = {}
    for raw in items if isinstance(items, list) else ():
        groups.setdefault(item_name(raw), []).append(raw)
    return {name: sorted(group, key=canonical) if len(group) > 1 else group for name, group in groups.items()}


def _fields(before: Json, after: Json, at: Pointer) -> Iterator[tuple[Pointer, Json, Json]]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in sorted(before.keys() | after.keys()):
            yield from _fields(before.get(key, _ABSENT), after.get(key, _ABSENT), (*at, key))
    elif isinstance(before, list) and isinstance(after, list):
        if at and at[-1] in _UNORDERED and sorted(map(canonical, before)) == sorted(map(canonical, after)):
            return
        if len(before) == len(after):
            for index, (one, other) in enumerate(zip(before, after, strict=True)):
                yield from _fields(one, other, (*at, index))
        else:
            yield at, before, after
    elif isinstance(before, str) and isinstance(after, str):
        if before != after and before.replace("\r\n", "\n") != after.replace("\r\n", "\n"):
            yield at, before, after
    elif before != after or isinstance(before, bool) != isinstance(after, bool):
        yield at, before, after
