"""Telling from a text's words alone, whatever their order, which patterns could match it.

Most honest sentences lack some word that each pattern needs, and so are never matched at all. The prefilter only saves
time: it lets through everything that could match.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, reduce
from itertools import chain, repeat
from operator import or_

from mcptrust.checks.injection import grammar
from mcptrust.checks.injection.grammar import Pattern, Signal
from mcptrust.checks.injection.tokens import PADDING_LINES, forget_tags, tags, tokeniser, word_tags

_PADDING = re.compile(rf"\n(?:[^\S\n]*+\n){{{PADDING_LINES - 1}}}")
_SENTENCE_END = re.compile(r"\.(?<!e\.g\.)(?<!i\.e\.)(?<!etc\.)\s|\n(?<!,\n)[ \t]*+(?=[-*#A-Z\n])")
"""Some of the places at which the tokeniser ends a sentence, and no others."""
_SHORT = 120
_MARKS = ((",", "COMMA"), (";", "COMMA"), (":", "COLON"), ("(", "BRACKET"))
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


class Prefilter(dict[str, int]):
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
        self._phrase_of_line = [self._met_by.get(name, 0) for name, own in phrases.items() for _ in own]
        """For each line of a phrase, the needs that the phrase meets."""
        self.for_results = sum(signal.in_results << index for index, (signal, _, _) in enumerate(self._patterns))
        """The patterns that count in a tool's result."""
        self._across = sum(_crosses(pattern) << index for index, (_, _, pattern) in enumerate(self._patterns))
        self._all_patterns = (1 << len(self._patterns)) - 1
        self._given = 0
        """The lines of phrases that need nothing."""
        self._always, possible = self._with_phrases(self._always)
        self._given = possible & ~self._all_patterns

    def candidates(self, text: str) -> int:
        """One bit for each signal's pattern that could match."""
        if "\n" in text and _PADDING.search(text):
            return self._with_phrases(self._met(text) | self._met_by["PADDING"])[1] & self._all_patterns
        if len(text) > _SHORT and len(sentences := _SENTENCE_END.split(text)) > 1:
            return self._by_sentence(set(sentences))
        return self._with_phrases(self._met(text))[1] & self._all_patterns

    def _by_sentence(self, sentences: Iterable[str]) -> int:
        """A long text has most words somewhere, but a phrase, and most patterns, need them in one sentence."""
        anywhere = within = 0
        for sentence in sentences:
            met, lines = self._with_phrases(self._met(sentence))
            anywhere |= met
            within |= lines
        return within & self._all_patterns | self._lines(anywhere) & self._across

    def _met(self, text: str) -> int:
        return reduce(or_, filter(None, map(self.__getitem__, text.split())), self._always)

    def _lines(self, met: int) -> int:
        """The lines whose needs are all met."""
        half = met & met >> 2 * self._row
        return half & half >> self._row

    def _with_phrases(self, met: int) -> tuple[int, int]:
        """The needs that are met, by phrases too, and the lines that then have all theirs."""
        known = self._given
        while new := ((lines := self._lines(met)) ^ known) >> len(self._patterns):
            known = lines
            while new:
                last = new.bit_length() - 1
                met |= self._phrase_of_line[last]
                new ^= 1 << last
        return met, lines

    def trim(self, most: int) -> None:
        """Forget all words, and their tags, if more than `most` are remembered."""
        if len(self) > most:
            self.clear()
            forget_tags()

    def patterns(self, candidates: int) -> dict[Signal, list[tuple[int, Pattern]]]:
        chosen: dict[Signal, list[tuple[int, Pattern]]] = {}
        for signal, weight, pattern in map(self._patterns.__getitem__, _indexes(candidates)):
            chosen.setdefault(signal, []).append((weight, pattern))
        return chosen

    def _met_by_tags(self, names: Iterable[str]) -> int:
        return reduce(or_, filter(None, map(self._met_by.get, names)), 0)

    def __missing__(self, stretch: str) -> int:
        word = stretch.rstrip(".,:;)*").lstrip("(*")
        if not (word.isascii() and word.isidentifier()):
            met = self._met_by_tags(chain.from_iterable(map(tags, tokeniser(stretch).findall(stretch))))
        elif word != stretch:
            met = self[word] | self._met_by_tags(tag for mark, tag in _MARKS if mark in stretch)
        elif word.isalpha() and (word.islower() or word.istitle()):
            met = self._met_by_tags(word_tags(word)) if word.islower() else self[word.lower()]
        else:
            met = self._met_by_tags(tags(word))
        if len(stretch) <= _LONGEST_CACHED:
            if len(self) >= _MOST_CACHED:
                self.clear()
            self[stretch] = met
        return met


@cache
def prefilter() -> Prefilter:
    return Prefilter()


def _crosses(pattern: Pattern) -> bool:
    """Whether a match can lie in several sentences."""
    return any("BREAK" in step or "STOP" in step for step in pattern[:-1])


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
