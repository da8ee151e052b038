"""Where files come from: the working tree, or a commit. Paths are relative to the root, with `/`."""

import hashlib
import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO

from mcptrust.text.document import TOO_LARGE, UnreadableError
from mcptrust.text.limits import MAX_FILE_BYTES, MAX_STREAMED_BYTES

MAX_LINKS = 40
NOT_A_FILE = "it is a FIFO, socket or device, not a file"

_CHUNK_BYTES = 4 * 1024 * 1024
_SMALL_BYTES = 64 * 1024
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)


class Kind(Enum):
    FILE = auto()
    FOLDER = auto()
    LINK = auto()
    OTHER = auto()


class TooLargeError(UnreadableError):
    def __init__(self, path: str) -> None:
        super().__init__(TOO_LARGE, path)


class FileSource(ABC):
    """A tree of files. Links are resolved here, so that every source treats them alike."""

    def entries(self, folder: str = "") -> Iterator[tuple[str, Kind]]:
        """Everything below a folder but `.git` and the folders themselves. Links are not followed."""
        pending = [folder] if self.kind(folder) is Kind.FOLDER else []
        while pending:
            parent = pending.pop()
            for name, kind in self.children(parent).items():
                if kind is not Kind.FOLDER:
                    yield joined(parent, name), kind
                else:
                    pending.append(joined(parent, name))

    def read(self, path: str) -> bytes | None:
        """A file's bytes, or None if there is none.

        A link inside the root is followed. Raises `UnreadableError` for one that leaves it or loops, for a FIFO or
        device, and for a file over the size limit.
        """
        real, kind = self.resolve(path)
        if kind is Kind.OTHER:
            raise UnreadableError(NOT_A_FILE, path)
        return self.content(real) if kind is Kind.FILE else None

    def resolve(self, path: str) -> tuple[str, Kind | None]:
        """The path without links, and what is there. Raises `UnreadableError` if it leaves the root or loops."""
        real, kind = "", self.kind("")
        pending = _steps(path)
        links = 0
        while pending:
            step = pending.pop()
            if kind is not Kind.FOLDER:
                return path, None
            # An absolute link, or one into `.git`, means something else in every checkout.
            if step == "/" or step.lower() == ".git" or (step == ".." and not real):
                raise UnreadableError(f"it {'is a link that leads' if links else 'is'} outside the repository", path)
            here = real.rpartition("/")[0] if step == ".." else joined(real, step)
            if (found := self.kind(here)) is not Kind.LINK:
                real, kind = here, found
            elif (links := links + 1) > MAX_LINKS:
                raise UnreadableError("it is a link that loops", path)
            else:
                pending += _steps(self._link_target(here))
        return real, kind

    @abstractmethod
    def children(self, folder: str) -> Mapping[str, Kind]:
        """What a folder holds but `.git`, by name. Here and below, the path is one that `resolve` gave."""

    @abstractmethod
    def kind(self, path: str) -> Kind | None: ...

    @abstractmethod
    def content(self, path: str) -> bytes:
        """Of a path whose kind is `FILE`. Raises `TooLargeError` for a file over the size limit."""

    @abstractmethod
    def chunks(self, path: str) -> Iterable[bytes]:
        """A file in pieces whose lengths (but the last) are multiples of four.

        Raises `TooLargeError` at once for a file that is over the limit for streaming too.
        """

    @abstractmethod
    def size(self, path: str) -> int: ...

    @abstractmethod
    def is_committed(self, path: str) -> bool: ...

    @abstractmethod
    def _link_target(self, path: str) -> str: ...


