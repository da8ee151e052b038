"""The collect step: from a tree's files to its targets, with what the lock, the servers and the registries add."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from mcptrust.checks.checker import ToCheck
from mcptrust.collect.checkout import absence_notices, unread_on_base
from mcptrust.collect.contact import Contact
from mcptrust.collect.known_servers import with_known_tools
from mcptrust.collect.log import log
from mcptrust.collect.organisation import with_central_listings
from mcptrust.collect.request import Request
from mcptrust.collect.rules import Rules
from mcptrust.collect.targets import Found, Scope, find_targets, scope_of
from mcptrust.inputs.files import FileSource, WorkTree
from mcptrust.lock.approved import with_approved_text
from mcptrust.lock.drift import hold
from mcptrust.lock.entry import Lock, is_lockable, with_current_redaction
from mcptrust.lock.store import LOCK_FILE, read_lock
from mcptrust.model.errors import McptrustError
from mcptrust.model.report import Change, FileRecord
from mcptrust.model.target import Target, Use
from mcptrust.policy.globs import name_matches
from mcptrust.policy.matching import for_server
from mcptrust.text.document import Document, UnreadableError


@dataclass(frozen=True)
class Collected:
    """One tree: the working tree, or the base."""

    files: FileSource
    lock: Lock | None
    to_check: ToCheck
    locked: Mapping[str, str]
    """For each server that has an entry in the lock, the entry's id."""
    drift: tuple[Change, ...]
    records: tuple[FileRecord, ...]
    documents: Mapping[str, Document]
    notices: tuple[str, ...]
    live: bool

    @property
    def targets(self) -> Sequence[Target]:
        return self.to_check.targets


class Collector:
    """Reads each tree once for each scope, and contacts servers and registries once in all."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._files = WorkTree(request.root)
        self._lock = read_lock(self._files, request.lockfile or LOCK_FILE)
        if request.lockfile and self._lock is None and request.base is None:
            raise McptrustError("there is no such lock; `mcptrust pin` writes one", request.lockfile)
        self._base_notices: list[str] = []
        self._base_lock = self._read_base_lock(request.base) if request.base else None
        self._contact = Contact(request)
        self._found: dict[tuple[bool, Scope], Found] = {}

    def head(self, rules: Rules) -> Collected:
        is_first = not self._found
        found = self._find(self._files, self._lock, rules)
        if is_first:
            self._contact.ask(found.inventory.targets, rules.policy, self._lock)
        return self._collected(self._files, self._lock, found, self._contact.apply(found.inventory.targets), rules)

    def base(self, rules: Rules) -> Collected:
        files, lock = self._request.base, self._base_lock
        assert files is not None
        found = self._find(files, lock, rules)
        targets = self._contact.apply_to_base(found.inventory.targets, lock)
        notices = (*unread_on_base(files, self._request), *self._base_notices)
        return replace(self._collected(files, lock, found, targets, rules), notices=notices)

    def _find(self, files: FileSource, lock: Lock | None, rules: Rules) -> Found:
        key = is_base, _ = files is not self._files, scope_of(self._request, rules)
        if key not in self._found:
            entries = lock.entries if lock else {}
            log.info("reading %s", "the base" if is_base else "the working tree")
            log.info("policy: %s; %d waivers", ", ".join(rules.policy_paths) or "no file", len(rules.waivers))
            log.info("lock: %s", f"{lock.path}, with {len(entries)} servers" if lock else "none")
            self._found[key] = find_targets(files, self._request, rules, entries, is_base=is_base)
        return self._found[key]

    def _collected(
        self, files: FileSource, lock: Lock | None, found: Found, targets: list[Target], rules: Rules
    ) -> Collected:
        def volatile(target: Target, field: str) -> bool:
            live = for_server(rules.policy, target).live
            return live is not None and any(name_matches(pattern, field) for pattern in live.volatile)

        if lock:
            lock = replace(lock, entries=with_current_redaction(lock.entries, targets))
        loaded_only = rules.policy.lock == "used"
        inventory, held = found.inventory, hold(targets, lock, found.gone, volatile, loaded_only)
        lockable = (one for one in targets if one.in_repository and is_lockable(one))
        to_lock = {one.id for one in lockable if one.use is Use.LOADED or not loaded_only}
        approving = self._base_lock if self._request.base else lock
        to_check = [with_approved_text(target, approving) for target in held.targets]
        return Collected(
            files=files,
            lock=lock,
            to_check=ToCheck(
                tuple(with_known_tools(with_central_listings(to_check, self._request.organisation))),
                rules.check_settings(),
                inventory.findings + held.findings,
                frozenset(to_lock - held.locked.keys()),
                lock.path if lock else "",
            ),
            locked=held.locked,
            drift=held.drift,
            records=inventory.files,
            documents={**inventory.documents, **({lock.path: lock.document} if lock and lock.document else {})},
            notices=(*absence_notices(found.absent), *self._ignored_settings(files, rules)),
            live=self._contact.listed,
        )

    def _ignored_settings(self, files: FileSource, rules: Rules) -> Iterator[str]:
        if rules.policy.listings and not self._request.organisation:
            yield "The policy's `listings` is ignored: only an organisation's policy can name a central lock."
        if files.kind("mcptrustchecker.config.json"):
            yield "mcptrustchecker.config.json is ignored. Move its `policy` keys and its `suppress` into mcptrust.yml."
        if files.kind("mcptrustchecker.lock"):
            yield "mcptrustchecker.lock is ignored. `mcptrust pin` writes mcptrust.lock in its place."

    def _read_base_lock(self, base: FileSource) -> Lock | None:
        try:
            lock = read_lock(base, self._request.lockfile or LOCK_FILE, repair=True)
            if lock is None and self._files.read(LOCK_FILE) is None:
                # The change moves the lock from its usual place, and must keep what it held.
                lock = read_lock(base, LOCK_FILE, repair=True)
            return lock
        except UnreadableError as error:
            self._base_notices.append(f"The base's lock is broken, so all of this change's lock shows as new: {error}")
            return Lock(error.path, {})
