"""Run inside a network namespace: start server-everything on both HTTP transports, and call a test's function."""

import json
import os
import pkgutil
import socket
import subprocess
import sys

from tests.client.support import eventually

function, *command = sys.argv[1:]
assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
PORTS = {"streamableHttp": 3001, "sse": 3002}


def is_up(port):
    with socket.socket() as knock:
        return knock.connect_ex(("127.0.0.1", port)) == 0


for transport, port in PORTS.items():
    quiet = subprocess.DEVNULL
    subprocess.Popen([*command, transport], env={**os.environ, "PORT": str(port)}, stdout=quiet, stderr=quiet)
eventually(lambda: all(map(is_up, PORTS.values())))
print(json.dumps(pkgutil.resolve_name(function)("http://127.0.0.1:3001/mcp", "http://127.0.0.1:3002/sse")))
