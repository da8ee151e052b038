"""One central lock supplies the tools of every repository's servers."""

import pytest

from tests.repositories import HONEST, POISONED, SHELL, config, lock_tools, locked, npx, pin
from tests.support import commit, mcptrust, scan_json, write

URL = {"url": "https://mcp.example.com/mcp"}


@pytest.fixture
def policy(tmp_path):
    central = write(tmp_path / "central", {".mcp.json": config(notes=npx(), docs=URL)})
    lock_tools(central, ".mcp.json#notes", SHELL)
    lock_tools(central, ".mcp.json#docs", POISONED)
    return write(central, {"policy/floor.yml": "listings: ../mcptrust.lock\n"}) / "policy/floor.yml"


def test_its_tools_stand_in_for_the_same_package_and_version_or_url(tmp_path, policy):
    servers = config(same=npx(env={"MODE": "a"}), newer=npx("@acme/notes-server@2.0.0"), any=npx("@acme/notes-server"))
    root = write(tmp_path / "app", {".mcp.json": servers, ".cursor/mcp.json": config(docs={"url": URL["url"] + "/"})})
    report = scan_json(root, "--org-policy", policy)
    assert {one["name"]: (one["coverage"], one["grade"]) for one in report["servers"]} == {
        "same": ("lock", "A"),
        "newer": ("launch-only", "A"),
        "any": ("launch-only", "A"),
        "docs": ("lock", "F"),
    }
    pin(root)
    assert not any(entry.listings for entry in locked(root).values())


def test_a_servers_own_tools_come_first_and_losing_the_stand_in_is_no_removal(tmp_path, policy):
    root = write(tmp_path / "app", {".mcp.json": config(docs=URL, notes=npx())})
    lock_tools(root, ".mcp.json#docs", HONEST)
    commit(root)
    pin(write(root, {".mcp.json": config(docs=URL, notes=npx("@acme/notes-server@2.0.0"))}))
    report = scan_json(root, "--org-policy", policy, "--base", "HEAD", "--scope", "all")
    assert report["passed"]


def test_a_missing_central_lock_stops_the_scan(tmp_path):
    write(tmp_path, {"floor.yml": "minGrade: A\nlistings: central.lock\n"})
    done = mcptrust(tmp_path, "scan", "--org-policy", "floor.yml")
    assert done.returncode == 2
    assert "floor.yml:2: listings: there is no lock at 'central.lock'" in done.stderr
