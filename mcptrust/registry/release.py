"""What the two registries have in common."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from mcptrust.model.target import Package


@dataclass(frozen=True, slots=True)
class Metadata:
    """An empty licence or repository means that the package declares none; None, that it is not known."""

    licence: str | None = None
    repository: str | None = None
    scripts: Mapping[str, str] = field(default_factory=dict)
    dependencies: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Release:
    """One version, as its registry describes it."""

    version: str
    url: str = field(repr=False)
    digests: Mapping[str, bytes]
    """By `hashlib`'s name of the algorithm."""
    metadata: Metadata = Metadata()
    deprecated: str | None = None
    provenance: bool | None = None
    """True or None: a mirror may leave attestations out."""
    builds: bool = False
    """Whether the registry says that installing it runs code."""


class Registry(Protocol):
    algorithm: str
    """The one in which this ecosystem's lock files state an archive's digest."""

    def release(self, package: Package) -> Release:
        """What the launcher would fetch now. Raises `NotPublishedError` or `NotCheckedError`."""

    def download(self, release: Release) -> bytes: ...

    def metadata(self, release: Release, files: Mapping[str, bytes]) -> Metadata:
        """The registry's account, completed by the archive's own: a publisher can make the two differ."""

    def weekly_downloads(self, name: str) -> int | None: ...
