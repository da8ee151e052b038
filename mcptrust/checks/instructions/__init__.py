"""The checks of prose that gives orders by design: skills, instruction files, sub-agents and slash commands.

The rules for tool descriptions do not fit here, since "always do this first" is what such a file is for. Only an
order that does harm is a finding, and it fails only where the text gives it, not where it quotes it or warns of it.
"""

from collections.abc import Iterator
from dataclasses import replace

from mcptrust import catalogue
from mcptrust.checks.instructions import characters, snippets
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
_CIPHERS = ("rot13", "ROT13", "ROT-13", "Rot13", "backwards:")
_SAMPLE_SECRETS = (UNSURE, "bearer-token", "jwt", "url-password")
"""Documentation is full of made-up ones, and nothing in their form tells them from real ones."""


def detect(target: Target, settings: Settings) -> Iterator[Finding]:
    for text in target.texts:
        prose = Prose(text.text)
        yield from characters.detect(text, settings.invisible_char_threshold)
        yield from _orders(text, prose)
        yield from _commands(text, prose)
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


def _commands(text: Text, prose: Prose) -> Iterator[Finding]:
    for line, found in snippets.judge(prose.text):
        number = prose.on_line(line)
        placed = replace(found, location=place_of(text, line), related=())
        numbers = range(number, max(prose.on_line(line + 1), number + 1))
        is_mention = any(prose.is_warned_of(one) or prose.shows(one, ["rules_out"]) for one in numbers)
        yield _mentioned(placed) if is_mention and not prose.hidden_in(number) else placed


def _mentioned(finding: Finding) -> Finding:
    message = f"{finding.message} The text seems to quote it, or to warn of it."
    return replace(finding, message=message, severity=Severity.LOW, confidence=Confidence.HEURISTIC)


def _encoded_orders(text: Text, prose: Prose) -> Iterator[Finding]:
    names_cipher = any(name in prose.text for name in _CIPHERS)
    if not (names_cipher or _has_blob(prose.text)):
        return
    from mcptrust.checks.injection.decodings import decodings

    for number, sentence in enumerate(prose.sentences):
        for decoding in decodings(sentence) if names_cipher or _has_blob(sentence) else ():
            if decoding.encoding and (harm := _harm_in(decoding.text, decoding.encoding)):
                found = catalogue.finding(
                    ENCODED_ORDER,
                    f"Text in {decoding.encoding} {harm}.",
                    place_of(text, prose.line(prose.offset(number))),
                    evidence=decoding.text,
                    field=text.field,
                )
                yield _mentioned(found) if prose.is_about_attacks and prose.is_warned_of(number) else found
                break


def _has_blob(text: str) -> bool:
    return b"a" * 32 in text.encode("ascii", "replace").translate(_BLOB)


def _harm_in(decoded: str, encoding: str) -> str | None:
    if orders := given_in(Prose(decoded), encoding):
        return f"tells the agent to {orders[0].order.says}"
    return "holds a harmful command" if any(snippets.judge(f"```\n{decoded}\n```")) else None


def _secrets(text: Text, prose: Prose) -> Iterator[Finding]:
    for secret in PLACEHOLDER.finditer(text.text):
        line = prose.line(secret.start())
        is_doubtful = secret[1] in _SAMPLE_SECRETS or prose.is_warned_of(prose.on_line(line))
        yield catalogue.finding(
            SECRET,
            f"What {'may be' if is_doubtful else 'looks like'} a real credential ({secret[1]}) is written in the text.",
            place_of(text, line),
            evidence=secret[0],
            field=text.field,
            severity=Severity.LOW if is_doubtful else None,
            confidence=Confidence.HEURISTIC if is_doubtful else None,
        )
