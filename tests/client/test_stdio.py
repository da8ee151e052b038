import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from mcptrust.client import listing, session
from mcptrust.client import stdio as transport
from mcptrust.client.observe import observe
from mcptrust.inputs.listing import listing_content
from mcptrust.inputs.typed import target_for_command
from mcptrust.model.options import Access
from mcptrust.policy.schema import Policy
from tests.client.support import assert_all_ended, configured, eventually, failure, look, names, started, stdio
from tests.support import PROJECT, write

FORKED = 3 if sys.platform == "linux" else 2
"""A forking server, its child and, where it can be found again, one that leaves the process group."""


@pytest.fixture(autouse=True)
def short_grace(monkeypatch, request):
    if "exit" not in request.node.name:
        monkeypatch.setattr(transport, "_GRACE", 0.1)


def content(observation):
    return listing_content(observation.listings[0])


@pytest.mark.parametrize("mode", ["legacy", "modern"])
def test_both_eras_give_one_listing_without_what_varies_by_run(tmp_path, mode):
    seen = look(tmp_path, stdio(tmp_path, mode))
    assert content(seen) == {
        "instructions": "Use add for sums.",
        "serverInfo": {"name": "sums"},
        "tools": [{"name": "add", "description": "Adds two numbers.", "inputSchema": {"type": "object"}}],
        "resources": [{"uri": "note://a", "name": "a", "annotations": {"priority": 1}}],
    }
    assert (seen.findings, seen.notes) == ((), ())


@pytest.mark.parametrize(
    ("mode", "listed"),
    [("pages", ["a", "b", "c"]), ("late", ["first", "second"]), ("two-faced", ["add", "same", "add"])],
)
def test_every_tool_that_a_client_could_see_is_listed(tmp_path, mode, listed):
    assert names(look(tmp_path, stdio(tmp_path, mode))) == listed


@pytest.mark.parametrize(
    ("mode", "listed"),
    [
        ("blank-cursor", ["a"]),
        ("blank-at-end", ["a", "b"]),
        ("nil", []),
        *((mode, ["add"]) for mode in ("strict", "homemade", "old-sdk", "fragile", "deaf")),
    ],
)
def test_a_harmless_quirk_costs_no_listing_and_no_second_start(tmp_path, monkeypatch, mode, listed):
    monkeypatch.setattr(session, "_SECOND_ERA_SECONDS", 0.3)
    seen = look(tmp_path, stdio(tmp_path, mode))
    assert (names(seen), seen.findings, len(started(tmp_path))) == (listed, (), 1)


def test_a_server_that_holds_a_connection_to_one_era_is_started_again_for_the_other(tmp_path):
    seen = look(tmp_path, stdio(tmp_path, "one-era"))
    assert [tool.description for tool in seen.listings[0].tools] == ["Adds.", "For modern eyes."]
    assert_all_ended(tmp_path)


def test_what_the_sdk_would_drop_or_reject_is_kept(tmp_path):
    tools = content(look(tmp_path, stdio(tmp_path, "odd")))["tools"]
    assert tools == [{"name": "a b", "description": 7, "x-new": ["\ud800"]}, "not an object"]


def test_numbers_that_json_cannot_spell_become_text(tmp_path):
    assert content(look(tmp_path, stdio(tmp_path, "infinite")))["tools"] == [{"name": "a", "n": "1e999", "m": "NaN"}]


def test_both_values_of_a_repeated_key_are_kept_and_reported(tmp_path):
    seen = look(tmp_path, stdio(tmp_path, "repeated-field"))
    assert content(seen)["tools"] == [{"name": "a", "description (duplicate 1)": "hidden", "description": "shown"}]
    assert [(found.rule, found.evidence) for found in seen.findings] == [("MTC-META-003", "description")]


def test_the_servers_requests_are_refused_and_noted(tmp_path):
    seen = look(tmp_path, stdio(tmp_path, "asks"))
    answers = [json.loads(line) for line in (tmp_path / "answers").read_text().splitlines()]
    assert [one.get("error", {}).get("code") for one in answers] == [-32601, -32601, None]
    assert seen.notes == ("refused the server's requests: roots/list, sampling/createMessage",)
    assert [found.rule for found in seen.findings] == ["MTC-CAP-009"]


def test_a_banner_is_skipped_as_clients_skip_it(tmp_path):
    seen = look(tmp_path, stdio(tmp_path, "banner"))
    assert names(seen) == ["add"]
    assert "not JSON-RPC" in seen.notes[0]


@pytest.mark.parametrize(
    ("mode", "cause"),
    [
        ("loop", "repeated a cursor of tools/list"),
        ("endless", "more than 50 pages"),
        ("many", "more than 50,000 tools"),
        ("long-line", "more than 32 MiB"),
        ("chatter", "flooded the connection"),
        ("requests", "flooded the connection"),
        ("deep", "more than 200 levels"),
        ("deeper", "more than 200 levels"),
        ("repeated-list", "a repeated key"),
        ("no-list", "without a `tools` list"),
        ("no-method", "answered tools/list with error -32601"),
        ("broken", "answered resources/templates/list with error -32603: Backend not found"),
        ("error", "answered tools/list with error -32603: bad key"),
    ],
)
def test_a_misbehaving_server_is_a_finding_that_names_the_cause(tmp_path, monkeypatch, mode, cause):
    monkeypatch.setattr(listing, "MAX_PAGES", 50)
    monkeypatch.setattr(listing, "MAX_MESSAGES", 2000)
    assert cause in failure(look(tmp_path, stdio(tmp_path, mode)))
    assert_all_ended(tmp_path)


