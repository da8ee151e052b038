"""MTC-AUTH: who gets in, and whether a client can find out how to."""

import base64
import hashlib
import hmac
import secrets
import time
from collections.abc import Iterator, Sequence

from mcptrust.client import oauth
from mcptrust.client.guard import PrivateAddressError, find_origin, is_secure
from mcptrust.client.messages import LiveError, encode
from mcptrust.client.scrub import without_credentials
from mcptrust.model.levels import Severity
from mcptrust.model.location import Json
from mcptrust.probe.subject import Subject
from mcptrust.probe.verdict import Verdict, failed, inapplicable, passed, unknown, worst
from mcptrust.probe.wire import Exchange

ANONYMOUS, RESOURCE, ISSUER, PKCE, HTTPS, FORGED, QUERY = RULES = tuple(f"MTC-AUTH-00{n}" for n in range(1, 8))
_OF_ISSUER = (ISSUER, PKCE, HTTPS)
_MAX_ISSUERS = 3


def check(subject: Subject, *, follow: bool) -> Iterator[Verdict]:
    """`follow` allows metadata to be fetched from other origins."""
    seen = subject.list_as_stranger({})
    if listed := [one for one in seen if one.result is not None]:
        severity = Severity.LOW if subject.is_local else None
        yield failed(ANONYMOUS, "The server lists its tools without a token.", *listed, severity=severity)
        yield from (inapplicable(rule, "The server asks for no token.") for rule in RULES[1:])
    elif denials := [one for one in seen if one.denied]:
        if all(one.status and one.status < 500 and one.status != 429 for one in seen):
            yield passed(ANONYMOUS, "A request without a token is refused.", *denials)
        else:
            yield unknown(
                ANONYMOUS, "A request without a token was refused in one era, and not judged in another.", *seen
            )
        yield from _metadata(subject, denials[0], follow)
        yield from _self_made_tokens(subject)
    else:
        yield from (unknown(rule, "Without a token, the server neither listed nor refused.", *seen) for rule in RULES)


def _metadata(subject: Subject, denial: Exchange, follow: bool) -> Iterator[Verdict]:
    verdict, issuers = _resource(subject, denial, follow)
    yield verdict
    verdicts = [one for issuer in issuers[:_MAX_ISSUERS] for one in _issuer(subject, issuer, follow)]
    for rule in _OF_ISSUER:
        yield worst(
            [one for one in verdicts if one.rule == rule] or [unknown(rule, "No authorization server is known.")]
        )


def _resource(subject: Subject, denial: Exchange, follow: bool) -> tuple[Verdict, list[str]]:
    if subject.version and subject.version < "2025-06-18":
        verdict = inapplicable(RESOURCE, "Its revision has no protected-resource metadata.", denial)
        return verdict, [str(subject.origin)]
    challenge = denial.headers.get("www-authenticate", "")
    url = without_credentials(subject.url)
    document, seen, obstacle = _find(subject, oauth.resource_metadata_urls(url, challenge), follow)
    evidence = (denial, *seen)
    if document is None and obstacle:
        return unknown(RESOURCE, f"Its protected-resource metadata {obstacle}", *evidence), []
    if document is None:
        return failed(RESOURCE, "It wants a token, but publishes no protected-resource metadata.", *evidence), []
    issuers = oauth.texts(document, "authorization_servers")
    if not issuers:
        fault = "Its protected-resource metadata names no authorization server."
    # A server under test on loopback often carries its public name.
    elif not subject.is_local and not oauth.covers(document.get("resource"), url):
        fault = "Its protected-resource metadata is for another resource, so clients refuse it."
    elif subject.version == "2025-06-18" and not oauth.challenge_value(challenge, "resource_metadata"):
        fault = "Its revision, 2025-06-18, requires `resource_metadata` in the WWW-Authenticate header."
    else:
        return passed(RESOURCE, "Its protected-resource metadata names an authorization server.", *evidence), issuers
    return failed(RESOURCE, fault, *evidence), issuers


def _issuer(subject: Subject, issuer: str, follow: bool) -> Iterator[Verdict]:
    name = subject.wire.scrubber.quote(issuer)
    try:
        document, seen, obstacle = _find(subject, oauth.issuer_metadata_urls(issuer), follow)
    except LiveError:
        document, seen, obstacle = None, [], ""
    if document is None:
        unread = f"The metadata of {name} {obstacle or 'was not found.'}"
        optional = subject.version and subject.version < "2025-06-18"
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


def _find(subject: Subject, urls: Sequence[str], follow: bool) -> tuple[Json, list[Exchange], str]:
    """The first document at these URLs, the requests made, and why its absence would prove nothing."""
    seen: list[Exchange] = []
    obstacle = ""
    wire = subject.wire.roaming() if follow else subject.wire
    for url in urls:
        if not follow and find_origin(url) != subject.origin:
            obstacle = "is at another origin, and --no-follow-as was given."
            continue
        seen.append(one := wire.send("GET", url, {"Accept": "application/json"}))
        if one.status == 200 and (document := oauth.read_document(one.body.encode())) is not None:
            return document, seen, ""
        if isinstance(one.error, PrivateAddressError):
            obstacle = "is at a private address. Pass --allow-private to fetch it."
        elif not (one.is_conclusive or one.denied):
            obstacle = obstacle or "could not be fetched."
    return None, seen, obstacle


def _self_made_tokens(subject: Subject) -> Iterator[Verdict]:
    tokens = {"signed with a random key": _mint("HS256"), "with no signature (alg none)": _mint("none")}
    for kind, token in tokens.items():
        subject.wire.scrubber.add(token, f"<a self-made token {kind}>")
    yield worst(
        _judge(FORGED, f"a self-made token {kind}", one)
        for kind, token in tokens.items()
        for one in subject.list_as_stranger({"Authorization": f"Bearer {token}"})
    )
    in_query = subject.list_as_stranger({}, f"access_token={next(iter(tokens.values()))}")
    yield worst(_judge(QUERY, "a self-made token in the query", one) for one in in_query)


def _judge(rule: str, what: str, seen: Exchange) -> Verdict:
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
