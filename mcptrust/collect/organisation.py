"""The organisation's policy, and the central lock whose tools stand in for those of servers that have none."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from mcptrust.inputs.files import FileSource
from mcptrust.inputs.listing import build_listing
from mcptrust.lock.entry import LIVE
from mcptrust.lock.store import read_lock
from mcptrust.model.levels import Coverage
from mcptrust.model.location import Json
from mcptrust.model.target import Launch, Target
from mcptrust.policy.load import load_chain
from mcptrust.policy.schema import Policy
from mcptrust.text.validation import invalid

_NOTE = "Its tools come from the organisation's central lock."


@dataclass(frozen=True)
class Organisation:
    policy: Policy
    listings: Mapping[str, list[Mapping[str, Json]]] = field(default_factory=dict)
    """By URL, or by package and version."""


def load_organisation(files: FileSource, name: str) -> Organisation:
    """Raises `UnreadableError` with the file, the line and the cause."""
    chain = load_chain(files, name)
    if not chain.policy.listings:
        return Organisation(chain.policy)
    from mcptrust.inputs.launch import read_launch

    document = next(one for one in chain.documents if "listings" in (one.value or {}))
    folder = posixpath.dirname(document.path)
    path = posixpath.normpath(posixpath.join(folder, chain.policy.listings.replace("\\", "/")))
    lock = read_lock(chain.files or files, path)
    if lock is None:
        raise invalid(document, ("listings",), f"listings: there is no lock at '{path}'")
    listings: dict[str, list[Mapping[str, Json]]] = {}
    for _, entry in sorted(lock.entries.items()):
        if LIVE in entry.listings and (key := _key(read_launch(dict(entry.launch)), entry.resolved.get("version"))):
            listings.setdefault(key, []).append(entry.listings[LIVE])
    return Organisation(chain.policy, listings)


def with_central_listings(targets: Iterable[Target], organisation: Organisation | None) -> Iterator[Target]:
    """Where the lock has a server under several launches, the tools of all of them stand in."""
    for target in targets:
        resolved = target.facts.version if target.facts else None
        key = _key(target.launch, resolved) if target.launch and target.coverage <= Coverage.STALE else None
        if organisation and key and (contents := organisation.listings.get(key)) and not _is_substituted(target):
            listings = (replace(build_listing(Coverage.LOCK, dict(one)), central=True) for one in contents)
            target = replace(target, listings=(*target.listings, *listings), notes=(*target.notes, _NOTE))
        yield target


def _is_substituted(target: Target) -> bool:
    """Imported here, since it brings the shell parser, which a scan of tool lists does not need."""
    from mcptrust.collect.substitution import substitution

    return bool(substitution(target))


def _key(launch: Launch, resolved: str | None) -> str | None:
    """A floating version stands for no listing, unless a registry said what it resolved to."""
    if launch.url:
        return launch.url.rstrip("/")
    package = launch.package
    if package is None or launch.doubt:
        return None
    version = (package.version or package.requested) if package.pinned else resolved
    return f"{package.key.lower()}@{version}" if version else None
