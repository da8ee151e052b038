"""`mcptrust scan`."""

from typing import Any

import click

from mcptrust.cli import options
from mcptrust.cli.output import finish


@click.command("scan", short_help="Check servers and agent files against the policy and the lock.")
@options.targets
@click.option("--installed", is_flag=True, help="Scan your own clients' configs.")
@options.output
@options.gate
@options.lockfile
@click.option("--org-policy", metavar="FILE", help="A second policy, which the repository cannot lower.")
@click.option("--base", metavar="REF", help="Judge the working tree as a change to this commit, by its rules.")
@click.option("--scope", type=click.Choice(["new", "all"], False), default="new", help="With --base, what fails.")
@click.option("--include-builtins", is_flag=True, help="Count the client's own tools in flows.")
@options.access
def command(**given: Any) -> None:
    """Check MCP servers, hooks, settings, skills, plugins and instructions against the policy and the lock.

    A TARGET is a folder (by default this one), a file, a URL, or a package (npm:NAME[@V], pypi:NAME[@V], @scope/name).
    A folder or file is only read: nothing starts and no socket opens without --run or --online.
    """
    from mcptrust.scan import scan

    finish(scan(options.request_from(given)), given["format"], given["output"], given["quiet"], given["details"])
