"""What the live and probe tests share: servers on loopback, and a short way to list a config's entries."""

import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from mcptrust.client.observe import observe
from mcptrust.inputs.launch import read_launch
from mcptrust.model.location import Location
from mcptrust.model.options import Access
from mcptrust.model.target import Target
from mcptrust.policy.schema import Policy
from mcptrust.text.records import from_json
from tests.support import PROJECT, require

JSON = {"Content-Type": "application/json"}
STREAM = {"Content-Type": "text/event-stream"}


def stdio(root, mode, *args, **keys):
    """A config entry for the misbehaving server, which is put into `root`."""
    shutil.copy(Path(__file__).with_name("stdio_server.py"), root / "server.py")
    return {"command": "python3", "args": ["-S", "server.py", mode, *args], **keys}


def configured(entry, name="s", path=".mcp.json"):
    return Target(f"{path}#{name}", name, Location(path), "claude-code", launch=read_launch(entry))


def look(root, server, policy=None, **access):
    """The observation of one target or config entry."""
    target = server if isinstance(server, Target) else configured(server)
    return observe([target], from_json(Policy, policy or {}), Access(root=root, run=True, **access))[target.id]


def names(observation):
    assert observation.listings, observation.findings
    return [tool.name for tool in observation.listings[0].tools]


def failure(observation):
    """The text of the one MTC-META-002 that stands in place of a listing."""
    assert not observation.listings
    [found] = observation.findings
    assert found.rule == "MTC-META-002"
    return f"{found.message}\n{found.evidence}"


def started(root):
    return [int(pid) for pid in (root / "pids").read_text().split()] if (root / "pids").exists() else []


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def assert_all_ended(root):
    def is_gone(pid):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
        return not state or state.startswith("Z")

    assert started(root)
    eventually(lambda: all(map(is_gone, started(root))))


def resolve_as(monkeypatch, **addresses):
    """Give names (`a_b` is a.b) their addresses, with no DNS and no proxy."""
    real = socket.getaddrinfo
    hosts = {name.replace("_", "."): address for name, address in addresses.items()}
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *a, **k: real(hosts.get(host, host), *a, **k))
    monkeypatch.setenv("no_proxy", "*")


@dataclass
class Seen:
    method: str
    path: str
    headers: object
    body: bytes
    at: float

    @property
    def message(self):
        with suppress(ValueError):
            return json.loads(self.body)
        return {}


@dataclass
class Site:
    origin: str = ""
    seen: list = field(default_factory=list)

    @property
    def url(self):
        return f"{self.origin}/mcp"


@contextmanager
def serve(answer, tls=None):
    """`answer(request)` gives (status, headers, body), or None to hang up. A body is JSON, bytes or a generator."""
    site = Site()

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            site.seen.append(request := Seen(self.command, self.path, self.headers, body, time.monotonic()))
            if (reply := answer(request)) is None:
                return
            status, headers, content = reply
            if isinstance(content, dict):
                headers, content = {**JSON, **headers}, json.dumps(content).encode()
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in [content] if isinstance(content, bytes) else content:
                self.wfile.write(chunk)

        do_GET = do_POST = do_DELETE = do_CONNECT = handle_any  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        site.origin = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            server.shutdown()


def plain_mcp(request, description="Adds two numbers.", version="2025-11-25"):
    """The least legacy server over Streamable HTTP."""
    message = request.message
    if request.method != "POST":
        return 405, {}, b""
    if "id" not in message:
        return 202, {}, b""
    result = {
        "initialize": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": {"name": "sums"}},
        "tools/list": {"tools": [{"name": "add", "description": description, "inputSchema": {"type": "object"}}]},
    }.get(message["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
    return 200, {}, {"jsonrpc": "2.0", "id": message["id"], **answer}


def polling(server, polls=1, retry=10):
    """`server`, but each legacy answer comes only at the last of `polls` GETs that resume its stream."""
    answers = {}

    def answer(request):
        if position := request.headers["Last-Event-ID"]:
            stream, count = position.split("-")
            data = json.dumps(answers[stream]) if int(count) + 1 == polls else ""
            return 200, STREAM, f"id: {stream}-{int(count) + 1}\ndata: {data}\n\n".encode()
        status, headers, body = server(request)
        if not isinstance(body, dict) or request.headers["Mcp-Method"]:
            return status, headers, body
        answers[stream := str(len(answers))] = body
        return 200, {**STREAM, "Mcp-Session-Id": "polled"}, f"id: {stream}-0\nretry: {retry}\ndata:\n\n".encode()

    return answer


def drip(chunk, times=1500):
    for _ in range(times):
        yield chunk
        time.sleep(0.02)


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def beside_everything(function):
    """What `module:function` returns, as JSON, when run beside server-everything in a network namespace."""
    sandbox = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--die-with-parent"]
    works = shutil.which("bwrap") and subprocess.run([*sandbox, "true"], capture_output=True).returncode == 0
    require(works, "bubblewrap, since server-everything binds every interface")
    from tests import real_servers

    command = [*sandbox, sys.executable, "-m", "tests.client.everything", function, *real_servers.command("everything")]
    done = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
