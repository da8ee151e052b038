"""The wheel and a git URL install outside the checkout, with the presets and the data."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.repositories import POISONED, config, npx
from tests.support import PROJECT, commit, write

BIN = Path(sys.executable).parent
CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*command, cwd, check=True, **env):
    done = subprocess.run(command, cwd=cwd, env=CLEAN | env, capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree's package, as a repository of its own."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("mcptrust", "policies"):
        shutil.copytree(PROJECT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml"):
        shutil.copy(PROJECT / name, folder)
    return folder, commit(folder)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_scans(source, tmp_path, route):
    what = f"git+{source[0].as_uri()}"
    if route == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, cwd=source[0])
        (what,) = tmp_path.glob("*.whl")
    run(BIN / "uv", "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    pins = PROJECT / "requirements/runtime.txt"
    run(BIN / "uv", "pip", "install", "--python", "venv", "--constraint", pins, what, cwd=tmp_path)
    repository = write(tmp_path / "repo", {".mcp.json": config(a=npx("mcp-remote@0.1.15")), "tools.json": [POISONED]})
    program = tmp_path / "venv" / BIN.name / "mcptrust"
    report = json.loads(
        run(program, "scan", "--policy", "strict", "--format", "json", cwd=repository, check=False).stdout
    )
    assert {"MTC-NET-001", "MTC-INJ-POISON"} <= {finding["rule"] for finding in report["findings"]}
    assert "requireLock" in {violation["policy"] for violation in report["violations"]}
    assert "<html" in run(program, "scan", "--format", "html", cwd=repository, check=False).stdout
    assert "wrote" in run(program, "init", cwd=repository).stdout


def test_the_pre_commit_hook_stops_a_poisoned_tool(source, tmp_path):
    hooks = {"repos": [{"repo": str(source[0]), "rev": source[1], "hooks": [{"id": "mcptrust"}]}]}
    repository = tmp_path / "repo"
    commit(repository, {".pre-commit-config.yaml": hooks, ".mcp.json": config(a=npx())})
    home = {"PRE_COMMIT_HOME": str(tmp_path / "hooks"), "PIP_NO_COMPILE": "0"}
    assert "Passed" in run(BIN / "pre-commit", "run", cwd=repository, **home).stdout
    done = run(BIN / "pre-commit", "run", cwd=write(repository, {"tools.json": [POISONED]}), check=False, **home)
    assert (done.returncode, "MTC-INJ-POISON" in done.stdout) == (1, True)
