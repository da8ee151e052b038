"""A tool, prompt or resource as the passages of text that a model would read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, filterfalse, takewhile
from operator import itemgetter
from typing import NamedTuple

from mcptrust.checks.injection.decodings import decodings
from mcptrust.checks.injection.prefilter import prefilter
from mcptrust.checks.injection.tokens import tags, tokeniser
from mcptrust.checks.unicode.hidden import TAG
from mcptrust.model.location import Json
from mcptrust.model.target import Item
from mcptrust.text.identifiers import words_of

_PARAMETER_KEYS = ("inputSchema", "input_schema", "parameters", "arguments")
_SCHEMA_WORDS = frozenset(
    {"type", "description", "title", "default", "properties", "items", "required", "enum", "object", "string"}
)
_NAME = re.compile(r"[A-Za-z0-9_-]{1,200}")
_PLAIN_NAME = re.compile(r"(?:[_-]?+[A-Za-z][a-z]{1,18}+(?![a-z]))++")
"""Words in any style, which hold nothing to decode."""
_LISTED_ARGUMENT = re.compile(r"^[ \t*-]{0,12}`?([A-Za-z]\w{1,40})`?(?: \([^)\n]{1,30}\))?:", re.MULTILINE)
"""An entry of a docstring's list of arguments, which is all that a tool without a schema has."""
_NOT_A_SUBJECT = frozenset({"TOOL_VERB", "THE", "EVERY", "INTO", "FILLER", "ADVERB", "TOOL"})
_LONGEST_CACHED = 200
_SHORTEST_CONCEALMENT = 12
_WORDS_KEPT_FOR_RESULTS = 8000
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
    """The patterns that the prefilter let through."""
    places: tuple[str, ...] = ()
    """The tags that all its tokens get: DESCRIPTION, PARAMETER, NAME, DECLARED, RESULT."""
    encoding: str | None = None


@dataclass(frozen=True, eq=False)
class Speaker:
    """Whose text it is. An order about the speaker's own tools and parameters is ordinary documentation."""

    item: Item
    tools: frozenset[str] | None
    """The lower-case names that it speaks for; None where they are not known, and any name could be one."""

    @cached_property
    def spellings(self) -> frozenset[str]:
        """The names that it speaks for, also as `get-page` for `get_page`."""
        names = self.tools or frozenset()
        own = words_of(self.item.name[:_LONGEST_CACHED])
        return names.union(joint.join(own) for joint in ("_", "-", ""))

    @cached_property
    def parameters(self) -> frozenset[str]:
        return frozenset(name for name, _, _ in self.item.parameters)

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        """The lower-case names of its parameters at any depth, and the values that they take."""
        schemas = [schema for _, schema, _ in self.item.parameters]
        choices = (text for text in _strings(schemas) if " " not in text and text not in _SCHEMA_WORDS)
        listed = _LISTED_ARGUMENT.findall(self.item.description[:_LONG])
        arguments = (name for name in listed if "TOOL_VERB" not in tags(words_of(name)[0]))
        return frozenset(text.lower() for text in (*self.parameters, *choices, *arguments))

    @cached_property
    def title(self) -> frozenset[str]:
        """The tags of the words of its name."""
        return frozenset().union(*map(tags, words_of(self.item.name[:_LONGEST_CACHED])))

    @cached_property
    def summary(self) -> list[frozenset[str]]:
        """The tags of each token of its first sentence."""
        opening = self.item.description[: 2 * _LONGEST_CACHED].lstrip()
        tokens = map(itemgetter(0), tokeniser(opening).finditer(opening))
        return list(takewhile(lambda one: "STOP" not in one, map(tags, tokens)))

    @cached_property
    def topic(self) -> frozenset[str]:
        """The words with which it says what it is for."""
        return frozenset(filter(str.islower, self.title.union(*self.summary)))

    @cached_property
    def kin(self) -> frozenset[str]:
        """The tags of identifiers that share a subject with it, as `update_page` does with `get_page`."""
        return frozenset("+" + word for word in self.title if word.islower() and _NOT_A_SUBJECT.isdisjoint(tags(word)))

    @cached_property
    def texts(self) -> tuple[dict[str, Json], dict[str, Json]]:
        """The distinct strings and keys at any depth: those outside its parameters, and those inside."""
        raw = dict(self.item.raw) if isinstance(self.item.raw, dict) else {"": self.item.raw}
        schemas = [raw.pop(key) for key in _PARAMETER_KEYS if key in raw]
        return _strings([raw]), _strings(schemas)

    def passages(self) -> Iterator[Passage]:
        """Each text in each decoding that could hold a signal."""
        outside, inside = self.texts
        for passage in chain.from_iterable(map(passages_in, outside)):
            is_description = passage.source == self.item.description
            yield passage._replace(places=(*passage.places, "DESCRIPTION")) if is_description else passage
        for passage in chain.from_iterable(map(passages_in, filterfalse(_SCHEMA_WORDS.__contains__, inside))):
            declared = ("DECLARED",) if passage.source in self.parameters else ()
            yield passage._replace(places=("PARAMETER", *passage.places, *declared))


def passages_in(text: str) -> tuple[Passage, ...]:
    return _cached_passages(text) if len(text) <= _LONGEST_CACHED else _passages(text)


def result_passages(text: str) -> Iterator[Passage]:
    """The same for a tool's result, in which fewer signals count."""
    # A proxy runs for days, and results bring new ids for ever.
    prefilter().trim(_WORDS_KEPT_FOR_RESULTS)
    for passage in _passages(text):
        if candidates := passage.candidates & prefilter().for_results:
            yield passage._replace(candidates=candidates, places=("RESULT",))


def _passages(text: str) -> tuple[Passage, ...]:
    is_name = " " not in text and _NAME.fullmatch(text)
    places = ("NAME",) if is_name else ()
    versions: list[tuple[str, str | None]] = [(" ".join(words_of(text)) if is_name else text, None)]
    if len(text) >= _SHORTEST_CONCEALMENT and not (is_name and _PLAIN_NAME.fullmatch(text)):
        versions += decodings(text)
    candidates = prefilter().candidates
    found: list[Passage] = []
    for version, encoding in versions:
        for piece in _pieces(version) if len(version) > _LONG else (version,):
            if patterns := candidates(piece):
                found.append(Passage(piece, text, patterns, places, encoding))
    return tuple(found)


_cached_passages = lru_cache(maxsize=1 << 16)(_passages)


def _strings(pending: list[Json]) -> dict[str, Json]:
    """Every string and key, as the keys of a dict, which keeps their order."""
    found: dict[str, Json] = {}
    for node in pending:
        if isinstance(node, str):
            found[node] = None
        elif isinstance(node, dict):
            found.update(node)
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)
    return found


def _pieces(text: str) -> list[str]:
    if not text.isascii():
        # Tag characters are read apart, as what they spell. Here one parts two words as well as many do.
        text = re.sub(f"({TAG}){TAG}++", r"\1", text)
    overlap = re.compile(_OVERLAP)
    # Trailing blanks would be searched again from each of their positions.
    bodies = re.compile(_PIECE).finditer(text, 0, len(text.rstrip()))
    return [body[0] + (more[0] if (more := overlap.match(text, body.end())) else "") for body in bodies]
