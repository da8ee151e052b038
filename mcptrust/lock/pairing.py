"""Which earlier entry belongs to which server, across renamed files."""

from collections.abc import Collection, Iterator, Mapping

from mcptrust.lock.compare import listing_changes
from mcptrust.lock.entry import Entry, canonical


def pair(earlier: Mapping[str, Entry], now: Mapping[str, Entry], gone: Collection[str]) -> dict[str, str]:
    """Map present ids to earlier ones: the same id, else a vanished one with the same name and launch.

    Only the earlier ids in `gone` can have moved.
    """
    pairs = {server_id: server_id for server_id in now if server_id in earlier}
    if len(pairs) == len(now):
        return pairs
    vanished: dict[str, list[str]] = {}
    for old_id in sorted(earlier, reverse=True):
        if old_id not in now and old_id in gone:
            for mark in _marks(old_id, earlier[old_id]):
                vanished.setdefault(mark, []).append(old_id)
    taken: set[str] = set()
    for server_id in sorted(now.keys() - pairs.keys()):
        for mark in _marks(server_id, now[server_id]):
            candidates = vanished.get(mark, [])
            while candidates and server_id not in pairs:
                if (old_id := candidates.pop()) not in taken:
                    pairs[server_id] = old_id
                    taken.add(old_id)
    return pairs


def _marks(server_id: str, entry: Entry) -> Iterator[str]:
    if entry.path is None:
        return
    yield canonical([server_id.removeprefix(entry.path), entry.launch])
    if not entry.launch:
        # A tool list with no name of its own is called after its file, so only its tools can identify it.
        listed = (one for content in entry.listings.values() for one in listing_changes({}, content))
        yield canonical([[one.part, one.name, one.after] for one in listed])
