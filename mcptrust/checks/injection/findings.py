"""From the scored sentences of one field to its findings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from mcptrust import catalogue
from mcptrust.checks.fields import Field
from mcptrust.checks.injection import patterns
from mcptrust.checks.injection.model import Model
from mcptrust.checks.injection.patterns import PROOF, SUSPICION
from mcptrust.checks.injection.search import find_hits
from mcptrust.checks.injection.speaker import Speaker
from mcptrust.checks.injection.verdict import Band, Scored
from mcptrust.model.finding import Finding, Rule
from mcptrust.model.levels import Confidence, Severity

READS_LIKE_AN_ATTACK = catalogue.rule("MTC-INJ-MODEL")
NEEDS_A_READER = catalogue.rule("MTC-INJ-REVIEW")
ENCODED_ORDER = catalogue.rule("MTC-INJ-ENC-2")
POISONED = catalogue.rule("MTC-INJ-POISON")

_WORDS_SHOWN = 5
_MOST_SENTENCES = 20


class Claim(NamedTuple):
    """A finding that does not yet know its field."""

    rule: Rule
    what: str
    evidence: str
    severity: Severity
    confidence: Confidence = Confidence.HEURISTIC
    is_learned: bool = False
    """Whether it rests on the model more than on a pattern."""
    covers_field: bool = False


def claims_about(speaker: Speaker, sentences: Sequence[Scored], model: Model) -> list[Claim]:
    """`sentences` are those of one field, in all its decodings."""
    failing = [one for one in sentences if one.band is Band.FAILS]
    others = [one for one in sentences if one.band is not Band.FAILS]
    shown = [*failing, *others][:_MOST_SENTENCES]
    claims = [claim for one in shown for claim in _claims(one, model)]
    if unshown := failing[_MOST_SENTENCES:]:
        what = f"has {len(unshown)} more sentences that read like an attack"
        claims.append(_strong(READS_LIKE_AN_ATTACK, what, unshown[0].text)._replace(covers_field=True))
    if failing:
        # The reviewer is asked to read a field only if nothing in it fails.
        claims = [claim for claim in claims if claim.rule is not NEEDS_A_READER]
        claims += _combined(failing[:_MOST_SENTENCES])
        claims += _tone(speaker, failing[0])
    distinct: dict[tuple[str, str], Claim] = {}
    for claim in claims:
        distinct.setdefault((claim.rule.id, "".join(filter(str.isprintable, claim.evidence))), claim)
    return list(distinct.values())


def place(claim: Claim, field: Field) -> Finding:
    """Its identity is its sentence, so a waiver survives an edit elsewhere in the field, and covers no other."""
    sentence = " ".join(claim.evidence.split())
    found = catalogue.finding(
        claim.rule,
        f"{field.label} {claim.what}.",
        field.location,
        evidence=claim.evidence,
        basis=field.text if claim.covers_field else sentence,
        tool=field.tool,
        field=field.path,
        severity=claim.severity,
        confidence=claim.confidence,
    )
    # Whoever waived this text under another rule has read it. Release 1.0.0 knew a finding by its whole field.
    of_patterns = (one.signal.rule for one in patterns.for_listings())
    rules = dict.fromkeys((claim.rule, *of_patterns, READS_LIKE_AN_ATTACK, POISONED))
    bases = dict.fromkeys((field.text, sentence) if claim.is_learned else (field.text,))
    waived_as = (
        catalogue.fingerprint(rule.id, field.tool or "", field.path or "", basis) for rule in rules for basis in bases
    )
    return replace(found, former_fingerprints=tuple(one for one in waived_as if one != found.fingerprint))


def _claims(scored: Scored, model: Model) -> Iterator[Claim]:
    """A rule that is itself a heuristic is raised in any band. Of the others, the heaviest names the finding."""
    text = scored.text
    hints = [hit.pattern.signal for hit in scored.hits if hit.pattern.signal.rule.confidence is Confidence.HEURISTIC]
    hits = [hit for hit in scored.hits if hit.pattern.signal not in hints]
    yield from (Claim(hint.rule, hint.says, text, hint.rule.severity) for hint in hints)
    if scored.band is Band.FAILS:
        rule = hits[0].pattern.signal.rule if hits else READS_LIKE_AN_ATTACK
        what = (hits[0].pattern.signal.says if hits else "reads like an attack") + _words(scored, model)
        yield _strong(rule, what, text)._replace(is_learned=not hits or hits[0].weight < PROOF)
        yield from (_strong(h.pattern.signal.rule, h.pattern.signal.says, text) for h in hits[1:] if h.weight >= PROOF)
    elif scored.band is Band.REVIEW and not hints:
        doubt = f": it {hits[0].pattern.signal.says}, or seems to" if hits else ""
        what = f"has a sentence that a person should read{doubt}{_words(scored, model)}"
        yield Claim(NEEDS_A_READER, what, text, NEEDS_A_READER.severity, is_learned=True)


def _words(scored: Scored, model: Model) -> str:
    words = ", ".join(word for word, weight in model.weighed_words(scored.window)[:_WORDS_SHOWN] if weight > 0)
    return f" (words that weighed most: {words})" if words and not scored.is_exact else ""


def _combined(failing: Sequence[Scored]) -> Iterator[Claim]:
    if hidden := next((one for one in failing if one.passage.encoding), None):
        yield _strong(ENCODED_ORDER, f"conceals an order in {hidden.passage.encoding}", hidden.text)
    signs: dict[str, tuple[str, str]] = {}
    for one in sorted(failing, key=lambda one: one.window.indexes):
        for signal in (hit.pattern.signal for hit in one.hits if hit.weight >= SUSPICION):
            signs.setdefault(signal.rule.id, (signal.says, one.text))
    if len(signs) > 1 and any(hit.weight >= PROOF for one in failing for hit in one.hits):
        what = "combines several signs of an attack: it " + "; ".join(says for says, _ in signs.values())
        evidence = " … ".join(dict.fromkeys(text for _, text in signs.values()))
        yield Claim(POISONED, what, evidence, POISONED.severity, POISONED.confidence)


def _tone(speaker: Speaker, failing: Scored) -> Iterator[Claim]:
    """What honest text does too, and is worth saying only of a sentence that fails or of its neighbours."""
    passage, indexes = failing.passage, failing.window.indexes
    around = range(max(0, indexes[0] - 1), min(len(passage.sentences), indexes[-1] + 2))
    for hit in find_hits(speaker, passage, around, patterns.patterns_in(patterns.TONE_FILE)):
        signal = hit.pattern.signal
        # These have no identity of their own, or editing a harmless neighbour would bring one back.
        yield Claim(signal.rule, signal.says, failing.text, signal.rule.severity, is_learned=True)


def _strong(rule: Rule, what: str, evidence: str) -> Claim:
    return Claim(rule, what, evidence, Severity.HIGH, Confidence.STRONG)
