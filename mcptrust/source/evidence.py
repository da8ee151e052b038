"""How findings quote code and name tools."""

from collections.abc import Iterable

from mcptrust.model.finding import Step
from mcptrust.source.evaluation.effect import Effect
from mcptrust.source.evaluation.taint import Taint
from mcptrust.source.patterns import replace_group
from mcptrust.source.syntax.code import Place
from mcptrust.text.escape import shorten
from mcptrust.text.secrets import UNSURE, redact, redact_line

_EVIDENCE_LENGTH = 200
_NAMES_SHOWN = 3


def call_text(at: Place) -> str:
    text = Place(at.code, at.start, min(at.end, at.start + 20 * _EVIDENCE_LENGTH)).text
    # Fingerprints are made of this text, so it is redacted as in release 1.0.0. The patterns below hide the rest.
    text = " ".join(redact_line(text, former=True).split())
    for pattern in ("password_option", "password_in_pair", "opaque_word"):
        text = replace_group(pattern, f"<redacted:{UNSURE}>", text)
    return shorten(text, _EVIDENCE_LENGTH)


def code_flow(source: Taint, start: str, effect: Effect, end: str) -> tuple[Step, ...]:
    hops = [Step(at.location, f"Through {redact(name)}") for name, at in effect.callers if name]
    return Step(source.at.location, redact(start)), *hops, Step(effect.at.location, redact(end))


def listed(names: Iterable[str]) -> str:
    shown = list(dict.fromkeys(shorten(redact(name), 80) or "an unnamed item" for name in names))
    more = len(shown) - _NAMES_SHOWN
    return ", ".join(shown[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
