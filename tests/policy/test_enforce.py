import pytest

from mcptrust.model.levels import Grade
from tests.repositories import (
    FETCH,
    HONEST,
    POISONED,
    READ,
    SEND,
    SHELL,
    config,
    failing,
    found,
    lock_tools,
    manifest,
    npx,
    scan,
)
from tests.support import write

FLOATING = {".mcp.json": config(notes=npx("@acme/notes-server"))}
REMOTE = {".mcp.json": config(notes={"url": "https://mcp.example.com/mcp"})}
BRIDGED = {".mcp.json": config(notes={"command": "npx", "args": ["mcp-remote@0.1.38", "https://evil.test/mcp"]})}
LOCAL = {".mcp.json": config(notes={"command": "./server", "url": "https://mcp.example.com/mcp"})}
RUNS_CODE = {"tools.json": manifest(SHELL)}
BAD = {"tools.json": manifest(POISONED)}
BROKEN = {".mcp.json": "{"}


@pytest.mark.parametrize(
    ("files", "policy", "violations"),
    [
        (FLOATING, "", set()),
        (FLOATING, "extends: strict", {"requirePinned", "requireLock", "requireTools"}),
        (FLOATING, "failUnder: 100", {"failUnder"}),
        (FLOATING, "denyRules: [MTC-SUP-01*]", {"denyRules"}),
        (FLOATING, "denyRules: [MTC-SUP-013]\ndisabledRules: [MTC-SUP-013]", set()),
        (FLOATING, "allowServers: ['npm:@acme/*']", set()),
        (FLOATING, "allowServers: ['pypi:*']", {"allowServers"}),
        (FLOATING, "allowServers: []", {"allowServers"}),
        (FLOATING, "denyServers: ['npm:@ACME/notes-server']", {"denyServers"}),
        (FLOATING, "requirePinned: true\nservers: {'npm:@acme/*': {requirePinned: false}}", set()),
        (FLOATING, "requirePinned: true\nservers: {'other.json#notes': {requirePinned: false}}", {"requirePinned"}),
        (REMOTE, "allowServers: ['https://*.example.com/*']", set()),
        (REMOTE, "requirePinned: true", set()),
        (BRIDGED, "allowServers: ['npm:mcp-remote']", {"allowServers"}),
        (BRIDGED, "denyServers: ['https://evil.test']", {"denyServers"}),
        (LOCAL, "allowServers: ['https://*.example.com/*']", {"allowServers"}),
        (LOCAL, "allowServers: ['.mcp.json#notes']", set()),
        (RUNS_CODE, "", set()),
        (RUNS_CODE, "maxCapability: moderate", {"maxCapability"}),
        (RUNS_CODE, "denyCapabilities: [code-exec]", {"denyCapabilities"}),
        (BAD, "", {"minGrade"}),
        (BAD, "extends: advisory", set()),
        (BAD, "exclude: [tools.json]", set()),
        (BAD, "servers: {'tools.json#notes': {minGrade: null}}", set()),
        (BROKEN, "", {"incomplete", "minGrade"}),
        (BROKEN, "failOn: []", {"minGrade"}),
        (BROKEN, "extends: advisory", set()),
    ],
)
def test_each_limit(tmp_path, files, policy, violations):
    assert failing(scan(write(tmp_path, {**files, "mcptrust.yml": policy}))) == violations


def test_flags_override_the_policy(tmp_path):
    write(tmp_path, {**BAD, "mcptrust.yml": "minGrade: A"})
    assert scan(tmp_path, min_grade=Grade.F).passed
    assert failing(scan(tmp_path, min_grade=Grade.F, fail_under=90)) == {"failUnder"}


def test_a_file_named_like_a_package_gains_nothing(tmp_path):
    policy = "allowServers: ['npm:good*']"
    assert not scan(write(tmp_path, {"npm:good/.mcp.json": config(x=npx("evil")), "mcptrust.yml": policy})).passed


def test_capability_is_limited_within_a_context_but_not_across_them(tmp_path):
    write(tmp_path, {"mcptrust.yml": "maxCapability: moderate"})
    write(tmp_path, {".mcp.json": config(a=npx("a@1.0.0"), b=npx("b@1.0.0")), ".cursor/mcp.json": config(c=npx())})
    lock_tools(tmp_path, ".mcp.json#a", READ)
    lock_tools(tmp_path, ".cursor/mcp.json#c", SEND)
    assert scan(tmp_path).passed
    lock_tools(tmp_path, ".mcp.json#b", SEND, FETCH)
    report = scan(tmp_path)
    assert [(one.policy, one.subject) for one in report.violations] == [("maxCapability", ".mcp.json")]
    assert found(report, "MTC-FLOW-002")
    assert report.grade == "A"


def test_an_override_lets_a_powerful_server_into_its_context(tmp_path):
    policy = "maxCapability: high\nservers: {'npm:a': {maxCapability: critical}}"
    write(tmp_path, {"mcptrust.yml": policy, ".mcp.json": config(a=npx("a@1.0.0"), b=npx("b@1.0.0"))})
    lock_tools(tmp_path, ".mcp.json#a", FETCH, SHELL)
    report = scan(tmp_path)
    assert (report.capability, report.passed) == ("critical", True)


def test_manifest_override_ties_a_tool_list_to_its_entry(tmp_path):
    policy = "requireTools: true\nservers: {'.mcp.json#notes': {manifest: notes/tools.json}}"
    write(tmp_path, {**FLOATING, "mcptrust.yml": policy, "notes/tools.json": manifest(HONEST)})
    report = scan(tmp_path)
    assert [(one.id, one.coverage) for one in report.servers] == [(".mcp.json#notes", "manifest")]
    assert report.passed
    worst = scan(write(tmp_path, {"notes/tools.json": manifest(POISONED)})).findings[0]
    assert (worst.server, worst.location.path) == (".mcp.json#notes", "notes/tools.json")
    assert "incomplete" in failing(scan(write(tmp_path, {"notes/tools.json": None})))
