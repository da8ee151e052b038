"""Whether a server may be started or contacted at all."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from mcptrust.catalogue import rule
from mcptrust.checks.refusal import launch_refusal
from mcptrust.checks.settings import Settings
from mcptrust.client.messages import LiveError
from mcptrust.client.variables import expand
from mcptrust.inputs.launch import read_launch
from mcptrust.model.target import Target
from mcptrust.policy.matching import rejection
from mcptrust.policy.schema import Policy

ALLOWED_COMMANDS = ("bunx", "deno", "docker", "node", "npx", "pipx", "pnpm", "python", "python3", "uv", "uvx")

_WINDOWS_SUFFIX = re.compile(r"\.(exe|cmd)$", re.IGNORECASE)
_BATCH_SYNTAX = re.compile(r'[&|<>^%!"\r\n]')


class RefusedError(LiveError):
    """A server was left alone. The cause is a whole clause, and `way_out` a sentence."""

    def __init__(self, cause: str, way_out: str) -> None:
        super().__init__(cause)
        self.way_out = way_out


def admit(surface: Target, policy: Policy) -> None:
    """Raise RefusedError for a launch that the policy rejects or a static rule fails. No waiver or flag lifts this."""
    settings = Settings(protected_packages=tuple(policy.protected_packages))
    for reading in _readings(surface):
        if reason := rejection(policy, reading):
            raise RefusedError(f"the policy rejects it ({reason})", "Remove it, or change allowServers or denyServers.")
        if found := launch_refusal(reading, settings):
            way_out = "Mend the launch, or leave the server out with `live.skip` in the policy."
            raise RefusedError(f"its launch fails {found.rule} ({rule(found.rule).title.lower()})", way_out)


def _readings(surface: Target) -> Iterator[Target]:
    """The launch as written, and with its `${NAME:-default}` references filled, where a package or a flag can hide."""
    yield surface
    launch = surface.launch
    if launch and launch.command and any(":-" in text for text in (launch.command, *launch.args, *launch.env.values())):
        command, *args = (expand(word, {}) for word in (launch.command, *launch.args))
        env = {name: expand(value, {}) for name, value in launch.env.items()}
        yield replace(surface, launch=read_launch({"command": command, "args": args, "env": env}))


def locate(argv: Sequence[str], cwd: Path, *, allow_any: bool) -> tuple[str, ...]:
    """The argv to start, led by the program's full path. Raises RefusedError."""
    if len(argv) > 2 and _bare(argv[0]).lower() == "cmd" and argv[1].lower() == "/c":
        # Windows users write this only because their client cannot start a .cmd file, and CI is rarely Windows.
        argv = argv[2:] if _bare(argv[2]) in ALLOWED_COMMANDS else argv
    name = argv[0]
    if _bare(name) in ALLOWED_COMMANDS:
        name = _bare(name)
    elif not allow_any:
        cause = f"`{name}` is not one of the bare commands that may be started ({', '.join(ALLOWED_COMMANDS)})"
        raise RefusedError(cause, "If you trust it, pass --allow-any-command.")
    # Naming each folder keeps Windows from looking in the working directory, which the repository controls.
    folders = [cwd] if "/" in name or "\\" in name else search_path()
    candidates = (f"{Path(folder, name)}{suffix}" for folder in folders for suffix in _suffixes())
    program = next((path for path in candidates if "\0" not in path and shutil.which(path) == path), None)
    if program is None:
        raise RefusedError(f"`{name}` was not found", "Install it, or leave the server out with `live.skip`.")
    if program.lower().endswith((".cmd", ".bat")) and any(map(_BATCH_SYNTAX.search, argv[1:])):
        raise RefusedError(f"`{name}` is a batch file, and cmd.exe would interpret an argument", "Simplify it.")
    return (program, *argv[1:])


def search_path() -> list[Path]:
    """The user's PATH, without relative entries: those would lead into the scanned repository."""
    return [Path(folder) for folder in os.get_exec_path() if Path(folder).is_absolute()]


def _bare(name: str) -> str:
    return _WINDOWS_SUFFIX.sub("", name)


def _suffixes() -> tuple[str, ...]:
    return (".exe", ".cmd", ".bat", "") if sys.platform == "win32" else ("",)
