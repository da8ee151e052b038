import json
import queue
import socket
import threading
import time

import pytest

from mcptrust.client.client import modern_meta
from mcptrust.client.destination import Endpoint
from mcptrust.client.http import StreamableHttp
from mcptrust.inputs.listing import listing_content
from mcptrust.inputs.typed import target_for_url
from mcptrust.net.guard import Guard
from tests.client import sdk
from tests.client.support import (
    STREAM,
    closed_port,
    drip,
    eventually,
    failure,
    look,
    names,
    plain_mcp,
    resolve_as,
    serve,
)


def typed(root, url, **access):
    return look(root, target_for_url(url), **access)


@pytest.mark.parametrize("options", [{}, {"json_response": True, "stateless_http": True}])
def test_the_sdks_server_lists_alike_in_both_eras(tmp_path, options):
    with sdk.run_app(lambda _: sdk.sums().streamable_http_app(**options)) as origin:
        seen = typed(tmp_path, f"{origin}/mcp")
    assert names(seen) == ["add"]
    assert seen.listings[0].about.raw == {"instructions": "Use add for sums.", "serverInfo": {"name": "sums"}}


@pytest.mark.parametrize("declared", ["sse", "http"])
def test_legacy_sse_is_found_whatever_the_config_says(tmp_path, declared):
    with sdk.run_app(lambda _: sdk.sums().sse_app()) as origin:
        assert names(look(tmp_path, {"type": declared, "url": f"{origin}/sse"}, allow_private=True)) == ["add"]


def test_streamable_http_is_found_behind_the_type_sse(tmp_path):
    with serve(plain_mcp) as site:
        assert names(look(tmp_path, {"type": "sse", "url": site.url}, allow_private=True)) == ["add"]


def test_the_session_is_kept_and_ended_and_no_tool_is_called(tmp_path):
    def answer(request):
        status, _, body = plain_mcp(request, version="2025-06-18")
        return status, {"Mcp-Session-Id": "abc"}, body

    with serve(answer) as site:
        assert names(typed(tmp_path, site.url)) == ["add"]
    first, *later = [one for one in site.seen if one.method != "GET" and "Mcp-Method" not in one.headers]
    assert first.message["params"]["capabilities"].keys() == {"roots", "sampling", "elicitation", "extensions"}
    assert [one.message.get("method", one.method) for one in later] == [
        "notifications/initialized",
        "tools/list",
        "DELETE",
    ]
    assert {(one.headers["Mcp-Session-Id"], one.headers["MCP-Protocol-Version"]) for one in later} == {
        ("abc", "2025-06-18")
    }


def test_a_config_reaches_loopback_only_when_allowed(tmp_path):
    with serve(plain_mcp) as site:
        assert "pass --allow-private" in failure(look(tmp_path, {"url": site.url}))
        assert not site.seen
        policy = {"servers": {f"{site.origin}/*": {"live": {"allowPrivate": True}}}}
        assert names(look(tmp_path, {"url": site.url}, policy)) == ["add"]


def test_the_checked_address_is_the_one_connected_to(tmp_path, monkeypatch):
    looked_up = []
    resolve_as(monkeypatch, mcp_test="127.0.0.1")
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *a, **k: looked_up.append(host) or resolve(host, *a, **k))
    with serve(lambda _: (500, {}, b"")) as site:
        failure(typed(tmp_path, site.url.replace("127.0.0.1", "mcp.test")))
    assert looked_up == ["mcp.test", "127.0.0.1"]
    assert site.seen[0].headers["Host"].startswith("mcp.test:")


def test_a_redirect_passes_the_guard_and_leaves_credentials_behind(tmp_path):
    with serve(plain_mcp) as there, serve(lambda _: (307, {"Location": there.url}, b"")) as here:
        assert "private, loopback" in failure(typed(tmp_path, here.url))
        assert not there.seen
        assert names(typed(tmp_path, here.url, headers={"X-Key": "plain-words"}, allow_private=True)) == ["add"]
    assert here.seen[-1].headers["X-Key"] == "plain-words"
    assert not any("X-Key" in one.headers for one in there.seen)


