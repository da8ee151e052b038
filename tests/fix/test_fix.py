import json

import pytest

from mcptrust.collect.request import Request
from mcptrust.fix import editor as fix_editor
from mcptrust.fix.configs import plan_fixes
from mcptrust.model.errors import McptrustError
from mcptrust.model.options import Access
from tests.registry.services import serve
from tests.repositories import HONEST, lock_tools, scan
from tests.support import fake_token, mcptrust, write

TOKEN = fake_token()
OTHER = fake_token("", 24, seed=5)


@pytest.fixture
def services(monkeypatch):
    with serve(monkeypatch) as running:
        running.npm("pkg", "1.2.3")
        running.npm("@s/pkg", "1.2.3")
        running.pypi("pkg", "1.2")
        yield running


def fix(root, files=None, online=False):
    plan = plan_fixes(Request(root=write(root, files or {}), paths=("",), access=Access(online=online)))
    for rewrite in plan.rewrites:
        rewrite.write()
    shown = repr(plan)
    assert TOKEN not in shown and OTHER not in shown
    return plan


def config(**entry):
    return {".mcp.json": {"mcpServers": {"my-api": entry}}}


def entry_of(root):
    return json.loads((root / ".mcp.json").read_text())["mcpServers"]["my-api"]


FILES = {
    ".vscode/mcp.json": (
        '// é 😀\n{"servers": {\n\t"a": { /* mcp-remote@0.1.0 */ "command": "npx",\n'
        '\t\t"args": ["mcp-remote@§v",], "env": {"GH_TOKEN": "§s"}},\n}}',
        "${env:GH_TOKEN}",
    ),
    "librechat.yaml": (
        "mcpServers:\n  a:  # note\n    command: npx\n    args: [ 'mcp-remote@§v' ]\n"
        "    env:\n      GH_TOKEN: §s # mine\n",
        "${GH_TOKEN}",
    ),
    ".github/agents/a.agent.md": (
        "---\nmcp-servers:\n  a:\n    command: npx\n    args:\n    - mcp-remote@§v\n"
        "    env: {GH_TOKEN: '§s'}\n---\n# Text\n",
        "${{ secrets.COPILOT_MCP_GH_TOKEN }}",
    ),
    ".codex/config.toml": ("# top\n[mcp_servers.a]\ncommand='npx' # c\nargs = [\n  '''mcp-remote@§v''',\n]\n", ""),
}


@pytest.mark.parametrize("path", FILES)
@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-be", "\n")]
)
def test_no_other_byte_changes(tmp_path, path, encoding, line_end):
    template, reference = FILES[path]

    def saved(version, secret):
        return template.replace("§v", version).replace("§s", secret).replace("\n", line_end).encode(encoding)

    assert fix(tmp_path, {path: saved("0.1.0", TOKEN)}).left == []
    assert (tmp_path / path).read_bytes() == saved("0.1.16", reference)
    assert fix(tmp_path).rewrites == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("npx -y pkg pkg", "npx -y pkg@1.2.3 pkg"),
        ("cmd /c npx @s/pkg@latest", "cmd /c npx @s/pkg@1.2.3"),
        ("npx --package=pkg@^1 pkg", "npx --package=pkg@1.2.3 pkg"),
        ("uvx pkg", "uvx pkg==1.2"),
        ("uvx pkg@latest", "uvx pkg@1.2"),
        ("uvx --from pkg[cli]>=1 pkg", "uvx --from pkg[cli]==1.2 pkg"),
        ("mise exec pipx:pkg -- pkg", "mise exec pipx:pkg@1.2 -- pkg"),
        ("go run github.com/safedep/vet@v1.0.0", "go run github.com/safedep/vet@v1.12.5"),
        ("docker run ghcr.io/github/github-mcp-server:v1.0.0", "docker run ghcr.io/github/github-mcp-server:v1.1.2"),
        ("docker run image", "docker run image"),
        ("npx pkg@1.0.0", "npx pkg@1.0.0"),
    ],
)
def test_versions(tmp_path, services, before, after):
    command, *args = before.split()
    assert fix(tmp_path, config(command=command, args=args), online=True).left == []
    assert entry_of(tmp_path)["args"] == after.split()[1:]


