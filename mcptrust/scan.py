"""A scan in five steps: collect, check, compare, enforce, report."""

from dataclasses import replace
from functools import cache

from mcptrust.checks.checker import Checker
from mcptrust.collect.checkout import refuse_sparse
from mcptrust.collect.request import Request
from mcptrust.collect.rules import Rules, load_rules
from mcptrust.collect.rules_in_force import RulesInForce, rules_in_force
from mcptrust.collect.tree import Collected, Collector
from mcptrust.enforce import organisation
from mcptrust.enforce.verdict import enforce
from mcptrust.inputs.files import WorkTree
from mcptrust.model.report import Report
from mcptrust.model.steps import Checked
from mcptrust.reports.line_hash import LineHashes
from mcptrust.reports.locate import locate
from mcptrust.reports.origin import origin_of
from mcptrust.text.source_lines import SourceLines


def scan(request: Request) -> Report:
    """Raises `McptrustError` if the job cannot be done. Whatever else goes wrong is a finding."""
    approval = cache(request.approval)
    request, files = replace(request, approval=approval), WorkTree(request.root)
    own = load_rules(files, request)
    refuse_sparse(request, own)

    steps = _Steps(request, Collector(request, files))
    report = steps.run(rules_in_force(request, own), own)
    if report.comparison and approval.cache_info().currsize:
        report = replace(report, comparison=replace(report.comparison, approval=approval()))
    if request.org_policy:
        # The repository's policy, excludes and waivers do not touch the organisation's.
        rules = Rules.of(request.org_policy)
        report = organisation.join(report, steps.run(RulesInForce(rules, rules), rules))
    return replace(report, line_hash=LineHashes(files), origin=origin_of(request.root))


class _Steps:
    """The steps under one policy. A further policy repeats only the cheap ones."""

    def __init__(self, request: Request, collector: Collector) -> None:
        self._request = request
        self._collector = collector
        self._checker = Checker()

    def run(self, rules: RulesInForce, own: Rules) -> Report:
        head = self._collector.head(rules.for_head)
        checked = self._check(head, rules.for_head)
        if self._request.base is None:
            return _report(enforce(checked, rules.for_head), head)

        from mcptrust.compare.trees import compare
        from mcptrust.enforce.change import enforce_change, once_merged

        base = self._collector.base(rules.for_base)
        delta = compare(base, self._check(base, rules.for_base), head, checked, self._request.covers)
        verdict = enforce_change(checked, delta, rules, self._request.approval, self._request.scope_all)
        if rules.edits and not rules.broken and verdict.passed and enforce(delta.base, rules.for_base).passed:
            verdict = once_merged(verdict, enforce(self._check(self._collector.head(own), own), own))
        return _report(verdict, head)

    def _check(self, tree: Collected, rules: Rules) -> Checked:
        lock_path = tree.lock.path if tree.lock else ""
        return self._checker.check(tree.targets, rules.check_settings(), tree.file_findings, tree.unlocked, lock_path)


def _report(verdict: Report, tree: Collected) -> Report:
    notices = verdict.notices + tree.notices
    verdict = replace(verdict, source_line=SourceLines(tree.files.read, tree.documents))
    return locate(
        replace(verdict, drift=tree.drift, files=tree.records, notices=notices, live=tree.live), tree.documents
    )
