"""Extraction from packages: made-up archives, and published servers against what they list when they run."""

import json

import pytest

from mcptrust.model.levels import Severity
from mcptrust.source.archive import analyse_archive
from tests.source.published import SERVERS, compare, live_tools
from tests.source.support import python, typescript


def archive(files):
    return analyse_archive(
        {name: (text if isinstance(text, str) else json.dumps(text)).encode() for name, text in files.items()}
    )


def test_everything_that_a_packages_entry_point_imports_counts():
    seen = archive(
        {
            "package.json": {"bin": {"demo": "./dist/cli.js"}},
            "dist/cli.js": 'import "./server.js"; import "./setup.js"; import "./ui.js";',
            "dist/server.js": typescript("")["server.ts"],
            "dist/setup.js": 'eval(atob("MQ=="));',
            "dist/ui.js": "var a=()=>{};" * 500,
        }
    )
    assert [tool.name for tool in seen.listings[0].tools] == ["lookup"]
    found = {(one.rule, one.location.path): one for one in seen.findings}
    assert set(found) == {
        ("MTC-SRC-001", "dist/setup.js"),
        ("MTC-SRC-004", "dist/setup.js"),
        ("MTC-SRC-013", "dist/ui.js"),
    }
    assert found["MTC-SRC-013", "dist/ui.js"].severity is Severity.INFO


@pytest.mark.parametrize("entry_points", ["[console_scripts]\ndemo = demo.server:main\n", "", "not a section"])
def test_a_wheel(entry_points):
    seen = archive({"demo/server.py": python("pass")["server.py"], "demo-1.dist-info/entry_points.txt": entry_points})
    assert [tool.name for tool in seen.listings[0].tools] == ["lookup"]


def test_a_package_with_no_code_gives_nothing():
    seen = archive({"package.json": {"bin": "run.sh"}, "run.sh": "exit"})
    assert (seen.listings, seen.findings) == ((), ())


def test_published_servers_list_what_their_code_says(tmp_path):
    live = live_tools(SERVERS, tmp_path)
    results = {server.package: compare(server, live[server.package]) for server in SERVERS}
    assert {name: one.found for name, one in results.items()} == {name: len(tools) for name, tools in live.items()}
    assert sum(one.equal for one in results.values()) >= 0.95 * sum(map(len, live.values()))
    assert {name: one.grade for name, one in results.items() if one.grade not in "AB"} == {}
