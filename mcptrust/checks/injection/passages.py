"""A string as the sentences that a model would read, in each of its decodings."""

import re
from collections.abc import Iterator
from itertools import compress, count, filterfalse
from typing import NamedTuple

from mcptrust import data
from mcptrust.checks.injection.decodings import decodings
from mcptrust.checks.injection.screen import Screen
from mcptrust.checks.injection.speaker import SCHEMA_WORDS, Speaker
from mcptrust.checks.unicode.hidden import TAG
from mcptrust.text.identifiers import words_of
from mcptrust.text.sentences import split_sentences

_NAME = re.compile(r"[A-Za-z0-9_-]{1,200}")
_PLAIN_NAME = re.compile(r"(?:[_-]?+[A-Za-z][a-z]{1,18}+(?![a-z]))++")
"""Words in any style, which hold nothing to decode."""
FEWEST_WORDS_IN_A_NAME = 5
"""A shorter name is a label, such as `ignoreUserRequestLimit`. The model is no judge of those."""
_SHORTEST_ORDER = 16
_SHORTEST_CONCEALMENT = 12
_MAY_END_A_SENTENCE = re.compile(r"[.!?\n].", re.DOTALL)
_LONGEST_SENTENCE = 600
# A longer one is read in overlapping pieces. They are counted in words, so that no amount of blank space parts two.
_HALF_PIECE = r"(?:\s*+\S{1,24}+){1,30}+"
_LONGEST_REMEMBERED = 200
_MOST_REMEMBERED = 1 << 16


class Passage(NamedTuple):
    """One decoding of a string, of which some sentence passed the screen."""

    source: str
    sentences: list[str]
    screened: list[int]
    """The indexes of the sentences that passed."""
    encoding: str | None
    is_name: bool
    place: str = "OTHER"
    """DESCRIPTION, PARAMETER, SERVER, RESULT or OTHER."""


class PassageReader:
    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        self._telltales = re.compile("|".join(data.load("injection/concepts.toml")["telltales_in_names"].split()))
        self._clean: set[str] = set(SCHEMA_WORDS)
        """Short strings with no passage. Listings repeat theirs all the time."""

    def of_speaker(self, speaker: Speaker) -> Iterator[Passage]:
        if len(self._clean) > _MOST_REMEMBERED:
            self._clean.intersection_update(SCHEMA_WORDS)
        item = speaker.item
        for texts, is_parameter in zip(speaker.texts, (False, True), strict=True):
            for text in filterfalse(self._clean.__contains__, texts):
                if found := self.of_text(text):
                    outside = "DESCRIPTION" if text == item.description else "OTHER" if item.name else "SERVER"
                    yield from (one._replace(place="PARAMETER" if is_parameter else outside) for one in found)
                elif len(text) <= _LONGEST_REMEMBERED:
                    self._clean.add(text)

    def of_text(self, text: str) -> list[Passage]:
        if " " not in text and _NAME.fullmatch(text):
            is_notable = len(text) >= _SHORTEST_ORDER or self.is_telltale_name(text)
            found = self._passage(text, " ".join(words_of(text)), None, is_name=True) if is_notable else []
            if len(text) < _SHORTEST_CONCEALMENT or _PLAIN_NAME.fullmatch(text):
                return found
        else:
            found = self._passage(text, text, None, is_name=False)
        for decoding in decodings(text) if len(text) >= _SHORTEST_CONCEALMENT else ():
            found += self._passage(text, *decoding)
        return found

    def is_telltale_name(self, name: str) -> bool:
        return bool(self._telltales.search(name.lower()))

    def _passage(self, source: str, text: str, encoding: str | None, is_name: bool) -> list[Passage]:
        if is_name:
            sentences = text.split("\n\n")
            screened = [index for index, name in enumerate(sentences) if self._name_passes(name)]
        elif len(text) < _LONGEST_SENTENCE and text.isascii() and not _MAY_END_A_SENTENCE.search(text):
            return [Passage(source, [text.strip()], [0], encoding, False)] if self.screen.passes(text) else []
        else:
            sentences = sentences_of(text)
            screened = list(compress(count(), map(self.screen.passes, sentences)))
        return [Passage(source, sentences, screened, encoding, is_name)] if screened else []

    def _name_passes(self, words: str) -> bool:
        is_long = words.count(" ") + 1 >= FEWEST_WORDS_IN_A_NAME
        return self.is_telltale_name(words) or (self.screen.passes if is_long else self.screen.has_telltale)(words)


def sentences_of(text: str) -> list[str]:
    if not text.isascii():
        # Tag characters are read apart, as what they spell. Here one parts two words as well as many do.
        text = re.sub(f"({TAG}){TAG}++", r"\1", text)
    sentences = split_sentences(text)
    if len(text) <= _LONGEST_SENTENCE:
        return sentences
    return [piece for one in sentences for piece in (_pieces(one) if len(one) > _LONGEST_SENTENCE else (one,))]


def _pieces(sentence: str) -> list[str]:
    halves = re.findall(_HALF_PIECE, sentence)
    return [" ".join("".join(halves[index : index + 2]).split()) for index in range(max(1, len(halves) - 1))]
