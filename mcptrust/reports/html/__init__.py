"""One self-contained page. Its policy lets nothing load, and only its own style and script run."""

from mcptrust.model.finding import key_of, subject_of
from mcptrust.model.levels import Severity
from mcptrust.model.report import Report, Violation
from mcptrust.reports import account, common, inventory, tables
from mcptrust.reports.html import graph
from mcptrust.reports.html.pages import render_page
from mcptrust.reports.snippet import Snippet, snippets
from mcptrust.reports.triage import Entry, triage


def render(report: Report) -> str:
    deployments = inventory.deployments(report)
    is_repeated = len({one.program for one in deployments}) < len(report.servers)
    # With one entry each, the table of what runs where would only repeat that of the servers.
    return render_page("report", view=View(report), deployments=deployments if is_repeated else [])


class View:
    """A report with what its templates need: the parts in order, the links between them, and the filters' words."""

    def __init__(self, report: Report, name: str = "") -> None:
        """`name` keeps its anchors apart from those of other reports on the same page."""
        self.report = report
        self.name = name
        self.sections = triage(report)
        self.accounts = list(account.accounts(report))
        self.tables = tables.tables(report)
        self.pending = common.pending(report)
        self.graphs = graph.graphs(report)
        self.targets = {target: number for number, target in enumerate(tables.targets(report))}
        entries = [entry for found in self.sections.values() for entry in found]
        self._entries = {key_of(one): entry for entry in entries for findings in entry.copies for one in findings}
        self._anchors = {id(entry): f"{name}finding-{number}" for number, entry in enumerate(entries, 1)}
        self._graphs = {one.context: f"{name}flow-{number}" for number, one in enumerate(self.graphs, 1)}
        changes = report.drift + (report.comparison.changes if report.comparison else ())
        self._changed = {change.server for change in changes}
        self._flows = {(flow.rule, flow.context): flow for flow in report.flows}
        self._contexts = {one.id: one.context for one in report.servers if one.context and not one.disabled}

    def anchor(self, entry: Entry) -> str:
        return self._anchors[id(entry)]

    def graph_anchor(self, context: str) -> str:
        return self._graphs[context]

    def causes(self, violation: Violation) -> list[Entry]:
        found = (self._entries.get((violation.subject or "", cause)) for cause in violation.causes)
        return list({id(entry): entry for entry in found if entry}.values())

    def has_changed(self, subject: str | None) -> bool:
        return subject in self._changed

    def snippets(self, entry: Entry) -> list[Snippet]:
        return snippets(entry, self.report)

    def flow_of(self, entry: Entry) -> str | None:
        """The anchor of the graph that shows it."""
        subject = subject_of(entry.worst)
        flow = self._flows.get((entry.rule.id, self._contexts.get(subject, subject)))
        return self._graphs[flow.context] if flow else None

    def target_numbers(self, entry: Entry) -> list[int]:
        """A flow across servers belongs to each of them."""
        ids = {one.target or one.server for one in entry.places}
        for finding in entry.places:
            if flow := self._flows.get((finding.rule, subject_of(finding))):
                ids |= {end.server for end in flow.ends}
        return sorted(self.targets[one] for one in ids if one in self.targets)

    @staticmethod
    def severities(entry: Entry) -> list[str]:
        """`high` for exactly that, and `high-up` for that or worse."""
        exact = dict.fromkeys(finding.severity.value for finding in entry.findings)
        return [*exact, *(f"{one}-up" for one in Severity if one <= entry.worst.severity)]
