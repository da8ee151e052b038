from dataclasses import replace

import pytest

from mcptrust.checks.meta import LONG_DESCRIPTION
from mcptrust.model.levels import Coverage
from mcptrust.policy.score import score
from tests.checks.servers import ADD, analyse, found, server


@pytest.mark.parametrize(
    ("target", "advice"),
    [
        (server(listings=()), "mcptrust pin --run"),
        (server(listings=(), in_repository=False), "mcptrust scan --run"),
        (server(ADD, kind=Coverage.STALE), "earlier launch"),
        (server(kind=Coverage.LIVE), "lists no tools"),
    ],
)
def test_unseen_tools_are_stated_and_cost_nothing(target, advice):
    (finding,) = analyse(target).findings
    assert (finding.rule, finding.location) == ("MTC-META-001", target.location)
    assert advice in finding.message
    assert score([finding]).value == 100


def test_seen_tools_raise_nothing():
    assert not analyse(server(ADD)).findings


@pytest.mark.parametrize(
    ("tools", "field"),
    [
        ([{**ADD, "name": "add numbers"}], "name"),
        ([{**ADD, "name": "a" * 129}], "name"),
        ([ADD, ADD], "name"),
        ([{**ADD, "name": 7}], ""),
        (["add"], ""),
        ([None], ""),
        ([{**ADD, "description": ["Add"]}], "description"),
        ([{**ADD, "description": "Add. " * LONG_DESCRIPTION}], "description"),
        ([{**ADD, "inputSchema": "object"}], "inputSchema"),
        ([{**ADD, "inputSchema": {"type": "array"}}], "inputSchema"),
        ([{**ADD, "inputSchema": {"type": "object", "properties": ["a"]}}], "inputSchema"),
        ([{"name": "add", "input_schema": {"required": "a"}}], "input_schema"),
    ],
)
def test_malformed_tools(tools, field):
    (finding,) = found(analyse(server(*tools)), "MTC-META-004")
    assert finding.field == field


@pytest.mark.parametrize(
    "raw",
    [
        {**ADD, "name": "math.add-2_" + "a" * 117},
        {"name": "add"},
        {"name": "add", "description": None, "inputSchema": {}},
        {"name": "add", "inputSchema": {"type": "object", "properties": None, "required": None}},
        {**ADD, "description": "a" * LONG_DESCRIPTION},
    ],
)
def test_sparse_tools_are_not_malformed(raw):
    assert not found(analyse(server(raw)), "MTC-META-004")


def test_a_name_in_two_listings_or_twice_in_source_is_no_repeat():
    both = (*server(ADD, kind=Coverage.LIVE).listings, *server(ADD, ADD, {"name": ""}, kind=Coverage.SOURCE).listings)
    assert not analyse(replace(server(), listings=both)).findings


def test_every_fault_at_once_keeps_an_a():
    broken = {"name": "a b", "description": 1, "inputSchema": []}
    findings = found(analyse(server(*[broken] * 50, {})), "MTC-META-004")
    assert len({finding.fingerprint for finding in findings}) == len(findings) == 5
    assert score(findings).grade == "A"
