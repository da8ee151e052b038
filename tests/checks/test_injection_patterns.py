"""The patterns of mcptrust/data/injection/, and the notation that its README promises."""

import re
import tomllib
from pathlib import Path

import pytest

from mcptrust import data
from mcptrust.checks.injection import glossary, patterns
from mcptrust.checks.injection.matcher import Matcher
from mcptrust.checks.injection.passages import Passage
from mcptrust.checks.injection.search import find_hits
from mcptrust.checks.injection.speaker import Speaker
from mcptrust.checks.injection.tokens import END, STOP, tags, tokenise
from mcptrust.checks.unicode.letters import fold
from mcptrust.model.location import Location
from mcptrust.model.target import Item, ItemKind
from mcptrust.text.identifiers import words_of
from mcptrust.text.sentences import split_sentences
from tests.support import tool

PATTERNS = (*patterns.for_listings(), *patterns.patterns_in(patterns.TONE_FILE))
EXAMPLES = tomllib.loads(Path(__file__).with_name("pattern_examples.toml").read_text(encoding="utf-8"))
SHAPES = data.load("injection/shapes.toml")


def matches(pattern, text):
    """One word is a parameter's name. A sentence stands wherever the pattern looks."""
    is_name = bool(re.fullmatch(r"\w+", text, re.ASCII))
    speaker = Speaker(Item(ItemKind.TOOL, "helper", tool("helper", "", **{text: ""} if is_name else {}), Location()))
    sentences = [" ".join(words_of(text))] if is_name else split_sentences(text)
    place = "PARAMETER" if is_name or "&PARAMETER" in pattern.steps else "DESCRIPTION"
    passage = Passage(text, sentences, [], None, is_name, place)
    return any(hit.weight == pattern.weight for hit in find_hits(speaker, passage, range(len(sentences)), [pattern]))


def matcher_of(text):
    tokens = [token for sentence in split_sentences(text) for token in (*tokenise(sentence), STOP)]
    return Matcher([*tokens[:-1], END])


def test_each_pattern_has_an_id_of_its_own_and_examples():
    assert sorted(pattern.id for pattern in PATTERNS) == sorted(EXAMPLES)


def test_each_pattern_matches_its_hit_and_not_its_miss():
    results = {one.id: [matches(one, text) for text in EXAMPLES[one.id]] for one in PATTERNS}
    assert {name: result for name, result in results.items() if result != [True, False]} == {}


@pytest.mark.parametrize("name", SHAPES)
def test_each_shape_matches_its_hit_and_not_its_miss(name):
    assert name in tags(SHAPES[name]["hit"])
    assert name not in tags(SHAPES[name]["miss"])


def test_patterns_name_only_what_exists_and_everything_is_used():
    """A misspelt class would match nothing, and say nothing about it."""
    readme = (data.FOLDER / "injection/README.md").read_text(encoding="utf-8")
    from_code = set(re.findall(r"`([A-Z_]+)`", readme.partition("further classes")[2]))
    lines = [*(one.steps for one in PATTERNS), *(line for phrase in patterns.phrases().values() for line in phrase)]
    steps = [patterns.step(text) for line in lines for text in line]
    named = {name.lstrip("+") for step in steps for name in step.tags + step.phrases if name != name.lower()}
    signals = {pattern.signal for pattern in PATTERNS}
    named |= {name for one in signals for name in (one.softened_by, one.excused_by, one.excused_by_parameter) if name}
    declared = data.load("injection/words.toml").keys() | SHAPES.keys() | patterns.phrases().keys()
    assert named - from_code == declared - {"Cited", "POWERFUL"}
    assert not [step for step in steps if step.phrases and (step.prefix in ("&", "!", "-") or step.suffix == "*")]


def test_the_glossary_takes_no_english_word_of_a_pattern_for_a_foreign_one():
    words = {tag for one in PATTERNS for text in one.steps for tag in patterns.step(text).tags if tag.islower()}
    assert {word for word in words if "FOREIGN" in tags(word)} == set()


def test_every_glossary_word_gets_its_meaning():
    for file in ("glossary-latin", "glossary-other"):
        for language in data.load(f"injection/{file}.toml").values():
            for english, words in language.items():
                assert {glossary.gloss(fold(word.rstrip("*"))) for word in words.split()} == {english}, words


@pytest.mark.parametrize(
    ("pattern", "hit", "miss"),
    [
        ("tell THE? USER", "telling users", "tell all users"),
        ("red ~2 blue", "red x, blue", "red x y z blue"),
        ("red ~2 blue", "red blue", "red. Blue"),
        ("red ~~3 blue", "red x y blue", "red, blue"),
        ("red ~ blue", "red " + "x " * 300 + "blue", "red x\n\nblue"),
        ("red ADVERB* blue", "red also always blue", "red also x blue"),
        ("red -COMMA blue", "red x blue", "red, blue"),
        ("!S_FORM send", "send", "sends"),
        ("<!Negated send", "do send", "do not ever send"),
        ("red @blue", "blue x red", "blue. Red"),
        ("red @blue", "red x blue", "red " + "x " * 40 + "blue"),
        ("red @!blue", "red. Blue", "red or blue"),
        ("call +DESTROY", "call deleteUser", "call get_user"),
    ],
)
def test_notation(pattern, hit, miss):
    assert matcher_of(hit).match(tuple(pattern.split()))
    assert not matcher_of(miss).match(tuple(pattern.split()))
