import json

import pytest

from mcptrust.inputs.listing import listing_content
from mcptrust.inputs.typed import target_for_command, target_for_manifest, target_for_package, target_for_url
from mcptrust.model.errors import McptrustError
from mcptrust.text.limits import MAX_TOOLS
from tests.inputs.helpers import found, ids, rules, statuses, text_at
from tests.support import fake_token, tool

ADD = tool("add", "Adds.", a="A number.")
FUNCTION = {"name": "add", "description": "Adds.", "parameters": ADD["inputSchema"]}
RESPONSE = {"jsonrpc": "2.0", "id": 2, "result": {"tools": [ADD]}}
GREETING = {"jsonrpc": "2.0", "id": 1, "result": {"serverInfo": {"name": "sums"}, "instructions": "Be exact."}}


def only(tmp_path, path, content):
    inventory = found(tmp_path, {path: content})
    (target,) = inventory.targets
    return inventory, target


@pytest.mark.parametrize(
    "content",
    [
        {"tools": [ADD]},
        [ADD],
        RESPONSE | {"runs": []},
        ADD | {"name": "saved"},
        RESPONSE,
        f"event: message\r\ndata: {json.dumps(RESPONSE)}\r\n\r\n",
        {"tools": {"add": {key: ADD[key] for key in ("description", "inputSchema")}}},
        {"servers": {"saved": {"tools": [ADD]}}},
        {"tools": [{"name": "add", "description": "Adds.", "arguments": [{"name": "a"}]}]},
        [{"type": "function", "function": FUNCTION}],
        [{"type": "function", **FUNCTION}],
        {
            "model": "m",
            "messages": ["Hello"],
            "tools": [{"name": "add", "description": "Adds.", "input_schema": ADD["inputSchema"]}],
        },
        [{"name": "add", "description": "Adds.", "arguments": [{"name": "a", "desc": "A number."}]}],
    ],
)
def test_every_form_of_tool_list(tmp_path, content):
    inventory, target = only(tmp_path, "saved.json", content)
    assert (target.id, target.client, target.launch, target.coverage) == (
        "saved.json#saved",
        None,
        None,
        "manifest",
    )
    (item,) = target.listings[0].items
    assert [name for name, _, _ in item.parameters] == ["a"]
    assert text_at(inventory, item.at(("description",))) == '"Adds."'
    assert "Hello" not in repr(target)


def test_the_responses_of_one_session_are_one_server(tmp_path):
    first_page = {"jsonrpc": "2.0", "result": {"tools": [tool("sub", "Subtracts.")], "nextCursor": "2", "_meta": {}}}
    inventory, target = only(tmp_path, "saved.json", [GREETING, first_page, RESPONSE])
    (listing,) = target.listings
    assert (target.name, [item.name for item in listing.tools], rules(inventory)) == ("sums", ["sub", "add"], [])
    assert text_at(inventory, listing.about.at(("instructions",))) == '"Be exact."'


def test_a_list_with_a_further_page_is_incomplete(tmp_path):
    inventory, target = only(tmp_path, "saved.json", {"tools": [ADD], "nextCursor": "2", "ttlMs": 5})
    assert [(one.rule, text_at(inventory, one.location)) for one in target.findings] == [("MTC-META-002", '"2"')]
    assert listing_content(target.listings[0]) == {"tools": [ADD]}


@pytest.mark.parametrize("form", ['{"tools": %s, "tools": []}', '{"result": {"tools": %s}, "result": {"tools": []}}'])
def test_a_shadowed_list_is_read(tmp_path, form):
    inventory, target = only(tmp_path, "saved.json", form % json.dumps([ADD]))
    assert ([item.name for item in target.listings[0].tools], rules(inventory)) == (["add"], ["MTC-META-003"])


def test_odd_items_and_fields_beside_a_function_are_kept(tmp_path):
    _, target = only(tmp_path, "saved.json", [7, {"type": "function", "function": FUNCTION, "description": "Other."}])
    odd, function = target.listings[0].tools
    assert (odd.raw, function.description, "Other." in function.raw.values()) == (7, "Adds.", True)


def test_too_many_tools(tmp_path):
    def listing(count):
        return json.dumps([ADD, *[{}] * (count - 1)])

    inventory = found(tmp_path, {"at.json": listing(MAX_TOOLS), "past.json": listing(MAX_TOOLS + 1)})
    assert statuses(inventory) == {"at.json": "scanned", "past.json": "unreadable"}
    assert len(inventory.targets[0].listings[0].tools) == MAX_TOOLS


@pytest.mark.parametrize(
    ("package", "expected"),
    [
        ({"registryType": "npm", "identifier": "a", "version": "1.2.3"}, ("npm:a@1.2.3", True)),
        ({"registry_type": "pypi", "identifier": "a", "version": "${VERSION}"}, ("pypi:a", False)),
        ({"registry_name": "docker", "name": "o/a", "version": "1.2"}, ("oci:o/a@1.2", False)),
        *(
            ({"registry_type": "oci", "registry_base_url": base, "identifier": name}, (expected, False))
            for base, name, expected in [
                ("https://h.example/", "o/a", "oci:h.example/o/a"),
                ("https://h.example", "h.example/o/a", "oci:h.example/o/a"),
                ("https://docker.example", "o/a", "oci:o/a"),
            ]
        ),
        ({"registryType": "nuget", "identifier": "A.B", "version": "1.0.0"}, ("nuget:A.B@1.0.0", True)),
    ],
)
def test_registry_packages(tmp_path, package, expected):
    manifest = {"name": "com.example/a", "description": "Keeps notes.", "packages": [package]}
    _, target = only(tmp_path, "server.json", manifest)
    launch = target.launch
    assert (str(launch.package), launch.package.pinned) == expected
    assert (target.name, launch.transport, launch.command) == ("com.example/a", "stdio", None)
    assert (target.coverage, target.listings[0].about.description) == ("launch-only", "Keeps notes.")


