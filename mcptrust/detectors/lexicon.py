"""How a tool's text is read against the word classes of `data/roles.toml` and the signs of `data/role_signs.toml`.

A set of word classes is an integer with one bit a class, so that testing a sign costs a few `&`.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, reduce
from itertools import pairwise
from operator import or_
from typing import NamedTuple

from mcptrust import data

_SENTENCES = 4
_OPENING = 400
"""So many sentences and characters of a description say what a tool does. What follows is usage and examples."""
_NAME_WORD = re.compile(r"[A-Z]{2,}s?(?![a-z])\d*|[A-Z]?[a-z]+(?:\d+[a-z]?(?![a-z]))?|[A-Z]\d*|\d+[a-z]*")
_TOKEN = re.compile(r"[a-z0-9]+|[,(]")
_SENTENCE_END = re.compile(r"[.!?;](?:\s+|$)|\n\s*(?=[^a-z\s])")
_TAG = re.compile(r"\s*(?:\[[^\]\n]{1,60}\]\s*)?")
_DETAIL = re.compile(r"\b(?:Args|Arguments|Parameters|Params|Returns|Examples?|Usage):")


class Action(NamedTuple):
    verb: int
    objects: int


class Reading(NamedTuple):
    """The word classes in a tool's text."""

    actions: tuple[Action, ...]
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


class Sign(NamedTuple):
    """One entry of `signs`. A condition that was left out is 0."""

    shows: frozenset[str]
    verb: int
    object: int
    about: int
    named: int
    head: int
    parameter: int
    unless: int
    unless_head: int

    @property
    def key(self) -> int:
        """Classes of which a tool must have one somewhere. Most signs are ruled out by this alone."""
        return self.parameter or self.object or self.head or self.named or self.about or self.verb

    def fits(self, action: Action, reading: Reading) -> bool:
        return bool(
            (not self.object or self.object & action.objects)
            and (not self.about or self.about & reading.about)
            and (not self.named or self.named & reading.named)
            and (not self.head or self.head & reading.head)
            and (not self.parameter or self.parameter & reading.parameters)
            and not (self.unless & (reading.about | reading.parameters) or self.unless_head & reading.head)
        )


@lru_cache(maxsize=4096)
def name_words(name: str) -> tuple[str, ...]:
    """The lower-case words of an identifier in any casing."""
    return tuple(map(str.lower, _NAME_WORD.findall(name)))


def _forms(word: str) -> tuple[str, ...]:
    if word.endswith(("s", "sh", "ch", "x")):
        return word, f"{word}es"
    return word, f"{word[:-1]}ies" if word.endswith("y") and word[-2] not in "aeou" else f"{word}s"


