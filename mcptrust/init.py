"""Setting a repository up: the starting policy, the workflow, and waivers for what is already wrong."""

import json
import os
import re
from datetime import UTC, datetime, timedelta
from importlib import metadata
from pathlib import Path

from mcptrust import data
from mcptrust.model.finding import Waiver, is_serious, subject_of
from mcptrust.model.report import Report
from mcptrust.reports.common import blocking, blocks
from mcptrust.text.atomic import write_atomically
from mcptrust.text.escape import harden_json

POLICY = "mcptrust.yml"
WORKFLOW = ".github/workflows/mcptrust.yml"
UNKNOWN_ACTION = "OWNER/mcptrust@v1"
BASELINE_DAYS = 90

_GITHUB_URL = re.compile(r"\w+://(?:[^/]*@)?github\.com/([\w.-]+/[\w.-]+?)(?:\.git)?/?")


def create(root: Path, name: str, text: str) -> bool:
    """Write a file unless something is there."""
    if os.path.lexists(root / name):
        return False
    write_atomically(root / name, text.encode())
    return True


def policy_text() -> str:
    return _template("policy.yml")


def workflow_text(root: Path) -> str:
    text = _template("workflow.yml").replace("[main]", json.dumps([_default_branch(root)]))
    return text.replace(UNKNOWN_ACTION, action_reference(_install_record()) or UNKNOWN_ACTION)


def action_reference(install_record: str | None) -> str | None:
    """The repository and commit that pip says this copy came from, if that is on GitHub."""
    record = json.loads(install_record or "{}")
    match, commit = _GITHUB_URL.fullmatch(record.get("url", "")), record.get("vcs_info", {}).get("commit_id")
    return f"{match[1]}@{commit}" if match and commit else None


def baseline(report: Report) -> list[Waiver]:
    """An expiring waiver for each serious threat, and for the lesser ones of a server that fails."""
    keys, failing = blocking(report), {violation.subject for violation in report.violations}
    expires = datetime.now(UTC).date() + timedelta(days=BASELINE_DAYS)
    waivers = {
        finding.fingerprint: Waiver(
            rule=finding.rule,
            reason=f"Baseline, not yet reviewed: {subject_of(finding)}: {finding.message}",
            fingerprint=finding.fingerprint,
            expires=expires,
        )
        for finding in report.findings
        if is_serious(finding) or blocks(finding, keys) or (finding.is_threat and subject_of(finding) in failing)
    }
    return list(waivers.values())


def waivers_text(waivers: list[Waiver]) -> str:
    return harden_json(json.dumps([waiver.terms for waiver in waivers], indent=2, ensure_ascii=False)) + "\n"


def _template(name: str) -> str:
    return (data.FOLDER / "templates" / name).read_text(encoding="utf-8")


def _install_record() -> str | None:
    try:
        return metadata.distribution("mcptrust").read_text("direct_url.json")
    except metadata.PackageNotFoundError:
        return None


def _default_branch(root: Path) -> str:
    git = root / ".git"
    if (remote_head := git / "refs/remotes/origin/HEAD").is_file():
        return remote_head.read_text(encoding="utf-8").strip().removeprefix("ref: refs/remotes/origin/")
    packed = (git / "packed-refs").read_bytes().split() if (git / "packed-refs").is_file() else []
    main, master = ((git / ref).is_file() or ref.encode() in packed for ref in ("refs/heads/main", "refs/heads/master"))
    return "master" if master and not main else "main"
