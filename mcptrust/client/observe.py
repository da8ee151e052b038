"""Listing a run's servers: concurrently, and each distinct one once."""

import os
import queue
from collections.abc import Sequence

from mcptrust.client.children import Children
from mcptrust.client.messages import LiveError, spawn
from mcptrust.client.plan import Plan, is_typed, make_plan
from mcptrust.client.scrub import Scrubber
from mcptrust.client.visit import Visit, unlisted
from mcptrust.model.options import Access
from mcptrust.model.target import Observation, Target
from mcptrust.policy.matching import for_server
from mcptrust.policy.schema import Policy
from mcptrust.text.escape import plural

# Starting is mostly package installs and imports, so too many at once would miss their deadlines together.
_AT_ONCE = min(16, max(4, 2 * (os.cpu_count() or 1)))


def observe(targets: Sequence[Target], policy: Policy, access: Access) -> dict[str, Observation]:
    """What each server lists, by id. One that is refused or fails gets MTC-META-002, and no listing.

    Each surface has a command or a URL.
    """
    observations: dict[str, Observation] = {}
    plans: list[Plan] = []
    sharers: list[list[Target]] = []
    for surface in targets:
        plan = prepare(surface, policy, access)
        if isinstance(plan, Observation):
            observations[surface.id] = plan
        elif plan in plans:
            sharers[plans.index(plan)].append(surface)
        else:
            plans.append(plan)
            sharers.append([surface])
    for group, observation in zip(
        sharers, _visit_all(plans, [group[0].name for group in sharers], access), strict=True
    ):
        observations.update((surface.id, observation) for surface in group)
    return {surface.id: observations[surface.id] for surface in targets}


def prepare(surface: Target, policy: Policy, access: Access) -> Plan | Observation:
    """How to reach a server, or why it is left alone."""
    live = for_server(policy, surface).live
    if live and live.skip and not is_typed(surface):
        return Observation(notes=(f"not verified: {live.skip}",))
    scrubber = Scrubber()
    try:
        return make_plan(surface, policy, access, scrubber)
    except LiveError as error:
        return Observation(findings=(unlisted(error, scrubber),))


def _visit_all(plans: Sequence[Plan], names: Sequence[str], access: Access) -> list[Observation]:
    """The workers are daemons and not a pool, so that an interrupt waits for no server."""
    waiting = iter(range(len(plans)))
    finished: queue.SimpleQueue[tuple[int, Observation | Exception]] = queue.SimpleQueue()
    results: dict[int, Observation] = {}
    tell = access.progress or (lambda _: None)

    def visit(index: int) -> None:
        try:
            finished.put((index, Visit(plans[index], access, children).observe()))
        except Exception as error:
            finished.put((index, error))

    def start_next() -> None:
        if (index := next(waiting, None)) is not None:
            tell(f"Listing {names[index]}")
            spawn(visit, index)

    with Children(access.child_user) as children:
        for _ in range(_AT_ONCE):
            start_next()
        while len(results) < len(plans):
            try:
                # On Windows, a wait without a time limit does not see Ctrl-C.
                index, outcome = finished.get(timeout=0.5)
            except queue.Empty:
                continue
            if isinstance(outcome, Exception):
                raise outcome
            results[index] = outcome
            seen = plural(len(outcome.listings[0].tools), "tool") if outcome.listings else "failed"
            tell(f"[{len(results)}/{len(plans)}] {names[index]}: {seen}")
            start_next()
    return [results[index] for index in range(len(plans))]
