"""Which tree is judged, against which base, and where its alerts are filed."""

import shutil

import pytest

from tests import image
from tests.github.harness import HONEST, POISONED, REPOSITORY
from tests.support import commit, git, write

CLEAN, BAD = ({"tools.json": {"tools": [one]}} for one in (HONEST, POISONED))


def filed(repo):
    return [(one["ref"], one["sarif"]["runs"][0]["automationDetails"]["id"]) for one in repo.github.uploads]


def privileged(repo, name):
    pull = repo.github.pulls[1]
    linked = [{"number": 1, "base": {"repo": REPOSITORY}}]
    payloads = {
        "pull_request_target": {"pull_request": pull},
        "issue_comment": {"issue": {"number": 1, "pull_request": {}}},
        "workflow_run": {
            "workflow_run": {"event": "pull_request", "head_sha": pull["head"]["sha"], "pull_requests": linked}
        },
    }
    return repo.on_main(name, **payloads[name])


@pytest.mark.parametrize("name", ["push", "schedule", "workflow_dispatch"])
def test_without_a_base_everything_counts(repo, name):
    repo.push(BAD)
    result = repo.run(repo.on_main(name))
    assert result.status == 1
    assert filed(repo) == [("refs/heads/main", "mcptrust/")]
    assert repo.github.requests == ["upload", "upload_status"]


def test_a_repository_without_mcp_passes_and_closes_its_alerts(repo):
    result = repo.run(repo.push({"README.md": "Hello\n"}))
    assert (result.status, result.outputs["grade"], result.outputs["findings"]) == (0, "", "0")
    assert "No MCP server was found" in result.summary
    assert repo.github.uploads[0]["sarif"]["runs"][0]["results"] == []


def test_the_base_is_what_was_merged_in_and_not_the_payloads(repo):
    repo.push(CLEAN)
    repo.propose({"README.md": "Hello\n"})
    repo.push(BAD)
    assert repo.run(repo.event()).status == 0
    assert filed(repo) == [("refs/pull/1/merge", "mcptrust/")]


def test_a_checkout_of_the_head_is_filed_under_the_head(repo):
    repo.push(CLEAN)
    assert repo.run(repo.propose(BAD), checkout="refs/pull/1/head", comment="false").status == 1
    assert filed(repo) == [("refs/pull/1/head", "mcptrust/")]


@pytest.mark.parametrize("name", ["pull_request_target", "workflow_run", "issue_comment"])
def test_a_privileged_event_never_passes_another_tree(inline, name):
    inline.push(CLEAN)
    inline.propose(BAD)
    event = privileged(inline, name)
    result = inline.run(event)
    assert result.status == 2
    assert "the checkout is not pull request 1" in result.said("error")
    assert inline.run(event, prepare=lambda job: shutil.rmtree(job / "workspace/.git")).status == 2
    for ref in ("refs/pull/1/head", "refs/pull/1/merge"):
        result = inline.run(event, checkout=ref, run="true")
        assert result.status == 1
        assert f"`run: true` is skipped on the {name} event" in result.said("notice")
    assert filed(inline) == [("refs/pull/1/head", "mcptrust/"), ("refs/pull/1/merge", "mcptrust/")]


def test_a_home_made_merge_commit_is_not_the_pull_request(inline):
    inline.push(CLEAN)
    inline.propose(BAD)
    forged = git(inline.origin, "commit-tree", "main^{tree}", "-p", "main", "-p", "refs/pull/1/head", "-m", "Merge")
    git(inline.origin, "branch", "topic", forged)
    assert inline.run(privileged(inline, "pull_request_target"), checkout="topic").status == 2


def test_a_review_run_on_an_outdated_merge_commit_does_not_pass(inline):
    inline.push(CLEAN)
    harmless = inline.propose({"README.md": "Hello\n"})
    inline.propose(BAD)
    event = inline.event(name="pull_request_review")
    event.sha = harmless.sha
    git(inline.origin, "update-ref", event.ref, event.sha)
    assert inline.run(event).status == 2


def test_other_checkouts_are_refused_for_a_change(inline):
    inline.push(CLEAN)
    assert inline.run(inline.propose(BAD), checkout="main").status == 2
    assert inline.run(inline.enqueue(1), checkout="main").status == 2
    of_fork = privileged(inline, "workflow_run")
    of_fork.payload["workflow_run"]["pull_requests"] = []
    assert "does not name one current pull request" in inline.run(of_fork, checkout="refs/pull/1/head").said("error")
    assert "does not say which change" in inline.run(inline.on_main("pull_request")).said("error")


def test_a_workflow_run_after_a_push_needs_that_commit(inline):
    pushed = inline.push(BAD).sha
    inline.push(CLEAN)
    git(inline.origin, "branch", "earlier", pushed)
    event = inline.on_main("workflow_run", workflow_run={"event": "push", "head_sha": pushed})
    assert inline.run(event).status == 2
    result = inline.run(event, checkout="earlier")
    assert (result.status, filed(inline)) == (1, [])
    assert "not uploaded" in result.said("notice")


def test_the_run_after_a_merge_is_like_a_push(inline):
    inline.push(BAD)
    assert inline.run(inline.on_main("pull_request", pull_request={"merged": True})).status == 1


