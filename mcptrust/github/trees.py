"""Commits as file sources, read through the API so that a shallow checkout is enough and git is not needed."""

import base64
from collections.abc import Iterator
from functools import cache
from itertools import count
from urllib.parse import quote

from mcptrust.github.archive import Archive
from mcptrust.github.client import ApiError, Client
from mcptrust.inputs.files import Blob, CommitTree, WorkTree
from mcptrust.model.errors import McptrustError

LINK_MODE = "120000"
SINGLE_FETCHES = 50
"""After so many blobs, the rest are looked for in the commit's archive first."""


def commit_tree(client: Client, repository: str, ref: str, checkout: WorkTree, what: str) -> CommitTree:
    """The files at a ref. Whatever cannot be read, now or later, is an error that names `what`."""

    def unreadable(error: ApiError) -> McptrustError:
        return McptrustError(f"cannot read {what} ({repository}@{ref}): {error.explain('contents: read')}")

    archive = cache(lambda: Archive(client, repository, quote(ref, safe="")))
    fetches = count(1)

    @cache
    def fetch(blob: str) -> bytes:
        if next(fetches) > SINGLE_FETCHES and (content := archive().get(blob)) is not None:
            return content
        try:
            return base64.b64decode(client.get(f"/repos/{repository}/git/blobs/{blob}")["content"])
        except ApiError as error:
            raise unreadable(error) from None

    try:
        return CommitTree(dict(_blobs(client, repository, ref, "")), fetch, checkout)
    except ApiError as error:
        raise unreadable(error) from None


def _blobs(client: Client, repository: str, ref: str, prefix: str) -> Iterator[tuple[str, Blob]]:
    path = f"/repos/{repository}/git/trees/{quote(ref, safe='')}"
    listing = client.get(path, recursive=1)
    # A file missing from a cut-off listing would look new, or its policy absent. Go down a folder at a time instead.
    by_folder = listing["truncated"]
    if by_folder:
        listing = client.get(path)
        if listing["truncated"]:
            raise ApiError(f"the folder /{prefix} has more files than GitHub lists")
    for entry in listing["tree"]:
        if entry["type"] == "blob":
            yield prefix + entry["path"], Blob(entry["sha"], entry.get("size", 0), entry["mode"] == LINK_MODE)
        elif entry["type"] == "tree" and by_folder:
            yield from _blobs(client, repository, entry["sha"], f"{prefix}{entry['path']}/")
