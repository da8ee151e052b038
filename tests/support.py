"""What many test modules need: the real CLI, small repositories, and the optional shared data."""

import json
import os
import random
import string
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parent.parent
SHARED = PROJECT.parent / "shared"
CACHE = PROJECT / ".cache"
"""Tools and servers that `make test` installs."""

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="other people's samples (../shared) are not here")


def require(available, what):
    """Skip on a machine that lacks a tool, but fail in `.ci/run`, which installs everything."""
    if not available:
        (pytest.fail if os.environ.get("MCPTRUST_FULL_TESTS") else pytest.skip)(f"needs {what}")


def fake_token(prefix="ghp_", length=36, seed=0):
    """A credential of the right shape, built here so that none is committed."""
    return prefix + "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=length))


def tool(name, description, **parameters):
    properties = {key: {"type": "string", "description": text} for key, text in parameters.items()}
    return {"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties}}


def write(root, files):
    """Write `{path: bytes, text or JSON value}` under a folder; None deletes."""
    for name, content in files.items():
        path = root / name
        if content is None:
            path.unlink()
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, bytes):
            content = (content if isinstance(content, str) else json.dumps(content, indent=2) + "\n").encode()
        path.write_bytes(content)
    return root


def git(root, *args):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(
        ["git", *identity, *args], cwd=root, check=True, capture_output=True, text=True
    ).stdout.strip()


def commit(root, files=None):
    """Write the files, commit everything, and return the commit's id."""
    write(root, files or {})
    if not (root / ".git").exists():
        git(root, "init", "-q", "-b", "main")
    git(root, "add", "-A", "-f")
    git(root, "commit", "-q", "--allow-empty", "-m", "change")
    return git(root, "rev-parse", "HEAD")


def mcptrust(root, *args, env=None, **options):
    """Run the real command in a folder."""
    command = [sys.executable, "-m", "mcptrust", *map(str, args)]
    environment = {
        **os.environ,
        "PYTHONPATH": str(PROJECT),
        "MCPTRUST_DEBUG": "1",
        "MCPTRUST_OSV_URL": "off",
        **(env or {}),
    }
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, encoding="utf-8", **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def scan_json(root, *args, **options):
    """The JSON report of the real command, checked against its exit status."""
    done = mcptrust(root, "scan", *args, "--format", "json", **options)
    assert done.returncode in (0, 1), done.stderr
    report = json.loads(done.stdout)
    assert report["passed"] == (done.returncode == 0)
    return report
