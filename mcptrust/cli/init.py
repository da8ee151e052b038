"""`mcptrust init`."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from mcptrust.cli.output import emit

if TYPE_CHECKING:
    from mcptrust.model.report import Report


@click.command("init", short_help="Set this repository up.")
@click.option(
    "--baseline", is_flag=True, help="Give today's findings waivers that expire, so that the gate starts green."
)
def command(baseline: bool) -> None:
    """Write a commented policy, the GitHub workflow and the lock. No file is overwritten, and no server starts."""
    from mcptrust import init
    from mcptrust.collect.request import Request, read_arguments
    from mcptrust.inputs.files import WorkTree
    from mcptrust.lock.store import LOCK_FILE
    from mcptrust.pin import pin
    from mcptrust.policy.load import policies_in_usual_places
    from mcptrust.policy.waivers import IGNORE_FILE
    from mcptrust.reports.common import verdict
    from mcptrust.reports.console import Console
    from mcptrust.scan import scan

    request = Request(read_arguments(()).root)
    root = request.root
    written = {LOCK_FILE: not os.path.lexists(root / LOCK_FILE)}
    if written[LOCK_FILE]:
        pin(request)
    report = scan(request)
    policy = next(iter(policies_in_usual_places(WorkTree(root))), init.POLICY)
    written[policy] = init.create(root, policy, init.policy_text())
    workflow = init.workflow_text(root)
    written[init.WORKFLOW] = init.create(root, init.WORKFLOW, workflow)

    steps, to_paste = [], ""
    if waivers := init.baseline(report) if baseline else []:
        written[IGNORE_FILE] = init.create(root, IGNORE_FILE, init.waivers_text(waivers))
        if written[IGNORE_FILE]:
            report = scan(request)
            steps.append(
                f"Read {IGNORE_FILE}: each waiver is a real finding, which fails again after {waivers[0].expires}."
            )
        else:
            to_paste = "\n" + init.waivers_text(waivers)
            steps.append(f"Add the waivers below to your {IGNORE_FILE}.")
    steps += _next_steps(report, baseline)
    if written[init.WORKFLOW] and init.UNKNOWN_ACTION in workflow:
        steps.append(f"In {init.WORKFLOW}, replace OWNER with the account that hosts your copy of mcptrust.")
    steps.append("Commit these files, and make the `mcptrust` check a required one.")

    console = Console()
    console.table([[("wrote" if is_new else "kept", ""), (name, "")] for name, is_new in written.items()])
    console.heading(f"mcptrust: {verdict(report)}")
    console.heading("Next:")
    for number, step in enumerate(steps, 1):
        console.wrapped(f"  {number}. ", step)
    emit(str(console) + to_paste)


def _next_steps(report: "Report", baseline: bool) -> Iterator[str]:
    rules = {finding.rule for finding in report.findings}
    if not report.passed:
        hint = "" if baseline else " To start green and fix them later, run `mcptrust init --baseline`."
        yield f"Run `mcptrust scan` to see what fails.{hint}"
    if rules & {"MTC-SUP-013", "MTC-NET-001", "MTC-CFG-001"}:
        yield "Run `mcptrust fix --online --write` to pin versions and take secrets out of the configs."
    if "MTC-META-001" in rules:
        yield "Run `mcptrust pin --run` to put each server's tools in the lock. This starts the servers."
