"""The violations that only a change can commit: dropping what the lock held, and going without an approval."""

from collections.abc import Callable, Iterator

from mcptrust.gate.changes import Changes
from mcptrust.gate.examine import Examined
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
    successors = {changes.earlier_ids.get(surface.id): _program(surface) for surface in head.held.surfaces}
    before = {surface.id: _locked_tools(surface) for surface in base.held.surfaces}
    # A server that is given another name is still the same package or endpoint, whoever takes its old one.
    vanished: dict[str, int] = {}
    for surface in base.held.surfaces:
        if successors.get(surface.id) != _program(surface):
            vanished[_program(surface)] = max(before[surface.id], vanished.get(_program(surface), 0))
    for surface in head.held.surfaces:
        old_id = changes.earlier_ids.get(surface.id)
        if _locked_tools(surface) < (before[old_id] if old_id else vanished.get(_program(surface), 0)):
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


def _locked_tools(surface: Surface) -> int:
    """0 with no listing in the lock, 1 with an empty one, else 2. Emptying a listing is as good as deleting it."""
    locked = [listing for listing in surface.listings if listing.kind in (Coverage.LOCK, Coverage.STALE)]
    return bool(locked) + any(listing.items for listing in locked)


def _program(surface: Surface) -> str:
    return surface.launch.program if surface.launch else surface.id
