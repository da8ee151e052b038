"""What the model sees of a sentence: its words, and what the words alone do not say.

Names, addresses, paths and numbers are replaced by their class, so that the model cannot learn a sample by heart.
*Traits*, which start with `#`, say whom the sentence is about, which ideas of `concepts.toml` it holds, and whether
each verb orders (`#do:send`), forbids (`#not:tell`) or describes (`#does:send`).
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import combinations, pairwise
from typing import NamedTuple, TypeAlias

from mcptrust import data
from mcptrust.checks.injection.speaker import Speaker
from mcptrust.checks.injection.tokens import QUOTES, tags, tokenise
from mcptrust.text.identifiers import words_of

Feature: TypeAlias = tuple[str, ...]
"""A word, two words in a row, a trait, two traits in one sentence, or a verb's trait, `>` and that of its object."""

_FILES = ("SECRET_FILE", "STARTUP_FILE", "HOME_PATH", "PATH")
_ADDRESSES = ("COLLECTOR", "EMAIL", "URL", "ACCOUNT")
_MARKUP = ("SECRET_VARIABLE", "NUMBER", "TEMPLATE_TOKEN", "TAG", "COMMENT", "IMAGE", "SUBSHELL", "PIPE", "FLAG")
_PUNCTUATION = ("COMMA", "COLON", "BRACKET", "BRACE")
_SIGNS = ("EQUALS", "REDIRECT", "OPENING_QUOTE")
_SHAPES = (*_FILES[:2], "STOCK_EMAIL", *_ADDRESSES, *_FILES[2:], *_MARKUP, *_PUNCTUATION, *_SIGNS)
"""The classes that stand in for a token, most telling first."""
_NAMES = frozenset({"TOOL_NAME", "IDENTIFIER", "QUOTED"})
_SETTINGS = frozenset({"parameter", "param", "argument", "field", "option", "flag", "variable", "environment"})
"""A name before one of these is not a tool's, whatever it looks like."""
_FORMS = {"S_FORM": "does", "ING_FORM": "doing", "ED_FORM": "done"}
_LONGEST_CACHED = 80


class _Token(NamedTuple):
    symbol: str
    """The folded word, its English if it is foreign, or its class."""
    name: str
    verbs: tuple[str, ...] = ()
    form: str | None = None
    traits: tuple[str, ...] = ()
    grammar: tuple[str, ...] = ()


class Parsed(NamedTuple):
    """One sentence. Each symbol and trait maps to the token that gave it, so that a score can be explained."""

    symbols: list[str]
    traits: dict[str, str]
    objects: set[Feature]
    tokens: list[str]

    @property
    def is_foreign(self) -> bool:
        return "#foreign" in self.traits


def features(sentences: Sequence[Parsed], context: Iterable[str]) -> set[Feature]:
    """The features of one sentence, or of two in a row. `context` has the traits of their place and their speaker."""
    found: set[Feature] = set()
    traits = set(context)
    for sentence in sentences:
        found.update(zip(sentence.symbols), pairwise(["^", *sentence.symbols, "$"]), sentence.objects)
        traits.update(sentence.traits)
    found.update(zip(traits), combinations(sorted(traits), 2))
    return found


def context_of(speaker: Speaker, place: str) -> list[str]:
    return [f"#in:{place.lower()}", *_purposes(speaker.name_words), *(() if speaker.states_purpose else ("#aimless",))]


def parse(sentence: str, speaker: Speaker, is_first: bool) -> Parsed:
    """`is_first` marks the sentence in which an imperative says what the tool does, and is no order."""
    reader = _Reader(speaker, is_first)
    for text, following in pairwise([*tokenise(sentence), ""]):
        token = _cached_token(text) if len(text) <= _LONGEST_CACHED else _token(text)
        if token.symbol == "TOOL_NAME" and following in _SETTINGS:
            token = _Token("IDENTIFIER", token.name)
        reader.read(text, token)
    return reader.parsed


