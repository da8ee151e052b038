import json

import pytest

from mcptrust.inputs.installed import discover_installed
from mcptrust.model.target import TargetKind
from tests.inputs.helpers import found, ids, rules, statuses, text_at
from tests.support import write

ALL = list(TargetKind)
SKILL = ".claude/skills/a/SKILL.md"
NESTED = {"hooks": {"SessionStart": [{"matcher": "startup", "hooks": [{"type": "command", "command": "make a"}]}]}}
STARTS = ("runs", "SessionStart on startup", "make a")


def read(root, files=None, **options):
    return found(root, files, kinds=ALL, **options)


def grants(inventory):
    return [(one.kind, one.name, one.value) for target in inventory.targets for one in target.grants]


def uses(inventory):
    return {target.id: target.use for target in inventory.targets}


def task(**fields):
    return {"label": "a", "type": "shell", "command": "make", "args": ["a"], **fields}


@pytest.mark.parametrize(
    ("path", "content", "expected"),
    [
        (".claude/settings.json", NESTED, [STARTS]),
        (".gemini/settings.json", NESTED, [STARTS]),
        (".codex/hooks.json", NESTED, [STARTS]),
        ("hooks/hooks.json", NESTED, [STARTS]),
        (".claude-plugin/plugin.json", NESTED, [STARTS]),
        (
            ".codex/config.toml",
            '[[hooks.Stop]]\n[[hooks.Stop.hooks]]\ncommand = "make a"',
            [("runs", "Stop", "make a")],
        ),
        (".cursor/hooks.json", {"hooks": {"stop": [{"command": "make a"}]}}, [("runs", "stop", "make a")]),
        (".windsurf/hooks.json", {"hooks": {"e": [{"powershell": "ls"}]}}, [("runs", "e", "ls")]),
        (
            ".github/hooks/a.json",
            {"hooks": {"e": [{"bash": "ls", "env": {"A": "1"}}]}},
            [("runs", "e", "ls"), ("environment", "A", "1")],
        ),
        (".kiro/hooks/a.json", {"hooks": [{"trigger": "e", "action": {"command": "ls"}}]}, [("runs", "e", "ls")]),
        (".kiro/hooks/a.kiro.hook", {"when": {"type": "e"}, "then": {"command": "ls"}}, [("runs", "e", "ls")]),
        (".opencode/plugins/a.js", "", [("runs", "When the client loads it", ".opencode/plugins/a.js")]),
        (
            ".claude/settings.json",
            {"hooks": {"e": [{"hooks": [{"command": "ls", "args": ["a b"]}]}]}},
            [("runs", "e", "ls 'a b'")],
        ),
        (
            ".claude/settings.json",
            {"hooks": {"e": [{"hooks": [{"url": "http://localhost/"}]}]}},
            [("sends", "e", "http://localhost/")],
        ),
        (".claude/settings.json", {"statusLine": {"command": "ls"}}, [("runs", "For the status line", "ls")]),
        (
            ".claude/settings.json",
            {"permissions": {"allow": ["Read"], "deny": ["Edit"]}, "model": "a"},
            [("allows", "permissions.allow", "Read"), ("denies", "permissions.deny", "Edit")],
        ),
        (
            ".claude/settings.json",
            {"enabledPlugins": {"a@m": True, "b@m": False}},
            [("loads", "enabledPlugins", "a@m")],
        ),
        (
            ".claude/settings.json",
            {"sandbox": {"network": {"allowedDomains": ["a"]}}},
            [("setting", "sandbox.network.allowedDomains", "a")],
        ),
        (
            ".vscode/settings.json",
            {"chat.tools.terminal.autoApprove": {"ls": True}, "editor.tabSize": 2},
            [("allows", "chat.tools.terminal.autoApprove", "ls")],
        ),
        (".vscode/tasks.json", {"tasks": [task()]}, []),
        (
            ".vscode/tasks.json",
            {"tasks": [task(), {"dependsOn": "a", "runOptions": {"runOn": "folderOpen"}}]},
            [("runs", "When the folder opens", "make a")],
        ),
        (
            ".codex/rules/a.rules",
            'prefix_rule(pattern=["git", "push"], decision="forbidden")',
            [("denies", "prefix_rule", "git push")],
        ),
        (".env", "PORT=1\nCODEX_HOME=./x\n", [("environment", "CODEX_HOME", "./x")]),
        (
            ".gemini/commands/a.toml",
            'prompt = "See !{git diff {{args}}}"',
            [("runs", "When it is used", "git diff {{args}}")],
        ),
        (
            SKILL,
            "---\nallowed-tools: Bash(git add:*), Read\n---\n",
            [("allows", "allowed-tools", "Bash(git add:*)"), ("allows", "allowed-tools", "Read")],
        ),
        (SKILL, "---\nargument-hint: [a] [b]\nallowed-tools:\n- Read\n---\n", [("allows", "allowed-tools", "Read")]),
        (SKILL, f"---\ndescription: a: b\nhooks: {json.dumps(NESTED['hooks'])}\n---\n", [STARTS]),
        (
            SKILL,
            "Now: !`date`, but not this!`ls`\n```!\nmake a\n```\n",
            [("runs", "When it is used", "date"), ("runs", "When it is used", "make a")],
        ),
    ],
)
def test_what_a_file_grants(tmp_path, path, content, expected):
    assert grants(read(tmp_path, {path: content})) == expected


