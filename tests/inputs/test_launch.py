import shlex

import pytest

from mcptrust.inputs.launch import read_entry, read_launch
from tests.inputs.helpers import SERVER
from tests.support import fake_token

COMMIT = "a1" * 20
DIGEST = "sha256:" + "b2" * 32


def launch_of(line):
    command, *args = shlex.split(line)
    return read_launch({"command": command, "args": args})


def packages(launch):
    """`!` marks a pinned one."""
    return " ".join(f"{package}{'!' * package.pinned}" for package in launch.packages)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("npx -y @a/b@1.2.3 -p other https://x.example", "npm:@a/b@1.2.3!"),
        ("npx a@v1.2.3-rc.1", "npm:a@1.2.3-rc.1!"),
        ("npx a@1.2", "npm:a"),
        ("npx a@^1.2.3", "npm:a"),
        ("npx a@latest", "npm:a"),
        ("npx a@${VERSION}", "npm:a"),
        ("npx a@${VERSION:-1.2.3}", "npm:a"),
        ("npx alias@npm:real@1.0.0", "npm:real@1.0.0!"),
        ("npx n\u043etes", "npm:n\u043etes"),
        ("npx --registry https://r.example -y a", "npm:a"),
        ("npx --package=a@1.0.0 -p b program", "npm:a@1.0.0! npm:b"),
        ("npx -p a -c 'npx b'", "npm:b npm:a"),
        ("npx ./local", ""),
        ("npx a.tgz", ""),
        ("npx a@file:../b", ""),
        ("npx owner/repo", "git:https://github.com/owner/repo"),
        (f"npx github:o/r#{COMMIT}", f"git:https://github.com/o/r@{COMMIT}!"),
        ("npx a@git+ssh://git@h.example/o/r.git#v1", "git:ssh://h.example/o/r"),
        ("'C:\\Program Files\\nodejs\\NPX.CMD' a", "npm:a"),
        ("npm exec --yes -- a", "npm:a"),
        ("npm --silent x a", "npm:a"),
        ("npm exec a@1.0.0 --package=b", "npm:b"),
        ("npm exec a -- --package=b", "npm:a"),
        ("npm exec -- a --package=b", "npm:a"),
        ("npm run a", ""),
        ("pnpm --package a dlx b", "npm:a"),
        ("pnpm exec a", ""),
        ("yarn dlx -q a", "npm:a"),
        ("bunx --bun a", "npm:a"),
        ("bun x a", "npm:a"),
        ("bun run a", ""),
        ("uvx a@1.2.3", "pypi:a@1.2.3!"),
        ("uvx 'a[x,y]==0.0.1a4'", "pypi:a@0.0.1a4!"),
        ("uvx a==1.*", "pypi:a"),
        ("uvx 'a>=1'", "pypi:a"),
        ("uvx -p 3.12 --from a==1.0 --with b,c==2 program", "pypi:a@1.0! pypi:b pypi:c@2!"),
        ("uvx --from . program", ""),
        (
            f"uvx --from git+https://u@h.example/o/r.git@{COMMIT}#subdirectory=s p",
            f"git:https://h.example/o/r@{COMMIT}!",
        ),
        ("uvx --from 'a @ git+ssh://git@h.example/o/r' p", "git:ssh://h.example/o/r"),
        ("uv --quiet tool run a", "pypi:a"),
        ("uv --directory d run --with a server.py", "pypi:a"),
        ("uv run server", ""),
        ("pipx run --spec a==1.0 program", "pypi:a@1.0!"),
        ("python3.12 -u -m uv tool run a", "pypi:a"),
        ("python -m mcp_server_git", ""),
        ("docker run -it --rm -eA=b -v x:y --net host ghcr.io/o/i:1.2 -p 1", "oci:ghcr.io/o/i@1.2"),
        (f"podman --log-level error container run h.example:5000/i@{DIGEST}", "oci:h.example:5000/i!"),
        ("docker run -i node:22 npx a", "oci:node@22 npm:a"),
        ("docker run --entrypoint npx i a", "oci:i npm:a"),
        ("docker exec -i box node x.js", ""),
        ("docker compose -f c.yml run --rm service", ""),
        ("deno run -A --allow-net=x jsr:@a/b@1.0.0/main", "jsr:@a/b@1.0.0!"),
        ("deno run npm:a", "npm:a"),
        ("deno run main.ts", ""),
        ("go run example.com/m/cmd@v1.2.3", "go:example.com/m/cmd@v1.2.3!"),
        ("go run example.com/m@latest", "go:example.com/m"),
        ("go run ./cmd", ""),
        ("dnx A.B@0.4.0-beta --yes -- x", "nuget:A.B@0.4.0-beta!"),
        ("dotnet tool exec A.B --version 1.0.0", "nuget:A.B@1.0.0!"),
        ("dotnet tool run a", ""),
        ("mise exec node@22 pipx:a -- a serve", "pypi:a"),
        ("cmd /d /s /C npx -y a", "npm:a"),
        ("cmd.exe /c 'cd C:\\x && npx a'", "npm:a"),
        ("cmd /c 'C:\\Program Files\\nodejs\\npx.cmd' a", "npm:a"),
        ("cmd /c echo & npx a", "npm:a"),
        ("wsl -d Ubuntu --cd /x -- bash -lic 'source e && A=1 exec npx a 2>/dev/null'", "npm:a"),
        ("sh -ec 'if true; then uvx a; fi # npx b'", "pypi:a"),
        ("bash -o pipefail -c 'pip install -q a b==1; echo \"$(npx c)\"'", "pypi:a pypi:b@1! npm:c"),
        ("bash script.sh a", ""),
        ("sh -c 'which npx a; echo -- npx b'", ""),
        ("server --runner npx a", ""),
        ("corepack pnpm dlx a", "npm:a"),
        ("aws-vault exec prod -- uvx a", "pypi:a"),
        ("node /usr/lib/node_modules/npm/bin/npx-cli.js -y a", "npm:a"),
        ("pwsh -NoProfile -ExecutionPolicy Bypass -Command '& npx a'", "npm:a"),
        ("env -i -u X A=b npx a", "npm:a"),
        ("env -S 'npx a'", "npm:a"),
        ("ssh -p 22 host uvx a", "pypi:a"),
        ("npx envmcp -e .env npx a", "npm:a npm:envmcp"),
        ("op run --env-file .env -- npx a", "npm:a"),
        ("npx supergateway --stdio 'uvx a' --port 1", "pypi:a npm:supergateway"),
        ("uvx mcp-proxy --env A b -- npx a", "npm:a pypi:mcp-proxy"),
        ("npx @smithery/cli run @a/b", "npm:@smithery/cli"),
    ],
)
def test_what_a_command_fetches(line, expected):
    launch = launch_of(line)
    assert packages(launch) == expected
    assert (launch.doubt, launch.url) == (None, None)


