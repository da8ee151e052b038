"""What a run is about: the runner's variables, the event's payload, and the pull request behind it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mcptrust.github.client import ApiError, Client
from mcptrust.model.errors import McptrustError
from mcptrust.model.location import Json

if TYPE_CHECKING:
    from github.Comparison import Comparison
    from github.Repository import Repository

PRIVILEGED = ("pull_request_target", "workflow_run", "issue_comment")
"""Events that run with the repository's secrets, on the default branch, whoever caused them."""


@dataclass(frozen=True, slots=True)
class Event:
    name: str
    payload: Json
    repository: str
    sha: str
    ref: str
    workflow: str
    """The workflow's file, from the repository's root."""
    api_url: str
    server_url: str
    run_id: str
    action_source: str | None
    """The action's own repository and ref, as `URL@REF`; None for a local action."""

    @property
    def repository_url(self) -> str:
        return f"{self.server_url}/{self.repository}"


@dataclass(frozen=True, slots=True)
class PullRequest:
    number: int
    author: str | None
    head: str
    base: str
    """A commit of `target`, which may be behind the branch's tip."""
    target: str
    """The branch that the change will land on. For a stacked pull request, that is the stack's trunk."""
    stacked: bool
    """Other unmerged pull requests lie between this one and `target`."""
    merged: bool
    merge_commit: str | None
    from_fork: bool


@dataclass(frozen=True, slots=True)
class Subject:
    """What is judged."""

    commit: str
    """The commit that is checked out."""
    base: str | None = None
    pull: PullRequest | None = None
    ref: str | None = None
    """The ref that code scanning files the commit under; None if the checkout is not what the run is for."""


def read_event(environ: Mapping[str, str]) -> Event:
    name, path = environ.get("GITHUB_EVENT_NAME", ""), environ.get("GITHUB_EVENT_PATH")
    try:
        payload = json.loads(Path(path).read_bytes()) if path else {}
    except (OSError, ValueError) as error:
        raise McptrustError(f"cannot read the event's payload: {error}", path or "") from None
    repository = environ.get("GITHUB_REPOSITORY", "")
    server_url = (environ.get("GITHUB_SERVER_URL") or "https://github.com").rstrip("/")
    action, action_ref = environ.get("GITHUB_ACTION_REPOSITORY"), environ.get("GITHUB_ACTION_REF")
    return Event(
        name=name,
        payload=payload if isinstance(payload, dict) else {},
        repository=repository,
        sha=environ.get("GITHUB_SHA", ""),
        ref=environ.get("GITHUB_REF", ""),
        workflow=environ.get("GITHUB_WORKFLOW_REF", "").removeprefix(f"{repository}/").partition("@refs/")[0],
        api_url=environ.get("GITHUB_API_URL") or "https://api.github.com",
        server_url=server_url,
        run_id=environ.get("GITHUB_RUN_ID", ""),
        action_source=f"{server_url}/{action}@{action_ref}" if action and action_ref else None,
    )


def find_subject(event: Event, client: Client, checked_out: str | None) -> Subject:
    """Raises `McptrustError` where the run is for a change and the checkout is not that change."""
    commit = checked_out or event.sha
    try:
        if event.name == "merge_group":
            group = event.payload["merge_group"]
            _require(commit == group["head_sha"], event, "the merge group", group["head_sha"])
            return Subject(commit, group["base_sha"], ref=event.ref)
        if pull := _pull_of(event, client):
            return _pull_subject(event, client, pull, commit)
        if event.name == "workflow_run":
            head = event.payload["workflow_run"]["head_sha"]
            _require(commit == head, event, "the commit of the run that triggered it", head)
    except ApiError as error:
        needs = "contents: read` and `pull-requests: read" if event.name in PRIVILEGED else "contents: read"
        raise McptrustError(f"cannot find the pull request's base: {error.explain(needs)}") from None
    except (KeyError, TypeError) as error:
        raise McptrustError(f"the {event.name} event does not say which change it is for ({error})") from None
    return Subject(commit, ref=event.ref if commit == event.sha and event.ref else None)


def fetch_pull(client: Client, repository: str, number: int) -> PullRequest:
    return _read_pull(client.get(f"/repos/{repository}/pulls/{number}"))


def _read_pull(data: Json) -> PullRequest:
    # A deleted fork has no repository.
    source = (data["head"].get("repo") or {}).get("id")
    target = (data.get("stack") or data)["base"]
    return PullRequest(
        number=int(data["number"]),
        author=(data.get("user") or {}).get("login"),
        head=data["head"]["sha"],
        base=target["sha"],
        target=target.get("ref", "HEAD"),
        stacked=target.get("ref") != data["base"].get("ref"),
        # A review's payload has only `merged_at`.
        merged=bool(data.get("merged") or data.get("merged_at")),
        merge_commit=data.get("merge_commit_sha"),
        from_fork=source != data["base"]["repo"]["id"],
    )


