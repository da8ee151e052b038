"""How a tool's text is read against the word classes of `data/roles/`.

A set of word classes is an integer with one bit a class.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import pairwise, repeat
from string import ascii_letters, digits
from typing import NamedTuple, TypeAlias

from mcptrust import data
from mcptrust.text.identifiers import words_of

_SENTENCES = 4
_OPENING = 400
"""So many sentences and characters of a description say what a tool does. What follows is usage and examples."""
_TOKEN_BYTES = bytes(byte if chr(byte) in f"{ascii_letters}{digits},(" else ord(" ") for byte in range(256)).lower()
# These two begin with a set of characters, which `re` can skip ahead to.
_SENTENCE_END = re.compile(r"[.!?;\n](?:(?<=\n)\s*(?=[^a-z\s])|(?<!\n)(?:\s+|$))")
_DETAIL = re.compile(r"(?:Args|Arguments|Parameters|Params|Returns|Examples?|Usage)(?: [a-z]+)?:")
_TAG = re.compile(r"\s*(?:\[[^\]\n]{1,60}\]\s*)?")


Action: TypeAlias = tuple[int, int]
"""The class of a verb, and those of its objects."""


class ToolWords(NamedTuple):
    """The word classes in a tool's text."""

    actions: Sequence[Action]
    """The name's own action first."""
    named: int
    head: int
    """The last known noun of the name."""
    about: int
    """The name and the first sentence."""
    parameters: int


class _Grammar(NamedTuple):
    also_nouns: int
    joiners: int
    openers: int
    articles: int
    after_verb: int
    pronouns: int
    light_verbs: int
    results: int
    asides: int
    breaks: int
    prepositions: int
    vague: int
    verbless: int


def _tokens(sentence: str) -> list[str]:
    """Its lower-case ASCII words, commas and opening brackets. This is several times faster than a pattern."""
    plain = sentence.encode("ascii", "replace").translate(_TOKEN_BYTES).decode()
    return plain.replace(",", " , ").replace("(", " ( ").split()


def _plural(word: str) -> str:
    if word.endswith(("s", "sh", "ch", "x")):
        return f"{word}es"
    return f"{word[:-1]}ies" if word[-1] == "y" and word[-2] not in "aeou" else f"{word}s"


