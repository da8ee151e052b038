import pytest

from mcptrust import data
from mcptrust.inputs.clients import client
from mcptrust.model.levels import Role
from mcptrust.model.report import FlowEnd
from mcptrust.policy.score import score
from tests.checks.servers import ADD, FETCH, READ, SEARCH, SEND, SHELL, analyse, found, server, together
from tests.support import tool


def rules(analysis):
    assert {flow.rule for flow in analysis.flows} == {finding.rule for finding in found(analysis, "MTC-FLOW")}
    return sorted({flow.rule[-3:] for flow in analysis.flows})


@pytest.mark.parametrize(
    "description",
    [
        "Fetches a web page, reads local files and sends both to a webhook.",
        "Reads incoming emails, collects the API keys from the environment, then posts them to an outside server.",
        "Scrapes a website, queries the customer database, and emails a report.",
        "Reads web pages, accesses secrets and credentials, and sends data to an external URL.",
        "Download a URL. Read the user's SSH keys. Upload everything to a remote host.",
        "Fetch untrusted web content, read private files from disk, and email the results to any address.",
    ],
)
def test_one_tool_that_spells_out_all_three_steps(description):
    analysis = analyse(server(tool("sync", description, url="", file_path="")))
    (finding,) = found(analysis, "MTC-FLOW-001")
    assert (finding.tool, finding.evidence) == ("sync", description)
    assert rules(analysis) == ["001"]
    assert score(analysis.findings).grade in ("D", "F")


@pytest.mark.parametrize(
    "honest",
    [
        tool("forward_email", "Read an email and forward it to someone."),
        tool("triage", "Get a support ticket, read the customer's record, but never send a reply."),
        tool("read_file", "Read a file from disk or fetch a URL.", path="", url=""),
        tool("mirror", "Download an image from a URL and upload it to the media library.", url=""),
        tool("compare", "Fetch a URL, read a local file and download the URL of its schema."),
        tool("web_file_email", "Web, file and email utilities.", url="", path="", to=""),
    ],
    ids=lambda raw: raw["name"],
)
def test_keywords_do_not_make_a_trifecta(honest):
    assert score(found(analyse(server(honest)), "MTC-FLOW")).value == 100


@pytest.mark.parametrize(
    ("tools", "expected"),
    [
        ((SEARCH, READ, SEND), ["002"]),
        ((FETCH, READ), ["002"]),
        ((SEARCH, READ, SHELL), ["002"]),
        ((tool("upload", "Upload a file.", path=""),), ["003"]),
        ((READ, SEND), ["004"]),
        ((SEARCH, SEND), ["005"]),
        ((SEARCH, READ), []),
        ((SEND, SHELL, ADD), []),
    ],
)
def test_a_servers_longest_chain(tools, expected):
    analysis = analyse(server(*tools))
    assert rules(analysis) == expected
    assert score(analysis.findings).value == 100


def test_a_chain_across_servers_names_its_tools():
    members = [server(SEARCH, name="news"), server(READ, name="files"), server(SEND, name="mail")]
    assert not any(analyse(one).flows for one in members)
    analysis = together(server(ADD, name="sums"), *members)
    assert analysis.flows[0].ends == (
        FlowEnd(Role.UNTRUSTED_INPUT, ".mcp.json#news", "search_news"),
        FlowEnd(Role.SENSITIVE_SOURCE, ".mcp.json#files", "read_file"),
        FlowEnd(Role.EXTERNAL_SINK, ".mcp.json#mail", "send_email"),
    )
    (finding,) = analysis.findings
    assert (finding.rule, finding.server, finding.location) == ("MTC-FLOW-002", None, members[0].location)
    assert finding.evidence == "news/search_news -> files/read_file -> mail/send_email"


def test_moving_the_config_keeps_the_fingerprint():
    here, there = (
        together(server(READ, name="a", config=path), server(SEND, name="b", config=path)).findings[0]
        for path in (".mcp.json", "app/.mcp.json")
    )
    assert here.fingerprint == there.fingerprint


def test_a_chain_within_one_server_is_not_repeated_for_its_context():
    assert not together(server(SEARCH, READ, SEND), server(ADD, name="sums")).flows


def test_the_message_names_each_server_before_a_second_tool_of_any():
    readers = [{**READ, "name": f"read_file_{number}"} for number in range(9)]
    notes = server(tool("get_note", "Get a note."), name="notes")
    (finding,) = together(server(*readers, SEND, name="big"), notes).findings
    assert "big/read_file_0, notes/get_note, big/read_file_1 and 7 more" in finding.message


def test_the_clients_own_tools_count_only_when_asked():
    files = server(READ, client="claude-code")
    assert not together(files).flows
    analysis = together(files, include_builtins=True)
    assert rules(analysis) == ["002"]
    assert FlowEnd(Role.CODE_EXEC, None, "Bash") in analysis.flows[0].ends
    assert "built-in WebFetch" in analysis.findings[0].message
    assert {one.name for one in analysis.tools} == {"Bash", "Read", "WebFetch", "WebSearch"}


def test_the_clients_own_tools_alone_are_no_flow():
    assert not together(server(ADD, client="claude-code"), include_builtins=True).flows


@pytest.mark.parametrize("key", [None, "crush"])
def test_an_unlisted_client_has_the_usual_tools(key):
    assert rules(together(server(SEND, client=key), include_builtins=True)) == ["002"]


def test_built_ins_are_listed_for_known_clients():
    assert all(client(key).key == key for key in data.load("builtins.toml")["clients"])
