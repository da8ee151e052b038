"""The options that several commands share, and the request that they make."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from mcptrust.cli.output import tell
from mcptrust.model.levels import Grade
from mcptrust.model.options import Access
from mcptrust.reports import FORMATS

if TYPE_CHECKING:
    from mcptrust.collect.request import Request

F = TypeVar("F", bound=Callable[..., Any])


def _group(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _format_alias(flag: str, format: str) -> Callable[[Any], Any]:
    """MCP Trust Checker's spelling of `--format`."""

    def choose(context: click.Context, _: click.Parameter, given: bool) -> None:
        if given and context.default_map:
            raise click.UsageError("Give one of --json, --sarif, --md and --badge.")
        if given:
            context.default_map = {"format": format}

    return click.option(flag, is_flag=True, is_eager=True, expose_value=False, hidden=True, callback=choose)


def _log_to_stderr(context: click.Context, option: click.Parameter, is_on: bool) -> None:
    if not is_on:
        return
    import logging

    class Escaping(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            tell(record.getMessage())

    log, handler = logging.getLogger("mcptrust"), Escaping()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    context.call_on_close(lambda: log.removeHandler(handler))


verbose = click.option(
    "--verbose",
    "-v",
    is_flag=True,
    expose_value=False,
    callback=_log_to_stderr,
    help="Say on stderr what was read, what was skipped, and why.",
)


def output_in(*formats: str) -> Callable[[F], F]:
    return _group(
        click.option("--format", type=click.Choice(formats, False), default="terminal", show_default=True),
        _format_alias("--json", "json"),
        _format_alias("--sarif", "sarif"),
        _format_alias("--md", "markdown"),
        _format_alias("--badge", "badge"),
        click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="Write the report here."),
        click.option("--quiet", "-q", is_flag=True, help="Print the verdict alone."),
        click.option("--details", is_flag=True, help="Show every finding and file in full."),
    )


targets = _group(
    click.argument("targets", nargs=-1, metavar="[TARGET]..."),
    click.option("--command", metavar="TEXT", help="Start this stdio server and list its tools."),
    verbose,
)
server = click.option("--server", "servers", multiple=True, metavar="NAME", help="Only this server (name or id).")
policy = click.option("--policy", metavar="FILE|PRESET", help="A policy file, or default, strict or advisory.")
lockfile = click.option("--lockfile", metavar="FILE", help="The lock.  [default: mcptrust.lock in the root]")
gate = _group(
    policy,
    click.option("--ignore-file", metavar="FILE", help="The waivers.  [default: .mtcignore in the root]"),
    click.option(
        "--min-grade",
        type=click.Choice(list("ABCDF"), False),
        metavar="A|B|C|D|F",
        help="The lowest grade that passes.",
    ),
    click.option("--fail-under", type=click.IntRange(0, 100), metavar="SCORE", help="The lowest score that passes."),
)
output = output_in(*FORMATS)
connection = _group(
    click.option("--env", multiple=True, metavar="NAME", help="Let servers have this variable of yours."),
    click.option("--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="Send this to a URL target."),
    click.option("--login", is_flag=True, help="Sign in with OAuth where a server asks for it."),
    click.option("--client-id", metavar="ID", help="With --login, use this client instead of registering one."),
    click.option("--allow-any-command", is_flag=True, help="Start programs that are not on the allowlist."),
    click.option("--allow-private", is_flag=True, help="Let configs and servers name private addresses."),
    click.option(
        "--timeout",
        type=click.FloatRange(0, 86_400, min_open=True),
        default=Access().timeout,
        show_default=True,
        metavar="SECONDS",
        help="The time for one server.",
    ),
)
access = _group(
    click.option("--run", is_flag=True, help="Start or call each server and list its tools. This runs their code."),
    click.option("--online", is_flag=True, help="Check packages with their registries and OSV."),
    connection,
)


def access_from(options: dict[str, Any]) -> Access:
    """From the values of `access` or `connection`."""
    headers = {}
    for header in options.get("headers", ()):
        name, colon, value = header.partition(":")
        if not colon or not name.strip() or not header.isprintable():
            raise click.UsageError("--header takes 'NAME: VALUE'.")
        headers[name.strip()] = value.strip()
    if any("=" in name for name in options.get("env", ())):
        raise click.UsageError("--env takes a variable's name alone; its value comes from your environment.")
    plain = ("run", "online", "env", "login", "client_id", "allow_any_command", "allow_private", "timeout")
    shows_progress = sys.stderr.isatty() and not options.get("quiet")
    given = {name: options[name] for name in plain if name in options}
    return Access(**given, headers=headers, progress=tell if shows_progress else None)


def request_from(options: dict[str, Any]) -> "Request":
    """From the values of whichever groups a command has."""
    from mcptrust.collect.organisation import load_organisation
    from mcptrust.collect.request import Request, read_arguments
    from mcptrust.inputs.files import WorkTree
    from mcptrust.policy.load import PRESETS

    def file(name: str) -> str | None:
        """Files on the command line are relative to the working directory."""
        given: str | None = options.get(name)
        is_preset = name.endswith("policy") and given and given.lower() in PRESETS
        return given if is_preset or not given else str(Path(given).absolute())

    found = read_arguments(options.get("targets", ()), options.get("command"))
    if options.get("headers") and not any(s.launch and s.launch.url and not s.launch.command for s in found.typed):
        raise click.UsageError(
            "--header is for a URL target. Give a config's server its headers in the policy's `live` block."
        )
    base = None
    if options.get("base") is not None:
        from mcptrust.inputs.git import commit_tree

        base = commit_tree(found.root, options["base"])
    return Request(
        root=found.root,
        paths=found.paths,
        typed=found.typed,
        installed=options.get("installed", False),
        servers=options.get("servers", ()),
        policy=file("policy"),
        ignore_file=file("ignore_file"),
        lockfile=file("lockfile"),
        min_grade=options.get("min_grade") and Grade(options["min_grade"]),
        fail_under=options.get("fail_under"),
        include_builtins=options.get("include_builtins") or None,
        organisation=load_organisation(WorkTree(found.root), name) if (name := file("org_policy")) else None,
        base=base,
        scope_all=options.get("scope") == "all",
        access=access_from(options),
    )
