"""`mcptrust proxy`."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from mcptrust.cli import options
from mcptrust.cli.audit import audit_log
from mcptrust.cli.output import tell


@click.command("proxy", short_help="Enforce the lock and the policy while an agent runs.")
@click.option("--config", type=click.Path(True, dir_okay=False), help="Stand in front of this config's servers.")
@click.option("--server", metavar="NAME", help="Only this server of the config, or the COMMAND's name in the lock.")
@click.option("--root", type=click.Path(True, file_okay=False), help="Where the lock and the policy are.")
@options.policy
@click.option("--ignore-file", metavar="FILE", help="The waivers.  [default: .mtcignore in the root]")
@options.lockfile
@audit_log
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86_400, min_open=True),
    default=300.0,
    show_default=True,
    metavar="SECONDS",
    help="How long a call may go without an answer or progress.",
)
@click.option("--monitor", is_flag=True, help="Record verdicts, but hide and block nothing.")
@click.option("--explain", is_flag=True, help="Ask the Anthropic API for a sentence on each WARN and BLOCK.")
@click.argument("argv", nargs=-1, metavar="[-- COMMAND...]")
def command(config: str | None, server: str | None, root: str | None, argv: tuple[str, ...], **given: Any) -> None:
    """Be a stdio MCP server in front of other servers, and hold them to mcptrust.lock and the policy.

    \b
      mcptrust proxy --config FILE [--server NAME]
      mcptrust proxy --server NAME -- COMMAND...

    New, changed and poisoned tools are hidden. Each call is allowed, warned of or blocked before its server sees it.
    `mcptrust audit` shows what happened.
    """
    from dataclasses import replace

    from mcptrust.collect.request import within
    from mcptrust.proxy.audit.database import default_path
    from mcptrust.proxy.explain import API_KEY
    from mcptrust.proxy.plan import make_plan
    from mcptrust.proxy.run import Options, serve

    if bool(config) == bool(argv) or (argv and not (server and argv[0])):
        raise click.UsageError("Give either --config FILE, or --server NAME -- COMMAND...")
    request = options.request_from(
        {**given, "targets": [root or config or "."], "servers": (server,) if server else ()}
    )
    if config and root:
        path = within(request.root, Path(config).resolve())
        if path is None:
            raise click.UsageError("--config must lie under --root.")
        request = replace(request, paths=(path,))
    plan = make_plan(request, argv, monitor=given["monitor"], withheld=[API_KEY] if given["explain"] else [])
    log = given["audit_log"] or default_path()
    serve(plan, Options(log, given["timeout"], given["explain"], _say))


def _say(line: str) -> None:
    # A client may have closed our stderr, and that must not fail a call.
    with suppress(OSError):
        tell(f"mcptrust: {line}")
