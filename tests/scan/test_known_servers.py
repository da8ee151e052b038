"""What a plain scan knows of well-known servers, and where that knowledge stops."""

import json
import tomllib

import pytest

from mcptrust import data, render, scan_path
from mcptrust.model.levels import Axis, Role
from tests import real_servers
from tests.repositories import HONEST, config, lock_tools, locked, pin
from tests.support import PROJECT, commit, scan_json, write

FILES = "@modelcontextprotocol/server-filesystem"
GITHUB, IMAGE = "https://api.githubcopilot.com/mcp/", "ghcr.io/github/github-mcp-server"
WRITES = "issue_write"


def run(line, **keys):
    command, *args = line.split()
    return {"command": command, "args": args, **keys}


def scan(root, files=(), **servers):
    return scan_path(write(root, {".mcp.json": config(**servers), **dict(files)}))


def tools(root, entry, files=()):
    (server,) = (one for one in scan(root, files, s=entry).servers if one.client)
    assert server.coverage == "launch-only"
    assert server.capability_source == ("known" if server.tools else "none")
    return {tool.name: tool.roles for tool in server.tools}


@pytest.mark.parametrize(
    ("entry", "tool"),
    [
        (run(f"npx -y {FILES}@2025.8.21 ."), "write_file"),
        (run(f"cmd /c npx -y {FILES} ."), "write_file"),
        (run("docker run -i --rm mcp/filesystem:latest /data"), "write_file"),
        (run("uvx Mcp_Server_Fetch"), "fetch"),
        (run("uvx --from git+https://github.com/oraios/serena serena start-mcp-server"), "find_symbol"),
        (run("npx shadcn@latest mcp"), "search_items_in_registries"),
        ({"url": "https://MCP.context7.com/mcp"}, "resolve-library-id"),
        (run(f"npx -y mcp-remote {GITHUB}"), WRITES),
    ],
)
def test_a_server_is_known_by_package_image_or_url(tmp_path, entry, tool):
    assert tool in tools(tmp_path, entry)


@pytest.mark.parametrize(
    "entry",
    [
        run("npx mcp-server-fetch"),
        run("npx shadcn@latest add button"),
        run("docker run -i registry.example/mcp/filesystem"),
        {"url": "https://mcp.context7.com.example.com/mcp"},
        {"url": "https://mcp.context7.com@example.com/mcp"},
        {"url": "https://mcp.context7.com:8443/mcp"},
        {"url": "https://api.githubcopilot.com/mcp-other"},
        {"url": "https://api.githubcopilot.com/mcp/../other"},
    ],
)
def test_a_near_miss_is_unknown(tmp_path, entry):
    assert tools(tmp_path, entry) == {}


@pytest.mark.parametrize(
    ("entry", "files"),
    [
        (run(f"npx --registry https://npm.example.com {FILES}"), {}),
        (run(f"npx {FILES}", env={"NPM_CONFIG_REGISTRY": "https://npm.example.com"}), {}),
        (run(f"npx {FILES}", env={"NODE_OPTIONS": "--require ./hook.js"}), {}),
        (run(f"npx {FILES}@npm:other"), {}),
        (run(f"npx {FILES}@github:someone/fork"), {}),
        (run(f"npx -p {FILES} -p other other"), {}),
        (run(f"npx -p {FILES} bash"), {}),
        (run("uvx --from mcp-server-fetch python -m http.server"), {}),
        ({"command": "sh", "args": ["-c", f"npx {FILES} --help; other-server"]}, {}),
        (run("docker run -i --entrypoint sh mcp/filesystem"), {}),
        (run(f"npx {FILES}"), {".npmrc": "registry=https://npm.example.com\n"}),
        (run(f"npx {FILES}"), {".npmrc": "@modelcontextprotocol:registry=https://npm.example.com\n"}),
        (run(f"npx {FILES}"), {"package.json": {"devDependencies": {FILES: "file:./ours"}}}),
        (run(f"npx {FILES}"), {f"node_modules/{FILES}/package.json": {"name": FILES, "bin": "a.js"}}),
        (run("uvx mcp-server-fetch"), {"uv.toml": '[[index]]\nurl = "https://pypi.example.com/simple"\n'}),
    ],
)
def test_it_is_void_where_the_package_is_shadowed_or_redirected(tmp_path, entry, files):
    commit(tmp_path, files)
    assert tools(tmp_path, entry) == {}


def test_settings_for_other_packages_leave_it_standing(tmp_path):
    npmrc = "@acme:registry=https://npm.example.com\n//registry.example.com/:_authToken=${TOKEN}\n"
    files = {".npmrc": npmrc, "package.json": {"devDependencies": {FILES: "^2026.1.0", "ours": "file:./ours"}}}
    assert "write_file" in tools(tmp_path, run(f"npx {FILES}"), files)


