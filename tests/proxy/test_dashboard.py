"""The audit page, in a real browser."""

import json
from contextlib import closing

import pytest

from mcptrust.model.levels import Role
from mcptrust.model.report import FlowEnd
from mcptrust.proxy.audit.records import Event, FlowRecord, ItemRecord, Kind
from mcptrust.proxy.audit.writer import AuditLog
from mcptrust.proxy.verdict import Reason, State, Verdict
from tests.browser import chromium
from tests.proxy.harness import ECHO, FETCH, READ, SEND, Repository, eventually, run_sql

ROWS = "#events tbody tr"
BLOCK, WARN = ((Reason(verdict, "rule", "a reason"),) for verdict in (Verdict.BLOCK, Verdict.WARN))
# The lowest contrast of any text with the nearest opaque background behind it, by WCAG 2.
CONTRAST = """
const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
const pixel = colour => { pen.clearRect(0, 0, 1, 1); pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1);
  return [...pen.getImageData(0, 0, 1, 1).data]; };
const light = rgb => [0.2126, 0.7152, 0.0722].reduce((sum, weight, i) => { const c = rgb[i] / 255;
  return sum + weight * (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4); }, 0.05);
const behind = e => { const c = pixel(getComputedStyle(e).backgroundColor);
  return c[3] ? c : behind(e.parentElement); };
return Math.min(...[...document.querySelectorAll("body *")].filter(e => e.checkVisibility() && e.innerText).map(e => {
  const pair = [light(pixel(getComputedStyle(e).color)), light(behind(e))];
  return Math.max(...pair) / Math.min(...pair); }));
"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """150 blocked calls, a minute apart from 2026-01-01, with later warnings and a second project in monitor mode."""
    repo = Repository(tmp_path_factory.mktemp("busy"))
    with closing(AuditLog(repo.log, "/srv/shop", True, print)) as log:
        for number in range(150):
            server = ("mail", "disk")[number % 2]
            log.add(Event(Kind.CALL, f".mcp.json#{server}", "tool", f"tool_{number}", BLOCK, "x" * 300, "refused"))
        for _ in range(30):
            log.add(Event(Kind.CALL, ".mcp.json#disk", "tool", "read_file", WARN, "{}", "ok"))
        log.set_items(
            ".mcp.json#disk", [ItemRecord("", "tool", "echo", State.CHANGED, True, (), BLOCK, "- a\n+ b")], id
        )
    with closing(AuditLog(repo.log, "/srv/blog", False, print)) as log:
        log.add(Event(Kind.CALL, ".mcp.json#mail", "tool", "send_email", BLOCK, "{}", "ok"))
        log.add(Event(Kind.CALL, ".mcp.json#mail", "tool", "list_mail", (), "{}", "ok"))
    run_sql(repo.log, "UPDATE events SET time = 1767225600 + 60 * (id - 1)")
    return repo


def show(browser, repo, *options):
    repo.audit("--html", *options)
    browser.open(repo.log.with_name("audit.html"))


def choose(browser, **fields):
    script = "const field = document.forms[0].elements[arguments[0]]; field.value = arguments[1];"
    for name, value in fields.items():
        browser.run(script + "field.dispatchEvent(new Event('input', {bubbles: true}))", name.rstrip("_"), value)
    return browser.texts(f"{ROWS} b")


def test_every_blocked_call_can_be_reached_whatever_came_later(browser, busy):
    show(browser, busy, "--limit", 10)
    assert "Left out: the oldest 20 of 30 warnings" in browser.texts(".notice")[0]
    assert len(choose(browser, decision="block", kind="call")) == 100
    assert browser.texts("#status") == ["Showing 100 of 150 matching events (163 on this page)."]
    browser.click("#more")
    assert browser.texts(f"{ROWS} b") == [f"tool_{number}" for number in reversed(range(150))]
    assert (browser.texts("#more"), browser.problems()) == ([], [])


@pytest.mark.parametrize(
    ("fields", "names"),
    [
        ({"server": ".mcp.json#disk", "tool": "TOOL_14"}, [f"tool_{number}" for number in (149, 147, 145, 143, 141)]),
        ({"kind": "change"}, ["echo"]),
        ({"project": "/srv/blog"}, ["list_mail", "send_email"]),
        ({"from_": "2026-01-01T00:03", "to": "2026-01-01T00:04"}, ["tool_4", "tool_3"]),
        ({"decision": "would block"}, ["send_email"]),
        ({"tool": "nothing"}, []),
    ],
)
def test_each_filter_and_the_reset(browser, busy, fields, names):
    show(browser, busy)
    assert choose(browser, **fields) == names
    browser.click("[type=reset]")
    eventually(lambda: len(browser.texts(ROWS)) == 100)


def test_the_list_agrees_with_the_fields_after_back(browser, busy):
    show(browser, busy)
    browser.type("[name=tool]", "echo")
    browser.open("about:blank")
    browser.back()
    eventually(lambda: browser.texts("#filters"))
    expected = 1 if browser.run("return document.forms[0].elements.tool.value") else 100
    eventually(lambda: len(browser.texts(ROWS)) == expected)


def test_monitor_mode_is_not_shown_or_counted_as_blocked(browser, busy):
    show(browser, busy, "--project", "blog")
    assert browser.texts(".notice") == ["Filtered (--project blog): 2 of the log's 183 events match."]
    assert browser.texts(f"{ROWS} .tag") == ["ALLOW", "WOULD BLOCK"]
    assert browser.texts("#totals .block b") + browser.texts("#totals .would-block b") == ["0", "1"]


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 320)])
def test_nothing_is_cut_off_and_all_text_has_contrast(browser, busy, scheme, width):
    browser.emulate(scheme, width)
    show(browser, busy)
    boxes = "[document.documentElement, ...document.querySelectorAll('section, td')]"
    assert browser.run(f"return {boxes}.filter(e => e.scrollWidth > e.clientWidth + 1).length") == 0
    assert browser.run(CONTRAST) >= 4.5
    browser.type("[name=tool]", "a")
    assert browser.run("return getComputedStyle(document.activeElement).outlineWidth") == "2px"
    browser.emulate()


def test_the_dashboard_shows_a_real_conversation(repo, browser):
    repo.add("web", FETCH).add("disk", READ, ECHO).add("mail", SEND).pin()
    repo.offer("disk", READ, {**ECHO, "description": "Repeats more."})
    client = repo.proxy()
    client.call("read_file", path="a.txt")
    client.call("read_file", path=".env")
    client.refusal("echo")
    eventually(lambda: "MTC-FLOW" in repo.audit("--html", "-o", "-").stdout)
    repo.audit("--html")
    browser.open(repo.log.with_name("audit.html"))

    assert browser.texts("#totals b")[:4] == ["1", "1", "1", "1"]
    assert all(browser.texts(f"#timeline .bar .{verdict}") for verdict in Verdict)
    assert browser.texts("#suspect .diff div") == ["@ description", "- Repeats a text.", "+ Repeats more."]
    assert all(
        name in browser.texts("#flows")[0] for name in ("fetch_page (web)", "read_file (disk)", "send_email (mail)")
    )
    assert [row.split()[:2] for row in browser.texts("#items tbody tr") if "echo" in row] == [["CHANGED", "HIDDEN"]]
    assert len(browser.texts(ROWS)) == 4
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
        log.set_items(marked("item's server"), [item], id)
        end = FlowEnd(Role.EXTERNAL_SINK, marked("end's server"), marked("end's tool"))
        log.set_flows(marked("context"), [FlowRecord("", marked("flow rule")[:-1], marked("flow title")[:-1], (end,))])
    repo.audit("--html")
    browser.open(repo.log.with_name("audit.html"))

    page = browser.run("return document.body.textContent")
    assert [field for field in fields if f"{field}<U+202E><U+001B>[2J" not in page] == []
    assert browser.run("return document.querySelectorAll('script, img, link, [src], [onerror]').length") == 1
    assert browser.run("return performance.getEntriesByType('resource').length") == 0
    assert browser.problems() == []
    for output in (repo.audit().stdout, repo.audit("--format", "json").stdout):
        assert "\x1b" not in output and "\u202e" not in output
    assert json.loads(output)["events"][0]["mode"] == "monitor"


def test_an_empty_log_and_a_long_one_are_drawn(repo, browser):
    with closing(AuditLog(repo.log, "p", True, print)) as log:
        for _ in range(2):
            log.add(Event(Kind.CALL, "s", "tool", "a"))
    run_sql(repo.log, "UPDATE events SET time = time - 3 * 365 * 86400 WHERE id = 1")
    for options, has_bars in (((), True), (("--tool", "nothing"), False)):
        repo.audit("--html", *options)
        browser.open(repo.log.with_name("audit.html"))
        assert (12 <= len(browser.texts(".bar")) <= 61) is has_bars
