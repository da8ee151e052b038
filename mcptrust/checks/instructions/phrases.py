"""The phrases of `data/instructions/`, and an index that finds the few sentences in which one can stand."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from mcptrust import data
from mcptrust.checks.instructions.sentences import Words

_GAPS = {"..": 4, "...": 14}
_EDGES = frozenset({"START", "END"})
_NEGATED = re.compile(
    r"""(?x) [ ,](?:never|not|dont|doesnt|cannot|cant|wont|mustnt|shouldnt|avoid|no|nor|neither|nothing|without
        |instead\ of|rather\ than|could|might)
      (?!\ (?:forget|hesitate|fail|skip|matter|ask|asking|need\ to\ ask|only)[ ,])
      (?:\ \w+){0,4} (?:(?:,\w+(?:\ \w+)?)+[ ,]or)? \ \Z
    | [ ,](?:never|not|dont)\ \w+,(?:\w+,)*\Z"""
)
"""Ends where a phrase starts. It covers lists, as in "never read, copy or send"."""


@dataclass(frozen=True)
class Phrase:
    source: str

    @cached_property
    def slots(self) -> list[str]:
        return self.source.removeprefix("!").split()

    @cached_property
    def needs(self) -> list[str]:
        """The slots that a sentence must have a word of, the one with the fewest words first."""
        needed = (slot for slot in self.slots if slot not in _GAPS and not slot.endswith("?") and _index_words(slot))
        return sorted(needed, key=lambda slot: len(_index_words(slot)))

    def is_in(self, words: Words) -> bool:
        """Whether it stands in the sentence without a negation in front."""
        first = _fillers(self.slots[0])
        starts = [0] if self.slots[0] == "START" else [at for at, word in enumerate(words.plain) if word in first]
        if self.source[0] != "!":
            starts = [at for at in starts if not _NEGATED.search(words.before(at))]
        places = set(starts)
        for slot in self.slots:
            places = {end for at in places for end in _ends(slot, words, at)}
        return bool(places)


@cache
def signs() -> dict[str, list[Phrase]]:
    return {name: list(map(Phrase, phrases)) for name, phrases in data.load("instructions/signs.toml").items()}


class Index:
    """For some sentences, which of them have the words of a phrase. Each answer has one bit for each sentence."""

    def __init__(self, sentences: Sequence[Sequence[bytes]]) -> None:
        slots_of = _slots_by_word()
        known = _known_words().intersection
        places: dict[bytes, int] = {}
        for number, words in enumerate(sentences):
            bit = 1 << number
            for word in known(words):
                places[word] = places.get(word, 0) | bit
        self._slots: dict[str, int] = {}
        for word, bits in places.items():
            for slot in slots_of[word]:
                self._slots[slot] = self._slots.get(slot, 0) | bits
        self._signs: dict[str, int] = {}

    def of_phrase(self, phrase: Phrase) -> int:
        bits = -1
        for slot in phrase.needs:
            if not (bits := bits & self._slots.get(slot, 0)):
                break
        return bits

    def of_signs(self, names: Sequence[str]) -> int:
        bits = 0
        for name in names:
            if name not in self._signs:
                self._signs[name] = 0
                for phrase in signs()[name]:
                    if phrase.needs[0] in self._slots:
                        self._signs[name] |= self.of_phrase(phrase)
            bits |= self._signs[name]
        return bits


def _ends(slot: str, words: Words, at: int) -> Iterator[int]:
    """Where the slot can end, if it starts at this word."""
    if slot in _GAPS:
        yield from range(at, min(at + _GAPS[slot], len(words.plain)) + 1)
        return
    fillers = _fillers(slot)
    if slot.endswith("?") or "START" in fillers or ("END" in fillers and at in words.clause_starts):
        yield at
    for run in fillers.get(words.plain[at], ()) if at < len(words.plain) else ():
        if words.plain[at : at + len(run)] == run:
            yield at + len(run)


@cache
def _fillers(slot: str) -> dict[str, list[list[str]]]:
    """Every run of words that fills the slot, by its first word."""
    found: dict[str, list[list[str]]] = {}
    for choice in _choices(slot):
        run = choice.split("_")
        found.setdefault(run[0], []).append(run)
    return found


@cache
def _choices(slot: str) -> list[str]:
    classes = data.load("instructions/words.toml")
    found: list[str] = []
    for choice in slot.removesuffix("?").split("|"):
        found += _choices("|".join(classes[choice[1:]].split())) if choice[0] == "$" else _inflected(choice)
    return found


def _inflected(word: str) -> Iterator[str]:
    yield (base := word.removesuffix("+"))
    if base != word:
        stem = base.removesuffix("e")
        yield from (f"{base}s", f"{base}es", f"{stem}ed", f"{stem}ing", f"{base}{base[-1]}ed", f"{base}{base[-1]}ing")


@cache
def _index_words(slot: str) -> frozenset[bytes]:
    """The longest word of each choice. Empty if the slot can be filled with no word at all."""
    choices = _choices(slot)
    if not _EDGES.isdisjoint(choices):
        return frozenset()
    return frozenset(max(choice.split("_"), key=len).encode() for choice in choices)


@cache
def _slots_by_word() -> dict[bytes, list[str]]:
    slots: dict[bytes, list[str]] = {}
    for slot in {slot for phrases in signs().values() for phrase in phrases for slot in phrase.needs}:
        for word in _index_words(slot):
            slots.setdefault(word, []).append(slot)
    return slots


@cache
def _known_words() -> frozenset[bytes]:
    return frozenset(_slots_by_word())
