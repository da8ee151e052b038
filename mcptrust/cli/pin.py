"""`mcptrust pin`."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from mcptrust.cli import options
from mcptrust.cli.output import emit, tell

if TYPE_CHECKING:
    from mcptrust.pin import Pinned


@click.command("pin", short_help="Approve the servers as they are, in the lock.")
@options.targets
@options.server
@options.policy
@options.lockfile
@options.access
def command(**given: Any) -> None:
    """Write the servers as they are now into mcptrust.lock. With --run, their tools too.

    Pinning clears drift, never a threat. Exits with 1 if a file or server could not be read; its entry stays as it was.
    """
    from mcptrust.pin import pin

    sys.exit(0 if report(pin(options.request_from(given))) else 1)


def report(pinned: "Pinned") -> bool:
    """Say what was pinned. False if something could not be."""
    from mcptrust.lock.pin import unread
    from mcptrust.reports.console import Console
    from mcptrust.text.escape import plural

    console, rows, failures, unseen = Console(), [], [(str(one.location), one) for one in pinned.unreadable], 0
    for target in pinned.targets:
        entry, earlier = pinned.after.get(target.id), pinned.before.get(target.id)
        failures += [(target.id, finding) for finding in unread(target)]
        if entry and not unread(target):
            counts = {kind: len(_tools(content)) for kind, content in entry.listings.items()}
            tools = [f"{plural(count, 'tool')} ({kind})" for kind, count in counts.items()]
            unseen += not entry.listings.keys() - {"stale"}
            state = "added" if earlier is None else "unchanged" if earlier == entry else "updated"
            rows.append([(state, ""), (target.id, ""), ("; ".join([*(tools or ["launch only"]), *target.notes]), "")])
    rows += [[("removed", ""), (one, ""), ("", "")] for one in sorted(pinned.before.keys() - pinned.after.keys())]
    console.table(rows)
    console.line(f"{pinned.path} holds {plural(len(pinned.after), 'server')}. Review it and commit it.")
    if unseen and not pinned.ran:
        console.line(
            f"The current tools of {plural(unseen, 'server')} were not seen; `mcptrust pin --run` records them."
        )
    emit(str(console))
    for subject, finding in failures:
        tell(f"not pinned: {subject}: {finding.message} {finding.evidence}".strip())
    return not failures


def _tools(listing: Mapping[str, Any]) -> list[Any]:
    return tools if isinstance(tools := listing.get("tools"), list) else []
