"""A closed or full stderr changes no exit status, and a closed stdout fails only when it is written to."""

import io
import os
import sys
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _BestEffortFile(io.FileIO):
    def write(self, content: "ReadableBuffer") -> int:
        try:
            return super().write(content)
        except OSError:
            return len(memoryview(content))


def prepare_streams() -> None:
    sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    sys.stderr = _best_effort(sys.stderr or os.fdopen(os.open(os.devnull, os.O_WRONLY), "w"))


def _best_effort(stream: TextIO) -> TextIO:
    if stream is not sys.__stderr__ or stream.isatty():
        return stream
    file = io.BufferedWriter(_BestEffortFile(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(file, stream.encoding, "backslashreplace", line_buffering=True)
