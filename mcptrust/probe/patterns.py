"""The words and patterns of `data/probes.toml`."""

import re
from functools import cache

from mcptrust import data
from mcptrust.text.identifiers import words_of


@cache
def pattern(name: str) -> re.Pattern[str]:
    """Any of a named pattern's forms, in which `{class}` stands for one of a word class."""
    table = data.load("probes.toml")
    forms = "|".join(f"(?:{form['regex']})" for form in table["patterns"][name])
    for word_class, words in table["words"].items():
        forms = forms.replace(f"{{{word_class}}}", f"(?:{'|'.join(map(re.escape, words))})")
    return re.compile(forms, re.IGNORECASE)


def has_word(text: str, word_class: str) -> bool:
    return first_class(text, word_class) is not None


def last_word_is(identifier: str, word_class: str) -> bool:
    return has_word("".join(words_of(identifier)[-1:]), word_class)


def first_class(text: str, *classes: str) -> str | None:
    """The class of the first word, in an identifier of any style, that is in one. A final `s` is ignored."""
    known = data.load("probes.toml")["words"]
    forms = ({word, word.removesuffix("s")} for word in words_of(text, digits=False))
    return next((name for form in forms for name in classes if not form.isdisjoint(known[name])), None)
