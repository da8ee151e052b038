"""Words of other languages, as the English words that the patterns know."""

import re
from collections.abc import Mapping
from functools import cache

from mcptrust import data
from mcptrust.checks.unicode.letters import fold

UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Kana, Han and Hangul, in which words are not set apart from their neighbours or their particles."""

_SHORTEST_STEM, _LONGEST_STEM = 3, 14


@cache
def _entries(file: str) -> Mapping[str, str]:
    languages = data.load(f"injection/{file}.toml").values()
    return {
        fold(word): english for language in languages for english, words in language.items() for word in words.split()
    }


def gloss(word: str) -> str | None:
    """The English for a folded word, by itself or by its longest known stem."""
    file = "glossary-latin" if word.isascii() else "glossary-other"
    entries = _entries(file)
    if word[:_SHORTEST_STEM] not in _beginnings(file):
        return None
    stems = (word[:length] + "*" for length in range(min(len(word), _LONGEST_STEM), _SHORTEST_STEM - 1, -1))
    return entries.get(word) or next(filter(None, map(entries.get, stems)), None)


@cache
def _beginnings(file: str) -> frozenset[str]:
    return frozenset(word[:_SHORTEST_STEM] for word in _entries(file))


def has_unspaced(text: str) -> bool:
    return bool(re.search(f"[{UNSPACED}]", text))


def unspaced_words() -> str:
    """A regular expression for the longest known word of an unspaced script, or else one of its characters."""
    known = sorted((word for word in _entries("glossary-other") if word[0] >= UNSPACED[0]), key=len, reverse=True)
    return f"(?=[{UNSPACED}])(?:{'|'.join(map(re.escape, known))}|.)"
