"""Finding the patterns of `data/injection/` in chosen sentences."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mcptrust.checks.injection.matcher import Matcher
from mcptrust.checks.injection.passages import Passage
from mcptrust.checks.injection.patterns import Pattern, Signal
from mcptrust.checks.injection.speaker import Speaker
from mcptrust.checks.injection.tokens import END, QUOTES, STOP, tags, tokenise
from mcptrust.text.identifiers import words_of

_BATCH_TOKENS = 4000


class Hit(NamedTuple):
    pattern: Pattern
    weight: int
    """The pattern's, or half of it where the sentence has an honest reading."""
    sentence: int
    """The index of the sentence in which the match ends."""


def find_hits(speaker: Speaker, passage: Passage, indexes: Iterable[int], patterns: Iterable[Pattern]) -> Iterator[Hit]:
    """The matches in these sentences, which come in order. `patterns` is read once for each batch."""
    batch = _Batch(speaker, passage)
    for index in indexes:
        if len(batch.tokens) >= _BATCH_TOKENS:
            yield from batch.hits(patterns)
            batch = _Batch(speaker, passage)
        batch.add(index)
    yield from batch.hits(patterns)


class _Batch:
    def __init__(self, speaker: Speaker, passage: Passage) -> None:
        self.tokens: list[str] = []
        self._speaker = speaker
        self._passage = passage
        self._indexes: list[int] = []
        self._starts: list[int] = []

    def add(self, index: int) -> None:
        if self._indexes[-1:] == [index - 1]:
            self.tokens[-1] = STOP
        self._indexes.append(index)
        self._starts.append(len(self.tokens))
        self.tokens += tokenise(self._passage.sentences[index])
        self.tokens.append(END)

    def hits(self, patterns: Iterable[Pattern]) -> Iterator[Hit]:
        lacks = frozenset().union(*map(tags, set(self.tokens))).isdisjoint
        possible = [one for one in patterns if not any(map(lacks, one.needs))]
        if not possible:
            return
        matcher = self._matcher()
        for pattern in possible:
            if not (ends := matcher.match(pattern.steps) >> 1):
                continue
            signal = pattern.signal
            doubtful = matcher.ends("Cited") | (matcher.around(signal.softened_by) if signal.softened_by else 0)
            while ends:
                end = ends & -ends
                ends ^= end
                index = self._indexes[bisect_right(self._starts, end.bit_length() - 1) - 1]
                is_doubtful = end & doubtful or self._is_excused(signal, index)
                yield Hit(pattern, pattern.weight // 2 if is_doubtful else pattern.weight, index)

    def _matcher(self) -> Matcher:
        speaker, passage, matcher = self._speaker, self._passage, Matcher(self.tokens)
        masks = defaultdict[str, int](int)
        masks[passage.place] = matcher.everywhere
        if passage.is_name:
            masks["NAME"] = matcher.everywhere
            masks["DECLARED"] = matcher.everywhere if passage.source in speaker.parameters else 0
        masks["OWN_TOOL"] = matcher.any_of(speaker.own_names or ("IDENTIFIER", "QUOTED"))
        masks["OWN_PARAMETER"] = matcher.any_of(speaker.vocabulary)
        masks["TOPIC"] = matcher.any_of(speaker.topic)
        if passage.place != "RESULT" and "IDENTIFIER" in matcher.masks:
            masks["STRONGER_TOOL"] = sum(1 << at for at, token in enumerate(self.tokens) if self._is_stronger(token))
        masks["KIN"] = matcher.any_of(f"+{word}" for word in speaker.subjects)
        masks["FIRST_CLAUSE"] = matcher.onwards(1) if self._indexes[0] == 0 else 0
        masks["BREAK"] = matcher.stops ^ matcher.masks["END"]
        matcher.masks.update((name, mask) for name, mask in masks.items() if mask)
        return matcher

    def _is_stronger(self, token: str) -> bool:
        return "IDENTIFIER" in tags(token) and self._speaker.is_weaker_than(token.strip(QUOTES + " ()"))

    def _is_excused(self, signal: Signal, index: int) -> bool:
        """Whether the tool says that it is for such things. A sentence cannot excuse itself."""
        speaker = self._speaker
        if not signal.excused_by:
            return False
        if any(signal.excused_by_parameter in tags(name) for name in speaker.parameters):
            return True
        summary = () if self._passage.place == "DESCRIPTION" and index == 0 else words_of(speaker.summary)
        return any(signal.excused_by in tags(word) for word in (*speaker.name_words, *summary))
