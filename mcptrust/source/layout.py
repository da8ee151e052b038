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
SEARCH_LIMIT = 10_000
"""How many code files are searched for an SDK's import. In a larger repository, the likeliest are."""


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
    if b"\0" in content[:4]:
        content = content.replace(b"\0", b"").lstrip(b"\xff\xfe")  # UTF-16, near enough for ASCII markers.
    if marker == "imports" and b"mcp" not in content and b"modelcontextprotocol" not in content:
        return False
    return bool(_marker(language, marker).search(content.removeprefix(b"\xef\xbb\xbf")))


def creates_server(language: str, content: bytes) -> bool:
    return shows("imports", language, content) and shows("creates", language, content)


@cache
def _test_file() -> re.Pattern[str]:
    return re.compile("|".join(map(translate, settings()["test_files"])))


def in_folder(kind: str, path: str) -> bool:
    """Whether the path passes through a folder for `tests`, `vendored` code or `compiled` code."""
    return not set(settings()[kind]).isdisjoint(path.lower().split("/")[:-1])


def is_test(path: str) -> bool:
    return in_folder("tests", path) or bool(_test_file().match(posixpath.basename(path)))


def ancestors(path: str) -> list[str]:
    """The folders that hold it, nearest first; the root is the empty string."""
    steps = path.split("/")[:-1]
    return ["/".join(steps[:length]) for length in range(len(steps), -1, -1)]


@dataclass(frozen=True, slots=True)
class Search:
    code: Sequence[str]
    """The code files outside tests and vendored folders, as far as the limit allows."""
    creators: Sequence[str]
    """Those that seem to create a server."""


def search(paths: Iterable[str], read: Callable[[str], bytes]) -> Search:
    suffixes = tuple(_suffixes())
    manifest_names = {name for language in LANGUAGES for name in settings()[language]["manifests"]}
    folders: dict[str, list[str]] = {}
    manifests = []
    for path in paths:
        folder, _, name = path.rpartition("/")
        if name in manifest_names:
            manifests.append(path)
        if name.endswith(suffixes):
            folders.setdefault(folder, []).append(path)
    kept = {
        f: held for f, held in folders.items() if not (in_folder("tests", f"{f}/") or in_folder("vendored", f"{f}/"))
    }
    found = [path for held in kept.values() for path in held]
    if len(found) > SEARCH_LIMIT:
        found = _likeliest(kept, {posixpath.dirname(path) for path in manifests if names_sdk(read(path))})
    code = sorted(path for path in found if not _test_file().match(path.rpartition("/")[2]))
    return Search(code, [path for path in code if creates_server(language_of(path) or "", read(path))])


def names_sdk(manifest: bytes) -> bool:
    return bool(
        re.search(rb"modelcontextprotocol|mark3labs/mcp-go|fastmcp|(?:^|[\"'])mcp(?![\w-])", manifest, re.MULTILINE)
    )


def _likeliest(folders: dict[str, list[str]], projects: set[str]) -> list[str]:
    """Files that are named like a server, then those of projects that depend on an SDK, then those of small folders."""

    def rank(folder: str) -> tuple[bool, bool, int, str]:
        return "mcp" not in folder.lower(), projects.isdisjoint(ancestors(f"{folder}/")), len(folders[folder]), folder

    ordered = [path for folder in sorted(folders, key=rank) for path in sorted(folders[folder])]
    hint = re.compile("mcp|server", re.IGNORECASE).search
    named = [path for path in ordered if hint(path, path.rfind("/") + 1)]
    return list(dict.fromkeys([*named[:SEARCH_LIMIT], *ordered[:SEARCH_LIMIT]]))[:SEARCH_LIMIT]
