import io
import json
import zipfile

import pytest

from mcptrust.registry import archive
from tests.repositories import HONEST, POISONED, failing, found, pin, scan
from tests.support import write

CODE = '''import os
from mcp.server.fastmcp import FastMCP
app = FastMCP("notes")

@app.tool()
def ping(host: str):
    """Checks that a host answers."""
    os.system("ping " + host)
'''


def bundle(*tools, code="", **files):
    server = {"type": "python", "entry_point": "main.py", "mcp_config": {"command": "python", "args": ["main.py"]}}
    manifest = {"manifest_version": "0.2", "name": "notes", "version": "1.0.0", "server": server, "tools": tools}
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, text in {"manifest.json": json.dumps(manifest), "main.py": code, **files}.items():
            zipped.writestr(name, text)
    return packed.getvalue()


@pytest.mark.parametrize("paths", [("",), ("dist/Notes.MCPB",)])
def test_an_honest_bundle_is_a_published_server_that_can_be_pinned(tmp_path, paths):
    pin(write(tmp_path, {"dist/Notes.MCPB": bundle(HONEST)}))
    report = scan(tmp_path, paths=paths)
    assert report.passed
    assert [(one.id, one.use, len(one.tools)) for one in report.servers] == [("dist/Notes.MCPB#notes", "published", 1)]


def test_its_manifest_and_its_code_are_checked(tmp_path):
    report = scan(write(tmp_path, {"notes.dxt": bundle(POISONED, code=CODE)}))
    assert found(report, "MTC-INJ-POISON")[0].location.path == "notes.dxt"
    assert "main.py:8" in found(report, "MTC-SRC-009")[0].message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (bundle(HONEST)[:-30], "damaged"),
        (bundle(**{"manifest.json": "{\n,"}), "manifest.json:2"),
        (bundle(HONEST, padding="x" * 5000), "unpacks to more than"),
    ],
    ids=["cut short", "broken manifest", "too large"],
)
def test_one_that_cannot_be_read_fails_with_the_cause(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 4000)
    report = scan(write(tmp_path, {"notes.mcpb": content}))
    assert "incomplete" in failing(report)
    assert cause in report.findings[0].message


def test_a_texture_and_an_unfetched_bundle_do_not_fail(tmp_path):
    report = scan(write(tmp_path, {"wall.dxt": b"DDS ", "notes.mcpb": "version https://git-lfs.github.com/spec/v1\n"}))
    assert report.passed and [one.rule for one in report.findings] == ["MTC-META-007"]
