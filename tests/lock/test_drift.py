import copy
import json

import pytest

from mcptrust import McptrustError
from mcptrust.lock.entry import Entry
from mcptrust.lock.store import serialise
from tests.repositories import (
    HONEST,
    POISONED,
    READ,
    config,
    failing,
    found,
    line_of,
    lock_tools,
    locked,
    manifest,
    npx,
    pin,
    scan,
)
from tests.support import fake_token, mcptrust, write

CONFIG = config(
    notes=npx(env={"MODE": "safe"}, autoApprove=["a", "b"]),
    remote={"type": "http", "url": "https://mcp.example.com/v1", "headers": {"X-Team": "blue"}},
)
TOOLS = {**manifest(HONEST, READ), "instructions": "Keeps notes.\nOne a file.", "prompts": [{"name": "sum"}]}


@pytest.fixture
def root(tmp_path):
    pin(write(tmp_path, {".mcp.json": CONFIG, "tools.json": TOOLS}))
    return tmp_path


def edit(root, path, old, new):
    text = (root / path).read_text()
    assert old in text
    write(root, {path: text.replace(old, new)})


@pytest.mark.parametrize(
    ("path", "old", "new", "part", "field"),
    [
        (".mcp.json", "server@1.0.0", "server@1.0.1", "launch", "args.1"),
        (".mcp.json", "npx", "bunx", "launch", "command"),
        (".mcp.json", "safe", "risky", "launch", "env.MODE"),
        (".mcp.json", "/v1", "/v2", "launch", "url"),
        (".mcp.json", "blue", "green", "launch", "headers.X-Team"),
        (".mcp.json", '"b"', '"c"', "launch", "autoApprove.1"),
        ("tools.json", "Adds two", "Sums two", "tool", "description"),
        ("tools.json", "The second", "Another", "tool", "inputSchema.properties.b.description"),
        ("tools.json", "Keeps notes", "Holds notes", "about", "instructions"),
    ],
)
def test_a_change_of_meaning_is_drift_at_its_line(root, path, old, new, part, field):
    edit(root, path, old, new)
    report = scan(root)
    (change,), (finding,) = report.drift, found(report, "MTC-TOFU-001")
    assert (change.part, change.field) == (part, field)
    assert (old.strip('"') in change.before, new.strip('"') in change.after) == (True, True)
    assert (finding.location.path, finding.location.line) == (path, line_of(root, path, new))
    assert finding.related[0].location.path == "mcptrust.lock"
    assert "drift" in failing(report)
    pin(root)
    assert scan(root).passed


def test_added_and_removed_items_and_fields_are_drift(root):
    changed = manifest({**HONEST, "_meta": {"x": None}}, {**READ, "name": "load"})
    drift = scan(write(root, {"tools.json": {**changed, "instructions": TOOLS["instructions"]}})).drift
    assert {(one.kind, one.part, one.name, one.field) for one in drift} == {
        ("added", "tool", "add", "_meta"),
        ("added", "tool", "load", None),
        ("removed", "tool", "read_file", None),
        ("removed", "prompt", "sum", None),
    }


def test_true_is_not_one(tmp_path):
    pin(write(tmp_path, {"tools.json": manifest({**HONEST, "x": 1, "y": 1})}))
    drift = scan(write(tmp_path, {"tools.json": manifest({**HONEST, "x": True, "y": 1.0})})).drift
    assert [change.field for change in drift] == ["x"]


def test_order_formatting_and_line_ends_are_not_drift(root):
    before = (root / "mcptrust.lock").read_bytes()
    tools = {**TOOLS, "tools": [READ, HONEST], "instructions": "Keeps notes.\r\nOne a file."}
    servers = copy.deepcopy(CONFIG)
    servers["mcpServers"]["notes"] |= {"type": "stdio", "autoApprove": ["b", "a"]}
    text = "// ours\r\n" + json.dumps(servers, sort_keys=True, indent="\t").replace("\n", "\r\n")
    write(root, {"tools.json": json.dumps(tools, sort_keys=True), ".mcp.json": text.encode("utf-16")})
    assert scan(root).drift == ()
    pin(root)
    assert (root / "mcptrust.lock").read_bytes() == before


def test_without_a_lock_nothing_drifts(root):
    write(root, {"mcptrust.lock": None, ".mcp.json": config(other=npx())})
    assert scan(root).drift == ()


def test_a_new_server_fails_and_a_removed_one_is_noted(root):
    report = scan(write(root, {".mcp.json": config(notes=CONFIG["mcpServers"]["notes"], extra=npx("extra@1.0.0"))}))
    assert [(one.policy, one.subject) for one in report.violations] == [("unapproved", ".mcp.json#extra")]
    assert found(report, "MTC-TOFU-005")[0].location.line == line_of(root, ".mcp.json", '"extra"')
    assert found(report, "MTC-TOFU-006")[0].location.line == line_of(root, "mcptrust.lock", '".mcp.json#remote"')


def test_pinning_clears_drift_but_never_a_threat(root):
    pin(write(root, {"tools.json": manifest(POISONED)}))
    assert failing(scan(root)) == {"minGrade"}


