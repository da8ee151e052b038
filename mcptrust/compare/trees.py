"""The compare step: from a tree and its base to the changes between them, and which findings are new."""

from collections.abc import Callable

from mcptrust.collect.tree import Collected
from mcptrust.compare.changes import lock_changes, lost_listings, pair_targets, target_changes
from mcptrust.compare.findings import base_subjects, newly_enabled, newly_loaded, pair_findings
from mcptrust.compare.hidden_values import HiddenValues, is_secret
from mcptrust.compare.workflows import workflow_edits
from mcptrust.model.finding import gravity, key_of
from mcptrust.model.steps import Checked, Delta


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
        if not (old := paired.get(key_of(finding))) or gravity(old) < gravity(finding) or finding.server in enabled
    ]
    fresh_secrets = [one for one in new if is_secret(one) and key_of(one) not in paired]
    return Delta(
        base=base_checked,
        target_changes=(*target_changes(base_checked, checked, base_ids), *hidden.changes(base_ids)),
        lock_changes=tuple(lock_changes(base, head, covers)),
        base_subjects=subjects,
        base_findings=paired,
        new_findings=frozenset(map(key_of, new)),
        needs_new_waiver=frozenset(map(key_of, [*fresh_secrets, *(one for one in new if one.server in loaded)])),
        enabled=enabled,
        removed_lock=base.lock.path if base.lock and not head.lock else None,
        lost_listings=tuple(lost_listings(base, head, base_ids)) if base.lock and head.lock else (),
        workflow_edits=tuple(workflow_edits(base.files, head.files)),
        notices=base.notices,
    )
