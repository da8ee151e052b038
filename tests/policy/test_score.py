from dataclasses import replace

import pytest

from mcptrust import catalogue
from mcptrust.model.finding import Waiver
from mcptrust.model.levels import Confidence, Role, Severity
from mcptrust.model.report import ToolRoles
from mcptrust.policy.capability import capability
from mcptrust.policy.score import score


def threat(severity, confidence, rule="MTC-INJ-AUTH-2"):
    return catalogue.finding(catalogue.rule(rule), "m", severity=Severity(severity), confidence=Confidence(confidence))


@pytest.mark.parametrize(
    ("findings", "value", "grade"),
    [
        ([], 100, "A"),
        ([("info", "confirmed")], 100, "A"),
        ([("high", "heuristic")], 91, "A"),
        ([("high", "strong")], 85, "C"),
        ([("high", "confirmed")], 78, "C"),
        ([("high", "confirmed")] * 2, 67, "D"),
        ([("critical", "speculative")], 91, "A"),
        ([("critical", "strong")], 69, "D"),  # 68.5 rounds up
        ([("critical", "confirmed")], 55, "F"),
        ([("medium", "confirmed")] * 2, 87, "B"),  # 86.5 rounds up
        ([("critical", "confirmed")] * 3, 50, "F"),  # the category's cap
        ([("low", "confirmed"), ("medium", "confirmed")], 90, "A"),  # costliest first: 9 + 1.5
        ([("low", "confirmed")] * 5000, 94, "A"),
    ],
)
def test_formula_and_gates(findings, value, grade):
    result = score(threat(*pair) for pair in findings)
    assert (result.value, result.grade) == (value, grade)


def test_score_stops_at_zero():
    rules = ["MTC-INJ-AUTH-2", "MTC-INJ-SECRET-1", "MTC-CFG-002", "MTC-TOFU-001"]
    assert score(threat("critical", "confirmed", rule) for rule in rules).value == 0


def test_anything_unread_gives_f():
    result = score([catalogue.finding(catalogue.rule("MTC-META-002"), "m")])
    assert (result.value, result.grade) == (90, "F")


def test_waived_and_capability_findings_cost_nothing():
    waived = replace(threat("critical", "confirmed"), waiver=Waiver("MTC-*", "checked"))
    assert score([waived, catalogue.finding(catalogue.rule("MTC-FLOW-002"), "m")]).value == 100


def test_vector_shows_each_term():
    vector = score([threat("low", "strong"), threat("high", "strong")]).vector
    assert [(term.severity, term.repeat, term.points) for term in vector] == [("high", 0, 15.4), ("low", 1, 1.05)]


@pytest.mark.parametrize(
    ("tools", "level"),
    [
        ([""], "minimal"),
        (["file-write"], "moderate"),
        (["untrusted-input", "external-sink"], "moderate"),
        (["code-exec"], "high"),
        (["untrusted-input", "sensitive-source", "external-sink"], "high"),
        (["untrusted-input sensitive-source external-sink"], "critical"),
        (["untrusted-input", "code-exec"], "critical"),
    ],
)
def test_capability_levels(tools, level):
    assert capability(ToolRoles("t", frozenset(map(Role, roles.split()))) for roles in tools) == level


def test_heuristic_findings_take_no_score_below_a_b():
    rules = ("MTC-INJ-AUTH-2", "MTC-SRC-009", "MTC-NET-002", "MTC-CFG-001")
    guesses = [threat("critical", "heuristic", rule) for rule in rules]
    assert (score(guesses).value, score(guesses).grade) == (80, "B")
    assert score([*guesses, catalogue.finding(catalogue.rule("MTC-SUP-013"), "Unpinned")]).value == 80
    assert score([*guesses, catalogue.finding(catalogue.rule("MTC-CFG-002"), "Privileged")]).value == 78
