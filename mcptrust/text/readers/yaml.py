"""YAML 1.2, built from the parser's events: no tag is constructed, and aliases are counted before they are used."""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from mcptrust.model.location import Json
from mcptrust.text.limits import MAX_ALIAS_GROWTH, MAX_DEPTH
from mcptrust.text.readers.tree import TOO_DEEP, Place, ReadError, Tree, distinct_keys, finite

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
# A leading zero or a long run of digits is an identifier, which must keep its spelling.
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,99})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+\.[0-9]*)(?:[eE][-+]?[0-9]+)?")
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float", "merge")}
_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""")
_SAFE_TO_QUOTE = re.compile(r"""'(?:[^\w\s]|\\t|<[a-z ]+>)'""")
_LONG_TEXT = 20_000
_READ_DIFFERENTLY = re.compile(r"[\x85\u2028\u2029\ufeff]|[&*][\w-]++[:?][^\s]")
"""Line ends and anchors' names on which the two versions disagree."""
_NODE_COST = 16
"""What a node counts for against the limit on alias growth, in characters."""


@dataclass(slots=True)
class _Node:
    value: Json
    place: Place
    size: int
    height: int = 0
    written: str | None = None
    """A scalar's text, which is what it means as a key."""
    merges: bool = False


def read(text: str, *, several: bool = False) -> Tree:
    """One document, or with `several` the list of all."""
    # libyaml is many times faster. It knows only YAML 1.1, so what it refuses goes to the parser written in Python.
    if len(text) >= _LONG_TEXT and not _READ_DIFFERENTLY.search(text):
        with suppress(ReadError):
            return _read(text, several, pure=False)
    return _read(text, several, pure=True)


def _read(text: str, several: bool, pure: bool) -> Tree:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            builder = _Builder(YAML(typ="safe", pure=pure).parse(text))
            documents = list(builder.documents())
    except MarkedYAMLError as error:
        raise _explained(error, len(text.rstrip())) from None
    except ReaderError as error:
        raise ReadError("invalid YAML: it holds a control character", error.position) from None
    except (YAMLError, AssertionError, ValueError, OverflowError):
        # The library lets the last three escape for an unknown `%YAML` version and an escape beyond Unicode.
        raise ReadError("invalid YAML: a directive or an escape is not valid") from None
    if several:
        top = _sequence(documents, Place((0, len(text))))
    elif len(documents) > 1:
        raise ReadError("it holds more than one YAML document", documents[1].place.value[0])
    else:
        top = documents[0] if documents else _Node(None, Place((0, 0)), 0)
    return Tree(top.value, lambda: top.place, shadowed=builder.shadowed)


def _explained(error: MarkedYAMLError, end: int) -> ReadError:
    problem = _QUOTED.sub(lambda match: match[0] if _SAFE_TO_QUOTE.fullmatch(match[0]) else "text", str(error.problem))
    if "'\\t'" in problem:
        problem = "a tab is used for indentation; use spaces"
    mark = error.problem_mark
    if error.context_mark and (mark is None or mark.index >= end or "could not find" in problem):
        mark = error.context_mark
    return ReadError(f"invalid YAML: {problem}", min(mark.index, end) if mark else 0)


class _Builder:
    def __init__(self, stream: Iterator[Any]) -> None:
        self.shadowed: dict[int, list[str]] = {}
        self._stream = stream
        self._anchors: dict[str, _Node] = {}
        self._growth = 0
        # Holding these keeps their ids, by which `shadowed` knows them, from being reused.
        self._with_duplicates: list[Json] = []

    def documents(self) -> Iterator[_Node]:
        for event in self._stream:
            if isinstance(event, events.NodeEvent) and (node := self._node(event, 0)).value is not None:
                yield node

    def _node(self, event: Any, depth: int) -> _Node:
        place = Place((event.start_mark.index, event.end_mark.index))
        if isinstance(event, events.AliasEvent):
            return self._alias(event.anchor, place, depth)
        if isinstance(event, events.ScalarEvent):
            node = _scalar(event, place)
        else:
            if depth >= MAX_DEPTH:
                raise ReadError(TOO_DEEP, place.value[0])
            members = []
            while not isinstance(inner := next(self._stream), events.CollectionEndEvent):
                members.append(self._node(inner, depth + 1))
            place.value = (place.value[0], inner.end_mark.index)
            build = self._mapping if isinstance(event, events.MappingStartEvent) else _sequence
            node = build(members, place)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, anchor: str, place: Place, depth: int) -> _Node:
        target = self._anchors.get(anchor)
        if target is None:
            cause = "an alias names no earlier anchor (put quotes around a value that starts with *)"
            raise ReadError(f"invalid YAML: {cause}", place.value[0])
        self._growth += target.size
        if self._growth > MAX_ALIAS_GROWTH:
            raise ReadError("its YAML aliases expand to too large a document", place.value[0])
        if depth + target.height > MAX_DEPTH:
            raise ReadError(TOO_DEEP, place.value[0])
        place.children = target.place.children
        return _Node(target.value, place, target.size, target.height, target.written, target.merges)

    def _mapping(self, members: list[_Node], place: Place) -> _Node:
        value: dict[str, Json] = {}
        places: dict[str | int, Place] = {}
        own: list[tuple[str, _Node]] = []
        for key, member in zip(members[::2], members[1::2], strict=True):
            if key.written is None:
                raise ReadError("a YAML key is a list or a map (put quotes around {{...}})", key.place.value[0])
            member.place.key = key.place.value
            if key.merges:
                for name, inherited, written_at in _merged(member):
                    value.setdefault(name, inherited)
                    places.setdefault(name, written_at)
            else:
                own.append((key.written, member))
        for name, (written, member) in zip(distinct_keys([written for written, _ in own]), own, strict=True):
            value[name], places[name] = member.value, member.place
            if name != written:
                self.shadowed.setdefault(id(value), []).append(name)
                self._with_duplicates.append(value)
        place.children = places
        return _collection(value, members, place)


def _scalar(event: Any, place: Place) -> _Node:
    text = event.value
    if not text.isascii():
        # JSON writes a character beyond the basic plane as two escapes, and YAML is a superset of JSON.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    typed = event.tag in _TYPED_TAGS if event.tag else not event.style
    value = _typed(text) if typed else text
    return _Node(value, place, _NODE_COST + len(text), written=text, merges=typed and text == "<<")


def _typed(text: str) -> Json:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return finite(text) if _FLOAT.fullmatch(text) else text


def _sequence(members: list[_Node], place: Place) -> _Node:
    place.children = {index: member.place for index, member in enumerate(members)}
    return _collection([member.value for member in members], members, place)


def _collection(value: Json, members: list[_Node], place: Place) -> _Node:
    size = _NODE_COST + sum(member.size for member in members)
    return _Node(value, place, size, 1 + max((member.height for member in members), default=0))


def _merged(node: _Node) -> Iterator[tuple[str, Json, Place]]:
    """The members that a `<<` key brings in."""
    places = (node.place.children or {}).values()
    sources = zip(node.value, places, strict=True) if isinstance(node.value, list) else [(node.value, node.place)]
    for source, place in sources:
        if not isinstance(source, dict) or place.children is None:
            raise ReadError("invalid YAML: << takes a map or a list of maps", place.value[0])
        for name, value in source.items():
            yield name, value, place.children[name]
