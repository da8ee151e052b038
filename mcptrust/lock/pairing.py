"""Which earlier entry belongs to which server, across renamed files and `manifest` ties."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from mcptrust.inputs.use import use_at
from mcptrust.lock.compare import listing_changes
from mcptrust.lock.entry import MANIFEST, SOURCE, Entry, canonical
from mcptrust.model.target import Use


def pair(earlier: Mapping[str, Entry], now: Mapping[str, Entry], gone: Collection[str]) -> dict[str, str]:
    """Map present ids to earlier ones: the same id, else a vanished one with the same name and launch.

    Only the earlier ids in `gone` can have moved. An example's approval does not follow it into a client's config.
    """
    pairs = {server_id: server_id for server_id in now if server_id in earlier}
    if len(pairs) == len(now):
        return pairs
    vanished: dict[tuple[str, bool], list[str]] = {}
    for old_id in sorted(earlier, reverse=True):
        if old_id not in now and old_id in gone:
            for clue in _clues(old_id, earlier[old_id]):
                vanished.setdefault((clue, is_loaded(earlier[old_id])), []).append(old_id)
    taken: set[str] = set()
    for server_id in sorted(now.keys() - pairs.keys()):
        for clue in _clues(server_id, now[server_id]):
            for was_loaded in (True,) if is_loaded(now[server_id]) else (False, True):
                candidates = vanished.get((clue, was_loaded), [])
                while candidates and server_id not in pairs:
                    if (old_id := candidates.pop()) not in taken:
                        pairs[server_id] = old_id
                        taken.add(old_id)
    return pairs


def untied(entries: Mapping[str, Entry], now: Mapping[str, Entry]) -> dict[str, Entry]:
    """The entries, for a policy that lacks a `manifest` tie with which they were pinned, as an organisation's does.

    The tool list is then a server of its own. It is approved if a config's entry holds the very same listing.
    """
    holders: dict[str, list[str]] = {}
    for server_id, entry in entries.items():
        if entry.launch and MANIFEST in entry.listings and server_id in now and MANIFEST not in now[server_id].listings:
            holders.setdefault(_content_key(entry), []).append(server_id)
    result = dict(entries)
    for server_id, entry in now.items() if holders else ():
        if not entry.launch and server_id not in entries:
            for holder in holders.get(_content_key(entry), ()):
                listings = {kind: content for kind, content in entries[holder].listings.items() if kind != MANIFEST}
                result |= {server_id: entry, holder: replace(entries[holder], listings=listings)}
    return result


def is_loaded(entry: Entry) -> bool:
    return use_at(entry.path or "", bool(entry.launch)) is Use.LOADED


def _clues(server_id: str, entry: Entry) -> Iterator[str]:
    if entry.path is None:
        return
    yield canonical([server_id.removeprefix(entry.path), entry.launch])
    if not entry.launch:
        # A tool list with no name of its own is called after its file, so only its tools can identify it.
        yield _content_key(entry)


def _content_key(entry: Entry) -> str:
    listed = (one for kind in (MANIFEST, SOURCE) for one in listing_changes({}, entry.listings.get(kind, {})))
    return canonical([[one.part, one.name, one.pointer, one.after] for one in listed])
