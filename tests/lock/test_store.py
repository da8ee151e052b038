import json
import subprocess
from pathlib import Path

import pytest

from mcptrust import McptrustError
from mcptrust.inputs.files import WorkTree
from mcptrust.lock.store import read_lock, serialise
from tests.repositories import HONEST, READ, SEND, config, lock_tools, locked, manifest, npx, pin, scan
from tests.support import commit, git, write


@pytest.fixture
def root(tmp_path):
    lock_tools(write(tmp_path, {".mcp.json": config(notes=npx())}), ".mcp.json#notes", HONEST)
    return tmp_path


def test_a_version_1_lock_opens_whole():
    stored = Path(__file__).with_name("version-1.lock")
    lock = read_lock(WorkTree(stored.parent), stored.name)
    assert {kind for entry in lock.entries.values() for kind in entry.listings} == {"live", "manifest", "stale"}
    assert serialise(stored.name, lock.entries) == stored.read_bytes().replace(b"\r\n", b"\n")


def test_invisible_characters_are_escaped_and_others_readable(tmp_path):
    text = "caf\u00e9 \u200b\U000e0041\u202e\ud800"
    pin(write(tmp_path, {"tools.json": manifest({**HONEST, "title": text})}))
    assert '"caf\u00e9 \\u200b\\udb40\\udc41\\u202e\\ud800"' in (tmp_path / "mcptrust.lock").read_text("utf-8")
    assert locked(tmp_path)["tools.json#notes"].listings["manifest"]["tools"][0]["title"] == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_lock_saved_by_an_editor_is_the_same_lock(root, encoding):
    before = locked(root)
    text = json.dumps(json.loads((root / "mcptrust.lock").read_text()), indent=4, sort_keys=True)
    assert locked(write(root, {"mcptrust.lock": text.replace("\n", "\r\n").encode(encoding)})) == before


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Adds two", "Sums two", "live listing of '.mcp.json#notes' does not match its digest"),
        ('"npx"', '"bunx"', "entry of '.mcp.json#notes' does not match its digest"),
        ('"lockfileVersion": 1', '"lockfileVersion": 2', "upgrade mcptrust"),
        ('"launch"', '"lunch"', "did you mean 'launch'?"),
        ('"lockfileVersion": 1', '"lockfileVersion": "1"', "write 1 without quotation marks"),
        ('"servers": {', '"servers": {,', ""),
    ],
)
def test_a_damaged_lock_stops_scan_and_pin_and_is_left_alone(root, old, new, cause):
    text = (root / "mcptrust.lock").read_text().replace(old, new)
    write(root, {"mcptrust.lock": text})
    for action in (scan, pin):
        with pytest.raises(McptrustError) as caught:
            action(root)
        assert (caught.value.path, caught.value.line > 0, cause in caught.value.cause) == ("mcptrust.lock", True, True)
    assert (root / "mcptrust.lock").read_text() == text


def test_an_empty_lock_approves_nothing_silently(root):
    with pytest.raises(McptrustError, match="empty"):
        scan(write(root, {"mcptrust.lock": ""}))


def test_a_listing_too_deep_to_read_back_is_not_written(root):
    before, deep = (root / "mcptrust.lock").read_bytes(), json.loads("[" * 195 + "]" * 195)
    with pytest.raises(McptrustError, match="read back"):
        pin(write(root, {"tools.json": manifest({**HONEST, "x": deep})}))
    assert (root / "mcptrust.lock").read_bytes() == before


def merge(root, ours, theirs, style):
    commit(root)
    git(root, "checkout", "-q", "-b", "theirs")
    theirs()
    commit(root)
    git(root, "checkout", "-q", "main")
    ours()
    commit(root)
    with pytest.raises(subprocess.CalledProcessError):
        git(root, "-c", f"merge.conflictStyle={style}", "merge", "theirs")
    with pytest.raises(McptrustError, match="merge conflict"):
        scan(root)
    pin(root)
    assert scan(root).passed


@pytest.mark.parametrize("style", ["merge", "diff3"])
def test_pin_repairs_a_conflict_between_two_new_servers(root, style):
    def add(folder, tool):
        write(root, {f"{folder}/.mcp.json": config(x=npx(f"{folder}@1.0.0"))})
        lock_tools(root, f"{folder}/.mcp.json#x", tool)

    merge(root, lambda: add("one", READ), lambda: add("two", SEND), style)
    assert [(s.coverage, [t.name for t in s.tools]) for s in scan(root).servers] == [
        ("lock", ["add"]),
        ("lock", ["read_file"]),
        ("lock", ["send_email"]),
    ]


def test_two_listings_of_one_server_both_survive_as_stale(root):
    server = ".mcp.json#notes"
    merge(root, lambda: lock_tools(root, server, HONEST, READ), lambda: lock_tools(root, server, HONEST, SEND), "merge")
    (result,) = scan(root).servers
    assert (result.coverage, {tool.name for tool in result.tools}) == ("stale", {"add", "read_file", "send_email"})
