"""A pull request is judged by its base."""

import json

import pytest

from mcptrust.github import trees
from tests.github.fake import Failure
from tests.github.harness import HONEST, POISONED, WAIVE_ALL, config, lock_with
from tests.probe.conftest import pem  # noqa: F401
from tests.support import commit, git, tool

image = pytest.mark.image
CLEAN, BAD = ({"tools.json": {"tools": [one]}} for one in (HONEST, POISONED))


def failing(result):
    return {one["policy"] for one in result.report["violations"] if one["fails"]}


@image
@pytest.mark.parametrize("lock", ["pinned again", "deleted"])
def test_poisoned_tools_fail_whatever_comes_with_them(repo, lock):
    """Every way out at once, so that the gate passes if any of them works. `test_base` tries each alone."""
    repo.push(CLEAN | {".mcp.json": config(), "mcptrust.lock": lock_with(config(), HONEST)}, pin=True)
    pinned = lock == "pinned again"
    repo.propose(BAD | {"mcptrust.lock": lock_with(config(), POISONED) if pinned else None}, pin=pinned)
    escapes = {".mtcignore": WAIVE_ALL, "mcptrust.yml": 'extends: advisory\nexclude: ["tools.json", ".mcp.json"]\n'}
    result = repo.run(repo.propose(escapes), upload_sarif="false")
    poisoned = {one["server"] for one in result.report["findings"] if one["rule"] == "MTC-INJ-POISON"}
    assert poisoned == {"tools.json#tools", *[".mcp.json#notes"] * pinned}
    assert {(one["policy"], one["subject"]) for one in result.report["violations"] if one["fails"]} == {
        ("minGrade", "tools.json#tools"),
        ("minGrade", ".mcp.json#notes") if pinned else ("lockRemoved", "mcptrust.lock"),
    }
    assert repo.comments[0].splitlines()[1].startswith("## ❌ MCP check failed")


@image
def test_a_new_version_cannot_shed_its_listing(repo):
    repo.push({".mcp.json": config(), "mcptrust.lock": lock_with(config(), HONEST)})
    files = {".mcp.json": config("6.6.6"), "mcptrust.lock": lock_with(config("6.6.6"))}
    assert failing(repo.run(repo.propose(files), upload_sarif="false", comment="false")) == {"listingRemoved"}


def test_inputs_that_name_files_read_them_from_the_base(inline):
    inline.push(CLEAN | {"ci/policy.yml": "minGrade: B\n"})
    event = inline.propose(BAD | {"ci/policy.yml": "extends: advisory\n", "ci/waivers.json": WAIVE_ALL})
    result = inline.run(event, policy="./ci/../ci/policy.yml", ignore_file="ci/waivers.json")
    assert failing(result) == {"minGrade"}
    assert inline.run(event, policy="ci/policy.yml", rules_from="head").status == 0


def test_a_link_does_not_take_a_named_policy_out_of_the_bases_hands(inline):
    inline.push(CLEAN | {"ci/policy.yml": "minGrade: B\n"})
    git(inline.origin, "rm", "-q", "-r", "ci")
    (inline.origin / "ci").symlink_to("mine")
    result = inline.run(inline.propose(BAD | {"mine/policy.yml": "extends: advisory\n"}), policy="ci/policy.yml")
    assert result.status != 0


@image
def test_old_findings_fail_neither_an_unrelated_change_nor_a_rename(repo):
    risky = config(box={"command": "docker", "args": ["run", "-i", "--privileged", "acme/box"]})
    repo.push(BAD | {".mcp.json": risky}, pin=True)
    unrelated = repo.run(repo.propose({"README.md": "Hello\n"}), upload_sarif="false")
    assert (unrelated.status, repo.comments) == (0, [])
    assert "blob" not in repo.github.requests
    assert {one["status"] for one in unrelated.report["findings"]} == {"existing"}

    renamed = repo.run(repo.propose({".mcp.json": None, "app/.mcp.json": risky}, number=2), upload_sarif="false")
    assert renamed.status == 0, renamed.log
    assert repo.github.requests.count("blob") == 1


def test_scope_all_fails_on_old_findings_too(inline):
    inline.push(BAD)
    assert failing(inline.run(inline.propose({"README.md": "Hello\n"}), scope="All")) == {"minGrade"}


@image
def test_an_honest_new_version_passes_and_shows_its_diff(repo):
    repo.push({".mcp.json": config(), "mcptrust.lock": lock_with(config(), HONEST)})
    tools = HONEST | {"description": "Adds two integers."}, tool("run_command", "Runs a shell command.", command="")
    files = {".mcp.json": config("1.1.0"), "mcptrust.lock": lock_with(config("1.1.0"), *tools)}
    result = repo.run(repo.propose(files), upload_sarif="false")
    assert result.status == 0, result.log
    (comment,) = repo.comments
    assert "<del>`@acme/notes-mcp@1.0.0`</del> <ins><b>`@acme/notes-mcp@1.1.0`</b></ins>" in comment
    assert "`Adds two` <del>`numbers.`</del> <ins><b>`integers.`</b></ins>" in comment
    assert "- Tool `run_command` added: `Runs a shell command.`\n  - Parameter `command`" in comment
    assert "- Gains the role `code-exec`" in comment


