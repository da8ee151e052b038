"""Active checks are for a server's owner. This is how ownership is proved."""

import hashlib
import time

from mcptrust.client.destination import Endpoint, Program
from mcptrust.model.errors import McptrustError
from mcptrust.net.errors import ServerError
from mcptrust.net.guard import find_origin, is_loopback
from mcptrust.net.http import Reply, fetch
from mcptrust.probe.exchange import REQUEST_SECONDS

VARIABLE = "MCPTRUST_OWNER_TOKEN"
WELL_KNOWN = "/.well-known/mcptrust-owner"
_SHORTEST_TOKEN = 16
_PROOF_BYTES = 4096


def remote_end(destination: Program | Endpoint) -> Endpoint | None:
    """The server on another machine that calls would reach, if any. A bridge runs here, and its server may not."""
    endpoint = destination.bridged if isinstance(destination, Program) else destination
    origin = endpoint and find_origin(endpoint.url)
    return None if origin and is_loopback(origin.host) else endpoint


def proof_of(token: str) -> str:
    """What the host serves. It is a digest, since anyone can read the file and the token must stay the owner's."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def require_owner(destination: Program | Endpoint, token: str) -> None:
    """Raise McptrustError, saying how to prove ownership, unless the target is the user's own."""
    if not (remote := remote_end(destination)):
        return
    url = f"{find_origin(remote.url) or ''}{WELL_KNOWN}"
    refusal = "--active is for a server's owner, and nothing shows that you own this one."
    if len(token) < _SHORTEST_TOKEN:
        raise McptrustError(
            f"{refusal} Set {VARIABLE} to a random secret of at least {_SHORTEST_TOKEN} characters,"
            f" and serve its SHA-256, in hex, at {url}"
        )
    if proof_of(token) not in _served(url, remote):
        raise McptrustError(f"{refusal} Serve the line {proof_of(token)} at {url}, without a redirect or a login")


def _served(url: str, destination: Endpoint) -> list[str]:
    def read(reply: Reply) -> list[str]:
        text = reply.start(_PROOF_BYTES).decode("utf-8-sig", "replace")
        return text.lower().split() if reply.status == 200 else []

    try:
        return fetch(
            destination.guard, "GET", url, {}, read=read, deadline=time.monotonic() + REQUEST_SECONDS, follow=False
        )
    except ServerError:
        return []
