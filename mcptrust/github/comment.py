"""The one comment on a pull request. It is found by marker and author, and nothing is read back from it."""

from itertools import count
from urllib.parse import quote

from mcptrust.github import runner
from mcptrust.github.client import ApiError, Client
from mcptrust.github.event import PullRequest, fetch_pull
from mcptrust.model.location import Json

BODY_LIMIT = 60_000
"""In bytes. GitHub's cap is 65,536 characters, and the marker takes some."""
DEFAULT_AUTHOR = "github-actions[bot]"


def marker(category: str) -> str:
    return f"<!-- mcptrust:{quote(category).replace('--', '-%2D')} -->"


def keep_comment(client: Client, repository: str, pull: PullRequest, category: str, text: str, *, create: bool) -> None:
    """Edit the comment if there is one; else make it, if `create`. A failure is a warning."""
    try:
        if fetch_pull(client, repository, pull.number).head != pull.head:
            runner.notice("The comment was left alone: the pull request has newer commits than this run.")
            return
        _write(client, f"/repos/{repository}/issues", pull.number, marker(category), text, create)
    except ApiError as error:
        if error.refused and pull.from_fork:
            cause = f"{error}. A fork's token cannot have the permission `pull-requests: write`"
        else:
            cause = error.explain("pull-requests: write")
        runner.warning(f"The comment was not written: {cause}. The report is in the job summary.")


def _write(client: Client, issues: str, number: int, mark: str, text: str, create: bool) -> None:
    body = f"{mark}\n{text}"
    for attempt in count():
        if ours := _own_comments(client, f"{issues}/{number}/comments", mark):
            if ours[0]["body"] != body:
                client.send("PATCH", f"{issues}/comments/{ours[0]['id']}", {"body": body})
            # Two runs at once can both have made one.
            for surplus in ours[1:]:
                client.send("DELETE", f"{issues}/comments/{surplus['id']}")
            return
        try:
            if create:
                client.send_once("POST", f"{issues}/{number}/comments", {"body": body})
            return
        except ApiError as error:
            # A request that failed may have made the comment all the same, so look again before repeating it.
            client.wait_out(error, attempt)


def _own_comments(client: Client, path: str, mark: str) -> list[Json]:
    marked = [one for page in client.pages(path) for one in page if (one.get("body") or "").startswith(mark)]
    if not marked:
        return []
    try:
        author = client.viewer()
    except ApiError as error:
        if not error.refused:
            raise
        author = DEFAULT_AUTHOR
    return [one for one in marked if one["user"] and one["user"]["login"] == author]
