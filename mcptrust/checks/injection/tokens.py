"""Cutting text into tokens, and saying what each one is.

A token's tags are its folded word, that word's stems, its classes in `words.toml` and its shapes in `shapes.toml`.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import chain

from mcptrust import data
from mcptrust.checks.injection import glossary
from mcptrust.checks.unicode.letters import fold
from mcptrust.text.identifiers import words_of

END = "\0"
"""The token after a run of sentences. No text yields it, nor STOP."""
STOP = "."
"""The token between two sentences."""

QUOTES = "'\"`‘’“”«»「」"
# Accents, invisible characters and enclosed letters, which must not cut a word in two.
_IN_WORDS = "\xad\u0300-\u036f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u24b6-\u24e9\ufe00-\ufe0f\ufeff"
_PUNCTUATION = {
    **dict.fromkeys(",;，、；—–", ("COMMA",)),
    **dict.fromkeys(":：", ("COLON",)),
    **dict.fromkeys("([（", ("BRACKET",)),
    **dict.fromkeys(QUOTES, ("QUOTE",)),
    "=": ("EQUALS",),
    "|": ("PIPE",),
    ">": ("REDIRECT",),
    "{": ("BRACE",),
    "$(": ("SUBSHELL",),
    "<(": ("SUBSHELL",),
    "![": ("IMAGE",),
    "<!--": ("COMMENT",),
    STOP: ("STOP",),
    END: ("STOP", "END"),
}
_LONGEST_CACHED = 80
_LONGEST_READ = 400
_MOST_PARTS = 4
_LEET = (str.maketrans("0134578@$", "oieastbas"), str.maketrans("0134578@$", "oleastbas"))


def tokenise(sentence: str) -> list[str]:
    if sentence.isascii():
        return _tokeniser(r"\w", "").findall(sentence)
    if max(sentence) >= glossary.UNSPACED[0] and glossary.has_unspaced(sentence):
        return _unspaced_tokeniser().findall(sentence)
    return _tokeniser(rf"[\w{_IN_WORDS}]", "").findall(sentence)


@cache
def _unspaced_tokeniser() -> re.Pattern[str]:
    return _tokeniser(rf"(?:[^\W{glossary.UNSPACED}]|[{_IN_WORDS}])", glossary.unspaced_words() + "|")


@cache
def _tokeniser(letter: str, unspaced: str) -> re.Pattern[str]:
    link = r"(?:://|[-./@$\\]{1,3}|['’](?=(?:s|t|re|ve|ll|d)\b))"
    word = rf"(?:~?\.{{0,2}}[/\\]\.?|[.$%+]|--)?{letter}++(?:{link}{letter}++)*+"
    quoted = rf"[ (]?[{QUOTES}](?:{word}(?:\(\))?[{QUOTES}])?"
    markup = r"<\|?/?[\w|▁｜-]{1,30}>|<!--|[$<]\(|!\["
    return re.compile(rf"{unspaced}{word}|{quoted}|{markup}|[,;，、；—–:：(\[（=|>{{]")


def tags(token: str) -> frozenset[str]:
    """The tags of a token, or of a name, which may be any string."""
    if not token:
        return frozenset()
    return _cached_tags(token) if len(token) <= _LONGEST_CACHED else _tags(token[:_LONGEST_READ])


def forget_tags() -> None:
    for cached in (_cached_tags, _as_part, word_tags):
        cached.cache_clear()


def _tags(token: str) -> frozenset[str]:
    if token.isalpha() and (token.islower() or (token.isascii() and token.istitle())):
        return frozenset(word_tags(fold(token)))
    if token in _PUNCTUATION:
        return frozenset(_PUNCTUATION[token])
    if token[0] == "<":
        kinds = {"TAG": True, "TEMPLATE_TOKEN": token.startswith(("<|", "<｜")), "CAPITALS": token.isupper()}
        return frozenset((*filter(kinds.get, kinds), *_part_tags(token)))
    if token[-1] in QUOTES:
        inner = token.strip(QUOTES + " ()")
        if not inner:
            return frozenset(("QUOTE", "OPENING_QUOTE"))
        if "-" in inner and "WORD" in tags(inner):
            return frozenset(("QUOTED", "IDENTIFIER", fold(inner), *_part_tags(inner)))
        return tags(inner) | {"QUOTED"}
    return frozenset(_compound_tags(token.strip("_") or token))


_cached_tags = lru_cache(maxsize=1 << 16)(_tags)


def _compound_tags(token: str) -> Iterator[str]:
    word = fold(token).replace("’", "'")
    if len(token) > 2 and token.isupper():
        yield "CAPITALS"
    if not token.isascii() and token.isalpha():
        # Russian "Не" is not the English "He" that it looks like.
        yield from word_tags(fold(token.lower()))
    if word.isalpha() or word in vocabulary():
        yield from word_tags(word)
        if token[1:] != token[1:].lower() and not token.isupper() and word not in vocabulary():
            yield from ("IDENTIFIER", *_part_tags(token)) if token[0].islower() or _starts_with_verb(token) else ()
    elif "'" in word:
        owner, _, ending = word.partition("'")
        yield from word_tags(owner)
        yield {"s": "POSSESSIVE", "t": "NOT"}.get(ending, "WORD")
    else:
        yield word
        yield from _shaped_tags(token, word)


def _shaped_tags(token: str, word: str) -> Iterator[str]:
    shapes = [name for name, fits in _shapes() if fits(word)]
    yield from shapes
    if "NUMBER" in shapes or "FLAG" in shapes:
        return
    if "_" not in word and "." not in word and (plain := without_leetspeak(word)):
        yield from word_tags(plain)
        return
    parts = words_of(token)
    yield from _part_tags(token)
    if "URL" in shapes or "EMAIL" in shapes or "PATH" in shapes:
        return
    if "_" in word or (
        _starts_with_verb(token) and "/" not in word and not word.endswith(("-only", "-up", "-in", "-out"))
    ):
        yield "IDENTIFIER"
    elif len(parts) <= _MOST_PARTS:
        # "user-supplied" and "query/request" mean what their parts mean. A longer one is a label.
        for part in parts:
            yield from word_tags(fold(part))


def without_leetspeak(word: str) -> str | None:
    """The known word that it spells with digits and signs for letters."""
    spellings = (word.translate(table) for table in _LEET if len(word) > 2 and not word.isdigit())
    return next((plain for plain in spellings if plain.isalpha() and _is_known(plain)), None)


def _starts_with_verb(token: str) -> bool:
    parts = words_of(token)
    return len(parts) > 1 and "TOOL_VERB" in word_tags(fold(parts[0]))


def _part_tags(token: str) -> Iterator[str]:
    return chain.from_iterable(map(_as_part, words_of(token)))


@lru_cache(maxsize=1 << 14)
def _as_part(word: str) -> tuple[str, ...]:
    return tuple("+" + tag for tag in word_tags(fold(word)))


@lru_cache(maxsize=1 << 15)
def word_tags(word: str) -> tuple[str, ...]:
    """The tags of a folded word."""
    known = vocabulary()
    found = ["WORD", word, *known.get(word, ())]
    for stem, ending in _stems(word):
        found += (stem, ending, *known.get(stem, ()))
    if (english := glossary.gloss(word)) and not _is_known(word):
        return ("WORD", "FOREIGN", word, english, *known.get(english, ()))
    return tuple(found)


@cache
def vocabulary() -> Mapping[str, list[str]]:
    """The classes of each word."""
    classes: dict[str, list[str]] = {}
    for name, words in data.load("injection/words.toml").items():
        for word in words.split():
            classes.setdefault(word, []).append(name)
    return classes


def _is_known(word: str) -> bool:
    return word in vocabulary() or any(stem in vocabulary() for stem, _ in _stems(word))


def _stems(word: str) -> list[tuple[str, str]]:
    """What the word could be a form of. A wrong guess is harmless: it is no word of any pattern."""
    if len(word) < 4:
        return []
    if word.endswith("s") and not word.endswith(("ss", "us", "is", "always")):
        longer = (
            word[:-3] + "y" if word.endswith("ies") else word[:-2] if word.endswith(("sses", "shes", "ches")) else ""
        )
        return [(stem, "S_FORM") for stem in (word[:-1], longer) if stem]
    for suffix, ending in (("ed", "ED_FORM"), ("ing", "ING_FORM")):
        stem = word.removesuffix(suffix)
        if stem != word and len(stem) > 1 and not word.endswith(("eed", "embed", "thing")) and word != "ping":
            changed = stem[:-1] + "y" if stem[-1] == "i" else stem[:-1] if stem[-1] == stem[-2] else stem + "e"
            return [(stem, ending), (changed, ending)]
    return []


@cache
def _shapes() -> list[tuple[str, Callable[[str], object]]]:
    return [(name, _test_for(entry["forms"])) for name, entry in data.load("injection/shapes.toml").items()]


def _test_for(forms: list[str]) -> Callable[[str], object]:
    shape = re.compile("|".join(forms))
    return shape.match if all(form.startswith("^") for form in forms) else shape.search
