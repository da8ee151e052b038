"""Whether a change has been approved, by someone whose approval counts."""

import re

from mcptrust.github import runner
from mcptrust.github.client import ApiError, Client
from mcptrust.github.event import Event, PullRequest, Subject, fetch_pull
from mcptrust.model.location import Json
from mcptrust.model.report import Approval

QUEUE_REF = re.compile(r".*gh-readonly-queue/.+/pr-(\d+)-([0-9a-f]+)")
QUEUE_MERGE = re.compile(r"Merge pull request #(\d+) ")
VERDICTS = ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")
"""The review states that replace a person's earlier review. A comment does not."""


def find_approval(client: Client, event: Event, subject: Subject) -> Approval:
    """What cannot be looked up is not approved."""
    try:
        pulls = [subject.pull] if subject.pull else _queued(client, event, subject)
        reviewers = [_reviewers(client, event.repository, pull) for pull in pulls]
        return Approval(
            reviewers=tuple(sorted(set().union(*reviewers))) if all(reviewers) else (),
            trusted_author=all(not one.from_fork and can_write(client, event.repository, one.author) for one in pulls),
        )
    except ApiError as error:
        runner.warning(f"Approvals could not be checked, so none counts: {error.explain('pull-requests: read')}.")
        return Approval()


def _reviewers(client: Client, repository: str, pull: PullRequest) -> set[str]:
    latest = {
        review["user"]["login"]: review
        for page in client.pages(f"/repos/{repository}/pulls/{pull.number}/reviews")
        for review in page
        # A workflow that the pull request itself edits can approve as a bot.
        if review["user"] and review["user"]["type"] == "User" and review["state"] in VERDICTS
    }
    approving = {name for name, one in latest.items() if one["state"] == "APPROVED" and one["commit_id"] == pull.head}
    if approving:
        commits = _commits(client, repository, pull.base, pull.head)
        approving -= {
            pull.author,
            *((one[role] or {}).get("login") for one in commits for role in ("author", "committer")),
        }
    return {name for name in sorted(approving) if can_write(client, repository, name)}


def _commits(client: Client, repository: str, base: str, head: str) -> list[Json]:
    """A pull request's own list of commits stops at 250; a comparison in pages does not."""
    pages = list(client.pages(f"/repos/{repository}/compare/{base}...{head}"))
    commits = [commit for page in pages for commit in page["commits"]]
    if len(commits) != pages[0]["total_commits"]:
        raise ApiError(f"GitHub listed {len(commits)} of {pages[0]['total_commits']} commits")
    return commits


def can_write(client: Client, repository: str, login: str | None) -> bool:
    if not login or login.endswith("[bot]"):
        return False
    try:
        return client.read(repository, lambda repo: repo.get_collaborator_permission(login)) in ("admin", "write")
    except ApiError as error:
        if error.status == 404:
            return False
        raise


def _queued(client: Client, event: Event, subject: Subject) -> list[PullRequest]:
    """Every pull request between a merge group's base and its head."""
    unknown = ApiError("the merge group's commits cannot all be traced to pull requests")
    named = QUEUE_REF.fullmatch(event.payload["merge_group"].get("head_ref", ""))
    if not named or not subject.base:
        raise unknown
    pulls = [fetch_pull(client, event.repository, int(named[1]))]
    if named[2] == subject.base:
        return pulls
    commits = {one["sha"]: one for one in _commits(client, event.repository, subject.base, subject.commit)}
    if subject.commit not in commits:
        raise unknown
    here = commits[subject.commit]["parents"][0]["sha"]
    while here != subject.base:
        # Under squash and rebase a message is its author's claim; only a merge commit's second parent is proof.
        merged = QUEUE_MERGE.match(commits[here]["commit"]["message"]) if here in commits else None
        if not merged:
            raise unknown
        pulls.append(fetch_pull(client, event.repository, int(merged[1])))
        here, *others = (parent["sha"] for parent in commits[here]["parents"])
        if others != [pulls[-1].head]:
            raise unknown
    return pulls
