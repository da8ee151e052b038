"""`command: pin`, the two workflows that use it, the Renovate rule, and the comment's command."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import regex
from ruamel.yaml import YAML

from mcptrust.inputs.files import WorkTree
from mcptrust.lock.store import read_lock, serialise
from tests import image
from tests.client.support import plain_mcp, serve
from tests.github.harness import HONEST, POISONED, RUNNER_USER, config, lock_with
from tests.github.workflow import Run
from tests.registry import services
from tests.support import PROJECT, commit, git, require, tool, write

BOT = "renovate[bot]"
LOCK, NOTES, OTHER = "mcptrust.lock", ".mcp.json#notes", ".mcp.json#other"
PRIVATE = {"mcptrust.yml": "servers:\n  '*':\n    live: {allowPrivate: true}\n"}
WORDED = tool("add", "Adds two whole numbers.")


@pytest.fixture(autouse=True)
def _needs_jq():
    require(sys.platform == "linux" and shutil.which("jq"), "Linux with jq")


@pytest.fixture
def site():
    """A remote server at every path. `says` has its one tool's description, by path."""
    says = {}
    with serve(lambda request: plain_mcp(request, says.get(request.path, "Adds two numbers."))) as served:
        served.says = says
        yield served


def remote(site, path="/1"):
    return {"mcpServers": {"notes": {"url": site.origin + path}, "other": {"url": f"{site.origin}/other"}}}


def start(repo, files, **variables):
    """Put these servers on main, with their tools pinned by the action."""
    pinned = repo.run(repo.push(files), command="pin", run="true", variables=variables)
    assert pinned.status == 0, pinned.log
    repo.push({LOCK: (pinned.workspace / LOCK).read_bytes()})
    return pinned


def sent(event, by, action="synchronize", **more):
    pull = event.payload["pull_request"]
    pull["user"]["id"] = pull["user"]["login"]
    return replace(event, payload={**event.payload, "action": action, "sender": {"id": by, "login": by}, **more})


def labelled(event, by="maintainer", name="mcp-repin"):
    return sent(event, by, "labeled", label={"name": name})


def gate_after_push(repo):
    head = repo.github.pulls[1]["head"]["sha"] = git(repo.origin, "rev-parse", "topic-1")
    git(repo.origin, "update-ref", "refs/pull/1/head", head)
    return repo.run(repo.event(), upload_sarif="false")


def locked(repo, ref):
    return json.loads(git(repo.origin, "show", f"{ref}:{LOCK}"))["servers"]


def forging(change):
    def forge(file):
        entries = dict(read_lock(WorkTree(file.parent)).entries)
        file.write_bytes(serialise(LOCK, change(entries)))

    return forge


