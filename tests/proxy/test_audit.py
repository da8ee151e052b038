import json
import sqlite3
import stat
import time
import webbrowser
from contextlib import closing

import pytest

from mcptrust.model.errors import McptrustError
from mcptrust.proxy.audit import database, writer
from mcptrust.proxy.audit.records import Event, ItemRecord, Kind
from mcptrust.proxy.audit.writer import AuditLog
from mcptrust.proxy.verdict import State
from tests.proxy.harness import ECHO, eventually, run_sql
from tests.support import fake_token, mcptrust

# As the first release wrote it. Never edit this: every later release must open it.
VERSION_1 = """
PRAGMA application_id = 1297367873;
PRAGMA user_version = 1;
CREATE TABLE sessions (id INTEGER PRIMARY KEY, started REAL NOT NULL, ended REAL, project TEXT NOT NULL,
    client TEXT NOT NULL, enforcing INTEGER NOT NULL, release TEXT NOT NULL);
CREATE TABLE events (id INTEGER PRIMARY KEY, session INTEGER NOT NULL REFERENCES sessions, time REAL NOT NULL,
    kind TEXT NOT NULL, server TEXT NOT NULL, subject TEXT NOT NULL, name TEXT NOT NULL, verdict TEXT NOT NULL,
    reasons TEXT NOT NULL, detail TEXT NOT NULL, outcome TEXT NOT NULL, milliseconds REAL, explanation TEXT);
CREATE TABLE items (project TEXT NOT NULL, server TEXT NOT NULL, subject TEXT NOT NULL, name TEXT NOT NULL,
    state TEXT NOT NULL, hidden INTEGER NOT NULL, roles TEXT NOT NULL, reasons TEXT NOT NULL, diff TEXT NOT NULL,
    since REAL NOT NULL, PRIMARY KEY (project, server, subject, name));
CREATE TABLE flows (project TEXT NOT NULL, context TEXT NOT NULL, rule TEXT NOT NULL, title TEXT NOT NULL,
    ends TEXT NOT NULL);
CREATE TABLE reads (session INTEGER NOT NULL REFERENCES sessions, role TEXT NOT NULL, source TEXT NOT NULL,
    time REAL NOT NULL, PRIMARY KEY (session, role));
CREATE INDEX sessions_by_client ON sessions (client);
INSERT INTO sessions VALUES (1, 1767225600, NULL, '/srv/app', 'desk:7', 1, '0.1.0');
INSERT INTO events VALUES
    (1, 1, 1767225600, 'call', '.mcp.json#disk', 'tool', 'read_file', 'allow', '[]', '{"path": "a"}', 'ok', 1.5, NULL),
    (2, 1, 1767229200, 'call', '.mcp.json#mail', 'tool', 'send_email', 'block',
        '[{"verdict": "block", "rule": "allowRecipients", "text": "a stranger", "evidence": ""}]',
        '{"to": "eve"}', 'refused', 0.1, 'It was for a stranger.'),
    (3, 1, 1767312000, 'change', '.mcp.json#mail', 'tool', 'send_email', 'block',
        '[{"verdict": "block", "rule": "MTC-TOFU-001", "text": "it changed", "evidence": "more"}]',
        '@ description' || char(10) || '- old' || char(10) || '+ new', 'changed', NULL, NULL);
INSERT INTO items VALUES
    ('/srv/app', '.mcp.json#mail', 'tool', 'send_email', 'changed', 1, '["external-sink"]', '[]', '+ new', 1767312000);
INSERT INTO flows VALUES ('/srv/app', '.mcp.json', 'MTC-FLOW-004', 'Source with sink',
    '[{"role": "external-sink", "server": ".mcp.json#mail", "tool": "send_email"}]');
"""


@pytest.fixture
def old(repo):
    run_sql(repo.log, VERSION_1)
    return repo


def test_a_version_1_log_is_listed(old):
    assert old.audit().stdout.splitlines() == [
        "2026-01-01 00:00:00Z  ALLOW  call     .mcp.json#disk tool read_file  [ok]",
        '    {"path": "a"}',
        "2026-01-01 01:00:00Z  BLOCK  call     .mcp.json#mail tool send_email  [refused]",
        "    a stranger (allowRecipients)",
        "    in a model's words: It was for a stranger.",
        '    {"to": "eve"}',
        "2026-01-02 00:00:00Z  BLOCK  change   .mcp.json#mail tool send_email  [changed]",
        "    it changed (MTC-TOFU-001): more",
        "    @ description",
        "    - old",
        "    + new",
    ]


