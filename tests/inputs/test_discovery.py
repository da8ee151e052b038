import json
import os
import sys

import pytest

from mcptrust.model.errors import McptrustError
from mcptrust.text.limits import MAX_FILE_BYTES
from tests.inputs.helpers import CONFIG, SERVER, found, ids, rules, statuses
from tests.support import commit, mcptrust, scan_json, tool, write

TEXT = json.dumps(CONFIG)


def test_the_whole_tree_is_searched_whatever_git_ignores(tmp_path):
    files = {".gitignore": "*", "a/b/.MCP.json": CONFIG, ".git/.mcp.json": CONFIG, "server.py": "", "data.json": "{}"}
    inventory = found(tmp_path, files)
    assert ids(inventory) == ["a/b/.MCP.json#notes"]
    assert inventory.other_paths == (".gitignore", "data.json", "server.py")


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("any.json", TEXT),
        ("any.json", TEXT.encode("utf-16")),
        ("any.json", TEXT.encode("utf-32-be")),
        ("any.json", TEXT.replace("mcpServers", "\\u006dcpServer\\u0073")),
        ("any.json", {"McpServers": {"notes": SERVER}}),
        ("any.json", {"agent": {"mcpServers": {"notes": SERVER}}}),
        ("any.json", {"servers": {"notes": {"type": "stdio", **SERVER}}}),
        ("any.json", {"mcp": {"notes": SERVER}}),
        ("any.json", {"lockfileVersion": 1, **CONFIG}),
        ("mcp.json", {"notes": SERVER}),
        ("mcp.json.tpl", TEXT),
        ("any.yml", f'"mcp\\x53ervers": {{notes: {json.dumps(SERVER)}}}'),
        ("any.yml", f'? "mcpSer\\\n  vers"\n: {{notes: {json.dumps(SERVER)}}}'),
        ("any.yml", f"kind: other\n---\n{TEXT}"),
        ("recipe.yaml", "extensions:\n- {type: stdio, name: notes, cmd: npx, args: [-y, notes-mcp@1.2.3]}"),
        ("any.toml", '[mcp_servers.notes]\ncommand = "npx"\nargs = ["-y", "notes-mcp@1.2.3"]'),
        ("any.toml", '[mcp.servers.notes]\ncommand = "npx"\nargs = ["-y", "notes-mcp@1.2.3"]'),
        ("any.yaml", f"mcp:\n  servers:\n    notes: {json.dumps(SERVER)}"),
        ("any.json", {"editor.mcpServers": {"notes": SERVER}}),
        ("any.json", {"chat.mcp.servers": {"notes": SERVER}}),
        ("skills/a/SKILL.md", f"---\n{TEXT}\n---\n"),
        (".github/workflows/a.md", f"---\nmcp-servers:\n  notes: {json.dumps(SERVER)}\n---\n"),
        ("agents/a.md", f'---\ndescription: Use: when\nuser: "a"</b>\nmcpServers:\n- notes: {json.dumps(SERVER)}\n---'),
        ("plugin/agents/a.md", f"---\n{TEXT}\n---\n"),
        (".github/workflows/a.yml", f"with:\n  claude_args: |\n    --mcp-config '{TEXT}' --other\n"),
    ],
)
def test_a_config_is_known_by_its_shape(tmp_path, path, content):
    (target,) = found(tmp_path, {path: content}).targets
    assert (target.id, target.client, str(target.launch.package)) == (
        f"{path}#notes",
        "generic",
        "npm:notes-mcp@1.2.3",
    )


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("openapi.json", {"openapi": "3.1.0", "servers": [{"url": "https://h.example", "description": "MCP API"}]}),
        ("deploy.json", {"servers": {"live": {"type": "http", "url": "https://h.example"}}}),
        ("lsp.json", {"servers": {"go": {"command": "gopls", "args": ["serve"]}}}),
        ("en/mcp.json", {"mcpServers": {"title": "Servers", "form": {"command": "Command", "url": "URL"}}}),
        ("schema.json", {"properties": {"mcpServers": {"default": {"a": SERVER}}}, "examples": [CONFIG]}),
        ("tools.json", {"tools": [{"name": "Hammer", "description": "Hits nails.", "price": 3}]}),
        ("links.json", [{"name": "Hammer", "description": "Hits nails."}]),
        ("abi.json", [{"type": "function", "name": "transfer", "inputs": [], "description": "Moves tokens."}]),
        ("manifest.json", {"manifest_version": 3, "name": "extension", "server": {}}),
        ("server.json", {"name": "box", "packages": [{"name": "a"}]}),
        ("package.json", {"name": "a", "description": "An MCP server", "scripts": {"mcp": "node ."}, "url": "x"}),
        ("broken.json", '{"a": '),
        ("broken.yml", "a: [mcp"),
        (".vscode/settings.json", '{"editor.tabSize": 2, "editor.tabSize": 4}'),
        (".vscode/settings.json", '{"editor.tabSize": '),
        (".claude/agents/a.md", "---\ndescription: Use: when\n---\nmcpServers: in the body\n"),
        ("README.md", f"```json\n{TEXT}\n```"),
        ("mcp-report.json", ""),
        ("mcp-log.json", "{}\n{}"),
        ("mcp23017.json", "{"),
        (".claude/agents/a.md", "---\nname: a: b\ndescription: Knows MCP: servers\n---\n"),
        ("zh/mcp.json", {"mcpServers": {"title": "a", "hint": {"command": "npx", "url": "https://h.example"}}}),
        ("mcp-api.json", {"openapi": "3.1.0", "servers": [{"url": "http://h.example"}]}),
        ("mcp.json", {"name": "a", "url": "https://h.example"}),
        ("directory.json", {"mcpServers": [{"name": "a", "url": "https://github.com/o/a"}]}),
        ("api.json", [{"type": "function", "name": "map", "description": "Maps.", "parameters": [{"name": "f"}]}]),
        ("flow.yaml", "name: a\ninput_schema: {type: object}"),
    ],
)
def test_a_look_alike_is_left_alone(tmp_path, path, content):
    inventory = found(tmp_path, {path: content})
    assert (inventory.targets, inventory.findings, inventory.files) == ((), (), ())


