"""The source analysis of an archive's files."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace

from mcptrust.model.finding import Finding
from mcptrust.model.location import Location
from mcptrust.model.target import Listing, Observation
from mcptrust.source.archive import analyse_archive
from mcptrust.text.escape import shorten
from mcptrust.text.secrets import redact

_LONGEST_PLACE = 300
# The analysis shares its parsers and changes the recursion limit, so only the downloads run side by side.
_ANALYSING = threading.Lock()


def source_of_archive(files: Mapping[str, bytes], entries: Sequence[str] = ()) -> Observation:
    """Places in the archive go into the messages, since they are not files of the repository."""
    with _ANALYSING:
        seen = analyse_archive(files, entries)
    return replace(
        seen,
        listings=tuple(map(_without_places, seen.listings)),
        findings=tuple(map(_with_place_in_message, seen.findings)),
    )


def _without_places(listing: Listing) -> Listing:
    items = tuple(replace(item, location=Location(), places=None) for item in listing.items)
    return replace(
        listing, items=items, about=listing.about and replace(listing.about, location=Location(), places=None)
    )


def _with_place_in_message(one: Finding) -> Finding:
    place = shorten(redact(f"{one.location.path}:{one.location.line or 1}"), _LONGEST_PLACE)
    message = f"{one.message} (In the archive, at {place}.)" if one.location.path else one.message
    return replace(one, message=message, location=Location(), related=(), code_flow=())
