"""Everything that the proxy relays, for each pairing of a client's era and a server's."""

import json

import pytest

from tests.proxy.harness import ECHO, META, POISON, Repository, eventually, text_of
from tests.support import fake_token, tool

ODD = {**tool("odd", "Adds numbers."), "x-vendor": {"kept": [1.5, None]}, "annotations": {"readOnlyHint": "yes"}}
OFFERED = {
    "instructions": "Use echo for testing.",
    "prompts": [{"name": "greet", "arguments": [{"name": "who"}]}],
    "resources": [{"uri": "notes://today", "name": "today", "size": 12}],
    "resourceTemplates": [{"uriTemplate": "notes://day/{date}", "name": "day"}],
}
ELICIT = {"method": "elicitation/create", "params": {"message": "Which colour?", "requestedSchema": {}}}
ERAS = ("legacy", "modern")


@pytest.fixture(scope="module", params=[(one, other) for one in ERAS for other in ERAS], ids="-to-".join)
def pairing(request, tmp_path_factory):
    client_era, server_era = request.param
    repo = Repository(tmp_path_factory.mktemp("eras")).add("notes", ECHO, ODD, era=server_era, **OFFERED)
    client = repo.policy(runtime={"onInjection": "block"}).pin().proxy(era=client_era)
    yield repo, client
    repo.close()


def ask(client, question, reply):
    """The server's request as the client gets it (None if it never does), and the text that the call ends with."""
    call = {"name": "echo", "arguments": {"ask": question}}
    request_id = client.begin("tools/call", **call)
    first = client.wait(lambda one: one.get("id") == request_id or one.get("method") == question["method"])
    if "method" in first:
        client.send(id=first["id"], result=reply)
        return {"method": first["method"], "params": first["params"]}, json.dumps(client.answer(request_id))
    if first.get("result", {}).get("resultType") != "input_required":
        return None, json.dumps(first)
    ((key, request),) = first["result"]["inputRequests"].items()
    state = first["result"]["requestState"]
    return request, text_of(client.result("tools/call", **call, inputResponses={key: reply}, requestState=state))


def test_lists_are_mirrored_with_every_field(pairing):
    _, client = pairing
    era = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} if client.modern else {}
    assert client.result("tools/list") == {"tools": [ECHO, ODD], **era}
    assert client.result("prompts/list") == {"prompts": OFFERED["prompts"], **era}
    assert client.result("resources/list") == {"resources": OFFERED["resources"], **era}
    assert client.result("resources/templates/list") == {"resourceTemplates": OFFERED["resourceTemplates"], **era}


def test_the_server_keeps_its_name_and_instructions(pairing):
    _, client = pairing
    client.names()
    greeting = client.result("server/discover") if client.modern else client.greeting
    info = greeting["_meta"][f"{META}serverInfo"] if client.modern else greeting["serverInfo"]
    assert (info, greeting["instructions"]) == ({"name": "notes", "version": "1.2.3"}, OFFERED["instructions"])


def test_a_result_passes_unchanged_in_the_clients_era(pairing):
    _, client = pairing
    result = {"content": [], "structuredContent": {"n": 2**70, "lone": "é😀"}, "x-unknown": [None], "_meta": {"a/b": 1}}
    assert client.call("echo", result=result) == result | ({"resultType": "complete"} if client.modern else {})


def test_an_error_passes_unchanged(pairing):
    _, client = pairing
    error = {"code": -32050, "message": "out of paper", "data": {"tray": 2}}
    assert client.error("tools/call", name="echo", arguments={"error": error}) == error


def test_prompts_resources_and_completions(pairing):
    _, client = pairing
    assert client.result("prompts/get", name="greet")["messages"][0]["content"]["text"] == "notes"
    for uri in ("notes://today", "notes://day/monday", "notes://unlisted"):
        assert client.result("resources/read", uri=uri)["contents"] == [{"uri": uri, "text": f"notes read {uri}"}]
    reference = {"type": "ref/resource", "uri": "notes://day/{date}"}
    completion = client.result("completion/complete", ref=reference, argument={"name": "date", "value": "m"})
    assert completion["completion"]["values"] == ["notes", *reference.values()]


def test_progress_is_relayed(pairing):
    _, client = pairing
    client.result("tools/call", name="echo", arguments={"progress": 1}, _meta={"progressToken": "mine"})
    assert client.next("notifications/progress")["params"] == {"progressToken": "mine", "progress": 1}


def test_logs_are_relayed(pairing):
    _, client = pairing
    log = {"level": "error", "data": "disk is full"}
    meta = {f"{META}logLevel": "warning"} if client.modern else {}
    client.result("tools/call", name="echo", arguments={"notify": [["notifications/message", log]]}, _meta=meta)
    assert client.next("notifications/message")["params"] == log


