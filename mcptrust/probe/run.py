"""One probe of one server: its listing, the passive checks and, for its owner, the active ones."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace

from mcptrust import catalogue
from mcptrust.client.children import Children
from mcptrust.client.client import Client
from mcptrust.client.guard import origin_of
from mcptrust.client.messages import LiveError, RpcError, TimedOutError
from mcptrust.client.observe import prepare
from mcptrust.client.plan import Endpoint, Plan
from mcptrust.client.visit import Visit, unlisted
from mcptrust.client.web import NetworkError
from mcptrust.inputs.typed import target_for_url
from mcptrust.model.errors import McptrustError
from mcptrust.model.finding import Finding
from mcptrust.model.options import Access
from mcptrust.model.target import Item, Observation, Outcome, Target
from mcptrust.policy.schema import Policy
from mcptrust.probe import active, auth, canaries, ownership, robustness, startup, tls, transport
from mcptrust.probe.subject import survey
from mcptrust.probe.verdict import Verdict, inapplicable, unknown
from mcptrust.probe.wire import Pacer, Wire

_NEED_AN_ANSWER = (*auth.RULES, *transport.RULES, *robustness.RULES)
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
    surface = target_for_url(url)
    return surface, probe(surface, Policy.model_validate({}), access, Scope())


def probe(surface: Target, policy: Policy, access: Access, scope: Scope) -> Observation:
    """Raises McptrustError, before any check, if `scope.active` is set for a server that is not the user's own."""
    plan = _plan(surface, policy, access, scope)
    if isinstance(plan, Observation):
        return plan
    tell = access.progress or (lambda _: None)
    with Children(access.child_user) as children:
        tell(f"Listing {surface.name}")
        visit = Visit(plan, access, children)
        observation = visit.observe()
        tell("Running the passive checks")
        verdicts, unfinished = _passive(visit, plan, access, scope)
        if scope.active:
            tell("Running the active checks")
            more, trouble = _active(visit, plan, access, scope, observation)
            verdicts += [*more, _startup(visit, plan, access, children)]
            unfinished += trouble
    if _is_only_locked(visit) and not scope.active:
        observation = Observation(notes=("not listed: it wants a token (--header or --login gives it one)",))
    verdicts.sort(key=lambda verdict: (verdict.rule.startswith("MTC-ACT"), verdict.rule))
    failures = [verdict.as_finding() for verdict in verdicts if verdict.outcome is Outcome.FAIL]
    findings = (*observation.findings, *unfinished, *failures)
    notes = (*observation.notes, *_scope_notes(plan, observation, scope))
    return replace(observation, findings=findings, checks=tuple(one.as_check() for one in verdicts), notes=notes)


def rehearse(surface: Target, policy: Policy, access: Access, scope: Scope) -> list[str]:
    """The tool calls that the active checks would make, as unescaped lines. The server is listed, and no more."""
    plan = _plan(surface, policy, access, scope)
    with Children(access.child_user) as children:
        observation = plan if isinstance(plan, Observation) else Visit(plan, access, children).observe()
    if isinstance(plan, Observation) or not observation.listings:
        raise McptrustError(" ".join([*(one.message for one in observation.findings), *observation.notes]))
    with _schedule(plan, _tools(observation), scope) as schedule:
        return list(schedule.describe()) or ["No tool has a parameter for a canary, so nothing would be called."]


def _plan(surface: Target, policy: Policy, access: Access, scope: Scope) -> Plan | Observation:
    plan = prepare(surface, policy, access)
    if isinstance(plan, Plan) and isinstance(plan.target, Endpoint):
        guard = replace(plan.target.guard, confined=True, pace=Pacer())
        plan = replace(plan, target=replace(plan.target, guard=guard))
    if isinstance(plan, Plan) and scope.active:
        ownership.require_owner(plan.target, os.environ.get(ownership.VARIABLE, "").strip())
    return plan


