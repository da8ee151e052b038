"""Telling a developer's personal files from the repository's: git ignores them, and does not track them."""

import os
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from mcptrust.inputs.checkout import git_folder
from mcptrust.inputs.files import FileSource, Kind, WorkTree, joined, read_file
from mcptrust.text.document import UnreadableError


def is_personal(files: FileSource, path: str) -> bool:
    """A file that is in any doubt counts as tracked."""
    if not isinstance(files, WorkTree) or files.is_committed(path) or not (files.root / ".git").exists():
        return False
    steps = list(accumulate(path.split("/"), joined))
    try:
        # What lies behind a link or in a submodule is tracked under another name.
        if files.resolve(path) != (path, Kind.FILE) or any(files.kind(f"{one}/.git") for one in steps[:-1]):
            return False
    except UnreadableError:
        return False
    git = git_folder(files.root)
    for_user = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git/ignore"
    ignore_files = [("", for_user), ("", git / "info/exclude")]
    ignore_files += [(folder, files.root / folder / ".gitignore") for folder in ("", *steps[:-1])]
    # Git does not look into an ignored folder, so nothing there can be included again.
    return any(_is_ignored(one, ignore_files) for one in (*(f"{folder}/" for folder in steps[:-1]), path))


def _is_ignored(path: str, ignore_files: list[tuple[str, Path]]) -> bool:
    from pathspec import GitIgnoreSpec

    for folder, file in reversed(ignore_files):
        prefix = f"{folder}/" if folder else ""
        if path.startswith(prefix) and path != prefix:
            with suppress(UnreadableError, ValueError):
                lines = read_file(file, file.name).decode("utf-8-sig", "replace").splitlines()
                if (
                    ignored := GitIgnoreSpec.from_lines(lines).check_file(path.removeprefix(prefix)).include
                ) is not None:
                    return ignored
    return False