def joined(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def _steps(path: str) -> list[str]:
    """Last first. An absolute path starts with the step `/`."""
    steps = [step for step in reversed(path.replace(os.sep, "/").split("/")) if step not in ("", ".")]
    return [*steps, "/"] if os.path.isabs(path) else steps  # noqa: PTH117


def read_file(file: str | Path, shown: str) -> bytes:
    """The bytes of a regular file within the size limit. Errors call it `shown`."""
    with _opened(file, shown) as (stream, size):
        if size > MAX_FILE_BYTES:
            raise TooLargeError(shown)
        return stream.read()


@contextmanager
def _opened(file: str | Path, shown: str) -> Iterator[tuple[BinaryIO, int]]:
    try:
        status = os.stat(file)  # noqa: PTH116
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError(NOT_A_FILE, shown)
        with open(file, "rb") as stream:  # noqa: PTH123
            yield stream, status.st_size
    except OSError as error:
        raise _refused(error, shown) from None


def _refused(error: OSError, path: str) -> UnreadableError:
    return UnreadableError(f"it cannot be opened ({(error.strerror or 'error').lower()})", path)


class WorkTree(FileSource):
    """Plain strings and `os` stand in for `pathlib`, which costs more than the system calls of a large walk."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._prefix = f"{root}{os.sep}"

    def children(self, folder: str) -> dict[str, Kind]:
        try:
            with os.scandir(self._located(folder)) as entries:
                return {entry.name: _kind_of(entry) for entry in entries if entry.name != ".git"}
        except OSError as error:
            raise _refused(error, folder) from None

    def kind(self, path: str) -> Kind | None:
        try:
            mode = os.lstat(self._located(path)).st_mode
        except PermissionError as error:
            raise _refused(error, path) from None
        except (OSError, ValueError):
            return None
        kinds = {stat.S_IFREG: Kind.FILE, stat.S_IFDIR: Kind.FOLDER, stat.S_IFLNK: Kind.LINK}
        return kinds.get(stat.S_IFMT(mode), Kind.OTHER)

    def content(self, path: str) -> bytes:
        """A large repository is mostly small files, and these need neither a `stat` nor a file object."""
        try:
            descriptor = os.open(self._located(path), _OPEN_FLAGS)
            try:
                start = os.read(descriptor, _SMALL_BYTES)
                if not os.read(descriptor, 1):
                    return start
            finally:
                os.close(descriptor)
        except OSError as error:
            raise _refused(error, path) from None
        return read_file(self._located(path), path)

    def chunks(self, path: str) -> Iterator[bytes]:
        with _opened(self._located(path), path) as (stream, size):
            if size > MAX_STREAMED_BYTES:
                raise TooLargeError(path)
            yield from iter(partial(stream.read, _CHUNK_BYTES), b"")

    def size(self, path: str) -> int:
        with _opened(self._prefix + path, path) as (_, size):
            return size

    def is_committed(self, path: str) -> bool:
        """Whether git's index names the file. Where that cannot be told, it counts as committed."""
        return self._index is None or os.fsencode(path).lower() + b"\0" in self._index

    def _located(self, path: str) -> str:
        return self._prefix + path

    def _link_target(self, path: str) -> str:
        return os.readlink(self._located(path))  # noqa: PTH115

    @cached_property
    def _index(self) -> bytes | None:
        git = self.root / ".git"
        if not git.exists():
            return b""
        with suppress(UnreadableError):
            if git.is_file():
                git = self.root / os.fsdecode(read_file(git, ".git")).removeprefix("gitdir:").strip()
            index = read_file(git / "index", ".git/index") if (git / "index").exists() else b""
            # Version 4 shortens paths, and a split index keeps them in another file.
            return None if index[7:8] == b"\4" or any(git.glob("sharedindex.*")) else index.lower()
        return None


def _kind_of(entry: os.DirEntry[str]) -> Kind:
    if entry.is_file(follow_symlinks=False):
        return Kind.FILE
    if entry.is_symlink():
        return Kind.LINK
    return Kind.FOLDER if entry.is_dir() else Kind.OTHER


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

    def __init__(
        self, blobs: Mapping[str, Blob], fetch: Callable[[str], bytes], checkout: WorkTree | None = None
    ) -> None:
        self._blobs = blobs
        self._fetch = fetch
        self._checkout = checkout
        self._links: dict[str, str] = {}
        self._unlinked: dict[str, bool] = {}

    def children(self, folder: str) -> Mapping[str, Kind]:
        return self._folders.get(folder, {})

    def kind(self, path: str) -> Kind | None:
        folder, _, name = path.rpartition("/")
        return self.children(folder).get(name) if path else Kind.FOLDER

    def content(self, path: str) -> bytes:
        blob = self._blobs[path]
        if blob.size > MAX_FILE_BYTES:
            raise TooLargeError(path)
        if checkout := self._checkout_with(path, Kind.FILE):
            with suppress(UnreadableError):
                local = checkout.content(path)
                # Git may have converted the line ends when it checked the file out.
                local = local if len(local) == blob.size else local.replace(b"\r\n", b"\n")
                if _holds(blob, [local]):
                    return local
        return self._fetch(blob.id)

    def chunks(self, path: str) -> Iterable[bytes]:
        blob = self._blobs[path]
        if blob.size > MAX_STREAMED_BYTES:
            raise TooLargeError(path)
        if checkout := self._checkout_with(path, Kind.FILE):
            with suppress(UnreadableError):
                if _holds(blob, checkout.chunks(path)):
                    return checkout.chunks(path)
        whole = self._fetch(blob.id)
        return (whole[start : start + _CHUNK_BYTES] for start in range(0, len(whole), _CHUNK_BYTES))

    def size(self, path: str) -> int:
        return self._blobs[path].size

    def is_committed(self, path: str) -> bool:
        return True

    def _link_target(self, path: str) -> str:
        if path not in self._links:
            blob, checkout = self._blobs[path], self._checkout_with(path, Kind.LINK)
            local = os.fsencode(checkout._link_target(path)) if checkout else b""
            self._links[path] = os.fsdecode(local if _holds(blob, [local]) else self._fetch(blob.id))
        return self._links[path]

    def _checkout_with(self, path: str, kind: Kind) -> WorkTree | None:
        folder = path.rpartition("/")[0]
        with suppress(UnreadableError):
            if self._checkout and self._is_unlinked(self._checkout, folder) and self._checkout.kind(path) is kind:
                return self._checkout
        return None

    def _is_unlinked(self, checkout: WorkTree, folder: str) -> bool:
        if folder not in self._unlinked:
            self._unlinked[folder] = checkout.resolve(folder)[0] == folder
        return self._unlinked[folder]

    @cached_property
    def _folders(self) -> dict[str, dict[str, Kind]]:
        folders: dict[str, dict[str, Kind]] = {"": {}}
        for path, blob in self._blobs.items():
            kind, is_new = Kind.LINK if blob.is_link else Kind.FILE, True
            while is_new:
                path, _, name = path.rpartition("/")
                is_new = path not in folders
                siblings = folders.setdefault(path, {})
                if name != ".git":
                    siblings[name] = kind
                kind = Kind.FOLDER
        return folders


def _holds(blob: Blob, chunks: Iterable[bytes]) -> bool:
    digest = hashlib.new("sha256" if len(blob.id) == 64 else "sha1", b"blob %d\0" % blob.size)
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest() == blob.id
