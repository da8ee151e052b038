"""One probe of one server: its listing, the passive checks and, for its owner, the active ones."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace

from mcptrust import catalogue
from mcptrust.client.advice import advice_for
from mcptrust.client.client import Client
from mcptrust.client.destination import Endpoint
from mcptrust.client.messages import RpcError
from mcptrust.client.observe import prepare
from mcptrust.client.plan import Plan
from mcptrust.client.processes import Processes
from mcptrust.client.session import Session, unlisted
from mcptrust.inputs.typed import target_for_url
from mcptrust.model.errors import McptrustError
from mcptrust.model.finding import Finding
from mcptrust.model.options import Access
from mcptrust.model.target import Item, Observation, Outcome, Target
from mcptrust.net.errors import NetworkError, ServerError, TimedOutError
from mcptrust.net.guard import origin_of
from mcptrust.policy.schema import Policy
from mcptrust.probe import active, auth, canaries, listing, ownership, robustness, startup, tls, transport
from mcptrust.probe.endpoint import try_each_mode
from mcptrust.probe.exchange import Pacer, Requester
from mcptrust.probe.results import Result, inapplicable, unknown

_NEED_AN_ANSWER = (*auth.RULES, *transport.RULES, *robustness.RULES)
_ACTIVE = (*canaries.RULES, startup.RULE)
_STOPPED = "the server stopped answering."


@dataclass(frozen=True, slots=True)
class Scope:
    follow_as: bool = True
    """Whether OAuth metadata may be fetched from other origins."""
    active: bool = False
    tools: tuple[str, ...] = ()
    """Tools that the active checks call although they look destructive."""


def probe_url(url: str, access: Access) -> tuple[Target, Observation]:
    """The passive checks of a URL that the user gave."""
    target = target_for_url(url)
    return target, probe(target, Policy(), access, Scope())


def probe(target: Target, policy: Policy, access: Access, scope: Scope) -> Observation:
    """Raises McptrustError, before any check, if `scope.active` is set for a server that is not the user's own."""
    plan = _plan(target, policy, access, scope)
    if isinstance(plan, Observation):
        return plan
    tell = access.progress or (lambda _: None)
    with Processes(access.child_user) as processes:
        tell(f"Listing {target.name}")
        session = Session(plan, access, processes)
        observation = session.observe()
        tell("Running the passive checks")
        if observation.listings:
            results = list(listing.check(observation.listings[0], session.capabilities, plan.scrubber))
        else:
            results = [unknown(rule, "The server was not listed.") for rule in listing.RULES]
        passive, unfinished = _passive(session, plan, access, scope)
        results += passive
        if scope.active:
            tell("Running the active checks")
            more, not_finished = _active(session, plan, access, scope, observation)
            results += [*more, _startup(session, plan, access, processes)]
            unfinished += not_finished
    if _only_needs_token(session) and not scope.active:
        observation = Observation(notes=(f"not listed: it requires a token. {advice_for(access).typed_credentials}",))
    results.sort(key=lambda result: (result.rule in _ACTIVE, result.rule.id))
    failures = [result.as_finding() for result in results if result.outcome is Outcome.FAIL]
    findings = (*observation.findings, *unfinished, *failures)
    notes = (*observation.notes, *_scope_notes(plan, observation, scope))
    return replace(observation, findings=findings, checks=tuple(one.as_check() for one in results), notes=notes)


def dry_run(target: Target, policy: Policy, access: Access, scope: Scope) -> list[str]:
    """The tool calls that the active checks would make, as unescaped lines. The server is listed, and no more."""
    plan = _plan(target, policy, access, scope)
    with Processes(access.child_user) as processes:
        observation = plan if isinstance(plan, Observation) else Session(plan, access, processes).observe()
    if isinstance(plan, Observation) or not observation.listings:
        raise McptrustError(" ".join([*(one.message for one in observation.findings), *observation.notes]))
    with _schedule(plan, _tools(observation), scope) as schedule:
        return list(schedule.describe()) or ["No tool has a parameter for a canary, so nothing would be called."]


def _plan(target: Target, policy: Policy, access: Access, scope: Scope) -> Plan | Observation:
    plan = prepare(target, policy, access)
    if isinstance(plan, Plan) and isinstance(plan.destination, Endpoint):
        guard = replace(plan.destination.guard, confined=True, pace=Pacer())
        plan = replace(plan, destination=replace(plan.destination, guard=guard))
    if isinstance(plan, Plan) and scope.active:
        ownership.require_owner(plan.destination, os.environ.get(ownership.VARIABLE, "").strip())
    return plan


