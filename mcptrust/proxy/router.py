"""The one list of each kind that the client sees, and the way from a name in it back to its server."""

import re
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from mcptrust.model.location import Json
from mcptrust.model.target import ItemKind
from mcptrust.policy.globs import name_matches
from mcptrust.proxy.listing_checks import KEY_FIELD, ListedItem
from mcptrust.proxy.upstream import Upstream

_MAX_REMEMBERED = 4096
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Route:
    upstream: Upstream
    key: str
    """The name or URI as the server knows it."""
    item: ListedItem | None = None
    """None for a URI that no listing covers."""


class Recent(Generic[T]):
    """A map that forgets its oldest keys."""

    def __init__(self) -> None:
        self._values: OrderedDict[str, T] = OrderedDict()

    def get(self, key: str) -> T | None:
        return self._values.get(key)

    def put(self, key: str, value: T) -> None:
        self._values[key] = value
        if len(self._values) > _MAX_REMEMBERED:
            self._values.popitem(last=False)


class Router:
    def __init__(self, enforcing: bool) -> None:
        self.links: Recent[Upstream] = Recent()
        """Who gave the client each link to a resource."""
        self._enforcing = enforcing
        self._upstreams: Sequence[Upstream] = ()
        self._routes: dict[ItemKind, dict[str, Route]] = {kind: {} for kind in ItemKind}
        self._lists: dict[ItemKind, list[Json]] = {kind: [] for kind in ItemKind}

    def rebuild(self, upstreams: Sequence[Upstream]) -> list[ItemKind]:
        """Take up the servers' items, and return the kinds whose list is now another."""
        self._upstreams = upstreams
        before = dict(self._lists)
        for kind in ItemKind:
            self._rebuild(kind)
        return [kind for kind in ItemKind if self._lists[kind] != before[kind]]

    def listed(self, kind: ItemKind) -> list[Json]:
        return self._lists[kind]

    def shown(self, upstream: Upstream) -> list[ListedItem]:
        return [item for item in upstream.listed_items if self._is_shown(item)]

    def find(self, kind: ItemKind, name: str) -> Route | None:
        """Hidden items are found too, so that a call to one can be refused with its reason."""
        return self._routes[kind].get(name)

    def find_resource(self, uri: str) -> Route | None:
        route = self.find(ItemKind.RESOURCE, uri) or self.find(ItemKind.TEMPLATE, uri) or self._by_template(uri)
        linker = self.links.get(uri)
        if route is None:
            serving = [linker] if linker else [one for one in self._upstreams if one.connection.can("resources")]
            return Route(serving[0], uri) if len(serving) == 1 else None
        # What a tool has just made cannot be in the lock. Its entry stays hidden, but its link can be followed.
        if route.upstream is linker and route.item and all(one.rule == "onNew" for one in route.item.reasons):
            return Route(linker, route.key)
        return route

    def public_uri(self, upstream: Upstream, uri: str) -> str:
        """How the client knows a URI that a server mentions."""
        prefixed = _prefixed(ItemKind.RESOURCE, upstream, uri)
        route = self.find_resource(prefixed) if len(self._upstreams) > 1 else None
        return prefixed if route and route.upstream is upstream and route.key == uri else uri

    def _by_template(self, uri: str) -> Route | None:
        for public, route in self._routes[ItemKind.TEMPLATE].items():
            if name_matches(re.sub(r"\{[^}]*\}", "*", public), uri):
                return Route(route.upstream, uri[len(public) - len(route.key) :], route.item)
        return None

    def _is_shown(self, item: ListedItem) -> bool:
        return not (self._enforcing and item.blocked)

    def _rebuild(self, kind: ItemKind) -> None:
        """A name is prefixed only if another server shows it or has it in the lock.

        So a server cannot rename another's tool by offering a new one, and names do not shift when a server fails.
        """
        listed_items = [(one, item) for one in self._upstreams for item in one.listed_items if item.kind is kind]
        shown = [(one, item) for one, item in listed_items if self._is_shown(item)]
        shown_by: dict[str, set[Upstream]] = {}
        for upstream, item in shown:
            shown_by.setdefault(item.key, set()).add(upstream)

        def clashes(upstream: Upstream, key: str) -> bool:
            others = (one for one in self._upstreams if one is not upstream)
            return any(one in shown_by.get(key, ()) or one.listing_checks.is_locked(kind, key) for one in others)

        routes: dict[str, Route] = {}
        listed = []
        for upstream, item in shown + [(one, item) for one, item in listed_items if not self._is_shown(item)]:
            name = item.key
            while clashes(upstream, name) or (name in routes and routes[name].upstream is not upstream):
                name = _prefixed(kind, upstream, name)
            while name in routes and routes[name].key != item.key:
                name = _prefixed(kind, upstream, name)
            routes.setdefault(name, Route(upstream, item.key, item))
            if self._is_shown(item):
                listed.append({**item.raw, KEY_FIELD[kind]: name})
        self._routes[kind], self._lists[kind] = routes, listed


def _prefixed(kind: ItemKind, upstream: Upstream, key: str) -> str:
    """Still a valid tool name, or a valid URI with a longer scheme."""
    name = upstream.server.target.name
    if KEY_FIELD[kind] == "name":
        return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)}__{key}"
    return f"{re.sub(r'^(?![a-z])', 's', re.sub(r'[^a-z0-9]', '-', name.lower()))}+{key}"
