"""Reading `.mtcignore` and a policy's `suppress`, and matching waivers to findings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import cache

from mcptrust.model.finding import CONTENT_DIGITS, Finding, Waiver
from mcptrust.model.location import Location, Pointer
from mcptrust.model.target import Target
from mcptrust.policy.globs import name_matches, path_matcher
from mcptrust.policy.load import PolicyChain
from mcptrust.policy.matching import means, names_of
from mcptrust.policy.pattern_index import PatternIndex
from mcptrust.policy.schema import WaiverEntry
from mcptrust.text.document import Document, Syntax, UnreadableError, parse
from mcptrust.text.records import read_record
from mcptrust.text.secrets import redact_value
from mcptrust.text.validation import invalid, refuse_duplicates

IGNORE_FILE = ".mtcignore"
EXPIRY_WARNING = timedelta(days=14)
_FORM = (
    "it must be a JSON array of waivers, such as "
    '[{"rule": "MTC-SUP-013", "path": "examples/**", "reason": "Samples that nobody starts"}]. '
    "To skip whole files, use `exclude` in mcptrust.yml"
)


def read_waivers(path: str, content: bytes) -> tuple[Waiver, ...]:
    """Raises `UnreadableError` with the line and the cause."""
    try:
        document = parse(path, content, Syntax.JSON)
    except UnreadableError as error:
        raise UnreadableError(f"{error.cause.rstrip('.')}; {_FORM}", path, error.line) from None
    if not isinstance(document.value, list | None):
        raise invalid(document, (), _FORM)
    refuse_duplicates(document)
    entries = (read_record(WaiverEntry, document, raw, (index,)) for index, raw in enumerate(document.value or ()))
    return tuple(one for index, entry in enumerate(entries) for one in _waivers(entry, document, (index,)))


def inline_waivers(chain: PolicyChain) -> tuple[Waiver, ...]:
    document = next((one for one in chain.documents if "suppress" in (one.value or {})), None)
    entries = enumerate(chain.policy.suppress)
    return tuple(one for index, entry in entries for one in _waivers(entry, document, ("suppress", index)))


def _waivers(entry: WaiverEntry, document: Document | None, at: Pointer) -> Iterator[Waiver]:
    """One for each fingerprint that the entry lists."""
    location = Location(document.path, at, span=document.span(at, False)) if document else None
    terms = redact_value({name: value for name, value in entry.given.items() if name != "expires"})
    listed = terms.pop("fingerprint", None)
    for fingerprint in listed if isinstance(listed, list) else [listed]:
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
        self._path_matcher = cache(lambda pattern: path_matcher([pattern]))
        named = [waiver for waiver in self._current if waiver.fingerprint]
        moved = _moved({str(waiver.fingerprint).lower() for waiver in named}, findings)
        self._by_fingerprint: dict[str, list[Waiver]] = {}
        for waiver in named:
            fingerprint = str(waiver.fingerprint).lower()
            self._by_fingerprint.setdefault(moved.get(fingerprint, fingerprint), []).append(waiver)
        self._others = [waiver for waiver in self._current if not waiver.fingerprint]
        self._index = PatternIndex([(one.rule, one.server, one.path, one.tool, one.field) for one in self._others])

    @property
    def unused(self) -> tuple[Waiver, ...]:
        return tuple(waiver for waiver in self._current if waiver not in self._used)

    @property
    def expiring(self) -> tuple[Waiver, ...]:
        return tuple(one for one in self._current if one.expires and one.expires <= self._soon and one in self._used)

    def apply(self, finding: Finding, target: Target | None) -> Finding:
        if not self._current:
            return finding
        fingerprints = (finding.fingerprint, *finding.former_fingerprints)
        candidates = [waiver for one in fingerprints for waiver in self._by_fingerprint.get(one, ())]
        if self._others:
            texts = (
                finding.rule,
                finding.location.path,
                finding.tool,
                finding.field,
                *(names_of(target) if target else ()),
            )
            candidates += [self._others[place] for place in self._index.candidates(texts)]
        matching = [waiver for waiver in candidates if self._covers(waiver, finding, target)]
        self._used.update(matching)
        return replace(finding, waiver=matching[0]) if matching else finding

    def _covers(self, waiver: Waiver, finding: Finding, target: Target | None) -> bool:
        # A former fingerprint can be that of another rule, under which the same text was reported.
        rule = None if (waiver.fingerprint or "").lower() in finding.former_fingerprints else waiver.rule
        named = ((rule, finding.rule), (waiver.tool, finding.tool), (waiver.field, finding.field))
        if any(pattern and (value is None or not name_matches(pattern, value)) for pattern, value in named):
            return False
        if waiver.path and not self._path_matcher(waiver.path)(finding.location.path):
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