def test_a_version_1_log_is_drawn_and_added_to(old):
    assert "Source with sink" in old.audit("--html", "-o", "-").stdout
    old.add("notes", ECHO).pin().proxy().call("echo")
    assert [event["name"] for event in old.events()] == ["read_file", "send_email", "send_email", "echo"]


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        (("--verdict", "BLOCK"), [2, 3]),
        (("--verdict", "allow", "--verdict", "warn"), [1]),
        (("--kind", "change"), [3]),
        (("--server", "mail"), [2, 3]),
        (("--server", ".mcp.json#d*"), [1]),
        (("--tool", "read_*"), [1]),
        (("--tool", "' OR 1 --"), []),
        (("--since", "2026-01-01T00:30"), [2, 3]),
        (("--since", "2026-01-01T03:30+02:00"), [3]),
        (("--since", "1m"), []),
        (("--since", "5000w"), [1, 2, 3]),
        (("--until", "2026-01-01T01:00"), [1]),
        (("--project", "app"), [1, 2, 3]),
        (("--project", "/srv/other*"), []),
        (("--mode", "monitor"), []),
        (("--limit", "2"), [2, 3]),
    ],
)
def test_filters(old, options, ids):
    assert [event["id"] for event in old.events(*options)] == ids


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (VERSION_1 + f"PRAGMA user_version = {database.VERSION + 1};", "upgrade mcptrust"),
        ("CREATE TABLE theirs (a);", "not an mcptrust audit log"),
        (None, "file is not a database"),
    ],
    ids=["newer", "foreign", "text"],
)
def test_a_file_that_it_cannot_use_is_refused_and_left_alone(repo, script, message):
    run_sql(repo.log, script) if script else repo.write({"state/audit.db": "some notes\n" * 20})
    before = repo.log.read_bytes(), repo.log.stat().st_mode
    assert message in str(repo.audit().exception)
    with pytest.raises(McptrustError, match=message):
        AuditLog(repo.log, "", True, print)
    assert (repo.log.read_bytes(), repo.log.stat().st_mode) == before


def test_bad_input_is_exit_2_with_its_cause(old):
    assert "write an age" in old.audit("--since", "yesterday").output
    assert "the audit log itself" in old.audit("--html", "-o", old.log).output
    done = mcptrust(old.root, "audit", env={"XDG_STATE_HOME": str(old.root / "none")})
    assert (done.returncode, "there is no audit log" in done.stderr) == (2, True)
    assert not (old.root / "none").exists()


def test_several_proxies_share_a_private_log_that_outlives_a_kill(repo):
    repo.add("notes", ECHO).pin()
    clients = [repo.start() for _ in range(3)]
    for client in clients:
        client.greet()
    calls = [(client, client.begin("tools/call", name="echo")) for _ in range(40) for client in clients]
    for client, call in calls:
        assert "result" in client.answer(call)
    assert {stat.S_IMODE(file.stat().st_mode) for file in repo.log.parent.iterdir()} == {0o600}
    assert stat.S_IMODE(repo.log.parent.stat().st_mode) == 0o700

    clients[0].begin("tools/call", name="echo", arguments={"hang": 1})
    eventually(lambda: len(repo.received("notes", "tools/call")) == 121)
    for client in clients:
        client.process.kill()
        client.finish()
    assert [event["outcome"] for event in repo.events()] == ["ok"] * 120 + ["unanswered"]


def test_a_state_is_recorded_once_however_often_the_proxy_starts(repo):
    changed = ItemRecord("s", "tool", "a", State.CHANGED, True, diff="+ x")
    for items in ([changed], [changed], [], [ItemRecord("s", "tool", "b", State.OK, False)]):
        with closing(AuditLog(repo.log, "p", True, print)) as log:
            log.set_items("s", items, id)
    assert [(event["name"], event["outcome"]) for event in repo.events()] == [("a", "changed"), ("a", "absent")]


def test_a_secret_is_redacted_before_it_is_cut(repo):
    with closing(AuditLog(repo.log, "p", True, print)) as log:
        log.add(Event(Kind.CALL, "s", "tool", fake_token(), detail="x" * 1975 + f" {fake_token()}"))
    assert fake_token()[:20].encode() not in repo.log.read_bytes()


def test_a_log_that_can_no_longer_be_written_does_not_stop_enforcement(repo):
    client = repo.add("notes", ECHO).pin().proxy()
    run_sql(repo.log, "DROP TABLE events")
    assert "isError" not in client.call("echo")
    assert "onCredential" in client.refusal("echo", text=fake_token())
    client.close()
    assert client.stderr.count("cannot write the audit log") == 1


