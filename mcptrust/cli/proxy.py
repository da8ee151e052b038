"""`mcptrust proxy`."""

from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcptrust.cli import options
from mcptrust.cli.audit import audit_log
from mcptrust.cli.output import tell
from mcptrust.model.errors import McptrustError
from mcptrust.text.secrets import redact

if TYPE_CHECKING:
    from mcptrust.proxy.plan import Plan


@click.command("proxy", short_help="Enforce the lock and the policy while an agent runs.")
@click.option("--config", type=click.Path(True, dir_okay=False), help="Serve this config's servers.")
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
    """Run as a stdio MCP server in front of other servers, and enforce mcptrust.lock and the policy on them.

    \b
      mcptrust proxy --config FILE [--server NAME]
      mcptrust proxy --server NAME -- COMMAND...

    New, changed and poisoned tools are hidden. Each call is checked before its server sees it.
    `mcptrust audit` shows what happened.
    """
    from mcptrust.proxy.audit.database import default_path
    from mcptrust.proxy.audit.writer import AuditLog
    from mcptrust.proxy.run import Options, refuse_handshake, serve

    if bool(config) == bool(argv) or (argv and not (server and argv[0])):
        raise click.UsageError("Give either --config FILE, or --server NAME -- COMMAND...")
    try:
        plan = _plan(config, server, root, argv, given)
        log = AuditLog(given["audit_log"] or default_path(), str(plan.root), plan.enforcing, _warn)
    except McptrustError as error:
        refuse_handshake(redact(str(error)))
        raise
    with closing(log):
        serve(plan, log, Options(given["timeout"], given["explain"], _warn))


def _plan(config: str | None, server: str | None, root: str | None, argv: tuple[str, ...], given: Any) -> "Plan":
    from mcptrust.collect.request import within
    from mcptrust.proxy.explain import API_KEY
    from mcptrust.proxy.plan import make_plan

    request = options.request_from(
        {**given, "targets": [root or config or "."], "servers": (server,) if server else ()}
    )
    if config and root:
        path = within(request.root, Path(config).resolve())
        if path is None:
            raise click.UsageError("--config must lie under --root.")
        request = replace(request, paths=(path,))
    return make_plan(request, argv, monitor=given["monitor"], withheld=[API_KEY] if given["explain"] else [])


def _warn(line: str) -> None:
    # A client may have closed our stderr, and that must not fail a call.
    with suppress(OSError):
        tell(f"mcptrust: {line}")
