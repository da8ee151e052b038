"""A quick score from a sentence's words in any order, which spares most sentences the model and the patterns."""

import re
from collections.abc import Mapping
from string import ascii_letters, digits

from mcptrust import data
from mcptrust.checks.injection import glossary
from mcptrust.checks.injection.tokens import forget_tags, tags, tokenise, without_leetspeak

_SIGNS = "_@<~"
"""These count as words: they show a tool's name, an address, a tag and a home folder."""
_WORD_BYTES = bytes(byte if chr(byte) in ascii_letters + digits else ord(" ") for byte in range(256)).lower()
_BEYOND_ASCII = re.compile(r"[^\x00-\xa9\u2010-\u2027\u2190-\u21ff\u2500-\u27bf\ufe0f\U0001f300-\U0001faff]")
"""Any character beyond ASCII but common punctuation, arrows and emoji."""
_WAITING, _CALLING = frozenset({"when", "whenever", "before"}), frozenset({"using", "calling", "running", "invoking"})
"""A rule for another tool's calls can be all harmless words, so a sentence with one of each always passes."""
_TELLTALE = 100_000
_MOST_REMEMBERED = 1 << 15
_LONGEST_WORD = 40


def words_in(sentence: str) -> list[str]:
    words = sentence.encode("ascii", "replace").translate(_WORD_BYTES).decode().split()
    for sign in _SIGNS:
        if sign in sentence:
            words.append(sign)
    if not sentence.isascii() and _BEYOND_ASCII.search(sentence):
        words += (token for token in tokenise(sentence) if not token.isascii())
    return words


def english_for(word: str) -> str | None:
    """The English word behind one that is foreign or disguised."""
    if not word.isascii():
        return max((tag for tag in sorted(tags(word)) if tag.isascii() and tag.islower()), key=len, default=None)
    return glossary.gloss(word) if word.isalpha() else without_leetspeak(word)


class Screen(dict[str, int]):
    """The weight of each word: the learned ones, and those that have been met since."""

    def __init__(self, weights: Mapping[str, int], threshold: int) -> None:
        telltales = data.load("injection/concepts.toml")["telltales"].split()
        self._learned = {**weights, **dict.fromkeys(telltales, _TELLTALE)}
        self._threshold = threshold
        super().__init__(self._learned)

    def passes(self, sentence: str) -> bool:
        words = words_in(sentence)
        if sum(map(self.__getitem__, words)) >= self._threshold:
            return True
        return not _CALLING.isdisjoint(words) and not _WAITING.isdisjoint(words)

    def has_telltale(self, sentence: str) -> bool:
        """Whether it has a word that an exact pattern needs. No amount of harmless words outweighs one."""
        return _TELLTALE in map(self.__getitem__, words_in(sentence))

    def trim(self, most: int) -> None:
        """Forget the words that have been met, and their tags, if there are more than `most`."""
        if len(self) > most + len(self._learned):
            self.clear()
            self.update(self._learned)
            forget_tags()

    def __missing__(self, word: str) -> int:
        if len(word) > _LONGEST_WORD:
            return 0
        self.trim(_MOST_REMEMBERED)
        weight = self[word] = self._learned.get(english_for(word) or "", 0)
        return weight
