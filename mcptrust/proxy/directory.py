"""The one list of each kind that the client sees, and the way from a name in it back to its server."""

import re
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from mcptrust.model.location import Json
from mcptrust.model.target import ItemKind
from mcptrust.policy.globs import name_matches
from mcptrust.proxy.trust import KEY_FIELD, Offer
from mcptrust.proxy.upstream import Upstream

_MOST_REMEMBERED = 4096
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Route:
    upstream: Upstream
    key: str
    """The name or URI as the server knows it."""
    offer: Offer | None = None
    """None for a URI that no listing covers."""


class Recent(Generic[T]):
    """A map that forgets its oldest keys."""

    def __init__(self) -> None:
        self._values: OrderedDict[str, T] = OrderedDict()

    def get(self, key: str) -> T | None:
        return self._values.get(key)

    def put(self, key: str, value: T) -> None:
        self._values[key] = value
        if len(self._values) > _MOST_REMEMBERED:
            self._values.popitem(last=False)


class Directory:
    def __init__(self, enforcing: bool) -> None:
        self.links: Recent[Upstream] = Recent()
        """Who gave the client each link to a resource."""
        self._enforcing = enforcing
        self._upstreams: Sequence[Upstream] = ()
        self._routes: dict[ItemKind, dict[str, Route]] = {kind: {} for kind in ItemKind}
        self._lists: dict[ItemKind, list[Json]] = {kind: [] for kind in ItemKind}

    def rebuild(self, upstreams: Sequence[Upstream]) -> list[ItemKind]:
        """Take up the servers' offers, and return the kinds whose list is now another."""
        self._upstreams = upstreams
        before = dict(self._lists)
        for kind in ItemKind:
            self._rebuild(kind)
        return [kind for kind in ItemKind if self._lists[kind] != before[kind]]

    def listed(self, kind: ItemKind) -> list[Json]:
        return self._lists[kind]

    def shown(self, upstream: Upstream) -> list[Offer]:
        return [offer for offer in upstream.offers if self._is_shown(offer)]

    def find(self, kind: ItemKind, name: str) -> Route | None:
        """Hidden items are found too, so that a call to one can be refused with its reason."""
        return self._routes[kind].get(name)

    def find_resource(self, uri: str) -> Route | None:
        route = self.find(ItemKind.RESOURCE, uri) or self.find(ItemKind.TEMPLATE, uri) or self._by_template(uri)
        linker = self.links.get(uri)
        if route is None:
            serving = [linker] if linker else [one for one in self._upstreams if one.backend.can("resources")]
            return Route(serving[0], uri) if len(serving) == 1 else None
        # What a tool has just made cannot be in the lock. Its entry stays hidden, but its link can be followed.
        if route.upstream is linker and route.offer and all(one.rule == "onNew" for one in route.offer.reasons):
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
                return Route(route.upstream, uri[len(public) - len(route.key) :], route.offer)
        return None

    def _is_shown(self, offer: Offer) -> bool:
        return not (self._enforcing and offer.blocked)

    def _rebuild(self, kind: ItemKind) -> None:
        """A name is prefixed only if another server shows it or has it in the lock.

        So a server cannot rename another's tool by offering a new one, and names do not shift when a server fails.
        """
        offers = [(one, offer) for one in self._upstreams for offer in one.offers if offer.kind is kind]
        shown = [(one, offer) for one, offer in offers if self._is_shown(offer)]
        showers: dict[str, set[Upstream]] = {}
        for upstream, offer in shown:
            showers.setdefault(offer.key, set()).add(upstream)

        def clashes(upstream: Upstream, key: str) -> bool:
            others = (one for one in self._upstreams if one is not upstream)
            return any(one in showers.get(key, ()) or one.inspector.is_locked(kind, key) for one in others)

        routes: dict[str, Route] = {}
        listed = []
        for upstream, offer in shown + [(one, offer) for one, offer in offers if not self._is_shown(offer)]:
            name = offer.key
            while clashes(upstream, name) or (name in routes and routes[name].upstream is not upstream):
                name = _prefixed(kind, upstream, name)
            while name in routes and routes[name].key != offer.key:
                name = _prefixed(kind, upstream, name)
            routes.setdefault(name, Route(upstream, offer.key, offer))
            if self._is_shown(offer):
                listed.append({**offer.raw, KEY_FIELD[kind]: name})
        self._routes[kind], self._lists[kind] = routes, listed


def _prefixed(kind: ItemKind, upstream: Upstream, key: str) -> str:
    """Still a valid tool name, or a valid URI with a longer scheme."""
    name = upstream.server.surface.name
    if KEY_FIELD[kind] == "name":
        return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)}__{key}"
    return f"{re.sub(r'^(?![a-z])', 's', re.sub(r'[^a-z0-9]', '-', name.lower()))}+{key}"