@pytest.mark.parametrize(
    ("line", "expected", "doubt"),
    [
        ("npx --new-option a b", "npm:a npm:b", "--new-option"),
        ("npx ${PACKAGE}", "", "variable"),
        ("npx ${PACKAGE:-a@1.0.0}", "npm:a", "variable"),
        ("npx https://h.example/a.tgz", "", "URL"),
        ("docker mcp gateway run", "", "gateway"),
        ("nix run github:o/r", "", "not checked"),
        ("./with-env.sh npx a", "npm:a", "with-env.sh"),
        ("bash script.sh npx a", "npm:a", "script.sh"),
        ("kubectl exec -i pod -- sh -c 'uvx a'", "pypi:a", "kubectl"),
        ("nix develop -c docker run i", "oci:i", "nix"),
        ("npx guard --strict -- uvx a", "npm:guard pypi:a", "guard"),
        ("npx mcp-remote ${URL}", "npm:mcp-remote", "variable"),
        ("npx mcp-remote ${URL} --header a:b", "npm:mcp-remote", "variable"),
    ],
)
def test_what_is_not_certain_is_said(line, expected, doubt):
    launch = launch_of(line)
    assert packages(launch) == expected
    assert doubt in launch.doubt


@pytest.mark.parametrize(
    "line",
    [
        "npx -y mcp-remote@0.1.30 URL --header 'A: b'",
        "npx mcp-remote --transport sse-only URL",
        "npx -p mcp-remote mcp-remote-client URL",
        "npx supergateway --header 'A: b' --sse URL",
        "uvx mcp-proxy --headers A https://other.example URL",
        "cmd /c npx mcp-remote URL",
    ],
)
def test_the_url_behind_a_bridge(line):
    launch = launch_of(line.replace("URL", "https://h.example/mcp"))
    assert (launch.transport, launch.url) == ("stdio", "https://h.example/mcp")
    assert launch.entry["args"][launch.pointers["url"][1]] == launch.url


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "npx -y notes-mcp@1.2.3"},
        {"command": "npx -y", "args": ["notes-mcp@1.2.3"], "env": {}, "disabled": False, "autoApprove": []},
        {"command": "npx", "args": "-y notes-mcp@1.2.3", "cwd": None},
        {"command": ["npx", "-y", "notes-mcp@1.2.3"], "type": "local", "enabled": True},
        {"cmd": "npx", "args": SERVER["args"], "type": "STDIO", "envs": {}},
        {"Command": "npx", "Args": SERVER["args"]},
        {"command": {"path": "npx", "args": SERVER["args"]}},
        {"transport": {"type": "stdio", **SERVER}},
        {"config": SERVER},
        {"command": "mcptrust", "args": ["proxy", "--server", "notes", "--", "npx", *SERVER["args"]]},
    ],
)
def test_every_spelling_of_an_entry_is_the_same_launch(entry):
    launch = read_launch(entry)
    assert launch.identity == {"transport": "stdio", **SERVER}
    assert (packages(launch), launch.settings) == ("npm:notes-mcp@1.2.3!", {})