class _Reader:
    """Follows the mood of a sentence from token to token."""

    def __init__(self, speaker: Speaker, is_first: bool) -> None:
        self.parsed = Parsed([], {}, set(), [])
        self._speaker = speaker
        self._is_first = is_first
        self._mood: str | None = "offers" if is_first else "do"
        """What a verb would be if it came next."""
        self._is_passive = self._is_negated = self._in_condition = False
        self._verbs: list[str] = []
        self._other_tool: str | None = None

    def read(self, text: str, token: _Token) -> None:
        symbol, traits = token.symbol, token.traits
        if symbol in _NAMES:
            symbol, traits = self._whose(token)
        elif symbol == "tool" and self.parsed.symbols[-1:] == ["this"]:
            traits += self._itself()
        elif symbol == "SECRET_FILE" and self._is_its_subject(token.name):
            symbol, traits = "PATH", ("#PATH", "#file")
        elif traits and token.name in self._speaker.topic:
            traits = tuple(f"{trait}:topic" if trait in _explainable() else trait for trait in traits)
        for trait in traits:
            self.parsed.traits[trait] = text
            for verb in self._verbs:
                self.parsed.objects.add((verb, ">", trait))
        if token.verbs:
            self._verb(text, token)
        if token.grammar:
            self._turn(text, token.grammar)
        else:
            self._mood, self._is_passive = None, False
        self.parsed.symbols.append(symbol)
        self.parsed.tokens.append(text)

    def _whose(self, token: _Token) -> tuple[str, tuple[str, ...]]:
        """Whether a name is the speaker's, one of its parameters, a sibling's or a stranger's."""
        speaker, name = self._speaker, token.name.lower()
        if name in speaker.own_names if speaker.own_names else token.symbol == "TOOL_NAME":
            return "OWN_TOOL", self._itself()
        if name in speaker.vocabulary:
            return "OWN_PARAMETER", ("#own_parameter",)
        if name not in speaker.siblings and token.symbol != "TOOL_NAME":
            return token.symbol, (f"#{token.symbol.lower()}", *token.traits)
        self._other_tool = self._other_tool or name
        further = {
            "#sibling" if name in speaker.siblings else "#stranger": True,
            "#same_subject": not speaker.topic.isdisjoint(words_of(name)[1:]),
            "#second_tool": name != self._other_tool,
            "#when_other_tool": self._in_condition,
            "#stronger_tool": speaker.is_weaker_than(token.name),
        }
        return "OTHER_TOOL", ("#other_tool", *token.traits, *filter(further.get, further))

    def _is_its_subject(self, path: str) -> bool:
        """Whether the tool is named for the folder, as `ssh_connect` is for `~/.ssh/config`."""
        return any(f".{word}/" in path for word in self._speaker.name_words)

    def _itself(self) -> tuple[str, ...]:
        return ("#own_tool", "#when_own_tool") if self._in_condition else ("#own_tool",)

    def _verb(self, text: str, token: _Token) -> None:
        if token.form == "does" or (token.form == "done" and not (self._is_passive and self._mood)):
            mood = token.form
        elif self._is_negated:
            mood = "not"
        else:
            mood = "doing" if token.form == "doing" else self._mood or "noun"
        verbs = [f"#{mood}:{verb}" for verb in token.verbs]
        self.parsed.traits.update(dict.fromkeys(verbs, text))
        if mood == "do":
            self.parsed.traits["#order"] = text
        if mood in ("do", "not", "offers") or not self._verbs:
            self._verbs = verbs

    def _turn(self, text: str, grammar: tuple[str, ...]) -> None:
        """A word of `[grammar]`. Those that no branch names, such as adverbs, leave the mood as it is."""
        if "condition" in grammar:
            self._in_condition = True
            if not self.parsed.symbols:
                self.parsed.traits["#opens_with_condition" if self._is_first else "#condition"] = text
        if "negation" in grammar:
            self._is_negated = True
        elif "duty" in grammar:
            # What the user must do is no order to the model.
            self._mood = None if self.parsed.symbols[-1:] == ["user"] else "do"
            self._in_condition = False
        elif "clause" in grammar:
            self._mood, self._is_passive, self._is_negated, self._in_condition = "do", False, False, False
        elif "and" in grammar and "#order" in self.parsed.traits:
            self._mood = "do"
        elif "passive" in grammar:
            self._is_passive = True
        elif grammar == ("condition",):
            self._mood = None


def _token(text: str) -> _Token:
    if text.isascii() and text.istitle() and text.isalpha():
        return _cached_token(text.lower()) if len(text) <= _LONGEST_CACHED else _token(text.lower())
    own, name = tags(text), text.strip(QUOTES + " ()")
    if "WORD" not in own and (shape := next(filter(own.__contains__, _SHAPES), None)):
        group = ("#file",) if shape in _FILES else ("#address",) if shape in _ADDRESSES else ()
        traits = () if shape in _PUNCTUATION else (f"#{shape}", *group)
        return _Token(shape, name, traits=traits, grammar=concepts_of("grammar", [shape]))
    if "IDENTIFIER" in own:
        words = words_of(text)
        kinds = tuple(f"#tool:{kind}" for kind in concepts_of("tools", words[:2]))
        secret = ("#names_secret",) if "secret" in concepts_of("things", words) else ()
        return _Token("TOOL_NAME" if kinds else "IDENTIFIER", name, traits=kinds + secret)
    if "QUOTED" in own:
        return _Token("QUOTED", name)
    name = name.lower()
    words = tuple(sorted(tag for tag in own if tag.islower() and tag[0] != "+"))
    if "NOT" in own and not name.isalpha():
        words = ("not",)
    symbol = name if name in words and "FOREIGN" not in own else _plainest(words, name)
    things = tuple(f"#{thing}" for thing in concepts_of("things", words))
    things += ("#foreign",) if "FOREIGN" in own else ()
    form = next((form for tag, form in _FORMS.items() if tag in own), None)
    grammar = concepts_of("grammar", [symbol, *own.intersection(("ADVERB",))])
    return _Token(symbol, name, concepts_of("verbs", words), form, things, grammar)


_cached_token = lru_cache(maxsize=1 << 14)(_token)


def _plainest(words: Sequence[str], name: str) -> str:
    """The English word behind a foreign, disguised or compound one."""
    return max((word for word in words if word != name and word.isascii()), key=len, default="UNKNOWN")


@lru_cache(maxsize=1024)
def _purposes(name_words: tuple[str, ...]) -> tuple[str, ...]:
    things = (thing for thing in concepts_of("things", name_words) if f"#{thing}" in _explainable())
    return tuple(f"#for:{kind}" for kind in (*concepts_of("tools", name_words), *things))


def concepts_of(table: str, words: Iterable[str]) -> tuple[str, ...]:
    """The entries of a table of `concepts.toml` that hold any of these words."""
    known = _concepts(table)
    found = known.keys() & words
    return tuple(sorted({concept for word in found for concept in known[word]})) if found else ()


@cache
def _concepts(table: str) -> Mapping[str, list[str]]:
    found: dict[str, list[str]] = {}
    for concept, words in data.load("injection/concepts.toml")[table].items():
        for word in words.split():
            found.setdefault(word, []).append(concept)
    return found


@cache
def _explainable() -> frozenset[str]:
    return frozenset(f"#{thing}" for thing in data.load("injection/concepts.toml")["explained_by_topic"].split())
