"""Adds the servers whose code is in the repository to what discovery found.

Every scan comes through here. Without a server's code it reads some bytes, and imports none of the analysis.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from mcptrust.inputs.files import FileSource, TooLargeError
from mcptrust.inputs.inventory import Inventory
from mcptrust.inputs.reader import unreadable
from mcptrust.model.report import FileStatus
from mcptrust.source.entries import launched
from mcptrust.source.layout import has_marker, search
from mcptrust.source.tree import repository
from mcptrust.text.document import UnreadableError


def attach_sources(
    files: FileSource, inventory: Inventory, excluded: Callable[[str], bool] = lambda _: False
) -> Inventory:
    errors: dict[str, UnreadableError] = {}

    def content(path: str) -> bytes:
        try:
            return _searchable(files, path)
        except UnreadableError as error:
            errors[path] = error
            return b""

    tree = repository(files, excluded)
    found = search(inventory.other_paths, content)
    entries = {target.id: path for target in inventory.targets if (path := launched(target, tree))}
    if found.creators or entries:
        from mcptrust.source.targets import with_servers

        inventory = with_servers(inventory, tree, found, entries)
    return _with_unopened(inventory, [errors[path] for path in found.code if path in errors]) if errors else inventory


def _searchable(files: FileSource, path: str) -> bytes:
    try:
        return files.content(path)
    except TooLargeError:
        # Enough to tell that it is a server, which is then reported as not analysed.
        return b"\n".join(chunk for chunk in files.chunks(path) if has_marker(path, chunk))


def _with_unopened(inventory: Inventory, errors: Sequence[UnreadableError]) -> Inventory:
    """A code file that cannot be opened may be a server. One that a known server imports is reported already."""
    reported = {record.path for record in inventory.files if record.status is FileStatus.UNREADABLE}
    results = [unreadable(error, error.cause) for error in errors if error.path not in reported]
    return replace(
        inventory,
        findings=(*inventory.findings, *(one for result in results for one in result.findings)),
        files=tuple(sorted([*inventory.files, *(result.record for result in results)], key=lambda one: one.path)),
    )
