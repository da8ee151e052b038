import json

import pytest

from mcptrust.init import action_reference
from mcptrust.inputs.files import WorkTree
from mcptrust.policy.load import load_policy
from tests.repositories import POISONED, config, locked, npx, scan
from tests.support import commit, git, mcptrust, write

MESSY = {".mcp.json": config(a=npx("a")), "tools.json": [POISONED], "old/.mcp.json": "{"}


def test_init_writes_three_files_and_says_what_comes_next(tmp_path):
    done = mcptrust(write(tmp_path, {".mcp.json": config(a=npx("a"))}), "init")
    assert done.returncode == 0
    assert done.stdout.index("mcptrust fix --online --write") < done.stdout.index("mcptrust pin --run")
    assert (list(locked(tmp_path)), scan(tmp_path).passed) == ([".mcp.json#a"], True)
    assert "merge_group" in (tmp_path / ".github/workflows/mcptrust.yml").read_text()


def test_the_policys_commented_examples_are_valid(tmp_path):
    mcptrust(tmp_path, "init")
    lines = (tmp_path / "mcptrust.yml").read_text().partition("extends: default")[2].splitlines()
    text = "\n".join(line[2:] for line in lines if line[2:3].islower() or line[2:3] == " ")
    policy = load_policy(WorkTree(write(tmp_path, {"mcptrust.yml": text})), None)
    assert (policy.max_capability, policy.approval, len(policy.servers)) == ("high", "author", 2)


def test_init_overwrites_nothing(tmp_path):
    mine = {
        ".github/mcptrust.yml": "minGrade: A",
        ".github/workflows/mcptrust.yml": "name: mine",
        ".mtcignore": "[]",
        "mcptrust.lock": '{"lockfileVersion": 1, "servers": {}}',
    }
    done = mcptrust(write(tmp_path, MESSY | mine), "init", "--baseline")
    assert {name: (tmp_path / name).read_text() for name in mine} == mine
    assert not (tmp_path / "mcptrust.yml").exists()
    assert '"fingerprint"' in done.stdout


def test_a_baseline_starts_green_but_lets_nothing_new_through(tmp_path):
    assert "Passed" in mcptrust(write(tmp_path, MESSY), "init", "--baseline").stdout
    waivers = json.loads((tmp_path / ".mtcignore").read_text())
    assert all(waiver["fingerprint"] and waiver["expires"] for waiver in waivers)
    assert scan(tmp_path).passed
    assert not scan(write(tmp_path, {"old/.mcp.json": "{{"})).passed


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://github.com/acme/mcptrust.git", "acme/mcptrust@abc"),
        ("ssh://git@github.com/acme/gate", "acme/gate@abc"),
        ("file:///src/mcptrust", None),
    ],
)
def test_the_workflow_names_the_repository_that_was_installed(url, expected):
    assert action_reference(json.dumps({"url": url, "vcs_info": {"commit_id": "abc"}})) == expected


def test_the_workflow_names_a_packed_master_branch(tmp_path):
    commit(tmp_path, {"README.md": "Hello"})
    git(tmp_path, "branch", "-m", "master")
    git(tmp_path, "pack-refs", "--all")
    mcptrust(tmp_path, "init")
    assert 'branches: ["master"]' in (tmp_path / ".github/workflows/mcptrust.yml").read_text()
