"""Adds the servers whose code is in the repository to what discovery found.

Every scan comes through here. Without a server's code it reads some bytes, and imports none of the analysis.
"""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from mcptrust.inputs.files import FileSource, TooLargeError
from mcptrust.inputs.inventory import Inventory
from mcptrust.inputs.reader import unreadable
from mcptrust.model.report import FileStatus
from mcptrust.model.target import Target
from mcptrust.source.entries import launched
from mcptrust.source.layout import language_of, mentions_mcp, search
from mcptrust.source.packages import find_packages, is_client
from mcptrust.source.tree import Tree, repository, within
from mcptrust.text.document import UnreadableError


def attach_sources(
    files: FileSource, inventory: Inventory, excluded: Callable[[str], bool] = lambda _: False
) -> Inventory:
    errors: dict[str, UnreadableError] = {}

    @cache
    def content(path: str) -> bytes:
        """Nothing for a file that does not mention MCP."""
        try:
            text = _searchable(files, path)
            return text if mentions_mcp(text) else b""
        except UnreadableError as error:
            errors[path] = error
            return b""

    tree = repository(files, excluded)
    found = search(inventory.other_paths, content)
    packages = find_packages(inventory.other_paths, content)
    found = replace(found, registrars=[path for path in found.registrars if not is_client(path, content(path))])
    entries = {
        target.id: path
        for target in inventory.targets
        if (path := launched(target, tree) or _entry_point(target, tree))
    }
    if found.creators or found.registrars or entries or any(package.may_serve for package in packages):
        from mcptrust.source.targets import with_servers

        inventory = with_servers(inventory, tree, found, packages, entries)
    unopened = [errors[path] for package in packages for path in package.code if path in errors]
    return _with_unopened(inventory, unopened) if unopened else inventory


def _entry_point(target: Target, tree: Tree) -> str | None:
    """A bundle's manifest can name its code without saying how to start it."""
    named = posixpath.basename(target.path) == "manifest.json" and tree.setting(target.path, "server", "entry_point")
    path = within(target.path, "..", named) if isinstance(named, str) else ""
    return path if language_of(path) and tree.is_file(path) else None


def _searchable(files: FileSource, path: str) -> bytes:
    try:
        return files.content(path)
    except TooLargeError:
        # Enough to tell that it is a server, which is then reported as not analysed.
        return b"\n".join(chunk for chunk in files.chunks(path) if mentions_mcp(chunk))


def _with_unopened(inventory: Inventory, errors: Sequence[UnreadableError]) -> Inventory:
    """A code file that cannot be opened may be a server. One that a known server imports is reported already."""
    reported = {record.path for record in inventory.files if record.status is FileStatus.UNREADABLE}
    results = [unreadable(error, error.cause) for error in errors if error.path not in reported]
    return replace(
        inventory,
        findings=(*inventory.findings, *(one for result in results for one in result.findings)),
        files=tuple(sorted([*inventory.files, *(result.record for result in results)], key=lambda one: one.path)),
    )
