"""`mcptrust audit`."""

import os
import re
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import click

from mcptrust.cli.output import emit, tell

audit_log = click.option(
    "--audit-log",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The proxy's log.  [default: mcptrust/audit.db in your state folder]",
)

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _since(context: click.Context, parameter: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if age := re.fullmatch(r"(\d+) ?([smhdw])", text.strip().lower()):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: int(age[1])})
        moment = datetime.fromisoformat(text.strip())
    except (ValueError, OverflowError):
        raise click.BadParameter("write an age such as 30m, 12h or 7d, or a UTC date such as 2026-12-24.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@click.command("audit", short_help="Show what the proxy saw and decided.")
@audit_log
@click.option("--verdict", multiple=True, type=click.Choice(["allow", "warn", "block"], False), help="Only these.")
@click.option("--kind", multiple=True, type=click.Choice(["call", "change", "message", "server"], False))
@click.option("--server", metavar="GLOB", help="Only this server (name or id).")
@click.option("--tool", metavar="GLOB", help="Only this tool, prompt or resource.")
@click.option("--since", metavar="AGE|DATE", callback=_since, help="Such as 12h, 7d or 2026-12-24.")
@click.option(
    "--limit", type=click.IntRange(0, 10**9), default=100, metavar="N", help="The latest N events; 0 for all."
)
@click.option("--format", type=click.Choice(["terminal", "json"], False), default="terminal", show_default=True)
@click.option("--html", is_flag=True, help="Write the dashboard.  [default file: audit.html beside the log]")
@click.option("--open", is_flag=True, help="Write the dashboard, and show it in your browser.")
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
def command(output: Path | None, limit: int, **given: Any) -> None:
    """List the calls, verdicts and tool changes that `mcptrust proxy` recorded, oldest first."""
    from mcptrust.proxy.audit import formats
    from mcptrust.proxy.audit.database import default_path
    from mcptrust.proxy.audit.reader import Filter, read_log

    path = given["audit_log"] or default_path()
    if output and output.resolve() == path.resolve():
        raise click.UsageError("--output names the audit log itself.")
    if (given["html"] or given["open"]) and given["format"] == "json":
        raise click.UsageError("Give either --html or --format json.")
    # What is written holds the calls' arguments, so it is as private as the log.
    click.get_current_context().call_on_close(partial(os.umask, os.umask(0o077)))
    wanted = Filter(given["verdict"], given["kind"], given["server"], given["tool"], given["since"])
    with read_log(path, wanted) as log:
        if given["html"] or given["open"]:
            from mcptrust.proxy.audit import dashboard

            output = output or path.with_name("audit.html")
            emit(dashboard.render(log, limit), output)
            if str(output) != "-":
                tell(f"Wrote {output}")
        elif given["format"] == "json":
            emit(formats.as_json(log.events(limit)), output)
        else:
            events, count = log.events(limit), log.count()
            emit("".join(f"{line}\n" for line in formats.as_lines(events)), output)
            if not count:
                tell("No events match.")
            elif len(events) < count:
                tell(f"These are the latest {len(events):,} of {count:,} events; --limit 0 shows all.")
    if given["open"] and output and output.is_file():
        import webbrowser

        webbrowser.open(output.resolve().as_uri())
