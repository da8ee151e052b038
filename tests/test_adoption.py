"""A new user's first minutes, with published servers from the configured registries."""

import json
import os
import shutil
import sys
from pathlib import Path

from tests.support import commit, mcptrust, require, scan_json

TOOLS = str(Path(sys.executable).parent)
# Ranges, so that there is something to fix. The servers' versions are dates, so no later release falls in them.
NODE_RANGE, FETCH, GIT = "~2026.8.31", "mcp-server-fetch~=2026.10.24", "mcp-server-git~=2026.10.19"


def npx(package, *args):
    return {"command": "npx", "args": ["-y", f"@modelcontextprotocol/{package}@{NODE_RANGE}", *args]}


def test_five_unpinned_configs_reach_a_strict_pass_without_hand_edits(tmp_path):
    require(shutil.which("npx"), "Node")
    env = {"PATH": TOOLS + os.pathsep + os.environ["PATH"], "MCPTRUST_OSV_URL": "off"}
    commit(
        tmp_path,
        {
            ".mcp.json": {"mcpServers": {"files": npx("server-filesystem", "."), "memory": npx("server-memory")}},
            ".cursor/mcp.json": {"mcpServers": {"memory": npx("server-memory")}},
            ".vscode/mcp.json": "// Ours\n" + json.dumps({"servers": {"everything": npx("server-everything")}}),
            ".gemini/settings.json": {"mcpServers": {"fetch": {"command": "uvx", "args": [FETCH]}}},
            ".codex/config.toml": f'[mcp_servers.git]\ncommand = "uvx"\nargs = ["{GIT}"]\n',
        },
    )
    assert not scan_json(tmp_path, "--policy", "strict")["passed"]
    for command in ("init", "fix --online --write", "pin --run --timeout 240"):
        done = mcptrust(tmp_path, *command.split(), env=env)
        assert done.returncode == 0, done.stdout + done.stderr
    report = scan_json(tmp_path, "--policy", "strict")
    assert report["passed"], report["violations"]
    assert [(one["coverage"], one["grade"], bool(one["tools"])) for one in report["servers"]] == [
        ("lock", "A", True)
    ] * 6
    assert {one["package"]["version"] for one in report["servers"]} == {"2026.8.31", "2026.10.24", "2026.10.19"}
