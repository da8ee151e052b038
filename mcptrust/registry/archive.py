"""A package's archive: its digest, and its files, in memory and within limits."""

import base64
import gzip
import hashlib
import io
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping

from mcptrust.text.document import UnreadableError

MAX_UNPACKED_BYTES = 256 * 1024 * 1024
MAX_FILES = 50_000

_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, RuntimeError)


def integrity(content: bytes, algorithm: str) -> str:
    return f"{algorithm}-{base64.b64encode(hashlib.new(algorithm, content).digest()).decode()}"


def failed_digest(content: bytes, digests: Mapping[str, bytes]) -> str | None:
    """The algorithm of a stated digest that the bytes do not have."""
    return next(
        (name for name in sorted(digests, reverse=True) if hashlib.new(name, content).digest() != digests[name]), None
    )


def unpack(content: bytes) -> dict[str, bytes]:
    """A package's regular files, by their path from its root. Raises `UnreadableError`."""
    is_zip = content.startswith(b"PK")
    files = _by_path(_zip(content) if is_zip else _tar(content), "neither a zip nor a gzipped tar file")
    if is_zip and any(path.partition("/")[0].endswith(".dist-info") for path in files):
        return files
    # npm drops the first folder of every path, whatever it is called.
    return {path.partition("/")[2]: body for path, body in files.items() if "/" in path}


def unpack_zip(content: bytes) -> dict[str, bytes]:
    """The same for a zip file whose root is the archive's own."""
    return _by_path(_zip(content), "not a zip file")


def _by_path(entries: Iterator[tuple[str, bytes]], wrong_format: str) -> dict[str, bytes]:
    """Of two entries with one path the later counts, as on disk."""
    try:
        return {posixpath.normpath("/" + name.replace("\\", "/")).lstrip("/"): body for name, body in entries}
    except _DAMAGED:
        raise UnreadableError(f"it is damaged, or {wrong_format}") from None


def _check(count: int, size: int) -> None:
    if count > MAX_FILES:
        raise UnreadableError(f"it holds more than {MAX_FILES} files")
    if size > MAX_UNPACKED_BYTES:
        raise UnreadableError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB")


def _zip(content: bytes) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        _check(len(members), sum(member.file_size for member in members))
        for member in members:
            # Only these two are inflated piece by piece, so that a false size cannot exhaust the memory.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile
            if not member.is_dir():
                with archive.open(member) as stream:
                    yield member.filename, stream.read(member.file_size)


def _tar(content: bytes) -> Iterator[tuple[str, bytes]]:
    # Inflated first, and bounded: a tar header can claim any size.
    with gzip.GzipFile(fileobj=io.BytesIO(content)) as stream:
        plain = stream.read(MAX_UNPACKED_BYTES + 1)
    _check(0, len(plain))
    size = 0
    # npm reads on after a block of zeros, so files can hide behind one.
    with tarfile.open(fileobj=io.BytesIO(plain), mode="r:", ignore_zeros=True) as archive:
        for count, member in enumerate(archive, 1):
            size += max(member.size, 0)
            _check(count, size)
            if member.isfile() and (body := archive.extractfile(member)):
                yield member.name, body.read()
