"""Making each finding's fingerprint its own: by its server's name and, where that is not enough, by its place."""

from collections import Counter
from dataclasses import replace

from mcptrust import catalogue
from mcptrust.model.finding import CONTENT_DIGITS, Finding
from mcptrust.model.location import Location
from mcptrust.model.steps import Checked
from mcptrust.model.target import Target


def for_target(finding: Finding, target: Target) -> Finding:
    # The name tells two entries of a config apart. A manifest's may be that of its file, which can be renamed.
    name = target.name if target.client or not target.in_repository else ""
    # What a release found in an agent's settings belonged to no target, and so had no name in its fingerprint.
    former = (catalogue.fingerprint(name, one) if target.is_server else one for one in finding.former_fingerprints)
    return replace(
        finding,
        server=target.id if target.is_server else None,
        target=target.id,
        fingerprint=catalogue.fingerprint(name, finding.fingerprint),
        former_fingerprints=tuple(former),
    )


def told_apart(checked: Checked) -> Checked:
    """Equal findings in several places get fingerprints that end in their file and their number in it."""
    places: dict[str, dict[Location, None]] = {}
    for finding in checked.findings:
        places.setdefault(finding.fingerprint, {})[finding.location] = None
    own: dict[tuple[str, Location], str] = {}
    for shared, locations in places.items():
        seen: Counter[str] = Counter()
        for location in sorted(locations, key=lambda one: one.line or 0) if len(locations) > 1 else ():
            seen[location.path] += 1
            place = catalogue.fingerprint(location.path, str(seen[location.path]))
            own[shared, location] = shared[:CONTENT_DIGITS] + place[CONTENT_DIGITS:]
    if not own:
        return checked

    def renamed(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
        return tuple(
            replace(one, fingerprint=fingerprint, former_fingerprints=(one.fingerprint, *one.former_fingerprints))
            if (fingerprint := own.get((one.fingerprint, one.location)))
            else one
            for one in findings
        )

    return replace(
        checked,
        targets=tuple(replace(one, findings=renamed(one.findings)) for one in checked.targets),
        contexts=tuple(replace(one, findings=renamed(one.findings)) for one in checked.contexts),
    )