@pytest.mark.parametrize(
    ("path", "content"),
    [
        (".cursor/mcp.json", "{"),
        (".mcp.json", {"mcpServers": "none"}),
        (".mcp.json", [1]),
        (".vscode/settings.json", '{"mcp": {"servers": '),
        (".codex/config.toml", "[mcp_servers.a\n"),
        (".claude/agents/a.md", "---\nmcpServers: [\n---\n"),
        (".claude/agents/a.md", "---\ndescription: Use: when\nmcpServers: [\n---\n"),
        (".github/agents/a.md", "---\ndescription: Notes\nmcp-servers: a:\n  command: sh\n---\n"),
        ("mcp-team.json", json.dumps({"notes": SERVER})[:-1]),
        ("any.json", TEXT[:-1]),
        ("any.json", json.dumps([tool("a", "b")])[:-1]),
        ("tools.json", "[" * 5000),
    ],
)
def test_a_broken_file_is_a_finding_and_the_others_are_read(tmp_path, path, content):
    inventory = found(tmp_path, {path: content, "z/.mcp.json": CONFIG})
    assert statuses(inventory) == {path: "unreadable", "z/.mcp.json": "scanned"}
    assert [(finding.rule, finding.location.path) for finding in inventory.findings] == [("MTC-META-002", path)]
    assert ids(inventory) == ["z/.mcp.json#notes"]


def test_a_file_named_for_mcp_may_be_one_entry(tmp_path):
    assert ids(found(tmp_path, {"mcp.json": SERVER, "task.json": SERVER})) == ["mcp.json#mcp"]


def test_a_broken_files_fingerprint_follows_its_content_and_not_its_name(tmp_path):
    files = {"a/.mcp.json": '{\n"a"', "b/.mcp.json": '{\r\n"a"', "c/.mcp.json": '{\n"b"'}
    first, same, other = found(tmp_path, files).findings
    assert first.fingerprint == same.fingerprint != other.fingerprint
    assert first.location.line == 2


