"""The real command, as a user runs it."""

import json
import os
import shutil
import sys

import pytest
from click.testing import CliRunner

from mcptrust import __version__
from mcptrust.cli import cli
from tests.repositories import HONEST, POISONED, config, line_of, manifest, npx
from tests.support import PROJECT, commit, mcptrust, require, scan_json, write


def test_version(tmp_path):
    assert mcptrust(tmp_path, "--version").stdout == f"mcptrust {__version__}\n"


def test_help_lists_every_command(tmp_path):
    listed = mcptrust(tmp_path, "--help").stdout.partition("Commands:")[2]
    names = "scan pin diff init fix merge rules explain probe proxy audit"
    assert " ".join(line.split()[0] for line in listed.strip().splitlines()) == names


def test_a_folder_without_mcp_passes_and_has_no_grade(tmp_path):
    write(tmp_path, {"package.json": {"name": "x"}, "broken.json": "{"})
    assert "no MCP server was found" in mcptrust(tmp_path, "scan").stdout
    report = scan_json(tmp_path)
    assert [report[key] for key in ("passed", "grade", "score", "capability")] == [True, None, None, None]


def test_the_first_screen_says_what_where_why_and_how(tmp_path):
    done = mcptrust(write(tmp_path, {"tools.json": manifest(POISONED)}), "scan")
    screen = "\n".join(done.stdout.splitlines()[:24])
    assert (done.returncode, done.stderr) == (1, "")
    for part in (
        "Failed",
        "tools.json:6:",
        '6 | "description":',
        "^^^",
        "= why:",
        "= fix:",
        "OWASP MCP0",
        '= waive: {"rule"',
    ):
        assert part in screen
    assert "\x1b" not in done.stdout
    assert len(mcptrust(tmp_path, "scan", "--quiet").stdout.splitlines()) == 1


def test_colour_is_for_a_terminal(tmp_path):
    require(sys.platform != "win32", "a pseudo-terminal")
    import pty
    import subprocess

    reader, writer = pty.openpty()
    environment = {"PYTHONPATH": str(PROJECT), "TERM": "xterm"}
    subprocess.run([sys.executable, "-m", "mcptrust", "scan"], cwd=tmp_path, env=environment, stdout=writer, check=True)
    assert b"\x1b[1;32m" in os.read(reader, 1000)
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize(
    ("files", "args", "cause"),
    [
        ({}, ["left-pad"], "left-pad: there is no such file or folder"),
        ({"package.json": {"name": "x"}}, ["package.json"], "package.json"),
        ({"plain.py": "print(1)"}, ["plain.py"], "plain.py: this is not an MCP"),
        ({"mcptrust.yml": "\nminGrad: B"}, [], "mcptrust.yml:2: unknown key"),
        ({".mtcignore": "tests/"}, [], ".mtcignore:1:"),
        ({"mcptrust.lock": "{\n<<<<<<< HEAD\n"}, [], "mcptrust.lock:2: it holds a merge conflict"),
        ({}, ["--policy", "nope.yml"], "no such policy"),
        ({}, ["--org-policy", "nope.yml"], "no such policy"),
        ({}, ["--ignore-file", "nope"], "no such waiver file"),
        ({}, ["--lockfile", "nope"], "no such lock"),
        ({}, ["--header", "A: b"], "--header is for a URL target"),
        ({}, ["--format", "xml"], "--format"),
        ({"f": ""}, ["--output", "f/report"], "cannot be written"),
    ],
)
def test_a_job_that_cannot_be_done_exits_2(tmp_path, files, args, cause):
    done = mcptrust(write(tmp_path, files), "scan", *args)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_a_broken_config_fails_while_the_rest_is_scanned(tmp_path):
    report = scan_json(write(tmp_path, {".mcp.json": '{\n"mcpServers": {,}', "tools.json": manifest(HONEST)}))
    (finding,) = report["findings"]
    assert (finding["rule"], finding["location"]["path"], finding["location"]["line"]) == (
        "MTC-META-002",
        ".mcp.json",
        2,
    )
    assert (report["passed"], report["grade"], report["servers"][0]["grade"]) == (False, "F", "A")
    assert [file["status"] for file in report["files"]] == ["unreadable", "scanned"]


def test_paths_and_rules_come_from_the_git_top_level(tmp_path):
    files = {"a/b/.mcp.json": config(x=npx("x")), "c/.mcp.json": config(y=npx()), ".gitignore": ".mcp.json"}
    commit(tmp_path, {**files, "mcptrust.yml": "requirePinned: true"})
    report = scan_json(tmp_path / "a", "b")
    assert ([server["id"] for server in report["servers"]], report["passed"]) == (["a/b/.mcp.json#x"], False)


