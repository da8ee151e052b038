"""The servers that one run has started: each gets a temporary home, and none outlives the run."""

import os
import signal
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType
from typing import Self

from mcptrust.client.destination import Program
from mcptrust.client.environment import base_environment, home_environment, npm_config
from mcptrust.client.messages import Deliver
from mcptrust.client.plan import HOME
from mcptrust.client.stdio import Stdio
from mcptrust.net.errors import ServerError
from mcptrust.registry.configuration import real_home


class Processes:
    """A context in which any thread can start servers. Leaving it, by a signal too, ends them."""

    def __init__(self, user: int | None) -> None:
        self._user = user
        self._lock = threading.Lock()
        self._started: list[Stdio] = []
        self._cleanup = ExitStack()
        self._over = False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK"):
                number = getattr(signal, name, None)
                if number and signal.getsignal(number) is signal.SIG_DFL:
                    self._cleanup.callback(signal.signal, number, signal.signal(number, _leave))
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._over = True
        with self._cleanup:
            for child in self._started:
                child.kill()
            for child in self._started:
                child.close()

    def new_home(self, passed: Mapping[str, str]) -> Path:
        with self._lock:
            self._refuse_if_over()
            folder = self._cleanup.enter_context(TemporaryDirectory(prefix="mcptrust-", ignore_cleanup_errors=True))
            home = Path(folder).resolve()
            self._cleanup.callback(_kill_detached, home)
            (home / ".npmrc").write_text(npm_config(os.environ, real_home(), passed), "utf-8", "replace")
            if sys.platform == "win32":
                # Before npm 10.8.3, npx fails without %APPDATA%\npm.
                (home / "npm").mkdir()
            elif self._user is not None:
                for path in (home / ".npmrc", home):
                    os.chown(path, self._user, self._user)
        return home

    def start(self, program: Program, home: Path, deliver: Deliver) -> Stdio:
        base = base_environment(os.environ, real_home())
        fixed = {"PATH": base["PATH"], **home_environment(home)}
        given = {
            name: value.replace(HOME, str(home)) for name, value in program.env.items() if name.upper() not in fixed
        }
        env = {**base, **given, **fixed}
        argv = tuple(word.replace(HOME, str(home)) for word in program.argv)
        with self._lock:
            self._refuse_if_over()
            self._started.append(Stdio(replace(program, argv=argv, env=env), deliver, user=self._user))
            return self._started[-1]

    def _refuse_if_over(self) -> None:
        if self._over:
            raise ServerError("was not started, because the run is ending")


def _kill_detached(home: Path) -> None:
    """End what left a server's process group, as a detached browser does. It is known by the home it inherited."""
    if sys.platform != "linux":
        return
    variable = b"HOME=" + os.fsencode(home)
    for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 (only the names are wanted)
        with suppress(OSError):
            if variable in Path("/proc", pid, "environ").read_bytes().split(b"\0"):
                os.kill(int(pid), signal.SIGKILL)


def _leave(number: int, _: FrameType | None) -> None:
    raise SystemExit(128 + number)
