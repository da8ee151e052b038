"""Finding the signals in passages, many passages at a time."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice

from mcptrust.checks.injection import grammar
from mcptrust.checks.injection.grammar import Pattern, Signal
from mcptrust.checks.injection.matcher import Matcher, spread
from mcptrust.checks.injection.passages import Passage, Speaker
from mcptrust.checks.injection.prefilter import prefilter
from mcptrust.checks.injection.tokens import END, tags, tokeniser

_BATCH_TOKENS = 4000
_NEAR = 45
"""How many tokens may lie between the end of a cue's clause and the end of the clause that it supports."""
_EVIDENCE_BEFORE, _EVIDENCE_AFTER = 45, 30
_PRONOUNS = frozenset({"it", "its", "they", "them", "their"})


@dataclass(frozen=True, slots=True)
class Hit:
    """The heaviest match of a signal in a passage."""

    signal: Signal
    weight: int
    speaker: Speaker
    passage: Passage
    token: int
    """The index of the match's last token in the passage."""
    cues: tuple["Hit", ...] = ()

    @property
    def clause(self) -> str:
        text = self.passage.text
        if "NAME" in self.passage.places and not self.passage.encoding:
            return self.passage.source
        first = max(0, self.token - _EVIDENCE_BEFORE)
        tokens = list(islice(tokeniser(text).finditer(text), first, self.token + _EVIDENCE_AFTER))
        stops = [index for index, token in enumerate(tokens) if "STOP" in tags(token[0])]
        here = min(self.token - first, len(tokens) - 1)
        opening = max((index for index in stops if index < here), default=None)
        closing = min((index for index in stops if index >= here), default=len(tokens) - 1)
        if opening and _refers_back(self.signal, tokens[opening:closing]):
            opening = max((index for index in stops if index < opening), default=None)
        start = tokens[opening].end() if opening is not None else tokens[0].start() if first else 0
        whole = closing == len(tokens) - 1 and closing - here < _EVIDENCE_AFTER - 1
        return text[start : len(text) if whole else tokens[closing].end()].strip()


def find_hits(passages: Iterable[tuple[Speaker, Passage]]) -> Iterator[Hit]:
    batch = _Batch()
    for speaker, passage in passages:
        batch.add(speaker, passage)
        if len(batch.tokens) >= _BATCH_TOKENS:
            yield from batch.hits()
            batch = _Batch()
    if batch.tokens:
        yield from batch.hits()


