"""From a tree and its base to the changes between them, and which findings are new."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from mcptrust.collect.tree import Collected
from mcptrust.compare.agent_files import agent_file_changes
from mcptrust.compare.files import edited_source, file_changes
from mcptrust.compare.findings import base_subjects, pair_findings
from mcptrust.compare.hidden_values import HiddenValues, is_secret
from mcptrust.compare.pairing import newly_enabled, newly_loaded, pair_targets
from mcptrust.compare.servers import lock_changes, lost_listings, removed_server, server_changes
from mcptrust.compare.workflows import workflow_edits
from mcptrust.model.finding import Finding, key_of, severity_order
from mcptrust.model.levels import Gap
from mcptrust.model.report import Change, ChangeKind
from mcptrust.model.steps import Checked, Delta
from mcptrust.model.target import FileRole, TargetKind, Use

_GAPS_THAT_PASS = (Gap.TOOLS_NOT_READ, Gap.STOPPED_SHORT, Gap.NOT_FOLLOWED)


def compare(
    base: Collected, base_checked: Checked, head: Collected, checked: Checked, covers: Callable[[str], bool]
) -> Delta:
    """`covers` says whether a file is under the scanned paths."""
    base_ids = pair_targets(base, head)
    subjects = base_subjects(base_checked, checked, base_ids)
    hidden = HiddenValues(base, head)
    paired = pair_findings(base_checked, checked, subjects, hidden.are_equal)
    enabled, loaded = newly_enabled(base, head, base_ids), newly_loaded(base, head, base_ids)
    new = [
        finding
        for finding in checked.findings
        if (old := paired.get(key_of(finding))) is None
        or severity_order(old) < severity_order(finding)
        or finding.target in enabled
    ]
    fresh_secrets = [one for one in new if is_secret(one) and key_of(one) not in paired]
    changes = [
        *_target_changes(base, base_checked, head, checked, base_ids),
        *hidden.changes(base_ids),
        *_new_gaps(head, new, base_ids),
    ]
    quiet = [change for change in changes if _is_quiet(change)]
    quiet_files = {str(change.name) for change in quiet if change.part == "file"}.union(edited_source(base, head))
    return Delta(
        base=base_checked,
        target_changes=tuple(change for change in changes if not _is_quiet(change)),
        text_changes=tuple(change for change in quiet if change.target_kind is TargetKind.INSTRUCTIONS),
        lock_changes=tuple(lock_changes(base, head, covers)),
        quiet_files=tuple(sorted(quiet_files)),
        base_subjects=subjects,
        base_findings=paired,
        new_findings=frozenset(map(key_of, new)),
        needs_new_waiver=frozenset(map(key_of, [*fresh_secrets, *(one for one in new if one.target in loaded)])),
        enabled=enabled,
        removed_lock=base.lock.path if base.lock and not head.lock else None,
        lost_listings=tuple(lost_listings(base, head, base_ids)) if base.lock and head.lock else (),
        workflow_edits=tuple(workflow_edits(base.files, head.files)),
        notices=base.notices,
    )


def _target_changes(
    base: Collected, base_checked: Checked, head: Collected, checked: Checked, base_ids: Mapping[str, str]
) -> Iterator[Change]:
    on_base = {one.target.id: one for one in base_checked.targets}
    for now in checked.targets:
        target, then = now.target, on_base.get(base_ids.get(now.target.id, ""))
        if not target.personal:
            earlier = then.target if then else None
            yield from server_changes(then, now) if target.is_server else agent_file_changes(earlier, target)
            yield from file_changes(base, earlier, head, target)
    for base_id in sorted(on_base.keys() - base_ids.values()):
        gone = on_base[base_id].target
        yield from [removed_server(gone)] if gone.is_server else agent_file_changes(gone, None)
        for file in gone.files if gone.kind is TargetKind.INSTRUCTIONS else ():
            if file.role is FileRole.TEXT:
                yield Change(gone.id, ChangeKind.REMOVED, "file", file.path, file.role.value, target_kind=gone.kind)


def _new_gaps(head: Collected, new: Iterable[Finding], base_ids: Mapping[str, str]) -> Iterator[Change]:
    """A gap does not fail, so one that a change opens in a loaded target must at least be seen."""
    loaded = {one.id: one for one in head.targets if one.use is Use.LOADED and one.id in base_ids}
    for gap in new:
        if gap.gap in _GAPS_THAT_PASS and (target := loaded.get(gap.target or "")):
            yield Change(
                target.id, ChangeKind.ADDED, "gap", after=gap.message, location=gap.location, target_kind=target.kind
            )


def _is_quiet(change: Change) -> bool:
    """Everyday work on a server's source or on instruction text calls for no comment."""
    if change.target_kind is TargetKind.INSTRUCTIONS:
        return change.part in ("target", "gap") or (change.part, change.field) == ("file", FileRole.TEXT)
    return change.target_kind is TargetKind.SERVER and (change.part, change.field) == ("file", FileRole.SOURCE)
