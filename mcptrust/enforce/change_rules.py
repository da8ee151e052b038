"""The violations that only a change can commit: dropping what the lock held, and going without an approval."""

from collections.abc import Callable, Iterator

from mcptrust.enforce.limits import gates_anything
from mcptrust.model.levels import Status
from mcptrust.model.report import Approval, ChangeKind, Violation
from mcptrust.model.steps import Delta
from mcptrust.policy.schema import NeedsApproval, Policy


def lock_violations(delta: Delta, policy: Policy) -> Iterator[Violation]:
    if not gates_anything(policy):
        return
    if path := delta.removed_lock:
        message = "was deleted, so no server is held to what was approved"
        yield Violation("lockRemoved", message, "Restore it, and run `mcptrust pin`.", path, status=Status.NEW)
    for target in delta.lost_listings:
        message = "lost its tools from the lock, so they are no longer scanned"
        fix = "Restore its entry in the lock, or run `mcptrust pin --run`."
        yield Violation("listingRemoved", message, fix, target.id, target.location, status=Status.NEW)


def approval_violations(delta: Delta, policy: Policy, approval: Callable[[], Approval]) -> Iterator[Violation]:
    changes = delta.target_changes
    needs = {
        NeedsApproval.NEW_SERVER: (
            "is a new server",
            [one for one in changes if (one.part, one.kind) == ("server", ChangeKind.ADDED)],
        ),
        NeedsApproval.LAUNCH_CHANGE: ("has a new launch", [one for one in changes if one.part == "launch"]),
        NeedsApproval.LOCK_CHANGE: ("has changed in the lock", list(delta.lock_changes)),
    }
    fix = "Ask someone with write access, who neither opened nor committed to this change, to approve its last commit."
    for condition in policy.require_approval:
        what, found = needs[condition]
        if found and not approval().reviewers:
            for server_id, location in {one.server: one.location for one in reversed(found)}.items():
                message = f"{what}, which needs an approval ({condition})"
                yield Violation("requireApproval", message, fix, server_id, location, (condition.value,), Status.NEW)
