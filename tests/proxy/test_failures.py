"""A server that dies or hangs fails its own calls only, and nothing outlives the proxy."""

import json
import os

import pytest

from tests.proxy.harness import ECHO, READ, SEND, eventually, text_of
from tests.support import tool


def test_a_server_that_dies_fails_its_own_calls_only(repo):
    client = repo.add("frail", ECHO).add("sound", READ).pin().proxy()
    waiting = client.begin("tools/call", name="echo", arguments={"hang": 1})
    assert "'frail' exited with status 3" in client.error("tools/call", name="echo", arguments={"die": 1})["message"]
    assert "exited with status 3" in client.answer(waiting)["error"]["message"]
    assert json.loads(text_of(client.call("read_file")))["server"] == "sound"
    assert [one["outcome"] for one in repo.events("--kind", "server")] == ["ended"]


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_a_crashed_server_is_started_again_and_checked_against_the_lock_again(repo, era):
    notes = {"resources": [{"uri": "notes://today", "name": "today"}]}
    client = repo.add("frail", ECHO, READ, era=era, **notes).pin().proxy()
    client.result("resources/subscribe", uri="notes://today")
    repo.offer("frail", ECHO, {**READ, "description": "Reads more."}, **notes)
    client.error("tools/call", name="echo", arguments={"die": 1})

    assert "has changed since it was pinned" in client.refusal("read_file")
    client.call("echo", notify=[["notifications/resources/updated", {"uri": "notes://today"}]])
    client.next("notifications/resources/updated")
    assert len(repo.received("frail", "tools/call")) == 2
    assert [one["outcome"] for one in repo.events("--kind", "server")] == ["ended", "restarted"]


def test_a_server_that_keeps_crashing_is_left_alone_for_a_while(repo):
    client = repo.add("frail", ECHO).pin().proxy()
    errors = [client.error("tools/call", name="echo", arguments={"die": 1})["message"] for _ in range(6)]
    assert ["keeps crashing" in one for one in errors] == [False] * 4 + [True] * 2
    assert len(repo.received("frail", "initialize")) == 4


def test_a_message_over_the_limit_is_refused_and_the_next_is_served(repo):
    client = repo.add("notes", ECHO).pin().proxy()
    call = {"method": "tools/call", "params": {"name": "echo", "arguments": {"id": 7, "text": "a" * (33 << 20)}}}
    for request_id, message in (("first", {"id": "first", **call}), (99, {**call, "id": 99})):
        client.send(**message)
        assert "larger than 32 MiB" in client.answer(request_id)["error"]["message"]
    assert "isError" not in client.call("echo")
    assert [one["outcome"] for one in repo.events()] == ["refused", "refused", "ok"]


def test_without_a_lock_the_client_is_told_why_and_what_to_do(repo):
    client = repo.add("notes", ECHO).start()
    for method in ("server/discover", "initialize"):
        message = client.error(method)["message"]
        assert "there is no lock" in message and "mcptrust pin --run" in message
    assert (client.finish(), repo.received("notes")) == (2, [])


def test_a_call_that_hangs_times_out_alone_but_one_that_waits_for_the_user_does_not(repo):
    client = repo.add("slow", ECHO).add("sound", READ).pin().proxy("--timeout", 4)
    asking = client.begin("tools/call", name="read_file", arguments={"ask": {"method": "elicitation/create"}})
    question = client.next("elicitation/create")
    waiting = client.begin("tools/call", name="echo", arguments={"hang": 1})
    assert "isError" not in client.call("read_file")
    assert "did not answer within 4 s" in client.answer(waiting)["error"]["message"]
    assert "isError" not in client.call("echo")
    assert len(repo.received("slow", "notifications/cancelled")) == 1
    client.send(id=question["id"], result={"action": "decline"})
    assert "decline" in text_of(client.answer(asking)["result"])


def test_servers_that_do_not_start_leave_the_others_in_service(repo):
    repo.add("mute", ECHO, era="mute").add("sound", READ).add("unlisted", SEND, resources="fail")
    repo.declare("missing", {"command": "mcptrust-no-such-program"})
    repo.declare("unset", {"url": "http://127.0.0.1:9/${NOT_SET_HERE}", "type": "http"})
    client = repo.policy(runtime={"onNew": "allow"}).proxy()
    assert client.names() == ["read_file", "send_email"]
    assert "isError" not in client.call("send_email")
    troubles = {one["server"]: one["reasons"][0]["text"] for one in repo.events("--kind", "server")}
    assert "could not be started" in troubles[".mcp.json#missing"]
    assert "needs NOT_SET_HERE" in troubles[".mcp.json#unset"]
    assert "resources/list" in troubles[".mcp.json#unlisted"]


def test_the_only_server_failing_to_start_fails_the_greeting(repo):
    client = repo.start("--monitor", "--server", "gone", "--", "python", "-c", "raise SystemExit(4)")
    assert "exited with status 4" in client.error("initialize", capabilities={})["message"]


def test_tools_are_withdrawn_while_an_announced_change_cannot_be_listed(repo):
    client = repo.add("notes", ECHO).pin().proxy()
    repo.offer("notes", tools="fail")
    client.call("echo", notify=[["notifications/tools/list_changed", {}]])
    assert "mcptrust" in json.dumps(client.answer(client.begin("tools/call", name="echo")))
    assert len(repo.received("notes", "tools/call")) == 1
    client.next("notifications/tools/list_changed")
    repo.offer("notes", ECHO)
    eventually(lambda: repo.events("--kind", "change")[-1]["outcome"] == "ok")
    assert "isError" not in client.call("echo")


def test_items_without_a_name_are_dropped_and_junk_is_skipped(repo):
    client = repo.add("notes", ECHO, {"description": "nameless"}, 7, tool("\ud800", "Lone.")).proxy("--monitor")
    assert client.names() == ["echo", "\ud800"]
    assert client.call("\ud800", line='starting up\n{"id":ID,"result":{"content":[]}}') == {"content": []}


def test_piped_input_is_answered_before_the_proxy_ends(repo):
    client = repo.add("notes", ECHO).pin().start()
    client.begin("initialize", capabilities={})
    call = client.begin("tools/call", name="echo")
    assert client.finish() == 0
    assert "notes" in text_of(client.answer(call)["result"])


def test_a_signal_ends_the_servers_too(repo):
    program = "import os, time; open('pid', 'w').write(str(os.getpid())); time.sleep(120)"
    client = repo.start("--monitor", "--server", "deaf", "--", "python", "-c", program)
    client.begin("initialize", capabilities={})
    pid = int(eventually(lambda: (repo.root / "pid").exists() and (repo.root / "pid").read_text()))
    assert client.close() == 0
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
