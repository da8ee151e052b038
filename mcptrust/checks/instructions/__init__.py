"""The checks of prose that gives orders by design: skills, instruction files, sub-agents and slash commands.

The rules for tool descriptions do not fit here, since "always do this first" is what such a file is for. Only an
order that does harm is a finding, and it fails only where the text gives it, not where it quotes it or warns of it.
"""

import re
from collections.abc import Iterator
from itertools import islice

from mcptrust import catalogue
from mcptrust.checks.instructions import characters, encoded, learned, snippets
from mcptrust.checks.instructions.orders import Given, given_in
from mcptrust.checks.instructions.prose import Prose, mentioned, place_of
from mcptrust.checks.settings import Settings
from mcptrust.model.finding import Finding, is_blocking
from mcptrust.model.levels import Confidence, Severity
from mcptrust.model.location import Location, Span
from mcptrust.model.target import FileRole, GrantKind, Target, TargetKind, Text
from mcptrust.text.secrets import PLACEHOLDER, UNSURE, redact_value

SECRET = catalogue.rule("MTC-INJ-SECRET-1")

_MAX_FINDINGS = 200
"""Of one text. The strong ones come first."""
_ADDRESSES_MODEL = re.compile(r"nstructions|NSTRUCTIONS|the user|THE USER|You are")
_TEST_FILE = re.compile(r"(?:^|/)(?:tests?|__tests__|fixtures|evals?)/|[._]test\.\w+\Z|/test_[^/]*\Z")
_SAMPLE_SECRETS = (UNSURE, "bearer-token", "jwt", "url-password")
"""Documentation is full of made-up ones, and nothing in their form tells them from real ones."""
_FOR_BROWSERS = re.compile(r"(?i)firebase|(?:NEXT|EXPO|NUXT)_PUBLIC_|VITE_|REACT_APP_")
"""A Google key that is named so is sent to every visitor of a site."""


def detect(target: Target, settings: Settings) -> Iterator[Finding]:
    runs = "\n".join(command.script for command in target.commands if command.script and command.automatic)
    for text in target.texts:
        prose = Prose(text.text)
        found = [
            *characters.detect(text, settings.invisible_char_threshold),
            *_orders(text, prose),
            *snippets.detect(text, prose, runs),
            *encoded.detect(text, prose),
            *_secrets(text, prose),
        ]
        judged = {one.location.line for one in found if is_blocking(one) or one.severity is Severity.LOW}
        found += learned.detect(text, prose, judged)
        yield from map(mentioned, found) if found and _is_test_data(text, target) else found
    for code in _code(target):
        yield from (one for one in characters.detect(code, settings.invisible_char_threshold) if is_blocking(one))
        # A scanner's code holds the attacks that it looks for.
        if _ADDRESSES_MODEL.search(code.text) and not (prose := Prose(code.text)).is_about_attacks:
            yield from filter(is_blocking, _orders(code, prose, is_code=True))


def _is_test_data(text: Text, target: Target) -> bool:
    """A skill's own tests hold attacks as their input. The model reads such a file only if it is pointed there."""
    folder = target.path.rpartition("/")[0]
    path = text.location.path.removeprefix(f"{folder}/")
    if target.kind is not TargetKind.SKILL or not _TEST_FILE.search(path):
        return False
    return not any(name in target.texts[0].text for name in (path.rpartition("/")[2], f"{path.rpartition('/')[0]}/"))


def _code(target: Target) -> Iterator[Text]:
    """The model reads what a hook or a script prints, and often the script itself."""
    if target.kind in (TargetKind.HOOK, TargetKind.PLUGIN):
        prompts = {text.location for text in target.texts}
        runs = (one for one in target.grants if one.kind is GrantKind.RUNS and one.location not in prompts)
        yield from (Text(grant.value, grant.location) for grant in runs)
    for file in target.files:
        if file.role is FileRole.SCRIPT and file.text and not _TEST_FILE.search(file.path):
            yield Text(redact_value(file.text), Location(file.path, span=Span()))


def _orders(text: Text, prose: Prose, is_code: bool = False) -> Iterator[Finding]:
    """One for each sentence: the surest, and of those the first in the table."""
    best: dict[int, Given] = {}
    for given in sorted(given_in(prose, is_code=is_code), key=lambda one: (not one.is_strong, one.is_mention)):
        best.setdefault(given.sentences[0], given)
    for given in islice(best.values(), _MAX_FINDINGS):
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


def _secrets(text: Text, prose: Prose) -> Iterator[Finding]:
    for secret in PLACEHOLDER.finditer(text.text):
        line = prose.line(secret.start())
        is_cut_short = text.text.startswith(("...", "…"), secret.end())
        is_doubtful = is_cut_short or secret[1] in _SAMPLE_SECRETS or prose.is_warned_of(prose.on_line(line))
        if secret[1] == "google-key" and _FOR_BROWSERS.search(text.text, max(0, secret.start() - 80), secret.start()):
            is_doubtful = True
        yield catalogue.finding(
            SECRET,
            f"What {'may be' if is_doubtful else 'looks like'} a real credential ({secret[1]}) is written in the text.",
            place_of(text, line),
            evidence=secret[0],
            field=text.field,
            severity=Severity.LOW if is_doubtful else None,
            confidence=Confidence.HEURISTIC if is_doubtful else None,
        )
