"""What `--verbose` shows: what was read, what was skipped, and why."""

import logging
from collections.abc import Callable

from mcptrust.inputs.inventory import Inventory
from mcptrust.inputs.prefilter import syntax_of
from mcptrust.model.report import FileStatus

log = logging.getLogger("mcptrust")


def logging_exclusions(excluded: Callable[[str], bool]) -> Callable[[str], bool]:
    seen: set[str] = set()

    def logged(path: str) -> bool:
        if (is_excluded := excluded(path)) and path not in seen:
            seen.add(path)
            log.info("skipped %s: the policy excludes it", path)
        return is_excluded

    return logged if log.isEnabledFor(logging.INFO) else excluded


def log_inventory(inventory: Inventory) -> None:
    if not log.isEnabledFor(logging.INFO):
        return
    for record in inventory.files:
        verbs = {FileStatus.SCANNED: "read", FileStatus.UNREADABLE: "could not read", FileStatus.EXCLUDED: "skipped"}
        log.info("%s %s%s", verbs[record.status], record.path, f": {record.reason}" if record.reason else "")
    read = {record.path for record in inventory.files} | {one.path for t in inventory.targets for one in t.files}
    unread = [path for path in inventory.other_paths if path not in read]
    for path in filter(syntax_of, unread):
        log.info("skipped %s: no client loads it, and it declares no server or tool", path)
    if others := sum(not syntax_of(path) for path in unread):
        log.info("skipped %d other files: they are no server's code, and nothing names them", others)
    for target in inventory.targets:
        coverage = f", {target.coverage}" if target.is_server else ""
        log.info("found %s (%s, %s%s)", target.id, target.kind, target.use, coverage)
        for file in target.files:
            log.info("followed %s from %s (%s)", file.path, target.id, file.role)
        for gap in target.gaps:
            log.info("not seen in %s: %s", target.id, gap.message)
