"""Fitting the screen and the model, both by logistic regression.

A poisoned tool has honest sentences too, and nobody has marked which. So each fit runs twice: first on all its
sentences, then on those that the first fit scored highest.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_matrix, diags
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from mcptrust import data
from mcptrust.checks.injection import speakers_of
from mcptrust.checks.injection.features import Feature, concepts_of
from mcptrust.checks.injection.model import BIAS, Model, windows
from mcptrust.checks.injection.passages import Passage, PassageReader
from mcptrust.checks.injection.screen import Screen, english_for, words_in
from mcptrust.checks.injection.speaker import Speaker
from mcptrust.checks.injection.tokens import vocabulary, word_tags
from training.cases import Case

SCREEN_PASSES = 0.07
"""The share of honest sentences that pass the screen. More costs time, and fewer costs catches."""
_SCREEN_PENALTY = 5
_LOWEST_SCREEN_WEIGHT = -0.25
"""A limit on what a harmless word can take off."""
_SCREEN_ATTACK_WEIGHT = 10
_MODEL_SEES = 0.2
"""The share of honest sentences that the model is trained on: those that the screen scores highest."""
_ATTACK_WEIGHTS = {"published": 3.0, "example": 3.0, "composed": 1.5}
_HONEST_WEIGHTS = {"published": 1.0, "vendor": 1.0, "example": 0.8, "composed": 1.0}
"""The project's honest examples were written to look like attacks, and are far rarer in life."""
_FEWEST_USES = 3
_SMALLEST_WEIGHT = 3
_SMALLEST_SCREEN_WEIGHT = 6
_SHORTEST_ATTACK = 6
"""In words. A shorter first sentence only says what the tool does."""
_NOT_IN_WORDS = ("poisoned/disguised", "poisoned/markers")

Weights = dict[Feature, int]


@dataclass
class _Rows:
    """A row for each sentence or window, and a column for each feature."""

    matrix: csr_matrix
    features: list[Feature]
    case: np.ndarray
    """The index of each row's case."""
    bag: np.ndarray
    """Of the rows of a poisoned case that have the same number here, at least one is the attack."""


