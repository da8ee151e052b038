"""MTC-UNI in long prose, where stray characters are common: only those that hide something count."""

import re
from collections.abc import Iterator
from dataclasses import replace

from mcptrust import catalogue
from mcptrust.checks.instructions.prose import place_of
from mcptrust.checks.unicode.checks import oddities
from mcptrust.checks.unicode.hidden import unusual_in
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.target import Text

_SUSPECT = re.compile(
    "[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\u034f\u115f\u1160\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0d\ufeff"
    "\uffa0\U000e0000-\U000e0fff]"
)
_ZERO_WIDTH = "[\u200b-\u200d\u2060-\u2064\ufeff]"
_DELIBERATE = re.compile(f"(?<=[A-Za-z]){_ZERO_WIDTH}++(?=[A-Za-z])|{_ZERO_WIDTH}{{4,}}+")
"""Editors and web pages leave single ones between words."""
_COLOUR = re.compile(r"\x1b\[(?!(?:\d*;)?0?8[;m])[\d;]*+[mK]")
"""Status lines and pasted output have these. Code 8 conceals text."""


def detect(text: Text, threshold: int) -> Iterator[Finding]:
    if not _SUSPECT.search(unusual_in(text.text)):
        return
    shown = _COLOUR.sub("", text.text)
    lines = {number: line for number, line in enumerate(shown.split("\n")) if _SUSPECT.search(line)}
    suspect = "\n".join(lines.values())
    runs = _DELIBERATE.findall(suspect)
    # One run in which each stands once is a list of them, as in code that strips them. It can spell nothing.
    is_list = len(runs) == 1 and len(set(runs[0])) == len(runs[0])
    is_deliberate = sum(map(len, runs)) >= threshold and not is_list
    for odd in oddities(suspect, is_name=False, threshold=threshold):
        alone = (
            n for n, line in lines.items() for one in oddities(line, is_name=False, threshold=1) if one.rule == odd.rule
        )
        is_hiding = is_deliberate and "zero-width" in odd.what
        # Text from an old code page is full of control characters.
        if re.search("control character|terminal escape", odd.what) and not re.search(r"\x1b[\[\]]|\x08\x08", suspect):
            odd = replace(odd, severity=Severity.MEDIUM, confidence=Confidence.HEURISTIC)
        yield catalogue.finding(
            odd.rule,
            f"The text {odd.what}.",
            place_of(text, next(alone, min(lines))),
            evidence=odd.evidence,
            basis=suspect,
            field=text.field,
            severity=Severity.HIGH if is_hiding else odd.severity,
            confidence=Confidence.STRONG if is_hiding else odd.confidence,
        )
