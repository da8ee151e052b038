"""The strings of a target one by one, each with the words and the place by which a finding names it."""

from collections.abc import Iterator
from dataclasses import dataclass

from mcptrust.model.location import Location, Pointer, dotted, strings
from mcptrust.model.target import Item, Target
from mcptrust.text.escape import shorten

_LABEL_PART = 80


@dataclass(frozen=True, slots=True)
class Field:
    text: str
    label: str
    """The subject of a message: `The description of tool "add"`."""
    location: Location = Location()
    tool: str | None = None
    path: str | None = None
    is_name: bool = False
    """Whether programs match it exactly, as they do a key, a tool's name or a word of a command."""

    @classmethod
    def of_item(cls, item: Item, pointer: Pointer, text: str, on_key: bool) -> "Field":
        owner = f'{item.kind.noun} "{shorten(item.name, _LABEL_PART)}"' if item.name else "the server"
        is_name = on_key or pointer == ("name",)
        label = f"{_part(pointer, on_key)} of {owner}"
        # Keys and the names of resources can be titles in any language.
        exact = is_name and is_identifier(text)
        return cls(text, label, item.at(pointer, on_key), item.name or None, dotted(pointer), exact)

    @classmethod
    def of_entry(cls, target: Target, pointer: Pointer, text: str, on_key: bool) -> "Field":
        label = f"{_part(pointer, on_key)} of the server's entry"
        return cls(text, label, target.location.at(*pointer, on_key=on_key), None, dotted(pointer), is_identifier(text))


def items_of(target: Target) -> Iterator[Item]:
    """Every tool, prompt and resource of every listing, and each listing's own fields."""
    for listing in target.listings:
        if listing.about:
            yield listing.about
        yield from listing.items


def fields_of(item: Item) -> Iterator[Field]:
    return (Field.of_item(item, pointer, text, on_key) for pointer, text, on_key in strings(item.raw))


def _part(pointer: Pointer, on_key: bool) -> str:
    path = shorten(dotted(pointer), _LABEL_PART)
    if on_key:
        return f"The key {path}"
    return f"The {path}" if path in ("name", "title", "description") else f"The field {path}"


def is_identifier(text: str) -> bool:
    """Whether it is one word, with no visible character beyond the Latin, Greek and Cyrillic alphabets."""
    return " " not in text and not any(char > "\u052f" and char.isprintable() and not _is_mark(char) for char in text)


def _is_mark(char: str) -> bool:
    return char in "\u115f\u1160\u2800\u3164\uffa0" or "\ufe00" <= char <= "\ufe0f" or char >= "\U000e0000"
