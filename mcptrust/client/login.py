"""`--login`: the authorization-code flow with PKCE and a loopback callback. The token is only ever in memory.

The SDK's flow is not used. It makes its requests on an asynchronous client of its own library, while each address here
must pass the guard and the limits of `web`. The probes also judge discovery step by step, which it does not expose.
"""

import base64
import hashlib
import json
import queue
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote_plus, urlencode, urlsplit

from mcptrust.client import oauth
from mcptrust.client.guard import Guard, is_secure, origin_of
from mcptrust.client.listener import listen
from mcptrust.client.messages import LiveError, spawn
from mcptrust.client.plan import Endpoint
from mcptrust.client.scrub import Scrubber
from mcptrust.client.web import Reply, fetch
from mcptrust.model.location import Json
from mcptrust.text.escape import log_line

WAIT_SECONDS = 300.0
"""How long a person gets in the browser."""

_ONE_AT_A_TIME = threading.Lock()


class LoginError(LiveError):
    def __init__(self, cause: str, *, said: str = "") -> None:
        super().__init__(f"could not be logged in to ({cause})", said=said)


@dataclass(frozen=True, slots=True)
class _Http:
    guard: Guard
    timeout: float

    def call(self, url: str, body: bytes | None = None, headers: Mapping[str, str] | None = None) -> tuple[bool, Json]:
        """Whether the request succeeded, and its JSON object. A body holds secrets, so it follows no redirect."""
        if not is_secure(url):
            raise LoginError("an OAuth address is not https", said=url)

        def read(reply: Reply) -> tuple[bool, Json]:
            document = oauth.read_document(reply.start(oauth.MAX_DOCUMENT_BYTES))
            return reply.status < 300 and document is not None, document or {"error": f"HTTP {reply.status}"}

        sent = {"Accept": "application/json", **(headers or {})}
        method, deadline = "POST" if body else "GET", time.monotonic() + self.timeout
        return fetch(self.guard, method, url, sent, body, read=read, deadline=deadline, follow=not body)

    def first(self, urls: Iterable[str]) -> Json:
        return next((document for found, document in map(self.call, urls) if found), None)


@dataclass(frozen=True, slots=True)
class _Client:
    id: str
    secret: str = field(default="", repr=False)
    secret_in_body: bool = False


def log_in(endpoint: Endpoint, challenge: str, client_id: str | None, timeout: float, scrubber: Scrubber) -> str:
    """An access token for the endpoint. The scrubber learns every secret of the exchange."""
    if not is_secure(endpoint.url):
        raise LoginError("a token would travel over plain http")
    http = _Http(endpoint.guard, timeout)
    resource, server = _discover(http, endpoint.url, challenge)
    scope = oauth.challenge_value(challenge, "scope") or " ".join(oauth.texts(resource, "scopes_supported"))
    state, verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(64)
    with _ONE_AT_A_TIME, _callback(state) as (redirect_uri, answers):
        client = _Client(client_id) if client_id else _register(http, server, redirect_uri, scope)
        common = {"client_id": client.id, "redirect_uri": redirect_uri, "resource": resource["resource"]}
        digest = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        query = {**common, "response_type": "code", "state": state, **({"scope": scope} if scope else {})}
        _show(server["authorization_endpoint"], {**query, "code_challenge": digest, "code_challenge_method": "S256"})
        code = _await_code(answers, server)
    for secret in (code, verifier, client.secret):
        scrubber.add_credential(secret)
    token = _redeem(http, server, client, {**common, "code": code, "code_verifier": verifier})
    scrubber.add_credential(token)
    return token


