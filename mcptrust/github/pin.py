"""`command: pin`. It writes the lock in the workspace, and pushes nothing.

Re-pinning takes two jobs. The first starts the servers, and holds no write token. The second gets its lock through
`lock-from` and starts nothing. A started server could have forged that lock, so only listings are taken from it, and
only for the servers that were due to change.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from mcptrust.collect.request import Request
from mcptrust.github import runner
from mcptrust.github.approval import can_write
from mcptrust.github.client import ApiError, Client
from mcptrust.github.event import Event, Subject
from mcptrust.inputs.files import WorkTree
from mcptrust.inputs.listing import build_listing
from mcptrust.lock.compare import listing_changes, same_meaning
from mcptrust.lock.entry import LIVE, Entry
from mcptrust.lock.pin import repin, unread
from mcptrust.lock.store import LOCK_FILE, read_lock, serialise
from mcptrust.model.errors import McptrustError
from mcptrust.model.levels import Coverage
from mcptrust.model.target import PackageFacts, Target
from mcptrust.pin import Pinned, pin
from mcptrust.scan import scan
from mcptrust.text.atomic import write_atomically


@dataclass(frozen=True)
class Repinned:
    before: Mapping[str, Entry]
    after: Mapping[str, Entry]
    problems: list[str]

    @property
    def changed(self) -> list[str]:
        return sorted(key for key in {*self.before, *self.after} if self.before.get(key) != self.after.get(key))

    @property
    def listing_differences(self) -> int:
        """How many tools, prompts, resources and instructions differ from what the lock held."""
        pairs = ((self.before.get(key, Entry()), self.after.get(key)) for key in self.changed)
        return sum(len(list(listing_changes(old.listed or {}, new.listed or {}))) for old, new in pairs if new)


def refuse_unsafe_pin(client: Client, event: Event, subject: Subject) -> None:
    """Whatever the workflow's own conditions are."""
    if subject.pull and subject.pull.from_fork:
        raise McptrustError("`command: pin` is not run for a pull request from a fork")
    if subject.pull and event.payload.get("action") == "labeled":
        # The triage role can add a label, but cannot push.
        login = (event.payload.get("sender") or {}).get("login")
        try:
            allowed = can_write(client, event.repository, login)
        except ApiError as error:
            raise McptrustError(f"cannot check who added the label: {error}") from None
        if not allowed:
            raise McptrustError(
                f"only a label from a person with write access asks for a re-pin, and {login} is not one"
            )


def write_lock(request: Request, lock_from: str | None) -> Repinned:
    path = request.root / (request.lockfile or LOCK_FILE)
    if path.parent.resolve() != path.parent or path.is_symlink():
        raise McptrustError("the lock is not written through a symbolic link", request.lockfile or LOCK_FILE)
    if lock_from is None:
        pinned = pin(request)
        return Repinned(pinned.before, pinned.after, _unread(pinned))
    offered = read_lock(WorkTree(request.root), lock_from)
    if offered is None:
        raise McptrustError("input `lock-from`: there is no such file")
    comparison = scan(request).comparison if request.base else None
    pinned = pin(request)
    if comparison:
        due = {change.server for change in comparison.changes}
    else:
        due = {one.id for one in pinned.targets if _may_drift(one, pinned)}
    result = _take_listings(pinned, offered.entries, due, may_remove=comparison is not None)
    write_atomically(path, serialise(pinned.path, result.after))
    return result


def _may_drift(target: Target, pinned: Pinned) -> bool:
    """With no pull request, a launch never changes, and an exact version that was listed has no reason to."""
    locked, now = pinned.before.get(target.id), pinned.after.get(target.id)
    if not (locked and now and same_meaning([locked.launch, locked.settings], [now.launch, now.settings])):
        return False
    package = target.launch and target.launch.package
    is_fixed = package and package.pinned and not (target.launch and target.launch.url)
    return not (is_fixed and LIVE in locked.listings)


def _take_listings(pinned: Pinned, offered: Mapping[str, Entry], due: Collection[str], may_remove: bool) -> Repinned:
    """`pinned` comes from the checkout alone, so every launch in the result is the checkout's."""
    taken, problems = [], _unread(pinned)
    for target in (one for one in pinned.targets if one.id in pinned.after):
        ours, theirs = pinned.after[target.id], offered.get(target.id)
        listed = theirs and same_meaning(ours.launch, theirs.launch) and theirs.listings.get(LIVE)
        if target.id not in due:
            if listed and any(listing_changes(ours.listings.get(LIVE, listed), listed)):
                problems.append(f"{target.id} was not due to change, so the other tools that it listed were not taken")
        elif theirs and listed:
            taken.append(_with_listing(target, theirs))
        elif ours.listed is None or (theirs and same_meaning(ours.launch, theirs.launch)):
            # It never had tools in the lock, or the policy keeps it from being started.
            taken.append(target)
        else:
            problems.append(f"{target.id} was not listed, so its entry stays as it was")
    # An entry that has no server may belong to a renamed one, so it stays until every new server has its own.
    added = pinned.after.keys() - pinned.before.keys()
    gone = pinned.before.keys() - pinned.after.keys() if may_remove and added <= {one.id for one in taken} else set()
    return Repinned(pinned.before, repin(pinned.before, taken, gone), problems)


def _with_listing(target: Target, entry: Entry) -> Target:
    package, resolved = target.launch and target.launch.package, entry.resolved
    facts = None
    if package:
        facts = PackageFacts(package, package.version or resolved.get("version"), resolved.get("integrity"))
    listing = build_listing(Coverage.LIVE, dict(entry.listings[LIVE]))
    return replace(target, listings=(*target.listings, listing), facts=facts)


def _unread(pinned: Pinned) -> list[str]:
    failures = [(str(finding.location), finding) for finding in pinned.unreadable]
    failures += [(target.id, finding) for target in pinned.targets for finding in unread(target)]
    return [f"{subject} was not pinned: {finding.message} {finding.evidence}".strip() for subject, finding in failures]


def announce(result: Repinned) -> None:
    for key in result.changed:
        state = "Added" if key not in result.before else "Updated" if key in result.after else "Removed"
        runner.log(f"{state} {key}")
    if not result.changed:
        runner.log("The lock is unchanged.")
    for problem in result.problems:
        runner.error(McptrustError(problem))
