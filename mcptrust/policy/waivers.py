"""Reading `.mtcignore` and a policy's `suppress`, and matching waivers to findings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from itertools import accumulate, product

from mcptrust.model.finding import CONTENT_DIGITS, Finding, Waiver
from mcptrust.model.location import Location, Pointer
from mcptrust.model.target import Target
from mcptrust.policy.globs import fixed_start, name_matches, path_matcher
from mcptrust.policy.load import PolicyChain
from mcptrust.policy.matching import key_of, keys_of, means
from mcptrust.policy.schema import WaiverEntry
from mcptrust.text.document import Document, Syntax, UnreadableError, parse
from mcptrust.text.secrets import redact_value
from mcptrust.text.validation import invalid, refuse_duplicates, validate

IGNORE_FILE = ".mtcignore"
EXPIRY_WARNING = timedelta(days=14)
_FORM = (
    "it must be a JSON array of waivers, such as "
    '[{"rule": "MTC-SUP-013", "path": "examples/**", "reason": "Samples that nobody starts"}]. '
    "To skip whole files, use `exclude` in mcptrust.yml"
)

_Key = tuple[str | None, ...]
"""A fingerprint, a tool, a folder or file, and a server; None for any."""


def read_waivers(path: str, content: bytes) -> tuple[Waiver, ...]:
    """Raises `UnreadableError` with the line and the cause."""
    try:
        document = parse(path, content, Syntax.JSON)
    except UnreadableError as error:
        raise UnreadableError(f"{error.cause.rstrip('.')}; {_FORM}", path, error.line) from None
    if not isinstance(document.value, list | None):
        raise invalid(document, (), _FORM)
    refuse_duplicates(document)
    entries = (validate(WaiverEntry, document, raw, (index,)) for index, raw in enumerate(document.value or ()))
    return tuple(one for index, entry in enumerate(entries) for one in _waivers(entry, document, (index,)))


def inline_waivers(chain: PolicyChain) -> tuple[Waiver, ...]:
    document = next((one for one in chain.documents if "suppress" in (one.value or {})), None)
    entries = enumerate(chain.policy.suppress)
    return tuple(one for index, entry in entries for one in _waivers(entry, document, ("suppress", index)))


def _waivers(entry: WaiverEntry, document: Document | None, at: Pointer) -> Iterator[Waiver]:
    """One for each fingerprint that the entry lists."""
    location = Location(document.path, at, span=document.span(at, False)) if document else None
    terms = redact_value(entry.model_dump(exclude={"expires"}))
    for fingerprint in terms.pop("fingerprint") or [None]:
        yield Waiver(**terms, fingerprint=fingerprint, expires=entry.expires, location=location)


class WaiverMatcher:
    """Applies waivers, and remembers which were used."""

    def __init__(
        self,
        waivers: Sequence[Waiver],
        today: date,
        findings: Iterable[Finding] = (),
        may_waive: Callable[[Waiver, Finding], bool] | None = None,
    ) -> None:
        """`findings` are all those of the scan. `may_waive` can refuse a waiver that matches."""
        self._may_waive = may_waive
        self._soon = today + EXPIRY_WARNING
        self.expired = tuple(waiver for waiver in waivers if waiver.expires and waiver.expires < today)
        self._current = [waiver for waiver in waivers if not waiver.expires or waiver.expires >= today]
        self._used: set[Waiver] = set()
        self._paths = {waiver.path: path_matcher([waiver.path]) for waiver in self._current if waiver.path}
        # Filed under what they fix, so that a finding is not tried against the waivers of every other server.
        self._places: dict[_Key, list[int]] = {}
        moved = _moved({waiver.fingerprint.lower() for waiver in self._current if waiver.fingerprint}, findings)
        for place, waiver in enumerate(self._current):
            fingerprint = waiver.fingerprint and waiver.fingerprint.lower()
            for key in _keys_of_waiver(waiver, moved.get(fingerprint or "", fingerprint)):
                self._places.setdefault(key, []).append(place)

    @property
    def unused(self) -> tuple[Waiver, ...]:
        return tuple(waiver for waiver in self._current if waiver not in self._used)

    @property
    def expiring(self) -> tuple[Waiver, ...]:
        return tuple(one for one in self._current if one.expires and one.expires <= self._soon and one in self._used)

    def apply(self, finding: Finding, target: Target | None) -> Finding:
        if not self._current:
            return finding
        places = {place for key in _keys_of_finding(finding, target) for place in self._places.get(key, ())}
        candidates = sorted((self._current[place] for place in sorted(places)), key=lambda one: not one.fingerprint)
        matching = [waiver for waiver in candidates if self._covers(waiver, finding, target)]
        self._used.update(matching)
        return replace(finding, waiver=matching[0]) if matching else finding

    def _covers(self, waiver: Waiver, finding: Finding, target: Target | None) -> bool:
        named = ((waiver.rule, finding.rule), (waiver.tool, finding.tool), (waiver.field, finding.field))
        if any(pattern and (value is None or not name_matches(pattern, value)) for pattern, value in named):
            return False
        if waiver.path and not self._paths[waiver.path](finding.location.path):
            return False
        if self._may_waive and not self._may_waive(waiver, finding):
            return False
        if waiver.server is None:
            return True
        return target is not None and (
            waiver.server == target.id or name_matches(waiver.server, target.name) or means(waiver.server, target)
        )


def _moved(waived: set[str], findings: Iterable[Finding]) -> dict[str, str]:
    """A fingerprint for a place that is gone passes to one equal finding with no waiver, as after a renamed file."""
    if not waived:
        return {}
    present: set[str] = set()
    free: dict[str, set[str]] = {}
    for finding in findings:
        present.update(names := (finding.fingerprint, *finding.former_fingerprints))
        if waived.isdisjoint(names):
            free.setdefault(finding.content_id, set()).add(finding.fingerprint)
    ordered = {content: sorted(fingerprints) for content, fingerprints in free.items()}
    return {old: equal.pop() for old in sorted(waived - present) if (equal := ordered.get(old[:CONTENT_DIGITS]))}


def _keys_of_waiver(waiver: Waiver, fingerprint: str | None) -> Iterator[_Key]:
    tool, server = (None if not name or "*" in name else name for name in (waiver.tool, waiver.server))
    # The text can be an id or a name as it stands, and with a colon a package or URL too.
    for name in (server, key_of(server)) if server and ":" in server else (server,):
        yield fingerprint, tool, waiver.path and fixed_start(waiver.path), name


def _keys_of_finding(finding: Finding, target: Target | None) -> Iterator[_Key]:
    folders = accumulate(finding.location.path.split("/"), lambda parent, name: f"{parent}/{name}")
    servers = (target.name, *keys_of(target)) if target else ()
    fingerprints = (None, finding.fingerprint, *finding.former_fingerprints)
    return product(fingerprints, {None, finding.tool}, (None, *folders), (None, *servers))
