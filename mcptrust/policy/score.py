"""Threats to a score and a grade."""

from collections import Counter
from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Decimal

from mcptrust import catalogue
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Category, Confidence, Gap, Grade, Severity
from mcptrust.model.report import Penalty, Score

WEIGHTS = {Severity.CRITICAL: 45, Severity.HIGH: 22, Severity.MEDIUM: 9, Severity.LOW: 3}
# Decimals, so that a sum which lands on a half rounds as it does on paper.
MULTIPLIERS = {
    Confidence.CONFIRMED: Decimal(1),
    Confidence.STRONG: Decimal("0.7"),
    Confidence.HEURISTIC: Decimal("0.4"),
    Confidence.SPECULATIVE: Decimal("0.2"),
}
CAPS = {
    Category.INJECTION: 50,
    Category.EXFILTRATION: 50,
    Category.PERMISSIONS: 35,
    Category.SUPPLY_CHAIN: 30,
    Category.NETWORK: 25,
    Category.HYGIENE: 10,
}
BANDS = ((90, Grade.A), (80, Grade.B), (70, Grade.C), (60, Grade.D), (0, Grade.F))
HEURISTIC_FLOOR = 80
"""Heuristic and speculative findings alone leave a B."""


def score(findings: Iterable[Finding]) -> Score:
    """Score one target. Waived and capability findings do not count."""
    threats = sorted((f for f in findings if f.is_threat), key=lambda f: (-_cost(f), f.rule))
    evidence = [threat for threat in threats if threat.confidence >= Confidence.STRONG]
    value, vector = _sum_up(threats)
    gates = _gates(evidence)
    notes = [f"{reason}: at most {cap}" for cap, reason in gates]
    if value < HEURISTIC_FLOOR and value < (floor := min(HEURISTIC_FLOOR, _sum_up(evidence)[0])):
        value = floor
        notes.append(f"heuristic findings take no score below {HEURISTIC_FLOOR}: at least {floor}")
    band = next(grade for floor, grade in BANDS if value >= floor)
    return Score(value, min([band, *(cap for cap, _ in gates)]), vector, tuple(notes))


def _sum_up(threats: list[Finding]) -> tuple[int, tuple[Penalty, ...]]:
    repeats: Counter[str] = Counter()
    sums = dict.fromkeys(CAPS, Decimal(0))
    vector = []
    for threat in threats:
        category, repeat = catalogue.rule(threat.rule).category, repeats[threat.rule]
        points = _cost(threat) * Decimal("0.5") ** repeat
        repeats[threat.rule] += 1
        sums[category] += points
        vector.append(Penalty(threat.rule, category, threat.severity, threat.confidence, repeat, float(points)))
    lost = sum((min(total, Decimal(CAPS[category])) for category, total in sums.items()), Decimal(0))
    return max(0, int((100 - lost).quantize(Decimal(1), ROUND_HALF_UP))), tuple(vector)


def _cost(threat: Finding) -> Decimal:
    return WEIGHTS[threat.severity] * MULTIPLIERS[threat.confidence]


def _gates(threats: list[Finding]) -> list[tuple[Grade, str]]:
    criticals = [f.confidence for f in threats if f.severity is Severity.CRITICAL]
    highs = [f.confidence for f in threats if f.severity is Severity.HIGH]
    gates = [
        (any(f.gap is Gap.UNREADABLE for f in threats), Grade.F, "something could not be read"),
        (Confidence.CONFIRMED in criticals, Grade.F, "a confirmed critical threat"),
        (bool(criticals), Grade.D, "a critical threat"),
        (highs.count(Confidence.CONFIRMED) >= 2, Grade.D, "two confirmed high threats"),
        (bool(highs), Grade.C, "a strong or confirmed high threat"),
    ]
    return [(cap, reason) for applies, cap, reason in gates if applies]
