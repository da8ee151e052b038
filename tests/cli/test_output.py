"""Where reports go, and what happens when they cannot get there."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from mcptrust.cli import cli
from mcptrust.cli.output import emit
from mcptrust.text.atomic import write_atomically
from tests.support import PROJECT

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and a POSIX shell")
root = pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="only root can give a file away")


def shell(folder, line):
    script = f'mcptrust() {{ "{sys.executable}" -B -m mcptrust "$@"; }}; {line}'
    environment = {**os.environ, "PYTHONPATH": str(PROJECT)}
    return subprocess.run(["sh", "-c", script], cwd=folder, env=environment, capture_output=True, text=True)


@linux
@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("scan -o r.txt 2>/dev/full", 0, ""),
        ("scan -o r.txt 2>&- >&-", 0, ""),
        ("scan ./nowhere 2>/dev/full", 2, ""),
        ("scan --nonsense 2>/dev/full", 2, ""),
        ("scan >/dev/full", 2, "error: standard output cannot be written: No space left on device\n"),
        ("scan >&-", 2, "error: standard output cannot be written: it is closed\n"),
        ("--help >/dev/full", 2, "error: standard output cannot be written: No space left on device\n"),
    ],
)
def test_a_full_or_closed_stream(tmp_path, line, status, said):
    done = shell(tmp_path, f"mcptrust {line}")
    assert (done.returncode, done.stderr) == (status, said)


@linux
def test_a_failed_write_keeps_the_earlier_report(tmp_path):
    (tmp_path / "r.txt").write_text("earlier")
    done = shell(tmp_path, "ulimit -f 0; mcptrust scan -o r.txt")
    assert (done.returncode, done.stderr) == (2, "error: r.txt: cannot be written: File too large\n")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("r.txt", "earlier")]


@linux
def test_a_report_goes_through_a_link_and_into_a_device(tmp_path):
    (tmp_path / "link").symlink_to("real")
    emit(iter(["a", "é"]), tmp_path / "link")
    assert ((tmp_path / "link").is_symlink(), (tmp_path / "real").read_bytes()) == (True, "aé".encode())
    reader, writer = os.pipe()
    emit("piped", Path(f"/dev/fd/{writer}"))
    assert os.read(reader, 9) == b"piped"
    os.close(reader), os.close(writer)


@root
@pytest.mark.parametrize("may_give_away", [True, False])
def test_a_rewritten_file_keeps_its_owner(tmp_path, monkeypatch, may_give_away):
    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    file = tmp_path / "config"
    file.write_text("old")
    os.chown(file, 1234, 5678)
    if not may_give_away:
        monkeypatch.setattr(os, "chown", refuse)
    write_atomically(file, b"new")
    assert (file.read_text(), file.stat().st_uid, file.stat().st_gid) == ("new", 1234, 5678)
    assert list(tmp_path.iterdir()) == [file]


def test_the_trust_checkers_flags_choose_a_format(tmp_path):
    def scan(*flags):
        return CliRunner().invoke(cli, ["scan", str(tmp_path), *flags])

    for flag, format in {"--json": "json", "--sarif": "sarif", "--md": "markdown", "--badge": "badge"}.items():
        assert scan(flag).stdout == scan("--format", format).stdout != scan().stdout
    assert json.loads(scan("--json").stdout)["passed"]
    assert scan("--json", "--md").exit_code == 2