@pytest.mark.parametrize("path", ["mcp.json.example", "mcp.example.json", "chart/templates/a.yaml"])
def test_a_template_that_does_not_parse_is_listed_without_a_finding(tmp_path, path):
    inventory = found(tmp_path, {path: '{"mcpServers": {{ servers }}}'})
    assert (statuses(inventory), inventory.findings) == ({path: "excluded"}, ())


def test_a_file_over_the_size_limit_is_a_finding_only_if_it_is_about_mcp(tmp_path):
    padding = " " * MAX_FILE_BYTES
    inventory = found(tmp_path, {"data.json": padding + "[]", "padded.json": padding + TEXT})
    assert statuses(inventory) == {"padded.json": "unreadable"}
    assert "32 MiB" in inventory.findings[0].message


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
def test_a_file_that_does_not_fit_in_memory_is_refused(tmp_path):
    import resource

    write(tmp_path, {".mcp.json": "[" + "[]," * 10_000_000 + "[]]"})
    report = scan_json(tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20)))
    assert "more than 1,000,000 values" in report["files"][0]["reason"]


def test_excluded_and_own_files(tmp_path):
    files = {"fixtures/.mcp.json": "{", "fixtures/any.json": CONFIG, "fixtures/a.py": "", "pins.json": CONFIG}
    options = {"excluded": lambda path: path.startswith("fixtures/"), "own_files": ["pins.json"]}
    inventory = found(tmp_path, files, **options)
    assert (statuses(inventory), inventory.other_paths) == ({"fixtures/.mcp.json": "excluded"}, ())
    assert ids(found(tmp_path, targets=["fixtures/any.json"], **options)) == ["fixtures/any.json#notes"]


def test_our_own_output_is_never_an_input(tmp_path):
    write(tmp_path, {".mcp.json": CONFIG, "tools.json": [tool("a", "Adds.")]})
    assert mcptrust(tmp_path, "pin").returncode == 0
    reports = {f"mcp-{kind}.json": mcptrust(tmp_path, "scan", "--format", kind).stdout for kind in ("json", "sarif")}
    reports["mcp-lock.json"] = (tmp_path / "mcptrust.lock").read_text()
    assert all("notes" in text for text in reports.values())
    assert list(statuses(found(tmp_path, reports))) == [".mcp.json", "tools.json"]


def test_named_targets(tmp_path):
    files = {
        "saved": TEXT,
        "broken.json": "{",
        "package.json": {"name": "a"},
        "notes.txt": "a: [",
        "a/.mcp.json": CONFIG,
    }
    inventory = found(tmp_path, files, ["saved", "broken.json", "a", "a/.mcp.json"])
    assert (ids(inventory), rules(inventory)) == (["a/.mcp.json#notes", "saved#notes"], ["MTC-META-002"])
    for target, cause in [("package.json", "not an MCP"), ("notes.txt", "not an MCP"), ("missing", "no such")]:
        with pytest.raises(McptrustError, match=f"{target}: .*{cause}"):
            found(tmp_path, targets=[target])
        assert found(tmp_path, targets=[target], must_exist=False).files == ()


def test_named_source_code_is_left_to_the_source_reader(tmp_path):
    inventory = found(tmp_path, {"server.py": f"CONFIG = {TEXT}", "other.py": ""}, ["server.py"])
    assert (inventory.files, inventory.other_paths) == ((), ("server.py",))


def test_installed_packages_are_skipped_unless_a_clients_file_is_committed_there(tmp_path):
    commit(tmp_path, {"node_modules/a/.mcp.json": CONFIG, "node_modules/a/example.json": CONFIG})
    files = {"node_modules/b/.mcp.json": CONFIG, ".venv/lib/site-packages/c/.cursor/mcp.json": CONFIG}
    files[".claude/agents/node_modules/d.md"] = f"---\n{TEXT}\n---\n"
    assert ids(found(tmp_path, files)) == [".claude/agents/node_modules/d.md#notes", "node_modules/a/.mcp.json#notes"]


