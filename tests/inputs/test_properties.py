"""Seeded properties of the readers."""

import json
import random
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcptrust.api import render, scan_path
from mcptrust.inputs.candidates import Candidate
from mcptrust.inputs.clients import client_use_of
from mcptrust.inputs.launch import read_launch
from mcptrust.inputs.reader import read_candidate
from mcptrust.model.location import strings
from mcptrust.text.document import Syntax, UnreadableError, parse
from tests.support import fake_token, mcptrust, tool, write

seeded = settings(
    derandomize=True, deadline=None, database=None, max_examples=120, suppress_health_check=list(HealthCheck)
)

TEXT = st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from('"\\/*#,:[]{}😀\n'), max_size=8)
PLAIN = st.recursive(
    TEXT | st.integers(-99, 99) | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=10,
)
KEYS = """mcpServers servers mcp projects command args env url type transport config tools name description inputSchema
    function result jsonrpc nextCursor packages remotes registryType identifier manifest_version server mcp_config
    startCommand commandFunction about image run remote autoApprove permissions allow headersHelper prompts""".split()  # noqa: SIM905
WORDS = """npx uvx docker run sh -c cmd /c env -- - -p --from -e --with mcp-remote mcptrust proxy --server a@1 a/b
    https://h.example ${A:-b} $( ) ` ' " && | A=b stdio function server npm pwsh ssh dnx --version -m python""".split()  # noqa: SIM905
PIECES = [*"{}[],:\"'\\\n\t #&*!|>-=.?%a1", "//", "/*", "*/", "<<", "---\n", "data: ", '"""', "\\u", "😀", "\0"]
PATHS = [".mcp.json", "mcp.json", ".claude/settings.json", ".gemini/settings.json", "opencode.json", "any.json"]


def quoted(text):
    """A string that is valid in JSON, YAML and TOML alike."""
    return '"' + "".join(c if c.isprintable() and c not in '"\\' else escape(c) for c in text) + '"'


def escape(character):
    return f"\\u{ord(character):04x}" if ord(character) < 0x10000 else character