def _discover(http: _Http, url: str, challenge: str) -> tuple[Json, Json]:
    """The metadata of the resource and of its authorization server, both checked."""
    origin = str(origin_of(url))
    # Revision 2025-03-26 has no resource metadata: the server is its own issuer.
    resource = http.first(oauth.resource_metadata_urls(url, challenge)) or {
        "resource": origin + urlsplit(url).path,
        "authorization_servers": [origin],
    }
    if not oauth.covers(resource.get("resource"), url):
        raise LoginError("its metadata asks for a token for another resource", said=str(resource.get("resource")))
    issuer = next(iter(oauth.texts(resource, "authorization_servers")), None)
    server = issuer and http.first(oauth.issuer_metadata_urls(issuer))
    if not (issuer and server):
        raise LoginError("it publishes no authorization server metadata")
    if not oauth.same_issuer(server, issuer):
        raise LoginError("its authorization server's metadata names another issuer")
    if "S256" not in oauth.texts(server, "code_challenge_methods_supported"):
        raise LoginError("its authorization server does not advertise PKCE with S256")
    for key in ("authorization_endpoint", "token_endpoint"):
        if not is_secure(str(server.get(key))):
            raise LoginError(f"its {key} is not https")
        http.guard.foresee(server[key])
    return resource, server


def _register(http: _Http, server: Json, redirect_uri: str, scope: str) -> _Client:
    if not isinstance(server.get("registration_endpoint"), str):
        raise LoginError("it has no dynamic registration, so pass --client-id")
    metadata = {
        "client_name": "mcptrust",
        "application_type": "native",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
        **({"scope": scope} if scope else {}),
    }
    body = json.dumps(metadata).encode()
    done, client = http.call(server["registration_endpoint"], body, {"Content-Type": "application/json"})
    if not (done and isinstance(client.get("client_id"), str)):
        raise LoginError("registration was refused, so pass --client-id", said=_complaint(client))
    in_body = client.get("token_endpoint_auth_method") == "client_secret_post"
    return _Client(client["client_id"], str(client.get("client_secret") or ""), in_body)


def _show(endpoint: str, query: Mapping[str, str]) -> None:
    url = f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(query, errors='replace')}"
    print(log_line(f"To log in, open {url}"), file=sys.stderr, flush=True)
    # A process of its own keeps the browser's chatter out of the report, and -I keeps the repository off its path.
    quiet = subprocess.DEVNULL
    with suppress(OSError, ValueError):
        command = [sys.executable, "-I", "-m", "webbrowser", "-t", url]
        spawn(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet).wait)


def _await_code(answers: queue.SimpleQueue[dict[str, str]], server: Json) -> str:
    try:
        answer = answers.get(timeout=WAIT_SECONDS)
    except queue.Empty:
        raise LoginError("the browser did not come back in time") from None
    promised = server.get("authorization_response_iss_parameter_supported") is True
    if answer.get("iss", None if promised else server["issuer"]) != server["issuer"]:
        raise LoginError("the answer did not come from the issuer that was asked")
    if "code" not in answer:
        raise LoginError("access was refused", said=_complaint(answer))
    return answer["code"]


def _redeem(http: _Http, server: Json, client: _Client, form: dict[str, str]) -> str:
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    if client.secret and client.secret_in_body:
        form = {**form, "client_secret": client.secret}
    elif client.secret:
        pair = ":".join(quote_plus(part, errors="replace") for part in (client.id, client.secret))
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    body = urlencode({"grant_type": "authorization_code", **form}, errors="replace").encode()
    done, tokens = http.call(server["token_endpoint"], body, headers)
    if not (done and isinstance(token := tokens.get("access_token"), str)):
        raise LoginError("the code was not accepted", said=_complaint(tokens))
    return token


def _complaint(answer: Json) -> str:
    return str(answer.get("error_description") or answer.get("error") or "")


@contextmanager
def _callback(state: str) -> Iterator[tuple[str, queue.SimpleQueue[dict[str, str]]]]:
    """A redirect URI, and the answers that arrive there. Any page can call it, so only the right state counts."""
    answers: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()

    def take(target: str) -> tuple[int, str]:
        answer = dict(parse_qsl(target.partition("?")[2]))
        if not secrets.compare_digest(answer.get("state", "").encode(), state.encode()):
            return 400, "This is not the login that mcptrust is waiting for."
        answers.put(answer)
        return 200, "You can close this tab and go back to the terminal."

    with listen(take) as origin:
        yield f"{origin}/callback", answers
