"""Bringing the lock's entries up to date with what a scan saw."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from mcptrust.lock.compare import listing_changes, same_meaning
from mcptrust.lock.entry import LIVE, STALE, Entry, entry_of, is_lockable
from mcptrust.lock.pairing import pair
from mcptrust.model.finding import Finding
from mcptrust.model.surface import Surface


def repin(entries: Mapping[str, Entry], surfaces: Sequence[Surface], gone: Collection[str]) -> dict[str, Entry]:
    """The entries after approving these servers. Only what was seen is replaced; a server that could not be read
    keeps its earlier entry."""
    now = {surface.id: entry_of(surface) for surface in surfaces if is_lockable(surface)}
    locked = pair(entries, now, gone)
    result = {old_id: entry for old_id, entry in entries.items() if old_id not in gone}
    for surface in surfaces:
        if surface.id not in now:
            continue
        earlier = entries[locked[surface.id]] if surface.id in locked else None
        if not unread(surface):
            result[surface.id] = _updated(earlier, now[surface.id])
        elif earlier:
            result[surface.id] = replace(earlier, path=now[surface.id].path)
    return result


def unread(surface: Surface) -> list[Finding]:
    """Why its launch, or a listing that the lock would hold, could not be read. Source code is never locked."""
    return [f for f in surface.findings if f.rule == "MTC-META-002" and f.location.path in ("", surface.path)]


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