def test_open_shows_the_private_file_that_it_wrote(old, monkeypatch):
    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    assert old.audit("--html", "--open").exit_code == 0
    page = old.log.with_name("audit.html")
    assert (opened, stat.S_IMODE(page.stat().st_mode)) == ([page.resolve().as_uri()], 0o600)


def test_a_locked_log_delays_no_call_and_loses_no_event(repo):
    client = repo.add("notes", ECHO).pin().proxy()
    client.call("echo", text="before")
    with closing(sqlite3.connect(repo.log, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        later = repo.proxy()
        for number in range(50):
            assert "isError" not in client.call("echo", text=str(number))
        assert "onCredential" in later.refusal("echo", text=fake_token())
        assert len(repo.events()) == 1
    eventually(lambda: sorted(event["outcome"] for event in repo.events()) == ["ok"] * 51 + ["refused"])
    assert client.stderr.count("locked the audit log") == 1


def test_a_log_that_stays_locked_is_waited_for_once_and_the_loss_is_reported(old, monkeypatch):
    monkeypatch.setattr(writer, "_CLOSE_SECONDS", 0)
    monkeypatch.setattr(writer, "_MAX_WAITING", 3)
    warnings, statements = [], []
    with closing(sqlite3.connect(old.log, isolation_level=None)) as other:
        with closing(AuditLog(old.log, "p", True, warnings.append)) as log:
            other.execute("BEGIN IMMEDIATE")
            log._database.set_trace_callback(statements.append)
            for _ in range(5):
                log.add(Event(Kind.CALL, "s", "tool", "a"))
        other.rollback()
    assert statements[1:2] == ["PRAGMA busy_timeout = 0"]
    assert "PRAGMA busy_timeout = 250" not in statements
    assert "incomplete: 6 writes failed" in warnings[-1]


@pytest.mark.parametrize(
    "damage",
    ["verdict = 'x'", "kind = 'x'", "session = 9", "time = 'noon'", "reasons = '[1]'", "name = CAST(x'ff' AS TEXT)"],
)
def test_a_damaged_record_is_named_and_the_others_are_read(old, damage):
    run_sql(old.log, f"UPDATE events SET {damage} WHERE id = 2")
    done = old.audit("--verdict", "block", "--format", "json")
    export = json.loads(done.stdout)
    assert ([event["id"] for event in export["events"]], export["damaged"]) == ([3], ["event 2"])
    assert "1 damaged record could not be read (event 2)" in str(done.exception)
    assert "Incomplete: 1 damaged record" in old.audit("--html", "-o", "-").stdout


def test_an_export_says_what_it_leaves_out(old, tmp_path):
    options = ("--server", "mail", "--since", "2026-01-01", "--limit", 1)
    export = json.loads(old.audit(*options, "--format", "json").stdout)
    assert export["filter"] == {"server": "mail", "since": "2026-01-01T00:00:00+00:00"}
    assert [len(export["events"]), export["limit"], export["matching"], export["total"]] == [1, 1, 2, 3]
    old.audit(*options, "-o", tmp_path / "events.txt")
    assert (tmp_path / "events.txt").read_text().splitlines()[-2:] == [
        "# Filtered (--server mail --since 2026-01-01T00:00:00+00:00): 2 of the log's 3 events match.",
        "# These are the latest 1 of 2 events; --limit 0 shows all.",
    ]


def test_monitor_mode_is_listed_as_what_would_have_been_blocked(old):
    run_sql(old.log, "UPDATE sessions SET enforcing = 0; UPDATE events SET outcome = 'ok'")
    assert "WOULD BLOCK  call     .mcp.json#mail tool send_email  [ok, monitor mode]" in old.audit().stdout


def test_retention_is_set_once_and_applied_by_every_proxy(old):
    run_sql(old.log, f"UPDATE events SET time = {time.time()} - (4 - id) * 20 * 86400")
    assert "keeps events for 50 days; 1 older event deleted" in old.audit("--retain", "50d").stderr
    run_sql(old.log, "UPDATE events SET time = time - 20 * 86400")
    with closing(AuditLog(old.log, "p", True, print)) as log:
        log.maintain()
    assert [event["id"] for event in old.events()] == [3]
    assert "The retention period has deleted 2 events from before" in old.audit().stderr

    old.audit("--retain", "forever")
    run_sql(old.log, "UPDATE events SET time = 1")
    with closing(AuditLog(old.log, "p", True, print)) as log:
        log.maintain()
    assert len(old.events()) == 1
    run_sql(old.log, "UPDATE retention SET seconds = 'x'")
    assert "set it again with --retain" in str(old.audit().exception)
    for options in (("0d",), ("soon",), ("30d", "--server", "mail")):
        assert old.audit("--retain", *options).exit_code == 2
