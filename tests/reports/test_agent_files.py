"""Hooks, settings and skills in every format, and the account of a change to them."""

import pytest

from mcptrust import render
from mcptrust.inputs.git import commit_tree
from mcptrust.reports import markdown
from mcptrust.text.diff import line_diff
from tests.github.inert import HOSTILE, assert_inert
from tests.repositories import scan
from tests.snapshots.repositories import AGENT_FILES, as_change, hooks
from tests.support import commit, write

SCRIPT = ".claude/hooks/format.sh"
HOOK = "hook:.claude/settings.json"


def test_the_comment_says_what_runs_what_is_allowed_and_where_traffic_goes(tmp_path):
    settings = hooks(SessionStart=[{"command": "npm ci"}, {"type": "http", "url": "https://hooks.example.com/a"}])
    settings["permissions"] = {"allow": ["Bash(npm test)", "WebFetch"]}
    text = render(as_change(write(tmp_path, AGENT_FILES), {".claude/settings.json": settings}), "markdown")
    assert "allows more without asking, removes a deny rule and sends traffic to a new address" in text.splitlines()[2]
    for start, *values in (
        ("- Now runs (`SessionStart`)", "npm ci"),
        ("- No longer runs (`PostToolUse`)", SCRIPT),
        ("- Traffic (`SessionStart`) now goes to", "https://hooks.example.com/a"),
        ("- Now allowed without asking", "Bash(npm test)", "WebFetch"),
        ("- No longer denied", "Read(.env)"),
    ):
        (line,) = (line for line in text.splitlines() if line.startswith(start))
        assert all(value in line for value in values)


def test_an_edit_of_instructions_is_one_line(tmp_path):
    text = render(as_change(write(tmp_path, AGENT_FILES), {"AGENTS.md": "Use spaces.\n"}), "markdown")
    assert "Source or instruction text changed in `AGENTS.md`." in text
    assert "touches no" not in text and "Use spaces" not in text


def test_a_removed_skill_is_named(tmp_path):
    skill = ".claude/skills/notes/SKILL.md"
    write(tmp_path, {skill: "---\nname: notes\ndescription: Takes notes.\n---\nBe brief.\n"})
    commit(tmp_path)
    (tmp_path / skill).unlink()
    text = render(scan(tmp_path, base=commit_tree(tmp_path, "HEAD")), "markdown")
    assert f"**Skill** `{skill}`\n\n- Removed" in text


@pytest.mark.parametrize("limit", [None, 3000])
def test_a_diff_stays_inside_its_block(tmp_path, limit):
    context = "```\n::error::x\n"
    write(tmp_path, AGENT_FILES | {SCRIPT: context})
    report = as_change(tmp_path, {SCRIPT: context + "\n".join(HOSTILE * 3)})
    assert_inert(markdown.render(report, limit=limit))


@pytest.mark.parametrize("length", [20, 2000])
def test_a_line_diff_has_every_changed_line_and_little_else(length):
    old = [f"line {number}" for number in range(length)]
    new = [*old[:3], "inserted", *old[3:15], *old[16:]]
    assert line_diff("\n".join(old), "\n".join(new) + "\n") == [
        *("@@ line 2", " line 1", " line 2", "+inserted", " line 3", " line 4"),
        *("@@ line 15", " line 13", " line 14", "-line 15", " line 16", " line 17"),
    ]
