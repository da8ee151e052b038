"""The command that the comment offers for pinning. It holds only the workflow's own settings, and no scanned text."""

import shlex

from mcptrust.collect.request import Request
from mcptrust.github.event import Event
from mcptrust.model.levels import Coverage
from mcptrust.model.report import Report
from mcptrust.reports.common import reasons

NEED_TOOLS = frozenset({"listingRemoved", "requireTools"})
_LISTED = (Coverage.STALE, Coverage.LOCK, Coverage.LIVE)


def pin_command(report: Report, request: Request, event: Event) -> str | None:
    """None if pinning would clear no violation, or the action is a local one that nobody can install from."""
    violations = [one for one in reasons(report) if one.needs_pin]
    if not (violations and event.action_source):
        return None
    listed = {server.id for server in report.servers if server.coverage in _LISTED}
    words = ["uvx", "--from", f"git+{event.action_source}", "mcptrust", "pin"]
    if any(one.policy in NEED_TOOLS or one.subject in listed for one in violations):
        words += ["--run", *(f"--env={name}" for name in request.access.env)]
    words += ["--online"] * request.access.online
    words += [f"--{name}={value}" for name in ("policy", "lockfile") if (value := getattr(request, name))]
    return shlex.join(words + [f"./{path}" for path in request.paths if "" not in request.paths])
