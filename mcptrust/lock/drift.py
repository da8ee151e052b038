"""Holding servers to the lock: its listings join theirs, and each difference becomes a finding."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from mcptrust import catalogue
from mcptrust.inputs.listing import build_listing
from mcptrust.lock.compare import Difference, launch_changes, listing_changes, same_meaning
from mcptrust.lock.entry import (
    KIND_OF,
    LIVE,
    MANIFEST,
    STALE,
    Entry,
    Lock,
    entry_of,
    is_lockable,
)
from mcptrust.lock.own_release import version_bump_test
from mcptrust.lock.pairing import is_loaded, pair, untied
from mcptrust.model.finding import Finding, Step
from mcptrust.model.levels import Coverage
from mcptrust.model.location import Location, dotted
from mcptrust.model.report import Change, ChangeKind
from mcptrust.model.target import Item, Listing, Target, Use
from mcptrust.text.diff import before_and_after
from mcptrust.text.escape import as_text

DRIFT = catalogue.rule("MTC-TOFU-001")
OTHER_BYTES = catalogue.rule("MTC-TOFU-002")
NOT_IN_LOCK = catalogue.rule("MTC-TOFU-005")
NO_SUCH_SERVER = catalogue.rule("MTC-TOFU-006")

Volatile = Callable[[Target, str], bool]
"""Whether a live field of a server, written `TOOL.FIELD`, is expected to differ by machine."""


@dataclass(frozen=True)
class Held:
    targets: tuple[Target, ...]
    """With their locked listings and their drift findings."""
    locked: dict[str, str]
    """For each server that has an entry, the entry's id."""
    findings: tuple[Finding, ...] = ()
    """About entries whose server is gone."""
    drift: tuple[Change, ...] = ()


def hold(
    targets: Sequence[Target], lock: Lock | None, gone: Collection[str], volatile: Volatile, loaded_only: bool = False
) -> Held:
    """`gone` are the entries whose server this scan would have found, were it still there.

    With `loaded_only`, published servers and examples still get their locked tools, but never drift.
    """
    if lock is None:
        return Held(tuple(targets), {})
    now = {target.id: entry_of(target) for target in targets if is_lockable(target)}
    lock = replace(lock, entries=untied(lock.entries, now))
    locked = pair(lock.entries, now, gone)
    held, drift, orphans = [], [], []
    for target in targets:
        is_held = target.use is Use.LOADED or not loaded_only
        if target.id in locked:
            entry, at = lock.entries[locked[target.id]], Location(lock.path, ("servers", locked[target.id]))
            changes = list(_changes(target, entry, now[target.id], volatile)) if is_held else []
            findings = (_finding(change, (Step(at.at(on_key=True), "pinned here"),)) for change in changes)
            listings = _locked_listings(entry, now[target.id], at)
            target = replace(target, listings=(*target.listings, *listings), findings=(*target.findings, *findings))
            drift += changes
        elif target.id in now and target.in_repository and is_held:
            entry, location = now[target.id], target.location
            drift.append(Change(target.id, ChangeKind.ADDED, "server", after=entry.launch or None, location=location))
            message = f"This server is not in {lock.path}, so nobody has approved it."
            found = catalogue.finding(NOT_IN_LOCK, message, location, evidence=_launch_line(entry))
            target = replace(target, findings=(*target.findings, found))
        held.append(target)
    for old_id in sorted(set(gone) - set(locked.values())):
        entry, location = lock.entries[old_id], Location(lock.path, ("servers", old_id), on_key=True)
        if loaded_only and not is_loaded(entry):
            continue
        drift.append(Change(old_id, ChangeKind.REMOVED, "server", before=entry.launch or None, location=location))
        message = "The lock approves a server that no file declares."
        orphans.append(catalogue.finding(NO_SUCH_SERVER, message, location, evidence=old_id))
    return Held(tuple(held), locked, tuple(orphans), tuple(drift))


def _launch_line(entry: Entry) -> str:
    launch = entry.launch
    words = [launch["command"], *launch.get("args", ())] if "command" in launch else [launch.get("url", "")]
    return " ".join(map(as_text, [*words, *launch.get("packages", ())])).strip()


class Places:
    """Finds where in a server's own files a difference shows."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._items: dict[tuple[str | None, str, str | None], Item] = {}
        for listing in target.listings:
            kind = KIND_OF.get(listing.kind)
            self._items |= {(kind, item.kind.noun, item.name): item for item in listing.items}
            if listing.about:
                self._items[kind, "about", None] = listing.about

    def of(self, difference: Difference, kind: str | None = None) -> Location:
        target, pointer = self._target, difference.pointer
        if difference.part == "launch" and target.launch and pointer:
            start = target.launch.pointers.get(str(pointer[0]), pointer[:1])
            return replace(target.location.at(*start, *pointer[1:]), span=None)
        item = self._items.get((kind, difference.part, difference.name))
        return item.at(pointer) if item and item.location.path else target.location


def _changes(target: Target, entry: Entry, now: Entry, volatile: Volatile) -> Iterator[Change]:
    places, is_bump = Places(target), version_bump_test(target, entry, now)
    for kind, difference in _differences(target, entry, now, volatile):
        if not is_bump(difference):
            yield difference.change(target.id, places.of(difference, kind))


def _locked_listings(entry: Entry, now: Entry, at: Location) -> Iterator[Listing]:
    same_launch = same_meaning(entry.launch, now.launch)
    for kind, content in sorted(entry.listings.items()):
        if kind in (LIVE, STALE):
            coverage = Coverage.LOCK if kind == LIVE and same_launch else Coverage.STALE
            yield build_listing(coverage, dict(content), at.at("listings", kind))


def _differences(
    target: Target, entry: Entry, now: Entry, volatile: Volatile
) -> Iterator[tuple[str | None, Difference]]:
    yield from ((None, difference) for difference in launch_changes(entry, now))
    if same_meaning(entry.launch, now.launch):
        for key in ("version", "integrity"):
            before, after = entry.resolved.get(key), now.resolved.get(key)
            if before and after and before != after:
                yield None, Difference(ChangeKind.CHANGED, "package", None, (key,), before, after)
                break
    for difference in listing_changes(entry.listings.get(MANIFEST, {}), now.listings.get(MANIFEST, {})):
        yield MANIFEST, difference
    if LIVE in now.listings and entry.listed is not None:
        for difference in listing_changes(entry.listed, now.listings[LIVE]):
            field = dotted((*filter(None, [difference.name]), *difference.pointer))
            if not (difference.kind is ChangeKind.CHANGED and volatile(target, field)):
                yield LIVE, difference


def _finding(change: Change, related: tuple[Step, ...]) -> Finding:
    other_bytes = (change.part, change.field) == ("package", "integrity")
    return catalogue.finding(
        OTHER_BYTES if other_bytes else DRIFT,
        f"{change.summary[0].upper()}{change.summary[1:]} since the lock was written.",
        change.location or Location(),
        evidence=before_and_after(change.before, change.after),
        basis=as_text([change.part, change.before, change.after]),
        tool=change.name,
        field=change.field,
        related=related,
    )