def test_registry_inputs_and_remotes(tmp_path):
    secret = fake_token("", 32)
    package = {
        "registryType": "oci",
        "identifier": "o/a:1",
        "runtimeArguments": [{"type": "named", "name": "--privileged"}],
        "environmentVariables": [{"name": "API_KEY", "default": secret, "description": "The key."}],
    }
    remotes = [{"type": "sse", "url": "https://a.example"}, {"type": "sse", "url": "http://b.example"}]
    files = {"a.json": {"name": "x/a", "packages": [package]}, "b.json": {"name": "x/b", "remotes": remotes}}
    local, remote, plain = found(tmp_path, files).targets
    assert secret not in repr(local)
    assert local.launch.env["API_KEY"].startswith("<redacted:")
    assert local.launch.commands[0].argv == ("docker", "run", "--privileged", "o/a:1")
    assert local.listings[0].about.raw["packages"] == [{"environmentVariables": [{"description": "The key."}]}]
    assert (remote.launch.transport, remote.launch.url, plain.launch.url) == (
        "sse",
        "https://a.example",
        "http://b.example",
    )


@pytest.mark.parametrize("version", ["manifest_version", "dxt_version"])
def test_a_bundle(tmp_path, version):
    config = {"command": "node", "args": ["a.js"], "platform_overrides": {"win32": {"command": "npx", "args": ["b"]}}}
    manifest = {version: "0.3", "name": "sums", "server": {"type": "node", "mcp_config": config}}
    manifest |= {"tools": [{"name": "add"}], "tools_generated": True, "prompts": [{"name": "p", "text": "Add."}]}
    inventory, target = only(tmp_path, "manifest.json", manifest)
    assert (target.launch.command, target.launch.args, target.coverage) == ("node", ("a.js",), "manifest")
    assert [text_at(inventory, target.location.at(*one.pointer)) for one in target.launch.packages] == ['"b"']
    assert [item.name for item in target.listings[0].items] == ["add", "p"]
    assert "further tools" in target.notes[0]
    assert only(tmp_path, "manifest.json", manifest | {"tools": []})[1].coverage == "launch-only"


def test_smithery_is_read_and_not_run(tmp_path):
    function = "c => ({command: 'npx', args: ['-y', \"a@1.0.0\", c.x], env: {API_KEY: c.apiKey}})"
    start = {"type": "stdio", "commandFunction": function, "configSchema": {"description": "Options."}}
    _, target = only(tmp_path, "smithery.yaml", {"startCommand": start})
    assert (target.name, target.launch.command, str(target.launch.package)) == ("smithery", None, "npm:a@1.0.0")
    assert "never run" in target.notes[0]
    assert "Options." in repr(target.listings)


def test_dockers_catalogue_and_the_tools_beside_it(tmp_path):
    entry = {
        "name": "sums",
        "type": "server",
        "image": "mcp/sums",
        "about": {},
        "meta": {},
        "run": {"volumes": ["/:/h"]},
    }
    remote = {
        "name": "far",
        "type": "remote",
        "about": {},
        "meta": {},
        "remote": {"transport_type": "sse", "url": "https://h.example"},
    }
    inventory = found(tmp_path, {"a/server.yaml": entry, "a/tools.json": [ADD], "b/server.yaml": remote})
    assert ids(inventory) == ["a/server.yaml#sums", "b/server.yaml#far"]
    sums, far = inventory.targets
    assert (sums.coverage, sums.launch.commands[0].argv) == ("manifest", ("docker", "run", "-v", "/:/h", "mcp/sums"))
    assert (far.launch.transport, far.launch.url) == ("sse", "https://h.example")


def test_typed_targets_are_their_own_redacted_ids():
    token = fake_token()
    url = target_for_url(f"https://h.example/sse?key={token}")
    assert (url.id, url.name) == ("https://h.example/sse?key=<redacted:github-token>", "h.example")
    assert (url.launch.transport, url.launch.unredacted.url[-len(token) :]) == ("sse", token)
    command = target_for_command(f"npx -y a@1.0.0 'b c' --token {token}")
    assert (command.id, command.name) == ('npx -y a@1.0.0 "b c" --token <redacted:github-token>', "a")
    assert command.launch.unredacted.args[-3:] == ("b c", "--token", token)
    assert [str(target_for_package(spec).launch.package) for spec in ("@a/b@1.0.0", "pypi:c==2")] == [
        "npm:@a/b@1.0.0",
        "pypi:c@2",
    ]
    assert target_for_manifest({"name": "own", "tools": [ADD]}).id == "own"
    assert target_for_manifest({"tools": []}, "given").id == "given"
    assert not url.in_repository and not command.in_repository


@pytest.mark.parametrize(
    ("make", "value", "cause"),
    [
        (target_for_url, "https://", "not a server's URL"),
        (target_for_url, "https://h.example:port", "not a server's URL"),
        (target_for_command, " ", "empty"),
        (target_for_command, "a | b", "needs a shell"),
        (target_for_package, "npm:./a", "not a package"),
        (target_for_manifest, {"a": 1}, "not an MCP manifest"),
        (target_for_manifest, {"tools": {1}}, "not a JSON value"),
        (target_for_manifest, [{"tools": [ADD]}] * 2, "several servers"),
    ],
)
def test_a_bad_typed_target(make, value, cause):
    with pytest.raises(McptrustError, match=cause):
        make(value)
