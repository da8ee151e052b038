"""Writing a file so that nobody ever sees half of it."""

import os
from contextlib import suppress
from pathlib import Path

from mcptrust.model.errors import McptrustError


def write_atomically(path: Path, content: bytes) -> None:
    """Replace the file, keeping its mode. A link at that path is replaced, never written through."""
    scratch = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with scratch.open("xb") as stream:
            if path.is_file():
                scratch.chmod(path.stat().st_mode & 0o777)
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        scratch.replace(path)
    except OSError as error:
        raise McptrustError(f"cannot be written: {error.strerror}", str(path)) from None
    finally:
        with suppress(OSError):
            scratch.unlink()
