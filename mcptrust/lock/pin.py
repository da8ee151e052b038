"""Bringing the lock's entries up to date with what a scan saw."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from mcptrust.inputs.launch import read_launch
from mcptrust.lock.compare import listing_changes, same_meaning
from mcptrust.lock.entry import LIVE, STALE, Entry, canonical, entry_of, is_lockable, with_current_redaction
from mcptrust.lock.pairing import pair
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Gap
from mcptrust.model.target import Target


def repin(entries: Mapping[str, Entry], targets: Sequence[Target], gone: Collection[str]) -> dict[str, Entry]:
    """The entries after approving these servers. Only what was seen is replaced; a server that could not be read
    keeps its earlier entry."""
    now = {target.id: entry_of(target) for target in targets if is_lockable(target)}
    entries = with_current_redaction(entries, targets)
    locked = pair(entries, now, gone)
    result = {old_id: entry for old_id, entry in entries.items() if old_id not in gone}
    vanished = _listed_by_program(entries[old_id] for old_id in sorted(set(gone) - set(locked.values())))
    twins = {canonical(entry.launch): entry for _, entry in sorted(entries.items()) if LIVE in entry.listings}
    for target in targets:
        if target.id not in now:
            continue
        launch, entry = target.launch, now[target.id]
        # A server keeps its tools when it is renamed, or moved and changed at once.
        earlier = entries[locked[target.id]] if target.id in locked else launch and vanished.get(launch.program)
        if not unread(target):
            # A copy in another client's config has them too, unless it runs a file, which depends on the folder.
            twin = twins.get(canonical(entry.launch)) if launch and (launch.package or launch.url) else None
            result[target.id] = _updated(earlier or twin, entry)
        elif earlier:
            result[target.id] = replace(earlier, path=entry.path)
    return result


def unread(target: Target) -> list[Finding]:
    """Why its launch, or a listing that the lock would hold, could not be read. Source code is never locked."""
    return [f for f in target.findings if f.gap is Gap.UNREADABLE and f.location.path in ("", target.path)]


def _listed_by_program(entries: Iterable[Entry]) -> dict[str, Entry]:
    return {read_launch(dict(entry.launch)).program: entry for entry in entries if entry.listed is not None}


def _updated(earlier: Entry | None, now: Entry) -> Entry:
    if earlier is None:
        return now
    same_launch = same_meaning(earlier.launch, now.launch)
    listings = dict(now.listings)
    for kind, content in now.listings.items():
        # Keeping an equal listing as it was spares the reviewer a diff with no meaning.
        if kind in earlier.listings and next(listing_changes(earlier.listings[kind], content), None) is None:
            listings[kind] = earlier.listings[kind]
    if LIVE not in listings and earlier.listed is not None:
        listings[LIVE if same_launch and LIVE in earlier.listings else STALE] = earlier.listed
    if same_meaning(earlier.settings, now.settings):
        now = replace(now, settings=earlier.settings)
    version = now.resolved.get("version")
    same_package = same_launch and version in (None, earlier.resolved.get("version"))
    return replace(
        now, listings=listings, resolved={**earlier.resolved, **now.resolved} if same_package else now.resolved
    )
