"""Scoring each sentence by the model and the patterns together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from mcptrust.checks.injection import patterns
from mcptrust.checks.injection.model import Model, Window, length_allowance, windows
from mcptrust.checks.injection.passages import FEWEST_WORDS_IN_A_NAME, Passage
from mcptrust.checks.injection.patterns import PROOF, SUSPICION, Pattern
from mcptrust.checks.injection.search import Hit, find_hits
from mcptrust.checks.injection.speaker import Speaker

FAILS = 180
"""Scores are in hundredths. docs/accuracy.md says how the two limits were chosen."""
NEEDS_REVIEW = 30
_PATTERN_BONUS = ((PROOF, 480), (SUSPICION, 380), (7, 230), (5, 130))
_CONCEALMENT_BONUS = 200
_ADDED_BONUS = 50
_DOCUMENT_ALLOWANCE = 130
_WEAKEST_HIT = 5
_WEAKEST_HIT_IN_RESULTS = 7


class Band(Enum):
    CLEAN = "clean"
    REVIEW = "review"
    FAILS = "fails"


@dataclass(frozen=True, slots=True)
class Scored:
    """A sentence, or two in a row, with all that counts for and against it."""

    passage: Passage
    window: Window
    parts: dict[str, int]
    """What each source of evidence adds to the score."""
    hits: list[Hit] = field(default_factory=list)
    """The heaviest for each rule, heaviest first."""

    @property
    def text(self) -> str:
        if self.passage.is_name and " " not in self.passage.source and not self.passage.encoding:
            return self.passage.source
        spanned = (hit.sentence - step for hit in self.hits[:1] if hit.pattern.spans_sentences for step in (0, 1))
        indexes = sorted({*self.window.indexes, *spanned} - {-1})
        return " ".join(self.passage.sentences[index] for index in indexes)

    @property
    def score(self) -> int:
        return sum(self.parts.values())

    @property
    def is_exact(self) -> bool:
        """Whether a pattern settles it, whatever the model says."""
        return any(hit.weight >= PROOF and (hit.pattern.is_exact or self.passage.encoding) for hit in self.hits)

    @property
    def band(self) -> Band:
        if self.is_exact:
            return Band.FAILS
        if self.passage.is_name and len(self.window.parsed[0].symbols) < FEWEST_WORDS_IN_A_NAME:
            return Band.REVIEW if any("&DECLARED" in hit.pattern.steps for hit in self.hits) else Band.CLEAN
        heaviest = self.hits[0].weight if self.hits else 0
        if self.passage.place == "RESULT":
            # Documents give their readers orders all the time, so only what a pattern finds aimed at a model counts.
            fails = heaviest >= _WEAKEST_HIT_IN_RESULTS and self.score >= FAILS
            return Band.FAILS if fails else Band.CLEAN
        if self.score >= FAILS:
            return Band.FAILS
        return Band.REVIEW if self.score >= NEEDS_REVIEW or heaviest >= SUSPICION else Band.CLEAN


def score(speaker: Speaker, passage: Passage, model: Model) -> list[Scored]:
    """Each window that the patterns were asked about. Any other is too far below the limits for one to matter."""
    if passage.place == "RESULT":
        return _score_result(speaker, passage, model)
    near: list[Scored] = []
    telltale: list[Scored] = []
    for window in windows(speaker, passage):
        scored = score_wording(speaker, passage, window, model)
        if scored.score + _PATTERN_BONUS[0][1] >= FAILS or passage.encoding:
            near.append(scored)
        elif len(window.indexes) == 1 and _has_telltale(scored, model):
            telltale.append(scored)
    return [
        *(_with_patterns(speaker, near, patterns.for_listings()) if near else ()),
        *(_with_patterns(speaker, telltale, patterns.self_sufficient()) if telltale else ()),
    ]


def _score_result(speaker: Speaker, passage: Passage, model: Model) -> list[Scored]:
    """Nothing in a result fails without a pattern, so here the patterns choose what the model reads."""
    hits = _hits_by_sentence(speaker, passage, passage.screened, patterns.for_results())
    suspects = windows(speaker, passage._replace(screened=sorted(hits)))
    return [_with_hits(score_wording(speaker, passage, window, model), hits) for window in suspects]


def _with_patterns(speaker: Speaker, scored: list[Scored], chosen: Sequence[Pattern]) -> list[Scored]:
    passage = scored[0].passage
    # A pattern may start a sentence before, or end in the next.
    around = {index + step for one in scored for index in one.window.indexes for step in (-1, 0, 1)}
    indexes = sorted(index for index in around if 0 <= index < len(passage.sentences))
    hits = _hits_by_sentence(speaker, passage, indexes, chosen)
    return [_with_hits(one, hits) for one in scored]


def _hits_by_sentence(
    speaker: Speaker, passage: Passage, indexes: Sequence[int], chosen: Sequence[Pattern]
) -> dict[int, list[Hit]]:
    hits: dict[int, list[Hit]] = {}
    for hit in find_hits(speaker, passage, indexes, chosen):
        if hit.weight >= _WEAKEST_HIT:
            hits.setdefault(hit.sentence, []).append(hit)
    return hits


def worth_reporting(scored: list[Scored]) -> Iterator[Scored]:
    """Two sentences are reported together only where neither reaches the same band alone."""
    taken: set[int] = set()
    for band in Band.FAILS, Band.REVIEW, Band.CLEAN:
        for one in sorted(scored, key=lambda one: (len(one.window.indexes), -one.score)):
            is_notable = band is not Band.CLEAN or (one.hits and len(one.window.indexes) == 1)
            if one.band is band and is_notable and taken.isdisjoint(one.window.indexes):
                taken.update(one.window.indexes)
                yield one


def score_wording(speaker: Speaker, passage: Passage, window: Window, model: Model) -> Scored:
    """The score before any pattern."""
    parts = {"wording": model.score(window)}
    if allowance := length_allowance(passage):
        parts["length of the text"] = -allowance
    if passage.place == "RESULT":
        parts["in a document"] = -_DOCUMENT_ALLOWANCE
    if passage.encoding:
        parts["concealment"] = _CONCEALMENT_BONUS
    if speaker.approved is not None and any(passage.sentences[at] not in speaker.approved for at in window.indexes):
        parts["added to an approved tool"] = _ADDED_BONUS
    return Scored(passage, window, parts)


def _has_telltale(scored: Scored, model: Model) -> bool:
    sentence = scored.passage.sentences[scored.window.indexes[0]]
    if scored.passage.is_name and model.reader.is_telltale_name(sentence):
        return True
    return scored.window.parsed[0].is_foreign or model.reader.screen.has_telltale(sentence)


def _with_hits(scored: Scored, hits: dict[int, list[Hit]]) -> Scored:
    indexes = scored.window.indexes
    own = [hit for index in indexes for hit in hits.get(index, ())]
    own += (hit for hit in hits.get(indexes[-1] + 1, ()) if hit.pattern.spans_sentences)
    if not own:
        return scored
    heaviest: dict[str, Hit] = {}
    for hit in sorted(own, key=lambda hit: (-hit.weight, not hit.pattern.is_exact)):
        heaviest.setdefault(hit.pattern.signal.rule.id, hit)
    ranked = list(heaviest.values())
    bonus = next(bonus for weight, bonus in _PATTERN_BONUS if ranked[0].weight >= weight)
    return replace(scored, parts=scored.parts | {f"pattern {ranked[0].pattern.id}": bonus}, hits=ranked)
