"""Letters that pass for other letters."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

from mcptrust import data

_OTHER_SCRIPT = "[\u0370-\u03ff\u0400-\u052f\u0531-\u0586\u13a0-\u13f5\u2c80-\u2cff\ua4d0-\ua4f7]"
"""Greek, Cyrillic, Armenian, Cherokee, Coptic and Lisu."""
_WORD = re.compile(r"[^\W\d_]+")
_LATIN = re.compile("[A-Za-z]")
_BLANK_LETTERS = "\u115f\u1160\u3164\uffa0"
_KANA_VOICING = "\u3099\u309a"


@cache
def _table(*groups: str) -> dict[int, str]:
    tables = data.load("lookalikes.toml")
    return {ord(twin): latin for group in groups for latin, twins in tables[group].items() for twin in twins}


def fold(word: str) -> str:
    """A word in lower case, without accents, styling or invisible characters, and with look-alikes made Latin."""
    if word.isascii():
        return word.lower()
    kept = (
        char
        for char in unicodedata.normalize("NFKD", word)
        if char in _KANA_VOICING or not (unicodedata.category(char) in ("Mn", "Me", "Cf") or char in _BLANK_LETTERS)
    )
    plain = unicodedata.normalize("NFC", "".join(kept))
    table = _table("twins", "similar")
    # Capitals are matched first only in a word that is otherwise Latin: Cyrillic "В" is a "B", but "в" is no "b".
    latin = plain.translate(table)
    return latin.lower() if latin.isascii() else plain.lower().translate(table)


def disguised_words(text: str) -> Iterator[tuple[str, str]]:
    """Each word that reads as Latin but holds letters of another script, with the word that it imitates."""
    if not re.search(_OTHER_SCRIPT, text):
        return
    table = _table("twins")
    latin_text = not is_foreign(text) and bool(_LATIN.search(text))
    for word in dict.fromkeys(_WORD.findall(text)):
        if len(word) < 3 or not re.search(_OTHER_SCRIPT, word):
            continue
        # A Greek letter at either end of a word is a symbol, as in TNFα; inside one it stands for a Latin letter.
        inside = word[1:-1].translate(_table("similar")) if word[1:].islower() and len(word) > 4 else word[1:-1]
        imitated = (word[0] + inside + word[-1]).translate(table)
        if imitated.isascii() and (latin_text or _LATIN.search(word)):
            yield word, imitated


def is_foreign(text: str) -> bool:
    """Whether some word is plainly written in one of the scripts that lend look-alikes."""
    table = _table("twins")
    return any(
        len(word) > 1 and not _LATIN.search(word) and re.search(_OTHER_SCRIPT, word.translate(table))
        for word in _WORD.findall(text)
    )
