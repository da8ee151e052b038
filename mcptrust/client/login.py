"""`--login`: OAuth's authorization-code flow, with a callback on loopback. The token is only ever in memory.

The steps are the official SDK's. Its requests go through `net`, since the server chooses every address.
"""

import asyncio
import queue
import secrets
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit

import httpx2
from mcp.client import oauth as sdk

from mcptrust.client import oauth
from mcptrust.client.destination import Endpoint
from mcptrust.client.scrub import Scrubber, without_credentials
from mcptrust.net.errors import ServerError
from mcptrust.net.guard import Guard, is_secure, origin_of
from mcptrust.net.http import Reply, fetch
from mcptrust.net.loopback import listen
from mcptrust.net.threads import spawn
from mcptrust.text.escape import log_line

WAIT_SECONDS = 300.0
"""How long a person gets in the browser."""

_ONE_AT_A_TIME = threading.Lock()


class LoginError(ServerError):
    def __init__(self, cause: str, *, detail: str = "") -> None:
        super().__init__(f"could not be logged in to ({cause})", detail=detail)


class _GuardedTransport(httpx2.AsyncBaseTransport):
    def __init__(self, guard: Guard, timeout: float) -> None:
        self._guard = guard
        self._timeout = timeout

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {name: value for name, value in request.headers.items() if name not in ("host", "content-length")}
        return self.send(request.method, str(request.url), headers, await request.aread())

    def send(self, method: str, url: str, headers: dict[str, str], body: bytes = b"") -> httpx2.Response:
        """A body holds secrets, so it follows no redirect."""
        if not is_secure(url):
            raise LoginError("an OAuth address is not https", detail=url)

        def read(reply: Reply) -> httpx2.Response:
            content = b"" if reply.is_stream else reply.start(oauth.MAX_DOCUMENT_BYTES)
            return httpx2.Response(reply.status, content=content)

        deadline = time.monotonic() + self._timeout
        return fetch(self._guard, method, url, headers, body or None, read=read, deadline=deadline, follow=not body)


class _Callback:
    """Any web page can call the redirect URI, so only a call with the right state counts."""

    def __init__(self) -> None:
        self.state = secrets.token_hex()
        self.paths: queue.SimpleQueue[str] = queue.SimpleQueue()

    def __call__(self, path: str) -> tuple[int, str]:
        if not secrets.compare_digest(_parameter(path, "state").encode(), self.state.encode()):
            return 400, "This is not the login that mcptrust is waiting for."
        self.paths.put(path)
        return 200, "You can close this tab and go back to the terminal."


def log_in(endpoint: Endpoint, challenge: str, client_id: str | None, timeout: float, scrubber: Scrubber) -> str:
    """An access token for the endpoint. The scrubber learns every secret of the exchange."""
    url, transport = without_credentials(endpoint.url), _GuardedTransport(endpoint.guard, timeout)
    if not is_secure(url):
        raise LoginError("a token would travel over plain http")
    refusal = httpx2.Response(401, headers={"WWW-Authenticate": challenge.encode("ascii", "replace").decode()})
    callback = _Callback()
    try:
        with _ONE_AT_A_TIME, listen(callback) as origin:
            # Clients are registered for this path. One login at a time, on a new port, cannot be mixed up with another.
            settings = sdk.ServerSettings(redirect_uri=f"{origin}/callback", allow_fixed_redirect_uri=True)
            context = sdk.StepContext(
                server_url=url,
                settings=replace(settings, resource=_resource(transport, url, challenge)),
                client_name="mcptrust",
                challenge=sdk.Challenge.from_response(refusal, url),
                http_client_factory=lambda: httpx2.AsyncClient(transport=transport, trust_env=False),
            )
            return asyncio.run(_authorize(context, client_id, endpoint.guard, callback, scrubber))
    except sdk.PreRegistrationRequiredError:
        raise LoginError("it does not register clients, so pass --client-id") from None
    except (sdk.OAuthError, ValueError) as error:
        # The SDK's second sentence advises its own options.
        parts = (str(error).partition(". ")[0], getattr(error, "description", None))
        raise LoginError("OAuth failed", detail=": ".join(filter(None, parts))) from None


async def _authorize(
    context: sdk.StepContext, client_id: str | None, guard: Guard, callback: _Callback, scrubber: Scrubber
) -> str:
    steps = sdk.OAuthSteps()
    discovery = await steps.discover(context)
    server, scopes = discovery.authorization_server, await steps.select_scopes(context, discovery)
    guard.check_url(server.authorization_endpoint or "")
    given = sdk.RegisteredClient(issuer=server.issuer, client_id=client_id) if client_id else None
    client = given or await steps.get_client(context, discovery, scopes)
    pending = await steps.start_authorization(context, discovery, client, scopes)
    callback.state = pending.state
    _open_browser(pending.url)
    try:
        path = callback.paths.get(timeout=WAIT_SECONDS)
    except queue.Empty:
        raise LoginError("the browser did not come back in time") from None
    for secret in (_parameter(path, "code"), pending.code_verifier, client.client_secret or ""):
        scrubber.add_credential(secret)
    tokens = await steps.finish_authorization(context, pending, path)
    scrubber.add_credential(tokens.access_token)
    return tokens.access_token


def _resource(transport: _GuardedTransport, url: str, challenge: str) -> str:
    """What the token is for. The SDK alone would refuse a parent path of the URL, which other clients accept."""
    for location in oauth.resource_metadata_urls(url, challenge):
        response = transport.send("GET", location, {"Accept": "application/json"})
        if response.is_success and (resource := (oauth.read_document(response.content) or {}).get("resource")):
            if not oauth.covers(resource, url):
                raise LoginError("its metadata asks for a token for another resource", detail=str(resource))
            return str(resource)
    return f"{origin_of(url)}{urlsplit(url).path}"


def _parameter(path: str, name: str) -> str:
    return dict(parse_qsl(path.partition("?")[2])).get(name, "")


def _open_browser(url: str) -> None:
    print(log_line(f"To log in, open {url}"), file=sys.stderr, flush=True)
    # A process of its own keeps the browser's output out of the report, and -I keeps the repository off its path.
    quiet = subprocess.DEVNULL
    with suppress(OSError, ValueError):
        command = [sys.executable, "-I", "-m", "webbrowser", "-t", url]
        spawn(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet).wait)
