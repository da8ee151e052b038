import json
import subprocess
import sys

import pytest

import mcptrust
from tests.repositories import HONEST, POISONED, config, manifest, npx
from tests.support import PROJECT, write


def test_the_public_names():
    assert {name for name in mcptrust.__all__ if getattr(mcptrust, name)} >= {"scan_path", "scan_surface", "render"}
    assert not hasattr(mcptrust, "assess")


def test_scan_path_uses_the_repositorys_rules_or_a_named_policy(tmp_path):
    write(tmp_path, {"repo/tools.json": manifest(POISONED), "lax.yml": "minGrade: F"})
    assert not mcptrust.scan_path(tmp_path / "repo").passed
    assert mcptrust.scan_path(tmp_path / "repo/tools.json", policy="advisory").passed
    assert mcptrust.scan_path(str(tmp_path / "repo"), policy=tmp_path / "lax.yml").passed
    with pytest.raises(mcptrust.McptrustError, match="no such file"):
        mcptrust.scan_path("https://mcp.example.com/mcp")


def test_scan_surface_and_render():
    report = mcptrust.scan_surface(mcptrust.surface_from_manifest([HONEST], "sums"))
    assert (report.grade, report.score, report.capability, report.passed) == ("A", 100, "minimal", True)
    assert json.loads(mcptrust.render(report, "badge"))["message"] == "A (100)"
    with pytest.raises(mcptrust.McptrustError, match="unknown format"):
        mcptrust.render(report, "xml")
    with pytest.raises(mcptrust.McptrustError):
        mcptrust.surface_from_manifest({"dependencies": {}})


def test_a_judge_is_heard_but_moves_no_grade():
    report = mcptrust.scan_surface(mcptrust.surface_from_manifest([HONEST]), judge=lambda name, text: f"{name} is odd")
    assert report.score == 100
    assert any("add is odd" in finding.message + finding.evidence for finding in report.findings)


def test_a_plain_scan_starts_nothing_opens_no_socket_and_loads_no_heavy_library(tmp_path):
    write(tmp_path, {".mcp.json": config(a=npx(), b={"url": "https://mcp.example.com"}), "tools.json": [POISONED]})
    program = """
import sys
events = []
watched = ("socket.", "subprocess.", "os.exec", "os.fork")
sys.addaudithook(lambda name, _: name.startswith(watched) and events.append(name))
import mcptrust
report = mcptrust.scan_path(sys.argv[1])
print(len(report.servers), events, sorted({"httpx", "mcp", "github", "tree_sitter", "jinja2"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], cwd=PROJECT, text=True) == "3 [] []\n"
