"""What the lock holds, and a server's present state in the same form."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from mcptrust.inputs.listing import listing_content
from mcptrust.model.levels import Coverage
from mcptrust.model.location import Json
from mcptrust.model.target import Ecosystem, Listing, Target
from mcptrust.text.document import Document
from mcptrust.text.secrets import redact_entry

LIVE, STALE, MANIFEST, SOURCE = "live", "stale", "manifest", "source"

# A manifest that shows no tools still has prose, which is locked with the rest.
KIND_OF = {Coverage.LIVE: LIVE, Coverage.MANIFEST: MANIFEST, Coverage.LAUNCH_ONLY: MANIFEST, Coverage.SOURCE: SOURCE}


@dataclass(frozen=True, slots=True)
class Entry:
    path: str | None = None
    """The file that declares the server; None for a URL, package or command target."""
    launch: Mapping[str, Json] = field(default_factory=dict)
    settings: Mapping[str, Json] = field(default_factory=dict)
    """The entry's other keys. A change is drift, but does not make a listing stale."""
    resolved: Mapping[str, str] = field(default_factory=dict)
    """The package's `version` and `integrity`, where known."""
    listings: Mapping[str, Mapping[str, Json]] = field(default_factory=dict)

    @property
    def listed(self) -> Mapping[str, Json] | None:
        """What the server itself listed, for this launch or an earlier one."""
        return self.listings.get(LIVE, self.listings.get(STALE))


@dataclass(frozen=True, slots=True)
class Lock:
    path: str
    entries: Mapping[str, Entry]
    document: Document | None = None


def is_lockable(target: Target) -> bool:
    """Tools read from source are always scanned afresh, so a server known only by its code has no entry."""
    if target.personal:
        return False
    return target.launch is not None or any(KIND_OF.get(one.kind) == MANIFEST for one in target.listings)


def entry_of(target: Target, kinds: Iterable[str] = (LIVE, MANIFEST)) -> Entry:
    launch, facts = target.launch, target.facts
    package = launch.package if launch else None
    exact = package.version if package and package.pinned and package.ecosystem is not Ecosystem.OCI else None
    resolved = {"version": (facts and facts.version) or exact, "integrity": facts and facts.integrity}
    seen = {kind: [one for one in target.listings if KIND_OF.get(one.kind) == kind] for kind in kinds}
    return Entry(
        path=target.path if target.in_repository else None,
        launch=redact_entry(launch.identity) if launch else {},
        settings=redact_entry(dict(launch.settings)) if launch else {},
        resolved={key: value for key, value in resolved.items() if value},
        listings={kind: _joined(listings) for kind, listings in seen.items() if listings},
    )


def with_current_redaction(entries: Mapping[str, Entry], targets: Iterable[Target]) -> dict[str, Entry]:
    """The entries, where a launch that release 1.0.0 locked with less hidden is replaced by today's form of it."""
    current: dict[str, Mapping[str, Json]] = {}
    for target in targets:
        if target.launch and target.launch.former:
            then, now = entry_of(replace(target, launch=target.launch.former), ()), entry_of(target, ())
            current |= {canonical(then.launch): now.launch, canonical(then.settings): now.settings}
    if not current:
        return dict(entries)
    return {
        server_id: replace(
            entry,
            launch=current.get(canonical(entry.launch), entry.launch),
            settings=current.get(canonical(entry.settings), entry.settings),
        )
        for server_id, entry in entries.items()
    }


def canonical(value: Json) -> str:
    """One spelling for equal values."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _joined(listings: list[Listing]) -> dict[str, Json]:
    content: dict[str, Json] = {}
    for listing in listings:
        for key, value in listing_content(listing).items():
            earlier = content.get(key)
            content[key] = earlier + value if isinstance(earlier, list) and isinstance(value, list) else value
    return content
