"""MTC-AUTH: who gets in, and whether a client can find out how to."""

import base64
import hashlib
import hmac
import secrets
import time
from collections.abc import Iterator, Sequence

from mcptrust import catalogue
from mcptrust.client import oauth
from mcptrust.client.messages import encode
from mcptrust.client.scrub import without_credentials
from mcptrust.model.finding import Rule
from mcptrust.model.levels import Severity
from mcptrust.model.location import Json
from mcptrust.net.errors import PrivateAddressError, ServerError
from mcptrust.net.guard import find_origin, is_secure
from mcptrust.probe.endpoint import ProbedEndpoint
from mcptrust.probe.exchange import Exchange
from mcptrust.probe.results import Result, failed, inapplicable, passed, unknown, worst

ANONYMOUS = catalogue.rule("MTC-AUTH-001")
RESOURCE = catalogue.rule("MTC-AUTH-002")
ISSUER = catalogue.rule("MTC-AUTH-003")
PKCE = catalogue.rule("MTC-AUTH-004")
HTTPS = catalogue.rule("MTC-AUTH-005")
FORGED = catalogue.rule("MTC-AUTH-006")
QUERY = catalogue.rule("MTC-AUTH-007")
RULES = (ANONYMOUS, RESOURCE, ISSUER, PKCE, HTTPS, FORGED, QUERY)
_OF_ISSUER = (ISSUER, PKCE, HTTPS)
_MAX_ISSUERS = 3


def check(endpoint: ProbedEndpoint, *, follow: bool) -> Iterator[Result]:
    """`follow` allows metadata to be fetched from other origins."""
    seen = endpoint.list_anonymously({})
    if listed := [one for one in seen if one.result is not None]:
        severity = Severity.LOW if endpoint.is_local else None
        yield failed(ANONYMOUS, "The server lists its tools without a token.", *listed, severity=severity)
        yield from (inapplicable(rule, "The server asks for no token.") for rule in RULES[1:])
    elif denials := [one for one in seen if one.denied]:
        if all(one.status and one.status < 500 and one.status != 429 for one in seen):
            yield passed(ANONYMOUS, "A request without a token is refused.", *denials)
        else:
            yield unknown(
                ANONYMOUS,
                "A request without a token was refused in one era, and got no clear answer in another.",
                *seen,
            )
        yield from _metadata(endpoint, denials[0], follow)
        yield from _self_made_tokens(endpoint)
    else:
        yield from (unknown(rule, "Without a token, the server neither listed nor refused.", *seen) for rule in RULES)


def _metadata(endpoint: ProbedEndpoint, denial: Exchange, follow: bool) -> Iterator[Result]:
    result, issuers = _resource(endpoint, denial, follow)
    yield result
    results = [one for issuer in issuers[:_MAX_ISSUERS] for one in _issuer(endpoint, issuer, follow)]
    for rule in _OF_ISSUER:
        yield worst(
            [one for one in results if one.rule == rule] or [unknown(rule, "No authorization server is known.")]
        )


def _resource(endpoint: ProbedEndpoint, denial: Exchange, follow: bool) -> tuple[Result, list[str]]:
    if endpoint.version and endpoint.version < "2025-06-18":
        result = inapplicable(RESOURCE, "Its revision has no protected-resource metadata.", denial)
        return result, [str(endpoint.origin)]
    challenge = denial.headers.get("www-authenticate", "")
    url = without_credentials(endpoint.url)
    document, seen, obstacle = _find(endpoint, oauth.resource_metadata_urls(url, challenge), follow)
    evidence = (denial, *seen)
    if document is None and obstacle:
        return unknown(RESOURCE, f"Its protected-resource metadata {obstacle}", *evidence), []
    if document is None:
        return failed(RESOURCE, "It requires a token, but publishes no protected-resource metadata.", *evidence), []
    issuers = oauth.texts(document, "authorization_servers")
    if not issuers:
        fault = "Its protected-resource metadata names no authorization server."
    # A server under test on loopback often carries its public name.
    elif not endpoint.is_local and not oauth.covers(document.get("resource"), url):
        fault = "Its protected-resource metadata is for another resource, so clients refuse it."
    elif endpoint.version == "2025-06-18" and not oauth.challenge_value(challenge, "resource_metadata"):
        fault = "Its revision, 2025-06-18, requires `resource_metadata` in the WWW-Authenticate header."
    else:
        return passed(RESOURCE, "Its protected-resource metadata names an authorization server.", *evidence), issuers
    return failed(RESOURCE, fault, *evidence), issuers