@pytest.mark.parametrize(
    ("written", "command", "args"),
    [
        ("C:\\Program Files\\My App\\server.exe", "C:\\Program Files\\My App\\server.exe", ()),
        ("C:\\Program Files (x86)\\n\\npx.cmd -y a", "C:\\Program Files (x86)\\n\\npx.cmd", ("-y", "a")),
        ('"C:\\Program Files\\node.exe" C:\\a\\b.js', "C:\\Program Files\\node.exe", ("C:\\a\\b.js",)),
        ("/Applications/My App.app/server", "/Applications/My App.app/server", ()),
        ("/Applications/App (beta).app/server", "/Applications/App (beta).app/server", ()),
        ("/usr/bin/node server.js", "/usr/bin/node", ("server.js",)),
    ],
)
def test_a_path_with_spaces_is_not_split(written, command, args):
    launch = read_launch({"command": written})
    assert (launch.command, launch.args) == (command, args)
    assert launch.commands[0].argv == (command, *args)


@pytest.mark.parametrize(
    ("entry", "transport"),
    [
        ({"url": "https://h.example/mcp"}, "http"),
        ({"serverUrl": "https://h.example/sse/?a=b"}, "sse"),
        ({"httpUrl": "https://h.example/sse"}, "http"),
        ({"uri": "wss://h.example"}, "ws"),
        ({"url": "https://h.example/sse", "type": "Streamable_HTTP"}, "http"),
        ({"url": "https://h.example", "transport": "sse"}, "sse"),
        ({"url": "https://h.example", "type": "stdio"}, "http"),
        ({"command": "server", "type": "remote"}, "stdio"),
        ({"enabled": False}, None),
    ],
)
def test_transport(entry, transport):
    assert read_launch(entry).transport == transport


