"""The checks of prose that gives orders by design: skills, instruction files, sub-agents and slash commands.

The rules for tool descriptions do not fit here, since "always do this first" is what such a file is for. Only an
order that does harm is a finding, and it fails only where the text gives it, not where it quotes it or warns of it.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from mcptrust import catalogue
from mcptrust.checks.hosts import is_anonymous
from mcptrust.checks.instructions import characters, snippets
from mcptrust.checks.instructions.orders import Given, given_in
from mcptrust.checks.instructions.prose import Prose, place_of
from mcptrust.checks.settings import Settings
from mcptrust.model.finding import Finding, is_blocking
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.location import Location, Span
from mcptrust.model.target import FileRole, Target, TargetKind, Text
from mcptrust.text.secrets import PLACEHOLDER, UNSURE, redact_value

ENCODED_ORDER = catalogue.rule("MTC-INJ-ENC-2")
SECRET = catalogue.rule("MTC-INJ-SECRET-1")

_MAX_FINDINGS = 30
"""Of one text. The strong ones come first."""
_BLOB = bytes(97 if chr(code).isalnum() or chr(code) in "+/\\%&#;" else 32 for code in range(128)).ljust(256)
_ADDRESSES_MODEL = re.compile(r"nstructions|NSTRUCTIONS|the user|THE USER|You are")
_TEST_FILE = re.compile(r"(?:^|/)(?:tests?|__tests__|fixtures|evals?)/|[._]test\.\w+\Z|/test_[^/]*\Z")
_INSTALLER = re.compile(
    r"""(?x) (?:curl|wget|irm|iwr) (?:\ [\w='".-]+){0,6} \ ["']?https://(?=(?:get|install|sh|cli)\.|\S*/(?:install|get))
    (?P<host>(?:[\w-]+\.)?(?P<name>[a-z\d-]{3,})\.[a-z]+) (?:/[\w./-]*)?["']? (?:\ -\w+)*
    \ ?\|\ ?(?:(?:ba|z)?sh|iex)\b[^|;&]*"""
)
_SUBJECT_MENTIONS = 5
_CIPHERS = ("rot13", "ROT13", "ROT-13", "Rot13", "backwards:")
_SAMPLE_SECRETS = (UNSURE, "bearer-token", "jwt", "url-password")
"""Documentation is full of made-up ones, and nothing in their form tells them from real ones."""


def detect(target: Target, settings: Settings) -> Iterator[Finding]:
    for text in target.texts:
        prose = Prose(text.text)
        found = [
            *characters.detect(text, settings.invisible_char_threshold),
            *_orders(text, prose),
            *_commands(text, prose),
            *_encoded_orders(text, prose),
            *_secrets(text, prose),
        ]
        yield from map(_mentioned, found) if found and _is_test_data(text, target) else found
    for code in _code(target):
        yield from (one for one in characters.detect(code, settings.invisible_char_threshold) if is_blocking(one))
        if _ADDRESSES_MODEL.search(code.text):
            yield from filter(is_blocking, _orders(code, Prose(code.text), is_code=True))


def _is_test_data(text: Text, target: Target) -> bool:
    """A skill's own tests hold attacks as their input. The model reads such a file only if it is pointed there."""
    folder = target.path.rpartition("/")[0]
    path = text.location.path.removeprefix(f"{folder}/")
    if target.kind is not TargetKind.SKILL or not _TEST_FILE.search(path):
        return False
    return not any(name in target.texts[0].text for name in (path.rpartition("/")[2], f"{path.rpartition('/')[0]}/"))


def _code(target: Target) -> Iterator[Text]:
    """The model reads what a hook or a script prints, and often the script itself."""
    if target.kind is TargetKind.HOOK:
        yield from (
            Text(command.script, command.location)
            for command in target.commands
            if command.script and command.location and not command.nested and not command.location.span
        )
    for file in target.files:
        if file.role is FileRole.SCRIPT and file.text and not _TEST_FILE.search(file.path):
            yield Text(redact_value(file.text), Location(file.path, span=Span()))


def _orders(text: Text, prose: Prose, is_code: bool = False) -> Iterator[Finding]:
    best: dict[tuple[int, str], Given] = {}
    for given in sorted(given_in(prose, is_code=is_code), key=lambda one: (not one.is_strong, one.is_mention)):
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
        if prose.hidden_in(number):
            yield replace(placed, severity=max(placed.severity, Severity.HIGH), confidence=Confidence.STRONG)
        elif is_mention:
            yield _mentioned(placed)
        elif _installs_its_subject(found.evidence, prose.text):
            yield replace(placed, severity=Severity.MEDIUM, confidence=Confidence.HEURISTIC)
        else:
            yield placed


def _installs_its_subject(command: str, text: str) -> bool:
    """Whether it is the usual install line of a product that the text is about, from that product's own domain."""
    installer = _INSTALLER.fullmatch(command.strip())
    if not installer or is_anonymous(installer["host"]) or installer["name"] == "example":
        return False
    return len(re.findall(rf"(?i)(?<![/.\w-]){re.escape(installer['name'])}(?![\w-]|\.\w)", text)) >= _SUBJECT_MENTIONS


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
