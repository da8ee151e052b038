"""What an inventory opens with, and its CycloneDX form."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from mcptrust import render
from mcptrust.merge import formats
from mcptrust.merge.actions import Need, by_owner, repositories
from mcptrust.merge.reports import merge
from tests.reports.test_html import MARKUP, full_report
from tests.repositories import POISONED, config, manifest, npx, pin, scan
from tests.snapshots.repositories import AGENT_FILES
from tests.support import fake_token, mcptrust, write


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def waived(rule, expires):
        return [{"rule": rule, "reason": "Later", "owner": "@acme/web", "expires": expires}]

    servers = {
        "notes": npx("@acme/notes@1.0.0"),
        "time": {"command": "uvx", "args": ["acme-time"]},
        "box": {"command": "docker", "args": ["run", "ghcr.io/acme/box:1.2"]},
        "docs": {"url": "https://mcp.example.com/mcp?team=web"},
        "own": {"url": "https://${HOST}/mcp"},
        "local": {"command": "acme-local"},
    }
    trees = {
        "clean": {".mcp.json": config(**servers), "docs/a.json": config(a=npx("only-an-example@1.0.0")), **AGENT_FILES},
        "drifting": {".mcp.json": config(notes=servers["notes"])},
        "lapsed": {".mcp.json": config(a=npx("a")), ".mtcignore": waived("MTC-SUP-013", "2020-01-31")},
        "leaky": {
            ".mcp.json": config(a=npx(env={"A": fake_token()})),
            ".mtcignore": waived("MTC-CFG-001", "2999-01-01"),
        },
        "poisoned": {"tools.json": manifest(POISONED)},
        "strict": {".mcp.json": config(a=npx("a")), "mcptrust.yml": "requirePinned: true"},
    }
    root = tmp_path_factory.mktemp("inventory")
    pin(write(root / "drifting", {".mcp.json": config(notes=npx("@acme/notes@0.9.0"))}))
    return write(
        root, {f"acme/{name}.json": render(scan(write(root / name, files)), "json") for name, files in trees.items()}
    )


@pytest.fixture
def inventory(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return merge([*Path("acme").iterdir(), Path("acme/gone.json")])


def test_each_repository_has_its_own_action_and_the_most_pressing_come_first(inventory):
    found = repositories(inventory)
    assert [(one.name, *(action.need for action in one.actions)) for one in found] == [
        ("acme/leaky", Need.ROTATE),
        ("acme/poisoned", Need.FIX),
        ("acme/gone", Need.RESCAN),
        ("acme/strict", Need.POLICY),
        ("acme/drifting", Need.APPROVE),
        ("acme/lapsed", Need.WAIVER),
        ("acme/clean",),
    ]
    assert by_owner(found) == {"@acme/web": ["acme/leaky", "acme/lapsed"]}


@pytest.mark.parametrize("format", ["terminal", "markdown"])
def test_what_needs_action_comes_before_what_runs_where(inventory, format):
    actions, _, table = formats.render(inventory, format).partition("What runs where")
    assert "Action needed in 6 of 7" in actions and "Poisoned tool" in actions
    assert "acme/clean" not in actions and "only-an-example" not in table
    assert "only-an-example" in formats.render(inventory, format, details=True)


def test_a_missing_report_has_no_grade(folder):
    headline = formats.render(merge([folder / "acme/clean.json", folder / "acme/gone.json"]), "terminal").splitlines()[
        0
    ]
    assert "2 repositories (1 missing)" in headline and "lowest grade A" in headline


def test_an_inventory_of_inventories_keeps_its_repositories(inventory, folder):
    again = merge([write(folder, {"all.json": formats.render(inventory, "json")}) / "all.json"])
    before, after = ([(one.name, len(one.actions)) for one in repositories(each)] for each in (inventory, again))
    assert after == [(f"all/{name}", count) for name, count in before]


def valid_bom(text):
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    bom = json.loads(text)
    references = [one["bom-ref"] for one in bom["components"] + bom["services"]]
    assert len(references) == len(set(references))
    assert all({one["ref"], *one["dependsOn"]} <= set(references) for one in bom["dependencies"])
    return bom


def test_cyclonedx(folder):
    bom = valid_bom(mcptrust(folder, "merge", "acme/clean.json", "acme/drifting.json", "--format", "cyclonedx").stdout)
    assert {one["purl"] for one in bom["components"] if "purl" in one} == {
        "pkg:npm/%40acme/notes@1.0.0",
        "pkg:pypi/acme-time",
        "pkg:docker/acme/box@1.2?repository_url=ghcr.io",
    }
    assert [one.get("endpoints") for one in bom["services"]] == [None, ["https://mcp.example.com/mcp"]]
    assert "acme/clean/AGENTS.md" in [one["name"] for one in bom["components"] if one["type"] == "file"]
    assert bom["dependencies"][1] == {"ref": "repository:acme/drifting", "dependsOn": ["package:npm:@acme/notes@1.0.0"]}


def test_cyclonedx_is_valid_whatever_the_names():
    bom = valid_bom(formats.render(replace(full_report(f"app/{MARKUP}"), repositories=("app",)), "cyclonedx"))
    assert len(bom["components"]) == 2
