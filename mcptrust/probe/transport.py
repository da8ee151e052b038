"""MTC-HTTP: the transport's own rules, each by the revision that the server speaks."""

import math
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence

from mcptrust.client.client import modern_meta
from mcptrust.client.http import SESSION, VERSION_HEADER
from mcptrust.model.levels import Severity
from mcptrust.probe.lines import LegacyLine, Line, ModernLine, SseLine
from mcptrust.probe.subject import LOCKED, Subject
from mcptrust.probe.verdict import Verdict, failed, inapplicable, passed, unknown, worst
from mcptrust.probe.wire import Exchange

ORIGIN, HOST, VERSION, WEAK_SESSION, FORGED_SESSION, LEGACY, HEADERS = RULES = tuple(
    f"MTC-HTTP-00{n}" for n in range(1, 8)
)

FOREIGN_HOST = "evil.example"
BOGUS_VERSION = "1999-01-01"
_HEADER_MISMATCH, _UNSUPPORTED_VERSION = -32020, -32022
_SHORTEST_ID = 16
_FEWEST_CHANGING = 12
_LEAST_BITS = 2.0


def check(subject: Subject) -> Iterator[Verdict]:
    yield worst(_origin(subject, kind) for kind in subject.kinds)
    yield _host(subject)
    yield worst([one for line in subject.lines for one in _version(line)] or [unknown(VERSION, LOCKED)])
    yield from _sessions(subject)
    yield _legacy(subject)
    yield _headers(subject)


def _origin(subject: Subject, kind: type[Line]) -> Verdict:
    with subject.open(kind, {"Origin": f"https://{FOREIGN_HOST}"}) as line:
        seen = line.opening
    usual = next(one for one in subject.tried if isinstance(one, kind))
    if line.is_open:
        return failed(ORIGIN, f"The server answers a request from the Origin https://{FOREIGN_HOST}.", seen)
    if seen.status == 401 or (not usual.is_open and seen.status == usual.opening.status):
        return unknown(ORIGIN, LOCKED, seen)
    if not seen.is_conclusive:
        return unknown(ORIGIN, f"A foreign Origin got {seen.outcome}.", seen)
    if seen.status != 403 and usual.is_open and usual.version >= "2025-11-25":
        summary = f"A foreign Origin is refused with {seen.outcome}, but its revision requires 403."
        return failed(ORIGIN, summary, seen, severity=Severity.LOW)
    return passed(ORIGIN, "A foreign Origin is refused.", seen)


def _host(subject: Subject) -> Verdict:
    if not subject.is_local:
        return inapplicable(HOST, "DNS rebinding is checked on loopback only.")
    if not subject.lines:
        return unknown(HOST, LOCKED)
    with subject.open(subject.kinds[0], {"Host": f"{FOREIGN_HOST}:{subject.origin.port}"}) as line:
        seen = line.opening
    if line.is_open:
        return failed(HOST, f"The local server answers to the host name {FOREIGN_HOST}.", seen)
    if seen.is_conclusive:
        return passed(HOST, "A foreign Host is refused.", seen)
    return unknown(HOST, f"A foreign Host got {seen.outcome}.", seen)


def _version(line: Line) -> Iterator[Verdict]:
    header = {VERSION_HEADER: BOGUS_VERSION}
    if isinstance(line, ModernLine):
        both = line.ask("tools/list", {"_meta": modern_meta({}, BOGUS_VERSION)})
        yield _refuses_version(f"protocol version {BOGUS_VERSION}", both, _UNSUPPORTED_VERSION)
        mismatch = line.post(line.message("tools/list"), header)
        yield _refuses_version("a version header that differs from the body", mismatch, _HEADER_MISMATCH)
    elif isinstance(line, SseLine) or line.version < "2025-06-18":
        yield inapplicable(VERSION, "Its transport or revision has no version header.")
    else:
        yield _refuses_version(f"protocol version {BOGUS_VERSION}", line.post(line.message("tools/list"), header))


def _refuses_version(what: str, seen: Exchange, code: int | None = None) -> Verdict:
    if seen.result is not None:
        return failed(VERSION, f"The server accepts {what}.", seen)
    if not seen.is_conclusive:
        return unknown(VERSION, f"The server answered {what} with {seen.outcome}.", seen)
    if seen.status != 400 or (code and seen.code != code):
        wanted = f"HTTP 400 and error {code}" if code else "HTTP 400"
        return failed(VERSION, f"The server refuses {what}, but not with {wanted}.", seen, severity=Severity.LOW)
    return passed(VERSION, "An unknown protocol version is refused.", seen)


def _sessions(subject: Subject) -> Iterator[Verdict]:
    first = next((line for line in subject.lines if isinstance(line, LegacyLine)), None)
    if not (first and first.session):
        for rule in (WEAK_SESSION, FORGED_SESSION):
            yield inapplicable(rule, "The server issues no Mcp-Session-Id.") if subject.lines else unknown(rule, LOCKED)
        return
    credentials = subject.wire.credentials
    with (
        LegacyLine(subject.wire, subject.url, credentials) as second,
        LegacyLine(subject.wire, subject.url, credentials) as third,
    ):
        lines = (first, second, third)
        openings = [line.opening for line in lines]
        ids = [line.session for line in lines if line.session]
        if len(ids) < len(lines):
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


def _foreign_sessions(line: LegacyLine, spare: LegacyLine) -> Iterator[Verdict]:
    def attempt(what: str, session: str | None, severity: Severity | None = None) -> Verdict:
        seen = line.post(line.message("tools/list"), {SESSION: session})
        if seen.result is not None:
            return failed(
                FORGED_SESSION, f"The server issues session ids, but accepts {what}.", seen, severity=severity
            )
        if seen.is_conclusive:
            return passed(FORGED_SESSION, "Requests outside a live session are refused.", seen)
        return unknown(FORGED_SESSION, f"The server answered {what} with {seen.outcome}.", seen)

    forged = uuid.uuid4().hex
    line.wire.scrubber.add(forged, "<a made-up session id>")
    yield attempt("one that it never issued", forged)
    yield attempt("a request without one", None, Severity.LOW)
    ended = spare.session
    if ended != line.session and (goodbye := spare.end_session()) and goodbye.status and goodbye.status < 300:
        yield attempt("one that has ended", ended)


def _legacy(subject: Subject) -> Verdict:
    stream = next(line.stream for line in subject.tried if isinstance(line, SseLine))
    if stream.body:
        return failed(LEGACY, "The server speaks the deprecated HTTP+SSE transport.", stream)
    if not subject.version:
        return unknown(LEGACY, LOCKED, stream)
    version = subject.wire.scrubber.quote(subject.version, 20)
    if subject.version < "2025-06-18":
        return failed(LEGACY, f"Its newest revision, {version}, predates audience checks.", subject.lines[0].opening)
    return passed(LEGACY, f"The server speaks Streamable HTTP, revision {version}.", stream)


def _headers(subject: Subject) -> Verdict:
    secure = subject.origin.scheme == "https"
    if subject.is_local and not secure:
        return inapplicable(HEADERS, "Plain HTTP on loopback is a development set-up.")
    seen = next(line.opening for line in subject.tried if type(line) in subject.kinds)
    present = {
        "X-Content-Type-Options: nosniff": "nosniff" in seen.headers.get("x-content-type-options", "").lower(),
        "Strict-Transport-Security": not secure or "strict-transport-security" in seen.headers,
    }
    if missing := [name for name, is_there in present.items() if not is_there]:
        return failed(HEADERS, f"Its responses lack {' and '.join(missing)}.", seen)
    return passed(HEADERS, "Its responses carry the usual security headers.", seen)