def _only_needs_token(session: Session) -> bool:
    """Whether the listing failed for lack of credentials that nobody offered. To a probe, that is a good sign."""
    offered = not isinstance(session.destination, Endpoint) or session.destination.has_credentials
    return session.error is not None and session.error.status in (401, 403) and not offered


def _passive(session: Session, plan: Plan, access: Access, scope: Scope) -> tuple[list[Result], list[Finding]]:
    destination = session.destination
    if not isinstance(destination, Endpoint):
        rules = (*_NEED_AN_ANSWER, tls.PLAIN, tls.OLD_TLS)
        return [inapplicable(rule, "A stdio server has no HTTP endpoint.") for rule in rules], []
    requester = Requester(destination.guard, plan.scrubber, destination.headers, session.deadline)
    results = list(tls.check(requester, origin_of(destination.url)))
    with ExitStack() as cleanup:
        is_down = isinstance(session.error, NetworkError | TimedOutError)
        endpoint = None if is_down else try_each_mode(requester, destination.url, cleanup)
        if not (endpoint and endpoint.modes):
            results += [unknown(rule, "The server gave no MCP answer.") for rule in _NEED_AN_ANSWER]
            return results, [] if session.error else [_cut_short(_STOPPED)]
        results += [
            *auth.check(endpoint, follow=scope.follow_as),
            *transport.check(endpoint),
            *robustness.check(endpoint),
        ]
        is_gone = any(one.outcome is Outcome.INDETERMINATE for one in results) and robustness.is_gone(endpoint)
        if time.monotonic() >= requester.deadline:
            return results, [_out_of_time(access)]
        return results, [_cut_short(_STOPPED)] if is_gone else []


def _active(
    session: Session, plan: Plan, access: Access, scope: Scope, observation: Observation
) -> tuple[list[Result], list[Finding]]:
    unseen = [unknown(rule, "The server's tools could not be reached.") for rule in canaries.RULES]
    if not observation.listings:
        return unseen, []
    try:
        with _schedule(plan, _tools(observation), scope) as schedule, session.connect() as client:
            results = list(active.run(schedule, client, plan.scrubber, session.deadline))
            if time.monotonic() >= session.deadline:
                return results, [_out_of_time(access)]
            return results, [] if _still_answers(client, session.deadline) else [_cut_short(_STOPPED)]
    except ServerError as error:
        return unseen, [unlisted(error, plan.scrubber, advice_for(access))]


def _still_answers(client: Client, deadline: float) -> bool:
    try:
        client.request("tools/list", {}, deadline)
    except ServerError as error:
        return isinstance(error, RpcError) or error.status == 429
    return True


def _startup(session: Session, plan: Plan, access: Access, processes: Processes) -> Result:
    if session.home is None:
        return inapplicable(startup.RULE, "Only a server that mcptrust starts can be traced.")
    return startup.check(plan, access, processes, session.home)


@contextmanager
def _schedule(plan: Plan, tools: Sequence[Item], scope: Scope) -> Iterator[active.Schedule]:
    with nullcontext() if ownership.remote_end(plan.destination) else canaries.serve_decoy() as decoy:
        yield active.schedule(tools, scope.tools, decoy)


def _scope_notes(plan: Plan, observation: Observation, scope: Scope) -> list[str]:
    """What a user may take to have been checked, and was not."""
    if not scope.active and not isinstance(plan.destination, Endpoint):
        return ["only its listing was checked: the other checks for a stdio server need --active"]
    if not (scope.active and observation.listings):
        return []
    names = [name for name, _ in active.schedule(_tools(observation), scope.tools, None).skipped]
    return [f"not called, as they look destructive (--tool includes one): {', '.join(names)}"] if names else []


def _tools(observation: Observation) -> list[Item]:
    return observation.listings[0].tools


def _out_of_time(access: Access) -> Finding:
    return _cut_short(f"they needed more than {access.timeout:g} s, so {advice_for(access).more_time}.")


def _cut_short(why: str) -> Finding:
    return catalogue.finding(catalogue.UNREADABLE, f"The checks were not finished: {why}", basis="unfinished checks")