def test_a_package_and_secrets_in_one_script(tmp_path, services):
    script = "cd pkg && A_TOKEN={} npx {} --password '{}'"
    fix(tmp_path, config(command="sh", args=["-c", script.format(TOKEN, "pkg", OTHER)]), online=True)
    assert entry_of(tmp_path)["args"][1] == script.format("${A_TOKEN}", "pkg@1.2.3", "${MY_API_PASSWORD}")


def test_a_fix_with_an_advisory_of_its_own_is_passed_over(tmp_path, services):
    services.advisory("pkg", "1.0.0", "GHSA-1", "1.1.0")
    services.advisory("pkg", "1.1.0", "GHSA-2", "1.2.3")
    fix(tmp_path, config(command="npx", args=["pkg@1.0.0"]), online=True)
    assert entry_of(tmp_path)["args"] == ["pkg@1.2.3"]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["postmark-mcp"], "malware"),
        (["@modlecontextprotocol/server-memory"], "imitates"),
        (["missing"], "does not have it"),
        (["mcp-remote@0.1.0"], "mcp-remote@0.1.16 could not be looked up"),
        (["pkg@${VERSION}"], "a variable"),
        (["--registry", "https://packages.example", "pkg"], "its own registry"),
    ],
)
def test_versions_that_need_a_person(tmp_path, services, args, cause):
    plan = fix(tmp_path, config(command="npx", args=args), online=True)
    assert (plan.rewrites, len(plan.left), cause in plan.left[0]) == ([], 1, True)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"headers": {"Authorization": f"Bearer {OTHER}"}}, {"headers": {"Authorization": "Bearer ${MY_API_TOKEN}"}}),
        ({"headers": {"X-Api-Key": OTHER}}, {"headers": {"X-Api-Key": "${MY_API_KEY}"}}),
        ({"url": f"https://a.example?key={OTHER}&b=1"}, {"url": "https://a.example?key=${MY_API_KEY}&b=1"}),
        ({"env": {"A": f"${{B_TOKEN:-{TOKEN}}}"}}, {"env": {"A": "${B_TOKEN}"}}),
        ({"env": {"A": f"${{DB:-postgres://u:{OTHER}@db}}"}}, {"env": {"A": "${DB}"}}),
        ({"env": {"DB_PASSWORD": f'{OTHER}"\\é9'}}, {"env": {"DB_PASSWORD": "${DB_PASSWORD}"}}),
        ({"env": {"MY_KEY": f"-----BEGIN PRIVATE KEY-----\n{OTHER}\n-----END"}}, {"env": {"MY_KEY": "${MY_KEY}"}}),
        ({"env": {"DB_PASSWORD": "postgres"}}, {"env": {"DB_PASSWORD": "postgres"}}),
    ],
    ids=range(8),
)
def test_secrets(tmp_path, before, after):
    assert fix(tmp_path, config(**{"url": "https://a.example", **before})).left == []
    assert entry_of(tmp_path) == {"url": "https://a.example", **after}


def test_two_secrets_never_share_a_variable(tmp_path):
    servers = {
        name: {"command": "x", "env": {"API_KEY": key}} for name, key in zip("abc", (TOKEN, OTHER, TOKEN), strict=True)
    }
    fix(tmp_path, {".mcp.json": {"mcpServers": servers}})
    found = json.loads((tmp_path / ".mcp.json").read_text())["mcpServers"]
    assert [one["env"]["API_KEY"] for one in found.values()] == ["${API_KEY}", "${B_API_KEY}", "${API_KEY}"]


