"""An endpoint that is sound but for the faults that it is given. It is its own authorization server."""

import itertools
import secrets
import time

from tests.client.support import STREAM, plain_mcp

TOKEN = "the-owners-own-token"
OWNER = {"Authorization": f"Bearer {TOKEN}"}
TRACE = 'Traceback (most recent call last):\n  File "server.py", line 3, in parse'


def error(status, code, message="Refused", request=None):
    return (
        status,
        {},
        {"jsonrpc": "2.0", "id": request and request.message.get("id"), "error": {"code": code, "message": message}},
    )


class Faulty:
    def __init__(self, *faults, version="2025-11-25", issuer=None):
        self.has = set(faults).__contains__
        self.version = version
        self.issuer = issuer
        self.sessions = set()
        self.counter = itertools.count(1)
        self.lists_in_a_row = 0

    def __call__(self, request):
        reply = self.metadata(request) or self.gate(request) or self.abuse(request) or self.converse(request)
        if reply == "hang up":
            return None
        extra = {} if self.has("sniffable") else {"X-Content-Type-Options": "nosniff"}
        extra |= {} if self.has("no-hsts") else {"Strict-Transport-Security": "max-age=600"}
        return reply[0], {**reply[1], **extra, "Server": "nginx/1.25.3" if self.has("banner") else "nginx"}, reply[2]

    def origin(self, request):
        return f"{'https' if self.has('tls') else 'http'}://{request.headers['Host']}"

    def metadata(self, request):
        origin = self.origin(request)
        if request.path == "/.well-known/oauth-protected-resource/mcp" and not self.has("no-resource"):
            issuers = [] if self.has("no-issuers") else [self.issuer or f"{origin}/tenant"]
            resource = "https://other.invalid" if self.has("other-resource") else f"{origin}/mcp"
            return 200, {}, {"resource": resource, "authorization_servers": issuers}
        if request.path == "/tenant/.well-known/openid-configuration" and not self.has("no-issuer"):
            document = {
                "issuer": "https://other.invalid" if self.has("other-issuer") else f"{origin}/tenant",
                "token_endpoint": f"http{'' if self.has('plain-issuer') else 's'}://id.invalid/token",
                "code_challenge_methods_supported": ["plain" if self.has("no-pkce") else "S256"],
            }
            return 200, {}, document
        return None if request.path.startswith("/mcp") else (404, {}, b"")

    def gate(self, request):
        token = request.headers.get("Authorization", "")
        admitted = (
            token == OWNER["Authorization"]
            or self.has("open")
            or (token and self.has("any-token"))
            or (token.endswith(".") and self.has("alg-none"))
            or ("access_token=" in request.path and self.has("query-token"))
        )
        if not admitted:
            return (200, {}, b"<html>Sign in</html>") if token and self.has("login-page") else (401, {}, b"")
        if request.headers["Origin"] and not self.has("any-origin"):
            return 400 if self.has("origin-400") else 403, {}, b""
        if request.headers["Host"].startswith("evil") and not self.has("any-host"):
            return 421, {}, b""
        if request.method == "GET":
            return (200, STREAM, b"event: endpoint\ndata: /post\n\n") if self.has("sse") else (405, {}, b"")
        return None

    def abuse(self, request):
        is_list = request.message.get("method") == "tools/list"
        self.lists_in_a_row = self.lists_in_a_row + 1 if is_list else 0
        if self.lists_in_a_row > 12 and not self.has("unlimited"):
            return 429, {"Retry-After": "1"}, b""
        if len(request.body) > 500_000:
            time.sleep(0.6 if self.has("large-slow") else 0)
            return "hang up" if self.has("large-reset") else (500 if self.has("large-500") else 413, {}, b"")
        if request.body.count(b"{") > 60:
            return "hang up" if self.has("nested-reset") else (500 if self.has("nested-500") else 400, {}, b"")
        if request.method == "POST" and not request.message:
            leaks = {"trace": TRACE, "path": "in /srv/app/main.py", "framework": "Werkzeug/3.0.1"}
            return error(400, -32700, next((text for fault, text in leaks.items() if self.has(fault)), "Parse error"))
        return None

    def converse(self, request):
        if self.version == "2026-07-28":
            return self.modern(request)
        session = request.headers["Mcp-Session-Id"]
        if request.message.get("method") == "initialize":
            self.sessions.add(
                session := f"session-{next(self.counter):012}" if self.has("counter") else secrets.token_hex(16)
            )
            return 200, {"Mcp-Session-Id": session}, plain_mcp(request, version=self.version)[2]
        if session not in self.sessions and not self.has("any-session" if session else "no-session"):
            return error(404 if session else 400, -32000)
        if request.headers["MCP-Protocol-Version"] == "1999-01-01" and not self.has("any-version"):
            return error(400, -32000)
        if request.method == "DELETE":
            self.sessions -= set() if self.has("immortal") else {session}
            return 200, {}, b""
        return plain_mcp(request)

    def modern(self, request):
        params = request.message.get("params")
        meta = params.get("_meta", {}) if isinstance(params, dict) else {}
        version = meta.get("io.modelcontextprotocol/protocolVersion")
        if version != request.headers["MCP-Protocol-Version"] and not self.has("no-mismatch"):
            return error(400, -32020)
        if version != self.version:
            return error(400, -32000 if self.has("wrong-code") else -32022)
        if request.message["method"] == "server/discover":
            return (
                200,
                {},
                {"id": request.message["id"], "result": {"supportedVersions": [version], "capabilities": {}}},
            )
        return plain_mcp(request)