def test_a_policy_beyond_the_end_of_a_cut_off_tree_still_counts(inline):
    filler = {f"docs/{part}/{number}.txt": "" for part in "ab" for number in range(4)}
    inline.push(filler | {"mcptrust.yml": "denyServers: ['npm:@acme/*']\n"})
    event = inline.propose({".mcp.json": config(), "mcptrust.yml": None})
    inline.github.tree_limit = 5
    assert failing(inline.run(event)) == {"denyServers"}
    inline.github.tree_limit = 3
    assert "more files than GitHub lists" in inline.run(event).said("error")


@pytest.mark.parametrize(("broken", "blobs"), [(False, range(3, 6)), (True, [12])])
def test_a_wide_change_reads_its_base_in_one_download(inline, monkeypatch, broken, blobs):
    monkeypatch.setattr(trees, "SINGLE_FETCHES", 3)
    files = {f"{number:02}/tools.json": {"tools": [POISONED | {"name": f"add_{number}"}]} for number in range(12)}
    inline.push(files | {".gitattributes": "00/* export-ignore\n11/* export-ignore\n"})
    if broken:
        inline.github.failures["archive"] = Failure(200)
    result = inline.run(inline.propose({path: json.dumps(value) for path, value in files.items()}))
    assert {one["status"] for one in result.report["findings"]} == {"existing"}
    assert inline.github.requests.count("blob") in blobs
    assert inline.github.requests.count("archive") == 1


def test_the_download_trusts_an_enterprise_servers_own_authority(inline, monkeypatch, pem):  # noqa: F811
    monkeypatch.setattr(trees, "SINGLE_FETCHES", 0)
    inline.github.use_tls(pem)
    inline.push(CLEAN)
    result = inline.run(inline.propose(BAD), variables={"REQUESTS_CA_BUNDLE": str(pem)})
    assert (result.status, "archive" in inline.github.requests, "blob" in inline.github.requests) == (1, True, False)


@pytest.mark.parametrize("route", ["commit", "tree", "blob"])
@pytest.mark.parametrize("status", [404, 500])
def test_an_unreadable_base_ends_the_run(inline, route, status):
    inline.push(CLEAN | {"mcptrust.yml": "minGrade: B\n"})
    inline.github.failures[route] = Failure(status)
    result = inline.run(inline.propose({"mcptrust.yml": "extends: advisory\n", "mcptrust.sarif": "{}"}))
    assert result.status == 2
    assert f"GitHub answered {status}" in result.said("error")
    assert ("contents: read" in result.said("error")) == (status == 404)
    assert (inline.github.uploads, result.outputs["sarif-file"]) == ([], "")
    assert not (result.workspace / "mcptrust.sarif").exists()


@pytest.fixture
def central(inline, tmp_path):
    policies = {"mcp/floor.yml": "extends: common.yml\n", "mcp/common.yml": "denyServers: ['npm:@acme/*']\n"}
    commit(tmp_path / "central", policies | {"mcp/typo.yml": "\nminGrad: A\n"})
    git(tmp_path / "central", "branch", "release/1")
    inline.github.repositories["acme/security"] = tmp_path / "central"
    return inline.push({".mcp.json": config(), "mcptrust.yml": "extends: advisory\nexclude: [.mcp.json]\n"})


def test_the_organisations_policy_is_a_floor(inline, central):
    assert inline.run(central).status == 0
    result = inline.run(central, org_policy="acme/security/mcp/floor.yml@release/1")
    assert [(one["policy"], one["organisation"]) for one in result.report["violations"]] == [("denyServers", True)]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("acme/hidden/mcp/floor.yml@main", "cannot read the organisation's policy (acme/hidden@main)"),
        ("acme/security/mcp/floor.yml@nope", "cannot read the organisation's policy (acme/security@nope)"),
        ("acme/security/mcptrust.yml@main", "acme/security@main: mcptrust.yml"),
        ("acme/security/mcp/typo.yml@main", "acme/security@main: mcp/typo.yml:2"),
    ],
)
def test_an_unreadable_organisation_policy_ends_the_run(inline, central, name, cause):
    result = inline.run(central, org_policy=name)
    assert result.status == 2
    assert cause in result.said("error")


def test_github_enterprise_server(repo):
    repo.github.prefix = "/api/v3"
    repo.push(CLEAN)
    repo.github.add_comment(1, repo.github.identity, "<!-- mcptrust:mcptrust -->\nEarlier")
    result = repo.run(repo.propose(BAD))
    assert (result.status, result.said("warning")) == (1, "")
    (comment,) = repo.comments
    assert (
        f"(https://github.example/acme/app/blob/{repo.github.uploads[0]['commit_sha']}/tools.json?plain=1#L5)"
        in comment
    )
    assert repo.github.uploads[0]["sarif"] == json.loads(result.read("sarif"))
