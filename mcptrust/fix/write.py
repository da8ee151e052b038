"""`mcptrust fix --write`: changing the configs, and the lock with them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mcptrust.collect.request import Request
from mcptrust.fix.configs import Rewrite
from mcptrust.lock.entry import STALE
from mcptrust.lock.store import LOCK_FILE
from mcptrust.model.options import Access
from mcptrust.pin import pin
from mcptrust.scan import scan


@dataclass(frozen=True, slots=True)
class Written:
    pinned: tuple[str, ...] = ()
    """The servers whose entries in the lock were brought up to date."""
    stale: tuple[str, ...] = ()
    """Those of them whose locked tools were listed for the earlier launch."""
    unapproved: tuple[str, ...] = ()
    """The servers that already differed from the lock. Pinning them would approve more than these fixes."""


def write(request: Request, rewrites: Sequence[Rewrite]) -> Written:
    has_lock = bool(rewrites) and os.path.lexists(request.root / LOCK_FILE)
    before = _drifting(request) if has_lock else set()
    for rewrite in rewrites:
        rewrite.write()
    if not (changed := tuple(sorted(_drifting(request) - before)) if has_lock else ()):
        return Written(unapproved=tuple(sorted(before)))
    pinned = pin(replace(request, servers=changed))
    updated = tuple(one for one in changed if pinned.after.get(one) != pinned.before.get(one))
    stale = tuple(one for one in updated if one in pinned.after and STALE in pinned.after[one].listings)
    return Written(updated, stale, tuple(sorted(before | set(changed) - set(updated))))


def _drifting(request: Request) -> set[str]:
    return {change.server for change in scan(replace(request, access=Access())).drift}
