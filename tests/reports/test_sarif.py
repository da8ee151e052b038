import json

import pytest

from mcptrust import render
from mcptrust.inputs.files import WorkTree
from mcptrust.reports.line_hash import LineHashes
from tests.repositories import POISONED, SHELL, config, line_of, manifest, npx, scan
from tests.support import write


def run_of(root, files):
    (run,) = json.loads(render(scan(write(root, files)), "sarif"))["runs"]
    return run


def test_results_point_at_their_line_and_rule(tmp_path):
    run = run_of(tmp_path, {"my tools/é.json": manifest(POISONED)})
    result = run["results"][0]
    place = result["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "my%20tools/%C3%A9.json"
    assert place["region"]["startLine"] == place["region"]["endLine"] == line_of(tmp_path, "my tools/é.json", "id_rsa")
    rule = run["tool"]["driver"]["rules"][result["ruleIndex"]]
    assert (rule["id"], result["level"]) == (result["ruleId"], "error")
    assert float(rule["properties"]["security-severity"]) >= 7
    assert run["automationDetails"]["id"] == "mcptrust/"


def test_capability_is_a_note_without_security_severity(tmp_path):
    run = run_of(tmp_path, {"tools.json": manifest(SHELL)})
    assert {result["level"] for result in run["results"]} == {"note"}
    assert not any("security-severity" in rule["properties"] for rule in run["tool"]["driver"]["rules"])


def test_waived_findings_are_left_out(tmp_path):
    run = run_of(tmp_path, {"tools.json": manifest(POISONED), ".mtcignore": [{"rule": "MTC-*", "reason": "ok"}]})
    assert run["results"] == []


def test_each_severity_of_a_rule_has_its_own_security_severity(tmp_path):
    old = config(a=npx("mcp-remote@0.1.15"), b=npx("@modelcontextprotocol/server-filesystem@0.6.2"))
    run = run_of(tmp_path, {".mcp.json": old})
    rules = run["tool"]["driver"]["rules"]
    seen = {
        (result["properties"]["severity"], rules[result["ruleIndex"]]["properties"]["security-severity"])
        for result in run["results"]
        if result["ruleId"].startswith("MTC-NET-001")
    }
    assert seen == {("critical", "9.5"), ("high", "8.0")}


def test_scanned_text_makes_no_link_or_placeholder(tmp_path):
    run = run_of(tmp_path, {"tools.json": manifest({**POISONED, "name": "[a](https://evil.test){0}"})})
    assert "\\[a\\](https://evil.test){{0}}" in run["results"][0]["message"]["text"]


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        ("", 1, "c129715d7a2bc9a3:1"),
        ('{\n"a": "é😀"\n}\n', 2, "9ef4076d22659c25:1"),
        ('{\r\n\t "a" : "é😀"\r\n}\r\n', 2, "9ef4076d22659c25:1"),
    ],
)
def test_line_hash_is_githubs(tmp_path, text, line, expected):
    assert LineHashes(WorkTree(write(tmp_path, {"f": text})))("f", line) == expected


def test_equal_lines_are_counted(tmp_path):
    hashes = LineHashes(WorkTree(write(tmp_path, {"f": "same line\n" * 40})))
    assert hashes("f", 3) == hashes("f", 1).replace(":1", ":3")
    assert hashes("missing", 1) is None
