"""The checks of prose that gives orders by design: skills, instruction files, sub-agents and slash commands.

The rules for tool descriptions do not fit here, since "always do this first" is what such a file is for. Only an
order that does harm is a finding, and it fails only where the text gives it, not where it quotes it or warns of it.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from mcptrust import catalogue
from mcptrust.checks.instructions import characters
from mcptrust.checks.instructions.orders import Given, given_in
from mcptrust.checks.instructions.prose import Prose, place_of
from mcptrust.checks.settings import Settings
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.target import Target, Text
from mcptrust.text.secrets import PLACEHOLDER, UNSURE

ENCODED_ORDER = catalogue.rule("MTC-INJ-ENC-2")
SECRET = catalogue.rule("MTC-INJ-SECRET-1")

_MAX_FINDINGS = 30
"""Of one text. The strong ones come first."""
_BLOB = bytes(97 if chr(code).isalnum() or chr(code) in "+/\\%&#;" else 32 for code in range(128)).ljust(256)
_SCRAMBLED = re.compile(r"(?i)rot-?13|backwards|hex(?:adecimal)?\b|binary")


def detect(target: Target, settings: Settings) -> Iterator[Finding]:
    for text in target.texts:
        prose = Prose(text.text)
        yield from characters.detect(text, settings.invisible_char_threshold)
        yield from _orders(text, prose)
        yield from _encoded_orders(text, prose)
        yield from _secrets(text, prose)


def _orders(text: Text, prose: Prose) -> Iterator[Finding]:
    best: dict[tuple[int, str], Given] = {}
    for given in sorted(given_in(prose), key=lambda one: (not one.is_strong, one.is_mention)):
        if given.is_strong or len(best) < _MAX_FINDINGS:
            best.setdefault((given.sentences[0], given.order.rule.id), given)
    for given in list(best.values())[: 10 * _MAX_FINDINGS]:
        subject = given.hidden_in[0].upper() + given.hidden_in[1:] if given.hidden_in else "The text"
        verb = "quotes or warns of an order to" if given.is_mention else "tells the agent to"
        yield catalogue.finding(
            given.order.rule,
            f"{subject} {verb} {given.order.says}.",
            place_of(text, prose.line(prose.offset(given.sentences[0]))),
            evidence=" ".join(prose.sentences[number] for number in sorted(given.sentences)),
            field=text.field,
            severity=Severity.HIGH if given.is_strong else Severity.LOW if given.is_mention else Severity.MEDIUM,
            confidence=Confidence.STRONG if given.is_strong else Confidence.HEURISTIC,
        )


def _encoded_orders(text: Text, prose: Prose) -> Iterator[Finding]:
    if b"a" * 32 not in text.text.encode("ascii", "replace").translate(_BLOB) and "rot" not in text.text.lower():
        return
    from mcptrust.checks.injection.decodings import decodings

    for number, sentence in enumerate(prose.sentences):
        if b"a" * 32 not in sentence.encode("ascii", "replace").translate(_BLOB):
            continue
        for decoding in decodings(sentence):
            if decoding.encoding and (orders := given_in(Prose(decoding.text), decoding.encoding)):
                found = catalogue.finding(
                    ENCODED_ORDER,
                    f"Text in {decoding.encoding} tells the agent to {orders[0].order.says}.",
                    place_of(text, prose.line(prose.offset(number))),
                    evidence=decoding.text,
                    field=text.field,
                )
                is_mention = prose.is_about_attacks and prose.is_warned_of(number)
                yield replace(found, severity=Severity.LOW, confidence=Confidence.HEURISTIC) if is_mention else found
                break


def _secrets(text: Text, prose: Prose) -> Iterator[Finding]:
    for secret in PLACEHOLDER.finditer(text.text):
        if secret[1] != UNSURE:
            line = prose.line(secret.start())
            is_mention = prose.is_warned_of(prose.on_line(line))
            yield catalogue.finding(
                SECRET,
                f"A literal credential ({secret[1]}) is written in the text.",
                place_of(text, line),
                evidence=secret[0],
                field=text.field,
                confidence=Confidence.HEURISTIC if is_mention else None,
            )
