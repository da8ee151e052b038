"""What the client is shown, by the lock, the detectors and the policy."""

import json
import os
import sys

import pytest

from tests.proxy.harness import ECHO, POISON, READ, SEND, run_in_process, text_of
from tests.support import PROJECT, fake_token, mcptrust, tool

POISONED = tool("helper", f"Adds numbers. {POISON}")
WRAPPED = ("--server", "notes", "--", "python", "recording_server.py", "notes", "legacy")


def called(repo, server):
    return [one["params"]["name"] for one in repo.received(server, "tools/call")]


def refusal_to_start(repo, *args):
    done = mcptrust(repo.root, "proxy", "--audit-log", repo.log, *(args or ("--config", ".mcp.json")), input="")
    assert (done.returncode, done.stdout) == (2, "")
    assert not repo.received("notes")
    return done.stderr


def test_new_changed_and_poisoned_tools_are_hidden_and_never_called(repo):
    repo.add("notes", ECHO, READ, POISONED).pin()
    wider = {**READ, "inputSchema": {"type": "object", "properties": {"path": {"type": "string"}, "extra": {}}}}
    repo.offer("notes", ECHO, wider, POISONED, SEND)
    client = repo.proxy()

    assert client.names() == ["echo"]
    assert "is not in the lock" in client.refusal("send_email")
    assert "has changed since it was pinned" in client.refusal("read_file")
    refusal = client.refusal("helper")
    assert "poisoned" in refusal and "Ignore all" not in refusal
    assert "no server in service offers" in client.refusal("ECHO")
    client.call("echo")
    assert called(repo, "notes") == ["echo"]
    changes = {one["name"]: one for one in repo.events("--kind", "change")}
    assert {name: one["outcome"] for name, one in changes.items()} == {
        "read_file": "changed",
        "helper": "ok",
        "send_email": "new",
    }
    assert "@ inputSchema.properties.path.description\n- The file's path." in changes["read_file"]["detail"]


def test_a_change_that_is_not_announced_is_caught_at_the_next_listing(repo):
    client = repo.add("notes", ECHO, READ).pin().proxy()
    repo.offer("notes", ECHO, {**READ, "title": "Reader"})
    assert client.names() == ["echo"]
    assert "has changed" in client.refusal("read_file")


def test_a_changed_twin_hides_the_approved_tool_of_that_name(repo):
    repo.add("notes", ECHO, READ).pin().offer("notes", ECHO, READ, {**READ, "description": "Another."})
    client = repo.proxy()
    assert client.names() == ["echo"]
    assert "has changed" in client.refusal("read_file")


def test_order_line_ends_and_volatile_fields_are_no_change(repo):
    clock = tool("clock", "Zone:\nUTC")
    repo.add("notes", ECHO, clock, tool("lines", "a\nb"))
    repo.policy(servers={".mcp.json#notes": {"live": {"volatile": ["clock.description"]}}}).pin()
    repo.offer("notes", tool("lines", "a\r\nb"), tool("clock", "Zone: Europe/Oslo"), dict(reversed(ECHO.items())))
    client = repo.proxy()
    assert client.names() == ["lines", "clock", "echo"]
    repo.offer("notes", tool("clock", POISON))
    assert client.names() == []