@pytest.mark.parametrize("packed", [False, True])
def test_a_checkout_on_a_branch_is_recognised(inline, packed):
    def on_a_branch(job):
        git(job / "workspace", "checkout", "-q", "-B", "main")
        if packed:
            git(job / "workspace", "pack-refs", "--all")

    inline.run(inline.push(CLEAN), prepare=on_a_branch)
    assert filed(inline) == [("refs/heads/main", "mcptrust/")]


@pytest.mark.image
def test_a_checkout_with_a_reftable_is_recognised(repo):
    def migrate(job):
        shutil.rmtree(job / "workspace/.git/logs")
        options = ["--rm", "--network=none", f"--volume={job / 'workspace'}:/w", "--workdir=/w", "--entrypoint=git"]
        image.podman("run", *options, image.build(), "refs", "migrate", "--ref-format=reftable")

    repo.run(repo.push(CLEAN), prepare=migrate)
    assert filed(repo) == [("refs/heads/main", "mcptrust/")]


def test_a_checkout_made_without_git_works(inline):
    inline.push(CLEAN)
    assert inline.run(inline.propose(BAD), prepare=lambda job: shutil.rmtree(job / "workspace/.git")).status == 1


def test_a_checkout_in_a_folder_is_its_own_root(inline):
    inline.push(CLEAN | {"mcptrust.yml": "minGrade: B\n"})
    event = inline.propose(BAD | {"mcptrust.yml": "extends: advisory\n"})
    result = inline.run(event, into="app", path="app", policy="app/mcptrust.yml")
    assert result.status == 1
    assert {one["location"]["path"] for one in result.report["findings"]} == {"tools.json"}
    assert "checked out in app" in inline.run(event, into="app").said("error")


def test_each_path_has_its_own_alerts_and_comment(inline):
    inline.push({"README.md": "Hello\n"})
    event = inline.propose({"a/tools.json": BAD["tools.json"], "b/tools.json": CLEAN["tools.json"]})
    assert [inline.run(event, path=path).status for path in ("./a/", "b", "b\na")] == [1, 0, 1]
    assert inline.run(event, path="b", category="team -->").status == 0
    assert [category for _, category in filed(inline)] == ["mcptrust/a/", "mcptrust/b/", "mcptrust/a,b/", "team -->/"]
    assert len(inline.comments) == 4


def test_the_workspace_itself_is_the_default_path(inline):
    inline.run(inline.push(CLEAN), path="../workspace")
    assert filed(inline) == [("refs/heads/main", "mcptrust/")]


def test_a_missing_checkout_is_not_a_pass(inline):
    def empty(job):
        shutil.rmtree(job / "workspace")
        (job / "workspace").mkdir()

    assert "actions/checkout" in inline.run(inline.push(BAD), prepare=empty).said("error")
    assert "payload" in inline.run(
        inline.on_main("push"), prepare=lambda job: write(job, {"workflow/event.json": "{"})
    ).said("error")


def test_a_sparse_checkout_is_not_a_pass(inline):
    def sparse(job):
        git(job / "workspace", "sparse-checkout", "set", ".github", "app")

    inline.push({"app/tools.json": CLEAN["tools.json"]})
    event = inline.propose({"lib/tools.json": BAD["tools.json"]})
    assert "sparse checkout does not hold the whole repository" in inline.run(event, prepare=sparse).said("error")
    assert inline.run(event, prepare=sparse, path="app").status == 0


def test_a_download_that_lacks_a_file_is_not_a_pass(inline):
    def download(job):
        shutil.rmtree(job / "workspace/.git")
        (job / "workspace/tools.json").unlink()

    inline.push({"README.md": "Hello\n"})
    result = inline.run(inline.propose(BAD | {".gitattributes": "tools.json export-ignore\n"}), prepare=download)
    assert (result.status, "in the commit but not in the checkout" in result.said("error")) == (2, True)


@pytest.mark.parametrize("url", ["../lib.git", "git@github.example:acme/lib.git", "https://github.example/acme/lib"])
def test_a_shallow_submodule_is_compared_with_the_bases_commit_of_it(inline, tmp_path, url):
    lib = tmp_path / "lib"

    def point_at(commit_id):
        git(inline.origin, "update-index", "--add", "--cacheinfo", f"160000,{commit_id},lib")
        (inline.origin / "lib").mkdir(exist_ok=True)

    def run(event, commit_id):
        def fetch(job):
            git(job / "workspace/lib", "init", "-q")
            git(job / "workspace/lib", "fetch", "-q", "--depth=1", lib, commit_id)
            git(job / "workspace/lib", "checkout", "-q", "FETCH_HEAD")

        return inline.run(event, prepare=fetch, upload_sarif="false")

    old, harmless = commit(lib, BAD), commit(lib, {"README.md": "Hello\n"})
    worse = commit(lib, {"more.json": BAD["tools.json"]})
    point_at(old)
    inline.push({".gitmodules": f'[submodule "lib"]\n\tpath = lib\n\turl = {url}\n'})
    assert (run(inline.propose({"README.md": "Hello\n"}), old).status, inline.comments) == (0, [])

    point_at(harmless)
    moved = inline.propose({}, number=2)
    assert "were not scanned" in inline.run(moved).summary
    unknown = run(moved, harmless)
    assert (unknown.status, "all that it holds counts as new" in unknown.summary) == (1, True)
    inline.github.repositories["acme/lib"] = lib
    assert run(moved, harmless).status == 0
    point_at(worse)
    assert run(inline.propose({}, number=3), worse).status == 1