def _issuer(endpoint: ProbedEndpoint, issuer: str, follow: bool) -> Iterator[Result]:
    name = endpoint.requester.scrubber.quote(issuer)
    try:
        document, seen, obstacle = _find(endpoint, oauth.issuer_metadata_urls(issuer), follow)
    except ServerError:
        document, seen, obstacle = None, [], ""
    if document is None:
        unread = f"The metadata of {name} {obstacle or 'was not found.'}"
        optional = endpoint.version and endpoint.version < "2025-06-18"
        yield (unknown if obstacle or optional else failed)(ISSUER, unread, *seen)
        yield unknown(PKCE, unread)
        yield unknown(HTTPS, unread) if is_secure(issuer) else failed(HTTPS, f"The issuer {name} is not https.")
        return
    if oauth.same_issuer(document, issuer):
        yield passed(ISSUER, f"{name} publishes its metadata.", *seen)
    else:
        yield failed(ISSUER, f"The metadata of {name} names another issuer, so clients refuse it.", *seen)
    if "S256" in oauth.texts(document, "code_challenge_methods_supported"):
        yield passed(PKCE, f"{name} advertises PKCE with S256.", seen[-1])
    else:
        yield failed(PKCE, f"{name} does not advertise PKCE with S256.", seen[-1])
    urls = {"issuer": issuer, **{key: str(document[key]) for key in oauth.ENDPOINTS if document.get(key)}}
    if plain := [key for key, url in urls.items() if not is_secure(url)]:
        yield failed(HTTPS, f"{name} does not use https for: {', '.join(plain)}.", seen[-1])
    else:
        yield passed(HTTPS, f"The endpoints of {name} are https or loopback.", seen[-1])


def _find(endpoint: ProbedEndpoint, urls: Sequence[str], follow: bool) -> tuple[Json, list[Exchange], str]:
    """The first document at these URLs, the requests made, and why its absence would prove nothing."""
    seen: list[Exchange] = []
    obstacle = ""
    requester = endpoint.requester.unconfined() if follow else endpoint.requester
    for url in urls:
        if not follow and find_origin(url) != endpoint.origin:
            obstacle = "is at another origin, and --no-follow-as was given."
            continue
        seen.append(one := requester.send("GET", url, {"Accept": "application/json"}))
        if one.status == 200 and (document := oauth.read_document(one.body.encode())) is not None:
            return document, seen, ""
        if isinstance(one.error, PrivateAddressError):
            obstacle = "is at a private address. Pass --allow-private to fetch it."
        elif not (one.is_conclusive or one.denied):
            obstacle = obstacle or "could not be fetched."
    return None, seen, obstacle


def _self_made_tokens(endpoint: ProbedEndpoint) -> Iterator[Result]:
    tokens = {"signed with a random key": _mint("HS256"), "with no signature (alg none)": _mint("none")}
    for kind, token in tokens.items():
        endpoint.requester.scrubber.add(token, f"<a self-made token {kind}>")
    yield worst(
        _judge(FORGED, f"a self-made token {kind}", one)
        for kind, token in tokens.items()
        for one in endpoint.list_anonymously({"Authorization": f"Bearer {token}"})
    )
    in_query = endpoint.list_anonymously({}, f"access_token={next(iter(tokens.values()))}")
    yield worst(_judge(QUERY, "a self-made token in the query", one) for one in in_query)


def _judge(rule: Rule, what: str, seen: Exchange) -> Result:
    if seen.result is not None:
        return failed(rule, f"The server accepts {what}.", seen)
    if seen.denied or "invalid_" in seen.headers.get("www-authenticate", ""):
        return passed(rule, "Self-made tokens are refused.", seen)
    return unknown(rule, f"The server gave neither a result nor a refusal for {what} ({seen.outcome}).", seen)


def _mint(algorithm: str) -> str:
    """A well-formed JWT that no server can have issued."""
    now = int(time.time())
    claims = {"iss": "https://issuer.invalid", "aud": "https://audience.invalid", "sub": "mcptrust-probe"}
    signed = b".".join(map(_base64, map(encode, [{"alg": algorithm, "typ": "JWT"}, {**claims, "exp": now + 300}])))
    signature = hmac.digest(secrets.token_bytes(32), signed, hashlib.sha256) if algorithm == "HS256" else b""
    return (signed + b"." + _base64(signature)).decode()


def _base64(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")
