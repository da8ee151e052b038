"""The files that the source reader may look at: a repository's, or an archive's."""

import posixpath
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache

from mcptrust.inputs.files import FileSource, Kind
from mcptrust.model.location import Json
from mcptrust.source.layout import ancestors, language_of, settings
from mcptrust.text.document import Document, Syntax, UnreadableError, parse


@dataclass(frozen=True)
class Tree:
    read: Callable[[str], bytes | None]
    """May raise `UnreadableError`."""
    children: Callable[[str], Collection[str]]
    """The names in a folder; none if it is not one."""

    def has(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        return name in self.children(folder)

    def is_file(self, path: str) -> bool:
        return self.has(path) and not self.children(path)

    def peek(self, path: str) -> bytes:
        """The content, or nothing where it cannot be read."""
        try:
            return self.read(path) or b""
        except UnreadableError:
            return b""

    def document(self, path: str) -> Document | None:
        content = self.read(path) if self.has(path) else None
        return parse(path, content, Syntax.TOML if path.endswith(".toml") else Syntax.JSON) if content else None

    def setting(self, path: str, *keys: str) -> Json:
        """A value in a JSON or TOML file; None if the file or the value is missing or broken."""
        try:
            document = self.document(path)
        except UnreadableError:
            return None
        value = document.value if document else None
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def project_of(self, path: str) -> str:
        """The nearest folder with a manifest of the file's language, else the root."""
        names = settings()[language_of(path)]["manifests"]
        return next((f for f in ancestors(path) if any(self.has(within(f, name)) for name in names)), "")


def within(folder: str, *steps: str) -> str:
    """A path from the root. One that would leave the root starts with `..`, and no tree has it."""
    path = posixpath.normpath(posixpath.join(folder, *steps))
    return "" if path == "." else path


def repository(files: FileSource, excluded: Callable[[str], bool]) -> Tree:
    @cache
    def children(folder: str) -> Collection[str]:
        if folder.startswith(("../", "/")) or folder == ".." or (folder and not tree.has(folder)):
            return ()
        try:
            real, kind = files.resolve(folder) if folder else ("", Kind.FOLDER)
            names = files.children(real) if kind is Kind.FOLDER else ()
        except UnreadableError:
            return ()
        return {name for name in names if not excluded(within(folder, name))}

    tree = Tree(files.read, children)
    return tree


def in_memory(files: Mapping[str, bytes]) -> Tree:
    folders: dict[str, set[str]] = {}
    for path in files:
        for folder in ancestors(path):
            folders.setdefault(folder, set()).add(path[len(folder) :].lstrip("/").partition("/")[0])
    return Tree(files.get, lambda folder: folders.get(folder, ()))
