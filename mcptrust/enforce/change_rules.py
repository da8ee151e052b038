"""The violations that only a change can commit: dropping what the lock held, and going without an approval."""

from collections.abc import Callable, Iterator

from mcptrust.enforce.limits import gates_anything
from mcptrust.model.levels import Status
from mcptrust.model.report import Approval, Change, ChangeKind, Violation
from mcptrust.model.steps import Delta
from mcptrust.model.target import GrantKind, TargetKind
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
    of_servers = [one for one in delta.target_changes if one.target_kind is TargetKind.SERVER]
    needs = {
        NeedsApproval.NEW_SERVER: (
            "is a new server",
            [one for one in of_servers if (one.part, one.kind) == ("server", ChangeKind.ADDED)],
        ),
        NeedsApproval.LAUNCH_CHANGE: ("has a new launch", _launch_changes(of_servers)),
        NeedsApproval.LOCK_CHANGE: ("has changed in the lock", list(delta.lock_changes)),
        NeedsApproval.AGENT_CHANGE: (
            "changes what an agent runs or may do",
            [one for one in delta.target_changes if one.target_kind is not TargetKind.SERVER and not _narrows(one)],
        ),
        NeedsApproval.INSTRUCTION_CHANGE: ("changes an agent's instructions", list(delta.text_changes)),
    }
    fix = "Ask someone with write access, who neither opened nor committed to this change, to approve its last commit."
    for condition in policy.require_approval:
        what, found = needs[condition]
        if found and not approval().reviewers:
            for target_id, location in {one.server: one.location for one in reversed(found)}.items():
                message = f"{what}, which needs an approval ({condition})"
                yield Violation("requireApproval", message, fix, target_id, location, (condition.value,), Status.NEW)


def _launch_changes(changes: list[Change]) -> list[Change]:
    """The files of a new server are a part of that server, and no change to a launch."""
    added = {one.server for one in changes if one.part == "server"}
    return [one for one in changes if one.part in ("launch", "file", "gap", "grant") and one.server not in added]


def _narrows(change: Change) -> bool:
    """Whether the agent can only do less after it. A hook that is removed may have been a guard."""
    if change.part == "target":
        # Whatever it grants or denies is a change of its own.
        return change.kind is ChangeKind.REMOVED or change.target_kind is TargetKind.SETTINGS
    if change.part != "grant":
        return False
    if change.kind is ChangeKind.ADDED:
        return change.field == GrantKind.DENIES
    return change.kind is ChangeKind.REMOVED and change.field in (GrantKind.ALLOWS, GrantKind.LOADS)
