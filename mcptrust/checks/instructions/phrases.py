"""The phrases of `data/instructions/`, and an index that finds the few sentences in which one can stand."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from operator import or_

from mcptrust import data
from mcptrust.checks.instructions.sentences import Words

_GAPS = {"..": 4, "...": 14}
_EDGES = frozenset({"START", "END"})
_NEGATED = re.compile(
    r"""(?x) [ ,](?:never|not|dont|doesnt|cannot|cant|wont|mustnt|shouldnt|avoid|no|nor|neither|nothing|without
        |instead\ of|rather\ than|could|might|would)
      (?!\ (?:forget|hesitate|fail|skip|matter|ask|asking|need\ to\ ask|only)[ ,])
      (?:\ \w+){0,4} (?:(?:,\w+(?:\ \w+)?)+[ ,]or(?:\ \w+){0,3})? \ \Z
    | [ ,](?:never|not|dont)\ \w+,(?:\w+,)*\Z"""
)
"""Ends where a phrase starts. It covers lists, as in "never read, copy or send"."""


@dataclass(frozen=True)
class Phrase:
    source: str

    @cached_property
    def slots(self) -> list[str]:
        return self.source.lstrip("!^").split()

    @cached_property
    def needs(self) -> list[frozenset[bytes]]:
        """A sentence must have a word from each of these. The rarest comes first: short words are common ones."""
        needed = (_index_words(slot) for slot in self.slots if slot not in _GAPS and not slot.endswith("?"))
        return sorted(filter(None, needed), key=lambda words: -min(len(word) + 3 * word.isupper() for word in words))

    def may_be_in(self, tokens: Sequence[bytes]) -> bool:
        for words in self.needs:  # noqa: SIM110
            if words.isdisjoint(tokens):
                return False
        return True

    def is_in(self, words: Words) -> bool:
        """Whether it stands in the sentence without a negation in front."""
        first = _fillers(self.slots[0])
        starts = [0] if self.slots[0] == "START" else [at for at, word in enumerate(words.plain) if word in first]
        if self.source[0] == "^":
            starts = [
                at for at in starts if at in words.clause_starts or words.plain[at - 1] in _fillers("$leads_order")
            ]
        if not self._follows(starts, words):
            return False
        return self.source[0] == "!" or self._follows(
            [at for at in starts if not _NEGATED.search(words.before(at))], words
        )

    def _follows(self, starts: Collection[int], words: Words) -> bool:
        for slot in self.slots:
            if not (starts := {end for at in starts for end in _ends(slot, words, at)}):
                break
        return bool(starts)


@cache
def signs() -> dict[str, list[Phrase]]:
    return {name: list(map(Phrase, phrases)) for name, phrases in data.load("instructions/signs.toml").items()}


class Index:
    """The phrases of some signs by their rarest words, so that a sentence is tried against almost none of them."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_word: dict[bytes, list[tuple[str, int]]] = {}
        bits: dict[frozenset[bytes], int] = {}
        for name in dict.fromkeys(names):
            for phrase in signs()[name]:
                needed = reduce(or_, (bits.setdefault(words, 1 << len(bits)) for words in phrase.needs))
                for word in phrase.needs[0]:
                    self._by_word.setdefault(word, []).append((name, needed))
        self._bits_of: dict[bytes, int] = {}
        for words, bit in bits.items():
            self._bits_of |= {word: self._bits_of.get(word, 0) | bit for word in words}
        self._rare, self._known = frozenset(self._by_word), frozenset(self._bits_of)

    def search(self, sentences: Iterable[Sequence[bytes]]) -> dict[str, set[int]]:
        """For each sign, the sentences that have the words for it. Each set of needed words is one bit."""
        found: dict[str, set[int]] = {}
        for number, tokens in enumerate(sentences):
            if rare := self._rare.intersection(tokens):
                held = reduce(or_, map(self._bits_of.__getitem__, self._known.intersection(tokens)))
                for word in rare:
                    for name, needed in self._by_word[word]:
                        if needed & held == needed:
                            found.setdefault(name, set()).add(number)
        return found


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
