"""Letting one process at a time rewrite the lock, so that two `pin`s at once lose no entry."""

import hashlib
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def exclusive(file: Path) -> Iterator[None]:
    """Waits for any other holder. It leaves no file in the repository, and ends with its process."""
    with ExitStack() as stack:
        # Where the file system has no locks, pinning alone is still better than not pinning.
        with suppress(OSError):
            if sys.platform == "win32":
                import msvcrt

                name = hashlib.sha256(os.fsencode(file.resolve())).hexdigest()[:16]
                stream = stack.enter_context(Path(tempfile.gettempdir(), f"mcptrust-{name}").open("ab"))
                msvcrt.locking(stream.fileno(), msvcrt.LK_LOCK, 1)
            else:
                import fcntl

                file.parent.mkdir(parents=True, exist_ok=True)
                folder = os.open(file.parent, os.O_RDONLY)
                stack.callback(os.close, folder)
                fcntl.flock(folder, fcntl.LOCK_EX)
        yield
