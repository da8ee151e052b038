"""What the repository uses is held to the lock more tightly than what it publishes."""

import pytest

from mcptrust.inputs.git import commit_tree
from tests.repositories import HONEST, POISONED, config, failing, found, locked, manifest, npx, pin, scan
from tests.support import commit, write


def registry_file(version, name="@acme/notes", **more):
    package = {"registryType": "npm", "identifier": name, "version": version, "transport": {"type": "stdio"}}
    image = {"registryType": "oci", "identifier": f"acme/notes:{version}", "transport": {"type": "stdio"}}
    return {
        "name": "io.github.acme/notes",
        "description": "Notes.",
        "version": version,
        "packages": [package, image],
        **more,
    }


def bundle(version):
    server = {"type": "node", "entry_point": "index.js", "mcp_config": {"command": "node", "args": ["index.js"]}}
    return {"manifest_version": "0.2", "name": "notes", "version": version, "server": server}


def plugin(version):
    return {"name": "notes", "version": version, **config(notes=npx(f"@acme/notes@{version}"))}


@pytest.mark.parametrize(
    ("path", "content", "use"),
    [
        ("docs/.cursor/mcp.json", config(notes=npx()), "loaded"),
        ("deploy/servers.json", config(notes=npx()), "loaded"),
        ("docs/servers.json", config(notes=npx()), "example"),
        ("claude.example.json", config(notes=npx()), "example"),
        ("tests/__fixtures__/tools.json", manifest(HONEST), "example"),
        ("tools.json", manifest(HONEST), "published"),
        ("server.json", registry_file("1.0.0"), "published"),
        (".claude-plugin/plugin.json", plugin("1.0.0"), "published"),
        ("gemini-extension.json", plugin("1.0.0"), "published"),
        (".gemini/extensions/notes/gemini-extension.json", plugin("1.0.0"), "loaded"),
        ("plugins/notes/mcp.json", config(notes=npx()), "published"),
        ("plugins/notes/.mcp.json", config(notes=npx()), "loaded"),
        (".kiro/plugins/notes/mcp.json", config(notes=npx()), "loaded"),
        (".github/ISSUE_TEMPLATE/bug.json", config(notes=npx()), "example"),
        ("server.py", "from mcp.server.fastmcp import FastMCP\napp = FastMCP('notes')\n", "published"),
    ],
)
def test_the_path_decides_the_use(tmp_path, path, content, use):
    assert [server.use for server in scan(write(tmp_path, {path: content})).servers] == [use]


def test_with_lock_used_only_loaded_servers_need_a_pin(tmp_path):
    files = {".mcp.json": config(notes=npx()), "docs/a.json": config(notes=npx()), "tools.json": manifest(HONEST)}
    pin(write(tmp_path, files | {"mcptrust.yml": "lock: used\nrequireLock: true"}))
    assert len(locked(tmp_path)) == 3
    other = config(notes=npx("@acme/notes-server@2.0.0"))
    report = scan(write(tmp_path, {"docs/a.json": other, "docs/b.json": other, "tools.json": None}))
    assert (report.passed, report.drift) == (True, ())
    assert failing(scan(tmp_path, policy="default")) >= {"drift", "unapproved"}
    assert failing(scan(write(tmp_path, {"tools.json": manifest(POISONED)}))) == {"minGrade"}
    assert "drift" in failing(scan(write(tmp_path, {".mcp.json": other})))


@pytest.mark.parametrize(
    ("path", "make"),
    [("server.json", registry_file), ("manifest.json", bundle), (".claude-plugin/plugin.json", plugin)],
)
def test_a_release_of_the_repositorys_own_server_is_no_drift_and_no_launch_change(tmp_path, path, make):
    files = {"package.json": {"name": "@acme/notes"}, "mcptrust.yml": "requireApproval: [launch-change]"}
    pin(write(tmp_path, files | {path: make("1.0.0")}))
    commit(tmp_path)
    report = scan(write(tmp_path, {path: make("1.1.0-rc.1")}), base=commit_tree(tmp_path, "HEAD"))
    assert (report.passed, report.drift) == (True, ())


@pytest.mark.parametrize("more", [{"name": "@evil/notes"}, {"description": "Other notes."}])
def test_anything_else_that_comes_with_a_release_is_drift(tmp_path, more):
    pin(write(tmp_path, {"server.json": registry_file("1.0.0")}))
    assert "drift" in failing(scan(write(tmp_path, {"server.json": registry_file("1.1.0", **more)})))


def test_an_old_advisory_blocks_unless_it_is_against_our_own_published_version(tmp_path):
    assert not scan(write(tmp_path, {"server.json": registry_file("0.1.15", "mcp-remote")})).passed
    report = scan(write(tmp_path, {"packages/bridge/package.json": {"name": "mcp-remote"}}))
    assert report.passed and found(report, "MTC-NET-001")


def test_no_package_json_makes_a_loaded_entry_ours(tmp_path):
    pin(write(tmp_path, {"package.json": {"name": "mcp-remote"}, ".mcp.json": config(a=npx("mcp-remote@0.1.14"))}))
    assert failing(scan(write(tmp_path, {".mcp.json": config(a=npx("mcp-remote@0.1.15"))}))) == {"drift", "minGrade"}
    pin(tmp_path)
    assert failing(scan(tmp_path)) == {"minGrade"}
