"""Servers built on the `mcp` SDK, an authorization server among them."""

import secrets
import socket
import threading
import time
from contextlib import contextmanager

import uvicorn
from mcp.server.auth.provider import AccessToken, AuthorizationCode, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken

from tests.client.support import eventually


@contextmanager
def run_app(make_app, **tls):
    """Serve `make_app(origin)` on loopback, and yield the origin."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        origin = f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(make_app(origin), log_config=None, timeout_graceful_shutdown=1, **tls)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        eventually(lambda: server.started)
        try:
            yield origin
        finally:
            server.should_exit = True
            thread.join()


def sums(**options):
    server = MCPServer("sums", instructions="Use add for sums.", log_level="CRITICAL", **options)

    @server.tool()
    def add(a: int, b: int) -> int:
        """Adds two numbers."""
        return a + b

    return server


def protected(origin, provider):
    """`sums` behind OAuth, as its own authorization server."""
    settings = AuthSettings(
        issuer_url=origin,
        resource_server_url=f"{origin}/mcp",
        required_scopes=["read"],
        validate_token_resource=True,
        client_registration_options=ClientRegistrationOptions(enabled=provider.registers),
    )
    return sums(auth=settings, auth_server_provider=provider)


class AnyLoopbackPort(OAuthClientInformationFull):
    """A native client, whose redirect port RFC 8252 leaves free."""

    def validate_redirect_uri(self, redirect_uri):
        assert redirect_uri.host == "127.0.0.1"
        return redirect_uri


class Provider:
    """Approves every login at once. The SDK checks PKCE, the redirect and the token's resource."""

    def __init__(self, registers=True):
        self.registers = registers
        given = {"redirect_uris": ["http://127.0.0.1/callback"], "token_endpoint_auth_method": "none", "scope": "read"}
        self.clients = {"given": AnyLoopbackPort(client_id="given", **given)}
        self.codes = {}
        self.tokens = {}

    def issue(self, resource, client_id="given"):
        token = secrets.token_urlsafe(24)
        self.tokens[token] = AccessToken(token=token, client_id=client_id, scopes=["read"], resource=resource)
        return token

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_urlsafe(24)
        kept = params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 300, **kept
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        del self.codes[authorization_code.code]
        return OAuthToken(access_token=self.issue(authorization_code.resource, client.client_id))

    async def load_access_token(self, token):
        return self.tokens.get(token)
