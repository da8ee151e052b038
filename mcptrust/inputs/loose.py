"""Reading the policy, the waivers and the lock, which the user may name outside the root."""

from pathlib import Path

from mcptrust.inputs.files import FileSource, Kind, WorkTree
from mcptrust.text.document import UnreadableError


class LooseFiles(WorkTree):
    """Paths relative to one folder, which may lead out of it."""

    def read(self, path: str) -> bytes | None:
        file = (self.root / path).resolve()
        return WorkTree(file.parent).read(file.name)


def holder(files: FileSource, name: str) -> tuple[FileSource, str]:
    """Where to read a named file, and what to call it: an absolute path is the user's, not the repository's."""
    path = Path(name)
    return (LooseFiles(path.parent), path.name) if path.is_absolute() else (files, name)


def read_if_there(files: FileSource, path: str) -> bytes | None:
    """None only if nothing has that name. A broken link must not pass for a choice to do without the file."""
    content = files.read(path)
    if content is None and (kind := files.kind(path)):
        raise UnreadableError("it is a folder" if kind is Kind.FOLDER else "it is a link that leads to no file", path)
    return content
