"""A stdio MCP server that writes down every line that it is sent, and does what a call's arguments say.

    recording_server.py NAME [legacy|modern|fragile|silent|mute]

It lists NAME.listing, read anew each time, and appends to NAME.received. `fragile` dies of `server/discover`, `silent`
ignores it, and `mute` answers nothing at all. A client that declares MCP Apps gets the listing's `with_apps`.
"""

import json
import os
import sys
from pathlib import Path

NAME, ERA = sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else "legacy"
META = "io.modelcontextprotocol/"
LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"listChanged": True, "subscribe": True},
    "logging": {},
    "completions": {},
}
streams = {}
waiting = {}
extensions = {}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def content():
    listing = json.loads(Path(f"{NAME}.listing").read_text())
    return listing | (listing.get("with_apps", {}) if f"{META}ui" in extensions else {})


def publish(method, params):
    topic = "resourceSubscriptions" if method.endswith("updated") else f"{method.split('/')[1]}ListChanged"
    if ERA != "modern" or not method.endswith(("updated", "list_changed")):
        send(method=method, params=params)
    for stream, wanted in streams.items():
        if wanted.get(topic):
            send(method=method, params={**params, "_meta": {f"{META}subscriptionId": stream}})


def call(request_id, params):
    """The result; None for no answer, or none yet."""
    order = params.get("arguments") or {}
    if "die" in order:
        os._exit(3)
    for method, values in order.get("notify", ()):
        publish(method, values)
    if "progress" in order:
        send(method="notifications/progress", params={"progressToken": params["_meta"]["progressToken"], "progress": 1})
    if "line" in order:
        print(order["line"].replace("ID", json.dumps(request_id)), flush=True)
    elif "ask" in order and ERA != "modern":
        waiting[f"ask-{request_id}"] = request_id
        send(id=f"ask-{request_id}", **order["ask"])
    elif "ask" in order and "inputResponses" not in params:
        return {"resultType": "input_required", "inputRequests": {"one": order["ask"]}, "requestState": "kept"}
    elif "ask" in order:
        return text(params["inputResponses"]["one"] if params["requestState"] == "kept" else "lost its state")
    elif "error" in order:
        send(id=request_id, error=order["error"])
    elif "variables" in order:
        return text({"cwd": str(Path.cwd()), **{name: os.environ.get(name) for name in order["variables"]}})
    elif "hang" not in order:
        return order.get("result") or text({"server": NAME, "tool": params["name"]})
    return None


def greet(method, params):
    declared = params["capabilities"] if method == "initialize" else params["_meta"][f"{META}clientCapabilities"]
    extensions.update(declared.get("extensions", {}))
    about = {"capabilities": CAPABILITIES, **{key: one for key, one in content().items() if key == "instructions"}}
    info = {"name": NAME, "version": "1.2.3"}
    if method == "initialize":
        return {"protocolVersion": params["protocolVersion"], "serverInfo": info, **about}
    return {"supportedVersions": ["2026-07-28"], "_meta": {f"{META}serverInfo": info}, **about}


def answer(request_id, method, params):
    if (f"{META}protocolVersion" in params.get("_meta", {})) != (ERA == "modern"):
        if ERA == "fragile":
            os._exit(1)
        return None if ERA == "silent" else send(id=request_id, error={"code": -32601, "message": "not my era"})
    if method in ("initialize", "server/discover"):
        return greet(method, params)
    if method in LISTS:
        items = content().get(LISTS[method], [])
        return {LISTS[method]: items} if items != "fail" else send(id=request_id, error={"code": 1, "message": "no"})
    if method == "subscriptions/listen":
        streams[request_id] = params["notifications"]
        granted = {"notifications": params["notifications"], "_meta": {f"{META}subscriptionId": request_id}}
        return send(method="notifications/subscriptions/acknowledged", params=granted)
    if method == "resources/read":
        return {"contents": [{"uri": params["uri"], "text": content().get("body", f"{NAME} read {params['uri']}")}]}
    if method == "prompts/get":
        return {"messages": [{"role": "user", "content": {"type": "text", "text": content().get("body", NAME)}}]}
    if method == "completion/complete":
        return {"completion": {"values": [NAME, *map(str, params["ref"].values())]}}
    return call(request_id, params) if method == "tools/call" else {}


for line in sys.stdin:
    with Path(f"{NAME}.received").open("a") as record:
        record.write(line)
    message = json.loads(line)
    if ERA == "mute":
        continue
    if message.get("method") == "notifications/cancelled":
        streams.pop(message["params"]["requestId"], None)
    elif "method" not in message and message["id"] in waiting:
        send(id=waiting.pop(message["id"]), result=text(message.get("result", message.get("error"))))
    elif "method" in message and "id" in message:
        result = answer(message["id"], message["method"], message.get("params") or {})
        if result is not None:
            send(id=message["id"], result={"resultType": "complete", **result} if ERA == "modern" else result)
