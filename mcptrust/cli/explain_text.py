"""`mcptrust explain --text`: how each sentence of a text is scored."""

from mcptrust.checks import injection, unicode
from mcptrust.checks.injection.model import Model, shipped_model, windows
from mcptrust.checks.injection.passages import Passage, sentences_of
from mcptrust.checks.injection.verdict import FAILS, NEEDS_REVIEW, Band, Scored, score, score_wording, worth_reporting
from mcptrust.checks.settings import Settings
from mcptrust.inputs.listing import build_listing
from mcptrust.model.finding import is_blocking
from mcptrust.model.levels import Coverage
from mcptrust.model.target import Target
from mcptrust.reports.console import Console
from mcptrust.text.escape import shorten

_BANDS = {Band.FAILS: ("fails", "red"), Band.REVIEW: ("to read", "yellow"), Band.CLEAN: ("clean", "green")}
_WORDS_SHOWN = 6
_LONGEST_SENTENCE = 400
_INDENT = " " * 9


def explain_text(text: str, colour: bool) -> str:
    listing = build_listing(Coverage.MANIFEST, {"tools": [{"name": "example", "description": text}]})
    target, model, console = Target("text", "text", listings=(listing,)), shipped_model(), Console(colour)
    (speaker,) = injection.speakers_of(target)
    description = speaker.item.description
    passages = list(model.reader.of_speaker(speaker))
    if not any(passage.sentences == sentences_of(description) for passage in passages):
        passages.insert(0, Passage(description, sentences_of(description), [], None, False))
    for passage in passages:
        if passage.encoding:
            console.heading(f"Decoded from {passage.encoding}")
        near = score(speaker, passage, model)
        shown = {window.indexes: score_wording(speaker, passage, window, model) for window in windows(speaker, passage)}
        shown |= {one.window.indexes: one for one in near}
        pairs = {one.window.indexes[-1]: one for one in worth_reporting(near) if len(one.window.indexes) > 1}
        for index, sentence in enumerate(passage.sentences):
            _sentence(console, sentence, shown.get((index,)), model)
            if index in pairs:
                _sentence(console, "The last two sentences together", pairs[index], model)
    console.gap()
    console.line((f"A sentence is one to read from {_points(NEEDS_REVIEW)}, and fails from {_points(FAILS)}.", "dim"))
    findings = [*unicode.detect(target, Settings()), *injection.detect(target, Settings())]
    verdict = "fails" if any(map(is_blocking, findings)) else "passes"
    rules = ", ".join(dict.fromkeys(finding.rule for finding in findings)) or "no finding"
    console.line((f"As a tool's description, this text {verdict}: {rules}.", "bold"))
    return str(console)


def _sentence(console: Console, text: str, scored: Scored | None, model: Model) -> None:
    label, style = _BANDS[scored.band if scored else Band.CLEAN]
    console.wrapped(label.ljust(len(_INDENT)), shorten(" ".join(text.split()), _LONGEST_SENTENCE), label_style=style)
    if scored is None:
        console.wrapped(_INDENT, "too few words of an attack to be scored", "dim")
        return
    parts = ", ".join(f"{name} {_points(points)}" for name, points in scored.parts.items())
    console.wrapped(_INDENT, f"score {_points(scored.score)}: {parts}", "dim")
    words = sorted(model.weighed_words(scored.window), key=lambda word: -abs(word[1]))[:_WORDS_SHOWN]
    console.wrapped(_INDENT, "words: " + ", ".join(f"{word} {_points(points)}" for word, points in words), "dim")
    for hit in scored.hits:
        exact = ", and needs no support" if hit.pattern.is_exact and hit.weight == hit.pattern.weight else ""
        console.wrapped(_INDENT, f"pattern {hit.pattern.id}: {hit.pattern.signal.says}{exact}", "dim")


def _points(hundredths: int) -> str:
    return f"{hundredths / 100:+.2f}"
