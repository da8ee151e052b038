"""MTC-HTTP: the transport's own rules, each by the revision that the server speaks."""

import math
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence

from mcptrust import catalogue
from mcptrust.client.client import modern_meta
from mcptrust.client.http import SESSION, VERSION_HEADER
from mcptrust.client.messages import HEADER_MISMATCH, UNSUPPORTED_VERSION
from mcptrust.model.levels import Severity
from mcptrust.probe.conversation import Conversation, Mode
from mcptrust.probe.endpoint import NEEDS_TOKEN, ProbedEndpoint
from mcptrust.probe.exchange import Exchange
from mcptrust.probe.results import Result, failed, inapplicable, passed, unknown, worst

ORIGIN = catalogue.rule("MTC-HTTP-001")
HOST = catalogue.rule("MTC-HTTP-002")
VERSION = catalogue.rule("MTC-HTTP-003")
WEAK_SESSION = catalogue.rule("MTC-HTTP-004")
FORGED_SESSION = catalogue.rule("MTC-HTTP-005")
LEGACY = catalogue.rule("MTC-HTTP-006")
HEADERS = catalogue.rule("MTC-HTTP-007")
RULES = (ORIGIN, HOST, VERSION, WEAK_SESSION, FORGED_SESSION, LEGACY, HEADERS)

FOREIGN_HOST = "evil.example"
BOGUS_VERSION = "1999-01-01"
_SHORTEST_ID = 16
_FEWEST_CHANGING = 12
_LEAST_BITS = 2.0


def check(endpoint: ProbedEndpoint) -> Iterator[Result]:
    yield worst(_origin(endpoint, mode) for mode in endpoint.modes)
    yield _host(endpoint)
    yield worst(
        [one for conversation in endpoint.conversations for one in _version(conversation)]
        or [unknown(VERSION, NEEDS_TOKEN)]
    )
    yield from _sessions(endpoint)
    yield _legacy(endpoint)
    yield _headers(endpoint)


def _origin(endpoint: ProbedEndpoint, mode: Mode) -> Result:
    with endpoint.open(mode, {"Origin": f"https://{FOREIGN_HOST}"}) as conversation:
        seen = conversation.opening
    usual = endpoint.first(mode)
    if conversation.is_open:
        return failed(ORIGIN, f"The server answers a request from the Origin https://{FOREIGN_HOST}.", seen)
    if seen.status == 401 or (not usual.is_open and seen.status == usual.opening.status):
        return unknown(ORIGIN, NEEDS_TOKEN, seen)
    if not seen.is_conclusive:
        return unknown(ORIGIN, f"A foreign Origin got {seen.outcome}.", seen)
    if seen.status != 403 and usual.is_open and usual.version >= "2025-11-25":
        summary = f"A foreign Origin is refused with {seen.outcome}, but its revision requires 403."
        return failed(ORIGIN, summary, seen, severity=Severity.LOW)
    return passed(ORIGIN, "A foreign Origin is refused.", seen)


def _host(endpoint: ProbedEndpoint) -> Result:
    if not endpoint.is_local:
        return inapplicable(HOST, "DNS rebinding is checked on loopback only.")
    if not endpoint.conversations:
        return unknown(HOST, NEEDS_TOKEN)
    with endpoint.open(endpoint.modes[0], {"Host": f"{FOREIGN_HOST}:{endpoint.origin.port}"}) as conversation:
        seen = conversation.opening
    if conversation.is_open:
        return failed(HOST, f"The local server answers to the host name {FOREIGN_HOST}.", seen)
    if seen.is_conclusive:
        return passed(HOST, "A foreign Host is refused.", seen)
    return unknown(HOST, f"A foreign Host got {seen.outcome}.", seen)


def _version(conversation: Conversation) -> Iterator[Result]:
    header = {VERSION_HEADER: BOGUS_VERSION}
    if conversation.mode is Mode.MODERN:
        both = conversation.ask("tools/list", {"_meta": modern_meta({}, BOGUS_VERSION)})
        yield _refuses_version(f"protocol version {BOGUS_VERSION}", both, UNSUPPORTED_VERSION)
        mismatch = conversation.ask("tools/list", headers=header)
        yield _refuses_version("a version header that differs from the body", mismatch, HEADER_MISMATCH)
    elif conversation.mode is Mode.SSE or conversation.version < "2025-06-18":
        yield inapplicable(VERSION, "Its transport or revision has no version header.")
    else:
        yield _refuses_version(f"protocol version {BOGUS_VERSION}", conversation.ask("tools/list", headers=header))


