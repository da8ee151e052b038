"""The learned model: a weight for each feature, in whole hundredths so that every platform gets the same score."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property
from itertools import repeat
from typing import NamedTuple

from mcptrust import data
from mcptrust.checks.injection.features import Feature, Parsed, context_of, features, parse
from mcptrust.checks.injection.passages import Passage, PassageReader
from mcptrust.checks.injection.screen import Screen
from mcptrust.checks.injection.speaker import Speaker
from mcptrust.checks.injection.tokens import tags

SCREEN_FILE = data.FOLDER / "injection/screen.tsv"
MODEL_FILE = data.FOLDER / "injection/model.tsv"
BIAS: Feature = ("#bias",)
_SMALL_WORDS = frozenset({"the", "and", "INTO", "FILLER", "BE"})
_LENGTH_ALLOWANCE = ((4000, 200), (2000, 150), (1000, 90), (700, 40))
"""What a text of so many characters has taken off each score. Long operating notes have many chances to sound odd."""


class Window(NamedTuple):
    """One sentence of a passage, or two in a row."""

    indexes: tuple[int, ...]
    parsed: tuple[Parsed, ...]
    features: set[Feature]


def windows(speaker: Speaker, passage: Passage) -> Iterator[Window]:
    """Each sentence that passed the screen, alone and after the one before it, if that passed too."""
    context = context_of(speaker, "NAME" if passage.is_name else passage.place)
    earlier: tuple[int, Parsed] | None = None
    for index in passage.screened:
        is_first = index == 0 and passage.place not in ("SERVER", "RESULT") and not passage.encoding
        parsed = parse(passage.sentences[index], speaker, is_first)
        yield Window((index,), (parsed,), features((parsed,), context))
        if earlier and earlier[0] == index - 1 and not passage.is_name:
            yield Window((index - 1, index), (earlier[1], parsed), features((earlier[1], parsed), context))
        earlier = index, parsed


def length_allowance(passage: Passage) -> int:
    size = 0 if passage.encoding or passage.place == "RESULT" else len(passage.source)
    return next((allowance for length, allowance in _LENGTH_ALLOWANCE if size >= length), 0)


class Model:
    def __init__(self, screen: Mapping[Feature, int], weights: Callable[[], Mapping[Feature, int]]) -> None:
        """`weights` is called once a sentence has passed the screen."""
        self.reader = PassageReader(Screen({word: weight for (word,), weight in screen.items()}, -screen[BIAS]))
        self._load = weights

    @cached_property
    def _weights(self) -> Mapping[Feature, int]:
        return self._load()

    def score(self, window: Window) -> int:
        return self._weights[BIAS] + sum(map(self._weights.get, window.features, repeat(0)))

    def weighed_words(self, window: Window) -> list[tuple[str, int]]:
        """Each word's share of the weights of the features that it takes part in, heaviest first."""
        origin: dict[str, str] = {}
        for parsed in window.parsed:
            origin |= dict(zip(parsed.symbols, parsed.tokens, strict=True)) | parsed.traits
        shares: Counter[str] = Counter()
        for feature in window.features:
            words = [origin[part].strip(" (") for part in feature if part in origin and _is_telling(origin[part])]
            for word in words:
                shares[word] += self._weights.get(feature, 0) // len(words)
        return sorted(shares.items(), key=lambda share: (-share[1], share[0]))


def _is_telling(token: str) -> bool:
    return len(token) > 2 and _SMALL_WORDS.isdisjoint(tags(token))


@cache
def shipped_model() -> Model:
    return Model(read_weights(SCREEN_FILE.read_text("utf-8")), lambda: read_weights(MODEL_FILE.read_text("utf-8")))


def read_weights(text: str) -> dict[Feature, int]:
    """Each line has a weight and, after tabs, the features that have it. Blanks separate a feature's parts."""
    weights: dict[Feature, int] = {}
    for line in text.splitlines():
        weight, *own = line.split("\t")
        weights.update(zip(map(tuple, map(str.split, own)), repeat(int(weight))))
    return weights
