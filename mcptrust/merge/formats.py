"""An inventory in each format. Those for people open with what needs action."""

from collections.abc import Iterator

from mcptrust import reports
from mcptrust.merge import cyclonedx
from mcptrust.merge.actions import Need, Repository, by_owner, few, repositories
from mcptrust.model.report import Report
from mcptrust.model.target import Use
from mcptrust.reports import common, inventory, markdown, tables, terminal
from mcptrust.reports.console import Console
from mcptrust.reports.markdown.inline import code, prose, row, table
from mcptrust.reports.markdown.layout import folded

_COLUMNS = ("Server", "Version", "Lowest grade", "Where")


def render(report: Report, format: str, *, colour: bool = False, details: bool = False) -> str:
    """With `details`, the terminal and Markdown forms go on to the usual report, over all the repositories."""
    match format:
        case "terminal":
            rest = "\n" + terminal.render(report, colour=colour, details=True) if details else ""
            return _terminal(report, colour, details) + rest
        case "markdown":
            return _markdown(report, details) + (markdown.render(report) if details else "")
        case "html":
            return _html(report)
        case "cyclonedx":
            return cyclonedx.render(report)
    return reports.render(report, format)


def _deployments(report: Report, details: bool) -> Iterator[tuple[str, list[tuple[str, str, str, str]]]]:
    """A table's title and rows. A program is written only where it changes."""
    for title, is_example in (("What runs where", False), ("Examples, which no client loads", True)):
        servers = tuple(one for one in report.servers if (one.use is Use.EXAMPLE) == is_example)
        rows, previous = [], None
        for one in inventory.deployments(Report(servers)):
            ids = [server.id + " (disabled)" * server.disabled for server in one.servers]
            where = ", ".join(ids) if details else few(ids)
            rows.append(("" if one.program == previous else one.program, one.version, tables.grade(one.worst), where))
            previous = one.program
        if rows and (details or not is_example):
            yield title, rows


def _heading(needy: list[Repository], report: Report) -> str:
    return f"Action needed in {len(needy)} of {len(report.repositories)}" if needy else "No action needed"


def _terminal(report: Report, colour: bool, details: bool) -> str:
    console, needy = Console(colour), [one for one in repositories(report) if one.actions]
    terminal.write_verdict(console, report)
    console.heading(_heading(needy, report))
    for repository in needy:
        console.line("  ", (repository.name, "bold"))
        for action in repository.actions:
            text = action.text + f" (owner {action.owner})" * bool(action.owner)
            console.wrapped(f"    {action.need:<17}", text, label_style="yellow" if repository.report.passed else "red")
    if owners := by_owner(needy):
        console.heading("By owner")
    for owner, names in owners.items():
        console.wrapped("  ", f"{owner}: {', '.join(names)}")
    for title, rows in _deployments(report, details):
        console.heading(title)
        console.table([[(name.lower(), "dim") for name in _COLUMNS], *([(cell, "") for cell in one] for one in rows)])
    if not details:
        console.gap()
        console.line(("--details adds every finding, entry and example; --format html can be filtered.", "dim"))
    return str(console)


def _markdown(report: Report, details: bool) -> str:
    needy = [one for one in repositories(report) if one.actions]
    parts = [f"## {markdown.title(report)}\n\n{common.facts(report)}.\n\n### {_heading(needy, report)}\n\n"]
    actions = [
        row(
            "" if place else code(one.name), action.need, prose(action.text), code(action.owner) if action.owner else ""
        )
        for one in needy
        for place, action in enumerate(one.actions)
    ]
    if actions:
        parts.append(table(("Repository", "To do", "What", "Owner"), actions).text)
    if owners := [f"- {code(owner)}: {', '.join(map(code, names))}\n" for owner, names in by_owner(needy).items()]:
        parts.append(f"### By owner\n\n{''.join(owners)}\n")
    for title, rows in _deployments(report, details):
        cells = [
            row(program and code(program), code(version), grade, code(where)) for program, version, grade, where in rows
        ]
        parts.append(folded(f"{title} ({len(rows)})", [table(_COLUMNS, cells)]).text)
    return "".join(parts)


def _html(report: Report) -> str:
    from mcptrust.reports.html import View
    from mcptrust.reports.html.pages import render_page

    found = repositories(report)
    return render_page(
        "inventory",
        report=report,
        repositories=[(one, View(one.report, f"r{number}-")) for number, one in enumerate(found, 1)],
        needs=[need for need in Need if any(action.need is need for one in found for action in one.actions)],
        owners=list(by_owner(found)),
        deployments=inventory.deployments(report),
    )
