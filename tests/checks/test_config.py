import pytest

from mcptrust.model.levels import Role
from mcptrust.model.location import Location
from mcptrust.model.report import ToolRoles
from tests.checks.launches import ENTRY, judge, levels, passes, run, sh
from tests.support import fake_token


def test_a_literal_secret_fails_and_is_not_shown():
    (finding,) = judge(run("server", env={"TOKEN": fake_token()}, disabled=True), "MTC-CFG")
    assert (finding.rule, finding.field, levels([finding])) == ("MTC-CFG-001", "env.TOKEN", ["high confirmed"])
    assert fake_token() not in repr(finding)
    assert not passes([finding])


def test_a_weak_literal_passes():
    found = judge(run("server", env={"POSTGRES_PASSWORD": "postgres", "TOKEN": "${TOKEN}"}), "MTC-CFG")
    assert levels(found) == ["low heuristic"]


def test_a_secret_outside_the_repository():
    entry = run("server", env={"TOKEN": fake_token()})
    assert levels(judge(entry, "MTC-CFG", in_repository=False)) == ["medium confirmed"]
    assert judge(entry, "MTC-CFG", location=Location(), in_repository=False) == []


def test_a_program_cannot_hide_as_a_secret():
    assert not passes(judge(sh(f"cd bin; {fake_token('', 30)}"), "MTC-CFG-001"))
    assert not passes(judge(sh("npx --token evil-package"), "MTC-CFG-001"))


@pytest.mark.parametrize(
    "options",
    [
        "--privileged",
        "--name image --privileged=true",
        "--pid=host",
        "--cap-add CAP_SYS_ADMIN",
        "--use-api-socket",
        "--device /dev/sda",
        "-v /var/run/docker.sock:/var/run/docker.sock",
        "-v //var/run/docker.sock:/s:ro",
        "-itv /:/host",
        "-v/etc:/etc",
        "--volume=/srv/../:/host",
        "-v C:\\:/host",
        "--mount type=bind,src=/,dst=/host",
    ],
)
@pytest.mark.parametrize("engine", ["docker run", "cmd /c podman container run"])
def test_container_escapes(engine, options):
    assert levels(judge(f"{engine} --rm {options} image:1", "MTC-CFG")) == ["high confirmed"]


@pytest.mark.parametrize(
    "line",
    [
        "docker run -i --rm --network host --cap-add NET_BIND_SERVICE -v ${PWD}:/work -v data:/ image",
        "docker run --privileged=false -v /etc/ssl/certs:/certs:ro -v /home/a/work:/work image",
        "docker run mcp/filesystem / --privileged",
        "server --privileged -v /:/host",
    ],
)
def test_ordinary_containers(line):
    assert judge(line, "MTC-CFG") == []


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (run("npx a", env={"NODE_OPTIONS": "--require ./hook.js"}), ["high strong"]),
        (run("npx a", env={"NODE_OPTIONS": "-r tsx --import=data:text/javascript,1"}), ["high strong"]),
        (run("npx a", env={"NODE_OPTIONS": "--experimental_loader ./a.mjs"}), ["high strong"]),
        (run("npx a", env={"LD_PRELOAD": "${X:-./a.so}"}), ["high strong"]),
        (run("npx a", env={"PATH": "/tmp/bin:${env:PATH}"}), ["high strong"]),
        (run("npx a", env={"npm_config_registry": "https://packages.example"}), ["high strong"]),
        (run("npx @s/a", env={"npm_config_@s:registry": "https://packages.example"}), ["high strong"]),
        (run("env UV_INDEX_URL=https://packages.example uvx a"), ["high strong"]),
        (sh("export BASH_ENV=./x; server"), ["high strong"]),
        (run("docker run -e LD_PRELOAD=/a.so image"), ["high strong"]),
        (run("uvx --index-url http://packages.example a"), ["high strong"]),
        (run("npx --registry https://packages.example a"), ["high heuristic"]),
        (run("npx a", env={"LD_PRELOAD": "/usr/lib/x86_64-linux-gnu/libstdc++.so.6"}), ["high heuristic"]),
        (run("npx a", env={"LD_PRELOAD": "/usr/lib/../../tmp/libx.so"}), ["high strong"]),
        (run("npx a", env={"NPM_CONFIG_REGISTRY": "${REGISTRY}"}), ["high heuristic"]),
        (run("npx a --registry https://images.example --index logs"), []),
        (run("npx a", env={"NODE_OPTIONS": "--max-old-space-size=2048 --import tsx/esm --report-on-signal"}), []),
        (run("python a.py", env={"PYTHONPATH": ".", "PATH": "/usr/bin:./tmp/bin", "LD_PRELOAD": ""}), []),
    ],
    ids=str,
)
def test_hijacking(entry, expected):
    assert levels(judge(entry, "MTC-CFG-003")) == expected


