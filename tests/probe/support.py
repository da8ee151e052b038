from mcptrust.inputs.typed import target_for_command, target_for_url
from mcptrust.model.options import Access
from mcptrust.policy.schema import Policy
from mcptrust.probe.run import Scope, probe


def run(target, scope=None, **access):
    target = target_for_url(target) if target.startswith("http") else target_for_command(target)
    return probe(target, Policy(), Access(**access), scope or Scope())


def ended(observation, outcome):
    """The checks with this outcome, by their rule's id without `MTC-`."""
    return {check.rule.removeprefix("MTC-"): check for check in observation.checks if check.outcome == outcome}


def severities(observation):
    return {found.rule.removeprefix("MTC-"): found.severity for found in observation.findings}