def written(value, equals, gap):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{quoted(k)}{equals}{written(v, equals, gap)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + "".join(f"{gap}{written(item, equals, gap)}," for item in value) + "]"
    return quoted(value) if isinstance(value, str) else json.dumps(value)


@pytest.mark.parametrize(
    ("syntax", "start", "equals", "gap", "end"),
    [
        (Syntax.JSON, '{"top": ', ": ", ' /* "] */ // [\n', "}"),
        (Syntax.YAML, "top: ", ": ", ' # "]\n  ', ""),
        (Syntax.TOML, "top = ", " = ", ' # "]\n', ""),
    ],
)
@seeded
@given(value=PLAIN)
def test_positions_point_at_their_values(syntax, start, equals, gap, end, value):
    document = parse("f", (start + written(value, equals, gap) + end).encode(), syntax)
    assert document.value == {"top": value}
    lines = [line.encode("utf-16-le") for line in document.text.split("\n")]
    for pointer, text, is_key in strings(value, ("top",)):
        span = document.span(pointer, is_key)
        assert lines[span.line - 1][2 * span.column - 2 : 2 * span.end_column - 2].decode("utf-16-le") == quoted(text)


@pytest.mark.parametrize("syntax", Syntax)
def test_any_text_is_read_or_refused(syntax):
    choose, read = random.Random(0), 0
    for _ in range(1500):
        with suppress(UnreadableError):
            document = parse("f", "".join(choose.choices(PIECES, k=choose.randrange(9))).encode(), syntax)
            json.dumps(document.value, allow_nan=False)
            assert all(document.span(pointer, key).line >= 1 for pointer, _, key in strings(document.value))
            read += 1
    assert read > 100


def any_value(choose, depth):
    kind = choose.random()
    if depth and kind < 0.6:
        return {choose.choice(KEYS): any_value(choose, depth - 1) for _ in range(choose.randrange(6))}
    if depth and kind < 0.8:
        return [any_value(choose, depth - 1) for _ in range(choose.randrange(4))]
    return choose.choice([None, True, 7, "", [], {}, choose.choice(WORDS), " ".join(choose.choices(WORDS, k=5))])


def test_any_arrangement_of_known_keys_is_read():
    choose, targets = random.Random(0), 0
    for _ in range(2500):
        path = choose.choice(PATHS)
        candidate = Candidate(path, path, uses=tuple(filter(None, [client_use_of(path)])))
        result = read_candidate(candidate, json.dumps(any_value(choose, 4)).encode())
        for target in result.targets if result else ():
            assert result.document.extent(target.location.pointer)
            targets += 1
    assert targets > 100


def test_every_word_of_any_command_points_into_its_entry():
    choose = random.Random(0)
    for _ in range(2500):
        args = [" ".join(choose.choices(WORDS, k=choose.choice([1, 1, 4]))) for _ in range(choose.randrange(7))]
        entry = {"command": choose.choice(WORDS), "args": args}
        places = {pointer for pointer, _, _ in strings(entry)}
        for command in read_launch(entry).commands:
            assert len(command.argv) == len(command.pointers) > 0
            assert places.issuperset(command.pointers)


def planted(secret, named):
    """Files with a secret of a known shape, or one that only its name gives away, in every place that is read."""
    remote = {"url": f"https://user:{named()}@h.example/mcp?api_key={named()}", "headers": {"X-Api-Key": named()}}
    servers = {
        secret(): {"command": f"npx -y a --token {named()}", "disabled": True, secret(): [secret()]},
        "list": {"command": ["npx", "a", "--password", named()], "environment": {"API_KEY": f"${{KEY:-{named()}}}"}},
        "script": {
            "command": "sh",
            "args": ["-c", f"API_KEY={named()} uvx --from git+https://{secret()}@h.example/r a"],
        },
        "bridge": {
            "command": "npx",
            "args": ["mcp-remote", remote["url"], "--header", f"Authorization: Bearer {named()}"],
        },
        "remote": remote | {"httpUrl": f"http://h.example/{secret()}", "headersHelper": f"echo {secret()}"},
        "odd": f"npx a {secret()}",
        "doubt": {"command": "npx", "args": [f"--{secret()}", "a"], "autoApprove": [secret()]},
    }
    variables = [{"name": "API_KEY", "value": named(), "description": secret()}]
    bundled = {"mcp_config": {"command": "node", "env": {"API_KEY": named()}}}
    repeated = secret()
    return {
        ".mcp.json": json.dumps({"mcpServers": servers}),
        ".vscode/mcp.json": f'{{"servers": {{}}, "{repeated}": 1, "{repeated}": "{secret()}"}}',
        ".cursor/mcp.json": f'{{"mcpServers": {{"a": {{"env": {{"API_KEY": "{named()}" "B": {secret()}',
        ".codex/config.toml": f'[mcp_servers.a]\nurl = "https://h.example"\nbearer_token = "{named()}"\n',
        ".claude/settings.json": {"permissions": {"allow": [f"mcp__list__{secret()}", "mcp__list"]}},
        ".github/workflows/a.yml": {"with": {"mcp_config": json.dumps({"mcpServers": {"a": remote}})}},
        "server.json": {
            "name": "x/a",
            "packages": [{"registryType": "npm", "identifier": "a", "environmentVariables": variables}],
        },
        "manifest.json": {
            "manifest_version": "0.3",
            "name": secret(),
            "server": bundled,
            "user_config": {"api_key": {"default": named()}},
        },
        "smithery.yaml": {
            "startCommand": {"commandFunction": f"() => ({{command: 'a', env: {{API_KEY: '{named()}'}}}})"}
        },
        "tools.json": {
            "headers": {"X-Api-Key": named()},
            "tools": {secret(): tool(secret(), f"Uses {secret()}.", **{secret(): secret()})},
        },
    }


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_secret_reaches_no_report_and_no_lock(tmp_path, seed):
    secrets = []

    def make(prefix, length):
        secrets.append(fake_token("", length, seed * 1000 + len(secrets)))
        return prefix + secrets[-1]

    write(tmp_path, planted(lambda: make("ghp_", 36), lambda: make("", 28)))
    report = scan_path(tmp_path)
    outputs = {
        kind: render(report, kind) for kind in ("terminal", "json", "sarif", "markdown", "html", "badge", "github")
    }
    write(tmp_path, {".cursor/mcp.json": None})
    pinned = mcptrust(tmp_path, "pin")
    outputs |= {"pin": pinned.stdout + pinned.stderr, "lock": (tmp_path / "mcptrust.lock").read_text()}
    assert "<redacted:" in outputs["lock"] and "redacted:" in outputs["json"]
    leaks = [(kind, index) for kind, text in outputs.items() for index, one in enumerate(secrets) if one[:16] in text]
    assert leaks == []