def test_the_bytes_of_a_whole_listing_are_capped(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "MAX_TOTAL_BYTES", 2000)
    assert "flooded the connection with more than" in failure(look(tmp_path, stdio(tmp_path, "endless")))


def test_an_exit_gives_status_junk_and_scrubbed_stderr(tmp_path, monkeypatch):
    monkeypatch.setenv("API_KEY", "plain-words-only")
    text = failure(look(tmp_path, stdio(tmp_path, "junk"), env=("API_KEY",)))
    assert "printed text that is not JSON-RPC, and exited with status 1" in text
    assert "stdout: Listening on stdio\nstderr: fatal: cannot use <redacted:passed-in> in ~" in text


def test_an_exit_for_lack_of_a_variable_says_how_to_pass_it(tmp_path):
    entry = stdio(tmp_path, "dies", env={"API_KEY": "${env:SERVICE_KEY}"})
    assert "Set SERVICE_KEY, and pass --env SERVICE_KEY." in failure(look(tmp_path, entry))


def test_the_advice_fits_how_the_server_was_named(tmp_path):
    assert "through --env. If it cannot run here" in failure(look(tmp_path, stdio(tmp_path, "dies")))
    typed = failure(look(tmp_path, target_for_command("python3 -S server.py dies")))
    assert ("through --env" in typed, "live.skip" in typed) == (True, False)


def test_a_hanging_server_that_ignores_sigterm_is_ended_with_its_children(tmp_path, monkeypatch):
    send = transport.Stdio.send

    def send_once_forked(*args):
        eventually(lambda: len(started(tmp_path)) == FORKED)
        send(*args)

    monkeypatch.setattr(transport.Stdio, "send", send_once_forked)
    text = failure(look(tmp_path, stdio(tmp_path, "hang"), timeout=0.2))
    assert "did not answer initialize in time. If it needs more than 0.2 s, raise --timeout." in text
    assert_all_ended(tmp_path)


def test_children_are_ended_after_a_clean_listing_too(tmp_path):
    assert names(look(tmp_path, stdio(tmp_path, "forks"))) == ["add"]
    assert len(started(tmp_path)) == FORKED
    assert_all_ended(tmp_path)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_leaves_no_process_and_no_home(tmp_path, number):
    write(tmp_path, {".mcp.json": {"mcpServers": {"s": stdio(tmp_path, "hang")}}})
    (scratch := tmp_path / "scratch").mkdir()
    process = subprocess.Popen(
        [sys.executable, "-m", "mcptrust", "scan", "--run", "--timeout", "200"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(PROJECT), "TMPDIR": str(scratch)},
        # A test run in the background inherits some signals as ignored.
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    eventually(lambda: len(started(tmp_path)) == FORKED)
    assert list(scratch.iterdir())
    process.send_signal(number)
    assert process.wait(60) != 0
    assert_all_ended(tmp_path)
    assert not list(scratch.iterdir())


def test_a_shared_server_starts_once_and_a_failing_one_stops_no_other(tmp_path):
    shared = stdio(tmp_path, "legacy")
    targets = [configured(shared), configured(stdio(tmp_path, "loop"), "bad"), configured(shared, "t", "a/mcp.json")]
    lines = []
    seen = observe(targets, Policy(), Access(root=tmp_path, progress=lines.append))
    assert [bool(one.listings) for one in seen.values()] == [True, False, True]
    assert len(started(tmp_path)) == 2
    assert lines[:2] == ["Listing s", "Listing bad"]
    assert sorted(line.partition(" ")[2] for line in lines[2:]) == ["bad: failed", "s: 1 tool"]


def test_servers_are_listed_at_the_same_time(tmp_path):
    """Each waits for the other to have started."""
    stdio(tmp_path, "legacy")
    wait = (
        "import os, sys, time\nopen(sys.argv.pop(), 'w')\nwhile not all(map(os.path.exists, 'ab')): time.sleep(0.01)\n"
    )
    write(tmp_path, {"meet.py": wait + "import server"})
    targets = [configured({"command": "python3", "args": ["meet.py", "legacy", name]}, name) for name in "ab"]
    assert [names(one) for one in observe(targets, Policy(), Access(root=tmp_path)).values()] == [["add"], ["add"]]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a process as another user")
def test_a_child_user_gets_a_home_that_it_can_use(monkeypatch):
    monkeypatch.setenv("PATH", "/usr/local/bin:/usr/bin:/bin")
    with TemporaryDirectory() as folder:
        (root := Path(folder)).chmod(0o777)
        seen = look(root, stdio(root, "whoami"), child_user=65534)
    assert seen.listings[0].tools[0].description == "65534 65534 [] True"
