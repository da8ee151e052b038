"""Sending SARIF to code scanning, and waiting to hear whether it was taken."""

import base64
import gzip
import re
import time

from mcptrust.github import runner
from mcptrust.github.client import ApiError, Client
from mcptrust.github.event import Subject

SIZE_LIMIT = 10_000_000
POLL_WAITS = (0, 1, 2, 4, 8, 15)
SWITCHED_OFF = re.compile(r"(code|advanced) security must be enabled|code scanning is not enabled", re.IGNORECASE)


def upload(client: Client, repository: str, subject: Subject, sarif: str) -> None:
    """A failure is a warning."""
    if not subject.ref:
        merged = subject.pull and subject.pull.merged
        cause = (
            "the pull request is already merged" if merged else "the checkout is not the commit that this run is for"
        )
        runner.notice(f"The SARIF was not uploaded: {cause}.")
        return
    path = f"/repos/{repository}/code-scanning/sarifs"
    try:
        packed = gzip.compress(sarif.encode(), mtime=0)
        if len(packed) > SIZE_LIMIT:
            raise ApiError("it is over GitHub's limit of 10 MB, compressed")
        body = {"commit_sha": subject.commit, "ref": subject.ref, "sarif": base64.b64encode(packed).decode()}
        receipt = client.send("POST", path, body)
    except ApiError as error:
        runner.warning(f"The SARIF was not uploaded: {_cause(error, subject)}.")
        return
    try:
        _await_processing(client, f"{path}/{receipt['id']}")
    except ApiError as error:
        runner.warning(f"The SARIF was uploaded, but its processing could not be checked: {error}.")


def _cause(error: ApiError, subject: Subject) -> str:
    if SWITCHED_OFF.search(str(error)):
        return f"code scanning is switched off ({error}). Switch it on, or set `upload-sarif: false`"
    if error.refused and subject.pull and subject.pull.from_fork:
        return (
            f"{error}. A fork's token cannot have the permission `security-events: write`; "
            "upload the `sarif-file` output with github/codeql-action/upload-sarif"
        )
    return error.explain("security-events: write")


def _await_processing(client: Client, path: str) -> None:
    for wait in POLL_WAITS:
        time.sleep(wait)
        try:
            state = client.get(path)
        except ApiError as error:
            # An upload is not always known at once.
            if error.status == 404:
                continue
            raise
        if state.get("processing_status") == "complete":
            runner.log("The SARIF was uploaded to code scanning.")
            return
        if state.get("processing_status") == "failed":
            runner.warning(f"Code scanning rejected the SARIF: {'; '.join(state.get('errors') or ['no reason given'])}")
            return
    runner.warning(f"The SARIF was uploaded, but GitHub had not processed it after {sum(POLL_WAITS)} seconds.")
