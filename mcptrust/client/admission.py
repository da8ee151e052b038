"""Whether a server may be started or contacted at all."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mcptrust.catalogue import rule
from mcptrust.checks.refusal import launch_refusal
from mcptrust.checks.settings import Settings
from mcptrust.client.advice import SKIP, advice_for
from mcptrust.client.variables import expand
from mcptrust.inputs.launch import read_launch
from mcptrust.model.options import Access
from mcptrust.model.target import Target
from mcptrust.net.errors import ServerError
from mcptrust.policy.matching import rejection
from mcptrust.policy.schema import Policy

ALLOWED_COMMANDS = ("bunx", "deno", "docker", "node", "npx", "pipx", "pnpm", "python", "python3", "uv", "uvx")
BATCH_ADVICE = 'Remove & | < > ^ % ! and " from its arguments, or start the script with `node` itself.'

_WINDOWS_SUFFIX = re.compile(r"\.(exe|cmd)$", re.IGNORECASE)
_BATCH_SYNTAX = re.compile(r'[&|<>^%!"\r\n]')


class RefusedError(ServerError):
    """A server was not started or contacted. The cause is a whole clause, and `advice` a sentence."""

    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(cause)
        self.advice = advice


def admit(target: Target, policy: Policy) -> None:
    """Raise RefusedError for a launch that the policy rejects or a static rule fails. No waiver or flag lifts this."""
    settings = Settings(protected_packages=tuple(policy.protected_packages))
    for variant in _variants(target):
        if reason := rejection(policy, variant):
            raise RefusedError(f"the policy rejects it ({reason})", "Remove it, or change allowServers or denyServers.")
        if found := launch_refusal(variant, settings):
            advice = f"Fix the launch, or {SKIP}."
            raise RefusedError(f"its launch fails {found.rule} ({rule(found.rule).title.lower()})", advice)


def _variants(target: Target) -> Iterator[Target]:
    """The launch as written, and with its `${NAME:-default}` references filled, where a package or a flag can hide."""
    yield target
    launch = target.launch
    if launch and launch.command and any(":-" in text for text in (launch.command, *launch.args, *launch.env.values())):
        command, *args = (expand(word, {}) for word in (launch.command, *launch.args))
        env = {name: expand(value, {}) for name, value in launch.env.items()}
        yield replace(target, launch=read_launch({"command": command, "args": args, "env": env}))


def locate(argv: Sequence[str], cwd: Path, access: Access) -> tuple[str, ...]:
    """The argv to start, led by the program's full path. Raises RefusedError."""
    if len(argv) > 2 and _bare(argv[0]).lower() == "cmd" and argv[1].lower() == "/c":
        # Windows users write this only because their client cannot start a .cmd file, and CI is rarely Windows.
        argv = argv[2:] if _bare(argv[2]) in ALLOWED_COMMANDS else argv
    name = argv[0]
    if _bare(name) in ALLOWED_COMMANDS:
        name = _bare(name)
    elif not access.allow_any_command:
        cause = f"`{name}` is not one of the bare commands that may be started ({', '.join(ALLOWED_COMMANDS)})"
        raise RefusedError(cause, advice_for(access).any_command)
    if (program := find_program(name, cwd, search_path(os.environ))) is None:
        raise RefusedError(f"`{name}` was not found", f"Install it, or {SKIP}.")
    if is_mangled_by_cmd(program, argv[1:]):
        raise RefusedError(f"`{name}` is a batch file, and cmd.exe would interpret an argument", BATCH_ADVICE)
    return (program, *argv[1:])


def find_program(name: str, cwd: Path, path: Sequence[Path]) -> str | None:
    """Naming each folder keeps Windows from looking in the working directory, which the repository controls."""
    folders = [cwd] if "/" in name or "\\" in name else path
    suffixes = (".exe", ".cmd", ".bat", "") if sys.platform == "win32" else ("",)
    candidates = (f"{Path(folder, name)}{suffix}" for folder in folders for suffix in suffixes)
    return next((one for one in candidates if os.path.isfile(one) and os.access(one, os.X_OK)), None)  # noqa: PTH113


def is_mangled_by_cmd(program: str, args: Sequence[str]) -> bool:
    """Windows runs a batch file such as `npx.cmd` through cmd.exe, which cuts a URL at `&` and drops a `^`."""
    return program.lower().endswith((".cmd", ".bat")) and any(map(_BATCH_SYNTAX.search, args))


def search_path(environment: Mapping[str, str]) -> list[Path]:
    """The PATH, without relative entries: those would lead into the scanned repository."""
    return [Path(folder) for folder in os.get_exec_path(environment) if Path(folder).is_absolute()]


def _bare(name: str) -> str:
    return _WINDOWS_SUFFIX.sub("", name)
