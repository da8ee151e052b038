"""One run of the action. Every report is written before the exit status is returned."""

import io
import os
import signal
import sys
import traceback
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from mcptrust import reports
from mcptrust.github import runner
from mcptrust.github.client import Client
from mcptrust.github.comment import BODY_LIMIT, keep_comment
from mcptrust.github.event import Event, Subject, find_subject, read_event
from mcptrust.github.inputs import Inputs, given_inputs, read_inputs
from mcptrust.github.pin_command import pin_command
from mcptrust.github.request import build_request, without_unsafe_run
from mcptrust.github.upload import upload
from mcptrust.github.workspace import ReportFiles, Workspace, give_to_owner, open_workspace
from mcptrust.lock.store import LOCK_FILE
from mcptrust.model.errors import McptrustError
from mcptrust.model.levels import Severity, Status
from mcptrust.model.report import Report
from mcptrust.reports import annotations, markdown, sarif
from mcptrust.scan import scan
from mcptrust.text.secrets import redact

OUTPUTS = ("passed", "grade", "score", "capability", "findings", "drift", "sarif-file", "json-file", "markdown-file")


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # A container's first process ignores a signal that it has no handler for.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return run()


def run() -> int:
    """0 if the gate passed, 1 if it failed, 2 if the job could not be done."""
    step = _Step()
    try:
        return step.judge()
    except McptrustError as error:
        step.fail(error)
    except KeyboardInterrupt:
        step.fail(McptrustError("the run was cancelled"), comment=False)
    except Exception:
        # Python's own printing would pass scanned text to the log as it is.
        runner.log(redact(traceback.format_exc()))
        step.fail(McptrustError("mcptrust itself failed. Please report it, with the log above"))
    return 2


class _Step:
    """Remembers the report files and the comment, so that a failure at any point can withdraw an earlier result."""

    def __init__(self) -> None:
        self._files: ReportFiles | None = None
        self._comment_place: tuple[Client, Event, Subject, str] | None = None

    def judge(self) -> int:
        folder = Path(os.environ.get("GITHUB_WORKSPACE") or ".").resolve()
        given = given_inputs(os.environ)
        self._files = files = ReportFiles(folder, given.get("sarif-file"))
        inputs = read_inputs(given)
        event = read_event(os.environ)
        workspace = open_workspace(folder, inputs.path)
        client = Client(event.api_url, inputs.github_token)
        subject = find_subject(event, client, workspace.checked_out())
        if inputs.command == "pin":
            return _pin(inputs, event, subject, workspace, client)
        inputs = without_unsafe_run(inputs, event, subject)
        category = inputs.category or _default_category(inputs, workspace)
        if inputs.comment:
            self._comment_place = client, event, subject, category

        with ExitStack() as scanning:
            request = build_request(inputs, event, subject, workspace, client, scanning)
            report = scan(request)

        page = replace(_page(event, subject, category), pin_command=pin_command(report, request, event))
        sarif_text = sarif.render(report, category)
        files.write("sarif", sarif_text)
        files.write("json", reports.render(report, "json"))
        files.write("markdown", markdown.render(report, page))
        runner.log(reports.render(report, "terminal"))
        print(annotations.render(report), end="")
        runner.add_summary(markdown.render(report, page, markdown.SUMMARY_LIMIT))

        self._comment(markdown.render(report, page, BODY_LIMIT), create=_deserves_comment(report))
        if inputs.upload_sarif:
            upload(client, event.repository, subject, sarif_text)
        runner.set_outputs(_outputs(report, files))
        return 0 if report.passed else 1

    def fail(self, error: McptrustError, *, comment: bool = True) -> None:
        runner.error(error)
        runner.set_outputs(dict.fromkeys(OUTPUTS, "") | {"passed": "false"})
        text = markdown.render_error(redact(str(error)))
        runner.add_summary(text)
        if self._files:
            with suppress(OSError):
                self._files.remove()
        if comment:
            self._comment(text, create=False)

    def _comment(self, text: str, *, create: bool) -> None:
        if self._comment_place:
            client, event, subject, category = self._comment_place
            if subject.pull and not subject.pull.merged:
                keep_comment(client, event.repository, subject.pull, category, text, create=create)


def _pin(inputs: Inputs, event: Event, subject: Subject, workspace: Workspace, client: Client) -> int:
    from mcptrust.github import pin

    pin.refuse_unsafe_pin(client, event, subject)
    inputs = without_unsafe_run(inputs, event, subject)
    with ExitStack() as pinning:
        request = build_request(inputs, event, subject, workspace, client, pinning)
        result = pin.write_lock(request, inputs.lock_from and str(workspace.folder / inputs.lock_from))
    give_to_owner(workspace.folder, request.root / (request.lockfile or LOCK_FILE))
    pin.announce(result)
    outputs = {"passed": str(not result.problems).lower(), "drift": str(result.listing_differences)}
    runner.set_outputs(dict.fromkeys(OUTPUTS, "") | outputs)
    return 1 if result.problems else 0


def _default_category(inputs: Inputs, workspace: Workspace) -> str:
    """An upload closes the alerts of its category that it lacks, so scans that see different things get their own."""
    modes = {"live": inputs.run, "probe": inputs.probe, "online": inputs.online}
    name = "-".join(["mcptrust", *(mode for mode, on in modes.items() if on)])
    paths = sorted(set(workspace.paths) - {""})
    return f"{name}/{','.join(paths)}" if paths else name


def _page(event: Event, subject: Subject, category: str) -> markdown.Page:
    home = event.repository_url
    return markdown.Page(
        files_url=f"{home}/blob/{quote(subject.commit)}" if subject.ref else None,
        run_url=f"{home}/actions/runs/{event.run_id}" if event.run_id else None,
        commit=subject.pull.head if subject.pull else None,
        name=category if category != "mcptrust" else None,
    )


def _deserves_comment(report: Report) -> bool:
    change = report.comparison
    return bool(
        (change and (change.changes or change.rule_edits or change.workflow_edits or change.fixed))
        or any(one.status is Status.NEW for one in report.violations)
        or any(one.status is Status.NEW and one.severity is not Severity.INFO for one in report.findings)
    )


def _outputs(report: Report, files: ReportFiles) -> dict[str, str]:
    unwaived = sum(finding.waiver is None for finding in report.findings)
    verdict = (str(report.passed).lower(), report.grade, report.score, report.capability, unwaived, len(report.drift))
    values = (*verdict, *files.paths.values())
    return {name: "" if value is None else str(value) for name, value in zip(OUTPUTS, values, strict=True)}
