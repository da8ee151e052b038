"""A config entry, read by the real reader and judged by the launch rules."""

from mcptrust.checks import commands, config, network, supply
from mcptrust.checks.settings import Settings
from mcptrust.inputs.launch import read_launch
from mcptrust.model.location import Location
from mcptrust.model.target import Target
from mcptrust.policy.score import score

ENTRY = Location(".mcp.json", ("mcpServers", "a"))


def run(line, **fields):
    command, *args = line.split() if isinstance(line, str) else line
    return {"command": command, "args": args, **fields}


def sh(script):
    return run(["bash", "-lc", script])


def target(entry, **fields):
    entry = run(entry) if isinstance(entry, str | list) else entry
    return Target(**{"id": ".mcp.json#a", "name": "a", "location": ENTRY, "launch": read_launch(entry), **fields})


def judge(entry, rule="MTC", tools=(), protected=(), **fields):
    one, settings = target(entry, **fields), Settings(protected_packages=protected)
    found = [
        *supply.detect(one, settings),
        *commands.detect(one),
        *network.detect(one, settings),
        *config.detect(one, settings, tools),
    ]
    return [finding for finding in found if finding.rule.startswith(rule)]


def levels(findings):
    return [f"{finding.severity} {finding.confidence}" for finding in findings]


def passes(findings):
    return score(findings).grade in "AB"