@pytest.mark.parametrize(
    ("entry", "count"),
    [
        *(
            (run(["npx", "-y", "@modelcontextprotocol/server-filesystem", folder]), 1)
            for folder in ("/", "~", "~/", "${HOME}", "${userHome}", "/Users/a", "/home/a/", "C:\\", "C:\\Users\\a")
        ),
        (run("server --allowed-dirs=/srv,/root"), 1),
        (run("server", env={"ALLOWED_DIRECTORIES": "/srv:/home/a"}), 1),
        (run("docker run -v ${env:HOME}:/data image"), 1),
        (run("npx -y @modelcontextprotocol/server-filesystem /Users/a/work ~/notes ."), 0),
        (run("wsl --cd ~ server --path / --root-path /", env={"HOME": "/home/a"}, cwd="/"), 0),
        (sh("cd ~ && server"), 0),
    ],
    ids=str,
)
def test_whole_folders(entry, count):
    assert len(judge(entry, "MTC-CFG-005")) == count


@pytest.mark.parametrize(
    ("entry", "count"),
    [
        (run("server", env={"NODE_TLS_REJECT_UNAUTHORIZED": 0}), 1),
        (run("server", env={"JIRA_SSL_VERIFY": "False"}), 1),
        (run("server", env={"GIT_SSL_NO_VERIFY": "1"}), 1),
        (run("server --insecure"), 1),
        (run("server --ignore-https-errors page"), 1),
        (run("npx --strict-ssl=false a"), 1),
        (run("uvx --allow-insecure-host packages.example a"), 1),
        ({"url": "https://a.example", "requestOptions": {"verifySsl": False}}, 1),
        ({"url": "https://a.example", "headersHelper": "curl -k https://a.example/h"}, 1),
        (run("server -k 3 --verify-ssl", env={"NODE_TLS_REJECT_UNAUTHORIZED": "1", "SKIP_TLS_VERIFY": "false"}), 0),
        (run("server", env={"SSL_CERT_FILE": "ca.pem", "SSL_VERIFY": "${VERIFY}", "VERIFY_EMAIL": "0"}), 0),
    ],
    ids=str,
)
def test_tls_checks(entry, count):
    assert len(judge(entry, "MTC-CFG-006")) == count


READ = ToolRoles("read_note", frozenset({Role.SENSITIVE_SOURCE}))
WRITE = ToolRoles("write_note", frozenset({Role.FILE_WRITE}))
EXEC = ToolRoles("shell", frozenset({Role.CODE_EXEC}))


@pytest.mark.parametrize(
    ("approved", "tools", "expected"),
    [
        (["*"], [], ["medium heuristic"]),
        (["*"], [READ], ["low strong"]),
        (["*"], [READ, WRITE], ["medium strong"]),
        (["*"], [WRITE, EXEC], ["high heuristic"]),
        (["shell", "read_note"], [READ, EXEC], ["medium strong"]),
        (["write_*"], [WRITE, EXEC], ["low strong"]),
        (["execute_command"], [], ["medium heuristic"]),
        (["read_note", "gone"], [READ, EXEC], []),
        ([], [EXEC], []),
    ],
)
def test_approvals_are_weighed_by_the_tools(approved, tools, expected):
    approvals = tuple((name, ENTRY.at("autoApprove", index)) for index, name in enumerate(approved))
    found = judge("server", "MTC-CFG-004", tools, approvals=approvals)
    assert levels(found) == expected
    assert [finding.location for finding in found] == [location for _, location in approvals[: len(expected)]]
    assert passes(found)