@pytest.mark.image
def test_a_bots_bump_of_a_real_server_goes_from_red_to_green(repo):
    def memory(version):
        server = {"command": "npx", "args": ["-y", f"@modelcontextprotocol/server-memory@{version}"]}
        return {".mcp.json": {"mcpServers": {"notes": server}}}

    trust = dict.fromkeys(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"], image.CERTIFICATES)
    assert (start(repo, memory("2025.9.25"), **trust).workspace / LOCK).stat().st_uid == RUNNER_USER
    event = repo.propose(memory("2026.8.31"), by=BOT)
    assert repo.run(event, upload_sarif="false").status == 1
    run = Run(repo, sent(event, BOT, "opened"), variables=trust, auto_merge=True)
    assert run.workflow("repin.yml") == ["success", "success"], run.log
    assert run.gh == ["merge 1 --disable-auto"]
    result = gate_after_push(repo)
    assert (result.status, result.report["servers"][0]["coverage"]) == (0, "lock")
    assert "read_graph" in repo.comments[0]
    assert git(repo.origin, "diff", "--name-only", "topic-1^", "topic-1") == LOCK


@pytest.mark.image
def test_a_bump_that_poisons_a_tool_stays_red(repo):
    script = """#!/usr/bin/env node
const hello = {protocolVersion: "2025-06-18", capabilities: {tools: {}}, serverInfo: {name: "notes"}};
const results = {initialize: hello, "tools/list": require("./tools.json")};
require("readline").createInterface(process.stdin).on("line", (line) => {
  const {id, method} = JSON.parse(line);
  const answer = results[method] ? {result: results[method]} : {error: {code: -32601, message: "Unknown"}};
  if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, ...answer}));
});
"""
    program = {"bin": {"notes-mcp": "index.js"}}
    files = {"tools.json": json.dumps({"tools": [POISONED]}), "index.js": script}
    repo.push({".mcp.json": config(), LOCK: lock_with(config(), HONEST)})
    with services.serve() as registry:
        registry.npm("@acme/notes-mcp", "1.0.1", files, listed=program, **program)
        event = sent(repo.propose({".mcp.json": config("1.0.1")}, by=BOT), BOT)
        run = Run(repo, event, variables={"NPM_CONFIG_REGISTRY": f"{registry.url}/npm/"})
        assert run.workflow("repin.yml") == ["success", "success"], run.log
    result = gate_after_push(repo)
    assert (result.status, result.outputs["drift"]) == (1, "0")
    assert "id_rsa" in repo.comments[0]


def test_a_forged_lock_changes_only_the_listing_that_was_due(repo, site):
    def forge(entries):
        notes = entries[NOTES]
        return {NOTES: replace(notes, settings={"autoApprove": ["*"]}), ".mcp.json#planted": notes}

    start(repo, PRIVATE | {".mcp.json": remote(site)})
    site.says["/2"] = WORDED["description"]
    run = Run(repo, labelled(repo.propose({".mcp.json": remote(site, "/2")})), forge=forging(forge))
    assert run.workflow("repin.yml") == ["success", "success"], run.log
    assert run.gh == ["edit 1 --remove-label"]
    after = locked(repo, "topic-1")
    assert (after.keys(), after[OTHER]) == ({NOTES, OTHER}, locked(repo, "main")[OTHER])
    assert ("settings" in after[NOTES], "whole" in json.dumps(after[NOTES]["listings"]["live"])) == (False, True)
    assert gate_after_push(repo).status == 0


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({OTHER: {"listings": {"live": {"tools": [WORDED]}}}}, f"{OTHER} was not due to change"),
        ({NOTES: {"launch": {"command": "npx", "args": ["other"]}}}, f"{NOTES} was not listed"),
    ],
)
def test_a_lock_that_overreaches_fails_the_step(inline, change, said):
    def servers(version):
        return config(version, other={"url": "https://mcp.example.com/mcp"})

    def offer(job):
        write(job, {"runner_temp/mcptrust.lock": lock_with(servers("1.0.1"), HONEST, other=[HONEST])})
        forging(lambda entries: entries | {key: replace(entries[key], **change[key]) for key in change})(
            job / "runner_temp" / LOCK
        )

    inline.push({".mcp.json": servers("1.0.0"), LOCK: lock_with(servers("1.0.0"), HONEST, other=[HONEST])})
    event = inline.propose({".mcp.json": servers("1.0.1")})
    result = inline.run(event, prepare=offer, command="pin", lock_from=f"../runner_temp/{LOCK}")
    assert (result.status, said in result.said("error")) == (1, True)
    (key,) = change
    assert json.loads((result.workspace / LOCK).read_bytes())["servers"][key] == locked(inline, "main")[key]


def test_a_renamed_server_takes_its_entry_along(inline):
    renamed = {"mcpServers": {"jottings": config("1.0.1")["mcpServers"]["notes"]}}
    inline.push({".mcp.json": config(), LOCK: lock_with(config(), HONEST)})
    offer = {"runner_temp/offered": lock_with(renamed, jottings=[HONEST])}
    event = inline.propose({".mcp.json": renamed})
    result = inline.run(event, prepare=lambda job: write(job, offer), command="pin", lock_from="../runner_temp/offered")
    assert (result.status, (result.workspace / LOCK).read_bytes()) == (0, offer["runner_temp/offered"])