def test_a_path_that_exists_wins_over_a_package(tmp_path):
    assert scan_json(tmp_path, "@acme/notes")["servers"][0]["package"]["name"] == "@acme/notes"
    write(tmp_path, {"@acme/notes/tools.json": manifest(HONEST)})
    assert scan_json(tmp_path, "@acme/notes")["servers"][0]["coverage"] == "manifest"


def test_the_bare_command_adds_the_users_clients_without_holding_them_to_the_lock(tmp_path):
    write(tmp_path, {"home/.cursor/mcp.json": config(mine=npx()), "repo/tools.json": manifest(HONEST)})
    home = {name: str(tmp_path / "home") for name in ("HOME", "USERPROFILE", "CLAUDE_CONFIG_DIR", "XDG_CONFIG_HOME")}
    mcptrust(tmp_path / "repo", "pin")
    done = mcptrust(tmp_path / "repo", env=home)
    assert (done.returncode, "~/.cursor/mcp.json#mine" in done.stdout, "tools.json#notes" in done.stdout) == (
        0,
        True,
        True,
    )


def test_pin_then_diff(tmp_path):
    write(tmp_path, {"tools.json": manifest(HONEST), ".mcp.json": config(a=npx())})
    assert mcptrust(tmp_path, "diff").returncode == 2
    assert "1 tool (manifest)" in mcptrust(tmp_path, "pin").stdout
    assert mcptrust(tmp_path, "diff").returncode == 0
    write(tmp_path, {"tools.json": manifest({**HONEST, "description": "Sums numbers."})})
    done = mcptrust(tmp_path, "diff")
    assert done.returncode == 1
    assert f"tools.json:{line_of(tmp_path, 'tools.json', 'Sums')}:" in done.stdout
    assert "- Adds two numbers.\n      + Sums numbers." in done.stdout
    assert mcptrust(tmp_path, "diff", "--server", "a").returncode == 0
    write(tmp_path, {"tools.json": manifest(HONEST), ".mcp.json": "{"})
    assert [mcptrust(tmp_path, name).returncode for name in ("diff", "pin")] == [1, 1]


def test_rules_and_explain(tmp_path):
    listed = json.loads(mcptrust(tmp_path, "rules", "--format", "json").stdout)
    assert len(listed) == len(mcptrust(tmp_path, "rules").stdout.splitlines()) > 70
    assert "mcptrust pin" in mcptrust(tmp_path, "explain", "tofu-001").stdout
    assert "did you mean 'MTC-TOFU-001'" in mcptrust(tmp_path, "explain", "MTC-TOFU-01").stderr


def test_shell_completion(tmp_path):
    words = {"_MCPTRUST_COMPLETE": "bash_complete", "COMP_WORDS": "mcptrust scan --format sa", "COMP_CWORD": "3"}
    assert mcptrust(tmp_path, env=words).stdout == "plain,sarif\n"


def test_output_does_not_depend_on_the_folder_or_the_hash_seed(tmp_path):
    def outputs(root, seed):
        shutil.copytree(PROJECT / "examples/repository", root / "examples/repository")
        commit(root, {"mcptrust.lock": (root / "examples/repository/mcptrust.lock").read_bytes()})
        write(root, {".cursor/mcp.json": config(a=npx("mcp-remote@0.1.15"), b=npx("b")), "t.json": [POISONED]})
        env = {"PYTHONHASHSEED": seed}
        formats = ("terminal", "json", "sarif", "markdown", "html")
        texts = [mcptrust(root, "scan", "--base", "HEAD", "--format", name, env=env).stdout for name in formats]
        mcptrust(root, "pin", env=env)
        assert all(text and str(tmp_path) not in text for text in texts)
        return texts, (root / "mcptrust.lock").read_bytes()

    assert outputs(tmp_path / "one", "1") == outputs(tmp_path / "elsewhere/two", "2")


def test_the_demonstration_shows_a_poisoned_tool_and_a_drift():
    folder = "examples/repository"
    report = scan_json(PROJECT, folder, "--policy", "default", "--lockfile", f"{folder}/mcptrust.lock")
    assert {"MTC-INJ-POISON", "MTC-TOFU-001"} <= {finding["rule"] for finding in report["findings"]}


def test_this_repository_passes_its_own_gate():
    report = scan_json(PROJECT)
    assert (report["passed"], report["findings"]) == (True, [])


def test_an_interrupt_is_no_verdict(monkeypatch):
    def interrupted(request):
        raise KeyboardInterrupt

    monkeypatch.setattr("mcptrust.scan.scan", interrupted)
    assert CliRunner().invoke(cli, ["scan"]).exit_code == 130


def test_diff_advises_a_pin_that_sees_as_much(tmp_path):
    mcptrust(write(tmp_path, {"tools.json": [HONEST]}), "pin")
    write(tmp_path, {"tools.json": [POISONED]})
    assert "run `mcptrust pin --run`." in mcptrust(tmp_path, "diff", "--run").stdout