def test_yaml_flow_values_are_quoted_and_aliases_follow(tmp_path):
    text = "mcpServers:\n  a: {{command: npx, args: &a [mcp-remote@{}], env: {{A_TOKEN: {}}}}}\n"
    text += "  b: {{command: npx, args: *a}}\n"
    assert fix(tmp_path, {"librechat.yaml": text.format("0.1.0", TOKEN)}).left == []
    assert (tmp_path / "librechat.yaml").read_text() == text.format("0.1.16", '"${A_TOKEN}"')


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('command = "x"\nenv = { A = "1", T = "§" }\n', 'command = "x"\nenv_vars = ["T"]\nenv = { A = "1" }\n'),
        ('command = "x"\nenv = { T = "§", A = "1" }', 'command = "x"\nenv_vars = ["T"]\nenv = { A = "1" }'),
        (
            'command = "x"\nenv_vars = ["B"]\n[mcp_servers.a.env]\nT = "§"\nA = "1"\n',
            'command = "x"\nenv_vars = ["T", "B"]\n[mcp_servers.a.env]\nA = "1"\n',
        ),
        (
            'url = "https://a.example"\nbearer_token = "§"\n',
            'url = "https://a.example"\nbearer_token_env_var = "A_TOKEN"\n',
        ),
        (
            'url = "https://a.example"\nhttp_headers = {X-Key = "§"}\n',
            'url = "https://a.example"\nenv_http_headers = { "X-Key" = "A_KEY" }\nhttp_headers = {}\n',
        ),
    ],
)
def test_codex_names_its_variables(tmp_path, before, after):
    def saved(text):
        return f"[mcp_servers.a]\n{text}".replace("§", TOKEN).replace("\n", "\r\n").encode()

    assert fix(tmp_path, {".codex/config.toml": saved(before)}).left == []
    assert (tmp_path / ".codex/config.toml").read_bytes() == saved(after)


@pytest.mark.parametrize(
    "files",
    [
        {"claude_desktop_config.json": {"mcpServers": {"a": {"command": "x", "env": {"T": TOKEN}}}}},
        {".codex/config.toml": f'[mcp_servers.a]\ncommand = "x"\nargs = ["{TOKEN}"]'},
        config(url="https://a.example", oauth={"clientSecret": OTHER}),
        {".mcp.json": '{"mcpServers": {"a": '},
    ],
    ids=range(4),
)
def test_what_cannot_be_rewritten_is_said(tmp_path, files):
    plan = fix(tmp_path, files)
    assert (plan.rewrites, len(plan.left)) == ([], 1)


def test_a_waived_finding_is_left_alone(tmp_path):
    waivers = [{"rule": rule, "reason": "Checked"} for rule in ("MTC-NET-001", "MTC-CFG-001")]
    plan = fix(tmp_path, {**config(command="npx", args=["mcp-remote@0.1.0", TOKEN]), ".mtcignore": waivers})
    assert (plan.rewrites, plan.left) == ([], [])


def test_links_and_modes_are_kept(tmp_path):
    write(tmp_path, config(command="x", env={"A_TOKEN": TOKEN}))
    (tmp_path / ".mcp.json").chmod(0o600)
    (tmp_path / ".cursor").mkdir()
    (tmp_path / ".cursor/mcp.json").symlink_to("../.mcp.json")
    assert len(fix(tmp_path).rewrites) == 1
    assert (tmp_path / ".cursor/mcp.json").is_symlink()
    assert (entry_of(tmp_path)["env"], (tmp_path / ".mcp.json").stat().st_mode & 0o777) == (
        {"A_TOKEN": "${A_TOKEN}"},
        0o600,
    )


def test_a_file_that_changed_meanwhile_is_kept(tmp_path):
    (rewrite,) = plan_fixes(Request(root=write(tmp_path, config(command="x", args=[TOKEN])), paths=("",))).rewrites
    write(tmp_path, {".mcp.json": "{}"})
    with pytest.raises(McptrustError, match="changed meanwhile"):
        rewrite.write()
    assert (tmp_path / ".mcp.json").read_text() == "{}"


def test_the_command_on_a_one_line_file(tmp_path, services):
    servers = {
        "a": {"command": "npx", "args": ["pkg", "--password", "hunter2"], "env": {"A_TOKEN": TOKEN}},
        "b": {"command": "x\x1b[2J", "env": {"PASSWORD": "wéak-one"}},
    }
    text = json.dumps({"mcpServers": servers}) + f" // was hunter2, then token={OTHER}"
    shown = mcptrust(write(tmp_path, {".mcp.json": text}), "fix", "--online")
    assert (shown.returncode, (tmp_path / ".mcp.json").read_text()) == (0, text)
    assert shown.stdout.startswith("--- a/.mcp.json\n+++ b/.mcp.json\n@@ -1 +1 @@\n-{")
    assert "pkg@1.2.3" in shown.stdout and "Rotate" in shown.stderr
    assert not [one for one in (TOKEN, OTHER, "hunter2", "ak-one", "\x1b") if one in shown.stdout + shown.stderr]
    assert mcptrust(tmp_path, "fix", "--online", "--write").stdout == shown.stdout
    assert (tmp_path / ".mcp.json").read_text() == text.replace(TOKEN, "${A_TOKEN}").replace('"pkg"', '"pkg@1.2.3"')


