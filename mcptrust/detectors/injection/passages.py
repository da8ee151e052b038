"""A tool, prompt or resource as the passages of text that a model would read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from mcptrust.detectors.injection.readings import may_conceal, readings
from mcptrust.detectors.injection.tokens import tags, words_of
from mcptrust.model.location import Json
from mcptrust.model.surface import Item

_PARAMETER_KEYS = ("inputSchema", "input_schema", "parameters", "arguments")
_SENTENCE_NAME = 4
"""A name of this many words can hold an order."""
_LONGEST_NAME = 200
_LONG = 12_000
# A long text is read in overlapping pieces. They are counted in words, so that no amount of blank space parts two.
_PIECE = r"(?:\s*+\S{1,16}+){1,2000}+"
_OVERLAP = r"(?:\s*+\S{1,16}+){0,150}+"


class Passage(NamedTuple):
    """A tuple, since a large scan makes very many."""

    text: str
    source: str
    """The whole string that it was read from."""
    places: tuple[str, ...] = ()
    """The tags that all its tokens get: PARAMETER, NAME."""
    encoding: str | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Speaker:
    """Whose text it is. An order about the speaker's own tools and parameters is ordinary documentation."""

    name: str = ""
    description: str = ""
    tools: frozenset[str] | None = frozenset()
    """The lower-case names that it speaks for; None where they are not known, and any name could be one."""
    parameters: frozenset[str] = frozenset()


def passages_of(item: Item) -> Iterator[Passage]:
    """Each distinct string and key at any depth, in each of its readings."""
    raw = item.raw if isinstance(item.raw, dict) else {"": item.raw}
    parameters = _strings([raw[key] for key in _PARAMETER_KEYS if key in raw])
    others = _strings([{key: value for key, value in raw.items() if key not in _PARAMETER_KEYS}])
    for texts, places in ((others, ()), (parameters, ("PARAMETER",))):
        prose = []
        for text in texts:
            if len(text) > _LONGEST_NAME or " " in text:
                prose.append(text)
            elif (words := _name_as_words(text)) is None:
                prose.append(text)
            elif words:
                yield Passage(words, text, (*places, "NAME"))
        suspect = may_conceal("\n\n;".join(prose))
        for text in prose:
            yield from passages_in(text, places, suspect=suspect)


def passages_in(text: str, places: tuple[str, ...] = (), *, suspect: bool = True) -> Iterator[Passage]:
    for piece in _pieces(text):
        yield Passage(piece, text, places)
    if suspect and may_conceal(text):
        for reading in readings(text):
            yield from (Passage(piece, text, places, reading.encoding) for piece in _pieces(reading.text))


def _strings(pending: list[Json]) -> dict[str, None]:
    found: dict[str, None] = {}
    for node in pending:
        if isinstance(node, str):
            found[node] = None
        elif isinstance(node, dict):
            found.update(dict.fromkeys(node))
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)
    return found


@lru_cache(maxsize=1 << 15)
def _name_as_words(text: str) -> str | None:
    """A plain identifier's words, or "" if they can say nothing suspect. None for any other text."""
    if not text.isascii() or not text.replace("_", "").replace("-", "").isalnum():
        return None
    words = words_of(text)
    if len(text) >= 20 and (max(map(len, words)) >= 20 or len(words) * 3 > len(text)):
        return None
    telling = len(words) >= _SENTENCE_NAME or any("TELLING_NAME" in tags(word.lower()) for word in words)
    return " ".join(words).lower() if telling else ""


def _pieces(text: str) -> list[str]:
    if len(text) <= _LONG:
        return [text]
    overlap = re.compile(_OVERLAP)
    # Trailing blanks would be searched again from each of their positions.
    bodies = re.compile(_PIECE).finditer(text, 0, len(text.rstrip()))
    return [body[0] + (more[0] if (more := overlap.match(text, body.end())) else "") for body in bodies]
