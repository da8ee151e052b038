import base64
import json
from urllib.parse import quote

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from mcptrust import data
from mcptrust.client.messages import Junk, parse_messages, to_events
from mcptrust.client.scrub import Scrubber
from mcptrust.client.sse import EventStream
from mcptrust.net.errors import ServerError

EVENTS = '\ufeff: hello\nid: 1\ndata:\n\nevent: endpoint\ndata: /post\n\ndata: {"a":\ndata:1}\n\ndata: cut off'


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("size", [1, 2, 7, 1000])
def test_events_survive_any_line_end_and_chunking(line_end, size):
    sent = EVENTS.replace("\n", line_end).encode()
    chunks = (sent[start : start + size] for start in range(0, len(sent), size))
    assert list(EventStream().read(chunks)) == [("endpoint", b"/post"), ("message", b'{"a":\n1}')]


def test_an_event_is_bounded_over_all_its_lines():
    with pytest.raises(ServerError, match="32 MiB"):
        list(EventStream().read(iter([b"data: " + b"x" * (1 << 20) + b"\n"] * 33)))


@pytest.mark.parametrize("line", [b"hello", b"42", b"[]", b'{"level":"info"}', b"{ a: 1 }", b"\xff\xfe"])
def test_what_is_not_json_rpc_is_junk(line):
    assert [type(event) for event in to_events(line)] == [Junk]


def test_a_batch_gives_each_message_and_a_bom_or_return_is_ignored():
    assert [
        one.message["id"] for one in parse_messages(b'\xef\xbb\xbf[{"id":1,"result":{}},{"id":2,"error":{}}]\r')
    ] == [1, 2]


def test_a_stand_in_for_a_repeated_key_overwrites_nothing():
    [one] = parse_messages(b'{"result":{"a":1,"a (duplicate 1)":2,"a":3}}')
    assert one.message["result"] == {"a (duplicate 2)": 1, "a (duplicate 1)": 2, "a": 3}
    assert one.duplicates == (("result", "a (duplicate 2)"),)


@settings(max_examples=60, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_categories=("Z", "C")), min_size=6))
def test_a_credential_is_scrubbed_in_each_spelling(secret):
    assume(secret.lower() not in data.load("live.toml")["ordinary_values"])
    scrubber = Scrubber()
    scrubber.add_credential(secret)
    encoded = base64.b64encode(secret.encode()).decode().rstrip("=")
    for spelling in (secret, json.dumps(secret)[1:-1], quote(secret, safe=""), encoded):
        assert scrubber.value({spelling: [spelling]}) == {"<redacted:passed-in>": ["<redacted:passed-in>"]}


def test_parts_of_a_credential_are_scrubbed_and_text_is_cut_afterwards():
    scrubber = Scrubber()
    scrubber.add_credentials(
        {"Authorization": "Bearer open-sesame", "Cookie": "a=1; sid=crumbly", "X-Team": "blue-sky"}
    )
    scrubber.add_variable("DSN", "postgres://me:pass%20word@db/x")
    scrubber.add_variable("AUTH_MODE", "none")
    scrubber.add_variable("AUTHOR", "Anne")
    assert scrubber.text("none by Anne") == "none by Anne"
    scrubber.add_variable("PIN", "4711")
    assert scrubber.text("open-sesame crumbly pass word blue-sky") == "<redacted:passed-in> " * 3 + "blue-sky"
    assert scrubber.value([4711, 12]) == ["<redacted:passed-in>", 12]
    assert scrubber.quote("got open-sesame", 10) == "got <reda…"
    assert scrubber.ending("open-sesame!\n    at run (x.js:1)", 6) == "…-in>!"
