"""The three kinds of pattern in policies and waivers: names, paths and URLs."""

import posixpath
import re
from collections.abc import Callable, Sequence
from itertools import groupby
from urllib.parse import unquote, urlsplit


def name_matches(pattern: str, name: str) -> bool:
    """`*` stands for any run of characters, and everything else for itself."""
    first, *rest = pattern.split("*")
    if not rest:
        return name == pattern
    if not name.startswith(first):
        return False
    position = len(first)
    for piece in rest[:-1]:
        position = name.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return name[position:].endswith(rest[-1])


def path_matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """A test for paths from the root. As in `.gitignore`, a folder covers its files, a pattern with no slash matches
    at any depth, only `**` crosses folders, and `!` takes back what an earlier pattern matched.

    pathspec would change what stored policies mean: here `[id]` is a folder's name, and `docs/**.json` crosses folders.
    """
    if not patterns:
        return lambda _: False
    import regex

    # `regex` guards against the backtracking that a pattern with many stars causes in `re`.
    runs = [
        (
            regex.compile("|".join(_path_expression(one.strip().removeprefix("!")) for one in run), regex.DOTALL),
            is_match,
        )
        for is_match, run in groupby(reversed(patterns), key=lambda one: not one.strip().startswith("!"))
    ]
    return lambda path: next((is_match for compiled, is_match in runs if compiled.match(path)), False)


def _plain(pattern: str) -> str:
    return pattern.strip().replace("\\", "/").rstrip("/")


def _path_expression(pattern: str) -> str:
    pattern = _plain(pattern)
    anywhere = "" if "/" in pattern else "(?:.*/)?"
    wild = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    pieces = re.split(r"(\*\*/?|\*|\?)", pattern.removeprefix("./").lstrip("/"))
    return anywhere + "".join(wild.get(piece) or re.escape(piece) for piece in pieces) + r"(?:/|\Z)"


def url_matches(pattern: str, url: str) -> bool:
    """Scheme, host, port and path match separately, so no path or user name can pose as a host.

    A pattern with no port means any port, and one with no path any path.
    """
    try:
        wanted, found = _url_parts(pattern), _url_parts(url)
    except ValueError:
        return False
    scheme, host, port, path = found
    port = port or {"https": "443", "wss": "443", "http": "80", "ws": "80"}.get(scheme, "")
    return (
        name_matches(wanted[0], scheme)
        and name_matches(wanted[1], host)
        and name_matches(wanted[2] or "*", port)
        and any(name_matches(wanted[3].rstrip("/") or "*", form) for form in (path.rstrip("/"), path + "/"))
    )


def host_of(url: str) -> str:
    try:
        return _url_parts(url)[1]
    except ValueError:
        return ""


def _url_parts(url: str) -> tuple[str, str, str, str]:
    # Clients read a backslash as a slash, and decode and resolve what they are given.
    scheme, _, rest = url.strip().replace("\\", "/").partition("://")
    parts = urlsplit(f"//{rest}")
    port = parts.netloc.rpartition("@")[2].rpartition("]")[2].partition(":")[2]
    path = posixpath.normpath(unquote(parts.path)) if parts.path else ""
    return scheme.lower(), unquote(parts.hostname or "").lower().rstrip("."), port, path
