"""The report as GitHub's Markdown: a pull request's comment, a job summary, or `--format markdown`."""

from collections.abc import Iterator, Mapping, Sequence

from mcptrust.model.levels import Coverage
from mcptrust.model.report import FileStatus, Report
from mcptrust.model.target import Use
from mcptrust.reports import account, common, tables, triage
from mcptrust.reports.markdown.changes import changed_target, rule_edits
from mcptrust.reports.markdown.findings import OPEN, findings_section
from mcptrust.reports.markdown.inline import Page, code, prose, some
from mcptrust.reports.markdown.layout import Entry, Group, fit, folded, section, size
from mcptrust.reports.markdown.targets import target_tables
from mcptrust.reports.markdown.trifectas import completed_trifectas
from mcptrust.reports.triage import Section
from mcptrust.text.escape import as_text, plural
from mcptrust.version import VERSION

__all__ = ["SUMMARY_LIMIT", "Page", "render", "render_error", "title"]

SUMMARY_LIMIT = 1_000_000
"""What a job summary may hold, in bytes. GitHub drops one over 1 MiB whole."""


def render(report: Report, page: Page | None = None, limit: int | None = None) -> str:
    """With a limit in bytes, the report opens by saying what was cut, and where to read it."""
    page = page or Page()
    entries, trifectas = triage.triage(report), completed_trifectas(report)
    findings = {key: findings_section(key, found, report, page) for key, found in entries.items()}
    sections = [
        *_what_to_do(report, page),
        *(findings[key] for key in findings if key in OPEN),
        *_changes(report, page, trifectas),
        *target_tables(report, page),
        *(findings[key] for key in findings if key not in OPEN),
        *_housekeeping(report, page),
    ]
    name = f" ({code(page.name)})" if page.name else ""
    facts = common.verdict(report).partition(": ")[2]
    opening = f"## {title(report)}{name}\n\n{_news(report, entries, bool(trifectas))}{facts[0].upper()}{facts[1:]}\n\n"
    whole = Group(opening, sections, _footer(page))
    if limit is None or size(whole) <= limit:
        return whole.text
    room_for_notice = min(limit // 3, 4000)
    text, labels = fit(whole, limit - room_for_notice)
    notice = _cut_notice(labels, _where_whole(size(whole), page), room_for_notice)
    return opening + notice + text.removeprefix(opening)


def title(report: Report) -> str:
    mark = "✅" if report.passed else "⏳" if common.awaits_approval(report) else "❌"
    return f"{mark} MCP check {common.outcome(report).lower()}"


def _cut_notice(labels: list[str], where: str, room: int) -> str:
    for count in (20, 8, 3, 1):
        notice = f"✂️ **Too long for GitHub: read the rest in {where}.** Cut here: {some(labels, count)}.\n\n"
        if labels and size(notice) <= room:
            return notice
    return f"✂️ **Too long for GitHub: read the rest in {where}.**\n\n"


def _where_whole(whole_size: int, page: Page) -> str:
    if whole_size <= SUMMARY_LIMIT:
        return f"the [job summary]({page.run_url})" if page.run_url else "the job summary"
    return "the job's log, or the file that the step's `markdown-file` output names"


def render_error(message: str) -> str:
    return f"## ❌ MCP check not done\n\nThe gate fails, since the scan could not be done:\n\n> {prose(message)}\n"


def _news(report: Report, entries: Mapping[Section, Sequence[triage.Entry]], opens_a_leak: bool) -> str:
    """What a change does, for a reader who stops at the first line."""
    if not (change := report.comparison):
        return ""
    touched = tables.count_kinds(target.kind for target in account.describe(change.changes, report))
    added = sum(entry.is_new and entry.worst.is_threat for found in entries.values() for entry in found)
    deeds = {
        **dict.fromkeys(account.effects(change.changes), True),
        f"adds {plural(added, 'finding')}": added,
        f"fixes {plural(change.fixed, 'finding')}": change.fixed,
        "opens a way to leak data": opens_a_leak,
        "edits the gate's rules": change.rule_edits,
        "edits the gate's workflow": change.workflow_edits,
    }
    done = _listed([deed for deed, holds in deeds.items() if holds])
    if touched:
        return f"**This change touches {_listed(touched)}.{f' It {done}.' * bool(done)}**<br>"
    otherwise = "edits only source or instruction text" if change.quiet_files else "touches no server or agent file"
    return f"**This change {done or otherwise}.**<br>"


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _what_to_do(report: Report, page: Page) -> Iterator[Entry]:
    targets = tables.targets(report)
    steps: list[Entry] = []
    for fix, violations in common.by_fix(common.reasons(report)).items():
        claims: dict[tuple[str, str], list[str]] = {}
        for one in violations:
            subject = targets[one.subject].name if one.subject in targets else one.subject
            claim = f"{prose(one.message)} ({code(common.policy_name(one))})"
            place = page.place(one.location, line=False) if subject != one.subject else ""
            claims.setdefault((code(subject) if subject else "", claim), []).append(place)
        lines = [
            f"{subject}{f' in {some(places, 3)}' if all(places) else ''} {claim}.<br>"
            for (subject, claim), places in claims.items()
        ]
        steps.append(Group("- ", lines, f"👉 {prose(fix)}\n"))
    if steps:
        yield Group("**What to do**\n\n", steps, label='"What to do"')
    if page.pin_command:
        starts = " It starts the servers, so read the change first." if " --run" in page.pin_command else ""
        advice = f"To pin, run this at the root of the branch and commit the lock.{starts}"
        yield f"{advice}\n\n```sh\n{page.pin_command}\n```\n\n"
    if notes := list(_notes(report, page)):
        yield Group("", [f"{note}\n\n" for note in notes], "")


def _notes(report: Report, page: Page) -> Iterator[str]:
    """What is waiting for whom, and what the verdict does not cover."""
    change = report.comparison
    if change:
        commit = f"commit {code(page.commit[:7])}" if page.commit else "its last commit"
        if change.workflow_edits:
            yield "⚠️ " + account.WORKFLOW_EDITED.format(", ".join(map(code, change.workflow_edits)))
        if waiting := some(code(edit.path) for edit in change.rule_edits if not edit.applied):
            yield (
                f"⏳ **The edits to {waiting} do not count yet.** They will after merging, or as soon as someone with "
                f"write access, who neither opened nor committed to this change, approves {commit}."
            )
        if change.approval.reviewers:
            yield f"Approved at {commit} by {some(map(code, change.approval.reviewers))}."
        changed = {one.server for one in change.changes}
        servers = (one for one in report.servers if one.id in changed and one.use is Use.LOADED)
        if unseen := some(code(one.name) for one in servers if one.coverage is Coverage.LAUNCH_ONLY):
            yield f"Only the launch of {unseen} was checked. `mcptrust pin --run` records the tools for review."
    if report.expiring_waivers:
        first = min(str(waiver.expires) for waiver in report.expiring_waivers)
        yield f"⏰ **{plural(len(report.expiring_waivers), 'waiver')} will expire within two weeks,** from {first} on."
    yield from map(prose, report.notices)


def _changes(report: Report, page: Page, trifectas: list[Entry]) -> Iterator[Entry]:
    for one in account.accounts(report):
        yield section(one.title, [changed_target(target, page) for target in one.targets])
    if trifectas:
        yield Group("", trifectas, "")
    if report.comparison and report.comparison.rule_edits:
        yield rule_edits(report.comparison.rule_edits)
    if report.comparison and (files := report.comparison.quiet_files):
        yield account.QUIETLY_CHANGED.format(some(map(code, files), 20)) + "\n\n"


def _housekeeping(report: Report, page: Page) -> Iterator[Entry]:
    for heading, waivers in common.waiver_lists(report).items():
        lines = [f"- {page.place(waiver.location)} {code(as_text(waiver.terms))}\n" for waiver in waivers]
        yield folded(f"{heading} ({len(lines)})", lines)
    skipped = [file for file in report.files if file.status is FileStatus.EXCLUDED]
    if lines := [f"- {code(file.path)}: {prose(file.reason or 'excluded')}\n" for file in skipped]:
        yield folded(f"Skipped files ({len(lines)})", lines)


def _footer(page: Page) -> str:
    parts = [
        f"mcptrust {VERSION}",
        page.commit and code(page.commit[:7]),
        page.run_url and f"[full report]({page.run_url})",
    ]
    return f"<sub>{' · '.join(filter(None, parts))}</sub>\n"
