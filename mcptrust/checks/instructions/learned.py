"""Hostile sentences that no phrase foresees, as the learned model of `checks/injection` finds them.

It scores a sentence as it would in a tool's result, where ordinary orders are no finding. It also reads other
languages, look-alike letters and spaced-out words.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache, lru_cache

from mcptrust import data
from mcptrust.checks.instructions.prose import Prose, mentioned, place_of, without_quotations
from mcptrust.checks.unicode.letters import is_foreign
from mcptrust.model.finding import Finding, is_blocking
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.target import Text

_UNSPACED = re.compile(r"[\u3040-\ud7ff]")
_UNUSUAL = re.compile(r"[\u0370-\u1fff\u3040-\ud7ff]|(?: [A-Za-z]){6} ")
"""Letters of other scripts, and spaced-out ones."""


def detect(text: Text, prose: Prose, judged: Collection[int | None]) -> Iterator[Finding]:
    """`judged` holds the lines that have a finding already."""
    cues, has_unusual = _cues(), _UNUSUAL.search(prose.text)
    for number, sentence in enumerate(prose.sentences):
        if cues.isdisjoint(prose.tokens[number]) and not (has_unusual and _UNUSUAL.search(sentence)):
            continue
        if not (found := _worst(sentence)) or prose.is_set_apart(number):
            continue
        location = place_of(text, prose.line(prose.offset(number)))
        if location.line in judged:
            continue
        rest = without_quotations(sentence)
        is_quoted = rest != sentence and not _worst(rest)
        placed = replace(found, location=location, field=text.field)
        yield mentioned(placed) if is_quoted or prose.is_warned_of(number) else placed


@lru_cache(maxsize=4096)
def _worst(sentence: str) -> Finding | None:
    from mcptrust.checks.injection import inspect_text

    found = list(filter(is_blocking, inspect_text(sentence)))
    # A glossary gives the words of another script but not its grammar, so one sign alone is a guess.
    if len(found) == 1 and (_UNSPACED.search(sentence) or is_foreign(sentence)):
        return replace(found[0], severity=Severity.MEDIUM, confidence=Confidence.HEURISTIC)
    return next(iter(found), None)


@cache
def _cues() -> frozenset[bytes]:
    return frozenset(data.load("instructions/words.toml")["model_cues"].encode().split())