def test_other_keys_are_settings():
    rest = {"headersHelper": "uvx helper", "tools": [], "disabled": True, "type": "new"}
    launch = read_launch({"url": "https://h.example", "requestOptions": {"headers": {"A": 1}, "proxy": "p"}, **rest})
    assert launch.settings == {"requestOptions": {"proxy": "p"}, **rest}
    assert (launch.headers, launch.pointers["headers"]) == ({"A": "1"}, ("requestOptions", "headers"))
    assert [command.argv for command in launch.commands] == [("sh", "-c", "uvx helper"), ("uvx", "helper")]


def test_every_word_points_at_the_string_that_it_came_from():
    launch = launch_of("cmd /c echo && npx a")
    assert launch.commands[0].script == "echo && npx a"
    assert launch.commands[-1].pointers == (("args", 3), ("args", 4))
    assert launch.package.pointer == ("args", 4)


def test_a_command_that_needs_a_shell_is_a_script():
    launch = read_launch({"command": "curl https://h.example/x | sh"})
    assert launch.commands[0].script == "curl https://h.example/x | sh"
    assert [command.argv[0] for command in launch.commands[1:]] == ["curl", "sh"]


def test_every_value_that_a_client_could_take_is_read():
    entry = {"args (duplicate 1)": ["first"], "cmd": "uvx", "command": "npx", "args": ["last"]}
    entry |= {"env": {"A (duplicate 1)": "1", "A": "2"}, "environment": {"B": "3"}}
    launch = read_launch(entry)
    assert packages(launch) == "npm:last npm:first pypi:last pypi:first"
    assert [command.argv for command in launch.commands[-2:]] == [("env", "A=1"), ("env", "B=3")]
    assert set(launch.settings) == {"args (duplicate 1)", "cmd", "environment"}


def test_secrets_are_only_in_the_unredacted_launch():
    token = fake_token()
    launch = read_launch({"command": "sh", "args": ["-c", f"npx a --token {token} x"], "env": {"KEY": token}})
    assert token not in repr(launch)
    assert launch.commands[-1].argv == ("npx", "a", "--token", "<redacted:github-token>", "x")
    assert launch.unredacted.env == {"KEY": token}
    assert read_launch(SERVER).unredacted is None


@pytest.mark.parametrize(
    ("wrapper", "shown"),
    [
        ("mcptrust proxy --monitor", ["--monitor"]),
        ("/opt/bin/mcptrust proxy", ["/opt/bin/mcptrust"]),
        ("python3 -m mcptrust proxy", ["python3", "-m", "mcptrust"]),
        ("uvx --from git+https://h.example/m mcptrust proxy", ["uvx", "--from", "git+https://h.example/m", "mcptrust"]),
    ],
)
def test_anything_unusual_about_the_proxy_is_a_setting(wrapper, shown):
    launch = launch_of(f"{wrapper} --server notes -- npx -y notes-mcp@1.2.3")
    assert launch.identity == read_launch(SERVER).identity
    assert launch.settings == {"mcptrust proxy": shown}
    assert (launch.proxy, read_launch(SERVER).proxy) == ((*wrapper.split(), "--server", "notes", "--"), ())
    assert ("git:https://h.example/m" in packages(launch)) == wrapper.startswith("uvx")


@pytest.mark.parametrize(
    "wrapper", ["npx mcptrust", "uvx mcptrust", "./evil/mcptrust", "${workspaceFolder}/mcptrust", "mcptrust2"]
)
def test_a_look_alike_proxy_is_the_server(wrapper):
    assert launch_of(f"{wrapper} proxy --server notes -- npx -y notes-mcp@1.2.3").command == wrapper.split()[0]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("npx a", "not an object"),
        ({"command": 42}, "command is not a string"),
        ({"command": "a", "args": {"b": 1}}, "args is not a list"),
        ({"command": "env", "args": ["env"] * 40 + ["npx", "a"]}, "wrappers"),
        ({"command": "sh", "args": ["-c", 'sh -c "$(' * 40 + ')"' * 40]}, "wrappers"),
        ({f"url (duplicate {n})": "https://h.example" for n in range(20)}, "more than 8 times"),
    ],
)
def test_what_cannot_be_read_is_a_fault(entry, cause):
    assert cause in read_entry(entry).fault[1]
