"""Replay a repository's last commits that touch its MCP files, each as a pull request after `mcptrust init`.

The checkout is left alone: the work happens in a temporary clone. Nothing in it is run.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

IDENTITY = ("-c", "user.name=replay", "-c", "user.email=replay@example.com", "-c", "commit.gpgsign=false")


def git(root: Path, *args: str) -> str:
    return subprocess.check_output(["git", *IDENTITY, *args], cwd=root, text=True, stderr=subprocess.DEVNULL).strip()


def mcptrust(root: Path, *args: str) -> str:
    return subprocess.run(
        [sys.executable, "-P", "-m", "mcptrust", *args], cwd=root, capture_output=True, text=True
    ).stdout


def declaring_files(root: Path) -> list[str]:
    """The configs and manifests at the head. Nearly every commit touches a server's source."""
    report = json.loads(mcptrust(root, "scan", "--format", "json"))
    return sorted(
        {one["path"] for one in report["servers"] if one["path"].endswith((".json", ".yaml", ".yml", ".toml"))}
    )


def replay(root: Path, commit: str) -> list[tuple[str, str, str]]:
    """What fails, as its subject's use, the violation and the subject."""
    git(root, "checkout", "--force", "--detach", f"{commit}~1")
    git(root, "clean", "-fdx")
    mcptrust(root, "init")
    git(root, "add", "--all", "--force")
    git(root, "commit", "--no-verify", "--allow-empty", "--message", "init")
    git(root, "cherry-pick", "--no-commit", "--mainline", "1", commit)
    report = json.loads(mcptrust(root, "scan", "--base", "HEAD", "--format", "json"))
    uses = {one["id"]: one["use"] for one in report["servers"] + report["agentFiles"]}
    failing = (one for one in report["violations"] if one["fails"])
    return [(uses.get(one["subject"], "file"), one["policy"], one["subject"]) for one in failing]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a clone with its history")
    parser.add_argument("--commits", type=int, default=30)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        git(root, "clone", "--shared", str(given.checkout.resolve()), ".")
        options = ("--first-parent", "--min-parents=1", f"--max-count={given.commits}")
        commits = git(root, "rev-list", *options, "HEAD", "--", *declaring_files(root)).split()
        blocked: Counter[str] = Counter()
        for commit in commits:
            failures = replay(root, commit)
            blocked.update({use for use, _, _ in failures})
            for failure in failures:
                print(commit[:10], *failure, flush=True)
    print(f"{len(commits)} commits; blocked, by the use of what failed: {dict(blocked) or 'none'}")


if __name__ == "__main__":
    main()
