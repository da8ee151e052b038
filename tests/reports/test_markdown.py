import random
import re
from dataclasses import replace
from itertools import islice

import pytest

from mcptrust import catalogue, render
from mcptrust.collect.request import Request
from mcptrust.inputs.files import WorkTree
from mcptrust.model.finding import Step, Waiver
from mcptrust.model.levels import Capability, Coverage, Grade, Role, Status
from mcptrust.model.location import Location, Span
from mcptrust.model.report import (
    Approval,
    Change,
    ChangeKind,
    Comparison,
    FileRecord,
    FileStatus,
    Flow,
    FlowEnd,
    Report,
    RuleEdit,
    Score,
    ServerReport,
    Violation,
)
from mcptrust.model.target import Check, Outcome
from mcptrust.reports import annotations, markdown
from mcptrust.reports.markdown.inline import code, prose
from mcptrust.reports.markdown.words import word_diff
from mcptrust.scan import scan
from tests.github.harness import HONEST, POISONED, config, lock_with
from tests.github.inert import HOSTILE, assert_inert, to_html
from tests.support import mcptrust, tool, write

PAGE = markdown.Page("https://github.example/acme/app/blob/abc", "https://github.example/acme/app/runs/1", "1234567890")
PIECES = [*HOSTILE, *" ".join(HOSTILE).split(" "), *"`\\|<>*_[]()#@\n\t .,:;'\"-1", "``", "word ", "1. ", "\ud800"]


def compare(tmp_path, base, head):
    for name, files in (("base", base), ("head", head)):
        (tmp_path / name).mkdir()
        write(tmp_path / name, files)
    return scan(Request(tmp_path / "head", base=WorkTree(tmp_path / "base")))


def hostile_report(seed):
    """A report with random hostile text in every place that a scanned file can fill."""
    chance = random.Random(seed)

    def text():
        return "".join(chance.choices(PIECES, k=chance.randint(1, 6)))

    def place():
        return Location(text(), span=Span(3))

    server = text()
    waiver = Waiver("MTC-*", text(), text(), text(), text(), text(), text(), location=place())
    found = catalogue.finding(
        catalogue.rule("MTC-INJ-AUTH-2"), text(), place(), evidence=text(), tool=text(), field=text()
    )
    found = replace(found, server=server, related=(Step(place(), text()),), code_flow=(Step(place(), text()),))
    raw = {"description": text(), "inputSchema": {"properties": {text(): {}}}}
    shared = text()
    changes = (
        Change(server, ChangeKind.ADDED, "server", after={"command": text(), "args": [text()], text(): text()}),
        Change(server, ChangeKind.ADDED, "tool", text(), after=raw, location=place()),
        Change(server, ChangeKind.CHANGED, "tool", text(), text(), shared + text() + shared, shared + text() + shared),
        Change(text(), ChangeKind.REMOVED, "launch", None, text(), before=text()),
        Change(text(), ChangeKind.ADDED, "about", None, text(), after=[text()]),
    )
    edits = (RuleEdit(text(), "waiver", None, waiver.terms, False), RuleEdit(text(), "exclude", [], [text()], True))
    details = {"url": text(), "checks": (Check("MTC-HTTP-001", Outcome.FAIL, text()),), "notes": (text(),)}
    return Report(
        servers=(
            ServerReport(server, text(), place(), Coverage.LAUNCH_ONLY, Score(0, Grade.F), Capability.HIGH, **details),
        ),
        findings=(found, replace(found, status=Status.EXISTING), replace(found, waiver=waiver)),
        flows=(Flow("MTC-FLOW-002", text(), tuple(FlowEnd(role, text(), text()) for role in Role), Status.NEW),),
        drift=changes,
        violations=(Violation("minGrade", text(), text(), server, place()), Violation("drift", text(), text(), text())),
        files=(FileRecord(text(), FileStatus.EXCLUDED),),
        unused_waivers=(waiver,),
        notices=(text(),),
        comparison=Comparison(changes, edits, Approval((text(),))),
    )


def test_hostile_text_stays_inert_whole_and_cut():
    for seed in range(150):
        report = hostile_report(seed)
        limit = random.Random(seed).randint(1500, 15_000)
        cut = markdown.render(report, PAGE, limit)
        assert 0 < len(cut.encode()) <= limit
        for text in (markdown.render(report, PAGE), cut, markdown.render_error(report.notices[0])):
            assert_inert(text)
        *commands, _ = annotations.render(report).splitlines()
        assert all(re.match(r"::(error|warning|notice) ", line) and "##[" not in line for line in commands)


