"""Files that the user names outside the root, such as a central policy."""

from pathlib import Path

from mcptrust.inputs.files import FileSource, WorkTree


class LooseFiles(WorkTree):
    """Paths relative to one folder, which may lead out of it."""

    def read(self, path: str) -> bytes | None:
        file = (self.root / path).resolve()
        return WorkTree(file.parent).read(file.name)


def holder(files: FileSource, name: str) -> tuple[FileSource, str]:
    """Where to read a named file, and what to call it: an absolute path is the user's, not the repository's."""
    path = Path(name)
    return (LooseFiles(path.parent), path.name) if path.is_absolute() else (files, name)
