"""Reports go to stdout or a file; progress and errors go to stderr."""

import gc
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from mcptrust import reports
from mcptrust.model.errors import McptrustError
from mcptrust.text.escape import log_line
from mcptrust.text.secrets import redact

if TYPE_CHECKING:
    from mcptrust.model.report import Report


def tell(text: str) -> None:
    """One line on stderr. The text may be scanned text."""
    print(log_line(redact(text)), file=sys.stderr, flush=True)


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def emit(text: str, output: Path | None = None) -> None:
    """Write escaped text as UTF-8 with LF, whatever the platform and locale."""
    content = text.encode(errors="backslashreplace")
    if output is None or str(output) == "-":
        try:
            sys.stdout.buffer.write(content)
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            # The reader has seen enough, as `head` does. The exit status must still be the verdict.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(content)
    except OSError as error:
        raise McptrustError(f"cannot be written: {error.strerror}", str(output)) from None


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
