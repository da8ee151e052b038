"""Docker's settings, Windows, and advice inside the action. Windows is imitated by its value of `sys.platform`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from mcptrust.client.destination import Program
from mcptrust.client.environment import home_environment
from mcptrust.client.processes import Processes
from mcptrust.proxy.destination import for_command
from tests.client.support import failure, look, names, plain_mcp, serve, stdio
from tests.support import PROJECT, write

# As the docker CLI chooses: DOCKER_HOST, else DOCKER_CONTEXT, else the current context in its config folder.
DOCKER = """#!{python} -S
import json, os, pathlib, sys
config = pathlib.Path(os.environ.get("DOCKER_CONFIG") or pathlib.Path.home() / ".docker", "config.json")
current = json.loads(config.read_text())["currentContext"] if config.exists() else None
if (os.environ.get("DOCKER_HOST") or os.environ.get("DOCKER_CONTEXT") or current) not in ("colima", "ssh://me@vm"):
    sys.exit("Cannot connect to the Docker daemon")
os.execv(sys.executable, [sys.executable, "-S", "server.py", "legacy"])
"""


def executable(path, text=""):
    write(path.parent, {path.name: text})
    path.chmod(0o755)


@pytest.fixture
def docker(tmp_path, monkeypatch):
    stdio(tmp_path, "legacy")
    executable(tmp_path / "bin" / "docker", DOCKER.format(python=sys.executable))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in [name for name in os.environ if name.startswith("DOCKER_")]:
        monkeypatch.delenv(name)
    return {"command": "docker", "args": ["run", "-i", "--rm", "example/server:1"]}


@pytest.mark.parametrize("setting", ["DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "home"])
def test_docker_finds_the_users_daemon(tmp_path, monkeypatch, docker, setting):
    values = {"DOCKER_HOST": "ssh://me@vm", "DOCKER_CONTEXT": "colima", "DOCKER_CONFIG": str(tmp_path / "other")}
    assert "Cannot connect" in failure(look(tmp_path, docker))
    folder = "home/.docker" if setting == "home" else "other"
    write(tmp_path, {f"{folder}/config.json": {"currentContext": "colima"}})
    if setting in values:
        monkeypatch.setenv(setting, values[setting])
    assert names(look(tmp_path, docker)) == ["add"]


def test_no_other_command_is_told_of_the_daemon(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", "ssh://me@vm")
    assert "DOCKER" not in json.dumps(look(tmp_path, stdio(tmp_path, "env")).listings[0].tools[0].raw["env"])


def test_on_windows_npx_finds_its_folder_under_appdata(monkeypatch):
    with Processes(None) as processes, monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        assert Path(home_environment(processes.new_home({}))["APPDATA"], "npm").is_dir()


def test_on_windows_the_proxy_gives_a_batch_file_no_argument_that_cmd_would_change(tmp_path, monkeypatch):
    for name in ("bin/npx.cmd", "bin/node.exe", "npx.exe"):
        executable(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "platform", "win32")
    env = {"PATH": os.pathsep.join([".", str(tmp_path / "bin")])}
    assert for_command(["npx", "a@1.0.0"], env, tmp_path).argv == (str(tmp_path / "bin/npx.cmd"), "a@1.0.0")
    for argument in ("https://example.com/?a=1&b=2", "a@^1.0.0"):
        assert "cmd.exe would change an argument" in for_command(["npx", argument], env, tmp_path).cause
        assert isinstance(for_command(["node", argument], env, tmp_path), Program)


def test_on_windows_arguments_reach_the_command_as_typed(tmp_path):
    # Only click is told that this is Windows, where it would expand variables, `~` and wildcards.
    program = (
        "import os, types, click.core, mcptrust.cli\n"
        "click.core.os = types.SimpleNamespace(**{**vars(os), 'name': 'nt'})\n"
        "mcptrust.cli.main()"
    )
    command = [sys.executable, "-c", program, "audit", "--audit-log", "~/${NAME}.db"]
    env = {**os.environ, "PYTHONPATH": str(PROJECT), "NAME": "filled"}
    assert "~/${NAME}.db" in subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True).stderr


def test_advice_in_the_action_names_no_flag(tmp_path):
    with serve(plain_mcp) as private, serve(lambda _: (401, {}, b"")) as locked:
        texts = [
            failure(look(tmp_path, entry, in_action=True, **access))
            for entry, access in (
                ({"command": "./server"}, {}),
                ({"url": private.url}, {}),
                ({"url": locked.url}, {"allow_private": True}),
                ({"url": "https://${HOST}/mcp"}, {}),
                (stdio(tmp_path, "dies"), {}),
            )
        ]
    assert [text for text in texts if " --" in text] == []
    assert "`live.skip`" in texts[0] and "Set HOST in the step's environment" in texts[3]