def _is_only_locked(visit: Visit) -> bool:
    """Whether the listing failed for want of credentials that nobody offered. To a probe, that is a good sign."""
    offered = not isinstance(visit.target, Endpoint) or visit.target.has_credentials
    return visit.error is not None and visit.error.status in (401, 403) and not offered


def _passive(visit: Visit, plan: Plan, access: Access, scope: Scope) -> tuple[list[Verdict], list[Finding]]:
    target = visit.target
    if not isinstance(target, Endpoint):
        rules = (*_NEED_AN_ANSWER, tls.PLAIN, tls.OLD_TLS)
        return [inapplicable(rule, "A stdio server has no HTTP endpoint.") for rule in rules], []
    wire = Wire(target.guard, plan.scrubber, target.headers, visit.deadline)
    verdicts = list(tls.check(wire, origin_of(target.url)))
    with ExitStack() as cleanup:
        is_down = isinstance(visit.error, NetworkError | TimedOutError)
        subject = None if is_down else survey(wire, target.url, cleanup)
        if not (subject and subject.kinds):
            verdicts += [unknown(rule, "The server gave no MCP answer.") for rule in _NEED_AN_ANSWER]
            return verdicts, [] if visit.error else [_cut_short(_STOPPED)]
        verdicts += [
            *auth.check(subject, follow=scope.follow_as),
            *transport.check(subject),
            *robustness.check(subject),
        ]
        is_gone = any(one.outcome is Outcome.INDETERMINATE for one in verdicts) and robustness.is_gone(subject)
        if time.monotonic() >= wire.deadline:
            return verdicts, [_out_of_time(access)]
        return verdicts, [_cut_short(_STOPPED)] if is_gone else []


def _active(
    visit: Visit, plan: Plan, access: Access, scope: Scope, observation: Observation
) -> tuple[list[Verdict], list[Finding]]:
    unseen = [unknown(rule, "The server's tools could not be reached.") for rule in canaries.RULES]
    if not observation.listings:
        return unseen, []
    try:
        with _schedule(plan, _tools(observation), scope) as schedule, visit.connect() as client:
            verdicts = list(active.run(schedule, client, plan.scrubber, visit.deadline))
            if time.monotonic() >= visit.deadline:
                return verdicts, [_out_of_time(access)]
            return verdicts, [] if _still_answers(client, visit.deadline) else [_cut_short(_STOPPED)]
    except LiveError as error:
        return unseen, [unlisted(error, plan.scrubber)]


def _still_answers(client: Client, deadline: float) -> bool:
    try:
        client.request("tools/list", {}, deadline)
    except LiveError as error:
        return isinstance(error, RpcError) or error.status == 429
    return True


def _startup(visit: Visit, plan: Plan, access: Access, children: Children) -> Verdict:
    if visit.home is None:
        return inapplicable(startup.RULE, "Only a server that mcptrust starts can be traced.")
    return startup.check(plan, access, children, visit.home)


@contextmanager
def _schedule(plan: Plan, tools: Sequence[Item], scope: Scope) -> Iterator[active.Schedule]:
    with nullcontext() if ownership.remote_end(plan.target) else canaries.lay_bait() as bait:
        yield active.schedule(tools, scope.tools, bait)


def _scope_notes(plan: Plan, observation: Observation, scope: Scope) -> list[str]:
    """What a user may take to have been checked, and was not."""
    if not scope.active and not isinstance(plan.target, Endpoint):
        return ["only listed: the checks for a stdio server need --active"]
    if not (scope.active and observation.listings):
        return []
    names = [name for name, _ in active.schedule(_tools(observation), scope.tools, None).skipped]
    return [f"not called, as they look destructive (--tool includes one): {', '.join(names)}"] if names else []


def _tools(observation: Observation) -> list[Item]:
    return observation.listings[0].tools


def _out_of_time(access: Access) -> Finding:
    return _cut_short(f"they needed more than {access.timeout:g} s. Raise --timeout.")


def _cut_short(why: str) -> Finding:
    return catalogue.finding("MTC-META-002", f"The checks were not finished: {why}", basis="unfinished checks")