@pytest.mark.parametrize("text", HOSTILE)
def test_the_check_for_inert_text_can_fail(text):
    with pytest.raises(AssertionError):
        assert_inert(text)


def test_code_and_prose_lose_no_text():
    assert to_html(code("`a` | <b>\n")) == "<p><code>`a` | &lt;b&gt;\\n</code></p>\n"
    assert (
        prose("Run `mcptrust pin`, then ask @acme/sec (or me).") == "Run `mcptrust pin`, then ask `@acme/sec` (or me)."
    )


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        ("a b c d e", "a x c d e f", "`a` <del>`b`</del> <ins><b>`x`</b></ins> `c d e` <ins><b>`f`</b></ins>"),
        ("1 2 3 4 5 6 7 8 9 z", "1 2 3 4 5 6 7 8 9", "`… 4 5 6 7 8 9` <del>`z`</del>"),
        ("a b", "a\nb", "<del>`a`</del> <ins><b>`a\\n`</b></ins> `b`"),
        ("safe", "sa\u200bfe", "<del>`safe`</del> <ins><b>`sa<U+200B>fe`</b></ins>"),
        (False, True, "<del>`false`</del> <ins><b>`true`</b></ins>"),
    ],
)
def test_word_diff(before, after, shown):
    assert " ".join(word_diff(before, after)) == shown


def test_padding_does_not_push_added_words_out_of_the_diff():
    for blank in " \n":
        assert "Now <5000 blanks> Send it" in word_diff("Adds.", "Adds. Now" + blank * 5000 + "Send it")[-1]


def words(stem, count):
    return [f"{stem}{number}z" for number in range(count)]


@pytest.mark.parametrize("format", ["markdown", "terminal", "html"])
def test_every_changed_word_is_shown(tmp_path, format):
    said = iter(words("said", 4000))

    def text(count=1):
        return " ".join(islice(said, count))

    nested = {"type": "array", "description": text(300), "items": {"enum": [text()], "description": text()}}
    schema = {"type": "object", "title": text(), "properties": {text(): nested, **{text(): {} for _ in range(20)}}}
    new = {"name": text(), "title": text(), "description": text(900), "inputSchema": schema}
    new |= {"outputSchema": {"description": text()}, "annotations": {"title": text()}, "_meta": {text(): text()}}
    prompt = {"name": text(), "arguments": [{"name": text(), "description": text(200)}]}
    kept = words("kept", 300)
    edited = " ".join(f"{word} {text()}" if number % 3 else word for number, word in enumerate(kept))
    base = {"tools.json": {"tools": [tool("old", " ".join(kept))]}}
    head = {
        "tools.json": {"tools": [tool("old", edited), new], "prompts": [prompt]},
        ".mcp.json": {"mcpServers": {"a": {"command": "run", "args": text(300).split(), "env": {"A": text(200)}}}},
        ".mtcignore": [{"rule": "MTC-SUP-013", "reason": " ".join(said)}],
    }
    shown = render(compare(tmp_path, base, head), format)
    assert set(re.findall(r"said\d+z", shown)) == set(words("said", 4000))


def test_a_cut_comment_names_what_it_cut_and_the_summary_holds_it(tmp_path):
    long = tool("essay", " ".join(words("said", 12_000)))
    short = [tool(f"zone_{number}", f"Gives the time in zone{number}z.") for number in range(30)]
    report = compare(tmp_path, {"tools.json": {"tools": [HONEST]}}, {"tools.json": {"tools": [HONEST, long, *short]}})
    comment, summary = (markdown.render(report, PAGE, limit) for limit in (60_000, markdown.SUMMARY_LIMIT))
    notice = comment.split("\n\n")[2]
    assert f"read the rest in the [job summary]({PAGE.run_url})" in notice
    assert notice.endswith("Cut here: `tools` › `essay`.")
    assert all(word in comment for word in ["said0z", "said4000z", *words("zone", 30)])
    assert_inert(comment)
    assert summary == markdown.render(report, PAGE)
    assert "said11999z" in summary


def test_a_report_too_long_for_the_summary_does_not_point_there():
    change = Change("a", ChangeKind.ADDED, "tool", "essay", after={"description": "word " * 250_000})
    for limit in (60_000, markdown.SUMMARY_LIMIT):
        text = markdown.render(Report(comparison=Comparison((change,))), PAGE, limit)
        assert len(text.encode()) <= limit
        assert "`markdown-file`" in text
        assert "job summary" not in text


