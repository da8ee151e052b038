"""Findings: in full where a reviewer must act on them, and a line each otherwise."""

from collections.abc import Iterator, Mapping, Sequence

from mcptrust import catalogue
from mcptrust.model.finding import Finding, Step, is_serious
from mcptrust.model.levels import Axis, Severity, Status
from mcptrust.model.report import Report
from mcptrust.reports import common
from mcptrust.reports.markdown.inline import Page, code, prose, some
from mcptrust.reports.markdown.layout import Entry, Group, folded, section
from mcptrust.text.escape import harden_json

_MARKS = {Severity.CRITICAL: "🔴", Severity.HIGH: "🟠", Severity.MEDIUM: "🟡"}
_LOCK_RULES = ("MTC-TOFU-001", "MTC-TOFU-005")
"""Each is one of `Report.drift`, which is shown as a diff, and `pin` rather than a waiver clears it."""

Repeats = Sequence[Finding]
"""One finding, in each of the client files that repeat its server."""


class Findings:
    def __init__(self, report: Report, page: Page, names: Mapping[str, str]) -> None:
        self._page = page
        self._names = names
        self._new = report.comparison is not None
        self._urgent: list[Repeats] = []
        self._lesser: dict[str, list[Repeats]] = {"minor": [], "powers": [], "old": [], "waived": []}
        blocking = common.blocking(report)
        for group in common.group_repeats(report.findings):
            first = group[0]
            is_old = first.status is Status.EXISTING
            if first.waiver:
                self._lesser["waived"].append(group)
            elif any(common.blocks(one, blocking) for one in group) or (is_serious(first) and not is_old):
                self._urgent.append(group)
            else:
                self._lesser["old" if is_old else "minor" if first.is_threat else "powers"].append(group)

    @property
    def added(self) -> int:
        return sum(group[0].status is Status.NEW for group in self._urgent + self._lesser["minor"])

    def leading(self) -> Iterator[Entry]:
        """One entry for each text that has findings, since a poisoned description raises several."""
        by_text: dict[tuple[str | None, ...], list[Repeats]] = {}
        unpinned: dict[tuple[str, str], list[Repeats]] = {}
        for group in self._urgent:
            first = group[0]
            subject = self._names.get(first.server or "", first.location.path)
            if first.rule in _LOCK_RULES:
                unpinned.setdefault((first.rule, subject), []).append(group)
            else:
                by_text.setdefault((subject, first.tool, first.field, str(first.location)), []).append(group)
        entries: list[Entry] = [self._full(groups) for groups in by_text.values()]
        if unpinned:
            lines = [self._unpinned(name, groups) for (_, name), groups in unpinned.items()]
            entries.append(Group("**Against the lock**\n\n" * bool(entries), lines))
        if minor := self._lesser["minor"]:
            entries.append(Group("**Minor**\n\n" * bool(entries), [self._line(group) for group in minor]))
        if entries:
            all_new = self._new and all(group[0].status is Status.NEW for group in self._urgent)
            yield section("New findings" if all_new else "Findings", entries)

    def folded(self) -> Iterator[Entry]:
        titles = {
            "powers": f"{'New capabilities' if self._new else 'Capabilities'} and notes, which never lower a grade",
            "old": "Findings that the base already had",
            "waived": "Waived findings",
        }
        for key, title in titles.items():
            if groups := self._lesser[key]:
                yield folded(f"{title} ({len(groups)})", [self._line(group) for group in groups], label=f'"{title}"')

    def _full(self, groups: Sequence[Repeats]) -> Group:
        worst = groups[0][0]
        rule = catalogue.rule(worst.rule)
        title = f"{_MARKS.get(worst.severity, '⚪')} **{self._subject(worst) or 'File'}**"
        more = self._how_to_waive(groups).text if common.can_waive(worst) else ""
        shown = self._steps(worst.related)
        opening = " · ".join(filter(None, [title, self._places(groups[0]), *shown]))
        bullets = [self._bullet(group[0], shown) for group in groups]
        return Group(f"{opening}\n\n", bullets, f"\n**Fix:** {prose(rule.fix)}\n\n{more}")

    def _how_to_waive(self, groups: Sequence[Repeats]) -> Group:
        waivers = ",\n".join(harden_json(common.waiver_for(group[0])) for group in groups)
        why = prose(catalogue.rule(groups[0][0].rule).why)
        counts = " It counts once a reviewer approves this change." * self._new
        how = f"{why}\n\nIf this is safe, add it to the array in `.mtcignore`.{counts}\n\n"
        return folded("Why it matters, and how to waive it", [f"```json\n{waivers}\n```\n"], how)

    def _bullet(self, finding: Finding, shown: list[str]) -> str:
        """`shown` collects what this text's findings have quoted, so that nothing is quoted twice."""
        lines = [f"{_heading(finding)}. {prose(finding.message)}"]
        if finding.evidence and not any(finding.evidence.strip("…") in earlier for earlier in shown):
            shown.append(finding.evidence)
            lines.append(code(finding.evidence))
        steps = [step for step in self._steps(finding.code_flow + finding.related) if step not in shown]
        shown += steps
        return f"- {'<br>'.join(lines + steps)}\n"

    def _steps(self, steps: Sequence[Step]) -> list[str]:
        return [f"{self._page.place(one.location)} {prose(one.note)}".strip() for one in steps]

    def _unpinned(self, name: str, groups: Sequence[Repeats]) -> str:
        first, places = groups[0][0], self._places([one for group in groups for one in group])
        return f"- {_heading(first)}: {', '.join(filter(None, [code(name), places]))}\n"

    def _line(self, group: Repeats) -> str:
        first = group[0]
        where = ", ".join(filter(None, [self._subject(first), self._places(group)]))
        text = prose(first.message)
        if waiver := first.waiver:
            text = f"Reason: {code(waiver.reason)}{f', until {waiver.expires}' if waiver.expires else ''}"
        return f"- {_heading(first)}: {where}. {text}\n"

    def _subject(self, finding: Finding) -> str:
        name = finding.server and self._names.get(finding.server, finding.server)
        return " › ".join(code(part) for part in (name, finding.tool, finding.field) if part)

    def _places(self, group: Repeats) -> str:
        return some(filter(None, (self._page.place(one.location) for one in group)))


def _heading(finding: Finding) -> str:
    level = "capability" if finding.axis is Axis.CAPABILITY else finding.severity
    return f"**{prose(catalogue.rule(finding.rule).title)}** ({level}, `{finding.rule}`)"
