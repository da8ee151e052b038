"""The Python interface. `mcptrust` exports it."""

import os
from pathlib import Path

from mcptrust import reports
from mcptrust.checks.settings import Judge
from mcptrust.collect.request import Request, read_arguments
from mcptrust.collect.rules import Rules
from mcptrust.enforce.assess import assess
from mcptrust.inputs.typed import target_for_manifest
from mcptrust.model.errors import McptrustError
from mcptrust.model.finding import Finding as Finding
from mcptrust.model.location import Json
from mcptrust.model.report import Report
from mcptrust.model.target import Target as Surface
from mcptrust.policy.load import PRESETS, preset
from mcptrust.reports.locate import locate
from mcptrust.scan import scan


def scan_path(path: str | os.PathLike[str] = ".", *, policy: str | os.PathLike[str] | None = None) -> Report:
    """Scan a folder or file offline, by its repository's policy, waivers and lock.

    `policy` is a preset's name or a file. Raises `McptrustError` where the command would exit with status 2.
    """
    if not os.path.lexists(path):
        raise McptrustError("there is no such file or folder", os.fspath(path))
    targets = read_arguments([os.fspath(path)])
    name = policy if policy is None or (isinstance(policy, str) and policy in PRESETS) else str(Path(policy).absolute())
    return scan(Request(targets.root, targets.paths, policy=name))


def surface_from_manifest(manifest: Json, name: str = "manifest") -> Surface:
    """One server from a parsed tool list or manifest. Raises `McptrustError` if it is neither."""
    return target_for_manifest(manifest, name)


def scan_surface(surface: Surface, *, judge: Judge | None = None) -> Report:
    """Judge one server by the default policy, reading no repository and contacting nothing.

    `judge(tool_name, text)` may return a reason to distrust a tool. It is reported, and never moves the grade.
    """
    return locate(assess([surface], Rules(preset("default")), judge=judge), {})


def render(report: Report, format: str = "terminal") -> str:
    """The report as `terminal`, `json`, `sarif`, `markdown`, `html`, `badge` or `github` text."""
    return reports.render(report, format)
