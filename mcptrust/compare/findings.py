"""Telling a change's own findings from those that its base already had."""

from collections.abc import Callable, Mapping

from mcptrust.model.finding import Finding, key_of, subject_of
from mcptrust.model.steps import Checked, FindingKey


def pair_findings(
    base: Checked, head: Checked, subjects: Mapping[str, str], hide_the_same: Callable[[Finding, Finding], bool]
) -> dict[FindingKey, Finding]:
    """Each of the base's findings stands for one of the head's at most, so a second, equal one is new."""
    unpaired: dict[tuple[str, str], dict[str, list[Finding]]] = {}
    for old in base.findings:
        unpaired.setdefault((subject_of(old), old.content_id), {}).setdefault(old.location.path, []).append(old)
    paired: dict[FindingKey, Finding] = {}
    # A finding that stayed in its file has the first claim.
    for same_file in (True, False):
        for finding in head.findings:
            by_file = unpaired.get((subjects.get(subject_of(finding), ""), finding.content_id), {})
            groups = [by_file.get(finding.location.path, [])] if same_file else by_file.values()
            matches = ((group, old) for group in groups for old in group if hide_the_same(old, finding))
            if key_of(finding) not in paired and (match := next(matches, None)):
                match[0].remove(match[1])
                paired[key_of(finding)] = match[1]
    return paired


def base_subjects(base: Checked, head: Checked, base_ids: Mapping[str, str]) -> dict[str, str]:
    """For each target, agent context and file, what the base called it."""
    present = {context.id for context in head.contexts}
    subjects = {context.id: context.id for context in base.contexts if context.id in present} | dict(base_ids)
    vanished = {context.id for context in base.contexts} - present
    old_context = {one.target.id: one.target.context for one in base.targets}
    old_path = {f.content_id: f.location.path for one in base.contexts if one.id in vanished for f in one.findings}
    clues = [(one.target.context, old_context.get(base_ids.get(one.target.id, ""))) for one in head.targets]
    clues += [(f.location.path, old_path.get(f.content_id)) for one in head.contexts for f in one.findings]
    for now, then in clues:
        if now and now not in subjects and then in vanished:
            subjects[now] = then
            vanished.remove(then)
    return subjects
