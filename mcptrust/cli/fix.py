"""`mcptrust fix`."""

import sys
from typing import Any

import click

from mcptrust.cli import options
from mcptrust.cli.output import emit, tell


@click.command("fix", short_help="Pin and raise versions, and take secrets out of configs.")
@click.argument("targets", nargs=-1, metavar="[PATH]...")
@click.option("--write", is_flag=True, help="Change the files, and not only show the diff.")
@click.option("--online", is_flag=True, help="Ask the registries and OSV, and pin floating versions.")
@options.server
@options.policy
def command(**given: Any) -> None:
    """Raise vulnerable versions, replace literal secrets with variables and, with --online, pin floating versions.

    Prints a diff that shows no secret. Exits with 1 if something is left to fix by hand.
    """
    from mcptrust.fix.configs import plan_fixes
    from mcptrust.text.escape import log_line, plural

    plan = plan_fixes(options.request_from(given))
    lines = (line for rewrite in plan.rewrites for line in rewrite.diff)
    emit("".join("\t".join(map(log_line, line.split("\t"))) + "\n" for line in lines))
    for rewrite in plan.rewrites if given["write"] else ():
        rewrite.write()
    for label, texts in (
        ("fixed" if given["write"] else "to fix", plan.fixed),
        ("by hand", plan.left),
        ("note", plan.notes),
    ):
        for text in texts:
            tell(f"{label}: {text}")
    files = plural(len(plan.rewrites), "file")
    if not plan.rewrites:
        tell("Nothing can be fixed automatically." if plan.left else "Nothing to fix.")
    elif given["write"]:
        tell(f"Changed {files}. Review the change; if there is a lock, run `mcptrust pin --run` next.")
    else:
        tell(f"Add --write to change {files}.")
    sys.exit(1 if plan.left else 0)