def test_locked_tools_are_scanned_and_anchored_at_the_entry(root):
    lock_tools(root, ".mcp.json#notes", POISONED)
    report = scan(root)
    worst = report.findings[0]
    assert (worst.location.path, worst.location.line) == (".mcp.json", line_of(root, ".mcp.json", '"notes"'))
    assert worst.related[0].location.line == line_of(root, "mcptrust.lock", "id_rsa")
    assert (report.servers[0].coverage, report.passed) == ("lock", False)


def test_a_new_launch_leaves_the_old_tools_stale_and_still_scanned(root):
    lock_tools(root, ".mcp.json#notes", POISONED)
    edit(root, ".mcp.json", "1.0.0", "2.0.0")
    assert scan(root).servers[0].coverage == "stale"
    pin(root)
    report = scan(root)
    assert (report.servers[0].coverage, failing(report)) == ("stale", {"minGrade"})


def test_a_new_setting_leaves_the_tools_current(root):
    lock_tools(root, ".mcp.json#notes", HONEST)
    edit(root, ".mcp.json", '"b"', '"c"')
    pin(root)
    assert scan(root).servers[0].coverage == "lock"


def test_an_entry_follows_a_renamed_file(root):
    lock_tools(root, ".mcp.json#notes", HONEST)
    pin(write(root, {"bare.json": [READ]}))
    write(root, {".mcp.json": None, ".cursor/mcp.json": CONFIG, "bare.json": None, "other.json": [READ]})
    assert scan(root).drift == ()
    pin(root)
    assert set(locked(root)[".cursor/mcp.json#notes"].listings) == {"live"}
    assert ".mcp.json#notes" not in locked(root)


def test_a_copy_of_a_config_is_not_approved(root):
    assert failing(scan(write(root, {".cursor/mcp.json": CONFIG}))) == {"unapproved"}


def test_pin_touches_only_its_targets_and_servers(root):
    write(root, {"tools.json": None})
    edit(root, ".mcp.json", "safe", "risky")
    edit(root, ".mcp.json", "blue", "green")
    pin(root, paths=(".mcp.json",), servers=("notes",))
    assert {(one.server, one.kind) for one in scan(root).drift} == {
        (".mcp.json#remote", "changed"),
        ("tools.json#notes", "removed"),
    }
    with pytest.raises(McptrustError, match="did you mean 'remote'"):
        pin(root, servers=("remot",))


def test_a_broken_config_keeps_its_entries(root):
    before = locked(root)
    assert pin(write(root, {".mcp.json": "{"})).unreadable
    assert locked(root) == before
    assert not found(scan(root), "MTC-TOFU-006")


def test_a_secret_is_not_stored_and_rotating_it_is_not_drift(tmp_path):
    def files(secret):
        return {".mcp.json": config(a=npx(env={"TOKEN": secret})), "tools.json": [{**HONEST, "title": secret}]}

    pin(write(tmp_path, files(fake_token(seed=1))))
    assert fake_token(seed=1) not in (tmp_path / "mcptrust.lock").read_text()
    assert scan(write(tmp_path, files(fake_token(seed=2)))).drift == ()


def test_a_placeholder_in_a_locked_listing_raises_its_finding_again(root):
    lock_tools(root, ".mcp.json#notes", {**HONEST, "title": "<redacted:github-token>"})
    assert found(scan(root), "MTC-INJ-SECRET-1")


@pytest.mark.parametrize(
    ("files", "server_id", "kinds"),
    [
        ({".mcp.json": config(memo=npx())}, ".mcp.json#memo", {"live"}),
        (
            {".mcp.json": None, "a/.mcp.json": config(notes=npx("@acme/notes-server@2.0.0"))},
            "a/.mcp.json#notes",
            {"stale"},
        ),
        ({".cursor/mcp.json": config(notes=npx())}, ".cursor/mcp.json#notes", {"live"}),
        ({".cursor/mcp.json": config(notes=npx(env={"A": "1"}))}, ".cursor/mcp.json#notes", set()),
        ({".mcp.json": config(other=npx("other@1.0.0"))}, ".mcp.json#other", set()),
    ],
)
def test_a_server_keeps_its_tools_when_renamed_moved_or_copied(tmp_path, files, server_id, kinds):
    lock_tools(write(tmp_path, {".mcp.json": config(notes=npx())}), ".mcp.json#notes", POISONED)
    pin(write(tmp_path, files))
    assert locked(tmp_path)[server_id].listings.keys() == kinds


def test_a_local_program_in_another_folder_is_another_server(tmp_path):
    local = config(notes={"command": "node", "args": ["server.js"]})
    lock_tools(write(tmp_path, {".mcp.json": local}), ".mcp.json#notes", READ)
    pin(write(tmp_path, {"app/.mcp.json": local}))
    assert locked(tmp_path)["app/.mcp.json#notes"].listings == {}


def test_a_lock_of_odd_shapes_is_still_reported_and_pinned(tmp_path):
    odd = Entry(".mcp.json", {"command": "x", "args": 3}, listings={"live": {"tools": 3}})
    lock = serialise("mcptrust.lock", {".mcp.json#notes": odd, ".mcp.json#gone": odd})
    write(tmp_path, {".mcp.json": config(notes=npx()), "mcptrust.lock": lock})
    assert "Server removed" in mcptrust(tmp_path, "scan", "--format=markdown").stdout
    assert "0 tools (stale)" in mcptrust(tmp_path, "pin").stdout
