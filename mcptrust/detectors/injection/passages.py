"""A tool, prompt or resource as the passages of text that a model would read."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple

from mcptrust.detectors.injection.readings import Reading, may_conceal, readings
from mcptrust.detectors.injection.sieve import sieve
from mcptrust.detectors.injection.tokens import words_of
from mcptrust.model.location import Json
from mcptrust.model.surface import Item

_PARAMETER_KEYS = ("inputSchema", "input_schema", "parameters", "arguments")
_SCHEMA_WORDS = frozenset({"type", "description", "title", "default", "properties", "items", "required", "enum"})
_LONGEST_CACHED = 200
_SHORTEST_CONCEALMENT = 12
_LONG = 12_000
# A long text is read in overlapping pieces. They are counted in words, so that no amount of blank space parts two.
_PIECE = r"(?:\s*+\S{1,16}+){1,2000}+"
_OVERLAP = r"(?:\s*+\S{1,16}+){0,150}+"


class Passage(NamedTuple):
    """A tuple, since a large scan makes very many."""

    text: str
    source: str
    """The whole string that it was read from."""
    candidates: int
    """The patterns that the sieve let through."""
    places: tuple[str, ...] = ()
    """The tags that all its tokens get: PARAMETER, NAME, DECLARED."""
    encoding: str | None = None


@dataclass(frozen=True, eq=False)
class Speaker:
    """Whose text it is. An order about the speaker's own tools and parameters is ordinary documentation."""

    item: Item
    tools: frozenset[str] | None
    """The lower-case names that it speaks for; None where they are not known, and any name could be one."""

    @cached_property
    def parameters(self) -> frozenset[str]:
        return frozenset(name for name, _, _ in self.item.parameters)

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        """The lower-case names of its parameters at any depth, and the values that they take."""
        schemas = [schema for _, schema, _ in self.item.parameters]
        choices = (text for text in _strings(schemas) if " " not in text and text not in _SCHEMA_WORDS)
        return frozenset(text.lower() for text in (*self.parameters, *choices))

    def passages(self) -> Iterator[Passage]:
        """Each distinct string and key at any depth, in each reading that could hold a signal."""
        raw = self.item.raw if isinstance(self.item.raw, dict) else {"": self.item.raw}
        others = _strings([{key: value for key, value in raw.items() if key not in _PARAMETER_KEYS}])
        yield from chain.from_iterable(map(passages_in, others))
        schemas = _strings([raw[key] for key in _PARAMETER_KEYS if key in raw])
        for passage in chain.from_iterable(map(passages_in, schemas)):
            declared = ("DECLARED",) if passage.source in self.parameters else ()
            yield passage._replace(places=("PARAMETER", *passage.places, *declared))


def passages_in(text: str) -> Iterable[Passage]:
    return _cached_passages(text) if len(text) <= _LONGEST_CACHED else _passages(text)


@lru_cache(maxsize=1 << 16)
def _cached_passages(text: str) -> tuple[Passage, ...]:
    return tuple(_passages(text))


def _passages(text: str) -> Iterator[Passage]:
    is_name = len(text) <= _LONGEST_CACHED and text.isascii() and text.replace("_", "").replace("-", "").isalnum()
    plain = " ".join(words_of(text)).lower() if is_name else text
    versions = [Reading(plain)]
    # Base64 can pass for a name, but falls into far more parts.
    if len(text) >= _SHORTEST_CONCEALMENT and (may_conceal(plain) or (is_name and plain.count(" ") * 4 > len(text))):
        versions += readings(text)
    for version in versions:
        for piece in _pieces(version.text):
            if candidates := sieve().candidates(piece):
                yield Passage(piece, text, candidates, ("NAME",) if is_name else (), version.encoding)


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


def _pieces(text: str) -> list[str]:
    if len(text) <= _LONG:
        return [text]
    overlap = re.compile(_OVERLAP)
    # Trailing blanks would be searched again from each of their positions.
    bodies = re.compile(_PIECE).finditer(text, 0, len(text.rstrip()))
    return [body[0] + (more[0] if (more := overlap.match(text, body.end())) else "") for body in bodies]