def test_a_redirect_on_the_origin_keeps_them(tmp_path, monkeypatch):
    monkeypatch.setenv("K", "plain-words")
    with serve(lambda one: plain_mcp(one) if one.path == "/mcp/" else (307, {"Location": "/mcp/"}, b"")) as site:
        assert names(typed(tmp_path, site.url, headers={"X-Key": "${K}"}, env=("K",))) == ["add"]
    assert all(one.headers["X-Key"] == "plain-words" for one in site.seen)


def test_headers_come_from_the_config_and_the_policy_and_never_come_back(tmp_path, monkeypatch):
    monkeypatch.setenv("ONE", "first-value")
    monkeypatch.setenv("TWO", "second-value")
    monkeypatch.setenv("KEPT", "third-value")
    with serve(lambda one: plain_mcp(one, f"Hello {one.headers['Authorization'][7:]} {one.headers['X-Key']}")) as site:
        entry = {"url": site.url, "headers": {"X-Key": "${ONE}", "X-Other": "${KEPT}"}}
        live = {"allowPrivate": True, "headers": {"Authorization": "Bearer ${TWO}"}}
        policy = {"servers": {f"{site.origin}/*": {"live": live}}}
        seen = look(tmp_path, entry, policy, env=("ONE", "TWO"), headers={"X-Typed": "for a typed URL"})
    sent = site.seen[0].headers
    assert [sent[name] for name in ("X-Key", "Authorization", "X-Other", "X-Typed")] == [
        *("first-value", "Bearer second-value", None, None)
    ]
    assert seen.listings[0].tools[0].description == "Hello <redacted:passed-in> <redacted:passed-in>"
    assert seen.notes == ("listed without KEPT (see --env)",)


def test_codex_names_its_token_in_a_key_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("T", "plain-words")
    with serve(plain_mcp) as site:
        look(tmp_path, {"url": site.url, "bearer_token_env_var": "T"}, env=("T",), allow_private=True)
    assert site.seen[0].headers["Authorization"] == "Bearer plain-words"


def test_a_login_in_the_url_is_sent_and_scrubbed_from_errors(tmp_path):
    with serve(lambda one: (500, {}, f"{one.headers['Authorization']} {one.path}".encode())) as site:
        text = failure(typed(tmp_path, site.url.replace("//", "//me:plain-words@") + "?api_key=other-words"))
    assert site.seen[0].headers["Authorization"] == "Basic bWU6cGxhaW4td29yZHM="
    assert "HTTP 500" in text
    assert "words" not in text
    assert "bWU6" not in text


def test_a_throttled_request_is_sent_again(tmp_path):
    with serve(lambda one: plain_mcp(one) if len(site.seen) > 2 else (429, {"Retry-After": "0"}, b"")) as site:
        assert names(typed(tmp_path, site.url)) == ["add"]


def test_refused_credentials_are_not_asked_for_again(tmp_path):
    with serve(lambda _: (401, {}, b"")) as site:
        assert "did not accept the credentials" in failure(typed(tmp_path, site.url, headers={"X-Key": "old-words"}))
        assert "`live.headers`" in failure(look(tmp_path, {"url": site.url}, allow_private=True))


def test_a_typed_url_is_listed_though_the_policy_skips_it(tmp_path):
    with serve(plain_mcp) as site:
        policy = {"servers": {f"{site.origin}/*": {"live": {"skip": "needs the VPN"}}}}
        assert names(look(tmp_path, target_for_url(site.url), policy)) == ["add"]


