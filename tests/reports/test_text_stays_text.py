import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcptrust import render, scan_surface, surface_from_manifest
from mcptrust.reports import FORMATS, terminal
from tests.repositories import POISONED, config, lock_tools, manifest, npx, scan
from tests.support import fake_token, write

PIECES = [
    "::error::",
    "##[error]",
    "\n",
    "\r",
    "\x1b[2J",
    "\x9b",
    "\u202e",
    "\u2028",
    "\ud800",
    "%0A",
    ",",
    " ",
    "x" * 99,
]
awkward = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(awkward, awkward)
def test_no_log_line_commands_a_runner_or_a_terminal(name, text):
    tool = {**POISONED, "name": name, "description": text + POISONED["description"] + text}
    report = scan_surface(surface_from_manifest({"tools": [tool]}, name))
    annotations = render(report, "github")
    for output in (terminal.render(report, details=True), annotations, render(report, "json"), render(report, "sarif")):
        assert "##[" not in output
        assert not re.search("[\r\x1b\x9b\u202e\u2028\ud800]", output)
        commands = [line for line in output.split("\n") if line.lstrip().startswith("::")]
        assert len(commands) <= (len(report.findings) if output is annotations else 0)
    assert json.loads(render(report, "json"))["servers"][0]["tools"][0]["name"] == name


def test_an_annotation_escapes_its_properties(tmp_path):
    first = render(scan(write(tmp_path, {"a,b%.json": manifest(POISONED)})), "github").splitlines()[0]
    assert first.startswith("::error file=a%2Cb%25.json,line=6,endLine=6,col=")


@pytest.mark.parametrize("format", FORMATS)
def test_no_secret_reaches_a_report_even_when_waived_or_in_the_policy(tmp_path, format):
    secret = fake_token()
    write(tmp_path, {".mcp.json": config(a=npx(env={"TOKEN": secret})), "tools.json": [{**POISONED, "title": secret}]})
    lock_tools(tmp_path, ".mcp.json#a", {**POISONED, "name": secret})
    waivers = [{"rule": "MTC-CFG-001", "reason": f"{secret} is a test key"}]
    policy = f"denyServers: ['npm:*', '*#{secret}']\nservers: {{'npm:*': {{manifest: {secret}}}}}"
    assert secret not in render(scan(write(tmp_path, {".mtcignore": waivers, "mcptrust.yml": policy})), format)
