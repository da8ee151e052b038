"""`mcptrust init`."""

import os
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import click

from mcptrust.cli.output import emit

if TYPE_CHECKING:
    from mcptrust.model.report import Report

_REPOSITORY = r"\w[\w.-]*/[\w.-]+"
_REF = r"@[\w./+-]+"
_OWNER = r"(?:@?\w[\w-]*(?:/[\w.-]+)?|[\w.+-]+@[\w.-]+)"


def _written_as(pattern: str, example: str) -> Callable[[click.Context, click.Parameter, str | None], str | None]:
    def check(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
        if given is not None and not re.fullmatch(pattern, given, re.ASCII):
            raise click.BadParameter(f"write it like {example}")
        return given

    return check


@click.command("init", short_help="Set this repository up.")
@click.option(
    "--action",
    metavar="OWNER/REPO@REF",
    callback=_written_as(rf"{_REPOSITORY}(?:/[\w./-]+)?{_REF}", "acme/mcptrust@v1"),
    help="Your copy of the action.  [default: the git URL that mcptrust was installed from]",
)
@click.option(
    "--org-policy",
    metavar="OWNER/REPO/PATH@REF",
    callback=_written_as(rf"{_REPOSITORY}/[\w./-]+{_REF}", "acme/security/mcp.yml@main"),
    help="Have the workflow apply the organisation's policy too.",
)
@click.option("--advisory", is_flag=True, help="Start with a policy that reports findings, and fails on none.")
@click.option(
    "--owners",
    metavar="TEAM",
    callback=_written_as(rf"{_OWNER}(?:[ ,]+{_OWNER})*", "@acme/security"),
    help="Make this team the code owner of the gate's files, and require approval of changes.",
)
@click.option(
    "--baseline", is_flag=True, help="Give today's findings waivers that expire, so that the gate starts green."
)
def command(action: str | None, org_policy: str | None, advisory: bool, owners: str | None, baseline: bool) -> None:
    """Write a commented policy, the GitHub workflow and the lock. No file is overwritten, and no server starts."""
    from mcptrust import init
    from mcptrust.collect.request import Request, read_arguments
    from mcptrust.inputs.files import WorkTree
    from mcptrust.lock.store import LOCK_FILE
    from mcptrust.pin import pin
    from mcptrust.policy.load import policies_in_usual_places
    from mcptrust.policy.waivers import IGNORE_FILE
    from mcptrust.scan import scan

    request = Request(read_arguments(()).root)
    root, teams = request.root, [name if "@" in name else f"@{name}" for name in re.findall("[^ ,]+", owners or "")]
    written = {LOCK_FILE: not os.path.lexists(root / LOCK_FILE)}
    if written[LOCK_FILE]:
        pin(request)
    policy = next(iter(policies_in_usual_places(WorkTree(root))), init.POLICY)
    written[policy] = init.create(root, policy, init.policy_text(advisory=advisory, approvals=bool(teams)))
    report = scan(request)
    workflow = init.workflow_text(root, action, org_policy)
    written[init.WORKFLOW] = init.create(root, init.WORKFLOW, workflow)
    if teams:
        written.update([init.add_owners(root, teams)])

    steps, to_paste = [], ""
    if waivers := init.baseline(report, " ".join(teams) or None) if baseline else []:
        written[IGNORE_FILE] = init.create(root, IGNORE_FILE, init.waivers_text(waivers))
        if written[IGNORE_FILE]:
            report, first = scan(request), min(str(waiver.expires) for waiver in waivers)
            steps.append(f"Read {IGNORE_FILE}: each waiver is a real finding. The first fails again after {first}.")
        else:
            to_paste = "\n" + init.waivers_text(waivers)
            steps.append(f"Add the waivers below to your {IGNORE_FILE}.")
    steps += _next_steps(report, baseline)
    wanted = {
        policy: ["extends: advisory"] * advisory + [init.APPROVALS] * bool(teams),
        init.WORKFLOW: [f"uses: {action}"] * bool(action) + [f"org-policy: {org_policy}"] * bool(org_policy),
    }
    for name, lines in wanted.items():
        if lines and not written[name]:
            steps.append(f"{name} was kept as it is. Make sure that it has `{'` and `'.join(lines)}`.")
    if written[init.WORKFLOW] and init.UNKNOWN_ACTION in workflow:
        steps.append(f"In {init.WORKFLOW}, replace OWNER with the account that hosts your copy of mcptrust.")
    review = " Require code owners' review too." * bool(teams)
    steps.append(f"Commit these files, and make the `mcptrust` check a required one.{review}")
    emit(_summary(written, report, steps) + to_paste)


def _summary(written: dict[str, bool], report: "Report", steps: list[str]) -> str:
    from mcptrust.reports.common import verdict
    from mcptrust.reports.console import Console

    console = Console()
    console.table([[("wrote" if is_new else "kept", ""), (name, "")] for name, is_new in written.items()])
    console.heading(f"mcptrust: {verdict(report)}")
    console.heading("Next:")
    for number, step in enumerate(steps, 1):
        console.wrapped(f"  {number}. ", step)
    return str(console)


def _next_steps(report: "Report", baseline: bool) -> Iterator[str]:
    from mcptrust.fix.configs import FIXABLE
    from mcptrust.model.levels import Gap
    from mcptrust.reports.common import needs_rotation

    if secrets := [str(finding.location) for finding in report.findings if needs_rotation(finding)]:
        yield f"Rotate the secrets at {', '.join(secrets)}. Reports name them until they are gone."
    if not report.passed:
        hint = "" if baseline else " To start green and fix them later, run `mcptrust init --baseline`."
        yield f"Run `mcptrust scan` to see what fails.{hint}"
    if any(finding.server and finding.rule == rule.id for finding in report.findings for rule in FIXABLE):
        yield "Run `mcptrust fix --online --write` to pin versions and take secrets out of the configs."
    if any(finding.gap is Gap.TOOLS_NOT_LISTED for finding in report.findings):
        yield "Run `mcptrust pin --run` to put each server's tools in the lock. This starts the servers."
