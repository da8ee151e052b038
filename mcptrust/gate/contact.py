"""What a scan learns from servers and registries, asked once and shared by both sides of a change."""

from collections.abc import Sequence
from dataclasses import replace

from mcptrust.gate.request import Request
from mcptrust.lock.entry import canonical
from mcptrust.model.levels import Coverage
from mcptrust.model.surface import Observation, Surface
from mcptrust.policy.matching import rejection
from mcptrust.policy.schema import Policy
from mcptrust.source.notes import after_live_listing


class Contact:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._seen: dict[str, dict[str, list[Observation]]] = {}
        self.listed = bool(request.probed)
        """Whether any server was to be contacted."""

    def ask(self, surfaces: Sequence[Surface], policy: Policy) -> None:
        request = self._request
        access = replace(request.access, root=request.root)
        answers = []
        if wanted := [surface for surface in surfaces if self._may_list(surface)]:
            from mcptrust.live.observe import observe as list_servers

            answers.append(list_servers(wanted, policy, access))
        self.listed |= access.run or bool(wanted)
        if access.online and (wanted := [s for s in surfaces if s.launch and s.launch.packages]):
            from mcptrust.registry.observe import observe as look_up

            answers.append(look_up(wanted, policy, access))
        for surface in surfaces if answers else ():
            self._seen.setdefault(_launch_key(surface), {})[surface.id] = [
                a[surface.id] for a in answers if surface.id in a
            ]

    def apply(self, surfaces: Sequence[Surface], is_base: bool = False) -> list[Surface]:
        """The surfaces with what is known of their launches. Nothing is contacted."""
        if not self._seen and not self._request.probed:
            return list(surfaces)
        result = [self._with_answers(surface) for surface in surfaces]
        for probed, observation in self._request.probed:
            if is_base:
                # A probed server is built from the change, so its tools and faults are the change's.
                observation = replace(observation, findings=(), listings=())
            url = probed.launch and probed.launch.url
            same = [
                i
                for i, s in enumerate(result)
                if url and s.launch and (s.launch.url or "").rstrip("/") == url.rstrip("/")
            ]
            for index in same:
                result[index] = _joined(result[index], observation)
            if not same:
                result.append(_joined(probed, observation))
        return result

    def _with_answers(self, surface: Surface) -> Surface:
        by_id = self._seen.get(_launch_key(surface), {})
        for observation in by_id.get(surface.id, next(iter(by_id.values()), [])):
            surface = _joined(surface, observation)
        if self._request.access.run and surface.disabled:
            surface = _joined(surface, Observation(notes=("not started: it is disabled",)))
        return surface

    def _may_list(self, surface: Surface) -> bool:
        request, launch = self._request, surface.launch
        if launch is None or not (launch.command or launch.url):
            return False
        if request.org_policy and rejection(request.org_policy, surface):
            return False
        if any(surface is typed for typed in request.typed):
            return True
        # A manifest describes how others could install a server; only a client's config starts one.
        return request.access.run and surface.client is not None and not surface.disabled


def _launch_key(surface: Surface) -> str:
    return canonical(surface.launch and surface.launch.identity)


def _joined(surface: Surface, seen: Observation) -> Surface:
    joined = replace(
        surface,
        listings=surface.listings + seen.listings,
        findings=surface.findings + seen.findings,
        facts=seen.facts or surface.facts,
        checks=surface.checks + seen.checks,
        notes=surface.notes + seen.notes,
    )
    return replace(joined, notes=after_live_listing(joined.notes)) if joined.coverage is Coverage.LIVE else joined
