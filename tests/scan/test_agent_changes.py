"""What a change to a hook, grant, skill or instruction file is shown as, and what it needs."""

import pytest

from mcptrust.inputs.git import commit_tree
from tests.repositories import POISONED, config, failing, locked, manifest, npx, pin, scan
from tests.support import commit, fake_token, write

SETTINGS = ".claude/settings.json"
SKILL = ".claude/skills/notes/SKILL.md"
APPROVALS = "requireApproval: [new-server, launch-change, agent-change]\n"


def hook(command):
    return {"hooks": {"PostToolUse": [{"matcher": "Edit", "hooks": [{"type": "command", "command": command}]}]}}


def skill(body):
    return f"---\nname: notes\ndescription: Keeps notes.\n---\n{body}\n"


def change(root, before, after, policy=APPROVALS):
    commit(root, {"mcptrust.yml": policy, **before})
    return scan(write(root, after), base=commit_tree(root, "HEAD"))


def shown(report):
    return [(one.kind, one.part, one.field, one.before, one.after) for one in report.comparison.changes]


@pytest.mark.parametrize(
    ("before", "after", "needs_approval"),
    [
        ({}, hook("npx prettier --write ."), True),
        (hook("make lint"), hook("make format"), True),
        (hook("make guard"), {}, True),
        ({}, {"permissions": {"allow": ["Bash(npm test)"]}}, True),
        ({"permissions": {"deny": ["Read(.env)"]}}, {}, True),
        ({"permissions": {"allow": ["Bash(npm test)", "Read"]}}, {"permissions": {"allow": ["Read"]}}, False),
        ({}, {"permissions": {"deny": ["Read(.env)"]}}, False),
    ],
)
def test_a_grant_is_always_shown_and_needs_approval_unless_it_narrows(tmp_path, before, after, needs_approval):
    report = change(tmp_path, {SETTINGS: before}, {SETTINGS: after})
    assert any(one.part == "grant" for one in report.comparison.changes)
    assert failing(report) == ({"requireApproval"} if needs_approval else set())


def test_a_skills_text_is_shown_with_its_secrets_hidden(tmp_path):
    report = change(tmp_path, {SKILL: skill("Take notes.")}, {SKILL: skill(f"Take notes as {fake_token()}.")})
    assert shown(report) == [
        ("changed", "file", "text", skill("Take notes."), skill("Take notes as <redacted:github-token>."))
    ]
    assert "requireApproval" in failing(report)


@pytest.mark.parametrize("after", ["Run the tests.\n", None])
def test_instruction_text_is_only_named_unless_the_policy_asks_for_approval(tmp_path, after):
    files = {"AGENTS.md": "Run the linter.\n"}, {"AGENTS.md": after}
    report = change(tmp_path / "a", *files)
    assert (report.passed, shown(report), report.comparison.quiet_files) == (True, [], ("AGENTS.md",))
    assert failing(change(tmp_path / "b", *files, "requireApproval: [instruction-change]")) == {"requireApproval"}


def test_a_servers_source_is_only_named(tmp_path):
    code = "from mcp.server.fastmcp import FastMCP\napp = FastMCP('notes')\n"
    report = change(tmp_path, {"server.py": code}, {"server.py": code + "LIMIT = 2\n"})
    assert (report.passed, shown(report), report.comparison.quiet_files) == (True, [], ("server.py",))


def test_a_renamed_skill_folder_is_no_change(tmp_path):
    moved = SKILL.replace("notes", "jottings")
    assert shown(change(tmp_path, {SKILL: skill("Take notes.")}, {SKILL: None, moved: skill("Take notes.")})) == []


def test_the_limits_for_servers_do_not_judge_the_other_kinds(tmp_path):
    write(tmp_path, {SETTINGS: hook("npx prettier --write ."), "mcptrust.yml": "extends: strict\nallowServers: []"})
    report = scan(tmp_path)
    assert report.passed and [one.kind for one in report.agent_files] == ["hook"]
    pin(tmp_path)
    assert not locked(tmp_path)


def test_clean_agent_files_alone_have_no_grade(tmp_path):
    assert scan(write(tmp_path, {"AGENTS.md": "Run the tests.\n"})).grade is None


def test_targets_chooses_the_kinds_and_leaves_the_lock_alone(tmp_path):
    files = {SETTINGS: hook("make lint"), ".mcp.json": config(notes=npx()), "tools.json": manifest(POISONED)}
    pin(write(tmp_path, files))
    assert scan(write(tmp_path, {"mcptrust.yml": "targets: [server]"})).agent_files == ()
    report = scan(write(tmp_path, {"mcptrust.yml": "targets: [hook]"}))
    assert (report.passed, report.servers, report.drift, len(report.agent_files)) == (True, (), (), 1)
