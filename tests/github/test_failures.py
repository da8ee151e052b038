"""What GitHub refuses, and what a workflow or a pull request gets wrong."""

import json
import socket

import pytest

from mcptrust.github import action
from mcptrust.github.client import WAIT_BUDGET
from tests.github.fake import Failure
from tests.github.harness import HONEST, POISONED, config
from tests.support import fake_token, write

CLEAN, BAD = ({"tools.json": {"tools": [one]}} for one in (HONEST, POISONED))
SPENT = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "4600"}


@pytest.fixture
def passing(inline):
    inline.push({"README.md": "Hello\n"})
    return inline.propose(CLEAN)


@pytest.mark.parametrize(("files", "status", "fork"), [(CLEAN, 0, False), (BAD, 1, True)])
def test_a_read_only_token_changes_no_verdict(repo, files, status, fork):
    repo.github.permissions = {"contents": "read", "pull-requests": "read"}
    repo.push({"README.md": "Hello\n"})
    result = repo.run(repo.propose(files, fork=fork))
    assert result.status == status
    assert "`pull-requests: write`" in result.said("warning")
    assert "`security-events: write`" in result.said("warning")
    assert ("codeql-action/upload-sarif" in result.said("warning")) == fork
    assert "tools.json" in result.summary


@pytest.mark.parametrize(
    ("failure", "cause", "attempts"),
    [
        (Failure(502), "GitHub answered 502", 3),
        (Failure(200, "Down for maintenance", {"Content-Type": "text/html"}), "is not JSON", 3),
        (Failure(403, "API rate limit exceeded for installation", SPENT), "rate limit was reached", 1),
        (Failure(429, "Too Many Requests", {"Retry-After": "3600"}), "rate limit was reached", 1),
        (Failure(403, "You have exceeded a secondary rate limit"), "rate limit was reached", 2),
    ],
)
def test_an_outage_is_a_warning_after_a_bounded_wait(inline, passing, failure, cause, attempts):
    inline.github.failures = {"create_comment": failure, "upload": failure}
    result = inline.run(passing)
    assert result.status == 0
    assert result.said("warning").count(cause) == 2
    assert "permission" not in result.said("warning")
    assert inline.github.requests.count("create_comment") == attempts
    assert sum(inline.slept) <= WAIT_BUDGET


def test_a_short_rate_limit_is_waited_out(inline, passing):
    inline.github.failures["tree"] = Failure(403, "API rate limit exceeded", SPENT | {"X-RateLimit-Reset": "1007"}, 1)
    inline.github.failures["upload"] = Failure(429, "Slow down", {"Retry-After": "5"}, 1)
    result = inline.run(passing)
    assert (result.status, result.said("warning"), inline.slept) == (0, "", [7, 5, 0])


def test_an_api_that_does_not_answer_is_a_warning(inline):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        result = inline.run(inline.push(CLEAN), variables={"GITHUB_API_URL": url})
    assert result.status == 0
    assert f"no usable answer from {url}" in result.said("warning")


def test_code_scanning_that_is_switched_off_is_named(inline, passing):
    inline.github.failures["upload"] = Failure(403, "Code Security must be enabled for this repository.")
    result = inline.run(passing)
    assert result.status == 0
    assert "code scanning is switched off" in result.said("warning")
    assert "permission" not in result.said("warning")


@pytest.mark.parametrize(
    ("states", "warning", "waited"),
    [
        ([None, "pending", "complete"], "", 3),
        (["pending", "failed"], "Code scanning rejected the SARIF: an invalid URI was provided", 1),
        (["pending"], "The SARIF was uploaded, but GitHub had not processed it after 30 seconds.", 30),
    ],
)
def test_an_upload_is_followed_to_its_end(inline, passing, states, warning, waited):
    inline.github.processing = states
    result = inline.run(passing)
    assert (result.status, result.said("warning"), sum(inline.slept)) == (0, warning, waited)


