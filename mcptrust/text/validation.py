"""Errors about what a document says, which name the line and the nearest valid name."""

from collections.abc import Iterable

from mcptrust.model.location import Pointer
from mcptrust.text.document import Document, UnreadableError
from mcptrust.text.escape import shorten
from mcptrust.text.secrets import redact


def nearest(word: str, names: Iterable[str]) -> str:
    """The valid name that is most like a mistyped one."""
    import difflib

    by_folded = {name.lower(): name for name in names}
    return by_folded[difflib.get_close_matches(word.lower()[:100], by_folded, n=1, cutoff=0)[0]]


def invalid(document: Document, pointer: Pointer, cause: str, on_key: bool = False) -> UnreadableError:
    return UnreadableError(shorten(redact(cause), 600), document.path, document.span(pointer, on_key).line)


def refuse_duplicates(document: Document) -> None:
    for pointer in document.duplicates:
        key = str(pointer[-1]).rpartition(" (duplicate")[0]
        raise invalid(document, pointer, f"the key '{key}' is given more than once; keep one", on_key=True)
