"""`mcptrust fix`."""

import sys
from typing import Any

import click

from mcptrust.cli import options
from mcptrust.cli.output import emit, tell


@click.command("fix", short_help="Pin and raise versions, and take secrets out of configs.")
@click.argument("targets", nargs=-1, metavar="[PATH]...")
@click.option("--write", is_flag=True, help="Change the files, and update their entries in the lock.")
@click.option("--online", is_flag=True, help="Ask the registries and OSV, and pin floating versions.")
@options.server
@options.policy
def command(**given: Any) -> None:
    """Raise vulnerable versions, replace literal secrets with variables and, with --online, pin floating versions.

    Prints a diff that shows no secret. Exits with 1 if something is left to fix by hand.
    """
    from mcptrust.fix.configs import plan_fixes
    from mcptrust.fix.write import write
    from mcptrust.text.escape import log_line, plural

    request = options.request_from(given)
    plan = plan_fixes(request)
    lines = (line for rewrite in plan.rewrites for line in rewrite.diff)
    emit("".join("\t".join(map(log_line, line.split("\t"))) + "\n" for line in lines))
    written = write(request, plan.rewrites if given["write"] else ())
    for label, texts in (
        ("fixed" if given["write"] else "to fix", plan.fixed),
        ("pinned", written.pinned),
        ("by hand", plan.left),
        ("note", plan.notes),
    ):
        for text in texts:
            tell(f"{label}: {text}")
    files = plural(len(plan.rewrites), "file")
    if not plan.rewrites:
        tell("Nothing can be fixed automatically." if plan.left else "Nothing to fix.")
    elif given["write"]:
        tell(f"Changed {files}{' and the lock' * bool(written.pinned)}. Review the change, and commit it.")
        if written.stale:
            tell(f"Run `mcptrust pin --run` to list the tools of {', '.join(written.stale)} again.")
        if written.unapproved:
            tell(f"Not pinned, since they differ from the lock in other ways: {', '.join(written.unapproved)}.")
    else:
        tell(f"Add --write to change {files}.")
    sys.exit(1 if plan.left else 0)