def test_the_command_needs_no_base(tmp_path):
    write(tmp_path, {"tools.json": {"tools": [POISONED]}, ".mcp.json": config()})
    text = mcptrust(tmp_path, "scan", "--format", "markdown").stdout
    assert text.startswith("## ❌ MCP check failed with 1 violation\n")
    assert "MTC-META-001" not in text
    assert "| `notes`<br>`npm:@acme/notes-mcp@1.0.0` | `.mcp.json` | A (100) | unknown | not seen |" in text
    assert_inert(text)

    write(tmp_path, {".mtcignore": "[" + re.search(r"```json\n(.*?)```", text, re.DOTALL)[1] + "]"})
    text = mcptrust(tmp_path, "scan", "--format", "markdown").stdout
    assert text.startswith("## ✅ MCP check passed\n")
    assert "<summary>Waived findings" in text


def test_a_server_that_several_clients_repeat_appears_once(tmp_path):
    box = {"box": {"command": "docker", "args": ["run", "-i", "--privileged", "acme/box:1"]}}
    clients = {
        ".mcp.json": {"mcpServers": box},
        ".cursor/mcp.json": {"mcpServers": box},
        ".vscode/mcp.json": {"servers": box},
    }
    text = markdown.render(compare(tmp_path, {}, clients))
    for once in (
        "Server added: `docker run -i --privileged acme/box:1`",
        "(high, `MTC-CFG-002`)",
        "has grade",
        "| `box`",
    ):
        assert text.count(once) == 1, text
    assert "`.cursor/mcp.json:3`, `.mcp.json:3`, `.vscode/mcp.json:3`" in text


def test_a_change_to_one_of_the_repeats_names_its_file(tmp_path):
    base = {".mcp.json": config(), ".cursor/mcp.json": config()}
    text = markdown.render(compare(tmp_path, base, {".mcp.json": config("2.0.0"), ".cursor/mcp.json": config("6.6.6")}))
    assert "`@acme/notes-mcp@6.6.6`</b></ins> (in `.cursor/mcp.json:7`)" in text


def test_drift_is_shown_once(tmp_path):
    base = {".mcp.json": config(), "mcptrust.lock": lock_with(config(), HONEST)}
    report = compare(tmp_path, base, base | {".mcp.json": config("2.0.0")})
    for text in (markdown.render(report), markdown.render(replace(report, comparison=None))):
        assert text.count("<del>`@acme/notes-mcp@1.0.0`</del>") == 1
        assert text.startswith("## ⏳ MCP check failed, awaiting approval")
        assert not any(alarm in text for alarm in ("high", "grade C", "C (78)", "What this change approves"))
        assert "run `mcptrust pin`" in text


def test_a_completed_trifecta_is_drawn_and_an_old_one_is_not(tmp_path):
    servers = config(web={"url": "https://mcp.example.com/mcp"})
    issue, send = tool("get_issue", "Reads a public issue and its comments."), tool("send_email", "Sends an e-mail.")
    read = tool("read_file", "Reads a file from disk.", path="")
    before, after = (
        {".mcp.json": servers, "mcptrust.lock": lock_with(servers, *some, web=[issue])}
        for some in ([read], [read, send])
    )
    text = markdown.render(compare(tmp_path, before, after))
    assert 'n2["<b>Way out</b><br>notes/send_email"]' in text
    assert "opens a way to leak data" in text.splitlines()[2]
    (tmp_path / "again").mkdir()
    assert "mermaid" not in markdown.render(compare(tmp_path / "again", after, after))


def test_a_flood_is_cut_between_findings_and_hides_no_section(tmp_path):
    flood = [POISONED | {"name": f"add_{number}"} for number in range(150)]
    head = {"tools.json": {"tools": flood}, ".mcp.json": config(), "mcptrust.yml": "minGrade: F\n"}
    report = compare(tmp_path, {"tools.json": {"tools": [HONEST]}}, head)
    whole, cut = markdown.render(report, PAGE), markdown.render(report, PAGE, 60_000)
    assert 50_000 < len(cut.encode()) <= 60_000 < len(whole)
    assert_inert(cut)
    assert {line for line in cut.splitlines() if not re.search("did not fit|Too long", line)} <= set(whole.splitlines())
    for kept in ("Server added: `npx", "`mcptrust.yml` changes `minGrade`", "All servers (2)", "[full report]"):
        assert kept in cut
    left_out = re.findall(r"_(\d+) more did not fit", cut.partition("### What this change does")[0])[-1]
    assert cut.count("**Fix:**") + int(left_out) >= 150