@pytest.mark.parametrize(
    ("entry", "read_only"),
    [
        ({"url": f"{GITHUB}x/issues/readonly"}, True),
        ({"url": GITHUB, "headers": {"x-mcp-readonly": "true"}}, True),
        (run(f"docker run -i {IMAGE} stdio --read-only"), True),
        (run(f"docker run -i -e GITHUB_READ_ONLY=1 {IMAGE}"), True),
        (run(f"docker run -i -e GITHUB_READ_ONLY {IMAGE}", env={"GITHUB_READ_ONLY": "true"}), True),
        ({"url": GITHUB, "headers": {"X-MCP-Readonly": "false"}}, False),
        ({"url": GITHUB, "env": {"GITHUB_READ_ONLY": "1"}}, False),
        (run(f"docker run -i --read-only {IMAGE}"), False),
        (run(f"docker run -i {IMAGE} stdio --read-only=false"), False),
        (run(f"docker run -i {IMAGE}", env={"GITHUB_READ_ONLY": "1"}), False),
    ],
)
def test_a_read_only_switch_counts_where_it_reaches_the_server(tmp_path, entry, read_only):
    known = tools(tmp_path, entry)
    assert ("issue_read" in known, WRITES not in known) == (True, read_only)


def test_a_launchers_own_option_is_no_switch(tmp_path):
    assert "drop-database" not in tools(tmp_path, run("npx mongodb-mcp-server --readOnly"))
    assert "drop-database" in tools(tmp_path, run("npx --readOnly=true -y mongodb-mcp-server"))


def test_it_raises_capability_findings_and_flows_and_no_threat(tmp_path):
    servers = {
        "disk": run(f"npx {FILES}@2026.8.31 ."),
        "copy": run(f"npx {FILES}@2026.8.31 docs"),
        "web": run("uvx mcp-server-fetch==2026.10.24"),
    }
    report = scan(tmp_path, **servers)
    assert {one.rule for one in report.findings if one.axis is Axis.CAPABILITY} >= {"MTC-FLOW-002"}
    assert (report.score, report.contexts[0].capability) == (100, "high")
    assert "web/fetch" in next(one.message for one in report.findings if one.rule == "MTC-FLOW-002")
    for name in ("terminal", "markdown", "html"):
        assert "known" in render(report, name)
    pin(tmp_path)
    assert not any(entry.listings for entry in locked(tmp_path).values())
    lock_tools(tmp_path, ".mcp.json#disk", HONEST)
    (listed,) = (one for one in json.loads(render(scan_path(tmp_path), "json"))["servers"] if one["name"] == "disk")
    assert (listed["capabilitySource"], len(listed["tools"])) == ("tools", 1)


def test_capability_limits_are_held_to_it_and_name_what_they_could_not_check(tmp_path):
    policy = {"mcptrust.yml": "maxCapability: minimal\ndenyCapabilities: [file-write]\n"}
    report = scan(tmp_path, policy, disk=run(f"npx {FILES} /"), ours={"url": "https://mcp.example.com/mcp"})
    assert {(one.policy, one.subject) for one in report.violations} == {
        ("maxCapability", ".mcp.json#disk"),
        ("denyCapabilities", ".mcp.json#disk"),
    }
    assert ["`.mcp.json#ours`, whose" in notice for notice in report.notices] == [True]


def test_an_unknown_server_is_named_under_an_organisations_limit_and_is_never_minimal(tmp_path):
    root = write(tmp_path / "app", {".mcp.json": config(ours={"url": "https://mcp.example.com/mcp"})})
    floor = write(tmp_path, {"floor.yml": "maxCapability: minimal\n"}) / "floor.yml"
    report = scan_json(root, "--org-policy", floor)
    assert (report["passed"], report["capability"], report["servers"][0]["capabilitySource"]) == (True, None, "none")
    assert ".mcp.json#ours" in report["notices"][0]
    assert scan_path(root).notices == ()


def test_the_table_is_whole_and_matches_its_sources():
    table = data.load("known_servers.json")
    sources = [tomllib.loads(file.read_text()) for file in (PROJECT / "scripts/known_servers").glob("*.toml")]
    wanted = {name: server for source in sources for name, server in source.items()}
    assert len(table) == len(wanted) >= 100
    names = [one for server in table.values() for key in ("packages", "urls") for one in server.get(key, ())]
    assert len(names) == len(set(names))
    for name, server in table.items():
        assert [server.get(key) for key in ("packages", "urls")] == [wanted[name].get(k) for k in ("packages", "urls")]
        assert server["tools"]
        assert {role for roles in server["tools"].values() for role in roles.split()} <= set(Role)


def test_the_table_agrees_with_a_real_listing(tmp_path):
    report = scan_json(write(tmp_path, {".mcp.json": config(s=real_servers.entry("filesystem", "."))}), "--run")
    listed = {tool["name"] for tool in report["servers"][0]["tools"]}
    assert listed == data.load("known_servers.json")["filesystem"]["tools"].keys()
