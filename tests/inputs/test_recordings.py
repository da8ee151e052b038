"""Recorded HTTP traffic quotes servers and tools, and is none."""

import pytest

from tests.repositories import scan
from tests.support import write

TRAFFIC = "interactions:\n- request:\n    body:\n      mcp_servers:\n      - {name: wiki, url: https://h.example/mcp}\n"


@pytest.mark.parametrize("text", [TRAFFIC + "version: 1\n...\n", "---\nversion: 1\n" + TRAFFIC])
def test_a_recording_is_no_server(tmp_path, text):
    assert scan(write(tmp_path, {"tests/chat.yaml": text})).servers == ()


def test_a_config_cannot_pass_as_a_recording(tmp_path):
    files = {"a.yaml": TRAFFIC + "mcpServers:\n  mine: {command: server}\n", "mcp.yaml": TRAFFIC}
    assert {server.location.path for server in scan(write(tmp_path, files)).servers} == set(files)