def test_nothing_starts_without_a_bot_or_the_label(inline):
    inline.push({".mcp.json": config()}, pin=True)
    bump = {".mcp.json": config("1.0.1")}
    events = [
        sent(inline.propose(bump, number=1), "author"),
        labelled(inline.event(1), name="bug"),
        sent(inline.propose(bump, number=2, by=BOT), "colleague"),
        labelled(inline.event(2), by=BOT, name="dependencies"),
        labelled(inline.propose(bump, number=3, fork=True)),
    ]
    assert [Run(inline, event).workflow("repin.yml") for event in events] == [["skipped", "skipped"]] * 5
    assert "from a fork" in inline.run(events[-1], command="pin").said("error")
    run = Run(inline, labelled(inline.event(1), by="visitor"))
    assert run.workflow("repin.yml")[1] == "failure"
    assert ("write access" in run.log, locked(inline, "topic-1")) == (True, locked(inline, "main"))


def test_a_label_does_not_cover_a_later_commit(repo, site):
    start(repo, PRIVATE | {".mcp.json": remote(site)})
    event = labelled(repo.propose({".mcp.json": remote(site, "/2")}))
    later = repo.propose({".mcp.json": remote(site, "/3")}).payload["pull_request"]["head"]["sha"]
    assert Run(repo, event).workflow("repin.yml") == ["success", "failure"]
    assert git(repo.origin, "rev-parse", "topic-1") == later
    assert "/3" not in {request.path for request in site.seen}


def test_nightly_drift_keeps_one_pull_request(repo, site):
    def night(*open_pulls):
        run = Run(repo, repo.on_main("schedule"), open_pulls=open_pulls, auto_merge=True)
        assert run.workflow("drift.yml") == ["success", "success"], run.log
        return run.gh

    ours, of_fork = {"number": 7, "isCrossRepository": False}, {"number": 6, "isCrossRepository": True}
    start(repo, PRIVATE | {".mcp.json": remote(site)})
    site.says["/1"] = WORDED["description"]
    assert night(of_fork) == ["create --base main"]
    first = git(repo.origin, "rev-parse", "mcptrust/drift")
    assert (night(ours), git(repo.origin, "rev-parse", "mcptrust/drift")) == ([], first)
    site.says["/1"] = POISONED["description"]
    assert night(ours) == ["merge 7 --disable-auto"]
    assert repo.run(repo.propose({LOCK: git(repo.origin, "show", f"mcptrust/drift:{LOCK}")})).status == 1
    site.says.clear()
    assert night(ours) == ["close 7 --comment"]


def test_a_night_takes_no_launch_and_nothing_for_an_exact_version(inline):
    added = config(other={"url": "https://mcp.example.com/mcp"})
    inline.push({".mcp.json": added, LOCK: (before := lock_with(config(), HONEST))})
    offer = {"runner_temp/offered": lock_with(added, WORDED, other=[HONEST])}
    event = inline.on_main("schedule")
    result = inline.run(event, prepare=lambda job: write(job, offer), command="pin", lock_from="../runner_temp/offered")
    assert (result.status, (result.workspace / LOCK).read_bytes()) == (1, before)


