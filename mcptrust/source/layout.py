"""Which files can be a server's code, from their paths and bytes alone. Every scan runs this, so it parses nothing."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import translate
from functools import cache, lru_cache
from typing import Any

from mcptrust import data

LANGUAGES = ("python", "javascript", "go")


def settings() -> Any:
    return data.load("source/layout.toml")


@cache
def _suffixes() -> dict[str, str]:
    return {suffix: language for language in LANGUAGES for suffix in settings()[language]["suffixes"]}


def language_of(path: str) -> str | None:
    return _suffixes().get(path[path.rfind(".") :])


@cache
def _marker(language: str, name: str) -> re.Pattern[bytes]:
    return re.compile(settings()[language][name].encode())


def plain_bytes(content: bytes) -> bytes:
    """Without a byte-order mark, and UTF-16 made near enough to ASCII for a search."""
    if 0 in content[:4]:
        content = content.replace(b"\0", b"").lstrip(b"\xff\xfe")
    return content.removeprefix(b"\xef\xbb\xbf")


def mentions_mcp(content: bytes) -> bool:
    """Every code file of a repository comes through here, and nearly all go no further."""
    folded = plain_bytes(content).lower()
    return b"mcp" in folded or b"modelcontextprotocol" in folded


def shows(marker: str, language: str, content: bytes) -> bool:
    return bool(_marker(language, marker).search(plain_bytes(content)))


def creates_server(path: str, content: bytes) -> bool:
    language = language_of(path) or ""
    return shows("imports", language, content) and shows("creates", language, content)


@cache
def _names(kind: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, settings()[kind])))


def in_folder(kind: str, path: str) -> bool:
    """Whether the path passes through a folder for `tests`, `vendored` code or `compiled` code."""
    return _is_in(kind, path.rpartition("/")[0])


@lru_cache(maxsize=4096)
def _is_in(kind: str, folder: str) -> bool:
    return any(map(_names(kind).match, folder.lower().split("/")))


def is_own_code(path: str) -> bool:
    """Whether it is neither vendored, nor a test or what only tests use."""
    return not (in_folder("tests", path) or in_folder("vendored", path) or _is_named_as_test(path))


def _is_named_as_test(path: str) -> bool:
    return bool(_names("test_files").match(posixpath.basename(path)))


def ancestors(path: str) -> list[str]:
    """The folders that hold it, nearest first; the root is the empty string."""
    steps = path.split("/")[:-1]
    return ["/".join(steps[:length]) for length in range(len(steps), -1, -1)]


@dataclass(frozen=True, slots=True)
class Search:
    files: Sequence[str]
    """The code files outside vendored folders and those for tests."""
    creators: Sequence[str]
    """Those that seem to create a server, and are not named as tests."""
    registrars: Sequence[str]
    """Those that import a package named after MCP and seem to register with a server, which that may create."""

    @property
    def code(self) -> list[str]:
        return sorted(path for path in self.files if not _is_named_as_test(path))


def search(paths: Iterable[str], read: Callable[[str], bytes]) -> Search:
    suffixes = tuple(_suffixes())
    files = [path for path in paths if path.endswith(suffixes)]
    files = [path for path in files if not (in_folder("tests", path) or in_folder("vendored", path))]
    texts = {path: content for path in files if (content := read(path)) and not _is_named_as_test(path)}
    creators = [path for path in sorted(texts) if creates_server(path, texts[path])]
    registrars = [
        path
        for path in sorted(texts)
        if all(shows(marker, language_of(path) or "", texts[path]) for marker in ("registers", "uses"))
    ]
    return Search(files, creators, registrars)
