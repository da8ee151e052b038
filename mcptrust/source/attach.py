"""Adds the servers whose code is in the repository to what discovery found.

Every scan comes through here. Without a server's code it reads some bytes, and imports none of the analysis.
"""

from collections.abc import Callable

from mcptrust.inputs.files import FileSource, TooLargeError
from mcptrust.inputs.inventory import Inventory
from mcptrust.source.entries import launched
from mcptrust.source.layout import has_marker, search
from mcptrust.source.tree import repository
from mcptrust.text.document import UnreadableError


def attach_sources(
    files: FileSource, inventory: Inventory, excluded: Callable[[str], bool] = lambda _: False
) -> Inventory:
    def content(path: str) -> bytes:
        try:
            return files.content(path)
        except TooLargeError:
            # Enough to tell that it is a server, which is then reported as not analysed.
            return b"\n".join(chunk for chunk in files.chunks(path) if has_marker(path, chunk))
        except UnreadableError:
            return b""

    tree = repository(files, excluded)
    found = search(inventory.other_paths, content)
    entries = {surface.id: path for surface in inventory.surfaces if (path := launched(surface, tree))}
    if not found.creators and not entries:
        return inventory
    from mcptrust.source.surfaces import with_servers

    return with_servers(inventory, tree, found, entries)
