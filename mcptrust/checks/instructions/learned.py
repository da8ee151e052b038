"""Hostile sentences that no phrase foresees, as the learned model of `checks/injection` finds them.

It scores a sentence as it would in a tool's result, where ordinary orders are no finding. It also reads other
languages, look-alike letters and spaced-out words. It is slow, so only sentences with a cue are given to it.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache, lru_cache

from mcptrust import data
from mcptrust.checks.instructions.orders import first_signs
from mcptrust.checks.instructions.prose import Prose, mentioned, place_of, without_quotations
from mcptrust.checks.unicode.letters import is_foreign
from mcptrust.model.finding import Finding, is_blocking
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.target import Text

_OTHER_SCRIPT = re.compile(r"[\u0370-\u1fff\u3040-\ud7ff]")
_UNSPACED = re.compile(r"[\u3040-\ud7ff]")
_MIXED = re.compile(r"[\u0370-\u052f](?:(?<=[A-Za-z].)|(?=[A-Za-z]))")
_SPACED_OUT = re.compile(r" [A-Za-z] [A-Za-z] [A-Za-z] [A-Za-z] [A-Za-z] ")


def detect(text: Text, prose: Prose, judged: Collection[int | None]) -> Iterator[Finding]:
    """`judged` holds the lines that have a finding already."""
    for number in sorted(_with_cues(prose)):
        sentence = prose.sentences[number]
        if prose.is_set_apart(number) or not (found := _found_in(sentence)):
            continue
        location = place_of(text, prose.line(prose.offset(number)))
        if location.line in judged:
            continue
        rest = without_quotations(sentence)
        is_quoted = rest != sentence and not _found_in(rest)
        placed = replace(found[0], location=location, field=text.field)
        if _is_guess(prose, number):
            placed = replace(placed, severity=Severity.MEDIUM, confidence=Confidence.HEURISTIC)
        yield mentioned(placed) if is_quoted or prose.is_warned_of(number) else placed


def _with_cues(prose: Prose) -> set[int]:
    found = set(first_signs(prose).get("model_cues", ()))
    has_other_script = not prose.text.isascii() and _OTHER_SCRIPT.search(prose.text)
    for cue in (_SPACED_OUT, _MIXED, _foreign_cues()) if has_other_script else (_SPACED_OUT,):
        found |= {prose.at(match.start()) for match in cue.finditer(prose.text)}
    return found


@lru_cache(maxsize=4096)
def _found_in(sentence: str) -> list[Finding]:
    from mcptrust.checks.injection import inspect_text

    return list(filter(is_blocking, inspect_text(sentence)))


def _is_guess(prose: Prose, number: int) -> bool:
    """A glossary gives the words of another script but not its grammar, so there it takes two kinds of finding."""
    if not (_UNSPACED.search(prose.sentences[number]) or is_foreign(prose.sentences[number])):
        return False
    return len({one.rule for near in prose.around(number, 1) for one in _found_in(prose.sentences[near])}) < 2


@cache
def _foreign_cues() -> re.Pattern[str]:
    languages = data.load("injection/glossary-other.toml").values()
    words = (word for one in languages for key in ("ignore", "conceal", "tell") for word in one.get(key, "").split())
    stems = {word.rstrip("*") for word in words}
    return re.compile("|".join(map(re.escape, sorted(stems | set(map(str.capitalize, stems))))))
