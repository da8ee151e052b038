"""A commit's files, from the local git repository."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mcptrust.inputs.checkout import is_checked_out, is_empty_folder, submodules
from mcptrust.inputs.files import Blob, CommitTree, WorkTree
from mcptrust.model.errors import McptrustError

LINK_MODE = "120000"


@dataclass(frozen=True)
class Commit:
    """What one commit lists, and how to get a blob of it by its id."""

    fetch: Callable[[str], bytes]
    blobs: dict[str, Blob] = field(default_factory=dict)
    submodules: dict[str, str] = field(default_factory=dict)
    """Each one's commit, by its path."""


def commit_tree(root: Path, ref: str) -> CommitTree:
    """The files of `ref`. Raises `McptrustError` if it cannot be read."""
    return with_submodules(_read(root, ref), WorkTree(root))


def with_submodules(
    top: Commit, checkout: WorkTree, elsewhere: Callable[[str, str], Commit | None] = lambda path, commit: None
) -> CommitTree:
    """A commit's files, and those of the submodules that the checkout shows too, so that like meets like.

    A submodule's commit is looked for in the checkout, then `elsewhere`. One that is not found has no files.
    """
    blobs = dict(top.blobs)
    holders: dict[str, Commit] = {}
    pending = list(top.submodules.items())
    clones = [path for path in (submodules(checkout) if pending else ()) if is_checked_out(checkout, path)]
    while pending and clones:
        path, commit_id = pending.pop()
        if is_empty_folder(checkout, path):
            continue
        # A submodule that was given another path still has its commit.
        places = [path] if path in clones else clones
        if commit := _from_any(checkout.root, places, commit_id) or elsewhere(path, commit_id):
            blobs |= {f"{path}/{name}": blob for name, blob in commit.blobs.items()}
            holders |= {blob.id: commit for blob in commit.blobs.values()}
            pending += ((f"{path}/{name}", inner) for name, inner in commit.submodules.items())
    return CommitTree(blobs, lambda blob_id: holders.get(blob_id, top).fetch(blob_id), checkout)


def _from_any(root: Path, clones: list[str], commit_id: str) -> Commit | None:
    for clone in clones:
        with suppress(McptrustError):
            # Named outright, since git would also take committed files for a repository, and obey their configuration.
            return _read(root / clone, commit_id, "--git-dir=.git")
    return None


def _git_program() -> str:
    """From an absolute folder of PATH. Windows, or a relative entry, would find the scanned repository's own `git`."""
    name = "git.exe" if sys.platform == "win32" else "git"
    for folder in map(Path, os.get_exec_path()):
        if folder.is_absolute() and (folder / name).is_file() and os.access(folder / name, os.X_OK):
            return str(folder / name)
    raise McptrustError("--base needs git, which is not on the PATH")


def _read(folder: Path, ref: str, *options: str) -> Commit:
    def git(*args: str) -> bytes:
        try:
            done = subprocess.run([_git_program(), *options, *args], cwd=folder, capture_output=True, check=False)
        except OSError as error:
            raise McptrustError(f"--base needs git, which did not start: {error.strerror}") from None
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
            cause = cause or "there is no such commit here (a shallow clone must fetch it first)"
            raise McptrustError(f"cannot read the base '{ref}': {cause}")
        return done.stdout

    commit_id = git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}").decode().strip()
    commit = Commit(lambda blob_id: git("cat-file", "blob", blob_id))
    for row in git("ls-tree", "-r", "-l", "-z", commit_id).decode(errors="surrogateescape").split("\0")[:-1]:
        facts, _, path = row.partition("\t")
        mode, kind, object_id, size = facts.split()
        if kind == "commit":
            commit.submodules[path] = object_id
        elif size.isdigit():
            commit.blobs[path] = Blob(object_id, int(size), mode == LINK_MODE)
        else:
            raise McptrustError(f"cannot read the base '{ref}': this clone lacks its file", path)
    return commit
