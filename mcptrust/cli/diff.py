"""`mcptrust diff`."""

import sys
from typing import Any

import click

from mcptrust import reports
from mcptrust.cli import options
from mcptrust.cli.output import emit, tell, wants_colour


@click.command("diff", short_help="Show how the servers differ from the lock.")
@options.targets
@options.server
@click.option("--format", type=click.Choice(["terminal", "json"], False), default="terminal", show_default=True)
@options.policy
@options.lockfile
@options.access
def command(**given: Any) -> None:
    """Show how the servers differ from mcptrust.lock, field by field.

    Exits with 1 on any difference, and if a file or server could not be read.
    """
    from dataclasses import replace

    from mcptrust.lock.store import LOCK_FILE
    from mcptrust.model.levels import Gap
    from mcptrust.reports.console import Console
    from mcptrust.reports.terminal import write_changes
    from mcptrust.scan import scan
    from mcptrust.text.escape import plural

    request = options.request_from(given)
    report = scan(replace(request, lockfile=request.lockfile or LOCK_FILE))
    unread = [finding for finding in report.findings if finding.gap is Gap.UNREADABLE and not finding.waiver]
    if given["format"] == "json":
        emit(reports.render(report, "json"))
    else:
        console = Console(wants_colour())
        if report.drift:
            flags = [f"--{name}" for name in ("run", "online") if given[name]]
            approve = " ".join(["mcptrust pin", *flags])
            console.line(
                (f"{plural(len(report.drift), 'difference')} from the lock. To approve, run `{approve}`.", "red")
            )
            write_changes(console, report)
        elif not unread:
            caveat = "" if report.live else " No server was asked for its tools; --run does that."
            console.line((f"No drift in {plural(len(report.servers), 'server')}.", "green"), caveat)
        emit(str(console))
    for finding in unread:
        tell(f"not compared: {finding.server or finding.location}: {finding.message}")
    sys.exit(1 if report.drift or unread else 0)