def _refuses_version(what: str, seen: Exchange, code: int | None = None) -> Result:
    if seen.result is not None:
        return failed(VERSION, f"The server accepts {what}.", seen)
    if not seen.is_conclusive:
        return unknown(VERSION, f"The server answered {what} with {seen.outcome}.", seen)
    if seen.status != 400 or (code and seen.code != code):
        wanted = f"HTTP 400 and error {code}" if code else "HTTP 400"
        return failed(VERSION, f"The server refuses {what}, but not with {wanted}.", seen, severity=Severity.LOW)
    return passed(VERSION, "An unknown protocol version is refused.", seen)


def _sessions(endpoint: ProbedEndpoint) -> Iterator[Result]:
    first = endpoint.first(Mode.LEGACY)
    if not first.session:
        for rule in (WEAK_SESSION, FORGED_SESSION):
            yield (
                inapplicable(rule, "The server issues no Mcp-Session-Id.")
                if endpoint.conversations
                else unknown(rule, NEEDS_TOKEN)
            )
        return
    with endpoint.open(Mode.LEGACY) as second, endpoint.open(Mode.LEGACY) as third:
        conversations = (first, second, third)
        openings = [conversation.opening for conversation in conversations]
        ids = [conversation.session for conversation in conversations if conversation.session]
        if len(ids) < len(conversations):
            yield unknown(WEAK_SESSION, "Three sessions could not be opened.", *openings)
        elif fault := weakness(ids):
            yield failed(WEAK_SESSION, f"Its session ids {fault}.", *openings)
        else:
            yield passed(WEAK_SESSION, f"Three session ids of {len(ids[0])} characters look random.", *openings)
        yield worst(_foreign_sessions(first, third))


def weakness(ids: Sequence[str]) -> str | None:
    """What makes these ids guessable or invalid. Three samples can show only the obvious."""
    if len(set(ids)) < len(ids):
        return "repeat"
    if not all("!" <= character <= "~" for character in "".join(ids)):
        return "hold characters that are not visible ASCII"
    if min(map(len, ids)) < _SHORTEST_ID:
        return f"are shorter than {_SHORTEST_ID} characters"
    if sum(len(set(column)) > 1 for column in zip(*ids, strict=False)) < _FEWEST_CHANGING:
        return "differ in only a few characters, like a counter or a clock"
    counts = Counter("".join(ids))
    if -sum(n / counts.total() * math.log2(n / counts.total()) for n in counts.values()) < _LEAST_BITS:
        return "use very few different characters"
    return None


def _foreign_sessions(conversation: Conversation, spare: Conversation) -> Iterator[Result]:
    def attempt(what: str, session: str | None, severity: Severity | None = None) -> Result:
        seen = conversation.ask("tools/list", headers={SESSION: session})
        if seen.result is not None:
            return failed(
                FORGED_SESSION, f"The server issues session ids, but accepts {what}.", seen, severity=severity
            )
        if seen.is_conclusive:
            return passed(FORGED_SESSION, "Requests outside a live session are refused.", seen)
        return unknown(FORGED_SESSION, f"The server answered {what} with {seen.outcome}.", seen)

    forged = uuid.uuid4().hex
    conversation.requester.scrubber.add(forged, "<a made-up session id>")
    yield attempt("one that it never issued", forged)
    yield attempt("a request without one", None, Severity.LOW)
    ended = spare.session
    if ended != conversation.session and spare.end_session():
        yield attempt("one that has ended", ended)


def _legacy(endpoint: ProbedEndpoint) -> Result:
    sse = endpoint.first(Mode.SSE)
    stream = sse.announcement or sse.opening
    if sse.announcement:
        return failed(LEGACY, "The server speaks the deprecated HTTP+SSE transport.", stream)
    if not endpoint.version:
        return unknown(LEGACY, NEEDS_TOKEN, stream)
    version = endpoint.requester.scrubber.quote(endpoint.version, 20)
    if endpoint.version < "2025-06-18":
        return failed(
            LEGACY, f"Its newest revision, {version}, predates audience checks.", endpoint.conversations[0].opening
        )
    return passed(LEGACY, f"The server speaks Streamable HTTP, revision {version}.", stream)


def _headers(endpoint: ProbedEndpoint) -> Result:
    secure = endpoint.origin.scheme == "https"
    if endpoint.is_local and not secure:
        return inapplicable(HEADERS, "Plain HTTP on loopback is a development set-up.")
    seen = endpoint.first(endpoint.modes[0]).opening
    present = {
        "X-Content-Type-Options: nosniff": "nosniff" in seen.headers.get("x-content-type-options", "").lower(),
        "Strict-Transport-Security": not secure or "strict-transport-security" in seen.headers,
    }
    if missing := [name for name, is_there in present.items() if not is_there]:
        return failed(HEADERS, f"Its responses lack {' and '.join(missing)}.", seen)
    return passed(HEADERS, "Its responses carry the usual security headers.", seen)
