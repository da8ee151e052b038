"""What a change approves: how its servers and its lock differ from the base's."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from mcptrust.gate.examine import Examined
from mcptrust.lock.compare import Difference, item_changes, launch_changes, listing_changes
from mcptrust.lock.drift import Places
from mcptrust.lock.entry import LIVE, MANIFEST, SOURCE, STALE, Entry, canonical, entry_of
from mcptrust.lock.pairing import pair
from mcptrust.model.location import Location
from mcptrust.model.report import Change, ChangeKind, ServerReport


@dataclass(frozen=True)
class Changes:
    earlier_ids: Mapping[str, str]
    """For each server that the base has too, its id there."""
    to_servers: tuple[Change, ...]
    to_lock: tuple[Change, ...]

    @property
    def all(self) -> tuple[Change, ...]:
        """Without repeats: an honest change shows once in the config and once in the lock."""
        distinct: dict[str, Change] = {}
        for change in self.to_servers + self.to_lock:
            distinct.setdefault(canonical([change.server, change.summary, change.before, change.after]), change)
        return tuple(sorted(distinct.values(), key=lambda change: change.server))


def changes_between(base: Examined, head: Examined, covers: Callable[[str], bool]) -> Changes:
    """`covers` says whether a file is under the scan's targets."""
    before, after = (_states(side) for side in (base, head))
    earlier_ids = pair(before, after, before.keys())
    old_reports, new_reports = ({server.id: server for server in side.report.servers} for side in (base, head))
    to_servers = []
    for surface in head.held.surfaces:
        old_id, state, places = earlier_ids.get(surface.id), after[surface.id], Places(surface)
        if old_id is None:
            to_servers.append(
                Change(surface.id, ChangeKind.ADDED, "server", after=_launch(state), location=surface.location)
            )
        earlier = before[old_id] if old_id else Entry(launch=state.launch, settings=state.settings)
        to_servers += (one.change(surface.id, places.of(one, kind)) for kind, one in _differences(earlier, state))
        to_servers += _roles_gained(old_reports.get(old_id or ""), new_reports[surface.id])
    for old_id in sorted(before.keys() - earlier_ids.values()):
        to_servers.append(Change(old_id, ChangeKind.REMOVED, "server", before=_launch(before[old_id])))
    return Changes(earlier_ids, tuple(to_servers), tuple(_lock_changes(base, head, after, covers)))


def _states(side: Examined) -> dict[str, Entry]:
    """Each server as its own files show it."""
    states = {}
    for surface in side.held.surfaces:
        entry = entry_of(surface, (MANIFEST, SOURCE))
        if surface.disabled and entry.settings.keys().isdisjoint(("disabled", "enabled")):
            # The switch is in another file, such as the client's settings.
            entry = replace(entry, settings={**entry.settings, "disabled": True})
        states[surface.id] = entry
    return states


def _entries_in_sight(side: Examined, covers: Callable[[str], bool]) -> dict[str, Entry]:
    """A lock is shared by the scans of a monorepo's folders, and each answers for its own servers."""
    held = set(side.held.locked.values())
    return {
        entry_id: entry
        for entry_id, entry in (side.tree.lock.entries if side.tree.lock else {}).items()
        if entry_id in held or entry.path is None or covers(entry.path) or covers(entry_id)
    }


def _launch(entry: Entry) -> dict[str, object] | None:
    return {**entry.settings, **entry.launch} or None


def _differences(before: Entry, after: Entry) -> Iterator[tuple[str | None, Difference]]:
    yield from ((None, one) for one in launch_changes(before, after))
    for kind in (MANIFEST, SOURCE):
        yield from ((kind, one) for one in listing_changes(before.listings.get(kind, {}), after.listings.get(kind, {})))


def _lock_changes(
    base: Examined, head: Examined, states: Mapping[str, Entry], covers: Callable[[str], bool]
) -> Iterator[Change]:
    old, new = (_entries_in_sight(side, covers) for side in (base, head))
    earlier_ids = pair(old, new, old.keys())
    server_of = {entry_id: server_id for server_id, entry_id in head.held.locked.items()}
    for entry_id, entry in sorted(new.items()):
        assert head.tree.lock is not None
        server_id = server_of.get(entry_id, entry_id)
        location = Location(head.tree.lock.path, ("servers", entry_id), on_key=True)
        if entry_id in earlier_ids:
            before = old[earlier_ids[entry_id]]
        else:
            # Of a new entry, only what the server's own files do not already show is news.
            before = states.get(server_id, Entry())
            before = Entry(None, before.launch, before.settings, entry.resolved, _only(before, MANIFEST))
            yield Change(server_id, ChangeKind.ADDED, "lock", location=location)
        yield from (one.change(server_id, location) for one in _entry_changes(before, entry))
    for entry_id in sorted(old.keys() - earlier_ids.values()):
        yield Change(entry_id, ChangeKind.REMOVED, "lock")


def _only(entry: Entry, kind: str) -> dict[str, Mapping[str, object]]:
    return {kind: entry.listings[kind]} if kind in entry.listings else {}


def _entry_changes(before: Entry, after: Entry) -> Iterator[Difference]:
    yield from (one for _, one in _differences(before, after))
    yield from item_changes(dict(before.resolved), dict(after.resolved), "package")
    was, now = (next((kind for kind in (LIVE, STALE) if kind in entry.listings), None) for entry in (before, after))
    if was != now:
        kind = ChangeKind.CHANGED if was and now else ChangeKind.ADDED if now else ChangeKind.REMOVED
        yield Difference(kind, "listing", was or now, before=was, after=now)
    if after.listed is not None:
        yield from listing_changes(before.listed or {}, after.listed)


def _roles_gained(before: ServerReport | None, after: ServerReport) -> Iterator[Change]:
    old, new = ({role.value for tool in (one.tools if one else ()) for role in tool.roles} for one in (before, after))
    # What a probed server listed on the base is not known.
    if new - old and not after.checks:
        yield Change(
            after.id, ChangeKind.CHANGED, "roles", before=sorted(old), after=sorted(new), location=after.location
        )