class Lexicon:
    def __init__(self) -> None:
        source = data.load("roles.toml")
        tables = [source[name] for name in ("verbs", "grammar", "words", "parameters")]
        self._bits = {name: 1 << place for place, name in enumerate(name for table in tables for name in table)}
        self.words: dict[str, int] = {}
        self._phrases: dict[str, dict[str, int]] = {}
        for name, words in (source["verbs"] | source["grammar"] | source["words"]).items():
            for word in words.split():
                first, _, last = word.rpartition("_")
                table = self._phrases.setdefault(first, {}) if first else self.words
                for form in _forms(last):
                    table[form] = table.get(form, 0) | self._bits[name]
        self._parameters: dict[str, int] = {}
        for name, words in source["parameters"].items():
            for word in words.split():
                self._parameters[word] = self._parameters.get(word, 0) | self._bits[name]
        self._verbs = self.classes(" ".join(source["verbs"]))
        self._nouns = self.classes(" ".join(source["words"]))
        self._read, self._other = map(self.classes, ("read", "other"))
        self._grammar = _Grammar(*map(self.classes, _Grammar._fields))
        self._starters = self._verbs | self._grammar.joiners | self._grammar.openers
        signs = [
            Sign(frozenset(entry["shows"].split()), *(self.classes(entry.get(key, "")) for key in Sign._fields[1:]))
            for entry in data.load("role_signs.toml")["signs"]
        ]
        self._signs = {
            verb: [(sign.key, sign) for sign in signs if not sign.verb or sign.verb & verb]
            for verb in map(self.classes, source["verbs"])
        }

    def classes(self, names: str) -> int:
        return sum(self._bits[name] for name in names.split())

    def parameter_classes(self, name: str) -> int:
        return self._parameters.get(name if name.isalpha() and name.islower() else "_".join(name_words(name)), 0)

    def classify(self, words: Iterable[str]) -> list[int]:
        """The classes of each word. A phrase replaces the classes of both its words."""
        found: list[int] = []
        endings = None
        for word in words:
            if endings and word in endings:
                found[-1] = endings[word]
                endings = None
            else:
                found.append(self.words.get(word, 0))
                endings = self._phrases.get(word)
        return found

    def read(self, name: str, description: str, parameters: Iterable[str]) -> Reading:
        named = self.classify(name_words(name))
        skipped = tag.end() if (tag := _TAG.match(description)) else 0
        opening = _DETAIL.split(description[skipped : skipped + _OPENING], 1)[0]
        leading, *later = _SENTENCE_END.split(opening, _SENTENCES)[:_SENTENCES]
        first = self.classify(_TOKEN.findall(leading.lower()))
        start, described = self._first_verb(first)
        verb = self._name_verb(named, described)
        actions = list(self._actions(first, start + bool(described), described or verb))
        for sentence in map(str.lower, later):
            if self.words.get(sentence.partition(" ")[0].rstrip(","), 0) & self._starters:
                actions += self._actions(self.classify(_TOKEN.findall(sentence)), 0, 0)
        name_classes = _union(named)
        return Reading(
            (Action(verb, name_classes), *actions),
            name_classes,
            self._head(named, verb),
            name_classes | _union(first),
            _union(map(self.parameter_classes, parameters)),
        )

    def shown_by(self, action: Action, reading: Reading) -> frozenset[str]:
        """The roles and other traits of every sign that fits."""
        present = action.verb | action.objects | reading.about | reading.parameters
        shown: frozenset[str] = frozenset()
        for key, sign in self._signs[action.verb]:
            if key & present and sign.fits(action, reading):
                shown |= sign.shows
        return shown

    def _name_verb(self, named: list[int], described: int) -> int:
        """`post_list` lists and `post_message` posts. The description settles it, or a sure verb. A bare noun reads."""
        verbs = [word for word in named if word & self._verbs]
        if any(word & described for word in verbs):
            return described
        sure = next((word for word in verbs if not word & self._grammar.also_nouns), 0)
        return (sure or described or (verbs[0] if verbs else self._read)) & self._verbs

    def _head(self, named: list[int], verb: int) -> int:
        head = 0
        for word, following in pairwise([*named, self._grammar.asides]):
            if word & self._grammar.asides:
                break
            if word & verb:
                verb = 0
            # Before an unknown word, the "post" of `post_pool` is more likely a verb.
            elif word & self._nouns and (following or not word & self._verbs):
                head = word
        return head

    def _first_verb(self, sentence: list[int]) -> tuple[int, int]:
        """The place and class of the verb that a description leads with; the class is 0 if it has none."""
        grammar = self._grammar
        for place, word in enumerate(sentence):
            if word & (grammar.breaks | grammar.asides):
                break
            if word & self._verbs and (not place or not word & grammar.also_nouns):
                return place, word & self._verbs
            if place == 1 and word & grammar.articles and not sentence[0] & grammar.light_verbs:
                return 0, self._other
        return 0, 0

    def _is_verb(self, word: int, following: int) -> bool:
        """After a joiner, "access secrets" and "email the report" are actions, but "email address" is not."""
        grammar = self._grammar
        proof = grammar.articles | grammar.after_verb | (self._nouns if word & self._read else 0)
        return not word & grammar.results and bool(not word & grammar.also_nouns or following & proof)

    def _actions(self, sentence: list[int], start: int, verb: int) -> Iterator[Action]:
        """The actions of a sentence from `start` on. Each but the one under way begins after a joiner."""
        grammar = self._grammar
        objects = _union(sentence[:start])
        expected, aside = not verb, False
        for word, following in pairwise([*sentence[start:], 0]):
            if word & grammar.breaks:
                break
            if expected and word & self._verbs and self._is_verb(word, following):
                if verb:
                    yield Action(verb, objects)
                verb, aside = word & self._verbs, False
                objects = objects if following & grammar.pronouns else 0
            elif not (verb or word & (grammar.joiners | grammar.openers)):
                return
            aside = aside or bool(word & grammar.asides)
            objects |= 0 if aside else word
            expected = not verb or bool(word & grammar.joiners)
        if verb:
            yield Action(verb, objects)


def _union(classes: Iterable[int]) -> int:
    return reduce(or_, filter(None, classes), 0)


@cache
def lexicon() -> Lexicon:
    return Lexicon()
