"""Published servers, installed at pinned versions, whose extracted tools are compared with what they really list."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from mcptrust import scan_surface
from mcptrust.model.target import Target
from mcptrust.source.archive import analyse_archive
from tests import real_servers
from tests.support import CACHE, PROJECT, require, write

HERE = Path(__file__).parent
NODE = CACHE / "published-node-servers"
PYTHON = CACHE / "published-python-servers"


@dataclass(frozen=True)
class Server:
    package: str
    home: Path
    module: str = ""
    """For a Python server, its top-level package."""
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)

    @property
    def folder(self):
        return (
            next(self.home.glob("lib/python*/site-packages"))
            if self.module
            else self.home / "node_modules" / self.package
        )

    @property
    def metadata(self):
        return next(self.folder.glob(f"{self.package.replace('-', '_').replace('.', '_')}-*.dist-info"))

    @property
    def version(self):
        if self.module:
            return self.metadata.stem.rpartition("-")[2]
        return json.loads((self.folder / "package.json").read_text())["version"]

    def files(self):
        """What its archive holds."""
        tops = [self.folder / self.module, self.metadata] if self.module else [self.folder]
        found = {path.relative_to(self.folder): path for top in tops for path in top.rglob("*") if path.is_file()}
        return {
            name.as_posix(): path.read_bytes()
            for name, path in sorted(found.items())
            if {"node_modules", "__pycache__"}.isdisjoint(name.parts)
        }

    def entry(self):
        if self.module:
            command = [str(real_servers.program(self.home, self.package))]
        else:
            (script,) = set(json.loads((self.folder / "package.json").read_text())["bin"].values())
            command = ["node", str(self.folder / script)]
        return {"command": command[0], "args": [*command[1:], *self.args], "env": self.env}


SERVERS = [
    Server("@modelcontextprotocol/server-everything", real_servers.NODE_SERVERS),
    Server("@modelcontextprotocol/server-filesystem", real_servers.NODE_SERVERS, args=(".",)),
    Server("@modelcontextprotocol/server-memory", real_servers.NODE_SERVERS),
    Server("@modelcontextprotocol/server-sequential-thinking", NODE),
    Server("@modelcontextprotocol/server-github", NODE),
    Server("mcp-server-fetch", real_servers.PYTHON_SERVERS, "mcp_server_fetch"),
    Server("mcp-server-git", real_servers.PYTHON_SERVERS, "mcp_server_git"),
    Server("mcp-server-time", PYTHON, "mcp_server_time"),
    Server("@angiejones/mcp-selenium", NODE),
    Server("@antv/mcp-server-chart", NODE),
    Server("@brave/brave-search-mcp-server", NODE, env={"BRAVE_API_KEY": "none"}),
    Server("@upstash/context7-mcp", NODE),
    Server("mcp-server-commands", NODE),
    Server("tavily-mcp", NODE),
    Server("awslabs.aws-documentation-mcp-server", PYTHON, "awslabs"),
    Server("duckduckgo-mcp-server", PYTHON, "duckduckgo_mcp_server"),
    Server("excel-mcp-server", PYTHON, "excel_mcp", args=("stdio",)),
    Server("wikipedia-mcp", PYTHON, "wikipedia_mcp"),
]


def install():
    real_servers.install_npm(HERE, NODE)
    real_servers.install_python(HERE / "requirements.txt", PYTHON)


@cache
def without_network():
    """The words that run a command in an empty network namespace, since some servers phone home as they start."""
    for options in (["--net"], ["--net", "--map-root-user"]):
        if (
            shutil.which("unshare")
            and subprocess.run(["unshare", *options, "true"], capture_output=True).returncode == 0
        ):
            return ["unshare", *options]
    return None


def live_tools(servers, folder):
    """The tools that each server really lists, by package, as `mcptrust pin --run` stores them."""
    installed = all((server.home / ".installed").exists() for server in servers)
    require(installed, "the published servers (`python -m tests.real_servers` installs them)")
    require(without_network(), "a network namespace (`unshare --net`)")
    write(folder, {".mcp.json": {"mcpServers": {server.package: server.entry() for server in servers}}})
    command = [
        *without_network(),
        sys.executable,
        "-m",
        "mcptrust",
        "pin",
        "--run",
        "--allow-any-command",
        "--timeout",
        "200",
    ]
    done = subprocess.run(
        command, cwd=folder, env={**os.environ, "PYTHONPATH": str(PROJECT)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    locked = json.loads((folder / "mcptrust.lock").read_text())["servers"]
    return {key.partition("#")[2]: entry["listings"]["live"]["tools"] for key, entry in locked.items()}


@dataclass(frozen=True)
class Comparison:
    live: int
    found: int
    equal: int
    """Found, and with the same description but for white space."""
    parameters: int
    """Found, and with the same parameter names."""
    extra: int
    """In the code only: tools that depend on an option or on the client."""
    grade: str


def compare(server, live):
    seen = analyse_archive(server.files())
    extracted = {item.name: item for listing in seen.listings for item in listing.tools}
    pairs = [(tool, extracted[tool["name"]]) for tool in live if tool["name"] in extracted]
    report = scan_surface(Target(server.package, server.package, listings=seen.listings, findings=seen.findings))
    return Comparison(
        live=len(live),
        found=len(pairs),
        equal=sum(tool.get("description", "").split() == item.description.split() for tool, item in pairs),
        parameters=sum(
            set(tool["inputSchema"].get("properties", ())) == {p[0] for p in item.parameters} for tool, item in pairs
        ),
        extra=len(extracted) - len(pairs),
        grade=report.grade,
    )
