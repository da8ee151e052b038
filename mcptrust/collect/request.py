"""What to scan, and by which rules."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mcptrust.collect.organisation import Organisation
from mcptrust.inputs.files import FileSource
from mcptrust.model.errors import McptrustError
from mcptrust.model.levels import Grade
from mcptrust.model.options import Access
from mcptrust.model.report import Approval
from mcptrust.model.target import Observation, Target
from mcptrust.policy.load import PRESETS
from mcptrust.text.secrets import redact

_URL = re.compile(r"https?://", re.IGNORECASE)
_PACKAGE = re.compile(r"(npm|pypi):.|@[\w.-]+/[\w.-]+(@[^/]+)?\Z", re.IGNORECASE)


@dataclass(frozen=True)
class Request:
    root: Path
    paths: tuple[str, ...] = ("",)
    """Folders and files, relative to the root."""
    typed: tuple[Target, ...] = ()
    """URL, package and command targets."""
    installed: bool = False
    servers: tuple[str, ...] = ()
    """If any, only the servers with these names or ids."""
    policy: str | None = None
    """A preset or a file. Like the next two, a file is relative to the root, or absolute."""
    ignore_file: str | None = None
    lockfile: str | None = None
    min_grade: Grade | None = None
    fail_under: int | None = None
    include_builtins: bool | None = None
    organisation: Organisation | None = None
    base: FileSource | None = None
    scope_all: bool = False
    rules_from_head: bool = False
    approval: Callable[[], Approval] = Approval
    """Called only when the answer can change the verdict or the report."""
    access: Access = field(default_factory=Access)
    probed: tuple[tuple[Target, Observation], ...] = ()
    """Each observation joins the config entries with its target's URL; with none, that target is added."""

    def __post_init__(self) -> None:
        # A file inside the root must be read through the base as well, however its path was spelled.
        for name in ("policy", "ignore_file", "lockfile"):
            given = getattr(self, name)
            if given and not (name == "policy" and given.lower() in PRESETS):
                inside = within(self.root, self.root / given)
                spelled = f"./{inside}" if inside in PRESETS else inside
                object.__setattr__(self, name, spelled or os.path.normpath(self.root.absolute() / given))

    def covers(self, path: str) -> bool:
        """Whether a path is a target, or lies below one."""
        return any(target in ("", path) or path.startswith(f"{target}/") for target in self.paths)


@dataclass(frozen=True)
class Arguments:
    root: Path
    paths: tuple[str, ...]
    typed: tuple[Target, ...]


def read_arguments(targets: Sequence[str], command: str | None = None) -> Arguments:
    """Sort what the user typed into paths and servers. A path that exists always wins."""
    paths, typed = [], []
    for target in targets or ([] if command else ["."]):
        if os.path.lexists(target):
            paths.append(Path(os.path.realpath(target)))
        elif _URL.match(target) or _PACKAGE.match(target):
            from mcptrust.inputs.typed import target_for_package, target_for_url

            typed.append(target_for_url(target) if _URL.match(target) else target_for_package(target))
        else:
            cause = "there is no such file or folder (a package is written npm:NAME or pypi:NAME)"
            raise McptrustError(cause, redact(target))
    if command:
        from mcptrust.inputs.typed import target_for_command

        typed.append(target_for_command(command))
    root = _root(paths or [Path.cwd().resolve()])
    return Arguments(root, tuple(dict.fromkeys(within(root, path) or "" for path in paths)), tuple(typed))


def within(root: Path, path: Path) -> str | None:
    """The path from the root, or None if it lies outside. Links below the root are left for the reader to judge."""
    path, real_root = Path(os.path.normpath(path.absolute())), root.resolve()
    for ancestor in (*reversed(path.parents), path):
        if Path(os.path.realpath(ancestor)) == real_root:
            return "/".join(path.relative_to(ancestor).parts)
    return None


def _root(paths: list[Path]) -> Path:
    folders = {path if path.is_dir() else path.parent for path in paths}
    tops = {next((one for one in (folder, *folder.parents) if (one / ".git").exists()), None) for folder in folders}
    if len(tops) > 1:
        raise McptrustError("the targets lie in different repositories, each with its own policy; scan them one by one")
    return tops.pop() or Path(os.path.commonpath(list(folders)))
