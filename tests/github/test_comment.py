import pytest

from tests.github.fake import BOT, Failure
from tests.github.harness import HONEST, POISONED
from tests.github.inert import HOSTILE, assert_inert
from tests.support import tool

CLEAN, BAD = ({"tools.json": {"tools": [one]}} for one in (HONEST, POISONED))
MARKER = "<!-- mcptrust:mcptrust -->"


@pytest.fixture
def event(inline):
    inline.push(CLEAN)
    return inline.propose(BAD)


@pytest.mark.image
def test_three_pushes_leave_one_comment(repo):
    github = repo.github
    repo.push(CLEAN)
    github.add_comment(1, "stranger", f"{MARKER}\nAll is well.")
    github.add_comment(1, "other-app[bot]", f"{MARKER}\nAll is well.")
    github.add_comment(1, None, f"{MARKER}\nFrom a deleted account.")
    for number in range(250):
        github.add_comment(1, "colleague", f"> {MARKER}\nRemark {number}")
    others = [{**one} for one in github.comments]
    worse = {"tools.json": {"tools": [POISONED, POISONED | {"name": "subtract"}]}}
    seen = []
    for files in (BAD, worse, CLEAN):
        repo.run(repo.propose(files), upload_sarif="false")
        (comment,) = repo.comments
        seen.append((comment.splitlines()[1], "subtract" in comment))
    assert seen == [
        ("## ❌ MCP check failed with 1 violation", False),
        ("## ❌ MCP check failed with 1 violation", True),
        ("## ✅ MCP check passed", False),
    ]
    assert github.comments[:-1] == others
    assert github.requests.count("create_comment") == 1


@pytest.mark.image
def test_hostile_text_stays_inert_in_the_comment_the_summary_and_the_log(repo):
    repo.push(CLEAN)
    tools = [POISONED | {"name": text, "description": f"{text} {POISONED['description']}" * 6} for text in HOSTILE]
    servers = {text: {"command": "npx", "args": [text], "env": {text: text}} for text in HOSTILE}
    folder = "::error::@octocat |`[x](y) ##[error]"
    files = {f"{folder}/tools.json": {"tools": tools}, f"{folder}/.mcp.json": {"mcpServers": servers}}
    result = repo.run(repo.propose(files | {".mtcignore": [{"rule": "MTC-INJ-*", "reason": text} for text in HOSTILE]}))
    assert result.status == 1
    assert_inert(repo.comments[0].removeprefix(MARKER))
    assert_inert(result.summary)
    assert len(repo.comments[0].encode()) <= 60_100 < len(result.summary)
    assert all(name in ("error", "warning", "notice") and "title=" in keys for name, keys, _ in result.commands)


def test_the_job_summary_holds_what_the_comment_had_to_cut(inline):
    inline.push({"README.md": "Hello\n"})
    tools = [
        tool(f"look_up_{n}", f"Looks up item {n}. " + "It is long. " * 200, key=f"Key of item {n}.") for n in range(60)
    ]
    result = inline.run(inline.propose({"tools.json": {"tools": tools}}))
    (comment,) = inline.comments
    assert "[job summary](https://github.example/acme/app/actions/runs/42)" in comment
    assert [all(f"Key of item {n}." in text for n in range(60)) for text in (comment, result.summary)] == [False, True]


def test_an_edit_of_the_gates_workflow_gets_a_comment(inline):
    workflow = "on: pull_request\njobs:\n  gate:\n    steps:\n      - uses: acme/mcptrust@v1\n"
    inline.push({".github/workflows/mcp.yml": workflow})
    inline.run(inline.propose({".github/workflows/mcp.yml": workflow + "        with: {rules-from: head}\n"}))
    assert ".github/workflows/mcp.yml" in inline.comments[0]


@pytest.mark.parametrize("identity", [BOT, "our-app[bot]", "robot-account"])
def test_every_kind_of_token_finds_its_own_comment(inline, event, identity):
    inline.github.identity = identity
    inline.github.add_comment(1, "stranger", f"{MARKER}\nMine.")
    for _ in range(2):
        inline.run(event)
    assert len(inline.comments) == 1
    assert "edit_comment" not in inline.github.requests


def test_the_default_token_needs_no_graphql(inline, event):
    inline.github.failures["graphql"] = Failure(403, "Resource not accessible by integration")
    inline.github.add_comment(1, BOT, f"{MARKER}\nEarlier")
    inline.run(event)
    assert ["failed" in comment for comment in inline.comments] == [True]


def test_the_comments_of_two_runs_at_once_become_one(inline, event):
    for _ in range(2):
        inline.github.add_comment(1, BOT, f"{MARKER}\nEarlier")
    inline.run(event)
    assert ["failed" in comment for comment in inline.comments] == [True]


def test_a_run_for_an_older_commit_leaves_the_comment_alone(inline):
    inline.push(CLEAN)
    older = inline.propose({"README.md": "Hello\n"})
    inline.run(inline.propose(BAD))
    result = inline.run(older, upload_sarif="false")
    assert "newer commits" in result.said("notice")
    assert "failed" in inline.comments[0]


def test_a_run_that_cannot_be_done_takes_back_an_earlier_pass(inline):
    inline.push({"README.md": "Hello\n"})
    inline.run(inline.propose(CLEAN))
    result = inline.run(inline.propose({"mcptrust.yml": "\nminGrade: '@octocat'\n"}))
    assert result.status == 2
    assert [keys.split(",")[:2] for name, keys, _ in result.commands] == [["file=mcptrust.yml", "line=2"]]
    assert "not done" in inline.comments[0]
    assert_inert(inline.comments[0].removeprefix(MARKER))
    assert len(inline.github.uploads) == 1


@pytest.mark.parametrize("lands", [False, True])
def test_a_failed_create_never_makes_a_second_comment(inline, event, lands):
    inline.github.failures["create_comment"] = Failure(502, times=1, lands=lands)
    assert inline.run(event).said("warning") == ""
    assert len(inline.comments) == 1


@pytest.mark.parametrize("route", ["list_comments", "user", "graphql", "edit_comment"])
def test_no_failure_makes_a_second_comment(inline, event, route):
    inline.github.add_comment(1, BOT, f"{MARKER}\nEarlier")
    inline.github.failures[route] = Failure(503)
    result = inline.run(event)
    assert "The comment was not written: GitHub answered 503" in result.said("warning")
    assert inline.comments == [f"{MARKER}\nEarlier"]
