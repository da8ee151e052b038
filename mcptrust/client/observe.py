"""Listing a run's servers: concurrently, and each distinct one once."""

import os
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice

from mcptrust.client.advice import advice_for
from mcptrust.client.plan import Plan, is_typed, make_plan
from mcptrust.client.processes import Processes
from mcptrust.client.scrub import Scrubber
from mcptrust.client.session import Session, unlisted
from mcptrust.model.options import Access
from mcptrust.model.target import Observation, Target
from mcptrust.net.errors import ServerError
from mcptrust.net.threads import in_background
from mcptrust.policy.matching import for_server
from mcptrust.policy.schema import Policy
from mcptrust.text.escape import plural

# Starting is mostly package installs and imports, so too many at once would miss their deadlines together.
_AT_ONCE = min(16, max(4, 2 * (os.cpu_count() or 1)))


def observe(targets: Sequence[Target], policy: Policy, access: Access) -> dict[str, Observation]:
    """What each server lists, by id. One that is refused or fails gets MTC-META-002, and no listing.

    Each target has a command or a URL.
    """
    observations: dict[str, Observation] = {}
    plans: list[Plan] = []
    groups: list[list[Target]] = []
    for target in targets:
        plan = prepare(target, policy, access)
        if isinstance(plan, Observation):
            observations[target.id] = plan
        elif plan in plans:
            groups[plans.index(plan)].append(target)
        else:
            plans.append(plan)
            groups.append([target])
    for group, observation in zip(groups, _list_all(plans, [group[0].name for group in groups], access), strict=True):
        observations.update((target.id, observation) for target in group)
    return {target.id: observations[target.id] for target in targets}


def prepare(target: Target, policy: Policy, access: Access) -> Plan | Observation:
    """How to reach a server, or why it is not contacted."""
    live = for_server(policy, target).live
    if live and live.skip and not is_typed(target):
        return Observation(notes=(f"not verified: {live.skip}",))
    scrubber = Scrubber()
    try:
        return make_plan(target, policy, access, scrubber)
    except ServerError as error:
        return Observation(findings=(unlisted(error, scrubber, advice_for(access)),))


def _list_all(plans: Sequence[Plan], names: Sequence[str], access: Access) -> list[Observation]:
    """The workers are daemons and not a pool, so that an interrupt waits for no server."""
    waiting = iter(range(len(plans)))
    running: dict[Future[Observation], int] = {}
    results: dict[int, Observation] = {}
    tell = access.progress or (lambda _: None)
    with Processes(access.child_user) as processes:
        while len(results) < len(plans):
            for index in islice(waiting, _AT_ONCE - len(running)):
                tell(f"Listing {names[index]}")
                running[in_background(Session(plans[index], access, processes).observe)] = index
            # On Windows, a wait without a time limit does not see Ctrl-C.
            for finished in wait(running, 0.5, FIRST_COMPLETED).done:
                index = running.pop(finished)
                results[index] = outcome = finished.result()
                seen = plural(len(outcome.listings[0].tools), "tool") if outcome.listings else "failed"
                tell(f"[{len(results)}/{len(plans)}] {names[index]}: {seen}")
    return [results[index] for index in range(len(plans))]
