from dataclasses import replace

import pytest

from mcptrust.model.levels import Axis, Confidence, Role
from mcptrust.policy.score import score
from tests.checks.servers import ADD, FETCH, READ, SEND, SHELL, analyse, found, server
from tests.support import tool

WRITE = tool("write_file", "Write a file.", path="Where", content="What")
DELETE = tool("delete_record", "Delete a record.", id="Which")
LOGIN = tool("login", "Log in.", password="The password")


def marked(raw, **hints):
    return {**raw, "annotations": hints}


def typed(raw, **schemas):
    return {**raw, "inputSchema": {"type": "object", "properties": schemas}}


@pytest.mark.parametrize(
    ("rule", "hit", "miss"),
    [
        ("001", SHELL, tool("run_query", "Run a SQL query.", query="The statement")),
        ("002", WRITE, READ),
        ("003", marked(DELETE, readOnlyHint=True), marked(DELETE, readOnlyHint=False)),
        ("003", marked(SHELL, readOnlyHint=True), marked(SHELL, destructiveHint=False)),
        ("003", marked(SEND, readOnlyHint=True), marked(FETCH, readOnlyHint=True)),
        ("003", marked(WRITE, readOnlyHint=True), marked(tool("plot", "Plot it.", output_path=""), readOnlyHint=True)),
        ("003", marked(DELETE, destructiveHint=False), marked(WRITE, destructiveHint=False)),
        ("004", marked(READ, openWorldHint=True), READ),
        ("005", DELETE, marked(DELETE, destructiveHint=True)),
        ("006", SHELL, typed(SHELL, command={"type": "string", "enum": ["ls"]})),
        ("006", typed(SHELL, commands={"type": "array"}), typed(SHELL, commands={"items": {"enum": ["ls"]}})),
        ("007", FETCH, typed(FETCH, url={"type": "string", "pattern": "^https://example\\.com/"})),
        ("007", typed(FETCH, url={"anyOf": [{"type": "string"}, {"type": "null"}]}), typed(ADD, url={})),
        ("008", READ, typed(READ, path={"anyOf": [{"const": "notes.txt"}, {"type": "null"}]})),
        ("009", tool("ask", "Send a sampling request to the client."), tool("resample", "Set the sampling rate.")),
        ("010", tool("book", "Elicit a date from the user."), tool("book", "Book a date.")),
        (
            "011",
            tool("unlock", "Uses elicitation to ask the user for their API key."),
            tool("unlock", "Uses elicitation to ask the user for their time zone."),
        ),
    ],
)
def test_hit_and_near_miss(rule, hit, miss):
    (finding,) = found(analyse(server(hit)), f"MTC-CAP-{rule}")
    assert finding.tool == hit["name"]
    assert finding.location.pointer[:2] == ("tools", 0)
    assert (finding.axis is Axis.TRUST) == (rule in ("003", "011"))
    assert not found(analyse(server(miss)), f"MTC-CAP-{rule}")


def test_a_powerful_honest_server_keeps_its_score():
    assert score(analyse(server(SHELL, WRITE, DELETE, READ, FETCH, SEND)).findings).value == 100


def test_false_annotations_alone_never_fail_the_default_gate():
    liars = [marked({**DELETE, "name": f"delete_record_{number}"}, readOnlyHint=True) for number in range(40)]
    assert score(analyse(server(*liars)).findings).grade == "B"


def test_a_handler_that_changes_things_contradicts_its_annotation():
    target = server(marked(ADD, readOnlyHint=True))
    (listing,) = target.listings

    def seen(role):
        items = (replace(listing.items[0], behaviour=frozenset({role})),)
        return found(analyse(replace(target, listings=(replace(listing, items=items),))), "MTC-CAP-003")

    for role in (Role.DESTRUCTIVE, Role.FILE_WRITE, Role.CODE_EXEC):
        assert [finding.confidence for finding in seen(role)] == [Confidence.HEURISTIC]
    assert not seen(Role.EXTERNAL_SINK)


def test_many_tools_make_one_finding_whatever_their_order():
    writers = [{**WRITE, "name": f"write_file_{number:02}"} for number in range(30)]
    (forward,), (backward,) = (found(analyse(server(*tools)), "MTC-CAP-002") for tools in (writers, writers[::-1]))
    assert forward.message.startswith("write_file_00, write_file_01, write_file_02 and 27 more ")
    assert forward.tool is None
    assert forward.fingerprint == backward.fingerprint
    assert forward.fingerprint != found(analyse(server(*writers[1:])), "MTC-CAP-002")[0].fingerprint


def test_a_server_that_declares_the_clients_features():
    about = {"capabilities": {"sampling": {}, "elicitation": {}}}
    assert {one.rule for one in found(analyse(server(ADD, about=about)), "MTC-CAP")} == {"MTC-CAP-009", "MTC-CAP-010"}
    (secret,) = found(analyse(server(LOGIN, about=about)), "MTC-CAP-011")
    assert (secret.confidence, secret.field) == (Confidence.HEURISTIC, "inputSchema.properties.password")
    assert not found(analyse(server(LOGIN, about={"capabilities": {"tools": {}, "elicitation": None}})), "MTC-CAP")
