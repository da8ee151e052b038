"""MTC-ROB: what errors give away, and three bounded requests that a server should survive."""

import json
from collections.abc import Iterator
from dataclasses import replace

from mcptrust import catalogue
from mcptrust.client.messages import encode
from mcptrust.client.scrub import Scrubber
from mcptrust.model.finding import Rule
from mcptrust.model.levels import Severity
from mcptrust.model.location import Json, strings
from mcptrust.net.errors import NetworkError
from mcptrust.probe.conversation import Conversation
from mcptrust.probe.endpoint import NEEDS_TOKEN, ProbedEndpoint
from mcptrust.probe.exchange import Exchange
from mcptrust.probe.patterns import pattern
from mcptrust.probe.results import Result, failed, passed, unknown

LEAK = catalogue.rule("MTC-ROB-001")
BANNER = catalogue.rule("MTC-ROB-002")
OVERSIZED = catalogue.rule("MTC-ROB-003")
NESTED = catalogue.rule("MTC-ROB-004")
RATE = catalogue.rule("MTC-ROB-005")
RULES = (LEAK, BANNER, OVERSIZED, NESTED, RATE)

SLOW_SECONDS = 5.0
_CURSOR_BYTES = 1_000_000
_DEPTH = 64
_BURST = 20
_LEAKS = (
    ("stack_trace", "a stack trace", None),
    ("internal_path", "a path on the server", Severity.LOW),
    ("software_version", "a software version", Severity.LOW),
)
_SEARCHED = 1 << 16


def check(endpoint: ProbedEndpoint) -> Iterator[Result]:
    errors = [seen for conversation in endpoint.conversations for seen in _malformed(conversation)]
    yield _leaks(errors or [conversation.opening for conversation in endpoint.tried])
    yield _banner([conversation.opening for conversation in endpoint.tried] + errors, endpoint.requester.scrubber)
    if not endpoint.conversations:
        yield from (unknown(rule, NEEDS_TOKEN) for rule in (OVERSIZED, NESTED, RATE))
        return
    if any(one.error for one in errors) and is_gone(endpoint):
        yield from _not_tried("a malformed request", OVERSIZED, NESTED, RATE)
        return
    conversation = endpoint.conversations[0]
    seen = conversation.ask("tools/list", {"cursor": "A" * _CURSOR_BYTES})
    # Closing the connection is a sound defence, and a crash looks the same until the next request.
    if isinstance(seen.error, NetworkError) and is_gone(endpoint):
        yield failed(OVERSIZED, "The server stopped answering after a cursor of 1 MB.", seen)
        yield from _not_tried("the large request", NESTED, RATE)
        return
    yield _handles(OVERSIZED, "a cursor of 1 MB", seen)
    nested: Json = {}
    for _ in range(_DEPTH):
        nested = {"a": nested}
    yield _handles(NESTED, f"parameters nested {_DEPTH} levels deep", conversation.ask("tools/list", nested))
    yield _burst(conversation)


def is_gone(endpoint: ProbedEndpoint) -> bool:
    """Whether a server that completed a handshake can no longer be reached."""
    return any(
        isinstance(conversation.ask("tools/list").error, NetworkError) for conversation in endpoint.conversations[:1]
    )


def _not_tried(culprit: str, *rules: Rule) -> Iterator[Result]:
    return (unknown(rule, f"The server stopped answering after {culprit}.") for rule in rules)


def _malformed(conversation: Conversation) -> list[Exchange]:
    truncated = encode(conversation.message("tools/list"))[:-3]
    text_for_params = encode({**conversation.message("tools/list"), "params": "text"})
    unknown_method = conversation.ask("mcptrust/unknown-method")
    return [conversation.post_malformed(truncated), unknown_method, conversation.post_malformed(text_for_params)]


def _leaks(errors: list[Exchange]) -> Result:
    for name, what, severity in _LEAKS:
        if leaking := [one for one in errors if pattern(name).search(_error_text(one))]:
            return failed(LEAK, f"An error response holds {what}.", *leaking, severity=severity)
    if any(one.status is None or one.status == 429 for one in errors):
        return unknown(LEAK, "A malformed request got no error to read.", *errors)
    if any(one.denied for one in errors):
        return unknown(LEAK, NEEDS_TOKEN, *errors)
    return passed(LEAK, "Its errors hold no stack trace, path or version.", *errors)


def _error_text(seen: Exchange) -> str:
    if seen.result is not None:
        return ""
    try:
        return "\n".join(text for _, text, _ in strings(json.loads(seen.body)))[:_SEARCHED]
    except (ValueError, RecursionError):
        return seen.body[:_SEARCHED]


def _banner(seen: list[Exchange], scrubber: Scrubber) -> Result:
    answered = [one for one in seen if one.status]
    for one in answered:
        for name in ("server", "x-powered-by"):
            if pattern("banner_version").search(banner := one.headers.get(name, "")):
                return failed(BANNER, f"Its {name.title()} header gives a version: {scrubber.quote(banner, 80)}.", one)
    return passed(BANNER, "Its headers give no software version.", answered[0])


def _handles(rule: Rule, what: str, seen: Exchange) -> Result:
    timed = replace(seen, response=f"{seen.response}\n(after more than {SLOW_SECONDS:g} s)")
    if seen.seconds > SLOW_SECONDS:
        return failed(rule, f"The server took more than {SLOW_SECONDS:g} s to answer {what}.", timed)
    if isinstance(seen.error, NetworkError) and rule == OVERSIZED:
        return passed(rule, f"The server closed the connection on {what}.", seen)
    if isinstance(seen.error, NetworkError) or (seen.status or 0) >= 500:
        return failed(rule, f"The server failed on {what} ({seen.outcome}).", seen)
    if seen.is_conclusive:
        return passed(rule, f"The server handles {what}.", seen)
    return unknown(rule, f"The server gave no clear answer to {what} ({seen.outcome}).", seen)


def _burst(conversation: Conversation) -> Result:
    for count in range(1, _BURST + 1):
        seen = conversation.ask("tools/list")
        if seen.status == 429:
            return passed(RATE, "The server limits the rate of requests.", seen)
        if not seen.is_conclusive:
            return unknown(RATE, f"Request {count} of {_BURST} got {seen.outcome}.", seen)
    return failed(RATE, f"None of {_BURST} requests, at 5 a second, got HTTP 429.", seen)