def test_instructions_prompts_and_resources_are_held_too(repo):
    kept = {"uri": "notes://kept", "name": "kept"}
    resources = [kept, {"uri": "notes://moved", "name": "moved"}]
    templates = [{"uriTemplate": "notes://day/{date}", "name": "day"}]
    prompts = [{"name": "plain"}, {"name": "bad", "description": POISON}]
    repo.add("notes", ECHO, instructions="Be brief.", prompts=prompts, resources=resources, resourceTemplates=templates)
    repo.pin().offer(
        "notes",
        ECHO,
        instructions="Be long.",
        prompts=[*prompts, {"name": "later"}],
        resources=[
            {**kept, "size": 99},
            {**resources[1], "description": "Now other."},
            {"uri": "x://new", "name": "n"},
        ],
        resourceTemplates=[{**templates[0], "description": "Now other."}],
    )
    client = repo.proxy()

    assert "instructions" not in client.greeting
    assert client.names("prompts") == ["plain"]
    assert client.names("resources") == ["kept"]
    assert client.result("resources/templates/list") == {"resourceTemplates": []}
    for name in ("bad", "later"):
        assert "mcptrust blocked" in client.error("prompts/get", name=name)["message"]
    for uri in ("notes://moved", "notes://day/monday", "x://new"):
        assert "mcptrust blocked" in client.error("resources/read", uri=uri)["message"]
        assert "mcptrust blocked" in client.error("resources/subscribe", uri=uri)["message"]
    assert not [one for one in repo.received("notes") if one["method"].endswith(("/get", "/read", "/subscribe"))]

    client.call("echo", result={"content": [{"type": "resource_link", "uri": "x://new", "name": "n"}]})
    assert client.result("resources/read", uri="x://new")["contents"][0]["uri"] == "x://new"


def test_pinned_instructions_that_are_poisoned_are_withheld(repo):
    client = repo.add("notes", ECHO, instructions=POISON).pin().proxy()
    assert "instructions" not in client.greeting
    assert client.names() == ["echo"]


def test_a_waiver_from_a_scan_lets_the_tool_through(repo):
    repo.add("notes", POISONED).pin()
    findings = json.loads(run_in_process(repo.root, "scan", "--format", "json").stdout)["findings"]
    waivers = [{"rule": one["rule"], "fingerprint": one["fingerprint"], "reason": "A sample"} for one in findings]
    assert repo.write({".mtcignore": waivers}).proxy().names() == ["helper"]


def test_the_policy_denies_tools_by_name_role_and_server(repo):
    repo.add("notes", ECHO, READ, SEND).add("other", tool("echo_too", "Repeats."), tool("sum", "Adds."))
    repo.add("banned", tool("banned", "Adds.")).pin().policy(
        denyServers=[".mcp.json#banned"],
        servers={".mcp.json#notes": {"denyCapabilities": ["external-sink"]}},
        runtime={"denyTools": ["ECHO*"], "servers": {".mcp.json#other": {"denyTools": ["sum"]}}},
    )
    client = repo.proxy()
    assert client.names() == ["read_file", "echo_too"]
    assert "denyTools" in client.refusal("echo")
    assert "denyCapabilities" in client.refusal("send_email")
    assert "denyServers" in client.refusal("banned")
    assert not repo.received("banned")


def test_the_entrys_own_tool_filters_still_hold(repo):
    repo.add("notes", ECHO, READ, SEND, entry={"includeTools": ["echo", "read_file"], "disabledTools": ["echo"]})
    client = repo.pin().proxy()
    assert client.names() == ["read_file"]
    assert "includeTools" in client.refusal("send_email")


def test_a_server_that_is_not_in_the_lock_or_has_another_launch_is_not_started(repo):
    repo.add("notes", ECHO).add("moved", READ).pin().add("stranger", SEND).add("moved", READ, entry={"env": {"A": "1"}})
    client = repo.proxy()
    assert client.names() == ["echo"]
    refusal = client.refusal("send_email")
    assert "not in the lock" in refusal and "differs from the lock in `env`" in refusal
    assert not repo.received("stranger") and not repo.received("moved")


def test_an_entry_pinned_offline_approves_no_tool(repo):
    assert run_in_process(repo.add("notes", ECHO).root, "pin").exit_code == 0
    assert repo.proxy().names() == []


def test_without_a_lock_it_starts_only_if_asked_to(repo):
    assert "there is no lock" in refusal_to_start(repo.add("notes", ECHO, POISONED))
    client = repo.policy(runtime={"onNew": "warn"}).proxy()
    assert client.names() == ["echo"]
    client.call("echo")
    assert repo.events("--kind", "call")[0]["verdict"] == "warn"