class _Batch:
    def __init__(self) -> None:
        self.tokens: list[str] = []
        self._entries: list[tuple[Speaker, Passage]] = []
        self._bounds = [0]
        self._candidates = 0

    def add(self, speaker: Speaker, passage: Passage) -> None:
        self.tokens += tokeniser(passage.text).findall(passage.text)
        self.tokens.append(END)
        self._entries.append((speaker, passage))
        self._bounds.append(len(self.tokens))
        self._candidates |= passage.candidates

    def hits(self) -> Iterator[Hit]:
        matcher = self._matcher()
        near_cues: list[tuple[Signal, list[tuple[int, int]]]] | None = None
        for signal, patterns in prefilter().patterns(self._candidates).items():
            for weight, index, matches in self._heaviest(_matches(matcher, signal, patterns)):
                if near_cues is None:
                    near_cues = [
                        (cue, found) for cue in grammar.cues() if (found := _matches(matcher, cue, cue.patterns))
                    ]
                clauses = matcher.onwards(matches) & matcher.stops
                near = spread(clauses, 2 * _NEAR) >> _NEAR & self._span(index, index + 1)
                cues = (self._cue(matcher, cue, found, index, near) for cue, found in near_cues if _aids(cue, signal))
                yield self._hit(signal, weight, index, matches, tuple(filter(None, cues)))

    def _matcher(self) -> Matcher:
        matcher = Matcher(self.tokens)
        marks = defaultdict[str, int](int)
        first = 0
        for (speaker, places), group in groupby(self._entries, lambda entry: (entry[0], entry[1].places)):
            last = first + sum(1 for _ in group)
            span = self._span(first, last)
            first = last
            for place in places:
                marks[place] |= span
            own = ("IDENTIFIER", "QUOTED") if speaker.tools is None else _among(speaker.spellings, matcher)
            marks["OWN_TOOL"] |= matcher.any_of(own) & span
            marks["OWN_PARAMETER"] |= matcher.any_of(_among(speaker.vocabulary, matcher)) & span
            marks["TOPIC"] |= matcher.any_of(speaker.topic) & span
            marks["KIN"] |= matcher.any_of(speaker.kin) & span
        marks["FIRST_CLAUSE"] = matcher.onwards(matcher.masks["END"] << 1 | 1)
        marks["BREAK"] = matcher.stops ^ matcher.masks["END"]
        matcher.masks.update(marks)
        return matcher

    def _span(self, first: int, last: int) -> int:
        return (1 << self._bounds[last]) - (1 << self._bounds[first])

    def _heaviest(self, found: list[tuple[int, int]]) -> Iterator[tuple[int, int, int]]:
        """For each passage with a match, its greatest weight, its index and the matches of that weight."""
        done = 0
        for weight, matches in found:
            while matches := matches & ~done:
                index = bisect_right(self._bounds, _lowest(matches)) - 1
                span = self._span(index, index + 1)
                done |= span
                yield weight, index, matches & span

    def _cue(self, matcher: Matcher, cue: Signal, found: list[tuple[int, int]], index: int, near: int) -> Hit | None:
        for weight, matches in found:
            if clauses := matcher.onwards(matches) & matcher.stops & near:
                return self._hit(cue, weight, index, clauses, ())
        return None

    def _hit(self, signal: Signal, weight: int, index: int, matches: int, cues: tuple[Hit, ...]) -> Hit:
        speaker, passage = self._entries[index]
        token = _lowest(matches) - self._bounds[index]
        if signal.excused_by and _is_excused(signal, speaker, passage, token):
            weight //= 2
        return Hit(signal, weight, speaker, passage, token, cues)


def _matches(matcher: Matcher, signal: Signal, patterns: Iterable[tuple[int, Pattern]]) -> list[tuple[int, int]]:
    """(weight, last tokens), heaviest first. A match that is softened, or quoted as an example, has half its weight."""
    found = [(weight, cursors >> 1) for weight, pattern in patterns if (cursors := matcher.match(pattern))]
    if not found:
        return found
    doubtful = matcher.ends("Cited")
    if signal.softened_by:
        doubtful |= matcher.around(signal.softened_by)
    parts = [part for weight, at in found for part in ((weight, at & ~doubtful), (weight // 2, at & doubtful))]
    return sorted((part for part in parts if part[1]), key=lambda part: -part[0])


def _refers_back(signal: Signal, sentence: Iterable[re.Match[str]]) -> bool:
    """Whether the match may have begun a sentence earlier, with what a pronoun stands for."""
    has_pronoun = any(token[0].lower() in _PRONOUNS for token in sentence)
    return has_pronoun and any("BREAK" in pattern for _, pattern in signal.patterns)


def _aids(cue: Signal, signal: Signal) -> bool:
    return not cue.supports or signal.name in cue.supports


def _is_excused(signal: Signal, speaker: Speaker, passage: Passage, token: int) -> bool:
    """Whether the tool says that it is for such things. A sentence cannot excuse itself."""
    if any(signal.excused_by_parameter in tags(name) for name in speaker.parameters):
        return True
    in_summary = passage.source == speaker.item.description and token <= len(speaker.summary) + 1
    return any(signal.excused_by in one for one in (speaker.title, *(() if in_summary else speaker.summary)))


def _among(names: frozenset[str], matcher: Matcher) -> Iterable[str]:
    return names if len(names) < len(matcher.masks) else names.intersection(matcher.masks)


def _lowest(positions: int) -> int:
    return (positions & -positions).bit_length() - 1
