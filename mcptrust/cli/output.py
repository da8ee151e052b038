"""Reports go to stdout or a file; progress and errors go to stderr."""

import errno
import gc
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from mcptrust import reports
from mcptrust.model.errors import McptrustError
from mcptrust.text.atomic import write_atomically
from mcptrust.text.escape import log_line
from mcptrust.text.secrets import redact

if TYPE_CHECKING:
    from mcptrust.model.report import Report


def tell(text: str) -> None:
    """One line on stderr. The text may be scanned text."""
    print(log_line(redact(text)), file=sys.stderr, flush=True)


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def emit(text: str | Iterable[str], output: Path | None = None) -> None:
    """Write escaped text as UTF-8 with LF, whatever the platform and locale. A failure leaves an earlier file whole."""
    content = (piece.encode(errors="backslashreplace") for piece in ([text] if isinstance(text, str) else text))
    if output is None or str(output) == "-":
        _to_stdout(content)
        return
    try:
        if _is_replaceable(output):
            write_atomically(output.resolve() if output.is_symlink() else output, content)
        else:
            with output.open("wb") as stream:
                stream.writelines(content)
    except OSError as error:
        raise McptrustError(f"cannot be written: {error.strerror}", str(output)) from None


def _is_replaceable(file: Path) -> bool:
    """A device or a pipe is not, nor is a file that is read-only or lies in a read-only folder."""
    if not file.exists():
        return True
    is_writable = os.access(file, os.W_OK) and os.access(file.resolve().parent, os.W_OK)
    return file.is_file() and is_writable and not file.is_relative_to("/dev/fd") and file.parent != Path("/dev")


def _to_stdout(content: Iterable[bytes]) -> None:
    try:
        sys.stdout.buffer.writelines(content)
        sys.stdout.flush()
    except OSError as error:
        # Otherwise the interpreter would try again as it ends, and change the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        # After a broken pipe the reader has seen enough, as `head` does. The exit status must still be the verdict.
        if not isinstance(error, BrokenPipeError):
            cause = "it is closed" if error.errno == errno.EBADF else error.strerror
            raise McptrustError(f"standard output cannot be written: {cause}") from None


def finish(report: "Report", format: str, output: Path | None, quiet: bool = False, details: bool = False) -> NoReturn:
    """Write the report, and exit with its verdict."""
    if format == "terminal":
        from mcptrust.reports import terminal

        emit(terminal.render(report, colour=output is None and wants_colour(), details=details, quiet=quiet), output)
    else:
        emit(reports.render(report, format), output)
    if output and not quiet:
        from mcptrust.reports.common import verdict

        tell(f"mcptrust: {verdict(report)}")
    # Spares the interpreter its last walks over everything that the scan built.
    gc.freeze()
    sys.exit(0 if report.passed else 1)
