"""Writing a file so that nobody ever sees half of it."""

import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mcptrust.model.errors import McptrustError


def write_atomically(path: Path, content: bytes | Iterable[bytes]) -> None:
    """Replace the file, keeping its mode and owner. A link at that path is replaced, never written through."""
    scratch = path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        earlier = path.stat() if path.is_file() else None
        with scratch.open("xb") as stream:
            if earlier:
                scratch.chmod(earlier.st_mode & 0o777)
            stream.writelines([content] if isinstance(content, bytes) else content)
            stream.flush()
            os.fsync(stream.fileno())
        _move(scratch, path, None if path.is_symlink() else earlier)
    except OSError as error:
        raise McptrustError(f"cannot be written: {error.strerror}", str(path)) from None
    finally:
        with suppress(OSError):
            scratch.unlink()


def _move(scratch: Path, path: Path, earlier: os.stat_result | None) -> None:
    try:
        written = scratch.stat()
        if earlier and (earlier.st_uid, earlier.st_gid) != (written.st_uid, written.st_gid):
            os.chown(scratch, earlier.st_uid, earlier.st_gid)
        scratch.replace(path)
    except OSError as error:
        # Only root can give a file away, and a file that is mounted into a container cannot be replaced.
        if not earlier or error.errno not in (errno.EPERM, errno.EINVAL, errno.EBUSY):
            raise
        if os.access(path, os.W_OK):
            path.write_bytes(scratch.read_bytes())
        else:
            scratch.replace(path)
