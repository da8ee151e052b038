"""`mcptrust probe`."""

from dataclasses import replace
from typing import Any

import click

from mcptrust.cli import options
from mcptrust.cli.output import emit, finish
from mcptrust.text.escape import log_line


@click.command("probe", short_help="Check a running server's authentication, transport and robustness.")
@click.argument("url", metavar="[TARGET]", required=False)
@click.option("--command", metavar="TEXT", help="Start this stdio server, in place of a URL.")
@click.option("--no-follow-as", is_flag=True, help="Fetch no OAuth metadata from another origin.")
@click.option("--active", is_flag=True, help="Also call tools with harmless canaries. For the server's owner only.")
@click.option("--dry-run", is_flag=True, help="With --active, print the calls and make none.")
@click.option(
    "--tool", "tools", multiple=True, metavar="NAME", help="With --active, call it though it looks destructive."
)
@options.output
@options.gate
@options.connection
def command(url: str | None, **given: Any) -> None:
    """Check the authentication, transport and robustness of your own server.

    TARGET is its URL. The passive checks call no tool, and send at most 5 requests a second. The server's listing goes
    through the ordinary scan.
    """
    from mcptrust.collect.rules import load_rules
    from mcptrust.inputs.files import WorkTree
    from mcptrust.probe import run
    from mcptrust.scan import scan

    if bool(url) == bool(given["command"]) or (url and not url.lower().startswith(("http://", "https://"))):
        raise click.UsageError("Give either an http or https URL, or --command for a stdio server.")
    if (given["dry_run"] or given["tools"]) and not given["active"]:
        raise click.UsageError("--dry-run and --tool need --active.")
    request = options.request_from({**given, "targets": [url] if url else []})
    if not request.typed:
        raise click.UsageError("That URL is also the name of a file here; run the probe from another folder.")
    target, access = request.typed[0], replace(request.access, root=request.root)
    policy = load_rules(WorkTree(request.root), request).policy
    scope = run.Scope(not given["no_follow_as"], given["active"], given["tools"])
    if given["dry_run"]:
        emit("".join(f"{log_line(line)}\n" for line in run.dry_run(target, policy, access, scope)), given["output"])
        return
    report = scan(replace(request, typed=(), probed=((target, run.probe(target, policy, access, scope)),)))
    finish(report, given["format"], given["output"], given["quiet"], given["details"])
