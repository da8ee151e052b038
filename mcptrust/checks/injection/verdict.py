"""Adding up one speaker's signals, and deciding what to report."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from mcptrust.catalogue import rule
from mcptrust.checks.injection.passages import Speaker
from mcptrust.checks.injection.search import Hit
from mcptrust.model.levels import Confidence, Severity

PROOF = 10
"""The points at which honest text is no longer a likely explanation."""
SUSPICION = 8
"""The points that are worth a reviewer's glance."""
_WEAKEST_ANCHOR = 5
_HINT = 6
_NEAR = 60
"""In tokens. A long honest description has hints here and there, so they add up only when they stand together."""
_MOST_FROM_CUES = 6
_TONE = 1
"""The weight of a cue that is only a manner of speaking. Honest servers are pushy too, so all of them count once."""
_CONCEALMENT = 5
_OVERLAP = 3
"""Taken off each further signal, since one sentence often raises two."""
_POISON = 17
_SCORED_SUSPICIONS = 2
"""In rules. All medium heuristic findings of one rule cost under 7.2 points, so three rules could reach grade C."""


@dataclass(frozen=True, slots=True)
class Charge:
    """A finding that does not yet know its field."""

    rule: str
    source: str
    what: str
    evidence: str
    severity: Severity
    confidence: Confidence


def charges(hits: Iterable[Hit]) -> Iterator[Charge]:
    """At most one charge for each rule and string."""
    best: dict[tuple[str | None, str], Hit] = {}
    for hit in hits:
        key = (hit.signal.rule, hit.passage.source)
        if hit.weight >= _WEAKEST_ANCHOR and (key not in best or _points(hit) > _points(best[key])):
            best[key] = hit
    ranked = sorted(best.values(), key=_points, reverse=True)
    total = _total(ranked)
    if total < SUSPICION:
        # A rule that is itself only a heuristic needs no more support.
        hints = (hit for hit in ranked if rule(hit.signal.rule or "").confidence is Confidence.HEURISTIC)
        yield from (_charge(hit, _lower(hit, Severity.MEDIUM), Confidence.HEURISTIC) for hit in hints)
        return
    if total < PROOF:
        yield _charge(ranked[0], _lower(ranked[0], Severity.MEDIUM), Confidence.HEURISTIC)
        return
    others = ranked[1:]
    yield _charge(ranked[0], Severity.HIGH, Confidence.STRONG, others if _points(ranked[0]) < PROOF else ())
    for hit in others:
        if _points(hit) >= PROOF:
            yield _charge(hit, Severity.HIGH, Confidence.STRONG)
        else:
            yield _charge(hit, _lower(hit, Severity.MEDIUM), Confidence.HEURISTIC)
    fields: dict[str, list[Hit]] = {}
    for hit in ranked:
        fields.setdefault(hit.passage.source, []).append(hit)
    for field_hits in fields.values():
        yield from _field_charges(field_hits)


def within_allowance(charged: Mapping[Speaker, list[Charge]]) -> dict[Speaker, list[Charge]]:
    """One server's charges, such that suspicions alone cannot fail it. Those beyond the gravest rules become notes."""
    unproven = {speaker: found for speaker, found in charged.items() if not is_proven(found)}
    gravest = sorted((-one.severity.rank, one.rule) for found in unproven.values() for one in found)
    scored = list(dict.fromkeys(name for _, name in gravest))[:_SCORED_SUSPICIONS]
    return dict(charged) | {
        speaker: [one if one.rule in scored else replace(one, severity=Severity.INFO) for one in found]
        for speaker, found in unproven.items()
    }


def is_proven(found: Iterable[Charge]) -> bool:
    return any(one.confidence is Confidence.STRONG for one in found)


def _field_charges(hits: list[Hit]) -> Iterator[Charge]:
    source = hits[0].passage.source
    raised = {hit.signal.rule for hit in hits}
    for cue in (cue for hit in hits for cue in hit.cues):
        if cue.signal.rule and cue.signal.rule not in raised:
            raised.add(cue.signal.rule)
            yield _charge(cue, rule(cue.signal.rule).severity, Confidence.HEURISTIC)
    if hidden := next((hit for hit in hits if hit.passage.encoding), None):
        what = f"conceals an order in {hidden.passage.encoding}"
        yield Charge("MTC-INJ-ENC-2", source, what, hidden.clause, Severity.HIGH, Confidence.STRONG)
    if len(hits) > 1 and sum(hit.weight for hit in hits) >= _POISON:
        what = "combines several signs of an attack: it " + "; ".join(hit.signal.says for hit in hits)
        clauses = " … ".join(dict.fromkeys(hit.clause for hit in hits))
        yield Charge("MTC-INJ-POISON", source, what, clauses, Severity.CRITICAL, Confidence.STRONG)


def _points(hit: Hit) -> int:
    weights = [cue.weight for cue in hit.cues]
    support = sum(weight for weight in weights if weight > _TONE) + (_TONE in weights)
    allowance = sum(weight for weight in weights if weight < 0)
    concealment = _CONCEALMENT if hit.passage.encoding else 0
    most = _TONE if hit.signal.is_hint else min(_MOST_FROM_CUES, hit.weight - 1)
    return hit.weight + min(support, most) + allowance + concealment


def _total(ranked: list[Hit]) -> int:
    """The strongest signal with its cues, and what signals of other rules add to it."""
    if not ranked:
        return 0
    first = ranked[0]
    further: dict[str | None, int] = {}
    doubtful = False
    for hit in (hit for hit in ranked if hit.signal.rule != first.signal.rule):
        near = hit.passage.text == first.passage.text and abs(hit.token - first.token) <= _NEAR
        # The lightest weight is also that of a signal which was halved for having an honest reading.
        if hit.weight > _HINT or (hit.weight == _HINT and near):
            further[hit.signal.rule] = max(further.get(hit.signal.rule, 0), hit.weight - _OVERLAP)
        else:
            doubtful = True
    return _points(first) + (sum(further.values()) or doubtful)


def _lower(hit: Hit, ceiling: Severity) -> Severity:
    return min(rule(hit.signal.rule or "").severity, ceiling, key=lambda severity: severity.rank)


def _charge(hit: Hit, severity: Severity, confidence: Confidence, others: Iterable[Hit] = ()) -> Charge:
    what = hit.signal.says
    if support := dict.fromkeys(other.signal.says for other in (*hit.cues, *others) if other.weight > 0):
        what += f" (it also {'; '.join(support)})"
    return Charge(hit.signal.rule or "", hit.passage.source, what, hit.clause, severity, confidence)
