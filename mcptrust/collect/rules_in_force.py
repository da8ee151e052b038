"""Whose policy and waivers judge a change: its base's, until its own edits to them are approved."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from mcptrust.collect.checkout import refuse_sparse
from mcptrust.collect.request import Request
from mcptrust.collect.rules import Rules, load_rules, policy_edits, waiver_edits, with_flags
from mcptrust.inputs.files import FileSource, WorkTree
from mcptrust.model.report import Approval, RuleEdit
from mcptrust.policy.load import preset
from mcptrust.text.document import UnreadableError


class LazyApproval:
    """Asks the code host at most once, and only when the answer matters."""

    def __init__(self, ask: Callable[[], Approval]) -> None:
        self._ask = ask
        self.answer: Approval | None = None

    def __call__(self) -> Approval:
        self.answer = self.answer or self._ask()
        return self.answer


@dataclass(frozen=True)
class RulesInForce:
    for_base: Rules
    for_head: Rules
    own: Rules
    """Those of the working tree, which hold once the change is merged."""
    approval: LazyApproval
    edits: tuple[RuleEdit, ...] = ()
    broken: UnreadableError | None = None
    """Why the base's own rules could not be used."""


def rules_in_force(request: Request) -> tuple[RulesInForce, RulesInForce | None]:
    """The repository's, and the organisation's if there are any. No file of the repository touches the latter."""
    own, approval = load_rules(WorkTree(request.root), request), LazyApproval(request.approval)
    refuse_sparse(request, own)
    rules = RulesInForce(own, own, own, approval)
    central = Rules.of(request.organisation.policy) if request.organisation else None
    return (
        _for_change(rules, request.base, request) if request.base else rules,
        RulesInForce(central, central, central, approval) if central else None,
    )


def _for_change(rules: RulesInForce, base: FileSource, request: Request) -> RulesInForce:
    own = rules.own
    try:
        theirs = load_rules(base, request, is_base=True)
    except UnreadableError as error:
        if request.rules_from_head:
            return rules
        default = Rules(with_flags(preset("default"), request))
        edits = (*policy_edits(default, own), *waiver_edits(default, own))
        return replace(rules, for_base=default, for_head=default, edits=edits, broken=error)
    to_policy, to_waivers = tuple(policy_edits(theirs, own)), tuple(waiver_edits(theirs, own))
    if request.rules_from_head:
        return replace(rules, for_base=replace(own, waivers=theirs.waivers), edits=_applied(to_policy + to_waivers))
    rules = replace(rules, for_base=theirs)
    if not (to_policy or to_waivers) or rules.approval().reviewers:
        return replace(rules, edits=_applied(to_policy + to_waivers))
    if theirs.policy.approval == "author" and rules.approval().trusted_author:
        return replace(rules, for_head=replace(theirs, waivers=own.waivers), edits=to_policy + _applied(to_waivers))
    return replace(rules, for_head=theirs, edits=to_policy + to_waivers)


def _applied(edits: tuple[RuleEdit, ...]) -> tuple[RuleEdit, ...]:
    return tuple(replace(edit, applied=True) for edit in edits)
