"""Packed bundles (`.mcpb`, `.dxt`): zip files with a manifest and a server's code. They are read in memory."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

from mcptrust import catalogue
from mcptrust.inputs.files import FileSource
from mcptrust.inputs.inventory import Inventory
from mcptrust.inputs.manifests import read_manifests
from mcptrust.inputs.reader import unreadable
from mcptrust.model.location import Location
from mcptrust.model.report import FileRecord, FileStatus
from mcptrust.model.target import Target
from mcptrust.text.document import Syntax, UnreadableError, parse

_NOT_READ = catalogue.rule("MTC-META-007")
_LFS_POINTER = b"version https://git-lfs"


def is_bundle(path: str) -> bool:
    return path.lower().endswith((".mcpb", ".dxt"))


def read_bundles(files: FileSource, paths: Iterable[str]) -> Iterator[Inventory]:
    """A bundle's launch names files inside it, so it is not followed into the repository."""
    for path in paths:
        content = b""
        try:
            content = b"".join(files.chunks(files.resolve(path)[0]))
            if content.startswith(_LFS_POINTER):
                message = "This bundle is stored in Git LFS, and was not fetched."
                yield Inventory(findings=(catalogue.finding(_NOT_READ, message, Location(path), basis=""),))
            # `.dxt` is also a texture format.
            elif content.startswith(b"PK") or path.lower().endswith(".mcpb"):
                yield Inventory(tuple(_servers(path, content)), files=(FileRecord(path, FileStatus.SCANNED),))
        except UnreadableError as error:
            result = unreadable(UnreadableError(error.cause, path), hashlib.sha256(content).hexdigest())
            yield Inventory(findings=tuple(result.findings), files=(result.record,))


def _servers(path: str, content: bytes) -> Iterator[Target]:
    from mcptrust.registry.archive import unpack_zip
    from mcptrust.registry.source import source_of_archive

    members = unpack_zip(content)
    if "manifest.json" not in members:
        raise UnreadableError("the bundle has no manifest.json")
    try:
        manifest = parse("manifest.json", members["manifest.json"], Syntax.JSON).value
    except UnreadableError as error:
        raise UnreadableError(f"in the bundle, {error}") from None
    targets = read_manifests(manifest, path)
    if not targets:
        raise UnreadableError("the bundle's manifest.json describes no server")
    server = manifest.get("server") if isinstance(manifest, dict) else None
    entry = server.get("entry_point") if isinstance(server, dict) else None
    code = source_of_archive(members, [entry.removeprefix("./")] if isinstance(entry, str) else [])
    for target in targets:
        yield replace(target, listings=target.listings + code.listings, findings=target.findings + code.findings)
