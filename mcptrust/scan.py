"""The pipeline.

files (working tree, or the base commit) -> surfaces -> + source, live, registry, lock
      -> detectors -> waivers -> score -> policy -> one Report
"""

from dataclasses import replace

from mcptrust.gate import organisation
from mcptrust.gate.contact import Contact
from mcptrust.gate.examine import Tree, examine
from mcptrust.gate.gaps import refuse_sparse
from mcptrust.gate.line_hash import LineHashes
from mcptrust.gate.locate import locate
from mcptrust.gate.request import Request
from mcptrust.gate.rules import Rules, load_rules
from mcptrust.inputs.files import WorkTree
from mcptrust.lock.store import LOCK_FILE, read_lock
from mcptrust.model.errors import McptrustError
from mcptrust.model.report import Report


def scan(request: Request) -> Report:
    """Raises `McptrustError` if the job cannot be done. Whatever else goes wrong is a finding."""
    files = WorkTree(request.root)
    rules = load_rules(files, request)
    refuse_sparse(request, rules)
    floor = request.org_policy and Rules.of(request.org_policy)
    head = Tree(files, read_lock(files, request.lockfile or LOCK_FILE))
    contact = Contact(request)

    if request.base is None:
        if request.lockfile and head.lock is None:
            raise McptrustError("there is no such lock; `mcptrust pin` writes one", request.lockfile)
        verdict = examine(head, rules, request, contact, ask=True)
        second = floor and examine(head, floor, request, contact)
    else:
        from mcptrust.gate.base import ChangeGate

        gate = ChangeGate(request, request.base, head, contact)
        verdict = gate.judge(rules)
        second = floor and gate.judge_by(floor)

    if second:
        verdict = organisation.join(verdict, second)
    return replace(locate(verdict.report, verdict.documents), line_hash=LineHashes(files))
