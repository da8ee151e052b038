"""The report as GitHub's Markdown: a pull request's comment, a job summary, or `--format markdown`."""

from collections.abc import Iterator, Mapping

from mcptrust.model.levels import Coverage
from mcptrust.model.report import Change, FileStatus, Report, ServerReport
from mcptrust.model.target import Outcome
from mcptrust.reports import common
from mcptrust.reports.markdown.changes import changed_servers, completed_trifectas, rule_edits, server_name
from mcptrust.reports.markdown.findings import Findings
from mcptrust.reports.markdown.inline import Page, code, prose, row, some
from mcptrust.reports.markdown.layout import Entry, Group, fit, folded, section, size
from mcptrust.text.escape import as_text, plural
from mcptrust.version import VERSION

__all__ = ["SUMMARY_LIMIT", "Page", "render", "render_error"]

SUMMARY_LIMIT = 1_000_000
"""What a job summary may hold, in bytes. GitHub drops one over 1 MiB whole."""


def render(report: Report, page: Page | None = None, limit: int | None = None) -> str:
    """With a limit in bytes, the report opens by saying what was cut, and where to read it."""
    page = page or Page()
    names = {server.id: server.name for server in report.servers}
    findings = Findings(report, page, names)
    sections = [
        *_what_to_do(report, page, names),
        *findings.leading(),
        *_changes(report, page, names),
        *_servers(report, page),
        *findings.folded(),
        *_housekeeping(report, page),
    ]
    outcome, _, facts = common.verdict(report).partition(": ")
    title = f"{'✅' if report.passed else '❌'} MCP check {outcome.lower()}"
    name = f" ({code(page.name)})" if page.name else ""
    opening = f"## {title}{name}\n\n{_news(report, names, findings)}{facts[0].upper()}{facts[1:]}\n\n"
    whole = Group(opening, sections, _footer(page))
    if limit is None or size(whole) <= limit:
        return whole.text
    room_for_notice = min(limit // 3, 4000)
    text, labels = fit(whole, limit - room_for_notice)
    notice = _cut_notice(labels, _where_whole(size(whole), page), room_for_notice)
    return opening + notice + text.removeprefix(opening)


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


def _news(report: Report, names: Mapping[str, str], findings: Findings) -> str:
    """What a change does, for a reader who stops at the first line."""
    if not (change := report.comparison):
        return ""
    touched = {server_name(one.server, names) for one in change.changes}
    deeds = {
        f"touches {plural(len(touched), 'server')}": touched,
        f"adds {plural(findings.added, 'finding')}": findings.added,
        f"fixes {plural(change.fixed, 'finding')}": change.fixed,
        "completes a trifecta": any(completed_trifectas(report, names)),
        "edits the gate's rules": change.rule_edits,
    }
    *most, last = [deed for deed, done in deeds.items() if done] or ["touches no server"]
    return f"**This change {', '.join(most)}{' and ' * bool(most)}{last}.**<br>"


def _what_to_do(report: Report, page: Page, names: Mapping[str, str]) -> Iterator[Entry]:
    by_fix: dict[str, dict[tuple[str, str], list[str]]] = {}
    for violation in common.reasons(report):
        subject = names.get(violation.subject or "", violation.subject)
        claim = f"{prose(violation.message)} ({code(common.policy_name(violation))})"
        places = by_fix.setdefault(violation.fix, {}).setdefault((code(subject) if subject else "", claim), [])
        places.append(page.place(violation.location, line=False) if subject != violation.subject else "")
    steps: list[Entry] = []
    for fix, claims in by_fix.items():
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
    if notes := list(_standing(report, page)):
        yield Group("", [f"{note}\n\n" for note in notes], "")


def _standing(report: Report, page: Page) -> Iterator[str]:
    """What is waiting for whom, and what the verdict does not cover."""
    if change := report.comparison:
        commit = f"commit {code(page.commit[:7])}" if page.commit else "its last commit"
        if waiting := some(code(edit.path) for edit in change.rule_edits if not edit.applied):
            yield (
                f"⏳ **The edits to {waiting} do not count yet.** They will after merging, or as soon as someone with "
                f"write access, who neither opened nor committed to this change, approves {commit}."
            )
        if change.approval.reviewers:
            yield f"Approved at {commit} by {some(map(code, change.approval.reviewers))}."
    if unseen := some(code(one.name) for one in report.servers if one.coverage is Coverage.LAUNCH_ONLY):
        yield f"The tools of {unseen} were {prose(common.COVERAGE[Coverage.LAUNCH_ONLY])}."
    yield from map(prose, report.notices)


def _changes(report: Report, page: Page, names: Mapping[str, str]) -> Iterator[Entry]:
    # An edit that was not pinned is both drift and a change. It is shown as the latter.
    approved = set(map(_identity, report.comparison.changes if report.comparison else ()))
    if drift := [one for one in report.drift if _identity(one) not in approved]:
        yield section("Differences from the lock", changed_servers(drift, page, names))
    if change := report.comparison:
        servers = changed_servers(change.changes, page, names)
        trifectas = list(completed_trifectas(report, names))
        if servers or trifectas:
            parts = [Group("", entries, "") for entries in (servers, trifectas) if entries]
            yield section("What this change approves", parts)
        if change.rule_edits:
            yield rule_edits(change.rule_edits)


def _identity(change: Change) -> str:
    return as_text([change.server, change.summary, change.before, change.after])


def _servers(report: Report, page: Page) -> Iterator[Entry]:
    if not report.servers:
        return
    alike: dict[tuple[str, ...], list[ServerReport]] = {}
    for server in sorted(report.servers, key=lambda one: (one.score.grade.rank, one.score.value)):
        alike.setdefault(_cells(server), []).append(server)
    rows: list[Entry] = [
        row(cells[0], some((page.place(one.location, line=False) for one in servers), 4), *cells[1:])
        for cells, servers in alike.items()
    ]
    header = row("Server", "In", "Grade", "Capability", "Tools") + row(*["---"] * 5)
    coverages = sorted({server.coverage for server in report.servers}, key=lambda one: one.rank)
    notes = [f"- {coverage}: tools {prose(common.COVERAGE[coverage])}\n" for coverage in coverages]
    notes += dict.fromkeys(f"- {code(one.name)}: {prose(note)}\n" for one in report.servers for note in one.notes)
    parts = [Group(header, rows), Group("", notes)]
    yield (
        folded(f"All servers ({len(rows)})", parts, label="the table of servers")
        if report.comparison
        else section("Servers", parts)
    )
    checks = [
        row(
            code(server.name),
            f"`{check.rule}`",
            f"**{check.outcome}**" if check.outcome is Outcome.FAIL else check.outcome,
            prose(check.summary),
        )
        for server in report.servers
        for check in server.checks
    ]
    if checks:
        header = row("Server", "Check", "Outcome", "Detail") + row(*["---"] * 4)
        yield folded(f"Endpoint checks ({len(checks)})", checks, header)


def _cells(server: ServerReport) -> tuple[str, ...]:
    origin = str(server.package or server.url or "")
    name = code(server.name) + " (disabled)" * server.disabled + (f"<br>{code(origin)}" if origin else "")
    grade = f"{server.score.grade} ({server.score.value})"
    if server.coverage is Coverage.LAUNCH_ONLY:
        return name, grade, "unknown", server.coverage
    return name, grade, server.capability, f"{len(server.tools)} ({server.coverage})"


def _housekeeping(report: Report, page: Page) -> Iterator[Entry]:
    waivers = [
        f"- {state}: {page.place(waiver.location)} {code(as_text(waiver.terms))}\n"
        for state, found in (("Expired", report.expired_waivers), ("Unused", report.unused_waivers))
        for waiver in found
    ]
    if waivers:
        yield folded(f"Expired and unused waivers ({len(waivers)})", waivers)
    if excluded := [f"- {code(file.path)}\n" for file in report.files if file.status is FileStatus.EXCLUDED]:
        yield folded(f"MCP files that the policy excludes ({len(excluded)})", excluded)


def _footer(page: Page) -> str:
    parts = [
        f"mcptrust {VERSION}",
        page.commit and code(page.commit[:7]),
        page.run_url and f"[full report]({page.run_url})",
    ]
    return f"<sub>{' · '.join(filter(None, parts))}</sub>\n"
