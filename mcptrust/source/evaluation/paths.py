"""File paths and URLs as text."""

import posixpath
from collections.abc import Sequence

from mcptrust.source.evaluation.text import interleave
from mcptrust.source.evaluation.values import Either, Known, Text, Unknown, Value, string

ROOT = "/<root>/"
"""Where the scanned files are taken to lie, so that a path built from `__file__` leads back to one of them."""
HOME, WORKING_FOLDER = "~", "."


def joined(parts: Sequence[Value]) -> Value:
    """A path object. It is never a bare placeholder, so that its `name` can be told from a field of an argument."""
    if parts and all(isinstance(part, Known) and not isinstance(part.value, str) for part in parts):
        return Unknown()
    path = interleave(parts, Known("/"))
    if isinstance(path, Known) and str(path.value).startswith(ROOT):
        return Known(posixpath.normpath(str(path.value)), path.at)
    return Text([path]) if isinstance(path, Unknown | Either) else path


def folder(path: Value) -> Value:
    return Known(posixpath.dirname(str(path.value)), path.at) if isinstance(path, Known) else path


def url(reference: Value, base: Value | None) -> Value:
    if base is None or "://" in (string(reference) or ""):
        return reference
    return joined([folder(base) if (string(base) or "").startswith(ROOT) else base, reference])
