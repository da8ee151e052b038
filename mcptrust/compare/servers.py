"""How a change's servers and its lock differ from the base's."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from mcptrust.collect.tree import Collected
from mcptrust.lock.compare import Difference, item_changes, launch_changes, listing_changes
from mcptrust.lock.drift import Places
from mcptrust.lock.entry import LIVE, MANIFEST, SOURCE, STALE, Entry, entry_of
from mcptrust.lock.own_release import version_bump_test
from mcptrust.lock.pairing import pair
from mcptrust.model.levels import Coverage
from mcptrust.model.location import Location
from mcptrust.model.report import Change, ChangeKind
from mcptrust.model.steps import CheckedTarget
from mcptrust.model.target import Target


def server_changes(before: CheckedTarget | None, after: CheckedTarget) -> Iterator[Change]:
    target = after.target
    state, places = state_of(target), Places(target)
    if before is None:
        yield Change(target.id, ChangeKind.ADDED, "server", after=_launch(state), location=target.location)
    elif (was := before.target.launch) and was.proxy and not (target.launch and target.launch.proxy):
        wrapper = " ".join(was.proxy)
        yield Change(target.id, ChangeKind.REMOVED, "launch", None, "proxy", wrapper, location=target.location)
    earlier = state_of(before.target) if before else Entry(launch=state.launch, settings=state.settings)
    is_bump = version_bump_test(target, earlier, state)
    for kind, difference in _differences(earlier, state):
        if not is_bump(difference):
            yield difference.change(target.id, places.of(difference, kind))
    yield from _roles_gained(before, after)


def removed_server(target: Target) -> Change:
    return Change(target.id, ChangeKind.REMOVED, "server", before=_launch(state_of(target)))


def lost_listings(base: Collected, head: Collected, base_ids: Mapping[str, str]) -> Iterator[Target]:
    successors = {base_ids.get(target.id): _program(target) for target in head.targets}
    before = {target.id: _locked_tools(target) for target in base.targets}
    # A server that is given another name is still the same package or endpoint, whoever takes its old one.
    vanished: dict[str, int] = {}
    for target in base.targets:
        if successors.get(target.id) != _program(target):
            vanished[_program(target)] = max(before[target.id], vanished.get(_program(target), 0))
    for target in head.targets:
        old_id = base_ids.get(target.id)
        if _locked_tools(target) < (before[old_id] if old_id else vanished.get(_program(target), 0)):
            yield target


def _locked_tools(target: Target) -> int:
    """0 with no listing in the lock, 1 with an empty one, else 2. Emptying a listing is as good as deleting it."""
    locked = [one for one in target.listings if one.kind in (Coverage.LOCK, Coverage.STALE) and not one.central]
    return bool(locked) + any(listing.items for listing in locked)


def _program(target: Target) -> str:
    return target.launch.program if target.launch else target.id


def state_of(target: Target) -> Entry:
    """A server as its own files show it."""
    entry = entry_of(target, (MANIFEST, SOURCE))
    if target.disabled and entry.settings.keys().isdisjoint(("disabled", "enabled")):
        # The switch is in another file, such as the client's settings.
        return replace(entry, settings={**entry.settings, "disabled": True})
    return entry


def _entries_in_sight(tree: Collected, covers: Callable[[str], bool]) -> dict[str, Entry]:
    """A lock is shared by the scans of a monorepo's folders, and each answers for its own servers."""
    held = set(tree.locked.values())
    return {
        entry_id: entry
        for entry_id, entry in (tree.lock.entries if tree.lock else {}).items()
        if entry_id in held or entry.path is None or covers(entry.path) or covers(entry_id)
    }


def _launch(entry: Entry) -> dict[str, object] | None:
    return {**entry.settings, **entry.launch} or None


def _differences(before: Entry, after: Entry) -> Iterator[tuple[str | None, Difference]]:
    yield from ((None, one) for one in launch_changes(before, after))
    for kind in (MANIFEST, SOURCE):
        yield from ((kind, one) for one in listing_changes(before.listings.get(kind, {}), after.listings.get(kind, {})))


def lock_changes(base: Collected, head: Collected, covers: Callable[[str], bool]) -> Iterator[Change]:
    targets = {target.id: target for target in head.targets}
    old, new = (_entries_in_sight(side, covers) for side in (base, head))
    earlier_ids = pair(old, new, old.keys())
    server_of = {entry_id: server_id for server_id, entry_id in head.locked.items()}
    for entry_id, entry in sorted(new.items()):
        assert head.lock is not None
        server_id = server_of.get(entry_id, entry_id)
        location = Location(head.lock.path, ("servers", entry_id), on_key=True)
        if entry_id in earlier_ids:
            before = old[earlier_ids[entry_id]]
        else:
            # Of a new entry, only what the server's own files do not already show is news.
            before = state_of(targets[server_id]) if server_id in targets else Entry()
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


def _roles_gained(before: CheckedTarget | None, after: CheckedTarget) -> Iterator[Change]:
    old, new = ({role.value for tool in (one.tools if one else ()) for role in tool.roles} for one in (before, after))
    # What a probed server listed on the base is not known.
    if new - old and not after.target.checks:
        yield Change(
            after.target.id,
            ChangeKind.CHANGED,
            "roles",
            before=sorted(old),
            after=sorted(new),
            location=after.target.location,
        )