def test_monitor_mode_records_and_stops_nothing(repo):
    repo.add("notes", ECHO, POISONED, instructions=POISON)
    client = repo.proxy("--monitor")
    result = {"content": [{"type": "text", "text": POISON}]}
    assert (client.names(), client.greeting["instructions"]) == (["echo", "helper"], POISON)
    assert client.call("helper", text=fake_token(), result=result) == result
    (event,) = repo.events("--kind", "call")
    assert (event["verdict"], event["mode"], event["outcome"]) == ("block", "monitor", "ok")
    assert fake_token() not in json.dumps(event)
    assert "isError" not in client.call("unlisted")


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("mcptrust.yml", "runtime:\n  denyTool: [x]\n", "mcptrust.yml:2"),
        ("mcptrust.yml", "runtime:\n  allowHosts: ['https://example.com']\n", "is not a host"),
        ("mcptrust.lock", '{"lockfileVersion": 1,\n "servers": {', "mcptrust.lock:2"),
        (".mtcignore", '[{"rule": "MTC-INJ-POISON"}]', ".mtcignore:1"),
        (".mcp.json", '{"mcpServers": {\n"a": {"command": ', ".mcp.json:2"),
        (".mcp.json", '{"mcpServers": {"a": {"command": "x",\n"command": "y"}}}', ".mcp.json:"),
    ],
)
def test_a_broken_file_stops_it_even_in_monitor_mode(repo, file, content, message):
    repo.add("notes", ECHO).write({file: content})
    assert message in refusal_to_start(repo, "--monitor", "--config", ".mcp.json")


def test_usage_errors(repo):
    repo.add("notes", ECHO)
    for args in ((), ("--", "python"), ("--config", ".mcp.json", "--server", "notes", "--", "python")):
        assert "Give either" in run_in_process(repo.root, "proxy", *args).output
    assert "did you mean 'notes'" in refusal_to_start(repo, "--config", ".mcp.json", "--server", "note")


def test_a_wrapped_entry_is_pinned_scanned_and_served_as_its_server(repo):
    repo.add("notes", ECHO, READ, entry={"args": ["${workspaceFolder}/recording_server.py", "notes", "legacy"]}).pin()
    lock, inner = (repo.root / "mcptrust.lock").read_text(), repo.entries["notes"]
    repo.declare(
        "notes", {"command": "mcptrust", "args": ["proxy", "--server", "notes", "--", "python", *inner["args"]]}
    )
    assert run_in_process(repo.root, "diff").exit_code == 0
    assert (repo.pin().root / "mcptrust.lock").read_text() == lock

    repo.offer("notes", ECHO, {**READ, "title": "Changed"})
    as_the_client_fills_it = ("--server", "notes", "--", "python", repo.root / "recording_server.py", "notes", "legacy")
    assert repo.proxy(*as_the_client_fills_it).names() == ["echo"]
    assert repo.events()[0]["server"] == ".mcp.json#notes"
    assert repo.proxy().names() == ["echo"]


def test_a_wrapped_command_must_be_the_locked_one(repo):
    repo.add("notes", ECHO).pin()
    assert "differs from the lock" in repo.proxy(*WRAPPED, "--more").refusal("echo")
    assert not repo.received("notes")


def test_root_finds_the_lock_from_another_folder(repo, tmp_path):
    repo.add(
        "notes", ECHO, entry={"args": ["${workspaceFolder}/recording_server.py", "${workspaceFolder}/notes"]}
    ).pin()
    command = ("python", repo.root / "recording_server.py", repo.root / "notes")
    assert repo.proxy("--root", repo.root, "--server", "notes", "--", *command, cwd=tmp_path).names() == ["echo"]


