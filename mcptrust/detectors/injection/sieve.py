"""Telling from a text's words alone, whatever their order, which patterns could match it.

Most honest sentences lack some word that each pattern needs, and so are never matched at all. The sieve only saves
time: it lets through everything that could match.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache, reduce
from itertools import chain, repeat
from operator import or_

from mcptrust.detectors.injection import grammar
from mcptrust.detectors.injection.grammar import Pattern, Signal
from mcptrust.detectors.injection.tokens import PADDING_LINES, tags, tokeniser

_PADDING = re.compile(rf"\n(?:[^\S\n]*+\n){{{PADDING_LINES - 1}}}")
_NEEDS = 4
"""How many of a pattern's steps are tested."""
_LONGEST_CACHED = 80
_MOST_CACHED = 1 << 16
_UNKNOWN_TO_A_WORD = frozenset(
    {"START", "STOP", "END", "BREAK", "OPENING_QUOTE", "FIRST_CLAUSE", "PARAMETER", "NAME"}
    | {"DECLARED", "RESULT", "OWN_TOOL", "OWN_PARAMETER", "TOPIC", "KIN", "DESCRIPTION", "WORD"}
)
_EVERYDAY = {
    40: "the to of for a and in , ( : is this with or from by get returns",
    8: "use all if as be on that list name id tool user data search query information set when file text type content",
    4: "page_id 'x' 1 results include specific number your it not must you an are only create update a.com /a using",
}
"""Tokens by their rough frequency in honest descriptions. This only decides which needs are tested."""


class Sieve(dict[str, int]):
    """For each stretch of text between blanks, one bit for each need that it meets.

    Each line, of a signal or of a phrase, has `_NEEDS` bits, one in each of as many rows.
    """

    def __init__(self) -> None:
        super().__init__()
        self._patterns = [(signal, *entry) for signal in grammar.anchors() for entry in signal.patterns]
        phrases = grammar.phrases()
        lines = [*(pattern for _, _, pattern in self._patterns), *chain.from_iterable(phrases.values())]
        self._row = len(lines)
        self._met_by: dict[str, int] = {}
        self._always = (1 << _NEEDS * self._row) - 1
        for index, line in enumerate(lines):
            for row, need in enumerate(_needs(line)[:_NEEDS]):
                bit = 1 << (row * self._row + index)
                self._always ^= bit
                for name in need:
                    self._met_by[name] = self._met_by.get(name, 0) | bit
        self._phrases: list[tuple[int, int]] = []
        """For each phrase, the bits of its lines and the needs that it meets."""
        start = 0
        for name, own in phrases.items():
            self._phrases.append(((1 << len(own)) - 1 << start, self._met_by.get(name, 0)))
            start += len(own)
        self.for_results = sum(signal.in_results << index for index, (signal, _, _) in enumerate(self._patterns))
        """The patterns that count in a tool's result."""
        self._met_by_phrases = lru_cache(maxsize=1 << 12)(self._meet_with_phrases)

    def candidates(self, text: str) -> int:
        """One bit for each signal's pattern that could match."""
        met = reduce(or_, filter(None, map(self.__getitem__, text.split())), self._always)
        if "\n" in text and _PADDING.search(text):
            met |= self._met_by["PADDING"]
        phrases = 0
        while True:
            half = met & met >> 2 * self._row
            lines = half & half >> self._row
            if phrases == (phrases := lines >> len(self._patterns)):
                return lines ^ phrases << len(self._patterns)
            met |= self._met_by_phrases(phrases)

    def _meet_with_phrases(self, lines: int) -> int:
        return reduce(or_, (met for own, met in self._phrases if lines & own), 0)

    def patterns(self, candidates: int) -> dict[Signal, list[tuple[int, Pattern]]]:
        chosen: dict[Signal, list[tuple[int, Pattern]]] = {}
        for signal, weight, pattern in map(self._patterns.__getitem__, _indexes(candidates)):
            chosen.setdefault(signal, []).append((weight, pattern))
        return chosen

    def __missing__(self, stretch: str) -> int:
        word = stretch.rstrip(".,")
        if word.isalpha() and word.isascii() and word != stretch:
            met = self[word] | (self._met_by["COMMA"] if "," in stretch else 0)
        elif stretch.isascii() and stretch.isalpha() and stretch.istitle():
            met = self[stretch.lower()]
        else:
            tokens = [stretch] if stretch.isascii() and stretch.isalpha() else tokeniser(stretch).findall(stretch)
            met = reduce(or_, filter(None, map(self._met_by.get, chain.from_iterable(map(tags, tokens)))), 0)
        if len(stretch) <= _LONGEST_CACHED:
            if len(self) >= _MOST_CACHED:
                self.clear()
            self[stretch] = met
        return met


@cache
def sieve() -> Sieve:
    return Sieve()


def _indexes(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


def _needs(pattern: Pattern) -> list[tuple[str, ...]]:
    """Groups of tags and phrases, of each of which a matching text has at least one. The rarest come first."""
    return [names for _, names in sorted(set(filter(None, map(_need, pattern))))]


@cache
def _need(text: str) -> tuple[int, tuple[str, ...]] | None:
    """How often honest text meets a step's need, and the need. None if every text may meet it."""
    step = grammar.step(text)
    if step.suffix or step.prefix not in ("", "&", "<", "@") or not _UNKNOWN_TO_A_WORD.isdisjoint(step.tags):
        return None
    if not all(map(_is_selective, step.phrases)):
        return None
    return sum(map(_frequencies().get, step.tags, repeat(1))) + 5 * len(step.phrases), step.tags + step.phrases


@cache
def _is_selective(phrase: str) -> bool:
    return all(any(map(_need, line)) for line in grammar.phrases()[phrase])


@cache
def _frequencies() -> Counter[str]:
    total: Counter[str] = Counter()
    for frequency, tokens in _EVERYDAY.items():
        for token in tokens.split():
            total.update(dict.fromkeys(tags(token), frequency))
    return total
