"""The violations that only a change can commit: dropping what the lock held, and going without an approval."""

from collections.abc import Callable, Iterator

from mcptrust.gate.changes import Changes
from mcptrust.gate.examine import Examined
from mcptrust.lock.entry import Entry, canonical
from mcptrust.model.levels import Coverage, Status
from mcptrust.model.report import Approval, ChangeKind, Violation
from mcptrust.model.surface import Surface
from mcptrust.policy.enforce import gates_anything
from mcptrust.policy.schema import NeedsApproval, Policy


def lock_violations(base: Examined, head: Examined, changes: Changes, policy: Policy) -> Iterator[Violation]:
    old_lock = base.tree.lock
    if old_lock is None or not gates_anything(policy):
        return
    if head.tree.lock is None:
        message = "was deleted, so no server is held to what was approved"
        yield Violation("lockRemoved", message, "Restore it, and run `mcptrust pin`.", old_lock.path, status=Status.NEW)
        return
    listed = {
        surface.id: surface
        for surface in base.held.surfaces
        if _has_tools(old_lock.entries.get(base.held.locked.get(surface.id, "")))
    }
    # A server that is given another name is still the same package or endpoint.
    remaining = set(changes.earlier_ids.values())
    vanished = {_what(surface) for server_id, surface in listed.items() if server_id not in remaining}
    for surface in head.held.surfaces:
        old_id = changes.earlier_ids.get(surface.id)
        had_listing = old_id in listed if old_id else _what(surface) in vanished
        if had_listing and not any(one.kind in (Coverage.LOCK, Coverage.STALE) for one in surface.listings):
            message = "lost its tools from the lock, so they are no longer scanned"
            fix = "Restore its entry in the lock, or run `mcptrust pin --run`."
            yield Violation("listingRemoved", message, fix, surface.id, surface.location, status=Status.NEW)


def approval_violations(changes: Changes, policy: Policy, approval: Callable[[], Approval]) -> Iterator[Violation]:
    needs = {
        NeedsApproval.NEW_SERVER: (
            "is a new server",
            [one for one in changes.to_servers if (one.part, one.kind) == ("server", ChangeKind.ADDED)],
        ),
        NeedsApproval.LAUNCH_CHANGE: ("has a new launch", [one for one in changes.to_servers if one.part == "launch"]),
        NeedsApproval.LOCK_CHANGE: ("has changed in the lock", list(changes.to_lock)),
    }
    fix = "Ask someone with write access, who neither opened nor committed to this change, to approve its last commit."
    for condition in policy.require_approval:
        what, found = needs[condition]
        if found and not approval().reviewers:
            for server_id, location in {one.server: one.location for one in reversed(found)}.items():
                message = f"{what}, which needs an approval ({condition})"
                yield Violation("requireApproval", message, fix, server_id, location, (condition.value,), Status.NEW)


def _has_tools(entry: Entry | None) -> bool:
    return entry is not None and entry.listed is not None


def _what(surface: Surface) -> str:
    launch = surface.launch
    if launch is None:
        return surface.id
    return launch.url or (launch.package.key if launch.package else canonical([launch.command, launch.args]))
