"""The phrases of `data/instructions/`, and an index that finds the few sentences in which one can stand."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from mcptrust import data

_GAPS = {"..": r"(?:\w+[ ,]){0,4}?", "...": r"(?:\w+[ ,]){0,14}?"}
_EDGES = {"START": r"(?<=^,)", "END": r"(?<=,)"}
_NEGATED = re.compile(
    r"[ ,](?:never|not|dont|doesnt|cannot|cant|wont|mustnt|shouldnt|avoid|no|nor|neither|nothing|without"
    r"|instead of|rather than|could|might)"
    r"(?! (?:forget|hesitate|fail|skip|matter|ask|asking|need to ask|only)[ ,])"
    r"(?: \w+){0,4}(?:(?:,\w+(?: \w+)?)+,or|(?:,\w+)+ or)? \Z|[ ,](?:never|not|dont) \w+,(?:\w+,)*(?:or )?\Z"
)
_NEGATION_REACH = 100


@dataclass(frozen=True)
class Phrase:
    source: str

    @cached_property
    def needs(self) -> list[str]:
        """The slots that a sentence must have a word of."""
        slots = self.source.removeprefix("!").split()
        return [slot for slot in slots if slot not in _GAPS and not slot.endswith("?") and _index_words(slot)]

    def start_in(self, words: str) -> int | None:
        """Where it first stands in a sentence's words (see `Sentence.words`) without a negation in front."""
        for match in self._pattern.finditer(words):
            start = match.start()
            if self.source[0] == "!" or not _NEGATED.search(words, max(0, start - _NEGATION_REACH), start):
                return start
        return None

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile("(?<=[ ,])" + "".join(map(_slot_pattern, self.source.removeprefix("!").split())))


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
        self._all = (1 << len(sentences)) - 1
        self._slots: dict[str, int] = {}
        for word, bits in places.items():
            for slot in slots_of[word]:
                self._slots[slot] = self._slots.get(slot, 0) | bits
        self._signs: dict[str, int] = {}

    def of_phrase(self, phrase: Phrase) -> int:
        bits = self._all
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
                    self._signs[name] |= self.of_phrase(phrase)
            bits |= self._signs[name]
        return bits


@cache
def _choices(slot: str) -> list[str]:
    """Every word or run of words that fills the slot."""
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
def _slot_pattern(slot: str) -> str:
    if slot in _GAPS:
        return _GAPS[slot]
    choices = _choices(slot)
    words = "|".join(choice.replace("_", "[ ,]") for choice in choices if choice not in _EDGES)
    forms = [f"(?:{words})[ ,]"] * bool(words) + [_EDGES[choice] for choice in choices if choice in _EDGES]
    return f"(?:{'|'.join(forms)}){'?' * slot.endswith('?')}"


@cache
def _index_words(slot: str) -> frozenset[bytes]:
    """The longest word of each choice. Empty if the slot can be filled with no word at all."""
    choices = _choices(slot)
    if not _EDGES.keys().isdisjoint(choices):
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
