"""Findings as people read them: one entry for each place, sorted by what the reader has to do about it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from mcptrust import catalogue
from mcptrust.checks.injection.findings import NEEDS_A_READER
from mcptrust.checks.network import REMOTE
from mcptrust.lock.drift import NO_SUCH_SERVER
from mcptrust.model.finding import Finding, Rule, Step, is_serious, key_of, subject_of
from mcptrust.model.levels import Axis, Gap, Status
from mcptrust.model.report import Report
from mcptrust.model.target import Use
from mcptrust.reports import common, tables

_SHOWN_ELSEWHERE = (REMOTE.id, NO_SUCH_SERVER.id)
"""A remote endpoint is in the table of servers, and a lock entry with no server is among the lock's differences."""


class Section(StrEnum):
    """In the order in which they are shown. Each value is a heading."""

    URGENT = "Findings"
    ROTATE = "Secrets to rotate"
    READ = "Text to read"
    MINOR = "Minor findings"
    GAPS = "Not checked"
    EXISTING = "Findings that the base already had"
    EXAMPLES = "Findings in examples"
    CAPABILITIES = "Capabilities and notes, which never lower a grade"
    WAIVED = "Waived findings"


ADVICE = {
    Section.ROTATE: "A waiver keeps these from failing for now, but they are in the repository and its history. "
    "Revoke each one, and take its successor from the environment.",
    Section.READ: "These do not fail the check, but could be orders to the model. Please read them.",
}


@dataclass(frozen=True)
class Entry:
    """The findings of one place, and of its copies, as where several clients' configs repeat a server."""

    section: Section
    copies: tuple[tuple[Finding, ...], ...]
    """For each place its findings, worst first."""
    name: str | None
    """Its target's."""
    blocks: bool
    is_example: bool

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.copies[0]

    @property
    def worst(self) -> Finding:
        return self.copies[0][0]

    @property
    def rule(self) -> Rule:
        return catalogue.rule(self.worst.rule)

    @property
    def places(self) -> list[Finding]:
        return [findings[0] for findings in self.copies]

    @property
    def is_new(self) -> bool:
        return any(finding.status is Status.NEW for finding in self.findings)

    @cached_property
    def steps(self) -> list[Step]:
        return list(dict.fromkeys(step for one in self.findings for step in one.code_flow + one.related))

    @property
    def others(self) -> list[tuple[Finding, str | None]]:
        """The further findings, each with its message, unless the worst one's says as much."""
        is_one_text = self.rule.family == NEEDS_A_READER.family and self.worst.field is not None
        return [
            (one, None if is_one_text and catalogue.rule(one.rule).family == self.rule.family else one.message)
            for one in self.findings[1:]
        ]

    @property
    def waiver(self) -> str | None:
        """One line for `.mtcignore` that covers all of it, and lapses when the evidence changes."""
        if self.worst.waiver or common.is_missing_report(self.worst) or not (self.blocks or self.worst.is_threat):
            return None
        every = [finding for findings in self.copies for finding in findings]
        fingerprints = list(dict.fromkeys(finding.fingerprint for finding in every))
        terms = {
            "rule": _pattern_for({finding.rule for finding in every}),
            "fingerprint": fingerprints if len(fingerprints) > 1 else fingerprints[0],
            "reason": "WHY THIS IS SAFE",
        }
        return json.dumps(terms)


def level(finding: Finding) -> str:
    return "capability" if finding.axis is Axis.CAPABILITY else finding.severity


def triage(report: Report, *, everything: bool = False) -> dict[Section, list[Entry]]:
    """The sections that have an entry. Without `everything`, what another part of the report says is left out."""
    blocking, targets = common.blocking(report), tables.targets(report)
    examples = {target.id for target in targets.values() if target.use is Use.EXAMPLE}
    changed = {change.server for change in report.drift}
    places: dict[tuple[object, ...], list[Finding]] = {}
    for finding in report.findings:
        blocks = not finding.waiver and key_of(finding) in blocking
        is_drift = common.is_lock_difference(finding) and finding.target in changed
        is_in_table = not blocks and (finding.gap is Gap.TOOLS_NOT_LISTED or finding.rule in _SHOWN_ELSEWHERE)
        if everything or finding.waiver or not (is_drift or is_in_table):
            # Only threats are read together: each note or waiver has a line of its own.
            kind = common.is_lock_difference(finding) if blocks or finding.is_threat else key_of(finding)
            where = (subject_of(finding), finding.location.path, finding.location.line, finding.tool, finding.field)
            places.setdefault((*where, kind), []).append(finding)
    copies: dict[tuple[bool, bool, object], list[tuple[Finding, ...]]] = {}
    for findings in places.values():
        blocks = not findings[0].waiver and not blocking.isdisjoint(map(key_of, findings))
        is_example = findings[0].target in examples
        contents = tuple((one.content_id, one.status, one.waiver and one.waiver.reason) for one in findings)
        copies.setdefault((blocks, is_example, contents), []).append(tuple(findings))
    sections: dict[Section, list[Entry]] = {section: [] for section in Section}
    for (blocks, is_example, _), alike in copies.items():
        target = targets.get(alike[0][0].target or "")
        section = Section.URGENT if blocks else _section(alike[0], is_example)
        sections[section].append(Entry(section, tuple(alike), target.name if target else None, blocks, is_example))
    sections[Section.URGENT].sort(key=lambda entry: not entry.blocks)
    return {section: entries for section, entries in sections.items() if entries}


def _section(findings: tuple[Finding, ...], is_example: bool) -> Section:
    """For findings that do not fail the gate."""
    worst, news = findings[0], [finding for finding in findings if finding.status is not Status.EXISTING]
    if worst.waiver:
        return Section.ROTATE if common.needs_rotation(worst) else Section.WAIVED
    if is_example:
        return Section.EXAMPLES
    if not news:
        return Section.EXISTING
    if any(map(is_serious, news)):
        return Section.URGENT
    if any(finding.rule == NEEDS_A_READER.id for finding in news):
        return Section.READ
    if worst.is_threat:
        return Section.MINOR
    return Section.GAPS if worst.gap else Section.CAPABILITIES


def _pattern_for(rules: Iterable[str]) -> str:
    first, *others = rules
    if not others:
        return first
    family = "-".join(first.split("-")[:2])
    return f"{family}-*" if all(other.startswith(f"{family}-") for other in others) else "MTC-*"
