"""Patterns and waivers are filed by key for speed. Filing must never lose a match."""

from datetime import date
from itertools import product

import pytest

from mcptrust import catalogue
from mcptrust.inputs.launch import read_launch
from mcptrust.model.finding import Waiver
from mcptrust.model.location import Location
from mcptrust.model.target import Target
from mcptrust.policy.globs import path_matcher
from mcptrust.policy.matching import means
from mcptrust.policy.waivers import WaiverMatcher

LAUNCHES = {
    "npx @Acme/notes@1.0.0": ["npm:@acme/NOTES", "npm:@acme/notes@1.0.0", "npm:@acme/*"],
    "uvx my_server==1.0": ["pypi:My.Server", "pypi:my-server@1.0"],
    "docker run acme/box:1.2": ["oci:acme/box", "oci:acme/box@1.2"],
    "uvx --from git+https://Git.example/acme/x x": ["git:https://git.example/*", "git:https://*.example"],
    "npx mcp-remote https://MCP.example.:443/v1": ["https://mcp.example", "*://mcp.example:443/*", "https://*.example"],
    "node server.js": ["a/.mcp.json#notes", "*#notes", "*"],
}


def target(line):
    command, *args = line.split()
    return Target("a/.mcp.json#notes", "notes", launch=read_launch({"command": command, "args": args}))


def waives(waiver, finding, server=None):
    return WaiverMatcher([waiver], date.min).apply(finding, server).waiver is waiver


@pytest.mark.parametrize(("line", "pattern"), [(line, one) for line, some in LAUNCHES.items() for one in some])
def test_a_pattern_is_filed_under_its_server(line, pattern):
    server = target(line)
    assert means(pattern, server)
    assert waives(Waiver("*", "Fine", server=pattern), catalogue.finding(catalogue.rule("MTC-SUP-013"), ""), server)


def test_a_waiver_is_filed_under_every_path_that_it_matches():
    patterns = ["a", "a/", "/a", "./a/b", "a\\b", " a/b/ ", "a/*", "a/**/c.json", "**/b", "a?/b", "c.json", "/", "a//b"]
    for pattern, path in product(patterns, ["a", "a/b", "a/b/c.json", "x/a/b", "ab/b", "c.json"]):
        finding = catalogue.finding(catalogue.rule("MTC-SUP-013"), "", Location(path))
        assert waives(Waiver("*", "Fine", path=pattern), finding) == path_matcher([pattern])(path), (pattern, path)