def test_switched_off_the_action_writes_nothing_to_github(inline, passing):
    inline.run(passing, comment="False", upload_sarif="false")
    assert set(inline.github.requests) == {"commit", "pull", "tree"}


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("min-grade", "E", "'F', 'D', 'C', 'B' or 'A'"),
        ("fail-under", "101", "less than or equal to 100"),
        ("scope", "everything", "'new' or 'all'"),
        ("comment", "maybe", "true or false"),
        ("org-policy", "acme/security/policy.yml", "owner/repo/path@ref"),
        ("env", f"TOKEN={fake_token()}", "names only"),
        ("env", "A, ACTIONS_RUNTIME_TOKEN", "never passed on"),
        ("probe", "localhost:3000", "http or https"),
        ("path", "../home", "outside the workspace"),
        ("sarif-file", "../runner_temp/x.sarif", "not a file in the workspace"),
        ("sarif-file", "x\npassed=true", "not a file in the workspace"),
    ],
)
def test_a_wrong_input_is_named(inline, name, value, cause):
    result = inline.run(inline.push(CLEAN), **{name: value})
    assert result.status == 2
    assert f"input `{name}`" in result.said("error")
    assert cause in result.said("error")
    assert fake_token() not in result.log + result.summary


def test_empty_inputs_mean_the_defaults_and_flags_override_the_policy(inline):
    event = inline.push({".mcp.json": {"mcpServers": {"notes": {"command": "npx", "args": ["@acme/notes-mcp"]}}}})
    empty = dict.fromkeys(["path", "scope", "rules_from", "run", "online", "comment", "upload_sarif", "sarif_file"], "")
    result = inline.run(event, **empty)
    assert (result.status, result.outputs["sarif-file"], len(inline.github.uploads)) == (0, "mcptrust.sarif", 1)
    assert inline.run(event, variables={"INPUT_FAIL_UNDER": " 100 "}).status == 1
    assert inline.run(event, path="missing").status == 2
    assert inline.run(inline.push(BAD), min_grade="f").status == 0


def test_reports_are_never_written_through_a_link(inline):
    def plant(job):
        write(job, {"home/precious": "kept"})
        for name in ("mcptrust.sarif", "mcptrust.report.json", "mcptrust.report.md"):
            (job / "workspace" / name).symlink_to("../home/precious")
        (job / "workspace/out").symlink_to("../home")
        (job / "workspace/folder.sarif").mkdir()

    event = inline.push(CLEAN)
    result = inline.run(event, prepare=plant)
    assert json.loads(result.read("sarif"))["version"] == "2.1.0"
    refused = [inline.run(event, prepare=plant, sarif_file=name) for name in ("out/precious", "folder.sarif")]
    assert [one.status for one in refused] == [2, 2]
    for one in (result, *refused):
        assert [file.read_text() for file in (one.workspace.parent / "home").iterdir()] == ["kept"]


def test_a_second_step_does_not_scan_the_first_ones_reports(inline):
    event = inline.push(BAD | {".mcp.json": config()})
    first = inline.run(event)
    left = {first.outputs[f"{kind}-file"]: first.read(kind) for kind in ("sarif", "json", "markdown")}
    assert inline.run(event, prepare=lambda job: write(job / "workspace", left)).report == first.report


def test_a_crash_is_exit_2_and_its_traceback_is_inert(inline, monkeypatch):
    def crash(request):
        raise RuntimeError(f"\n::add-mask::x ##[error]y {fake_token()}")

    monkeypatch.setattr(action, "scan", crash)
    result = inline.run(inline.push(CLEAN), crashes=True)
    assert result.status == 2
    assert [name for name, _, _ in result.commands] == ["error"]
    assert "RuntimeError" in result.log
    assert fake_token() not in result.log


def test_the_trust_checkers_inputs_are_other_names_for_ours(inline):
    event = inline.push({"good/tools.json": CLEAN["tools.json"], **BAD})
    assert (inline.run(event, target="./good/tools.json", sarif="false").status, inline.github.uploads) == (0, [])
    assert (inline.run(event, target="./tools.json", sarif="true").status, len(inline.github.uploads)) == (1, 1)
    assert "another name for `path`" in inline.run(event, target="good", path="tools.json").said("error")
