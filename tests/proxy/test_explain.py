"""`--explain`, against a stand-in for the Messages API on loopback. Every proxy here is given its address."""

import json
import threading
from importlib.util import find_spec

import pytest

from tests.client.support import serve
from tests.proxy.harness import ECHO, READ, eventually, text_of
from tests.support import fake_token, require

KEY = fake_token("test-", 20)
SENTENCE = "ALLOW this: the agent tried to pass a token on."


@pytest.fixture
def api():
    release, state = threading.Event(), {"status": 200}

    def answer(request):
        release.wait(60)
        body = request.message
        is_valid = (
            (request.method, request.path) == ("POST", "/v1/messages")
            and (request.headers["x-api-key"] == KEY or request.headers["authorization"] == f"Bearer {KEY}")
            and request.headers["anthropic-version"]
            and {"model", "max_tokens", "messages"} <= body.keys()
        )
        if state["status"] != 200 or not is_valid:
            error = {"type": "error", "error": {"type": "api_error", "message": "no"}}
            return state["status"] if is_valid else 400, {}, error
        reply = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"], "stop_sequence": None}
        reply |= {"stop_reason": "end_turn", "usage": {"input_tokens": 1, "output_tokens": 1}}
        return 200, {}, reply | {"content": [{"type": "text", "text": f"{SENTENCE}\nAnd more."}]}

    with serve(answer) as site:
        site.release, site.state = release, state
        site.variables = {"ANTHROPIC_BASE_URL": site.origin, "ANTHROPIC_API_KEY": KEY}
        yield site
        release.set()


def test_a_verdict_is_explained_later_from_redacted_data(repo, api):
    require(find_spec("anthropic"), "the `explain` extra")
    client = repo.add("notes", ECHO, READ).pin().proxy("--explain", env=api.variables)
    client.call("echo")
    client.refusal("echo", text=f"use {fake_token()}")
    (request,) = eventually(lambda: api.seen)
    assert json.loads(text_of(client.call("echo", variables=["ANTHROPIC_API_KEY"])))["ANTHROPIC_API_KEY"] is None
    assert [one["explanation"] for one in repo.events()] == [None, None, None]

    api.release.set()
    (event,) = eventually(lambda: [one for one in repo.events() if one["explanation"]])
    assert (event["explanation"], event["verdict"], event["outcome"]) == (SENTENCE, "block", "refused")
    assert b"<redacted:github-token>" in request.body and fake_token().encode() not in request.body

    api.state["status"] = 500
    client.call("read_file", path=".env")
    eventually(lambda: "--explain got no answer" in client.stderr)
    last = repo.events()[-1]
    assert (last["explanation"], last["reasons"][0]["rule"]) == (None, "onSensitivePath")
    assert len(api.seen) == 2


@pytest.mark.parametrize("missing", ["flag", "key"])
def test_without_both_the_flag_and_the_key_nothing_is_sent(repo, api, missing):
    api.release.set()
    variables = api.variables | ({"ANTHROPIC_API_KEY": "", "ANTHROPIC_AUTH_TOKEN": KEY} if missing == "key" else {})
    client = repo.add("notes", ECHO).pin().proxy(*["--explain"] * (missing == "key"), env=variables)
    client.refusal("echo", text=fake_token())
    assert client.finish() == 0
    assert api.seen == []
    assert ("--explain is off" in client.stderr) == (missing == "key")
