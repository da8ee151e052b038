"""The local git repository: its top level, and a commit's files."""

import subprocess
from pathlib import Path

from mcptrust.inputs.files import Blob, CommitTree, WorkTree
from mcptrust.model.errors import McptrustError

_LINK_MODE = "120000"


def commit_tree(root: Path, ref: str) -> CommitTree:
    """The files of `ref`. Raises `McptrustError` if it cannot be read."""

    def git(*args: str) -> bytes:
        try:
            done = subprocess.run(["git", *args], cwd=root, capture_output=True, check=False)
        except OSError as error:
            raise McptrustError(f"--base needs git, which did not start: {error.strerror}") from None
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
            cause = cause or "there is no such commit here (a shallow clone must fetch it first)"
            raise McptrustError(f"cannot read the base '{ref}': {cause}")
        return done.stdout

    commit = git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}").decode().strip()
    blobs = {}
    for row in git("ls-tree", "-r", "-l", "-z", commit).decode(errors="surrogateescape").split("\0")[:-1]:
        facts, _, path = row.partition("\t")
        mode, kind, blob_id, size = facts.split()
        if kind == "blob":
            if not size.isdigit():
                raise McptrustError(f"cannot read the base '{ref}': this clone lacks its file", path)
            blobs[path] = Blob(blob_id, int(size), mode == _LINK_MODE)
    return CommitTree(blobs, lambda blob_id: git("cat-file", "blob", blob_id), WorkTree(root))
