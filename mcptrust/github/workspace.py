"""The checkout on disk: its root and commit, and report files that later steps can read."""

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mcptrust.inputs.checkout import git_folder
from mcptrust.model.errors import McptrustError

COMMIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


@dataclass(frozen=True, slots=True)
class Workspace:
    folder: Path
    root: Path
    """The repository that is scanned: the workspace, or a folder of it that was checked out into."""
    paths: tuple[str, ...]
    """What to scan, from the root."""

    def checked_out(self) -> str | None:
        """The commit at HEAD, or None for a checkout that was downloaded without git."""
        if not (self.root / ".git").exists():
            return None
        git = git_folder(self.root)
        try:
            head = (git / "HEAD").read_text().strip()
            if head.startswith("ref:"):
                head = _resolve(git, head.removeprefix("ref:").strip())
        except (OSError, ValueError):
            head = ""
        return head if COMMIT_ID.fullmatch(head) else _ask_git(self.root)


def _ask_git(root: Path) -> str:
    """For refs that are not kept as plain files, such as a reftable."""
    try:
        asked = subprocess.run(["git", "rev-parse", "--verify", "HEAD"], cwd=root, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
    return asked.stdout.decode().strip()


def _resolve(git: Path, ref: str) -> str:
    if (git / ref).is_file():
        return (git / ref).read_text().strip()
    packed = (line.partition(" ") for line in (git / "packed-refs").read_text().splitlines())
    return next((commit for commit, _, name in packed if name == ref), "")


def _below(folder: Path, path: Path) -> str | None:
    """By spelling alone: a link that a pull request adds must not change which file an input means."""
    plain = Path(os.path.normpath(path))
    return "/".join(plain.relative_to(folder).parts) if plain.is_relative_to(folder) else None


def open_workspace(folder: Path, paths: Sequence[str]) -> Workspace:
    if not folder.is_dir() or not any(folder.iterdir()):
        raise McptrustError("the workspace is empty. Run actions/checkout before this step")
    roots = {_root_of(folder, path) for path in paths}
    if len(roots) > 1:
        raise McptrustError("input `path`: the paths are in different checkouts. Give each its own step")
    root = roots.pop()
    return Workspace(folder, root, tuple(_below(root, folder / path) or "" for path in paths))


def _root_of(folder: Path, path: str) -> Path:
    relative = _below(folder, folder / path)
    if relative is None:
        raise McptrustError(f"input `path`: {path} is outside the workspace")
    # A submodule has a .git file, not a folder, and belongs to the repository around it.
    for place in (Path(relative), *Path(relative).parents):
        if (folder / place / ".git").is_dir() and (folder / place).resolve() == folder / place:
            return folder / place
    if not (folder / ".git").exists() and (inner := sorted(folder.glob("*/.git/HEAD"))):
        raise McptrustError(
            f"input `path`: the repository is checked out in {inner[0].parents[1].name}; name that folder"
        )
    return folder


class ReportFiles:
    """The SARIF and, beside it, the JSON and the Markdown. The scanned change chooses what is at these paths."""

    def __init__(self, folder: Path, sarif_file: str | None) -> None:
        sarif = _below(folder, folder / (sarif_file or "mcptrust.sarif"))
        if not sarif or not sarif.isprintable():
            raise McptrustError(f"input `sarif-file`: {sarif_file} is not a file in the workspace")
        stem = sarif.removesuffix(".json").removesuffix(".sarif")
        self._folder = folder
        self.paths = {"sarif": sarif, "json": f"{stem}.report.json", "markdown": f"{stem}.report.md"}

    def write(self, kind: str, text: str) -> None:
        """Replace whatever is there, never writing through a link, and give the file to the workspace's owner."""
        path = self._folder / self.paths[kind]
        try:
            for parent in reversed(Path(self.paths[kind]).parents[:-1]):
                self._make_folder(parent)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                fresh = Path(scratch, "report")
                fresh.write_bytes(text.encode())
                self._hand_over(fresh, 0o644)
                fresh.replace(path)
        except OSError as error:
            raise McptrustError(f"cannot write the report: {error.strerror}", self.paths[kind]) from None

    def remove(self) -> None:
        """Leave nothing that a later step could take for this run's result."""
        for name in self.paths.values():
            path = self._folder / name
            if os.path.realpath(path.parent) == str(path.parent) and (path.is_symlink() or path.is_file()):
                path.unlink()

    def _make_folder(self, relative: Path) -> None:
        folder = self._folder / relative
        if folder.is_symlink():
            raise McptrustError("reports are not written through a symbolic link", relative.as_posix())
        if not folder.is_dir():
            folder.mkdir()
            self._hand_over(folder, 0o755)

    def _hand_over(self, path: Path, mode: int) -> None:
        path.chmod(mode)
        give_to_owner(self._folder, path)


def give_to_owner(workspace: Path, path: Path) -> None:
    """The action runs as root, and later steps as the workspace's owner."""
    if os.geteuid() == 0:
        owner = workspace.stat()
        os.chown(path, owner.st_uid, owner.st_gid)
