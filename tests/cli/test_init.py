import json
from datetime import UTC, date, datetime

import pytest
from click.testing import CliRunner

from mcptrust.cli import cli
from mcptrust.init import WORKFLOW, action_reference
from mcptrust.inputs.files import WorkTree
from mcptrust.policy.load import load_chain
from mcptrust.text.document import Syntax, parse
from tests.repositories import POISONED, config, locked, npx, scan
from tests.support import commit, fake_token, git, mcptrust, write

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
    policy = load_chain(WorkTree(write(tmp_path, {"mcptrust.yml": text})), None).policy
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
        ("https://git.acme.example/tools/mcptrust", "tools/mcptrust@abc"),
        ("https://github.com/acme/gate/archive/refs/tags/v1.2.tar.gz", "acme/gate@v1.2"),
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


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *args: CliRunner().invoke(cli, ["init", *args], catch_exceptions=False)


def test_the_options_reach_the_files(tmp_path, init):
    done = init(
        *["--action", "acme/gate@v2", "--org-policy", "acme/sec/mcp.yml@main", "--advisory", "--owners", "acme/sec"]
    )
    assert (done.exit_code, "replace OWNER" in done.stdout) == (0, False)
    workflow = parse("workflow", (tmp_path / WORKFLOW).read_bytes(), Syntax.YAML)
    assert "OWNER" not in workflow.text
    step = workflow.value["jobs"]["mcptrust"]["steps"][-1]
    assert step == {"uses": "acme/gate@v2", "with": {"org-policy": "acme/sec/mcp.yml@main"}}
    policy = load_chain(WorkTree(tmp_path), None).policy
    assert (policy.min_grade, policy.lock, "agent-change" in policy.require_approval) == (None, "used", True)
    owned = (tmp_path / ".github/CODEOWNERS").read_text().splitlines()
    assert {f"/{name} @acme/sec" for name in ("mcptrust.yml", ".mtcignore", WORKFLOW, ".github/CODEOWNERS")} < set(
        owned
    )


def test_bare_init_says_what_to_replace(init):
    assert "replace OWNER" in init().stdout


def test_owners_are_added_once_to_the_file_that_github_reads(tmp_path, init):
    mine = b"* @acme/all\r\n/docs/ @acme/writers"
    write(tmp_path, {"CODEOWNERS": mine, "mcptrust.yml": "minGrade: A"})
    assert "requireApproval" in init("--owners", "@acme/sec,me@example.com").stdout
    once = (tmp_path / "CODEOWNERS").read_bytes()
    assert once.startswith(mine + b"\r\n\r\n#") and once.endswith(b"/CODEOWNERS @acme/sec me@example.com\r\n")
    init("--owners", "@acme/sec me@example.com")
    assert (tmp_path / "CODEOWNERS").read_bytes() == once
    assert not (tmp_path / ".github/CODEOWNERS").exists()


@pytest.mark.parametrize(
    "args",
    [("--action", "acme/gate"), ("--org-policy", "mcp.yml"), ("--owners", "a\n* b"), ("--action", "a/b@c\nrun: x")],
)
def test_a_malformed_option_writes_nothing(tmp_path, init, args):
    done = init(*args)
    assert (done.exit_code, "write it like" in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_a_baseline_expires_on_different_days_and_names_its_owner_and_its_secrets(tmp_path, init):
    write(tmp_path, {".mcp.json": config(**{f"s{n}": npx(env={"A": fake_token(seed=n)}) for n in range(5)})})
    assert "Rotate the secrets at .mcp.json:" in init("--baseline", "--owners", "@acme/sec").stdout
    waivers = json.loads((tmp_path / ".mtcignore").read_text())
    days = {(date.fromisoformat(one["expires"]) - datetime.now(UTC).date()).days for one in waivers}
    assert (len(days), {one["owner"] for one in waivers}) == (5, {"@acme/sec"})
    assert 59 <= min(days) < max(days) <= 120
