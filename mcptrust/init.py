"""Setting a repository up: the starting policy, the workflow, code owners, and waivers for what is already wrong."""

import json
import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from importlib import metadata
from pathlib import Path

from mcptrust import data
from mcptrust.inputs.files import WorkTree
from mcptrust.lock.store import LOCK_FILE
from mcptrust.model.finding import Finding, Waiver, is_serious, key_of, subject_of
from mcptrust.model.report import Report
from mcptrust.policy.waivers import IGNORE_FILE
from mcptrust.reports.common import blocking
from mcptrust.text.atomic import write_atomically
from mcptrust.text.document import decode, encoding_of
from mcptrust.text.escape import harden_json

POLICY = "mcptrust.yml"
WORKFLOW = ".github/workflows/mcptrust.yml"
UNKNOWN_ACTION = "OWNER/mcptrust@v1"
APPROVALS = "requireApproval: [new-server, launch-change, lock-change, agent-change]"

_CODEOWNERS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
"""GitHub reads the first that exists."""
_BASELINE_DAYS = range(60, 121)
_DAYS_APART = 7
_REPOSITORY_URL = re.compile(r"(?:https|ssh)://[^/]+/([\w.-]+/[\w.-]+?)(?:\.git)?/?")
_ARCHIVE_URL = re.compile(r"https://[^/]+/([\w.-]+/[\w.-]+)/archive/(?:refs/\w+/)?([\w./-]+?)\.(?:zip|tar\.gz)")


def create(root: Path, name: str, text: str) -> bool:
    """Write a file unless something is there."""
    if os.path.lexists(root / name):
        return False
    write_atomically(root / name, text.encode())
    return True


def policy_text(*, advisory: bool = False, approvals: bool = False) -> str:
    text = _template("policy.yml")
    if advisory:
        text = text.replace("\nextends: default", "\nextends: advisory")
    return text.replace(f"# {APPROVALS}", APPROVALS) if approvals else text


def workflow_text(root: Path, action: str | None = None, org_policy: str | None = None) -> str:
    text = _template("workflow.yml").replace("[main]", json.dumps([_default_branch(root)]))
    step = action or action_reference(_install_record()) or UNKNOWN_ACTION
    inputs = f"\n        with:\n          org-policy: {org_policy}" if org_policy else ""
    return text.replace(UNKNOWN_ACTION, step + inputs)


def action_reference(install_record: str | None) -> str | None:
    """The repository and commit that pip says this copy came from."""
    record = json.loads(install_record or "{}")
    url, commit = record.get("url", ""), record.get("vcs_info", {}).get("commit_id")
    if commit and (repository := _REPOSITORY_URL.fullmatch(url)):
        return f"{repository[1]}@{commit}"
    archive = _ARCHIVE_URL.fullmatch(url)
    return f"{archive[1]}@{archive[2]}" if archive else None


def add_owners(root: Path, owners: Sequence[str]) -> tuple[str, bool]:
    """Give the gate's own files to these owners. Returns the CODEOWNERS file, and whether that was changed."""
    name = next((name for name in _CODEOWNERS if os.path.lexists(root / name)), _CODEOWNERS[0])
    content = WorkTree(root).read(name) or b""
    present = [line.split() for line in decode(name, content).split("\n")]
    paths = dict.fromkeys((POLICY, f".github/{POLICY}", LOCK_FILE, IGNORE_FILE, WORKFLOW, *_CODEOWNERS[:1], name))
    lines = [" ".join(line) for line in ([f"/{path}", *owners] for path in paths) if line not in present]
    if lines:
        # At the end, since the last line that matches a file decides.
        gap = [""] * (bool(content) + bool(present[-1]))
        line_end = "\r\n" if b"\r" in content else "\n"
        addition = line_end.join([*gap, "# The files that decide what mcptrust lets through.", *lines, ""])
        write_atomically((root / name).resolve(), content + addition.encode(encoding_of(content)))
    return name, bool(lines)


def baseline(report: Report, owner: str | None = None) -> list[Waiver]:
    """An expiring waiver for each serious threat, and for the lesser ones of a target that fails.

    Those of one place expire together, and the next place's a week later. The first day depends on the findings, so
    that repositories which are set up together do not all fail again together.
    """
    keys, failing = blocking(report), {violation.subject for violation in report.violations}
    findings = {
        one.fingerprint: one
        for one in report.findings
        if is_serious(one) or key_of(one) in keys or (one.is_threat and subject_of(one) in failing)
    }
    places = {place: number for number, place in enumerate(dict.fromkeys(map(_place, findings.values())))}
    start = sum(int(fingerprint, 16) for fingerprint in findings) % (len(_BASELINE_DAYS) // 2)
    today = datetime.now(UTC).date()
    return [
        Waiver(
            rule=one.rule,
            reason=f"Baseline, not yet reviewed: {subject_of(one)}: {one.message}",
            fingerprint=one.fingerprint,
            owner=owner,
            expires=today
            + timedelta(_BASELINE_DAYS[(start + places[_place(one)] * _DAYS_APART) % len(_BASELINE_DAYS)]),
        )
        for one in findings.values()
    ]


def _place(finding: Finding) -> tuple[object, ...]:
    return subject_of(finding), finding.location, finding.tool, finding.field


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
