"""A scan in five steps: collect, check, compare, enforce, report."""

from mcptrust.checks.checker import Checker
from mcptrust.collect.request import Request
from mcptrust.collect.rules_in_force import RulesInForce, rules_in_force
from mcptrust.collect.tree import Collected, Collector
from mcptrust.enforce import organisation
from mcptrust.enforce.verdict import enforce
from mcptrust.model.report import Report
from mcptrust.reports.assemble import assemble


def scan(request: Request) -> Report:
    """Raises `McptrustError` if the job cannot be done. Whatever else goes wrong is a finding."""
    own_rules, organisation_rules = rules_in_force(request)
    # Both remember their work, so a further tree or policy costs only what differs.
    collector, checker = Collector(request), Checker()
    verdict, tree = _judge(request, own_rules, collector, checker)
    if organisation_rules is None:
        return assemble(verdict, request.root, tree)
    second_verdict, second_tree = _judge(request, organisation_rules, collector, checker)
    return assemble(organisation.join(verdict, second_verdict), request.root, tree, second_tree)


def _judge(request: Request, rules: RulesInForce, collector: Collector, checker: Checker) -> tuple[Report, Collected]:
    head = collector.head(rules.for_head)
    checked = checker.check(head.to_check)
    if request.base is None:
        return enforce(checked, rules.for_head), head

    from mcptrust.compare.trees import compare
    from mcptrust.enforce.change import enforce_change, once_merged

    base = collector.base(rules.for_base)
    delta = compare(base, checker.check(base.to_check), head, checked, request.covers)
    verdict = enforce_change(checked, delta, rules, request.scope_all)
    if rules.edits and not rules.broken and verdict.passed and enforce(delta.base, rules.for_base).passed:
        verdict = once_merged(verdict, enforce(checker.check(collector.head(rules.own).to_check), rules.own))
    return verdict, head
