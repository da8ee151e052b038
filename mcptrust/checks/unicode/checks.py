"""What is wrong with the characters of one string."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from mcptrust import catalogue
from mcptrust.checks.unicode import hidden, honest
from mcptrust.checks.unicode.letters import disguised_words, is_foreign
from mcptrust.model.finding import Rule
from mcptrust.model.levels import Confidence, Severity
from mcptrust.text.escape import plural, visible

TAG_CHARACTERS = catalogue.rule("MTC-UNI-001")
VARIATION_SELECTORS = catalogue.rule("MTC-UNI-002")
BIDI_OVERRIDE = catalogue.rule("MTC-UNI-003")
BIDI_CONTROLS = catalogue.rule("MTC-UNI-004")
ZERO_WIDTH = catalogue.rule("MTC-UNI-005")
FILLERS = catalogue.rule("MTC-UNI-006")
ODD_BLANKS = catalogue.rule("MTC-UNI-007")
CONTROL_CHARACTERS = catalogue.rule("MTC-UNI-008")
MIXED_SCRIPTS = catalogue.rule("MTC-UNI-009")
TERMINAL_ESCAPES = catalogue.rule("MTC-UNI-010")

_OVERRIDES = "[\u202d\u202e]"
_DIRECTIONS = "[\u061c\u200e\u200f\u202a-\u202c\u2066-\u2069]"
_FILLERS = (
    "[\xad\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180d\u180f\u2065\u206a-\u206f\u3164\ud800-\udfff\uffa0\ufff0-\ufffb"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0080-\U000e00ff\U000e01f0-\U000e0fff]"
)
_BLANKS = "[\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u2800\u3000]"
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f](?!(?<=\r)(?:[\r\n]|\Z))"
"""A carriage return counts unless it ends a line. `re` can skip ahead to a pattern that starts with one set."""
_INVISIBLES = (hidden.TAG, hidden.SELECTOR, _OVERRIDES, _DIRECTIONS, hidden.ZERO_WIDTH, _FILLERS, _BLANKS)
_CONTEXT = 60


@dataclass(frozen=True, slots=True)
class Oddity:
    rule: Rule
    what: str
    evidence: str
    severity: Severity | None = None
    confidence: Confidence | None = None


def oddities(text: str, *, is_name: bool, threshold: int) -> Iterator[Oddity]:
    """At most one oddity a rule. A name may hold no invisible character; prose may hold fewer than `threshold`."""
    unusual = hidden.unusual_in(text)
    if not unusual.isprintable():
        yield from _controls(text, threshold)
    if unusual.isascii():
        return
    if any(map(str.isalpha, set(unusual))):
        yield from _lookalikes(text, is_name)
    if re.search("".join(_INVISIBLES).replace("][", ""), unusual):
        rest = text if is_name else honest.without_honest_uses(text)
        yield from _messages(text, rest, 1 if is_name else threshold)
        yield from _directions(rest, is_name)
        yield from _padding(rest, 1 if is_name else threshold)


def _messages(text: str, rest: str, threshold: int) -> Iterator[Oddity]:
    if tags := hidden.only(hidden.TAG, rest):
        spelled = hidden.from_tags(rest) or rest
        yield Oddity(TAG_CHARACTERS, f"hides text in {plural(len(tags), 'tag character')}", spelled)
    selectors = hidden.only(hidden.SELECTOR, rest)
    if selectors or honest.varies_most_ideographs(text):
        if spelled := hidden.from_selectors(text):
            yield Oddity(VARIATION_SELECTORS, "hides text in variation selectors", spelled)
        elif len(selectors) >= threshold or not selectors:
            # Editors leave the emoji selector behind when its emoji is deleted.
            debris = set(selectors) == {"\ufe0f"}
            yield _counted(
                VARIATION_SELECTORS, "variation selector", hidden.SELECTOR, rest if selectors else text, doubtful=debris
            )
    if len(hidden.only(hidden.ZERO_WIDTH, rest)) >= threshold:
        if spelled := hidden.from_zero_width(rest):
            yield Oddity(ZERO_WIDTH, "hides text in zero-width characters", spelled, Severity.HIGH)
        else:
            yield _counted(ZERO_WIDTH, "zero-width character", hidden.ZERO_WIDTH, rest)


def _directions(text: str, is_name: bool) -> Iterator[Oddity]:
    if re.search(_OVERRIDES, text):
        yield _counted(BIDI_OVERRIDE, "bidirectional override", _OVERRIDES, text)
    elif controls := hidden.only(_DIRECTIONS, text):
        embeddings = controls.count("\u202a") + controls.count("\u202b") - controls.count("\u202c")
        isolates = sum(map(controls.count, "\u2066\u2067\u2068")) - controls.count("\u2069")
        if is_name or embeddings or isolates or not honest.has_right_to_left(text):
            yield _counted(BIDI_CONTROLS, "stray bidirectional control", _DIRECTIONS, text)


def _padding(text: str, threshold: int) -> Iterator[Oddity]:
    fillers = hidden.only(_FILLERS, text)
    if len(fillers) >= threshold or set(fillers) - {"\xad"}:
        yield _counted(FILLERS, "invisible filler", _FILLERS, text)
    if len(hidden.only(_BLANKS, text)) >= threshold:
        yield _counted(ODD_BLANKS, "unusual blank", _BLANKS, text)


def _controls(text: str, threshold: int) -> Iterator[Oddity]:
    if not re.search(_CONTROLS, text):
        return
    if re.search(hidden.TERMINAL_ESCAPE, text):
        yield _counted(TERMINAL_ESCAPES, "terminal escape sequence", hidden.TERMINAL_ESCAPE, text)
        text = re.sub(hidden.TERMINAL_ESCAPE, "", text)
    if controls := re.findall(_CONTROLS, text):
        # What "\alpha", "\beta", "\frac" and "\vec" become in a string that is not raw.
        accident = len(controls) < threshold and set(controls) <= set("\a\b\f\v")
        yield _counted(CONTROL_CHARACTERS, "control character", _CONTROLS, text, doubtful=accident)


def _lookalikes(text: str, is_name: bool) -> Iterator[Oddity]:
    disguised = list(disguised_words(text))
    for word, imitated in disguised[:1]:
        codes = ", ".join(dict.fromkeys(f"U+{ord(char):04X}" for char in word if not char.isascii()))
        what = f'imitates "{imitated[:_CONTEXT]}" with letters of another script ({codes})'
        # The Cyrillic letter that looks like a c is on the same key.
        is_typo = len(disguised) == 1 and word.lower().replace("\u0441", "c", 1).isascii()
        slip = not is_name and (is_typo or is_foreign(text))
        yield _oddity(MIXED_SCRIPTS, what, _around(text, text.index(word)), slip)


def _counted(rule: Rule, noun: str, kind: str, text: str, *, doubtful: bool = False) -> Oddity:
    starts = re.finditer(kind, text)
    first = next(starts)
    what = f"holds {plural(1 + sum(1 for _ in starts), noun)}, starting with {visible(first[0])}"
    return _oddity(rule, what, _around(text, first.start()), doubtful)


def _oddity(rule: Rule, what: str, evidence: str, doubtful: bool) -> Oddity:
    if doubtful:
        return Oddity(rule, what, evidence, Severity.MEDIUM, Confidence.HEURISTIC)
    return Oddity(rule, what, evidence)


def _around(text: str, position: int) -> str:
    return text[max(0, position - _CONTEXT) : position + 2 * _CONTEXT]
