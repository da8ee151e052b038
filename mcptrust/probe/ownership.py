"""Active checks are for a server's owner. This is how one is told from anybody else."""

import hashlib
import time

from mcptrust.client.guard import find_origin, is_loopback
from mcptrust.client.messages import LiveError
from mcptrust.client.plan import Endpoint, Program
from mcptrust.client.web import Reply, fetch
from mcptrust.model.errors import McptrustError
from mcptrust.probe.wire import REQUEST_SECONDS

VARIABLE = "MCPTRUST_OWNER_TOKEN"
WELL_KNOWN = "/.well-known/mcptrust-owner"
_SHORTEST_TOKEN = 16
_PROOF_BYTES = 4096


def remote_end(target: Program | Endpoint) -> Endpoint | None:
    """The server on another machine that calls would reach, if any. A bridge runs here, and its server may not."""
    endpoint = target.bridged if isinstance(target, Program) else target
    origin = endpoint and find_origin(endpoint.url)
    return None if origin and is_loopback(origin.host) else endpoint


def proof_of(token: str) -> str:
    """What the host serves. It is a digest, since anyone can read the file and the token must stay the owner's."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def require_owner(target: Program | Endpoint, token: str) -> None:
    """Raise McptrustError, saying how to prove ownership, unless the target is the user's own."""
    if not (remote := remote_end(target)):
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


def _served(url: str, target: Endpoint) -> list[str]:
    def read(reply: Reply) -> list[str]:
        text = reply.start(_PROOF_BYTES).decode("utf-8-sig", "replace")
        return text.lower().split() if reply.status == 200 else []

    try:
        return fetch(target.guard, "GET", url, {}, read=read, deadline=time.monotonic() + REQUEST_SECONDS, follow=False)
    except LiveError:
        return []
