"""Revision 2025-11-25, "Sending Messages to the Server", item 6: a server may close a stream, and the client polls."""

import itertools
import json
import queue

import pytest

from mcptrust.client.client import Client
from mcptrust.client.destination import Endpoint
from mcptrust.client.http import StreamableHttp
from mcptrust.client.sse import EventStream
from mcptrust.inputs.typed import target_for_url
from mcptrust.net.guard import ANY_ADDRESS
from tests.client.support import STREAM, eventually, failure, look, names, plain_mcp, polling, serve


@pytest.mark.parametrize("polls", [1, 3])
def test_a_listing_is_collected_from_streams_that_close_before_their_answers(tmp_path, polls):
    with serve(polling(plain_mcp, polls)) as site:
        assert names(look(tmp_path, target_for_url(site.url))) == ["add"]
    resumed = [one for one in site.seen if one.headers["Last-Event-ID"]]
    assert len(resumed) == 2 * polls
    assert {(one.method, one.headers["Mcp-Session-Id"]) for one in resumed} == {("GET", "polled")}
    assert [one.message.get("method") for one in site.seen].count("tools/list") == 1


def test_the_client_waits_as_long_as_the_server_asks(tmp_path):
    with serve(polling(plain_mcp, retry=300)) as site:
        names(look(tmp_path, target_for_url(site.url)))
    assert site.seen[1].at - site.seen[0].at >= 0.3


@pytest.mark.parametrize(
    ("resumed", "cause"),
    [((405, {}, b""), "refused to resume it (HTTP 405); the request may have been"), (None, "could not be reached")],
)
def test_a_stream_that_cannot_be_resumed_fails_with_the_cause(tmp_path, resumed, cause):
    primed = (200, STREAM, b"id: 1\nretry: 0\ndata:\n\n")
    with serve(lambda one: primed if one.method == "POST" else resumed) as site:
        assert cause in failure(look(tmp_path, target_for_url(site.url)))
    assert len(site.seen) <= 4


def test_polling_ends_when_the_request_is_cancelled():
    with serve(lambda one: (200, STREAM, b"id: 1\nretry: 0\ndata:\n\n")) as site:
        client = Client(lambda deliver: StreamableHttp(Endpoint(site.url, {}, ANY_ADDRESS), deliver))
        request = client.begin("tools/call", {"name": "slow"})
        eventually(lambda: len(site.seen) > 2)
        request.cancel()
        eventually(lambda: "notifications/cancelled" in [one.message.get("method") for one in site.seen])
        eventually(lambda: not client.connection._busy)
        client.close()


def test_the_stream_of_notifications_goes_on_where_it_stopped():
    numbers, events = itertools.count(1), queue.SimpleQueue()

    def answer(request):
        if request.method != "GET":
            return 202, {}, b""
        note = json.dumps({"method": "notifications/message"})
        return 200, STREAM, f"id: {next(numbers)}\nretry: 0\ndata: {note}\n\n".encode()

    with serve(answer) as site:
        connection = StreamableHttp(Endpoint(site.url, {}, ANY_ADDRESS), events.put)
        connection.send({"method": "notifications/initialized"})
        eventually(lambda: events.qsize() >= 3)
        connection.close()
    assert [one.headers["Last-Event-ID"] for one in site.seen[1:4]] == [None, "1", "2"]


def test_an_event_that_was_cut_off_does_not_move_the_position():
    stream = EventStream()
    assert list(stream.read(iter([b"id: a\ndata: 1\n\nid: b\ndata: 2"]))) == [("message", b"1")]
    assert stream.resume_headers == {"Last-Event-ID": "a"}
