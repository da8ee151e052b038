import pytest

from tests.github.fake import Failure
from tests.github.harness import HONEST, POISONED, WAIVE_ALL, config
from tests.support import git

WAIVED = {"tools.json": {"tools": [POISONED]}, ".mtcignore": WAIVE_ALL}
QUIET = {"comment": "false", "upload_sarif": "false"}


@pytest.fixture
def waiting(inline):
    """Pull request 1 adds a poisoned tool, and a waiver for it."""
    inline.push({"tools.json": {"tools": [HONEST]}})
    inline.propose(WAIVED)
    return inline


def status(repo):
    return repo.run(repo.event(name="pull_request_review"), **QUIET).status


@pytest.mark.image
def test_only_an_independent_writers_approval_of_the_head_counts(repo):
    github = repo.github
    repo.push({"tools.json": {"tools": [HONEST]}})
    repo.propose(WAIVED, by="author")
    github.add_review(1, "maintainer")
    head = repo.propose({"README.md": "More\n"}, by="colleague").payload["pull_request"]["head"]["sha"]
    github.roles["github-actions[bot]"] = "write"
    for login in ("author", "colleague", "visitor", "stranger", "github-actions[bot]", None):
        github.add_review(1, login)
    assert repo.run(repo.event(name="pull_request_review"), upload_sarif="false").status == 1
    assert "edits to `.mtcignore` do not count yet" in repo.comments[0]
    assert f"approves commit `{head[:7]}`" in repo.comments[0]

    github.add_review(1, "maintainer")
    assert repo.run(repo.event(name="pull_request_review"), upload_sarif="false").status == 0
    assert f"Approved at commit `{head[:7]}` by `maintainer`." in repo.comments[0]


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        (["APPROVED", "COMMENTED"], 0),
        (["CHANGES_REQUESTED", "APPROVED"], 0),
        (["APPROVED", "CHANGES_REQUESTED"], 1),
        (["APPROVED", "DISMISSED"], 1),
        (["APPROVED", *["COMMENTED"] * 120, "CHANGES_REQUESTED"], 1),
        (["PENDING"], 1),
    ],
)
def test_a_reviewers_last_verdict_stands(waiting, states, expected):
    for state in states:
        waiting.github.add_review(1, "maintainer", state)
    assert status(waiting) == expected


def test_an_incomplete_list_of_commits_approves_nothing(waiting):
    waiting.propose({"a.txt": ""}, by="maintainer")
    waiting.propose({"b.txt": ""})
    waiting.github.add_review(1, "maintainer")
    waiting.github.commit_limit = 1
    result = waiting.run(waiting.event(), **QUIET)
    assert result.status == 1
    assert "listed 1 of 3 commits" in result.said("warning")


def test_reviews_that_cannot_be_read_approve_nothing(waiting):
    waiting.github.add_review(1, "maintainer")
    waiting.github.failures["list_reviews"] = Failure(403, "Resource not accessible by integration")
    result = waiting.run(waiting.event(), **QUIET)
    assert result.status == 1
    assert "pull-requests: read" in result.said("warning")


@pytest.mark.parametrize(("by", "fork", "expected"), [("author", False, 0), ("author", True, 1), ("visitor", False, 1)])
def test_a_sole_maintainer_can_waive(inline, by, fork, expected):
    inline.push({"mcptrust.yml": "approval: author\n"})
    assert inline.run(inline.propose(WAIVED, by=by, fork=fork), **QUIET).status == expected


def test_a_new_server_can_need_an_approval(inline):
    inline.push({"mcptrust.yml": "requireApproval: [new-server]\n"})
    assert inline.run(inline.propose({".mcp.json": config()})).status == 1
    assert "Ask someone with write access" in inline.comments[0]
    inline.github.add_review(1, "colleague")
    assert status(inline) == 0


@pytest.mark.parametrize("squash", [False, True])
def test_the_merge_queue_applies_the_same_test(waiting, squash):
    assert waiting.run(waiting.enqueue(1, squash=squash)).status == 1
    waiting.github.add_review(1, "maintainer")
    assert waiting.run(waiting.enqueue(1, squash=squash)).status == 0
    assert waiting.comments == []


def test_an_approved_pull_request_does_not_carry_another_through_the_queue(waiting):
    waiting.propose({"README.md": "Hello\n"}, number=2)
    waiting.github.add_review(2, "maintainer")
    assert waiting.run(waiting.enqueue(1, 2), **QUIET).status == 1
    waiting.github.add_review(1, "colleague")
    assert waiting.run(waiting.enqueue(1, 2), **QUIET).status == 0
    assert "cannot all be traced" in waiting.run(waiting.enqueue(1, 2, squash=True), **QUIET).said("warning")


def test_a_commit_message_does_not_borrow_an_approval_in_the_queue(waiting):
    waiting.propose({"README.md": "Hello\n"}, number=2)
    waiting.github.add_review(2, "maintainer")
    event = waiting.enqueue(1, 2)
    group, title = event.payload["merge_group"], "Merge pull request #2 from acme/topic"
    rebased = git(waiting.origin, "commit-tree", f"{event.sha}^^{{tree}}", "-p", "main", "-m", title)
    second = waiting.github.pulls[2]["head"]["sha"]
    event.sha = git(waiting.origin, "commit-tree", f"{event.sha}^{{tree}}", "-p", rebased, "-p", second, "-m", title)
    group |= {"head_sha": event.sha, "head_ref": f"refs/heads/gh-readonly-queue/main/pr-2-{rebased}"}
    git(waiting.origin, "update-ref", event.ref, event.sha)
    assert waiting.run(event, **QUIET).status == 1
