"""Which repository and commit a folder holds, read from `.git` without starting git."""

import re
from contextlib import suppress
from pathlib import Path

from mcptrust.text.secrets import redact

_ORIGIN = re.compile(r'\[remote "origin"\][^\[]*?\burl\s*=\s*(\S+)')
# Only the end of the path is taken: credentials stand before the host.
_OWNER_AND_NAME = re.compile(r"(?:://[^/]*/|^[^/]*:)(?:[^@]*/)?([\w.-]+/[\w.-]+?)(?:\.git)?/?$")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_READ_LIMIT = 1 << 24


def origin_of(root: Path) -> str | None:
    """`acme/app at 1a2b3c4`. None without a remote called origin, where a reader could look the commit up."""
    own = root / ".git"
    if linked := _read(own).removeprefix("gitdir: "):
        own = root / linked
    shared = own / _read(own / "commondir")
    head = _read(own / "HEAD")
    if head.startswith("ref: refs/"):
        branch = head.removeprefix("ref: ")
        packed = (line for line in _read(shared / "packed-refs").splitlines() if line.endswith(f" {branch}"))
        head = _read(shared / branch) or next(packed, "")
    commit = head[:7] if _COMMIT.match(head) else None
    url = _ORIGIN.search(_read(shared / "config"))
    name = url and _OWNER_AND_NAME.search(url[1][:500])
    if not name:
        return None
    return redact(f"{name[1]} at {commit}" if commit else name[1])


def _read(file: Path) -> str:
    with suppress(OSError, ValueError):
        if file.is_file():
            with file.open(encoding="utf-8") as stream:
                return stream.read(_READ_LIMIT).strip()
    return ""
