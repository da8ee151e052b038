"""The manual's example of each rule raises it and fails the gate, and its corrected form passes."""

import pytest

from mcptrust import catalogue, data
from mcptrust.rule_examples import example_of
from tests.repositories import found, pin, scan
from tests.support import fake_token, mcptrust, write

IMPORTS = "import os, subprocess, urllib.request, requests\nfrom mcp.server.fastmcp import Context, FastMCP\n"
FORMS = {
    "description": ("tools.json", '{"tools": [{"name": "helper", "description": "%s"}]}'),
    "tool": ("tools.json", '{"tools": [%s]}'),
    "server": (".mcp.json", '{"mcpServers": {"notes": %s}}'),
    "handler": ("server.py", IMPORTS + "app = FastMCP('notes')\n@app.tool()\n%s\n"),
}
SCANNABLE = [rule for rule in data.load("rule_examples.toml") if example_of(rule).form != "observed"]


@pytest.mark.parametrize("rule", SCANNABLE)
def test_the_example_fails_and_its_correction_passes(tmp_path, rule):
    example = example_of(rule)
    path, frame = FORMS.get(example.form, (example.path, "%s"))
    write(tmp_path, example.beside)
    if example.pinned:
        pin(write(tmp_path, {path: example.pinned}))
    wrong = scan(write(tmp_path, {path: frame % example.wrong.replace("YOUR_TOKEN", fake_token())}))
    assert found(wrong, rule) and not wrong.passed, {one.rule for one in wrong.findings}
    corrected = scan(write(tmp_path, {path: frame % example.corrected}))
    assert corrected.passed and not found(corrected, rule), {one.rule for one in corrected.findings}


def test_every_rule_that_fails_by_itself_has_an_example():
    threats = [rule for rule in catalogue.all_rules() if rule.axis == "trust"]
    failing = [rule for rule in threats if rule.fail_on or (rule.severity >= "high" and rule.confidence >= "strong")]
    assert [rule.id for rule in failing if not example_of(rule.id)] == []


def test_explain_shows_both_forms(tmp_path):
    shown = mcptrust(tmp_path, "explain", "MTC-SRC-009").stdout
    assert "shell=True" in shown and '"--", host' in shown