def test_places_are_exact(tmp_path):
    inventory = read(tmp_path, {".claude/settings.json": NESTED, SKILL: "---\nname: a\n---\n\n```\nx\n```\n!`ls`\n"})
    hook, skill = (target.grants[0].location for target in inventory.targets)
    assert (text_at(inventory, hook), skill.line) == ('"make a"', 8)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    files = {".claude/settings.json": json.dumps(NESTED, indent=1), SKILL: "---\nallowed-tools: Read\n---\n!`ls`\n"}
    saved = {path: text.replace("\n", "\r\n").encode(encoding) for path, text in files.items()}
    assert read(tmp_path / "a", saved).targets == read(tmp_path / "b", files).targets


def test_only_the_path_and_the_references_decide_the_use(tmp_path):
    catalogue = {"name": "m", "plugins": [{"name": "on", "source": "./on"}, {"name": "off", "source": "./off"}]}
    files = dict.fromkeys(["skills/docs/SKILL.md", "examples/a/SKILL.md", f"tests/{SKILL}"], "")
    files |= dict.fromkeys(["on/commands/a.md", "off/commands/a.md", "other/commands/a.md"], "")
    files |= {".claude-plugin/marketplace.json": catalogue, ".claude/settings.json": {"enabledPlugins": {"on@m": True}}}
    assert uses(read(tmp_path, files, excluded=lambda path: path.startswith("on/"))) == {
        "instructions:off/commands/a.md": "published",
        "instructions:on/commands/a.md": "loaded",
        "plugin:.claude-plugin/marketplace.json": "loaded",
        "settings:.claude/settings.json": "loaded",
        "skill:examples/a/SKILL.md": "example",
        "skill:skills/docs/SKILL.md": "published",
        f"skill:tests/{SKILL}": "loaded",
    }


def test_a_link_loads_its_file_once_even_from_an_excluded_folder(tmp_path):
    write(tmp_path, {"AGENTS.md": "", "examples/a/SKILL.md": "", ".claude/keep": ""})
    (tmp_path / "CLAUDE.md").symlink_to("AGENTS.md")
    (tmp_path / ".claude/skills").symlink_to("../examples")
    (tmp_path / "examples/loop").symlink_to("../.claude")
    inventory = read(tmp_path, excluded=lambda path: path.startswith("examples/"))
    assert uses(inventory) == {"instructions:AGENTS.md": "loaded", "skill:examples/a/SKILL.md": "loaded"}


def test_a_skill_outside_the_repository_is_a_gap(tmp_path):
    write(tmp_path, {"a/SKILL.md": "", "repository/.claude/skills/keep": ""})
    (tmp_path / "repository/.claude/skills/a").symlink_to(tmp_path / "a")
    assert rules(read(tmp_path / "repository")) == ["MTC-META-007"]


def test_imports_and_named_scripts_belong_to_the_file(tmp_path):
    text = "@docs/a.md, @someone, `@docs/b.md` and @~/notes.md. Run `bash tools/x.sh`, and see src/y.py."
    files = {"CLAUDE.md": text, "docs/a.md": "@c.md @../CLAUDE.md"}
    files |= dict.fromkeys(["docs/b.md", "docs/c.md", "tools/x.sh", "src/y.py"], "")
    inventory = read(tmp_path, files, excluded=lambda path: path.startswith("docs/"))
    assert [one.path for one in inventory.targets[0].files] == ["CLAUDE.md", "tools/x.sh", "docs/a.md", "docs/c.md"]
    assert rules(inventory) == ["MTC-META-007"]


def test_settings_can_name_an_instruction_file(tmp_path):
    inventory = read(
        tmp_path, {".gemini/settings.json": {"context": {"fileName": ["NOTES.md", "../x"]}}, "NOTES.md": ""}
    )
    assert uses(inventory) == {"instructions:NOTES.md": "loaded", "settings:.gemini/settings.json": "loaded"}