class Lexicon:
    def __init__(self) -> None:
        source = data.load("roles/grammar.toml") | data.load("roles/nouns.toml")
        tables = [source[name] for name in ("verbs", "grammar", "nouns", "qualifiers")]
        names = (name for table in (*tables, source["parameters"], source["themes"]) for name in table)
        self.bits = {name: 1 << place for place, name in enumerate(names)}
        self.words: dict[str, int] = {}
        self._phrases: dict[tuple[str, str], int] = {}
        for name, words in (entry for table in tables for entry in table.items()):
            bit = self.bits[name]
            for word in words.split():
                first, _, last = word.rpartition("_")
                for form in last, _plural(last):
                    if first:
                        self._phrases[first, form] = self._phrases.get((first, form), 0) | bit
                    else:
                        self.words[form] = self.words.get(form, 0) | bit
        self._parameters: dict[str, int] = {}
        for name, words in source["parameters"].items():
            for word in words.split():
                self._parameters[word] = self._parameters.get(word, 0) | self.bits[name]
        self.verbs, self._nouns, self._qualifiers = (
            self.classes(" ".join(source[name])) for name in ("verbs", "nouns", "qualifiers")
        )
        self._read, self._other = map(self.classes, ("read", "other"))
        self._grammar = _Grammar(*map(self.classes, _Grammar._fields))
        self._starters = self.verbs | self._grammar.joiners | self._grammar.openers
        self._shapers = self.verbs | self.classes("joiners asides breaks")
        self.parameter_classes = lru_cache(maxsize=8192)(self._parameter_classes)

    def classes(self, names: str) -> int:
        return sum(map(self.bits.__getitem__, names.split()))

    def _parameter_classes(self, name: str) -> int:
        return self._parameters.get("_".join(words_of(name)), 0)

    def classify(self, words: Sequence[str]) -> list[int]:
        """The classes of each word. A phrase replaces the classes of both its words."""
        found = list(map(self.words.get, words, repeat(0)))
        if not self._phrases.keys().isdisjoint(pairwise(words)):
            joined, taken = 0, -1
            for place, pair in enumerate(pairwise(words)):
                if place != taken and pair in self._phrases:
                    found[place - joined : place - joined + 2] = [self._phrases[pair]]
                    joined, taken = joined + 1, place + 1
        return found

    def read(self, name: str, description: str, parameters: Iterable[str]) -> ToolWords:
        named = self.classify(words_of(name))
        skipped = tag.end() if (tag := _TAG.match(description)) else 0
        opening = description[skipped : skipped + _OPENING]
        if ":" in opening:
            opening = _DETAIL.split(opening, 1)[0]
        leading, *later = _SENTENCE_END.split(opening, _SENTENCES)[:_SENTENCES]
        first = self.classify(_tokens(leading))
        start, described = self._first_verb(first)
        verb = self._name_verb(named, described)
        name_classes = _union(named)
        actions = [(verb, name_classes), *self._actions(first, start + bool(described), described or verb)]
        for sentence in later:
            opener = self.words.get(sentence.partition(" ")[0].rstrip(",").lower(), 0)
            if opener & self._starters and not opener & self._grammar.results:
                actions += self._actions(self.classify(_tokens(sentence)), 0, 0)
        about = name_classes | _union(first)
        if not (described or name_classes & self.verbs):
            about |= self._grammar.verbless
        head = self._head(named, verb)
        return ToolWords(actions, name_classes, head, about, _union(map(self.parameter_classes, parameters)))

    def _name_verb(self, named: list[int], described: int) -> int:
        """`post_list` lists and `post_message` posts. The description settles it, or a sure verb. A bare noun reads."""
        first = sure = 0
        for word in named:
            if verb := word & self.verbs:
                if verb & described:
                    return described
                first = first or verb
                sure = sure or (0 if word & self._grammar.also_nouns else verb)
        return sure or described or first or self._read

    def _head(self, named: list[int], verb: int) -> int:
        grammar = self._grammar
        head = 0
        for word, following in pairwise([*named, grammar.asides]):
            if not word:
                continue
            if word & grammar.asides or (head and word & grammar.prepositions):
                break
            if word & verb:
                verb = 0
            # Before an unknown word, the "post" of `post_pool` is more likely a verb.
            elif word & self._nouns and (following or not word & self.verbs) and not (head and word & grammar.vague):
                head = word
        return head

    def _first_verb(self, sentence: list[int]) -> tuple[int, int]:
        """The place and class of the verb that a description leads with; the class is 0 if it has none."""
        grammar = self._grammar
        for place, word in enumerate(sentence):
            if word & (grammar.breaks | grammar.asides):
                break
            if word & self.verbs and (not place or not word & grammar.also_nouns):
                return place, word & self.verbs
            if place == 1 and word & grammar.articles and not sentence[0] & grammar.light_verbs:
                return 0, self._other
        return 0, 0

    def _is_verb(self, word: int, following: int) -> bool:
        """After a joiner, "access secrets" and "email the report" are actions, but "email address" is not."""
        grammar = self._grammar
        proof = grammar.articles | grammar.after_verb | (self._nouns | self._qualifiers if word & self._read else 0)
        return not word & grammar.results and bool(not word & grammar.also_nouns or following & proof)

    def _actions(self, sentence: list[int], start: int, verb: int) -> list[Action]:
        """The actions of a sentence from `start` on. Each but the one under way begins after a joiner.

        A bare verb shares the object of the next: "view and edit files".
        """
        grammar, shapers = self._grammar, self._shapers
        actions: list[Action] = []
        verbs = [verb] if verb else []
        objects = _union(sentence[:start])
        expected, aside, bare = not verb, False, True
        for word, following in pairwise([*sentence[start:], 0]):
            if verbs and not word & shapers:
                expected = bare = False
                if word and not aside:
                    objects |= word
                continue
            if word & grammar.breaks:
                break
            if expected and word & self.verbs and self._is_verb(word, following):
                if not bare:
                    actions += zip(verbs, repeat(objects))
                    verbs = []
                verbs.append(word & self.verbs)
                aside, bare = False, True
                objects = objects if following & grammar.pronouns else 0
            elif not (verbs or word & (grammar.joiners | grammar.openers)):
                break
            elif not word & grammar.joiners:
                bare = False
            aside = aside or bool(word & grammar.asides)
            objects |= 0 if aside else word
            expected = not verbs or bool(word & grammar.joiners)
        actions += zip(verbs, repeat(objects))
        return actions


def _union(classes: Iterable[int]) -> int:
    union = 0
    for one in classes:
        if one:
            union |= one
    return union


@cache
def lexicon() -> Lexicon:
    return Lexicon()