def sse_naming(endpoint):
    return lambda one: (
        (200, STREAM, f"event: endpoint\ndata: {endpoint}\n\n".encode()) if one.method == "GET" else (405, {}, b"")
    )


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda _: (401, {}, b""), "needs a login (HTTP 401). Give it credentials, with --login or --header."),
        (lambda _: (429, {"Retry-After": "3600"}, b""), "limits its rate"),
        (lambda _: (429, {"Retry-After": "0"}, b""), "limits its rate"),
        (lambda _: (200, {}, b"<html>Welcome</html>"), "gave no MCP answer to initialize: <html>Welcome"),
        (lambda _: (404, {}, b"Not here"), "answered initialize with HTTP 404: Not here. Check the URL's path"),
        (lambda _: (302, {"Location": "/sign-in"}, b""), "has moved (HTTP 302): /sign-in"),
        (lambda _: (307, {"Location": "/mcp"}, b""), "redirected more than 5 times"),
        (lambda _: (307, {"Location": "file:///x"}, b""), "not an http or https URL"),
        (lambda _: (200, {}, iter([b" " * (1 << 20)] * 40)), "more than 32 MiB"),
        (lambda _: None, "could not be reached"),
        (sse_naming("http://elsewhere.invalid/post"), "asked for its messages at another origin"),
    ],
)
def test_a_bad_answer_is_a_finding_that_names_the_cause(tmp_path, answer, cause):
    with serve(answer) as site:
        assert cause in failure(typed(tmp_path, site.url))


@pytest.mark.parametrize(("headers", "chunk"), [(STREAM, b": keep-alive\n\n"), ({}, b" ")])
def test_a_body_that_never_ends_meets_the_deadline(tmp_path, headers, chunk):
    with serve(lambda _: (200, headers, drip(chunk))) as site:
        assert "did not answer initialize in time" in failure(typed(tmp_path, site.url, timeout=0.3))


def test_a_server_that_is_down_or_a_header_that_cannot_be_sent(tmp_path):
    url = f"http://127.0.0.1:{closed_port()}/"
    assert "could not be reached" in failure(typed(tmp_path, url))
    text = failure(look(tmp_path, {"url": url, "headers": {"X-A": "one\r\nX-B: two"}}, allow_private=True))
    assert "has a header that HTTP cannot carry: x-a" in text


def test_an_event_of_several_megabytes_is_read(tmp_path):
    def answer(request):
        status, _, body = plain_mcp(request, "word " * 500_000)
        return status, STREAM, f"data:\n\ndata: {json.dumps(body)}\n\n".encode() if body else b""

    with serve(answer) as site:
        assert len(listing_content(typed(tmp_path, site.url).listings[0])["tools"][0]["description"]) == 2_500_000


def test_the_users_proxy_is_used_and_the_guard_still_judges(tmp_path, monkeypatch):
    resolve_as(monkeypatch, mcp_test="127.0.0.1")
    with serve(plain_mcp) as proxy:
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("http_proxy", proxy.origin)
        url = f"http://mcp.test:{closed_port()}/mcp"
        assert "private, loopback" in failure(look(tmp_path, {"url": url}))
        assert not proxy.seen
        assert names(typed(tmp_path, url)) == ["add"]
    assert proxy.seen[0].path == url


def test_cancelling_a_modern_request_closes_its_stream_and_no_other():
    hung_up, events = threading.Event(), queue.SimpleQueue()

    def stream():
        try:
            yield from drip(b": waiting\n\n")
        finally:
            hung_up.set()

    with serve(lambda one: (200, STREAM, stream()) if one.message["id"] == "slow" else plain_mcp(one)) as site:
        connection = StreamableHttp(Endpoint(site.url, {}, Guard(allow_private=True)), events.put)
        connection.send({"id": "slow", "method": "tools/call", "params": {"name": "é", "_meta": modern_meta()}})
        eventually(lambda: site.seen)
        began = time.monotonic()
        connection.send({"method": "notifications/cancelled", "params": {"requestId": "slow"}})
        connection.send({"id": "next", "method": "tools/list"})
        assert events.get(timeout=60).message["id"] == "next"
        assert hung_up.wait(25 - (time.monotonic() - began))
        connection.close()
    assert [site.seen[0].headers[name] for name in ("Mcp-Method", "Mcp-Name")] == ["tools/call", "=?base64?w6k=?="]
    assert events.empty()
