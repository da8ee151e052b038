"""Where files come from: the working tree, or a commit. Paths are relative to the root, with `/`."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path


class Kind(Enum):
    FILE = auto()
    LINK = auto()
    OTHER = auto()


class FileSource(ABC):
    @abstractmethod
    def entries(self, folder: str = "") -> Iterator[tuple[str, Kind]]:
        """Everything below a folder but the folders themselves. Links are not followed."""

    @abstractmethod
    def read(self, path: str) -> bytes | None:
        """A file's bytes, or None if there is none.

        A link inside the root is followed. Raises `UnreadableError` for one that leaves it or loops, for a FIFO or
        device, and for a file over the size limit.
        """


class WorkTree(FileSource):
    def __init__(self, root: Path) -> None:
        self.root = root

    def entries(self, folder: str = "") -> Iterator[tuple[str, Kind]]:
        for parent, _, names in os.walk(self.root / folder):
            for name in names:
                yield Path(parent, name).relative_to(self.root).as_posix(), Kind.FILE

    def read(self, path: str) -> bytes | None:
        file = self.root / path
        return file.read_bytes() if file.is_file() else None


@dataclass(frozen=True, slots=True)
class Blob:
    """One file of a git tree."""

    id: str
    size: int
    is_link: bool = False


class CommitTree(FileSource):
    """A commit's files. A blob is fetched only if the checkout does not hold the same bytes at that path.

    `fetch` raises `McptrustError` when it fails, so that a base which cannot be read ends the run.
    """

    def __init__(self, blobs: Mapping[str, Blob], fetch: Callable[[str], bytes], checkout: WorkTree) -> None:
        self._blobs = blobs
        self._fetch = fetch
        self._checkout = checkout

    def entries(self, folder: str = "") -> Iterator[tuple[str, Kind]]:
        prefix = f"{folder}/" if folder else ""
        return ((p, Kind.LINK if b.is_link else Kind.FILE) for p, b in self._blobs.items() if p.startswith(prefix))

    def read(self, path: str) -> bytes | None:
        blob = self._blobs.get(path)
        if blob is None:
            return None
        local = self._checkout.read(path)
        if local is not None and hashlib.sha1(b"blob %d\0%b" % (len(local), local)).hexdigest() == blob.id:
            return local
        return self._fetch(blob.id)
