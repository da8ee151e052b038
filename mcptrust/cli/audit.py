"""`mcptrust audit`."""

import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcptrust.cli.output import emit, tell
from mcptrust.model.errors import McptrustError
from mcptrust.text.escape import log_line, plural

if TYPE_CHECKING:
    from mcptrust.proxy.audit.reader import LogReader

audit_log = click.option(
    "--audit-log",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The proxy's log.  [default: mcptrust/audit.db in your state folder]",
)

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_LIST_LIMIT, _PAGE_LIMIT = 100, 1000
_FILTERS = ("verdict", "kind", "server", "tool", "project", "mode", "since", "until")


def _age(text: str) -> timedelta | None:
    age = re.fullmatch(r"(\d{1,7}) ?([smhdw])", text.strip().lower())
    return timedelta(**{_UNITS[age[2]]: int(age[1])}) if age else None


def _moment(context: click.Context, parameter: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if (age := _age(text)) is not None:
            return datetime.now(UTC) - age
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
@click.option("--project", metavar="GLOB", help="Only this project (its folder's name or path).")
@click.option("--mode", type=click.Choice(["enforce", "monitor"], False), help="Only from proxies in this mode.")
@click.option("--since", metavar="AGE|DATE", callback=_moment, help="Such as 12h, 7d or 2026-12-24.")
@click.option("--until", metavar="AGE|DATE", callback=_moment, help="Only events before this.")
@click.option(
    "--limit",
    type=click.IntRange(0, 10**9),
    metavar="N",
    help=f"The latest N events; 0 for all.  [default: {_LIST_LIMIT}; {_PAGE_LIMIT} and every block on the page]",
)
@click.option("--format", type=click.Choice(["terminal", "json"], False), default="terminal", show_default=True)
@click.option("--html", is_flag=True, help="Write the HTML page.  [default file: audit.html beside the log]")
@click.option("--open", is_flag=True, help="Write the HTML page, and show it in your browser.")
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
@click.option("--retain", metavar="AGE|forever", help="Delete older events, now and from now on. Lists nothing.")
def command(output: Path | None, limit: int | None, retain: str | None, **given: Any) -> None:
    """List the calls, verdicts and tool changes that `mcptrust proxy` recorded, oldest first."""
    from mcptrust.proxy.audit import formats
    from mcptrust.proxy.audit.database import default_path
    from mcptrust.proxy.audit.reader import Filter, read_log

    path, as_page = given["audit_log"] or default_path(), given["html"] or given["open"]
    wanted = Filter(**{name: given[name] for name in _FILTERS})
    if retain is not None:
        if wanted.given() or as_page or output:
            raise click.UsageError("--retain applies to the whole log, so it takes no filter and writes no output.")
        _retain(path, retain)
        return
    if output and output.resolve() == path.resolve():
        raise click.UsageError("--output names the audit log itself.")
    if as_page and given["format"] == "json":
        raise click.UsageError("Give either --html or --format json.")
    limit = (_PAGE_LIMIT if as_page else _LIST_LIMIT) if limit is None else limit
    # What is written holds the calls' arguments, so it is as private as the log.
    click.get_current_context().call_on_close(partial(os.umask, os.umask(0o077)))
    with read_log(path, wanted) as log:
        if as_page:
            _write_page(log, limit, output or path.with_name("audit.html"), given["open"])
        elif given["format"] == "json":
            emit(formats.as_json(log, limit), output)
        elif output and str(output) != "-":
            # A file is read without the terminal that it was made in.
            notices = (f"# {log_line(notice)}\n" for notice in _notices(log, limit))
            emit(chain(formats.as_lines(log, limit), notices), output)
        else:
            emit(formats.as_lines(log, limit))
            for notice in _notices(log, limit):
                tell(notice)
    if damage := formats.damage(log):
        raise McptrustError(f"{damage}; the other records were read", str(path))


def _notices(log: "LogReader", limit: int) -> Iterator[str]:
    from mcptrust.proxy.audit import formats

    yield from formats.notices(log)
    if not (count := log.counts().total()):
        yield "No events match."
    elif 0 < limit < count:
        yield f"These are the latest {limit:,} of {count:,} events; --limit 0 shows all."


def _write_page(log: "LogReader", limit: int, output: Path, show: bool) -> None:
    import webbrowser

    from mcptrust.proxy.audit import dashboard

    emit(dashboard.render(log, limit), output)
    if str(output) != "-":
        tell(f"Wrote {output}")
        if show:
            webbrowser.open(output.resolve().as_uri())


def _retain(path: Path, text: str) -> None:
    from mcptrust.proxy.audit import formats, retention

    period = _age(text)
    if text.strip().lower() != "forever" and (period is None or period < timedelta(hours=1)):
        raise click.BadParameter("write an age of at least 1h, such as 90d, or `forever`.", param_hint="--retain")
    deleted = retention.set_period(path, period)
    kept = f"for {formats.duration(period)}; {plural(deleted, 'older event')} deleted" if period else "for ever"
    tell(f"{path} keeps events {kept}.")
