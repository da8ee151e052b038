"""Keeping the job's credentials from the servers that `run: true` starts.

A child runs as an unprivileged user, which closes this process's environment and the Docker socket to it. What is left
is the files that the runner makes readable to everyone.
"""

import ctypes
import os
import signal
import stat
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

NOBODY = 65534
MAX_SWEEPS = 1000
PR_SET_CHILD_SUBREAPER = 36
PACKED_RUNTIMES = Path("/opt/packed")


@contextmanager
def confined(workspace: Path, environ: Mapping[str, str]) -> Iterator[int | None]:
    """Give the user to start servers as, and close the runner's files to it until the last of them has ended."""
    if sys.platform != "linux" or os.geteuid() != 0:
        yield None
        return
    if PACKED_RUNTIMES.is_dir():
        # In the image, the first use of Node, git or uv unpacks them all, which only root can do.
        subprocess.run(["/usr/local/bin/uv", "--version"], cwd="/", check=True, stdout=subprocess.DEVNULL)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with ExitStack() as undo:
        for path in _private_paths(workspace, environ):
            mode = stat.S_IMODE(path.stat().st_mode)
            path.chmod(mode & ~stat.S_IRWXO)
            undo.callback(path.chmod, mode)
        undo.callback(_end_orphans)
        yield NOBODY


def _private_paths(workspace: Path, environ: Mapping[str, str]) -> Iterator[Path]:
    # actions/checkout keeps its token under RUNNER_TEMP, and before version 6 in each repository's config.
    mounts = [Path(environ[name]) for name in ("RUNNER_TEMP", "HOME") if environ.get(name)]
    mounts += [Path(environ[name]).parent for name in ("GITHUB_OUTPUT", "GITHUB_EVENT_PATH") if environ.get(name)]
    yield from (mount for mount in mounts if mount.parent == workspace.parent and mount != workspace and mount.is_dir())
    for parent, folders, _ in os.walk(workspace):
        if ".git" in folders:
            folders.remove(".git")
            git = Path(parent, ".git")
            for config in (git / "config", *git.glob("modules/**/config")):
                if config.is_file() and not config.is_symlink() and b"extraheader" in config.read_bytes().lower():
                    yield config


def _end_orphans() -> None:
    """A process that left its server's group has been adopted by this one, as their subreaper."""
    for _ in range(MAX_SWEEPS):
        orphans = [int(entry.name) for entry in Path("/proc").glob("[0-9]*") if _parent(entry) == os.getpid()]
        if not orphans:
            return
        for orphan in orphans:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(orphan, signal.SIGKILL)
                os.waitpid(orphan, 0)


def _parent(process: Path) -> int | None:
    try:
        return int((process / "stat").read_bytes().rpartition(b")")[2].split()[1])
    except (OSError, IndexError):
        return None
