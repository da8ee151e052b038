"""The stdio transport: a child process, and the end of its whole process group."""

import os
import queue
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from mcptrust.client.destination import Program
from mcptrust.client.messages import Closed, Deliver, Headers, encode, read_lines, to_events
from mcptrust.model.location import Json
from mcptrust.net.errors import ServerError
from mcptrust.net.threads import spawn

_GRACE = 1.0
"""Seconds that a server gets after its input closes, and again after SIGTERM."""
_STDERR_BYTES = 1 << 16


class Stdio:
    """A started server. The caller has decided that the program may run, and its `env` is all that it gets."""

    def __init__(
        self, program: Program, deliver: Deliver, *, user: int | None = None, inherit_stderr: bool = False
    ) -> None:
        options: dict[str, Any] = {"start_new_session": True}
        if sys.platform == "win32":
            options = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
        elif user is not None:
            options |= {"user": user, "group": user, "extra_groups": []}
        pipe = subprocess.PIPE
        stderr = None if inherit_stderr else pipe
        try:
            self._process = subprocess.Popen(
                program.argv, 0, stdin=pipe, stdout=pipe, stderr=stderr, env=program.env, cwd=program.cwd, **options
            )
        except (OSError, ValueError) as error:
            raise ServerError(f"could not be started ({getattr(error, 'strerror', None) or error})") from None
        self._deliver = deliver
        self._closing = False
        self._ended = threading.Event()
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._stderr = b""
        self._stderr_reader = None if inherit_stderr else spawn(self._keep_stderr, self._process.stderr)
        spawn(self._write, self._process.stdin)
        spawn(self._read, self._process.stdout)
        spawn(self._reap)

    @property
    def stderr(self) -> str:
        """The end of what it wrote there, from the start of a line."""
        kept = self._stderr
        return (kept if len(kept) < _STDERR_BYTES else kept.partition(b"\n")[2]).decode(errors="replace")

    def send(self, message: Json, headers: Headers | None = None) -> None:
        if not self._ended.is_set():
            self._outbox.put(encode(message) + b"\n")

    def close(self) -> None:
        self._closing = True
        self._stop()

    def kill(self) -> None:
        """End the process group without a grace period."""
        if not self._ended.is_set():
            self._signal(force=True)

    def _stop(self) -> None:
        self._outbox.put(None)
        try:
            # Windows finds a tree through its root, so the root must still be there.
            if sys.platform != "win32" and not self._ended.wait(_GRACE):
                self._signal(force=False)
                self._ended.wait(_GRACE)
        finally:
            self.kill()
        self._ended.wait(_GRACE)
        if self._stderr_reader:
            self._stderr_reader.join(_GRACE)

    def _signal(self, *, force: bool) -> None:
        with suppress(OSError):
            if sys.platform == "win32":
                taskkill = Path(os.environ.get("SYSTEMROOT", "C:\\Windows"), "System32", "taskkill.exe")
                subprocess.run([taskkill, "/T", "/F", "/PID", str(self._process.pid)], capture_output=True)
            else:
                os.killpg(self._process.pid, signal.SIGKILL if force else signal.SIGTERM)

    def _reap(self) -> None:
        self._process.wait()
        # At once: the group's id is free for reuse as soon as its last member has gone.
        if sys.platform != "win32":
            self._signal(force=True)
        self._ended.set()
        self._outbox.put(None)

    def _write(self, stdin: IO[bytes]) -> None:
        with suppress(OSError), stdin:
            while (data := self._outbox.get()) is not None:
                rest = memoryview(data)
                while rest:
                    rest = rest[stdin.write(rest) :]

    def _read(self, stdout: IO[bytes]) -> None:
        with stdout:
            try:
                for line in read_lines(stdout.read):
                    if self._closing:
                        continue
                    for event in to_events(line):
                        self._deliver(event)
                error = self._exit()
            except ServerError as limit:
                error = limit
        if not self._closing:
            self._deliver(Closed(error))
            self._stop()

    def _exit(self) -> ServerError:
        if not self._ended.wait(_GRACE):
            return ServerError("closed its output")
        status = self._process.returncode
        return ServerError(f"was ended by signal {-status}" if status < 0 else f"exited with status {status}")

    def _keep_stderr(self, stderr: IO[bytes]) -> None:
        with stderr:
            while chunk := stderr.read(_STDERR_BYTES):
                self._stderr = (self._stderr + chunk)[-_STDERR_BYTES:]
