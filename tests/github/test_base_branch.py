"""Retargeted, stacked and merged pull requests."""

from dataclasses import replace

import pytest

from tests.github.fake import Failure
from tests.github.harness import HONEST, POISONED, WAIVE_ALL
from tests.support import git

CLEAN, BAD = ({"tools.json": {"tools": [one]}} for one in (HONEST, POISONED))
README = {"README.md": "Hello\n"}


@pytest.fixture
def into_side(inline):
    """Pull request 1 is harmless, and goes into a branch that holds a poisoned tool."""
    inline.push(CLEAN)
    inline.propose(BAD, number=9)
    git(inline.origin, "branch", "side/work", "topic-9")
    return inline.propose(README, into="side/work")


@pytest.mark.parametrize("name", ["pull_request", "pull_request_review"])
def test_a_stale_test_merge_after_a_retarget_is_refused(inline, into_side, name):
    assert inline.run(into_side).status == 0
    result = inline.run(replace(inline.retarget("main"), name=name))
    assert result.status == 2
    assert "another base than `main`" in result.said("error")
    assert inline.run(inline.event(name=name)).status == 1


def test_a_rerun_from_before_the_retarget_does_not_pass(inline, into_side):
    inline.retarget("main")
    assert inline.run(into_side).status == 2
    assert inline.run(into_side, checkout="refs/pull/1/head").status == 1


def test_a_retarget_is_seen_without_the_right_to_read_pull_requests(inline, into_side):
    del inline.github.permissions["pull-requests"]
    assert inline.run(into_side).status == 0
    assert inline.run(inline.retarget("main")).status == 2


def test_a_base_that_cannot_be_confirmed_does_not_pass(inline, into_side):
    inline.github.failures["compare"] = Failure(500)
    assert "cannot find the pull request's base" in inline.run(inline.retarget("main")).said("error")


def test_a_retarget_from_an_early_commit_does_not_bring_back_its_rules(inline):
    git(inline.origin, "branch", "early", inline.push(CLEAN | {"mcptrust.yml": "extends: advisory\n"}).sha)
    inline.push({"mcptrust.yml": "minGrade: B\n"})
    assert inline.run(inline.propose(BAD, into="early")).status == 0
    assert inline.run(inline.retarget("main")).status == 1


def test_a_base_branch_that_moved_on_is_no_retarget(inline):
    inline.push(BAD)
    inline.propose(README)
    inline.push({"a.txt": ""})
    event = inline.event()
    inline.push({"b.txt": ""})
    assert inline.run(event).status == 0
    assert inline.run(inline.retarget("main")).status == 0


@pytest.mark.parametrize("checkout", [None, "refs/pull/2/head"])
@pytest.mark.parametrize("lower", [{".mtcignore": WAIVE_ALL}, {"mcptrust.yml": "extends: advisory\n"}, BAD])
def test_a_stack_is_judged_by_its_trunk(inline, lower, checkout):
    inline.push(CLEAN)
    inline.propose(lower)
    assert inline.run(inline.stack(BAD | README, number=2, on=1), checkout=checkout).status == 1


def test_an_honest_stack_passes_though_its_trunk_has_moved(inline):
    inline.push(BAD)
    inline.propose(README)
    inline.push(CLEAN)
    assert inline.run(inline.stack({"a.txt": ""}, number=2, on=1)).status == 0
    assert inline.run(inline.event(1)).status == 0
    assert inline.comments == []


def test_the_author_of_a_lower_layer_cannot_approve_its_waiver(inline):
    inline.push(CLEAN)
    inline.propose({".mtcignore": WAIVE_ALL}, by="colleague")
    event = inline.stack(BAD, number=2, on=1)
    inline.github.add_review(2, "colleague")
    assert inline.run(event).status == 1
    inline.github.add_review(2, "maintainer")
    assert inline.run(event).status == 0


@pytest.mark.parametrize("squash", [False, True])
def test_events_after_a_merge_neither_upload_nor_comment(inline, squash):
    inline.push(BAD)
    inline.propose({"more.json": CLEAN["tools.json"]})
    closed = inline.merge(squash=squash)
    inline.run(closed)
    inline.push(CLEAN)
    pull = closed.payload["pull_request"]
    edited = replace(closed, payload={"action": "edited", "pull_request": pull})
    reviewed = {key: value for key, value in pull.items() if key != "merged"}
    for event in (edited, replace(closed, name="pull_request_review", payload={"pull_request": reviewed})):
        result = inline.run(event)
        assert (result.status, "already merged" in result.said("notice")) == (0, True)
    assert ([one["ref"] for one in inline.github.uploads], inline.comments) == (["refs/heads/main"], [])
