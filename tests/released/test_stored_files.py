"""What users stored with the first release keeps its meaning."""

import json
import re
from pathlib import Path

import pytest

from mcptrust import render
from tests.repositories import pin, scan
from tests.support import mcptrust, write

HERE = Path(__file__).parent


def stored(name):
    return (HERE / name).read_text(encoding="utf-8")


@pytest.fixture
def root(tmp_path):
    write(tmp_path, json.loads(stored("repository.json")))
    return write(tmp_path, {"mcptrust.yml": stored("policy.yml"), "mcptrust.lock": stored("lock.json")})


def test_the_lock_opens_without_drift_and_pin_leaves_it_as_it_is(root):
    report = scan(root)
    assert report.drift == ()
    notes = next(server for server in report.servers if server.name == "notes")
    assert (notes.coverage, [tool.name for tool in notes.tools]) == ("lock", ["read_file", "send_email"])
    pin(root)
    assert (root / "mcptrust.lock").read_text(encoding="utf-8") == stored("lock.json")


def test_the_policy_fails_the_same_servers_for_the_same_reasons(root):
    then = {(one["policy"], one["subject"]) for one in json.loads(stored("report.json"))["violations"]}
    assert {(one.policy, one.subject) for one in scan(root).violations} == then


def test_the_baseline_still_waives_what_it_was_made_for(root):
    write(root, {".mtcignore": re.sub(r'"expires": "\d+', '"expires": "2999', stored("waivers.json"))})
    report = scan(root)
    assert report.passed
    serious = [one for one in report.findings if one.is_threat and one.severity in ("medium", "high", "critical")]
    assert serious == []


def shapes(value, path=""):
    """Each field's path with its type."""
    if isinstance(value, dict):
        return {shape for key, child in value.items() for shape in shapes(child, f"{path}.{key}")}
    if isinstance(value, list):
        return {shape for child in value for shape in shapes(child, f"{path}[]")}
    return {(path, type(value).__name__)}


def test_the_json_report_keeps_every_field(root):
    assert shapes(json.loads(stored("report.json"))) <= shapes(json.loads(render(scan(root), "json")))


def test_merge_reads_the_json_report_whole(tmp_path):
    then = json.loads(stored("report.json"))
    write(tmp_path, {"team.json": stored("report.json")})
    merged = json.loads(mcptrust(tmp_path, "merge", "team.json", "--format", "json").stdout)
    for key in ("servers", "findings", "violations"):
        assert len(merged[key]) == len(then[key])
    assert (merged["grade"], merged["passed"]) == (then["grade"], then["passed"])
