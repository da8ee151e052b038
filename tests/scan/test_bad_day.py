"""Races, huge inputs and hostile set-ups end in a clear result."""

import os
import subprocess
import sys
import threading

import pytest

from mcptrust.collect.contact import Contact
from mcptrust.inputs import files
from mcptrust.inputs.git import commit_tree
from mcptrust.text.limits import MAX_VALUES
from tests.repositories import HONEST, config, failing, found, locked, manifest, npx, pin, scan
from tests.support import PROJECT, commit, write


def test_two_pins_at_once_keep_each_others_entries(tmp_path, monkeypatch):
    write(tmp_path, {f"{name}/.mcp.json": config(notes=npx()) for name in "ab"})
    both_have_read = threading.Barrier(2, timeout=60)
    monkeypatch.setattr(Contact, "ask", lambda *_: both_have_read.wait())
    pins = [threading.Thread(target=pin, args=[tmp_path], kwargs={"paths": (name,)}) for name in "ab"]
    for thread in pins:
        thread.start()
    for thread in pins:
        thread.join()
    assert sorted(locked(tmp_path)) == ["a/.mcp.json#notes", "b/.mcp.json#notes"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "mcptrust.lock"]


@pytest.mark.parametrize(("name", "violations"), [("data.json", set()), (".mcp.json", {"incomplete", "minGrade"})])
def test_a_huge_file_is_refused_by_its_size_alone(tmp_path, monkeypatch, name, violations):
    os.truncate(write(tmp_path, {name: "{"}) / name, 5 << 30)
    monkeypatch.setattr(files, "_CHUNK_BYTES", "nothing may be streamed")
    report = scan(tmp_path)
    assert failing(report) == violations
    assert "larger than" in report.files[0].reason


def test_the_number_of_values_is_limited_but_not_the_commas_in_prose(tmp_path):
    assert scan(write(tmp_path, {"mcp.json": config() | {"note": "," * (MAX_VALUES + 1)}})).passed
    write(tmp_path, {"mcp.json": '{"mcpServers": {}, "note": [' + "0," * MAX_VALUES + "0]}"})
    assert "more than 1,000,000 values" in found(scan(tmp_path), "MTC-META-002")[0].message


def test_the_repositorys_own_git_is_never_started(tmp_path, monkeypatch):
    commit(tmp_path, {"git": "#!/bin/sh\n: > started\n"})
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", f".{os.pathsep}{os.environ['PATH']}")
    assert commit_tree(tmp_path, "HEAD").read("git")
    assert not (tmp_path / "started").exists()


def test_the_trust_checkers_files_are_said_to_be_ignored(tmp_path):
    report = scan(write(tmp_path, {"mcptrustchecker.config.json": {"policy": {"minGrade": "A"}}}))
    assert "mcptrustchecker.config.json is ignored" in report.notices[0]


def test_a_plain_scan_leaves_the_heavy_libraries_alone(tmp_path):
    pin(write(tmp_path, {"tools.json": manifest(HONEST), "mcptrust.yml": "minGrade: A"}))
    code = "import sys, mcptrust; mcptrust.scan_path(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path], cwd=PROJECT, text=True).split()
    assert "mcptrust.scan" in loaded
    assert {"pydantic", "httpx", "jinja2", "tree_sitter"}.isdisjoint(loaded)
