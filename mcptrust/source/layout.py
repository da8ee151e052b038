"""Which files can be a server's code, from their paths and bytes alone. Every scan runs this, so it parses nothing."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import translate
from functools import cache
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


def shows(marker: str, language: str, content: bytes) -> bool:
    if 0 in content[:4]:
        content = content.replace(b"\0", b"").lstrip(b"\xff\xfe")  # UTF-16, near enough for ASCII markers.
    return bool(_marker(language, marker).search(content.removeprefix(b"\xef\xbb\xbf")))


def has_marker(path: str, content: bytes) -> bool:
    return any(shows(marker, language_of(path) or "", content) for marker in ("imports", "creates"))


def creates_server(path: str, content: bytes) -> bool:
    """Every code file of a repository comes through here, and nearly all leave at the first test."""
    folded = content.lower()
    if b"mcp" not in folded and b"modelcontextprotocol" not in folded and 0 not in content[:4]:
        return False
    language = language_of(path) or ""
    return shows("imports", language, content) and shows("creates", language, content)


@cache
def _test_file() -> re.Pattern[str]:
    return re.compile("|".join(map(translate, settings()["test_files"])))


def in_folder(kind: str, path: str) -> bool:
    """Whether the path passes through a folder for `tests`, `vendored` code or `compiled` code."""
    return not set(settings()[kind]).isdisjoint(path.lower().split("/")[:-1])


def _is_named_as_test(path: str) -> bool:
    return bool(_test_file().match(posixpath.basename(path)))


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

    @property
    def code(self) -> list[str]:
        return sorted(path for path in self.files if not _is_named_as_test(path))


def search(paths: Iterable[str], read: Callable[[str], bytes]) -> Search:
    @cache
    def counts(folder: str) -> bool:
        return not (in_folder("tests", folder) or in_folder("vendored", folder))

    suffixes = tuple(_suffixes())
    files = [path for path in paths if path.endswith(suffixes) and counts(path[: path.rfind("/") + 1])]
    creators = (path for path in files if creates_server(path, read(path)))
    return Search(files, sorted(path for path in creators if not _is_named_as_test(path)))


def names_sdk(manifest: bytes) -> bool:
    return bool(
        re.search(rb"modelcontextprotocol|mark3labs/mcp-go|fastmcp|(?:^|[\"'])mcp(?![\w-])", manifest, re.MULTILINE)
    )
