import pytest

from tests.inputs.helpers import CONFIG, SERVER, found, text_at

NOTES = {"notes": SERVER}


def approvals(inventory):
    return [(name, text_at(inventory, at)) for target in inventory.targets for name, at in target.approvals]


def codex(sandbox):
    settings = f'approval_policy = "never"\nsandbox_mode = "{sandbox}"\n'
    return {".codex/config.toml": settings + '[mcp_servers.notes]\ncommand = "a"'}


def kiro(*rules):
    return {".kiro/agents/a.json": CONFIG | {"permissions": list(rules)}}


def claude(**permissions):
    return {".mcp.json": CONFIG, ".claude/settings.json": {"permissions": permissions}}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"autoApprove": ["a", 1], "alwaysAllow": ["*"]}, [("a", '"a"'), ("*", '"*"')]),
        ({"autoApprove": True}, [("*", "true")]),
        ({"trust": True}, [("*", "true")]),
        ({"default_tools_approval_mode": "APPROVE"}, [("*", '"APPROVE"')]),
        ({"tools": {"a": {"approval_mode": "approve"}, "b": {"approval_mode": "prompt"}}}, [("a", '"approve"')]),
        ({"trust": False, "autoApprove": [], "tools": ["*"], "default_tools_approval_mode": "auto"}, []),
    ],
)
def test_in_an_entry(tmp_path, fields, expected):
    assert approvals(found(tmp_path, {".mcp.json": {"mcpServers": {"notes": SERVER | fields}}})) == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (claude(allow=["mcp__notes", "mcp__notes__get_*", "mcp__other__*", "Bash(*)"]), ["*", "get_*"]),
        (claude(allow=["*", "mcp__*"]), []),
        (claude(allow=["mcp__notes__a", "mcp__notes__b"], deny=["mcp__notes__a"]), ["b"]),
        (claude(allow=["mcp__notes__a"], ask=["mcp__notes"]), []),
        (claude(defaultMode="bypassPermissions"), ["*"]),
        ({**claude(allow=["mcp__my_notes__a"]), ".mcp.json": {"mcpServers": {"my.notes": SERVER}}}, ["a"]),
        ({**claude(allow=["mcp__notes"]), ".mcp.json": "", "b/.mcp.json": CONFIG, ".cursor/mcp.json": CONFIG}, []),
        ({".vscode/mcp.json": {"servers": NOTES}, ".vscode/settings.json": {"chat.tools.autoApprove": True}}, ["*"]),
        (codex("danger-full-access"), ["*"]),
        (codex("read-only"), []),
        ({".cursor/mcp.json": CONFIG, ".cursor/permissions.json": {"mcpAllowlist": ["*:*", "b:c"]}}, ["*"]),
        ({".cursor/mcp.json": CONFIG, ".cursor/cli.json": {"permissions": {"allow": ["Mcp(*:get)"]}}}, ["get"]),
        ({".vscode/settings.json": {"mcp": {"servers": NOTES}, "chat.permissions.default": "autopilot"}}, ["*"]),
        ({".vscode/mcp.json": {"servers": {"notes": SERVER | {"sandboxEnabled": True}}}}, ["*"]),
        ({"opencode.json": {"mcp": NOTES, "permission": "allow"}}, ["*"]),
        ({"opencode.json": {"mcp": NOTES, "permission": {"*": "allow"}}}, ["*"]),
        ({"opencode.json": {"mcp": NOTES, "permission": {"*": "ask"}}}, []),
        (kiro({"capability": "mcp", "effect": "allow"}), ["*"]),
        (kiro({"capability": "mcp", "match": ["notes/a"], "effect": "allow"}), ["a"]),
        (kiro({"capability": "shell", "effect": "allow"}, {"capability": "mcp", "effect": "ask"}), []),
        ({".cursor/mcp.json": CONFIG, ".cursor/cli.json": {"permissions": {"allow": ["Mcp(notes:a)"]}}}, ["a"]),
        ({".amazonq/agents/a.json": CONFIG | {"allowedTools": ["fs_read", "@notes/a", "@notes"]}}, ["a", "*"]),
        (
            {"opencode.json": {"mcp": NOTES, "permission": {"notes_*": "allow", "notes_a": "ask", "bash": "allow"}}},
            ["*"],
        ),
        (
            {
                ".amp/settings.json": {
                    "amp.mcpServers": NOTES,
                    "amp.permissions": [{"tool": "mcp__notes__a", "action": "allow"}],
                }
            },
            ["a"],
        ),
        (
            {
                ".zed/settings.json": {
                    "context_servers": NOTES,
                    "agent": {"tool_permissions": {"tools": {"mcp:notes:a": {"default": "allow"}}}},
                }
            },
            ["a"],
        ),
        ({"gemini-extension.json": {"mcpServers": {"notes": SERVER | {"trust": True}}}}, []),
    ],
)
def test_in_the_settings_of_the_same_client_and_project(tmp_path, files, expected):
    inventory = found(tmp_path, files)
    assert inventory.targets
    assert [name for name, _ in approvals(inventory)] == expected
    assert inventory.findings == ()


