"""A short before and after of two values."""

from mcptrust.model.location import Json
from mcptrust.text.escape import as_text, shorten

_CONTEXT = 40
_SHORT = 280


def excerpts(before: Json, after: Json, limit: int | None = _SHORT) -> tuple[str, str]:
    """Both values as text, cut down to where they differ. A missing one is empty."""
    old, new = ("" if value is None else as_text(value) for value in (before, after))
    if max(len(old), len(new)) <= (limit or _SHORT):
        return old, new
    same_start = _agreeing(old, new)
    same_end = _agreeing(old[same_start:][::-1], new[same_start:][::-1])
    start, tail = max(0, same_start - _CONTEXT), max(0, same_end - _CONTEXT)

    def cut(text: str) -> str:
        differing = "…" * bool(start) + text[start : len(text) - tail] + "…" * bool(tail)
        return shorten(differing, limit) if limit else differing

    return cut(old), cut(new)


def before_and_after(before: Json, after: Json, limit: int | None = _SHORT) -> str:
    old, new = excerpts(before, after, limit)
    if before is None or after is None:
        return f"added: {new}" if before is None else f"removed: {old}"
    return f"{old} → {new}"


def _agreeing(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))
