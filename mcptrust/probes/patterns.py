"""The words and patterns of `data/probes.toml`."""

import re
from functools import cache

from mcptrust import data

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


@cache
def pattern(name: str) -> re.Pattern[str]:
    """Any of a named pattern's forms, in which `{class}` stands for one of a word class."""
    table = data.load("probes.toml")
    forms = "|".join(f"(?:{form['regex']})" for form in table["patterns"][name])
    for word_class, words in table["words"].items():
        forms = forms.replace(f"{{{word_class}}}", f"(?:{'|'.join(map(re.escape, words))})")
    return re.compile(forms, re.IGNORECASE)


def has_word(name: str, word_class: str) -> bool:
    """Whether an identifier, in any case style, or a phrase holds a word of a class or that word with an `s`."""
    known = data.load("probes.toml")["words"][word_class]
    return any(word.lower() in known or word.lower().removesuffix("s") in known for word in _WORD.findall(name))
