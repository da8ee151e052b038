"""Writing the lock for what a request names."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcptrust.collect.checkout import refuse_sparse
from mcptrust.collect.contact import Contact
from mcptrust.collect.request import Request
from mcptrust.collect.rules import load_rules
from mcptrust.collect.targets import find_targets
from mcptrust.inputs.files import WorkTree
from mcptrust.lock.entry import Entry
from mcptrust.lock.exclusive import exclusive
from mcptrust.lock.pin import repin
from mcptrust.lock.store import LOCK_FILE, read_lock, serialise
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Gap
from mcptrust.model.target import Target
from mcptrust.text.atomic import write_atomically


@dataclass(frozen=True)
class Pinned:
    path: str
    before: dict[str, Entry]
    after: dict[str, Entry]
    targets: Sequence[Target]
    unreadable: Sequence[Finding]
    """Files whose servers could not be pinned."""
    ran: bool


def pin(request: Request) -> Pinned:
    tree, name = WorkTree(request.root), request.lockfile or LOCK_FILE
    rules, lock = load_rules(tree, request), read_lock(tree, name, repair=True)
    refuse_sparse(request, rules)
    collected = find_targets(tree, request, rules, lock.entries if lock else {})
    contact = Contact(request)
    servers = [target for target in collected.inventory.targets if target.is_server]
    contact.ask(servers, rules.policy)
    targets = contact.apply(servers)
    with exclusive(request.root / name):
        # Another `pin` may have written while the servers were listed.
        lock = read_lock(tree, name, repair=True)
        before = dict(lock.entries) if lock else {}
        after = repin(before, targets, collected.gone & before.keys())
        write_atomically(request.root / name, serialise(name, after))
    unreadable = [finding for finding in collected.inventory.findings if finding.gap is Gap.UNREADABLE]
    return Pinned(name, before, after, targets, unreadable, request.access.run)
