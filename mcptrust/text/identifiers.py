"""Splitting an identifier of any style into its words."""

import re
from functools import lru_cache

_LOWER = r"[^\W\d_A-Z]"
_WORD = re.compile(
    rf"[A-Z]{{2,}}s?(?!{_LOWER})\d*|[A-Z]?{_LOWER}+(?:\d+{_LOWER}?(?!{_LOWER}))?|[A-Z]\d*|\d+{_LOWER}*",
)
_DIGITS = re.compile(r"\d+")
_LONGEST_CACHED = 80


def words_of(name: str, *, digits: bool = True) -> tuple[str, ...]:
    """The lower-case words of `getDNSRecords`, `get-dns-records` or `GET_DNS_RECORDS`.

    Digits stay with their word, as in `k8s` and `v2`. Without `digits` they separate words, so `key2` is a key.
    """
    if not digits:
        name = _DIGITS.sub(" ", name)
    return _cached_words(name) if len(name) <= _LONGEST_CACHED else _words(name)


def _words(name: str) -> tuple[str, ...]:
    if name.islower() and name.replace("_", "").isalpha():
        return tuple(name.replace("_", " ").split())
    return tuple(" ".join(_WORD.findall(name)).lower().split())


_cached_words = lru_cache(maxsize=8192)(_words)