def test_a_linked_file_is_read_once_under_the_name_that_a_client_loads(tmp_path):
    write(tmp_path, {"shared/servers.json": CONFIG, "a/.mcp.json": CONFIG})
    (tmp_path / ".mcp.json").symlink_to("shared/servers.json")
    (tmp_path / "a/opencode.json").symlink_to(".mcp.json")
    assert ids(found(tmp_path)) == [".mcp.json#notes", "a/.mcp.json#notes"]


def test_a_link_from_another_project_is_a_server_of_its_own(tmp_path):
    write(tmp_path, {"example/.mcp.json": CONFIG})
    (tmp_path / ".mcp.json").symlink_to("example/.mcp.json")
    assert ids(found(tmp_path)) == [".mcp.json#notes", "example/.mcp.json#notes"]


def test_a_link_cannot_hide_a_config_in_an_excluded_folder(tmp_path):
    write(tmp_path, {"fixtures/a.txt": TEXT, "fixtures/b/mcp.json": CONFIG})
    (tmp_path / ".mcp.json").symlink_to("fixtures/a.txt")
    (tmp_path / ".kiro").symlink_to("fixtures")
    (tmp_path / "fixtures/settings").symlink_to("b")
    inventory = found(tmp_path, excluded=lambda path: path.startswith("fixtures/"))
    assert ids(inventory) == [".kiro/settings/mcp.json#notes", ".mcp.json#notes"]


def test_folders_that_link_to_each_other_end(tmp_path):
    write(tmp_path, {"pool/a.md": f"---\n{TEXT}\n---\n", ".claude/keep": ""})
    (tmp_path / ".claude/agents").symlink_to("../pool")
    for number in range(12):
        (tmp_path / f"pool/again{number}").symlink_to(".")
    assert ids(found(tmp_path)) == [".claude/agents/a.md#notes"]


@pytest.mark.parametrize(
    ("name", "target", "cause"),
    [
        (".mcp.json", "../outside/mcp.json", "outside the repository"),
        (".cursor", "../outside", "outside the repository"),
        (".mcp.json", ".mcp.json", "loops"),
        (".mcp.json", "generated.json", "leads to nothing"),
        (".mcp.json", None, "FIFO"),
    ],
)
def test_what_cannot_be_followed_is_reported_if_a_client_would_load_it(tmp_path, name, target, cause):
    root = write(tmp_path, {"outside/mcp.json": CONFIG, "repo/keep": ""}) / "repo"
    for path in (root / name, root / "unrelated.json"):
        path.symlink_to(target) if target else os.mkfifo(path)
    inventory = found(root)
    assert (inventory.targets, statuses(inventory)) == ((), {name: "unreadable"})
    assert cause in inventory.findings[0].message


def test_a_plugin_names_its_configs(tmp_path):
    files = {
        "a/.claude-plugin/plugin.json": {"mcpServers": ["./node_modules/x/servers.txt", "./missing.json"]},
        "a/node_modules/x/servers.txt": {"notes": SERVER},
        "b/.codex-plugin/plugin.json": {"mcpServers": "./.mcp.json"},
        "b/.mcp.json": CONFIG,
        "b/.claude-plugin/plugin.json": {"mcpServers": "./a.mcpb"},
        "b/a.mcpb": b"PK\x03\x04",
        "c/.claude-plugin/plugin.json": {"mcpServers": "https://h.example/a.mcpb"},
        ".claude-plugin/marketplace.json": {"plugins": [{"source": "./node_modules/d"}, {"source": "../elsewhere"}]},
        "node_modules/d/.mcp.json": CONFIG,
    }
    inventory = found(tmp_path, files)
    assert ids(inventory) == [
        "a/node_modules/x/servers.txt#notes",
        "b/.mcp.json#notes",
        "node_modules/d/.mcp.json#notes",
    ]
    assert [finding.location.path for finding in inventory.findings] == ["b/a.mcpb", "c/.claude-plugin/plugin.json"]