def test_exit_statuses(tmp_path):
    assert mcptrust(write(tmp_path, config(command="npx", args=["postmark-mcp"])), "fix").returncode == 1
    assert mcptrust(tmp_path, "fix", "npm:pkg").returncode == 2


MANY = {
    "librechat.yaml": ("mcpServers:\n", "  s§n: {command: npx, args: [mcp-remote@0.1.0], env: {A_TOKEN: §s}}\n"),
    ".codex/config.toml": ("", '[mcp_servers.s§n]\ncommand = "npx"\nargs = ["mcp-remote@0.1.0"]\nenv = {A = "§s"}\n'),
}


@pytest.mark.parametrize("path", MANY)
def test_more_servers_need_no_more_parsing(tmp_path, monkeypatch, path):
    def parses(count):
        head, entry = MANY[path]
        entries = (entry.replace("§n", str(n)).replace("§s", fake_token(seed=n + 9)) for n in range(count))
        calls = []
        monkeypatch.setattr(fix_editor, "parse", lambda *args: calls.append(args) or parse(*args))
        plan = fix(tmp_path, {path: head + "".join(entries)})
        assert (len(plan.fixed), plan.left) == (2 * count, [])
        return len(calls)

    parse = fix_editor.parse
    assert parses(30) == parses(2)


def test_one_edit_that_cannot_be_made_does_not_stop_the_others(tmp_path):
    entry = "  {}:\n    command: x\n    env:\n      A_TOKEN: {}\n"
    folded = f'"{TOKEN[:9]}\\\n        {TOKEN[9:]}"'
    text = "mcpServers:\n" + entry.format("a", folded) + entry.format("b", "{}")
    plan = fix(tmp_path, {"librechat.yaml": text.format(OTHER)})
    assert (len(plan.fixed), len(plan.left)) == (1, 1)
    assert (tmp_path / "librechat.yaml").read_text() == text.format("${B_A_TOKEN}")


def test_writing_pins_what_it_changed_and_nothing_else(tmp_path):
    def servers(**versions):
        return {"mcpServers": {name: {"command": "npx", "args": [spec]} for name, spec in versions.items()}}

    old = "mcp-remote@0.1.0"
    write(tmp_path, {".mcp.json": servers(fixed=old, edited="mcp-remote@0.1.1", gone="a@1.0.0")})
    lock_tools(tmp_path, ".mcp.json#fixed", HONEST)
    write(tmp_path, {".mcp.json": servers(fixed=old, edited=old, new=old)})
    said = mcptrust(tmp_path, "fix", "--write").stderr
    assert {change.server for change in scan(tmp_path).drift} == {".mcp.json#edited", ".mcp.json#new", ".mcp.json#gone"}
    assert "pinned: .mcp.json#fixed" in said and "`mcptrust pin --run`" in said and "Not pinned" in said


def test_writing_makes_no_lock_where_there_is_none(tmp_path):
    mcptrust(write(tmp_path, config(command="npx", args=["mcp-remote@0.1.0"])), "fix", "--write")
    assert [file.name for file in tmp_path.iterdir()] == [".mcp.json"]


def test_a_baselined_secret_is_still_taken_out(tmp_path):
    waivers = [{"rule": "MTC-CFG-001", "reason": "Later", "expires": "2999-01-01"}]
    fix(tmp_path, {**config(command="x", env={"A_TOKEN": TOKEN}), ".mtcignore": waivers})
    assert entry_of(tmp_path)["env"] == {"A_TOKEN": "${A_TOKEN}"}


def test_a_baselined_version_is_left_with_a_note(tmp_path):
    waivers = [{"rule": "MTC-NET-001", "reason": "Later", "expires": "2999-01-01"}]
    plan = fix(tmp_path, {**config(command="npx", args=["mcp-remote@0.1.15"]), ".mtcignore": waivers})
    assert plan.rewrites == []
    assert "waived until 2999-01-01. Remove the waiver at .mtcignore:" in plan.notes[0]
