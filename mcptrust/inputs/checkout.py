"""What a git checkout leaves out: the rest of a sparse one, and submodules.

This reads git's files and never runs git, whose configuration in a scanned folder can name programs to start.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mcptrust.inputs.files import FileSource, Kind, WorkTree, joined, read_file
from mcptrust.text.document import UnreadableError

_SECTION = re.compile(r"^[ \t]*\[[^\]\n]*\]", re.MULTILINE)
_CONE_START = ["/*", "!/*/"]
_CONE_LINE = re.compile(r"/([^*?\[\\]+)/|!/([^*?\[\\]+)/\*/")


def git_folder(root: Path) -> Path:
    """`.git`, or where it points in a submodule or a linked worktree."""
    pointer = _text(root / ".git")
    return root / (pointer.removeprefix("gitdir:").strip() or ".git")


def left_out_by_sparseness(root: Path, folders: Iterable[str]) -> str | None:
    """The first of these folders that a sparse checkout may hold only a part of."""
    git = git_folder(root)
    patterns = _text(git / "info/sparse-checkout").splitlines()
    if not patterns or patterns == ["/*"] or not _is_sparse(git):
        return None
    whole = _cone(patterns)
    return next((one for one in folders if not any(f"{one}/".startswith(f"{top}/") for top in whole)), None)


def submodules(files: FileSource) -> dict[str, str]:
    """The URL of each submodule by its path, with those nested in the ones that are there."""
    found, pending = {}, [""]
    while pending:
        parent = pending.pop()
        with suppress(UnreadableError):
            content = files.read(joined(parent, ".gitmodules")) or b""
            for section in _SECTION.split(content.decode(errors="surrogateescape")):
                if name := _setting(section, "path"):
                    path = joined(parent, name.rstrip("/"))
                    if path not in found and _is_plain_folder(files, path):
                        pending.append(path)
                    found[path] = _setting(section, "url")
    return found


def is_checked_out(checkout: WorkTree, path: str) -> bool:
    """Whether a submodule is, at a path that stays inside the checkout."""
    return _is_plain_folder(checkout, path) and (checkout.root / path / ".git").exists()


def is_empty_folder(files: FileSource, path: str) -> bool:
    """Git leaves one where a submodule is not checked out."""
    with suppress(UnreadableError):
        return _is_plain_folder(files, path) and not files.children(path)
    return False


def _is_plain_folder(files: FileSource, path: str) -> bool:
    with suppress(UnreadableError):
        return files.resolve(path) == (path, Kind.FOLDER)
    return False


def _is_sparse(git: Path) -> bool:
    """Switching it off leaves the patterns behind, so only the configuration can tell."""
    config = _text(git / _text(git / "commondir").strip() / "config")
    if _is_on(config, "worktreeConfig"):
        config += "\n" + _text(git / "config.worktree")
    return _is_on(config, "sparseCheckout")


def _cone(patterns: list[str]) -> set[str]:
    """The folders that are there with all that they hold. Patterns of any other form promise none."""
    lines = [match for line in patterns[2:] if (match := _CONE_LINE.fullmatch(line))]
    if patterns[:2] != _CONE_START or len(lines) != len(patterns) - 2:
        return set()
    return {line[1] for line in lines if line[1]} - {line[2] for line in lines}


def _is_on(config: str, key: str) -> bool:
    return _setting(config, key).lower() in ("true", "yes", "on", "1")


def _setting(config: str, key: str) -> str:
    values: list[str] = re.findall(rf"^[ \t]*{key}[ \t]*=(.*)", config, re.MULTILINE | re.IGNORECASE)
    return values[-1].strip().strip('"') if values else ""


def _text(file: Path) -> str:
    try:
        return read_file(file, file.name).decode(errors="surrogateescape")
    except (UnreadableError, ValueError):
        return ""
