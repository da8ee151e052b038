"""Threats to a score and a grade."""

from collections import Counter
from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Decimal

from mcptrust import catalogue
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Category, Confidence, Grade, Severity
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


def score(findings: Iterable[Finding]) -> Score:
    """Score one server. Waived and capability findings do not count."""
    threats = sorted((f for f in findings if f.is_threat), key=lambda f: (-_cost(f), f.rule))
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
    value = max(0, int((100 - lost).quantize(Decimal(1), ROUND_HALF_UP)))
    gates = _gates(threats)
    band = next(grade for floor, grade in BANDS if value >= floor)
    grade = min([band, *(cap for cap, _ in gates)], key=lambda one: one.rank)
    return Score(value, grade, tuple(vector), tuple(f"{reason}: at most {cap}" for cap, reason in gates))


def _cost(threat: Finding) -> Decimal:
    return WEIGHTS[threat.severity] * MULTIPLIERS[threat.confidence]


def _gates(threats: list[Finding]) -> list[tuple[Grade, str]]:
    criticals = [f.confidence for f in threats if f.severity is Severity.CRITICAL]
    highs = [f.confidence for f in threats if f.severity is Severity.HIGH]
    gates = [
        (any(f.rule in ("MTC-META-002", "MTC-INV-001") for f in threats), Grade.F, "something could not be read"),
        (Confidence.CONFIRMED in criticals, Grade.F, "a confirmed critical threat"),
        (bool(criticals), Grade.D, "a critical threat"),
        (highs.count(Confidence.CONFIRMED) >= 2, Grade.D, "two confirmed high threats"),
        (Confidence.CONFIRMED in highs or Confidence.STRONG in highs, Grade.C, "a strong or confirmed high threat"),
    ]
    return [(cap, reason) for applies, cap, reason in gates if applies]
