"""Whose policy and waivers judge a change: its base's, until its own edits to them are approved."""

from dataclasses import dataclass, replace

from mcptrust.collect.request import Request
from mcptrust.collect.rules import Rules, load_rules, policy_edits, waiver_edits, with_flags
from mcptrust.model.report import RuleEdit
from mcptrust.policy.load import preset
from mcptrust.text.document import UnreadableError


@dataclass(frozen=True)
class RulesInForce:
    for_base: Rules
    for_head: Rules
    edits: tuple[RuleEdit, ...] = ()
    broken: UnreadableError | None = None
    """Why the base's own rules could not be used."""


def rules_in_force(request: Request, own: Rules) -> RulesInForce:
    """`own` are those of the working tree."""
    if request.base is None:
        return RulesInForce(own, own)
    try:
        theirs = load_rules(request.base, request, is_base=True)
    except UnreadableError as error:
        if request.rules_from_head:
            return RulesInForce(own, own)
        default = Rules(with_flags(preset("default"), request))
        return RulesInForce(default, default, (*policy_edits(default, own), *waiver_edits(default, own)), error)
    to_policy, to_waivers = tuple(policy_edits(theirs, own)), tuple(waiver_edits(theirs, own))
    if request.rules_from_head:
        return RulesInForce(replace(own, waivers=theirs.waivers), own, _applied(to_policy + to_waivers))
    if not (to_policy or to_waivers):
        return RulesInForce(theirs, own)
    if request.approval().reviewers:
        return RulesInForce(theirs, own, _applied(to_policy + to_waivers))
    if theirs.policy.approval == "author" and request.approval().trusted_author:
        return RulesInForce(theirs, replace(theirs, waivers=own.waivers), to_policy + _applied(to_waivers))
    return RulesInForce(theirs, theirs, to_policy + to_waivers)


def _applied(edits: tuple[RuleEdit, ...]) -> tuple[RuleEdit, ...]:
    return tuple(replace(edit, applied=True) for edit in edits)
