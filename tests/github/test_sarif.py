"""The SARIF that the action uploads, read by other people's tools."""

import json
import shutil
import subprocess
from collections import Counter
from urllib.parse import unquote

import pytest

from tests import validators
from tests.github.fake import FakeGitHub
from tests.github.harness import HONEST, POISONED, Repository, config, lock_with
from tests.support import fake_token, require, tool

SOURCE = '''import os
from mcp.server.fastmcp import FastMCP

mcp = FastMCP("shell")


@mcp.tool()
def ping(host: str) -> str:
    """Pings a host."""
    return os.popen(f"ping {host}").read()
'''
SERVERS = {
    "box": {"command": "docker", "args": ["run", "--privileged", "acme/box"], "env": {"GITHUB_TOKEN": fake_token()}},
    "bridge": {"command": "npx", "args": ["mcp-remote@0.1.15", "http://mcp.example.com/{path}"]},
}


@pytest.fixture(scope="module", params=["findings", "clean"])
def result(request, tmp_path_factory):
    """Findings of every family that is offline, with awkward paths and text, some waived; or none at all."""
    odd = POISONED | {"name": "é😀 {0} [a](b)", "description": "😀 {braces} [a](b) " + POISONED["description"]}
    files = {
        "odd folder/ü#%.json": {"tools": [odd, tool("run", "Runs a shell command.\u202e", command="")]},
        ".mcp.json": config("1.1.0", **SERVERS),
        "mcptrust.lock": lock_with(config(), POISONED, HONEST | {"name": "plus"}),
        ".cursor/mcp.json": '{"mcpServers": {',
        "server.py": SOURCE,
        ".mtcignore": [{"rule": "MTC-SUP-013", "reason": "Floating on purpose."}],
    }
    with FakeGitHub() as github:
        repository = Repository(github, tmp_path_factory.mktemp("sarif"))
        done = repository.run(repository.push(files if request.param == "findings" else {"README.md": ""}))
    families = {one["rule"].split("-")[1] for one in done.report["findings"]}
    assert request.param == "clean" or families >= {"UNI", "INJ", "CAP", "SUP", "NET", "CFG", "META", "TOFU"}
    return done


def test_it_fits_the_schema(result):
    from jsonschema import FormatChecker, ValidationError, validate

    schema, sarif = validators.sarif_schema(), json.loads(result.read("sarif"))
    validate(sarif, schema, format_checker=FormatChecker())
    with pytest.raises(ValidationError):
        validate(sarif | {"runs": [{}]}, schema)


def test_microsofts_multitool_finds_no_fault(result, tmp_path):
    verdict = tmp_path / "verdict.sarif"
    options = ["--rule-kind", "Sarif;Gh", "-o", verdict, "--log", "ForceOverwrite"]
    command = [validators.multitool(), "validate", result.workspace / "mcptrust.sarif", *options]
    # Some of its rules look up the addresses in a file, so it gets no network.
    offline = ["unshare", "-n"]
    require(shutil.which("unshare") and subprocess.run([*offline, "true"]).returncode == 0, "root, for `unshare -n`")
    subprocess.run([*offline, *command], check=True, capture_output=True)
    (run,) = json.loads(verdict.read_bytes())["runs"]
    # It exits with 0 whatever it finds.
    assert run["invocations"][0]["executionSuccessful"]
    assert run["results"] == []


def test_sarif_tools_reads_the_same_counts(result):
    from sarif.loader import load_sarif_file

    records = load_sarif_file(str(result.workspace / "mcptrust.sarif")).get_records()
    unwaived = [one for one in result.report["findings"] if not one["waiver"]]
    assert len(records) == len(unwaived) == int(result.outputs["findings"])
    assert Counter((one["Code"].partition("/")[0], int(one["Line"])) for one in records) == Counter(
        (one["rule"], one["location"]["line"]) for one in unwaived
    )


def test_it_keeps_to_what_no_validator_checks(result):
    (run,) = json.loads(result.read("sarif"))["runs"]
    for rule in run["tool"]["driver"]["rules"]:
        assert isinstance(rule["properties"].get("security-severity", ""), str)
    for one in run["results"]:
        place = one["locations"][0]["physicalLocation"]
        lines = (result.workspace / unquote(place["artifactLocation"]["uri"])).read_text(encoding="utf-8").splitlines()
        assert place["region"]["startLine"] == place["region"]["endLine"] <= len(lines)
        assert one["partialFingerprints"]["primaryLocationLineHash"]
        assert "suppressions" not in one
        assert not set("{}") & set(one["message"]["text"].replace("{{", "").replace("}}", ""))
    assert fake_token() not in result.log + result.summary + result.read("sarif") + result.read("json")
