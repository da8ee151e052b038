"""Commits as file sources, read through the API so that a shallow checkout is enough."""

import base64
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import count
from typing import TYPE_CHECKING
from urllib.parse import quote

from mcptrust.github.archive import Archive
from mcptrust.github.client import ApiError, Client
from mcptrust.inputs.checkout import submodules
from mcptrust.inputs.files import Blob, CommitTree, WorkTree
from mcptrust.inputs.git import LINK_MODE, Commit, with_submodules
from mcptrust.model.errors import McptrustError

if TYPE_CHECKING:
    from github.GitTree import GitTree
    from github.GitTreeElement import GitTreeElement

SINGLE_FETCHES = 50
"""After so many blobs, the rest are looked for in the commit's archive first."""

_REPOSITORY = re.compile(r"(?:.*[/:])?(\w[\w.-]*/[\w.-]+?)(?:\.git)?/?", re.ASCII)


def commit_tree(client: Client, repository: str, ref: str, checkout: WorkTree, what: str) -> CommitTree:
    """The files at a ref. Whatever cannot be read, now or later, is an error that names `what`."""
    commit = _read(client, repository, ref, what)
    return CommitTree(commit.blobs, commit.fetch, checkout)


def base_tree(client: Client, repository: str, ref: str, checkout: WorkTree) -> CommitTree:
    """With the submodules that are checked out. A shallow clone of one lacks the commit that a change moves it from."""
    top = _read(client, repository, ref, "the base commit")
    urls = cache(lambda: submodules(CommitTree(top.blobs, top.fetch, checkout)))

    def from_github(path: str, commit_id: str) -> Commit | None:
        url = urls().get(path, "")
        # The URL's host does not matter: only this GitHub is asked, and a commit's id vouches for its files.
        if named := _REPOSITORY.fullmatch(posixpath.normpath(f"{repository}/{url}") if url[:1] == "." else url):
            with suppress(McptrustError):
                return _read(client, named[1], commit_id, f"the base's submodule {path}")
        return None

    return with_submodules(top, checkout, from_github)


def require_whole(client: Client, repository: str, ref: str, checkout: WorkTree, folders: Sequence[str]) -> None:
    """For a checkout made from an archive, which lacks whatever the change itself marks `export-ignore`."""
    commit = commit_tree(client, repository, ref, checkout, "the change's commit")
    paths = (path for folder in folders for path, _ in commit.entries(folder))
    if missing := min((path for path in paths if checkout.kind(path) is None), default=None):
        raise McptrustError(
            "this file is in the commit but not in the checkout, which was downloaded without git. "
            "Install git on the runner, before actions/checkout",
            missing,
        )


def _read(client: Client, repository: str, ref: str, what: str) -> Commit:
    def unreadable(error: ApiError) -> McptrustError:
        return McptrustError(f"cannot read {what} ({repository}@{ref}): {error.explain('contents: read')}")

    archive = cache(lambda: Archive(client, repository, quote(ref, safe="")))
    fetches = count(1)

    @cache
    def fetch(blob: str) -> bytes:
        if next(fetches) > SINGLE_FETCHES and (content := archive().get(blob)) is not None:
            return content
        try:
            return client.read(repository, lambda repo: base64.b64decode(repo.get_git_blob(blob).content))
        except ApiError as error:
            raise unreadable(error) from None

    commit = Commit(fetch)
    try:
        for path, entry in _entries(client, repository, ref, ""):
            if entry.type == "blob":
                commit.blobs[path] = Blob(entry.sha, entry.size or 0, entry.mode == LINK_MODE)
            elif entry.type == "commit":
                commit.submodules[path] = entry.sha
    except ApiError as error:
        raise unreadable(error) from None
    return commit


def _entries(client: Client, repository: str, ref: str, prefix: str) -> Iterator[tuple[str, "GitTreeElement"]]:
    entries, by_folder = client.read(repository, lambda repo: _listed(repo.get_git_tree(ref, recursive=True)))
    # A file missing from a cut-off listing would look new, or its policy absent. Go down a folder at a time instead.
    if by_folder:
        entries, is_cut = client.read(repository, lambda repo: _listed(repo.get_git_tree(ref)))
        if is_cut:
            raise ApiError(f"the folder /{prefix} has more files than GitHub lists")
    for entry in entries:
        yield prefix + entry.path, entry
        if entry.type == "tree" and by_folder:
            yield from _entries(client, repository, entry.sha, f"{prefix}{entry.path}/")


def _listed(tree: "GitTree") -> tuple[list["GitTreeElement"], bool]:
    return list(tree.tree), tree.truncated
