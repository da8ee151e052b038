"""The official clients get the same from published servers through the proxy as without it."""

import asyncio
import json
import subprocess
from pathlib import Path

import mcp
import mcp_types as types
import pytest

from tests import real_servers
from tests.proxy.harness import PATIENCE, Repository, environment
from tests.support import git

ANSWERS = {
    "sampling": {"role": "assistant", "model": "test", "content": {"type": "text", "text": "A sampled reply."}},
    "elicitation": {"action": "accept", "content": {"name": "Ann"}},
}
PERSON = {"name": "Ann", "entityType": "person", "observations": ["likes tea"]}
STEPS = {
    "filesystem": [
        ["roots"],
        ["tools"],
        ["call", "write_file", {"path": "note.txt", "content": "héllo\n"}],
        ["call", "edit_file", {"path": "note.txt", "edits": [{"oldText": "héllo", "newText": "bye"}]}],
        ["call", "read_text_file", {"path": "note.txt"}],
        ["call", "list_directory", {"path": "."}],
        ["call", "read_text_file", {"path": "missing.txt"}],
    ],
    "memory": [
        ["tools"],
        ["call", "create_entities", {"entities": [PERSON]}],
        ["call", "search_nodes", {"query": "tea"}],
        ["resources"],
        ["call", "delete_entities", {"entityNames": ["Ann"]}],
        ["call", "read_graph", {}],
    ],
    "everything": [
        ["roots"],
        ["tools"],
        ["prompts"],
        ["resources"],
        ["templates"],
        ["call", "get-sum", {"a": 1.5, "b": 2}],
        ["call", "get-sum", {"a": "wrong"}],
        ["call", "get-tiny-image", {}],
        ["call", "get-structured-content", {"location": "Chicago"}],
        ["call", "get-resource-links", {"count": 2}],
        ["call", "trigger-sampling-request", {"prompt": "Say hello."}],
        ["call", "trigger-elicitation-request", {}],
        ["progress", "trigger-long-running-operation", {"duration": 0.4, "steps": 2}],
        ["prompt", "args-prompt", {"city": "Oslo"}],
        ["complete", "completable-prompt", {"name": "department", "value": "E"}],
        ["read", "demo://resource/static/document/features.md"],
        [
            "call",
            "gzip-file-as-resource",
            {"name": "a.gz", "data": "data:text/plain,hello", "outputType": "resourceLink"},
        ],
        ["read", "demo://resource/session/a.gz"],
    ],
}


@pytest.fixture(scope="module")
def pinned(tmp_path_factory):
    repo = Repository(tmp_path_factory.mktemp("sdk")).write({"files/.keep": ""})
    for name in STEPS:
        repo.declare(name, real_servers.entry(name, *([repo.root / "files"] if name == "filesystem" else [])))
    return repo.pin()


def job(repo, argv, steps):
    roots = {"roots": [{"uri": (repo.root / "files").as_uri()}]}
    return {"command": argv[0], "args": argv[1:], "steps": steps, "answers": {**ANSWERS, "roots": roots}}


def variables(repo):
    return environment(MEMORY_FILE_PATH=str(repo.root / "memory.jsonl"))


def typescript_client(repo, work):
    script = ["node", Path(__file__).with_name("sdk_client.cjs"), real_servers.node_modules()]
    options = {"cwd": repo.root, "env": variables(repo), "capture_output": True, "encoding": "utf-8"}
    done = subprocess.run(script, input=json.dumps(work), timeout=2 * PATIENCE, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def python_client(repo, work, mode="auto"):
    async def run():
        roots_given, progress = asyncio.Event(), []

        async def give(kind, model):
            if kind == "roots":
                roots_given.set()
            return model.model_validate(work["answers"][kind])

        async def note(*values):
            progress.append(values)

        async def with_progress(name, values):
            return [await client.call_tool(name, values, progress_callback=note), progress[0]]

        target = mcp.StdioServerParameters(
            command=work["command"], args=work["args"], env=variables(repo), cwd=repo.root
        )
        async with mcp.Client(
            target,
            mode=mode,
            cache=None,
            read_timeout_seconds=PATIENCE,
            sampling_callback=lambda *_: give("sampling", types.CreateMessageResult),
            elicitation_callback=lambda *_: give("elicitation", types.ElicitResult),
            list_roots_callback=lambda *_: give("roots", types.ListRootsResult),
        ) as client:
            actions = {
                "roots": roots_given.wait,
                "tools": client.list_tools,
                "prompts": client.list_prompts,
                "resources": client.list_resources,
                "templates": client.list_resource_templates,
                "call": client.call_tool,
                "prompt": client.get_prompt,
                "read": client.read_resource,
                "complete": lambda name, argument: client.complete(types.PromptReference(name=name), argument),
                "progress": with_progress,
            }
            seen = [[client.server_info, client.instructions, client.protocol_version]]
            for action, *values in work["steps"]:
                seen.append(await actions[action](*values))
            return seen

    return asyncio.run(run())


@pytest.mark.parametrize("client", [python_client, typescript_client])
@pytest.mark.parametrize("name", STEPS)
def test_the_results_are_the_same(pinned, client, name):
    own = [pinned.entries[name]["command"], *pinned.entries[name]["args"]]
    has_tasks = (client, name) == (typescript_client, "everything")
    steps = STEPS[name] + [["task", "simulate-research-query", {"topic": "tea"}]] * has_tasks

    direct = client(pinned, job(pinned, own, steps))
    proxied = client(pinned, job(pinned, pinned.command("--server", name, "--", *own), steps))

    for step, one, other in zip([["greeting"], *steps], direct, proxied, strict=True):
        assert other == one, step
    assert {event["verdict"] for event in pinned.events("--server", name, "--kind", "call")} == {"allow"}


def test_a_modern_client_uses_all_three_legacy_servers_at_once(pinned):
    steps = [step for step in STEPS["everything"] if "trigger-" in str(step)] + STEPS["memory"][1:3] + [["tools"]]
    _, sampled, elicited, (_, progress), _, found, listed = python_client(
        pinned, job(pinned, pinned.command(), steps), mode="2026-07-28"
    )
    assert "A sampled reply." in sampled.content[0].text
    assert "Ann" in elicited.content[1].text
    assert progress[:2] == (1, 2)
    assert found.structured_content["entities"] == [PERSON]
    assert {"read_text_file", "read_graph", "get-sum"} <= {tool.name for tool in listed.tools}
    (pinned.root / "memory.jsonl").unlink()


def test_a_published_server_of_both_eras_is_served_in_the_modern_one(repo):
    git(repo.root, "init", "-q")
    repo.declare("git", real_servers.entry("git")).pin(env=real_servers.environment())
    steps = [["tools"], ["call", "git_status", {"repo_path": "."}]]
    argv = ["env", f"PATH={real_servers.environment()['PATH']}", *repo.command()]
    greeting, listed, status = python_client(repo, job(repo, argv, steps))
    assert (greeting[2], len(listed.tools)) == ("2026-07-28", 12)
    assert "mcptrust.lock" in status.content[0].text
