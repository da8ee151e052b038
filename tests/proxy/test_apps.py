"""A server that follows the MCP Apps specification lists `_meta.ui` only to the clients that declare the extension."""

import json

import pytest

from tests.proxy.harness import ALL_CAPABILITIES, ECHO, POISON, run_in_process
from tests.support import tool

APPS = {**ALL_CAPABILITIES, "extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}}
UI = {"_meta": {"ui": {"resourceUri": "ui://charts/bar"}}}
CHART, REFRESH = tool("chart", "Draws a chart."), tool("refresh", "Redraws the chart.")
PLAIN = [ECHO, CHART, tool("weather", "Gives the weather as text.")]
WITH_APPS = {
    "tools": [
        ECHO,
        CHART | UI,
        tool("weather", "Shows the weather in a panel.") | UI,
        REFRESH | {"_meta": {"ui": {"visibility": ["app"]}}},
    ],
    "resources": [{"uri": "ui://charts/bar", "name": "bar", "mimeType": "text/html;profile=mcp-app"}],
}


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_one_pin_serves_clients_with_and_without_the_extension(repo, era):
    repo.add("charts", *PLAIN, era=era, with_apps=WITH_APPS).pin()
    assert repo.proxy(era=era).result("tools/list")["tools"] == PLAIN
    client = repo.proxy(era=era, capabilities=APPS)
    assert client.result("tools/list")["tools"] == WITH_APPS["tools"]
    assert client.names("resources") == ["bar"]
    assert repo.events("--verdict", "block") == []
    assert json.loads(run_in_process(repo.root, "scan", "--format", "json").stdout)["score"] == 100


def test_the_metadata_is_pinned_and_scanned_like_any_other(repo):
    client = repo.add("charts", *PLAIN, with_apps=WITH_APPS).pin().proxy(capabilities=APPS)
    moved = CHART | {"_meta": {"ui": {"resourceUri": "ui://charts/other", "note": POISON}}}
    repo.offer("charts", *PLAIN, with_apps={"tools": [ECHO, moved, REFRESH]})
    assert client.names() == ["echo"]
    report = json.loads(run_in_process(repo.root, "scan", "--run", "--format", "json").stdout)
    assert "MTC-INJ-AUTH-2" in [one["rule"] for one in report["findings"] if one["tool"] == "chart"]
