"""Recognising credentials, and replacing them with placeholders.

Redaction replaces the secret alone, so that commands, packages, hosts and prose stay readable to the rules. It is
idempotent, takes linear time, and returns the very object that it was given when there is nothing to replace.
"""

from collections.abc import Callable, Iterable, Sequence

from mcptrust.model.location import Json, Pointer
from mcptrust.text.secrets.schemas import find_in_schemas
from mcptrust.text.secrets.shapes import find_shapes, may_hold_shape
from mcptrust.text.secrets.values import PLACEHOLDER, UNSURE, Hit, Secret

__all__ = [
    "PLACEHOLDER",
    "UNSURE",
    "Secret",
    "confirmed_kinds",
    "entry_secrets",
    "redact",
    "redact_entry",
    "redact_line",
    "redact_value",
]


def confirmed_kinds(text: str) -> list[str]:
    """The kinds of the placeholders in a redacted text, without those that only may have been secrets."""
    return [kind for kind in PLACEHOLDER.findall(text) if kind != UNSURE]


def redact(text: str) -> str:
    """The text with every credential of a known shape replaced."""
    return _replace(text, find_shapes(text))


def redact_line(text: str, *, former: bool = False) -> str:
    """A command line, URL or line of a log without the literals that a key, option or place gives away either."""
    from mcptrust.text.secrets.places import find_in_text

    return _replace(text, find_in_text(text, former=former))


def redact_value(value: Json) -> Json:
    """`redact` for every key and string at any depth, and no secret as a parameter's default or example."""
    if may_hold_shape(value):
        value = _rebuild(value, (), lambda _, leaf: redact(leaf) if isinstance(leaf, str) else leaf)
    return _without(value, secrets) if (secrets := find_in_schemas(value)) else value


def redact_entry(entry: Json, *, former: bool = False) -> Json:
    """A config entry without its literal secrets, which the key or option in front of them can also give away.

    `former` hides only what release 1.0.0 did. That form is for matching its locks and waivers, and is never shown.
    """
    from mcptrust.text.secrets.entries import find_in_entry

    if not entry:
        return entry
    clean = _without(entry, find_in_entry(entry, former))
    return _without(clean, secrets) if not former and (secrets := find_in_schemas(clean)) else clean


def entry_secrets(entry: Json) -> list[Secret]:
    """Every literal secret among the values of an unredacted entry or document, in document order."""
    from mcptrust.text.secrets.entries import find_in_entry

    return find_in_entry(entry)


def _without(value: Json, secrets: list[Secret]) -> Json:
    found: dict[Pointer, list[Secret]] = {}
    for secret in secrets:
        found.setdefault(secret.pointer, []).append(secret)
    return _rebuild(value, (), lambda pointer, leaf: _replace(str(leaf), found[pointer]) if pointer in found else leaf)


def _replace(text: str, hits: Sequence[Hit | Secret]) -> str:
    if not hits:
        return text
    pieces, done = [], 0
    for hit in hits:
        pieces += [text[done : hit.start], f"<redacted:{hit.kind}>"]
        done = hit.end
    return "".join([*pieces, text[done:]])


def _rebuild(value: Json, pointer: Pointer, leaf: Callable[[Pointer, Json], Json]) -> Json:
    if isinstance(value, list):
        items = [_rebuild(child, (*pointer, index), leaf) for index, child in enumerate(value)]
        return value if _same(items, value) else items
    if isinstance(value, dict):
        keys = _redact_keys(value)
        items = [_rebuild(child, (*pointer, key), leaf) for key, child in value.items()]
        return value if _same(keys, value) and _same(items, value.values()) else dict(zip(keys, items, strict=True))
    return leaf(pointer, value)


def _redact_keys(mapping: dict[str, Json]) -> list[str]:
    """Keys that redact to the same text are numbered, or one value could hide another."""
    keys: list[str] = []
    taken = set(mapping)
    for key in mapping:
        clean = redact(key)
        if clean is not key:
            while clean in taken:
                clean += f" ({len(keys) + 1})"
            taken.add(clean)
        keys.append(clean)
    return keys


def _same(new: Iterable[Json], old: Iterable[Json]) -> bool:
    return all(one is other for one, other in zip(new, old, strict=True))
