import json
import sqlite3
import stat
import time
import webbrowser
from contextlib import closing

import pytest

from mcptrust.model.errors import McptrustError
from mcptrust.model.levels import Role
from mcptrust.model.report import FlowEnd
from mcptrust.proxy.audit import database
from mcptrust.proxy.audit.records import Event, FlowRecord, ItemRecord, Kind
from mcptrust.proxy.audit.writer import AuditLog
from mcptrust.proxy.verdict import Reason, State, Verdict
from tests.browser import chromium
from tests.proxy.harness import ECHO, FETCH, READ, SEND, eventually, run_in_process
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


def run_sql(path, script):
    path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def audit(repo, *options):
    return run_in_process(repo.root, "audit", "--audit-log", repo.log, *options)


@pytest.fixture
def old(repo):
    run_sql(repo.log, VERSION_1)
    return repo


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


def test_a_version_1_log_is_listed(old):
    assert audit(old).stdout.splitlines() == [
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
    assert "Source with sink" in audit(old, "--html", "-o", "-").stdout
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
    assert message in str(audit(repo).exception)
    with pytest.raises(McptrustError, match=message):
        AuditLog(repo.log, "", True, print)
    assert (repo.log.read_bytes(), repo.log.stat().st_mode) == before


def test_bad_input_is_exit_2_with_its_cause(old):
    assert "write an age" in audit(old, "--since", "yesterday").output
    assert "the audit log itself" in audit(old, "--html", "-o", old.log).output
    run_sql(old.log, "UPDATE events SET reasons = 'x'")
    assert "damaged record" in str(audit(old).exception)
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
            log.set_items("s", items)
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
    assert audit(old, "--html", "--open").exit_code == 0
    page = old.log.with_name("audit.html")
    assert (opened, stat.S_IMODE(page.stat().st_mode)) == ([page.resolve().as_uri()], 0o600)


def test_the_dashboard_shows_a_real_conversation(repo, browser):
    repo.add("web", FETCH).add("disk", READ, ECHO).add("mail", SEND).pin()
    repo.offer("disk", READ, {**ECHO, "description": "Repeats more."})
    client = repo.proxy()
    client.call("read_file", path="a.txt")
    client.call("read_file", path=".env")
    client.refusal("echo")
    eventually(lambda: "MTC-FLOW" in audit(repo, "--html", "-o", "-").stdout)
    audit(repo, "--html")
    browser.open(repo.log.with_name("audit.html"))

    assert browser.texts("#totals b")[:4] == ["1", "1", "1", "1"]
    assert all(browser.texts(f"#timeline .bar .{verdict}") for verdict in Verdict)
    assert browser.texts("#suspect .diff div") == ["@ description", "- Repeats a text.", "+ Repeats more."]
    assert all(
        name in browser.texts("#flows")[0] for name in ("web: fetch_page", "disk: read_file", "mail: send_email")
    )
    assert [row.split()[:2] for row in browser.texts("#items tbody tr") if "echo" in row] == [["CHANGED", "HIDDEN"]]
    assert len(browser.texts("#notable tbody tr")) == 3
    assert browser.problems() == []


def test_markup_in_every_field_stays_text(repo, browser):
    fields = []

    def marked(name):
        fields.append(
            f"""{name}"'></div></td></style><img src=x onerror=alert(1)><script>alert(1)</script>{{{{7*7}}}}"""
        )
        return fields[-1] + "\u202e\x1b[2J\ud800"

    def reasons(owner):
        return (Reason(Verdict.BLOCK, marked(f"{owner} rule"), marked(f"{owner} text"), marked(f"{owner} evidence")),)

    with closing(AuditLog(repo.log, marked("project"), False, print)) as log:
        subject, outcome = (marked(name)[:-1] for name in ("subject", "outcome"))
        call = Event(Kind.CALL, marked("server"), subject, marked("name"), reasons("call"), marked("detail"), outcome)
        log.explain(log.add(call), marked("explanation"))
        item = ItemRecord(
            "", "tool", marked("item"), State.NEW, True, (marked("role"),), reasons("item"), marked("diff")
        )
        log.set_items(marked("item's server"), [item])
        end = FlowEnd(Role.EXTERNAL_SINK, marked("end's server"), marked("end's tool"))
        log.set_flows(marked("context"), [FlowRecord("", marked("flow rule")[:-1], marked("flow title")[:-1], (end,))])
    audit(repo, "--html")
    browser.open(repo.log.with_name("audit.html"))

    page = browser.run("return document.body.textContent")
    assert [field for field in fields if f"{field}<U+202E><U+001B>[2J" not in page] == []
    assert browser.run("return document.querySelectorAll('script, img, a, link, [src], [href], [onerror]').length") == 0
    assert browser.run("return performance.getEntriesByType('resource').length") == 0
    assert browser.problems() == []
    for output in (audit(repo).stdout, audit(repo, "--format", "json").stdout):
        assert "\x1b" not in output and "\u202e" not in output
    assert json.loads(output)["events"][0]["mode"] == "monitor"


def test_an_empty_log_and_a_long_one_are_drawn(old, browser):
    run_sql(old.log, f"UPDATE events SET time = {time.time() - 3 * 365 * 86400} WHERE id = 1")
    for options, has_bars in (((), True), (("--tool", "nothing"), False)):
        audit(old, "--html", *options)
        browser.open(old.log.with_name("audit.html"))
        assert (12 <= len(browser.texts(".bar")) <= 61) is has_bars
