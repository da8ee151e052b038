"""One tree under one set of rules."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from mcptrust.gate.assess import assess
from mcptrust.gate.collect import collect
from mcptrust.gate.contact import Contact
from mcptrust.gate.gaps import absence_notices
from mcptrust.gate.request import Request
from mcptrust.gate.rules import Rules
from mcptrust.inputs.files import FileSource
from mcptrust.lock.drift import Held, hold
from mcptrust.lock.entry import Lock
from mcptrust.model.report import Report
from mcptrust.model.surface import Surface
from mcptrust.policy.globs import name_matches
from mcptrust.policy.matching import for_server
from mcptrust.text.document import Document


@dataclass(frozen=True)
class Tree:
    """The working tree or the base, with its own lock."""

    files: FileSource
    lock: Lock | None
    is_base: bool = False


@dataclass(frozen=True)
class Examined:
    tree: Tree
    documents: Mapping[str, Document]
    held: Held
    report: Report


def examine(tree: Tree, rules: Rules, request: Request, contact: Contact, *, ask: bool = False) -> Examined:
    """With `ask`, servers and registries are contacted as the request allows; otherwise earlier answers are used."""
    lock = tree.lock
    collected = collect(tree.files, request, rules, lock.entries if lock else {}, is_base=tree.is_base)
    inventory = collected.inventory
    if ask:
        contact.ask(inventory.surfaces, rules.policy)

    def volatile(surface: Surface, field: str) -> bool:
        live = for_server(rules.policy, surface).live
        return live is not None and any(name_matches(pattern, field) for pattern in live.volatile)

    held = hold(contact.apply(inventory.surfaces, tree.is_base), lock, collected.gone, volatile)
    report = assess(
        held.surfaces,
        rules,
        file_findings=inventory.findings + held.findings,
        locked=held.locked,
        lock_path=lock.path if lock else "",
    )
    documents = {**inventory.documents, **({lock.path: lock.document} if lock and lock.document else {})}
    notices = absence_notices(collected.absent)
    report = replace(report, drift=held.drift, files=inventory.files, notices=notices, live=contact.listed)
    return Examined(tree, documents, held, report)