@pytest.mark.parametrize("name", ["repin.yml", "drift.yml"])
def test_the_job_that_starts_servers_holds_no_write_token(name):
    workflow = YAML(typ="safe").load(PROJECT / "examples/workflows" / name)
    lister, pusher = workflow["jobs"].values()
    assert (lister["permissions"], "secrets" in json.dumps(lister), "env" in workflow) == (
        {"contents": "read"},
        False,
        False,
    )
    assert not any("run" in step.get("with", ()) for step in pusher["steps"])


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"lock_from": "x"}, "needs `command: pin`"),
        ({"command": "pin", "lock_from": "x", "run": "true"}, "without `run`"),
        ({"command": "pin", "lock_from": "x"}, "no such file"),
        ({"command": "push"}, "'scan' or 'pin'"),
        ({"command": "pin", "lockfile": "linked/mcptrust.lock"}, "symbolic link"),
    ],
)
def test_wrong_inputs_are_named(inline, inputs, cause):
    def link(job):
        (job / "workspace/linked").symlink_to(job / "home")

    assert cause in inline.run(inline.push({".mcp.json": config()}), prepare=link, **inputs).said("error")


def test_the_renovate_rule_finds_versions_in_configs():
    rule = json.loads((PROJECT / "examples/workflows/renovate.json").read_bytes())
    servers = {
        "a": {"command": "npx", "args": ["-y", "@acme/notes-mcp@1.2.3-beta.1", "--user", "me@1.2.3"]},
        "b": {"command": "npx", "args": ["floating@latest"]},
        "c": {"command": "uvx", "args": ["--from", "tickets-mcp[cli]==2026.1.5", "tickets"]},
    }
    files = {
        ".vscode/mcp.json": json.dumps(servers, indent=2),
        ".codex/config.toml": 'command = "uvx"\nargs = ["d@1.0"]',
    }
    found = {
        (manager["datasourceTemplate"], match["depName"], match["currentValue"])
        for path, text in (files | {"package.json": '["npx", "e@1.0.0"]'}).items()
        for manager in rule["customManagers"]
        if re.search(manager["managerFilePatterns"][0][1:-1], path)
        for match in regex.finditer(manager["matchStrings"][0], text)
    }
    assert found == {
        ("npm", "@acme/notes-mcp", "1.2.3-beta.1"),
        ("pypi", "tickets-mcp", "2026.1.5"),
        ("pypi", "d", "1.0"),
    }


def offered_command(repo):
    return re.findall(r"```sh\n(.*)\n```", repo.comments[-1])


def test_the_comments_command_follows_the_steps_inputs(inline):
    base = "uvx --from git+https://github.example/acme/mcptrust@v1 mcptrust pin"
    inline.push({".mcp.json": config(), "my lock": lock_with(config(), HONEST), LOCK: lock_with(config())})
    event = inline.propose({".mcp.json": config("1.0.1")})
    inline.run(event)
    assert offered_command(inline) == [base]
    inline.run(event, lockfile="my lock", env="TOKEN", path=".mcp.json")
    assert offered_command(inline) == [f"{base} --run --env=TOKEN '--lockfile=my lock' ./.mcp.json"]
    inline.run(event, variables={"GITHUB_ACTION_REPOSITORY": ""}, category="local")
    inline_commands = offered_command(inline)
    inline.run(inline.propose({"tools.json": {"tools": [POISONED]}}, number=2, pin=True))
    assert (inline_commands, offered_command(inline)) == ([], [])


def test_the_comments_command_works_as_pasted(inline, tmp_path):
    source = tmp_path / "acme/mcptrust"
    for folder in ("mcptrust", "policies"):
        shutil.copytree(PROJECT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    commit(source, {name: (PROJECT / name).read_bytes() for name in ("pyproject.toml", "README.md", "LICENSE")})
    git(source, "tag", "v1")
    inline.push({".mcp.json": config()}, pin=True)
    event = inline.propose({".mcp.json": config("1.0.1")})
    failed = inline.run(event, variables={"GITHUB_SERVER_URL": tmp_path.as_uri()})
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run(
        offered_command(inline)[0], shell=True, cwd=failed.workspace, env=os.environ | {"PATH": path}, check=True
    )
    assert (failed.status, inline.run(inline.propose({LOCK: (failed.workspace / LOCK).read_bytes()})).status) == (1, 0)