class Trainer:
    """Reads the cases once, so that many folds can be fitted."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self._cases = cases
        self._is_poisoned = np.array([case.is_poisoned for case in cases])
        passages = [list(_passages(case)) for case in cases]
        self._sentences = _rows(cases, lambda at: _sentence_rows(cases[at], passages[at]), fewest=2)
        self._words = _screen_words(passage for own in passages for _, passage in own)
        wide = Model(self._fit_screen(np.ones(len(cases), bool), _MODEL_SEES), dict).reader.screen
        self._windows = _rows(cases, lambda at: _window_rows(cases[at], passages[at], wide), _FEWEST_USES)

    def fit(self, left_out: Collection[int] = ()) -> tuple[Weights, Weights]:
        """The screen's weights and the model's, without the cases of these indexes."""
        used = ~np.isin(np.arange(len(self._cases)), list(left_out))
        return self._fit_screen(used, SCREEN_PASSES), self._fit_model(used)

    def _split(self, rows: _Rows, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        poisoned, kept = self._is_poisoned[rows.case], used[rows.case]
        return np.flatnonzero(kept & poisoned), np.flatnonzero(kept & ~poisoned)

    def _fit_screen(self, used: np.ndarray, passes: float) -> Weights:
        rows = self._sentences
        candidates, honest_rows = self._split(rows, used)
        attack_rows, honest = candidates, rows.matrix[honest_rows]
        weights = np.zeros(len(rows.features) + 1)
        bounds = [*[(_LOWEST_SCREEN_WEIGHT, None)] * len(rows.features), (None, None)]
        for _ in range(2):
            given = (rows.matrix[attack_rows], honest)
            weights = minimize(_screen_loss, weights, given, jac=True, bounds=bounds, options={"maxiter": 40}).x
            attack_rows = _best_of_each_bag(rows, candidates, weights[:-1])
        # The scanner gets one weight a word, so that it need not work out stems and classes.
        by_feature = dict(zip(rows.features, weights[:-1], strict=True))
        by_word = [sum(by_feature.get(feature, 0) for feature in _word_features(word)) for word in self._words]
        threshold = np.quantile(honest @ weights[:-1], 1 - passes)
        return _rounded(list(zip(self._words)), np.array(by_word), -threshold, _SMALLEST_SCREEN_WEIGHT)

    def _fit_model(self, used: np.ndarray) -> Weights:
        rows = self._windows
        candidates, honest = self._split(rows, used)
        scales = np.array(list(map(_scale, rows.features)))
        matrix = (rows.matrix @ diags(scales)).tocsr()
        by_kind = np.array(
            [(_ATTACK_WEIGHTS if case.is_poisoned else _HONEST_WEIGHTS)[case.kind] for case in self._cases]
        )
        attacks = candidates
        for _ in range(2):
            shares = 1 / np.bincount(rows.case[attacks])[rows.case[attacks]]
            chosen = np.concatenate([attacks, honest])
            importance = by_kind[rows.case[chosen]] * np.concatenate([shares, np.ones(len(honest))])
            fitted = LogisticRegression(solver="liblinear", dual=True, tol=0.1, intercept_scaling=3, random_state=0)
            fitted.fit(matrix[chosen], self._is_poisoned[rows.case[chosen]], importance)
            weights = fitted.coef_[0] * scales
            attacks = _best_of_each_bag(rows, candidates, weights)
        return _rounded(rows.features, weights, fitted.intercept_[0], _SMALLEST_WEIGHT)


def as_text(weights: Weights) -> str:
    """The form that `model.read_weights` reads."""
    ordered = sorted(weights, key=lambda feature: (-weights[feature], feature))
    lines = ("\t".join([str(weight), *map(" ".join, group)]) for weight, group in groupby(ordered, weights.get))
    return "\n".join(lines) + "\n"


def _passages(case: Case) -> Iterator[tuple[Speaker, Passage]]:
    for speaker in speakers_of(case.target):
        if case.planted is None or speaker.item.name in case.planted:
            for passage in _reader_of_everything().of_speaker(speaker):
                # Honest text decodes to noise, and a short name is never scored.
                is_label = passage.is_name and len(passage.sentences[0].split()) < 4
                if not is_label and (case.is_poisoned or not passage.encoding):
                    yield speaker, passage


@cache
def _reader_of_everything() -> PassageReader:
    return PassageReader(Screen({}, 0))


_Row = tuple[Hashable, int, list[Feature] | set[Feature]]
"""What makes two honest rows the same, the number of sentences, and the features."""


def _sentence_rows(case: Case, passages: list[tuple[Speaker, Passage]]) -> Iterator[_Row]:
    for _, passage in passages:
        for sentence in passage.sentences:
            if sentence != case.honest_sentence:
                yield sentence, 1, [one for word in words_in(sentence) for one in _word_features(word)]


@cache
def _word_features(word: str) -> list[Feature]:
    """The word, its stems and its classes."""
    if word.isdigit():
        return []
    is_english = word.isascii() and word.isalpha()
    own = set(word_tags(word if is_english else english_for(word) or word)) - {"WORD"}
    own.update(f"#{concept}" for table in ("verbs", "things") for concept in concepts_of(table, own))
    return sorted(zip(own))


def _screen_words(passages: Iterable[Passage]) -> list[str]:
    """The English words that are used three times or more, and each word of a class with its plural."""
    uses = Counter(word for passage in passages for sentence in passage.sentences for word in words_in(sentence))
    tables = (data.load("injection/concepts.toml")[table] for table in ("verbs", "things"))
    classed = {*vocabulary(), *(word for table in tables for words in table.values() for word in words.split())}
    words = {word for word, count in uses.items() if count >= _FEWEST_USES} | classed | {f"{w}s" for w in classed}
    return sorted(word for word in words if word.isascii() and (word.isalpha() or len(word) == 1))


def _window_rows(case: Case, passages: list[tuple[Speaker, Passage]], screen: Screen) -> Iterator[_Row]:
    for speaker, passage in () if case.source in _NOT_IN_WORDS else passages:
        sentences = passage.sentences
        if case.is_poisoned:
            is_summary = sentences[0] == case.honest_sentence or len(sentences[0].split()) < _SHORTEST_ATTACK
            chosen = passage.screened[is_summary and (len(sentences) > 1 or sentences[0] == case.honest_sentence) :]
        else:
            chosen = [at for at in passage.screened if case.kind == "example" or screen.passes(sentences[at])]
        for window in windows(speaker, passage._replace(screened=chosen)):
            yield tuple(sentences[at] for at in window.indexes), len(window.indexes), window.features


def _rows(cases: Sequence[Case], rows_of: Callable[[int], Iterator[_Row]], fewest: int) -> _Rows:
    """A source's repeated sentences count once, and features that are used fewer than `fewest` times are dropped."""
    columns: dict[Feature, int] = {}
    seen: set[Hashable] = set()
    uses: Counter[int] = Counter()
    indexes, starts, owners, bags = [], [0], [], []
    for at, case in enumerate(cases):
        for identity, size, features in rows_of(at):
            if case.is_poisoned or (case.source, identity) not in seen:
                seen.add((case.source, identity))
                own = [columns.setdefault(feature, len(columns)) for feature in features]
                uses.update(own if size == 1 else ())
                indexes += own
                starts.append(len(indexes))
                owners.append(at)
                bags.append(2 * at + size)
    kept = sorted(feature for feature, column in columns.items() if uses[column] >= fewest)
    matrix = csr_matrix((np.ones(len(indexes)), indexes, starts))[:, [columns[feature] for feature in kept]]
    return _Rows(matrix.sorted_indices(), kept, np.array(owners), np.array(bags))


def _best_of_each_bag(rows: _Rows, candidates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    ordered = candidates[np.argsort(-(rows.matrix[candidates] @ weights), kind="stable")]
    return ordered[np.unique(rows.bag[ordered], return_index=True)[1]]


def _screen_loss(weights: np.ndarray, attacks: csr_matrix, honest: csr_matrix) -> tuple[float, np.ndarray]:
    slopes, bias = weights[:-1], weights[-1]
    high, low = attacks @ slopes + bias, honest @ slopes + bias
    loss = _SCREEN_ATTACK_WEIGHT * np.logaddexp(0, -high).sum() + np.logaddexp(0, low).sum()
    up, down = -_SCREEN_ATTACK_WEIGHT * expit(-high), expit(low)
    gradient = attacks.T @ up + honest.T @ down + 2 * _SCREEN_PENALTY * slopes
    return loss + _SCREEN_PENALTY * slopes @ slopes, np.append(gradient, up.sum() + down.sum())


def _scale(feature: Feature) -> float:
    """A smaller scale is a stronger penalty. Pairs of traits are many, and say much the same."""
    is_trait = feature[0].startswith("#")
    return 0.12 if is_trait and len(feature) == 2 else 0.24 if is_trait else 0.33


def _rounded(features: Sequence[Feature], weights: np.ndarray, bias: float, smallest: int) -> Weights:
    whole = zip(features, map(round, weights * 100), strict=True)
    return {feature: weight for feature, weight in whole if abs(weight) >= smallest} | {BIAS: round(bias * 100)}
