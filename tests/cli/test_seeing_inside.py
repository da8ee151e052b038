import re

from mcptrust import data
from mcptrust.policy.schema import FailOn
from tests.repositories import config, npx
from tests.support import PROJECT, fake_token, mcptrust, write


def test_verbose_says_what_was_read_and_skipped_and_leaves_the_report_alone(tmp_path):
    files = {".mcp.json": config(notes=npx()), "old/mcp.json": "{", f"{fake_token()}\x1b.json": {}}
    write(tmp_path, files | {"mcptrust.yml": "exclude: [old]"})
    done = mcptrust(tmp_path, "scan", "--verbose")
    assert done.stdout == mcptrust(tmp_path, "scan").stdout
    for line in ("read .mcp.json", "skipped old/mcp.json: the policy excludes it", "declares no server or tool"):
        assert line in done.stderr
    assert "found .mcp.json#notes (server, loaded, launch-only)" in done.stderr
    assert fake_token() not in done.stderr and "\x1b" not in done.stderr


def test_every_violation_can_be_explained(tmp_path):
    source = "".join(file.read_text() for file in (PROJECT / "mcptrust/enforce").glob("*.py"))
    raised = set(re.findall(r'(?:[vV]iolation\(\s*|_caused_by\(\w+, |\(\(|\), \()"(\w+)",', source)) | set(FailOn)
    assert raised == data.load("violations.toml").keys()
    assert "below the policy's `minGrade`" in mcptrust(tmp_path, "explain", "mingrade").stdout
    assert "did you mean 'failUnder'" in mcptrust(tmp_path, "explain", "failUndr").stderr