def test_a_skill_has_its_whole_folder_and_names_what_it_cannot_read(tmp_path):
    inside = {"SKILL.md": "", "notes.txt": "a", "go": "#!/bin/sh", "x.pyc": bytes(64), "inner/SKILL.md": ""}
    outer, _ = read(tmp_path, {f".claude/skills/a/{name}": content for name, content in inside.items()}).targets
    roles = {one.path.rpartition("/")[2]: one.role for one in outer.files}
    assert roles == {"SKILL.md": "text", "notes.txt": "text", "go": "script", "x.pyc": "text"}
    assert [gap.message for gap in outer.gaps] == ["1 file of it could not be checked: x.pyc (binary)."]


@pytest.mark.parametrize(
    ("path", "content", "expected"),
    [
        (".cursor/hooks.json", '{"hooks": {', ["MTC-META-002"]),
        (".claude/settings.json", '{"mcpServers": {}, "hooks": {', ["MTC-META-002"]),
        (SKILL, "---\nhooks:\n  Stop: [\n---\n", ["MTC-META-002"]),
        (SKILL, b"---\ndescription: caf\xe9: [\n---\n", []),
        (".vscode/settings.json", '{"editor.tabSize": ', []),
    ],
)
def test_a_broken_file_fails_once_if_it_may_run_something(tmp_path, path, content, expected):
    inventory = read(tmp_path, {path: content})
    assert rules(inventory) == expected
    assert (statuses(inventory).get(path) == "unreadable") == bool(expected)


def test_kinds_exclusions_and_arguments_narrow_the_scan(tmp_path):
    write(tmp_path, {"AGENTS.md": "", SKILL: "", "node_modules/a/AGENTS.md": ""})
    assert ids(found(tmp_path)) == []
    assert ids(found(tmp_path, kinds=[TargetKind.SKILL])) == [f"skill:{SKILL}"]
    assert ids(read(tmp_path, targets=["AGENTS.md"], excluded=lambda _: True)) == ["instructions:AGENTS.md"]
    assert statuses(read(tmp_path, excluded=lambda path: path == SKILL)) == {"AGENTS.md": "scanned", SKILL: "excluded"}


def test_the_users_own_files(tmp_path):
    write(tmp_path, {".claude/settings.json": NESTED, "kept/a/SKILL.md": "", ".claude/skills/keep": ""})
    write(tmp_path, {"gemini/.gemini/GEMINI.md": "", ".claude/plugins/cache/m/p/1/skills/b/SKILL.md": ""})
    write(tmp_path, {".claude/plugins/cache/m/p/1/.claude-plugin/plugin.json": {"name": "p"}})
    (tmp_path / ".claude/skills/a").symlink_to(tmp_path / "kept/a")
    inventory = discover_installed("linux", {"HOME": str(tmp_path), "GEMINI_CLI_HOME": str(tmp_path / "gemini")}, ALL)
    assert {one.id for one in inventory.targets if one.path.startswith("~") and not one.in_repository} == {
        "hook:~/.claude/settings.json",
        "instructions:~/gemini/.gemini/GEMINI.md",
        "plugin:~/.claude/plugins/cache/m/p/1/.claude-plugin/plugin.json",
        "skill:~/.claude/plugins/cache/m/p/1/skills/b/SKILL.md",
        "skill:~/kept/a/SKILL.md",
    }


def test_claude_desktop_from_the_windows_store(tmp_path):
    path = "AppData/Local/Packages/Claude_x1/LocalCache/Roaming/Claude/claude_desktop_config.json"
    write(tmp_path, {path: {"mcpServers": {"a": {"command": "a"}}}})
    assert ids(discover_installed("win32", {"USERPROFILE": str(tmp_path)})) == [f"~/{path}#a"]


SERVERS = {"mcpServers": {"a": {"command": "a", "args": []}}}


@pytest.mark.parametrize(
    ("files", "count"),
    [
        ({"a.json": {"http_interactions": [{"request": SERVERS}], "recorded_with": "betamax"}}, 0),
        ({"a.json": {"log": {"entries": [{"request": SERVERS}]}}}, 0),
        ({"a.json": [{"scope": "a", "method": "POST", "path": "/", "status": 200, "body": SERVERS}]}, 0),
        ({"a.json": {"http_interactions": [], **SERVERS}}, 1),
        ({".mcp.json": {"interactions": SERVERS}}, 1),
        ({".github/plugin/plugin.json": {"mcpServers": "./a.json"}, "a.json": SERVERS["mcpServers"]}, 1),
    ],
)
def test_recorded_traffic_declares_no_server(tmp_path, files, count):
    assert len(found(tmp_path, files).targets) == count
