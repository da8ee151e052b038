"""The checks of a listing that only the probe makes."""

import pytest

from mcptrust.inputs.typed import target_for_url
from tests.client.support import look, plain_mcp, serve
from tests.probe.support import run
from tests.support import fake_token, tool

RANDOM = fake_token("", 32, seed=11)


def server(*tools, **capabilities):
    def answer(request):
        status, headers, body = plain_mcp(request)
        if request.message.get("method") == "initialize":
            body["result"]["capabilities"]["tools"] = capabilities
        elif request.message.get("method") == "tools/list":
            body["result"]["tools"] = list(tools)
        return status, headers, body

    return serve(answer)


def found(observation):
    return [(one.rule, one.severity, one.tool, one.field) for one in observation.findings if "LIST" in one.rule]


def test_each_check_fails_in_a_probe_and_is_absent_from_a_scan(tmp_path):
    with server(tool("find", f"Finds notes in {RANDOM}.", searchQuery="What to find."), listChanged=True) as site:
        probed, scanned = run(site.url), look(tmp_path, target_for_url(site.url))
    assert found(probed) == [
        ("MTC-LIST-001", "info", None, None),
        ("MTC-LIST-002", "low", "find", "description"),
        ("MTC-LIST-003", "low", "find", "inputSchema.properties.searchQuery"),
    ]
    assert RANDOM not in repr((probed.findings, probed.checks))
    assert found(scanned) == []


@pytest.mark.parametrize("constraint", [{"maxLength": 200}, {"pattern": "^[a-z]+$"}, {"enum": ["a"]}])
def test_near_misses_pass(constraint):
    description = "Like list_repository_security_advisories, for 6f1c2a9e-77b0-4c1d-9e55-0a1b2c3d4e5f."
    find = tool("find", description, query="What to find.", query_id="A saved query.")
    find["inputSchema"]["properties"]["query"] |= constraint
    with server({**find, "icons": [{"src": f"data:image/png;base64,{RANDOM}"}]}, listChanged=False) as site:
        seen = run(site.url)
    assert [check.outcome for check in seen.checks if "LIST" in check.rule] == ["pass"] * 3