def _pull_of(event: Event, client: Client) -> PullRequest | None:
    if event.name.startswith("pull_request"):
        data = event.payload["pull_request"]
        # The run that follows a merge is on the target branch, like a push.
        if event.name == "pull_request" and data.get("merged") and event.payload.get("action", "closed") == "closed":
            return None
        return _with_current_target(event, client, _read_pull(data))
    if event.name == "issue_comment" and "pull_request" in event.payload["issue"]:
        return fetch_pull(client, event.repository, event.payload["issue"]["number"])
    if event.name == "workflow_run":
        run = event.payload["workflow_run"]
        if run["event"].startswith("pull_request") or run["event"] == "merge_group":
            here = event.payload["repository"]["id"]
            numbers = [one["number"] for one in run["pull_requests"] if one and one["base"]["repo"]["id"] == here]
            pull = fetch_pull(client, event.repository, numbers[0]) if len(numbers) == 1 else None
            if pull is None or pull.head != run["head_sha"]:
                raise McptrustError(
                    "this workflow_run event does not name one current pull request (it never does for a fork), "
                    "so there is no base to judge by. Run mcptrust on the pull_request event"
                )
            return pull
    return None


def _with_current_target(event: Event, client: Client, pull: PullRequest) -> PullRequest:
    """A re-run gets the first run's payload, though the pull request may have been retargeted since."""
    try:
        now = fetch_pull(client, event.repository, pull.number)
    except ApiError as error:
        if error.refused:
            return pull
        raise
    if (now.target, now.stacked) == (pull.target, pull.stacked):
        return pull
    return replace(pull, base=now.base, target=now.target, stacked=now.stacked)


def _pull_subject(event: Event, client: Client, pull: PullRequest, commit: str) -> Subject:
    repository = event.repository
    if pull.merged:
        # No ref: filing an old commit under the target branch would rewind that branch's alerts.
        base = _parents_of(client, repository, commit)[0] if commit == pull.merge_commit else pull.base
        return Subject(commit, base, pull)
    if commit == pull.head:
        base, ref = pull.base, f"refs/pull/{pull.number}/head"
    else:
        base, ref = _merged_into(event, client, pull, commit), f"refs/pull/{pull.number}/merge"
    if pull.stacked:
        # The lower layers are unmerged work, so they are part of the change and not of the base.
        base = _merge_base(client, repository, pull.target, commit)
    elif base != pull.base:
        base = _current_base(client, repository, pull, base)
    return Subject(commit, base, pull, ref)


def _merged_into(event: Event, client: Client, pull: PullRequest, commit: str) -> str:
    """The first parent of the pull request's test merge."""
    # Anybody can make a commit with the right parents and other files, so it must be one that GitHub made.
    made_by_github = commit == event.sha and event.name not in PRIVILEGED
    if not made_by_github:
        made_by_github = commit in (pull.merge_commit, fetch_pull(client, event.repository, pull.number).merge_commit)
    parents = _parents_of(client, event.repository, commit) if made_by_github else []
    _require(parents[1:] == [pull.head], event, f"pull request {pull.number}", pull.head)
    return parents[0]


def _current_base(client: Client, repository: str, pull: PullRequest, parent: str) -> str:
    """The newer of the test merge's parent and the event's base. After a retarget, GitHub can keep the old merge."""
    if not _contains(client, repository, pull.target, parent):
        raise McptrustError(
            f"GitHub's test merge of pull request {pull.number} was made with another base than `{pull.target}`, so "
            "the verdict would follow that base's rules. Push a commit, or close and reopen the pull request"
        )
    # The old base may be an early commit of the new one, from before its rules were tightened.
    return pull.base if _contains(client, repository, pull.base, parent) else parent


def _compare(repo: "Repository", ref: str, commit: str) -> "Comparison":
    return repo.compare(ref, commit, comparison_commits_per_page=1)


def _contains(client: Client, repository: str, ref: str, commit: str) -> bool:
    return client.read(repository, lambda repo: _compare(repo, ref, commit).total_commits < 1)


def _merge_base(client: Client, repository: str, ref: str, commit: str) -> str:
    return client.read(repository, lambda repo: _compare(repo, ref, commit).merge_base_commit.sha)


def _parents_of(client: Client, repository: str, commit: str) -> list[str]:
    return client.read(
        repository, lambda repo: [one.sha for one in repo.get_commit(commit, commit_files_per_page=1).parents]
    )


def _require(holds: bool, event: Event, what: str, commit: str) -> None:
    if not holds:
        raise McptrustError(
            f"the checkout is not {what}, so a verdict would be about other files. "
            f"Check out commit {commit}"
            + (", or run mcptrust on the pull_request event" if event.name in PRIVILEGED else "")
        )
