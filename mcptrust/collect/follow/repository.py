"""Finding and reading the files that commands name. Only those inside the root are reached, and never `.git`."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

from mcptrust.inputs.files import FileSource, Kind
from mcptrust.inputs.gitignore import is_personal
from mcptrust.model.target import Command, FileRole, Target
from mcptrust.source.tree import Tree, repository, within
from mcptrust.text.document import Document, Syntax, UnreadableError, decode, encoding_of, parse
from mcptrust.text.variables import with_defaults

_UNKNOWN = r"\$\{[^{}]*+\}|\$\([^()]*+\)|\$\w++|%~?\w++%?|\ue000\d*+\ue001"
_UNKNOWN_FOLDER = re.compile(rf"(?s).*(?:{_UNKNOWN})/")
_ELSEWHERE = re.compile(
    r"(?i)[/~]|\w:|\w+://|[$%]\{?(?:env:)?(?:home|userhome|userprofile|te?mp\w*|\w*appdata|xdg_\w+|nvm_dir)\b"
)
_INSTALLED = frozenset({"node_modules", "site-packages", ".venv", "venv"})


@dataclass(frozen=True, slots=True)
class Named:
    """A file that is there."""

    path: str
    role: FileRole
    language: str | None = None
    """Of the interpreter that is given it; None if the file itself must tell."""
    roots: tuple[str, ...] = ()
    """Further folders in which its imports are looked for."""


@dataclass(frozen=True, slots=True)
class Excerpt:
    """The part of a file that decides what runs, with the commands that it holds."""

    path: str
    role: FileRole
    text: str
    commands: tuple[Command, ...] = ()


@dataclass(frozen=True, slots=True)
class Missing:
    path: str
    reason: str = "is not in the repository"


Reference = Named | Excerpt | Missing


class Repository:
    def __init__(self, files: FileSource, is_home: bool) -> None:
        """`is_home` says that the files are the user's own, which are named `~/...` or absolutely."""
        self.files = files
        self.is_home = is_home
        self.tree = Tree(files.read, cache(self._home_children)) if is_home else repository(files, lambda _: False)
        self.has_file = cache(self._has_file)
        self.text = cache(self._text)
        self.document = cache(self._document)

    def _home_children(self, folder: str) -> Collection[str]:
        with suppress(UnreadableError):
            real, kind = self.files.resolve("~/" if folder == "~" else folder)
            if kind is Kind.FOLDER:
                return self.files.children(real)
        return ()

    def _has_file(self, path: str) -> bool:
        """What a developer has installed is not the repository's, unless it is committed."""
        return self.tree.is_file(path) and (_INSTALLED.isdisjoint(path.split("/")) or self.files.is_committed(path))

    def is_personal(self, path: str) -> bool:
        """Whether it is a developer's own. Such env files and settings hold their secrets, and are left alone."""
        return self.is_home or is_personal(self.files, path)

    def _text(self, path: str) -> str | Missing:
        try:
            content = self.files.read(path)
            if content is None:
                return Missing(path)
            if encoding_of(content) != "utf-8":
                return decode(path, content)
        except UnreadableError as error:
            return Missing(path, f"was not read ({error.cause})")
        # A shell puts up with stray bytes, but not in the first line.
        if b"\0" in content.partition(b"\n")[0][:100] or content.count(b"\0", 0, 8000) > 100:
            return Missing(path, "is binary")
        return content.decode("utf-8-sig", "replace").replace("\r\n", "\n")

    def _document(self, path: str) -> Document | None:
        syntax = {"toml": Syntax.TOML, "yml": Syntax.YAML, "yaml": Syntax.YAML}.get(
            path.rpartition(".")[2], Syntax.JSON
        )
        try:
            return parse(path, self.files.read(path) or b"", syntax) if self.has_file(path) else None
        except UnreadableError:
            return None

    def places(self, written: str, folders: Sequence[str], owner: str) -> list[str]:
        """The paths that a word may mean. One that starts with a variable may start in any folder above `owner`."""
        path = re.sub(r"\\|\$\{(?:/|pathSeparator)\}", "/", written[:1000]).replace("%~dp0", "$here/")
        if _ELSEWHERE.match(path):
            path = re.sub(r"(?i)^\$\{?(?:env:)?(?:home|userhome)\}?", "~", path)
            return [path] if self.is_home and path.startswith(("~/", "/")) else []
        if variable := _UNKNOWN_FOLDER.match(path) or re.fullmatch(r"\$\{\w*(?i:folder|dir|root|path)\}", path):
            rest = path[variable.end() :]
            default = with_defaults(path).lstrip("/")
            found = [within(folder, rest) for folder in (*folders, *ancestors(owner))]
            return list(dict.fromkeys([*found, *(within(folder, default) for folder in folders)]))
        return [within(folder, with_defaults(path)) for folder in folders]

    def find(self, written: str, folders: Sequence[str], owner: str) -> list[str]:
        """The files that a word may mean. Its last step may be a pattern, and its letter case may be off."""
        return list(
            dict.fromkeys(file for path in self.places(written, folders, owner) for file in self._matching(path))
        )

    def _matching(self, path: str) -> Iterator[str]:
        if self.has_file(path):
            yield path
            return
        folder, name = posixpath.split(path)
        glob = re.sub(r"\*+", "*", re.sub(_UNKNOWN, "*", name.lower()))
        if glob.count("*") <= 2 and not glob.endswith("*"):
            names = sorted(one for one in self.tree.children(folder) if fnmatchcase(one.lower(), glob))
            yield from filter(self.has_file, (within(folder, one) for one in names))

    def nearest(self, name: str, folders: Sequence[str]) -> list[str]:
        """For each folder, the file of this name in it or in the closest folder above, as package managers look."""
        found = (
            next((path for above in (folder, *ancestors(folder)) if self.has_file(path := within(above, name))), None)
            for folder in folders
        )
        return list(dict.fromkeys(filter(None, found)))


def ancestors(path: str) -> list[str]:
    """The folders above a path, nearest first."""
    steps = path.split("/")
    return ["/".join(steps[:length]) for length in range(len(steps) - 1, -1, -1)]


def working_folders(repository: Repository, target: Target) -> tuple[str, ...]:
    """A client runs a command in its project, which is above any folder of its own, or beside the config."""
    above = ancestors(target.path)
    project = next((above[index + 1] for index, one in enumerate(above) if posixpath.basename(one)[:1] == "."), "")
    folders = tuple(dict.fromkeys([above[0], project]))
    if target.launch and target.launch.cwd:
        folders = (*repository.places(target.launch.cwd, folders, target.path), *folders)
    return tuple(dict.fromkeys(folders))
