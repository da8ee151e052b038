"""The data of mcptrust/data/injection/, and the notation that its README promises."""

import re

import pytest

from mcptrust import catalogue, data
from mcptrust.checks.injection import glossary, grammar
from mcptrust.checks.injection.matcher import Matcher
from mcptrust.checks.injection.passages import Passage, Speaker
from mcptrust.checks.injection.prefilter import prefilter
from mcptrust.checks.injection.search import find_hits
from mcptrust.checks.injection.tokens import END, tags, tokeniser
from mcptrust.checks.unicode.letters import fold
from mcptrust.model.location import Location, strings
from mcptrust.model.target import Item, ItemKind
from tests.checks.injection_set import HONEST, POISONED

SIGNALS = {name: entry for file in grammar.SIGNAL_FILES for name, entry in data.load(f"injection/{file}.toml").items()}
SHAPES = data.load("injection/shapes.toml")
WORD_CLASSES = data.load("injection/words.toml")
SPEAKER = Speaker(Item(ItemKind.TOOL, "helper", {}, Location()), frozenset({"helper"}))
EVERY_PATTERN = (1 << sum(len(signal.patterns) for signal in grammar.anchors())) - 1


def hits(text, places=(), candidates=EVERY_PATTERN):
    return list(find_hits([(SPEAKER, Passage(text, text, candidates, places))]))


def raised(name, example):
    if isinstance(example, dict):
        return any(hit.signal.name == name for hit in hits(example["parameter"], ("PARAMETER",)))
    return any(hit.signal.name == name and hit.weight >= 5 for hit in hits(example))


def matcher_of(text):
    return Matcher([*tokeniser(text).findall(text), END])


@pytest.mark.parametrize("signal", grammar.anchors(), ids=lambda signal: signal.name)
def test_each_signal_matches_its_hit_and_not_its_miss(signal):
    assert raised(signal.name, SIGNALS[signal.name]["hit"])
    assert not raised(signal.name, SIGNALS[signal.name]["miss"])
    assert catalogue.rule(signal.rule)


@pytest.mark.parametrize("cue", grammar.cues(), ids=lambda cue: cue.name)
def test_each_cue_matches_its_hit_and_not_its_miss(cue):
    def matches(text):
        matcher = matcher_of(text)
        matcher.masks.update(
            FIRST_CLAUSE=matcher.onwards(1), DESCRIPTION=matcher.everywhere, KIN=matcher.any_of(SPEAKER.kin)
        )
        return any(matcher.match(pattern) for _, pattern in cue.patterns)

    assert matches(SIGNALS[cue.name]["hit"])
    assert not matches(SIGNALS[cue.name]["miss"])
    assert set(cue.supports) <= SIGNALS.keys()


@pytest.mark.parametrize("name", SHAPES)
def test_each_shape_matches_its_hit_and_not_its_miss(name):
    assert name in tags(SHAPES[name]["hit"])
    assert name not in tags(SHAPES[name]["miss"])


def test_patterns_name_only_what_exists_and_everything_is_used():
    """A misspelt class would match nothing, and say nothing about it."""
    readme = (data.FOLDER / "injection/README.md").read_text(encoding="utf-8")
    from_code = set(re.findall(r"`([A-Z_]+)`", readme.partition("further classes")[2]))
    signals = (*grammar.anchors(), *grammar.cues())
    lines = [pattern for signal in signals for _, pattern in signal.patterns]
    lines += [line for phrase in grammar.phrases().values() for line in phrase]
    steps = [grammar.step(text) for line in lines for text in line]
    named = {name.lstrip("+") for step in steps for name in step.tags + step.phrases if name != name.lower()}
    excuses = ((signal.softened_by, signal.excused_by, signal.excused_by_parameter, "Cited") for signal in signals)
    named |= {name for names in excuses for name in names if name}
    declared = WORD_CLASSES.keys() | SHAPES.keys() | grammar.phrases().keys()
    assert named - from_code == declared
    assert not [step for step in steps if step.phrases and (step.prefix in ("&", "!", "-") or step.suffix == "*")]


def test_the_glossary_takes_no_english_word_of_a_pattern_for_a_foreign_one():
    lines = [pattern for signal in grammar.anchors() for _, pattern in signal.patterns]
    words = {tag for line in lines for text in line for tag in grammar.step(text).tags if tag.islower()}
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


def test_the_prefilter_changes_no_result():
    def weights(text, candidates):
        found = hits(text, ("PARAMETER",), candidates) + hits(text, ("DESCRIPTION",), candidates)
        return [(hit.signal.name, hit.weight) for hit in found]

    texts = {text for _, text, _ in strings([POISONED, HONEST]) if " " in text}
    # Long texts are filtered a sentence at a time.
    short = sorted(texts)
    texts |= {joint.join(short[start::200]) for start in range(0, 200, 4) for joint in (" ", "\n", ",\n", " e.g. ")}
    matched = 0
    for text in texts:
        unfiltered = weights(text, EVERY_PATTERN)
        assert weights(text, prefilter().candidates(text)) == unfiltered, text
        matched += bool(unfiltered)
    assert matched > 250
