"""Noticing that a change edits the workflow that runs the gate. No action can stop that, but it can say so."""

from collections.abc import Iterator
from contextlib import suppress

from mcptrust.inputs.files import FileSource
from mcptrust.text.document import UnreadableError

_FOLDERS = (".github/workflows", ".github/actions")
_OTHER_PIPELINES = (".gitlab-ci.yml",)


def workflow_edits(base: FileSource, head: FileSource) -> Iterator[str]:
    """The paths of the added, changed and deleted workflows that name mcptrust on either side."""
    paths = set(_OTHER_PIPELINES)
    for tree in (base, head):
        for folder in _FOLDERS:
            with suppress(UnreadableError):
                paths.update(path for path, _ in tree.entries(folder) if path.lower().endswith((".yml", ".yaml")))
    for path in sorted(paths):
        before, after = _content(base, path), _content(head, path)
        if before != after and b"mcptrust" in (before + after).lower():
            yield path


def _content(tree: FileSource, path: str) -> bytes:
    with suppress(UnreadableError):
        return (tree.read(path) or b"").replace(b"\r\n", b"\n")
    return b""