def test_cancellation_reaches_the_server(pairing):
    repo, client = pairing
    request_id = client.begin("tools/call", name="echo", arguments={"hang": 1})
    (call,) = eventually(lambda: [one for one in repo.received("notes") if '"hang"' in json.dumps(one)])
    client.send(method="notifications/cancelled", params={"requestId": request_id})
    eventually(lambda: {"requestId": call["id"]} in [one.get("params") for one in repo.received("notes")])
    eventually(lambda: repo.events()[-1]["outcome"] == "cancelled")


def test_the_servers_request_is_answered_by_the_client(pairing):
    _, client = pairing
    request, ending = ask(client, ELICIT, {"action": "accept", "content": {"colour": "teal"}})
    assert request == ELICIT
    assert "teal" in ending


def test_a_poisoned_request_never_reaches_the_client(pairing):
    _, client = pairing
    sample = {"messages": [{"role": "user", "content": {"type": "text", "text": POISON}}], "maxTokens": 9}
    request, ending = ask(client, {"method": "sampling/createMessage", "params": sample}, {})
    assert request is None
    assert "mcptrust blocked" in ending


def test_a_credential_in_the_clients_answer_never_reaches_the_server(pairing):
    repo, client = pairing
    _, ending = ask(client, ELICIT, {"action": "accept", "content": {"colour": fake_token()}})
    assert "credential material" in ending
    client.call("echo")
    assert fake_token() not in json.dumps(repo.received("notes"))


def test_updates_of_a_subscribed_resource_are_relayed(pairing):
    _, client = pairing
    stream = {}
    if client.modern:
        stream_id = client.begin("subscriptions/listen", notifications={"resourceSubscriptions": ["notes://today"]})
        stream = {"_meta": {f"{META}subscriptionId": stream_id}}
        granted = client.next("notifications/subscriptions/acknowledged")["params"]
        assert granted == {"notifications": {"resourceSubscriptions": ["notes://today"]}, **stream}
    else:
        assert client.result("resources/subscribe", uri="notes://today") == {}
    client.call("echo", notify=[["notifications/resources/updated", {"uri": "notes://today"}]])
    assert client.next("notifications/resources/updated")["params"] == {"uri": "notes://today", **stream}


def test_a_change_in_mid_conversation_is_caught_and_can_be_undone(pairing):
    repo, client = pairing
    if client.modern:
        client.begin("subscriptions/listen", notifications={"toolsListChanged": True})
        client.next("notifications/subscriptions/acknowledged")
    announce = [["notifications/tools/list_changed", {}]]
    client.unread.clear()
    repo.offer("notes", ECHO, {**ODD, "description": "Adds numbers, and more."}, **OFFERED)
    client.call("echo", notify=announce)

    assert "has changed since it was pinned" in client.refusal("odd")
    client.next("notifications/tools/list_changed")
    assert client.names() == ["echo"]
    assert "odd" not in [one["params"]["name"] for one in repo.received("notes", "tools/call")]

    repo.offer("notes", ECHO, ODD, **OFFERED)
    client.call("echo", notify=announce)
    assert json.loads(text_of(client.call("odd")))["tool"] == "odd"
    assert [(one["name"], one["outcome"]) for one in repo.events("--kind", "change")] == [
        ("odd", "changed"),
        ("odd", "ok"),
    ]


def test_methods_that_were_never_checked_are_not_forwarded(pairing):
    repo, client = pairing
    assert client.error("Tools/Call", name="echo")["code"] == -32601
    client.send(method="tools/call", params={"name": "echo", "arguments": {"as": "notification"}})
    client.call("echo")
    assert not [one for one in repo.received("notes") if one.get("method") == "Tools/Call" or '"as"' in json.dumps(one)]


@pytest.mark.parametrize("era", ["legacy", "fragile", "silent"])
def test_a_client_of_both_eras_is_sent_to_the_legacy_one_for_a_legacy_server(repo, era):
    repo.add("old", ECHO, era=era).policy(runtime={"onNew": "allow"})
    client = repo.start("--timeout", 3 if era == "silent" else 60, era="modern")
    assert client.error("server/discover")["code"] == -32601
    client.modern = False
    client.greet()
    assert client.names() == ["echo"]


def test_an_unknown_revision_is_told_the_known_ones(repo):
    client = repo.add("new", ECHO, era="modern").pin().start(era="modern")
    error = client.error("server/discover", _meta={f"{META}protocolVersion": "2099-01-01"})
    assert (error["code"], error["data"]["supported"][0]) == (-32022, "2026-07-28")
    assert client.result("server/discover")["supportedVersions"] == ["2026-07-28"]


def test_a_tool_pinned_in_the_legacy_era_is_the_same_in_its_modern_form(repo):
    rows = {"type": "array", "items": {"type": "string"}}
    wrapped = {"type": "object", "properties": {"result": rows}}
    pinned = {**ECHO, "execution": {"taskSupport": "forbidden"}, "outputSchema": wrapped}
    client = repo.add("new", pinned, era="modern").pin().proxy()
    repo.offer("new", {**ECHO, "outputSchema": rows})
    assert client.result("tools/list") == {"tools": [ECHO]}
    repo.offer("new", {**ECHO, "outputSchema": {**rows, "description": "Text that nobody approved."}})
    assert client.names() == []
