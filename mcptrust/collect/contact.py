"""What a scan learns from servers and registries. They are asked once, and nothing is started for the base."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from mcptrust.collect.request import Request
from mcptrust.inputs.files import WorkTree
from mcptrust.lock.entry import MANIFEST, SOURCE, Lock, canonical, entry_of
from mcptrust.model.levels import Coverage
from mcptrust.model.target import Launch, Observation, Target
from mcptrust.policy.globs import host_of
from mcptrust.policy.matching import rejection
from mcptrust.policy.schema import Policy
from mcptrust.source.notes import after_live_listing
from mcptrust.text.document import UnreadableError

_THIS_MACHINE = re.compile(r"(.+\.)?localhost|127\.[\d.]+|0\.0\.0\.0|::1?|host\.docker\.internal")
_WORKSPACE = re.compile(r"\$\{?(workspace(Folder|Root)|CLAUDE_(PROJECT_DIR|PLUGIN_ROOT)|PWD)\b[^/]*", re.IGNORECASE)


@dataclass(frozen=True)
class _Answers:
    asked: Target
    server: Observation
    registry: Observation


class Contact:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._lock: Lock | None = None
        self._answers: dict[str, dict[str, _Answers]] = {}
        """By launch, then by id."""
        self.listed = bool(request.probed)
        """Whether any server was to be contacted."""

    def ask(self, targets: Sequence[Target], policy: Policy, lock: Lock | None = None) -> None:
        access = replace(self._request.access, root=self._request.root)
        self._lock = lock
        servers: dict[str, Observation] = {}
        registries: dict[str, Observation] = {}
        if wanted := [target for target in targets if self._may_list(target)]:
            from mcptrust.client.observe import observe as list_servers

            servers.update(list_servers(wanted, policy, access))
        self.listed |= access.run or bool(wanted)
        if access.online and (wanted := [s for s in targets if s.launch and s.launch.packages]):
            from mcptrust.registry.observe import observe as look_up

            registries.update(look_up(wanted, policy, access))
        for target in targets if servers or registries else ():
            answers = (one.get(target.id, Observation()) for one in (servers, registries))
            self._answers.setdefault(_launch_key(target), {})[target.id] = _Answers(target, *answers)

    def apply(self, targets: Sequence[Target]) -> list[Target]:
        """The targets with what is known of their launches. Nothing is contacted."""
        result = []
        for target in targets:
            if answers := self._answers_for(target):
                target = _joined(_joined(target, answers.server), answers.registry)
            if self._request.access.run and target.disabled:
                target = _joined(target, Observation(notes=("not started: it is disabled",)))
            result.append(target)
        return _with_probes(result, self._request.probed)

    def apply_to_base(self, targets: Sequence[Target], lock: Lock | None) -> list[Target]:
        """The base gets an answer only where the change cannot have caused it, and does not commit it either.

        Otherwise the change's own threat would look like one that the base already had.
        """
        result = []
        for target in targets:
            if (answers := self._answers_for(target)) and target.launch:
                is_unchanged = _committed(target, lock) == _committed(answers.asked, self._lock)
                is_outside = not target.in_repository or self._lies_outside(target.launch)
                if is_unchanged and is_outside:
                    target = _joined(target, answers.server)
                target = _joined(target, answers.registry if is_unchanged else replace(answers.registry, listings=()))
            result.append(target)
        # A probed server is built from the change, so its tools and faults are the change's.
        probed = [(target, replace(seen, findings=(), listings=())) for target, seen in self._request.probed]
        return _with_probes(result, probed)

    def _answers_for(self, target: Target) -> _Answers | None:
        by_id = self._answers.get(_launch_key(target), {}) if self._answers else {}
        return by_id.get(target.id) or next(iter(by_id.values()), None)

    def _lies_outside(self, launch: Launch) -> bool:
        """Whether it is a remote server, or a published package that is given no path in the repository."""
        if launch.url and _THIS_MACHINE.fullmatch(host_of(launch.url)):
            return False
        if not launch.command:
            return True
        words = [word for text in (*launch.args, *launch.env.values()) for word in re.split(r"[\s=:,]", text) if word]
        return bool(launch.package) and not launch.cwd and not any(map(self._is_in_repository, words))

    def _is_in_repository(self, word: str) -> bool:
        with suppress(UnreadableError):
            return bool(_WORKSPACE.search(word)) or WorkTree(self._request.root).resolve(word)[1] is not None
        return word.startswith(str(self._request.root))

    def _may_list(self, target: Target) -> bool:
        request, launch = self._request, target.launch
        if launch is None or not (launch.command or launch.url):
            return False
        if request.organisation and rejection(request.organisation.policy, target):
            return False
        if any(target is typed for typed in request.typed):
            return True
        # A manifest describes how others could install a server; only a client's config starts one.
        return request.access.run and target.client is not None and not target.disabled


def _launch_key(target: Target) -> str:
    return canonical(target.launch and target.launch.identity)


def _committed(target: Target, lock: Lock | None) -> tuple[object, ...]:
    """What a tree itself decides of a server's tools: in its files, and in its lock."""
    state, entries = entry_of(target, (MANIFEST, SOURCE)), lock.entries if lock else {}
    locked = (entry for key, entry in entries.items() if key == target.id or entry.launch == state.launch)
    files = [(file.path, file.text) for file in target.files]
    return state.listings, files, {canonical(entry.listed) for entry in locked if entry.listed}


def _with_probes(targets: list[Target], probed: Sequence[tuple[Target, Observation]]) -> list[Target]:
    def address(target: Target) -> str:
        return ((target.launch and target.launch.url) or "").rstrip("/")

    for endpoint, observation in probed:
        same = [index for index, one in enumerate(targets) if address(endpoint) and address(one) == address(endpoint)]
        for index in same:
            targets[index] = _joined(targets[index], observation)
        if not same:
            targets.append(_joined(endpoint, observation))
    return targets


def _joined(target: Target, seen: Observation) -> Target:
    joined = replace(
        target,
        listings=target.listings + seen.listings,
        findings=target.findings + seen.findings,
        facts=seen.facts or target.facts,
        checks=target.checks + seen.checks,
        notes=target.notes + seen.notes,
    )
    return replace(joined, notes=after_live_listing(joined.notes)) if joined.coverage is Coverage.LIVE else joined
