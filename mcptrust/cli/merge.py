"""`mcptrust merge`."""

import sys
from pathlib import Path

import click

from mcptrust.cli import options
from mcptrust.cli.output import emit, finish, tell, wants_colour
from mcptrust.reports import FORMATS


@click.command("merge", short_help="Join JSON reports into one inventory.")
@click.argument("paths", nargs=-1, required=True, type=click.Path(readable=False, path_type=Path), metavar="REPORT...")
@options.output_in(*FORMATS, "cyclonedx")
def command(paths: tuple[Path, ...], format: str, output: Path | None, quiet: bool, details: bool) -> None:
    """Join the JSON reports of many scans: what needs action, and which servers and versions run where.

    Each REPORT is named by its path, less `.json`. One that is missing or broken is shown as such. The exit status is 1
    if any is, or if any scan failed.
    """
    from mcptrust.merge.formats import render
    from mcptrust.merge.reports import merge
    from mcptrust.reports.common import verdict

    report = merge(paths)
    if quiet and format == "terminal":
        finish(report, format, output, quiet=True)
    emit(render(report, format, colour=output is None and wants_colour(), details=details), output)
    if output and not quiet:
        tell(f"mcptrust: {verdict(report)}")
    sys.exit(0 if report.passed else 1)
