"""The command line: one module a command, each loaded only when it runs."""

import gc
import os
import sys
from importlib import import_module

import click

from mcptrust.cli.streams import prepare_streams
from mcptrust.model.errors import McptrustError
from mcptrust.version import VERSION

COMMANDS = ("scan", "pin", "diff", "init", "fix", "merge", "rules", "explain", "probe", "proxy", "audit")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            # click's own status for this is 1, which would read as a verdict.
            sys.exit(130)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(VERSION, prog_name="mcptrust", message="%(prog)s %(version)s")
@click.pass_context
def cli(context: click.Context) -> None:
    """The pull-request gate for a repository's MCP servers, and the other files that its agents run or obey.

    With no command, scans this folder and your own clients' configs.

    Exit status: 0 passed, 1 the gate failed, 2 the job could not be done.
    """
    if context.invoked_subcommand is None:
        context.invoke(import_module(f"{__name__}.scan").command, installed=True)


def main() -> None:
    # A scan builds large trees and frees almost nothing, so at the default pace the collector only walks them again.
    gc.set_threshold(200_000, 20, 20)
    prepare_streams()
    try:
        _run()
    except McptrustError as error:
        _stop(str(error))
    except Exception as error:
        if os.environ.get("MCPTRUST_DEBUG"):
            raise
        # Python's own status for a crash is 1, which would read as a verdict. The error's text could hold a secret.
        _stop(f"internal fault ({type(error).__name__}); MCPTRUST_DEBUG=1 shows where. Please report it.")


def _run() -> None:
    try:
        # On Windows, click would expand `%NAME%`, `~` and globs in the arguments that the proxy passes to a server.
        cli.main(prog_name="mcptrust", windows_expand_args=False)
    except OSError:
        from mcptrust.cli.output import emit

        # click writes its help itself. If stdout is what failed, this says so.
        emit("")
        raise


def _stop(cause: str) -> None:
    from mcptrust.cli.output import tell

    tell(f"error: {cause}")
    sys.exit(2)