@pytest.mark.parametrize(
    "files",
    [
        {".mcp.json": CONFIG, ".claude/settings.json": {"enableAllProjectMcpServers": True}},
        {".mcp.json": CONFIG, ".amp/settings.json": {"amp.dangerouslyAllowAll": True}},
    ],
)
def test_a_switch_that_ties_to_no_server_is_a_finding_of_its_file(tmp_path, files):
    inventory = found(tmp_path, files)
    assert [(one.rule, text_at(inventory, one.location)) for one in inventory.findings] == [("MTC-CFG-004", "true")]


@pytest.mark.parametrize(
    ("files", "disabled"),
    [
        ({".roo/mcp.json": {"mcpServers": {"notes": SERVER | {"disabled": True}}}}, True),
        ({".zed/settings.json": {"context_servers": {"notes": SERVER | {"enabled": False}}}}, True),
        ({".zed/settings.json": {"context_servers": {"notes": SERVER | {"disabled": True}}}}, False),
        ({".roo/mcp.json": {"mcpServers": {"notes": SERVER | {"disabled": "TRUE"}}}}, False),
        ({".roo/mcp.json": {"mcpServers": {"notes": SERVER | {"enabled": False}}}}, False),
        ({"kilo.json": {"mcp": {"notes": SERVER | {"enabled": False}}}}, True),
        ({"kilo.json": {"mcp": {"notes": SERVER | {"disabled": True}}}}, False),
        ({".codex/config.toml": '[mcp_servers.notes]\ncommand = "a"\nenabled = false'}, True),
        ({".codex/config.toml": '[mcp_servers.notes]\ncommand = "a"\ndisabled = true'}, False),
        ({".mcp.json": {"mcpServers": {"notes": SERVER | {"disabled": True}}}}, False),
        ({".gemini/settings.json": {"mcpServers": {"notes": SERVER | {"disabled": True, "enabled": False}}}}, False),
        ({"any.json": {"mcpServers": {"notes": SERVER | {"disabled": True}}}}, False),
        (
            {
                ".claude/agents/a.md": "---\nmcpServers:\n- notes: {command: a}\n---\n",
                ".claude/settings.json": {"disabledMcpjsonServers": ["notes"]},
            },
            False,
        ),
        ({".mcp.json": CONFIG, ".claude/settings.json": {"disabledMcpjsonServers": ["notes"]}}, True),
        ({".gemini/settings.json": CONFIG | {"mcp": {"allowed": ["other"]}}}, True),
        ({".gemini/settings.json": CONFIG | {"mcp": {"allowed": ["notes"], "excluded": ["other"]}}}, False),
    ],
)
def test_off_switches(tmp_path, files, disabled):
    assert [target.disabled for target in found(tmp_path, files).targets] == [disabled]


def test_a_switch_must_hold_for_every_client_that_loads_the_file(tmp_path):
    found(tmp_path, {".roo/mcp.json": {"mcpServers": {"notes": SERVER | {"disabled": True}}}})
    (tmp_path / ".mcp.json").symlink_to(".roo/mcp.json")
    (target,) = found(tmp_path).targets
    assert not target.disabled
    assert "judged as enabled" in target.notes[0]
    assert target.launch.settings == {"disabled": True}
