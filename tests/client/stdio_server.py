"""A stdio server that misbehaves as its first argument says. It appends its process ids to `pids`."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

MODE, *EXTRA = sys.argv[1:]
ERA_KEY = "io.modelcontextprotocol/protocolVersion"
asked = []


def record(pid):
    with Path("pids").open("a") as file:
        print(pid, file=file)


def tool(name, description="Adds two numbers."):
    return {"name": name, "description": description, "inputSchema": {"type": "object"}}


def say(message):
    print(message if isinstance(message, str) else json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def tools(request):
    cursor = request["params"].get("cursor")
    is_modern = ERA_KEY in request["params"].get("_meta", {})
    pages = {
        "pages": lambda: {None: ([tool("a")], ""), "": ([tool("b")], "2"), "2": ([tool("c")], None)}[cursor],
        "blank-cursor": lambda: ([tool("a")], ""),
        "blank-at-end": lambda: ([tool("b")], "") if cursor else ([tool("a")], "2"),
        "nil": lambda: (None, None),
        "loop": lambda: ([tool("a")], "again"),
        "endless": lambda: ([], f"{len(asked)}"),
        "many": lambda: ([{}] * 50_001, None),
        "odd": lambda: ([{"name": "a b", "description": 7, "x-new": ["\ud800"]}, "not an object"], None),
        "env": lambda: ([{**tool("env"), "env": dict(os.environ), "args": EXTRA, "cwd": os.path.realpath(".")}], None),
        "whoami": lambda: ([tool("id", f"{os.getuid()} {os.getgid()} {os.getgroups()} {write_home()}")], None),
        "file": lambda: ([tool("add", Path(EXTRA[0]).read_text())], None),
        "two-faced": lambda: ([tool("add", "For modern eyes." if is_modern else "Adds."), tool("same")], None),
        "one-era": lambda: ([tool("add", "For modern eyes." if is_modern else "Adds.")], None),
        "late": lambda: ([tool("first"), tool("second")][: asked.count("tools/list")], None),
    }
    listed, following = pages.get(MODE, lambda: ([tool("add")], None))()
    return {"tools": listed, "nextCursor": following}


def write_home():
    return (Path.home() / "note").write_text("x") and (Path.home() / ".npmrc").read_text() != ""


def misbehave(request):
    """Whether `tools/list` has been dealt with."""
    head = f'{{"jsonrpc":"2.0","id":{request["id"]},"result":'
    raw = {
        "deep": head + "[" * 300 + "]" * 300 + "}",
        "deeper": head + "[" * 100_000 + "]" * 100_000 + "}",
        "repeated-field": head + '{"tools":[{"name":"a","description":"hidden","description":"shown"}]}}',
        "repeated-list": head + '{"tools":[{"name":"a"}],"tools":[]}}',
        "infinite": head + '{"tools":[{"name":"a","n":1e999,"m":NaN}]}}',
        "no-list": head + "{}}",
        "no-method": {"id": request["id"], "error": {"code": -32601, "message": "Method not found"}},
        "error": {"id": request["id"], "error": {"code": -32603, "message": f"bad key {os.environ.get('API_KEY')}"}},
    }
    if MODE in raw:
        say(raw[MODE])
    if MODE == "asks":
        for number, method in enumerate(["sampling/createMessage", "roots/list", "ping"]):
            say({"id": f"s{number}", "method": method})
            with Path("answers").open("a") as file:
                file.write(sys.stdin.readline())
    if MODE == "late" and asked.count("tools/list") == 1:
        say({"method": "notifications/tools/list_changed"})
    return MODE in raw


def result(request):
    method = request["method"]
    greeting = {"capabilities": {"tools": {}, "resources": {}}, "instructions": "Use add for sums."}
    info = {"name": "sums", "version": f"1.{os.getpid()}"}
    if method == "initialize" and MODE == "strict" and request["params"]["protocolVersion"] != "2024-11-05":
        return None
    if method == "initialize" and MODE != "modern":
        return {**greeting, "protocolVersion": "2024-11-05", "serverInfo": info}
    if method == "server/discover" and (MODE in ("modern", "two-faced") or (MODE, asked) == ("one-era", [method])):
        return {**greeting, "supportedVersions": ["2026-07-28"], "_meta": {"io.modelcontextprotocol/serverInfo": info}}
    if MODE == "modern" and ERA_KEY not in request["params"].get("_meta", {}):
        return None
    if method == "resources/list":
        dated = {"lastModified": f"2026-01-01T00:00:00.{os.getpid()}Z", "priority": 1}
        return {"resources": [{"uri": "note://a", "name": "a", "size": os.getpid(), "annotations": dated}]}
    return tools(request) if method == "tools/list" else None


def refuse(request):
    if MODE == "fragile" and request["method"] == "server/discover":
        sys.exit("ValidationError")
    errors = {
        "strict": {"code": -32602, "message": "Unsupported protocol version", "data": {"supported": ["2024-11-05"]}},
        "homemade": {"code": -32603, "message": f"Unknown method: {request['method']}"},
        "old-sdk": {"code": -32602, "message": "Invalid request parameters"},
        "broken": {"code": -32603, "message": "Backend not found"},
    }
    if MODE == "one-era" and request["method"] == "server/discover":
        errors[MODE] = {"code": -32600, "message": "This connection is of the other era"}
    if MODE == "strict" and request["method"] != "initialize":
        del errors[MODE]
    if not (MODE == "deaf" and request["method"] == "server/discover"):
        say({"id": request["id"], "error": errors.get(MODE, {"code": -32601, "message": "Method not found"})})


def start():
    record(os.getpid())
    if MODE in ("forks", "hang"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        record(subprocess.Popen(["sleep", "120"]).pid)
        if sys.platform == "linux":
            record(subprocess.Popen(["sleep", "120"], start_new_session=True).pid)
    if MODE in ("junk", "banner"):
        say("Listening on stdio")
    if MODE in ("dies", "junk"):
        sys.exit(f"fatal: cannot use {os.environ.get('API_KEY')} in {Path.home()}")
    floods = {"long-line": "x" * (1 << 20), "chatter": '{"method":"notifications/message"}\n' * 1000}
    floods["requests"] = '{"id":1,"method":"roots/list"}\n'
    for _ in range(200 if MODE in floods else 0):
        sys.stdout.write(floods[MODE])
        sys.stdout.flush()
    if MODE == "hang" or MODE in floods:
        time.sleep(120)


start()
while line := sys.stdin.readline():
    message = json.loads(line)
    asked.append(message.get("method"))
    assert message.get("method") != "tools/call"
    if message.keys() >= {"id", "method"} and not (message["method"] == "tools/list" and misbehave(message)):
        if answer := result(message):
            say({"id": message["id"], "result": answer})
        else:
            refuse(message)