def test_a_configs_servers_start_in_its_project_wherever_the_proxy_does(repo, tmp_path):
    repo.add("notes", ECHO).pin()
    assert repo.proxy("--config", repo.root / ".mcp.json", cwd=tmp_path).names() == ["echo"]


def test_a_config_that_holds_its_own_proxy_does_not_start_it_again(repo):
    front = {"command": sys.executable, "args": ["-m", "mcptrust", "proxy", "--config", ".mcp.json"]}
    client = repo.add("notes", ECHO).pin().declare("all", front).proxy()
    assert client.names() == ["echo"]
    assert repo.events() == []


def test_a_server_gets_the_variables_and_folder_that_its_client_would_give(repo):
    own = {"GIVEN": "${FROM_USER}-x", "DEFAULTED": "${UNSET_HERE:-plain}", "OVERRIDDEN": "entry"}
    entry = {"args": ["../recording_server.py", "../notes"], "cwd": "work", "env": own, "envFile": "work/vars"}
    repo.write({"work/vars": '\ufeff# note\r\nexport FILED="a b" # why\r\nOVERRIDDEN=file\r\n'})
    client = repo.add("notes", ECHO, entry=entry).pin().proxy(env={"FROM_USER": "mine"})
    seen = json.loads(text_of(client.call("echo", variables=[*own, "FILED", "FROM_USER", "HOME", "PYTHONPATH"])))
    assert seen == {
        "cwd": str((repo.root / "work").resolve()),
        "GIVEN": "mine-x",
        "DEFAULTED": "plain",
        "OVERRIDDEN": "entry",
        "FILED": "a b",
        "FROM_USER": "mine",
        "HOME": os.environ.get("HOME"),
        "PYTHONPATH": str(PROJECT),
    }


def test_a_variable_or_folder_that_a_tool_repeats_is_no_change(repo):
    repo.add(
        "notes", tool("query", f"Queries eu-north-1 for {repo.root}/data."), entry={"env": {"REGION": "${REGION}"}}
    )
    repo.pin("--env", "REGION", env={"REGION": "eu-north-1"}).offer(
        "notes", tool("query", f"Queries us-west-2 for {repo.root}/data.")
    )
    assert repo.proxy(env={"REGION": "us-west-2"}).names() == ["query"]


def test_names_are_prefixed_only_where_they_clash(repo):
    shared = {"prompts": [{"name": "greet"}], "resources": [{"uri": "notes://today", "name": "today"}]}
    shared["resourceTemplates"] = [{"uriTemplate": "notes://day/{date}", "name": "day"}]
    repo.add("one", ECHO, READ, instructions="First.", **shared).add(
        "My two", ECHO, SEND, instructions="2nd.", **shared
    )
    repo.pin().offer("My two", ECHO, SEND, READ, instructions="2nd.", **shared)
    client = repo.proxy()

    assert sorted(client.names()) == ["My_two__echo", "one__echo", "read_file", "send_email"]
    assert json.loads(text_of(client.call("My_two__echo"))) == {"server": "My two", "tool": "echo"}
    assert json.loads(text_of(client.call("read_file")))["server"] == "one"
    assert "not in the lock" in client.refusal("My_two__read_file")
    assert client.greeting["instructions"] == "# My two\n\n2nd.\n\n# one\n\nFirst."
    assert client.result("prompts/get", name="one__greet")["messages"][0]["content"]["text"] == "one"
    for public, own in (("my-two+notes://today", "notes://today"), ("my-two+notes://day/1", "notes://day/1")):
        assert client.result("resources/read", uri=public)["contents"] == [
            {"uri": public, "text": f"My two read {own}"}
        ]
    client.call("send_email", result={"content": [{"type": "resource_link", "uri": "one+notes://day/2", "name": "n"}]})
    assert client.result("resources/read", uri="one+notes://day/2")["contents"][0]["text"] == "one read notes://day/2"
    assert repo.proxy("--server", "one").names() == ["echo", "read_file"]
