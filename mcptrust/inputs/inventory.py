"""What discovery found."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mcptrust import catalogue
from mcptrust.model.finding import Finding
from mcptrust.model.location import Location, Span
from mcptrust.model.report import FileRecord
from mcptrust.model.target import Target
from mcptrust.text.document import Document, UnreadableError


@dataclass(frozen=True)
class Inventory:
    targets: tuple[Target, ...] = ()
    """In the order of their ids, which are unique."""
    findings: tuple[Finding, ...] = ()
    """About whole files: unreadable ones, and settings that belong to no one server."""
    files: tuple[FileRecord, ...] = ()
    documents: Mapping[str, Document] = field(default_factory=dict)
    """By path, for every file that a location points into."""
    other_paths: tuple[str, ...] = ()
    """The remaining files under the targets, less excluded ones, so that the source reader need not walk again."""


def unreadable_finding(error: UnreadableError, basis: str) -> Finding:
    """`basis` stands for the file's content, so that a waiver lapses when that changes."""
    location = Location(error.path, span=Span(error.line or 1))
    return catalogue.finding(catalogue.UNREADABLE, f"The file could not be read: {error.cause}.", location, basis=basis)
