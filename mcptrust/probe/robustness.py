"""MTC-ROB: what errors give away, and three bounded requests that a server should shrug off."""

import json
from collections.abc import Iterator
from dataclasses import replace

from mcptrust.client.messages import encode
from mcptrust.client.scrub import Scrubber
from mcptrust.client.web import NetworkError
from mcptrust.model.levels import Severity
from mcptrust.model.location import Json, strings
from mcptrust.probe.lines import Line
from mcptrust.probe.patterns import pattern
from mcptrust.probe.subject import LOCKED, Subject
from mcptrust.probe.verdict import Verdict, failed, passed, unknown
from mcptrust.probe.wire import Exchange

LEAK, BANNER, OVERSIZED, NESTED, RATE = RULES = tuple(f"MTC-ROB-00{n}" for n in range(1, 6))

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


def check(subject: Subject) -> Iterator[Verdict]:
    errors = [seen for line in subject.lines for seen in _malformed(line)]
    yield _leaks(errors or [line.opening for line in subject.tried])
    yield _banner([line.opening for line in subject.tried] + errors, subject.wire.scrubber)
    if not subject.lines:
        yield from (unknown(rule, LOCKED) for rule in (OVERSIZED, NESTED, RATE))
        return
    if any(one.error for one in errors) and is_gone(subject):
        yield from _not_tried("a malformed request", OVERSIZED, NESTED, RATE)
        return
    line = subject.lines[0]
    seen = line.ask("tools/list", {"cursor": "A" * _CURSOR_BYTES})
    # Hanging up is a sound defence, and a crash looks the same until the next request.
    if isinstance(seen.error, NetworkError) and is_gone(subject):
        yield failed(OVERSIZED, "The server stopped answering after a cursor of 1 MB.", seen)
        yield from _not_tried("the large request", NESTED, RATE)
        return
    yield _copes(OVERSIZED, "a cursor of 1 MB", seen)
    nested: Json = {}
    for _ in range(_DEPTH):
        nested = {"a": nested}
    yield _copes(NESTED, f"parameters nested {_DEPTH} levels deep", line.ask("tools/list", nested))
    yield _burst(line)


def is_gone(subject: Subject) -> bool:
    """Whether a server that was greeted can no longer be reached."""
    return any(isinstance(line.ask("tools/list").error, NetworkError) for line in subject.lines[:1])


def _not_tried(culprit: str, *rules: str) -> Iterator[Verdict]:
    return (unknown(rule, f"The server stopped answering after {culprit}.") for rule in rules)


def _malformed(line: Line) -> list[Exchange]:
    # As bytes, since a server need not answer what is not a request.
    truncated = encode(line.message("tools/list"))[:-3]
    text_for_params = encode({**line.message("tools/list"), "params": "text"})
    return [line.post(truncated), line.ask("mcptrust/unknown-method"), line.post(text_for_params)]


def _leaks(errors: list[Exchange]) -> Verdict:
    for name, what, severity in _LEAKS:
        if leaking := [one for one in errors if pattern(name).search(_error_text(one))]:
            return failed(LEAK, f"An error response holds {what}.", *leaking, severity=severity)
    if any(one.status is None or one.status == 429 for one in errors):
        return unknown(LEAK, "A malformed request got no error to read.", *errors)
    if any(one.denied for one in errors):
        return unknown(LEAK, LOCKED, *errors)
    return passed(LEAK, "Its errors hold no stack trace, path or version.", *errors)


def _error_text(seen: Exchange) -> str:
    if seen.result is not None:
        return ""
    try:
        return "\n".join(text for _, text, _ in strings(json.loads(seen.body)))[:_SEARCHED]
    except (ValueError, RecursionError):
        return seen.body[:_SEARCHED]


def _banner(seen: list[Exchange], scrubber: Scrubber) -> Verdict:
    answered = [one for one in seen if one.status]
    for one in answered:
        for name in ("server", "x-powered-by"):
            if pattern("banner_version").search(banner := one.headers.get(name, "")):
                return failed(BANNER, f"Its {name.title()} header gives a version: {scrubber.quote(banner, 80)}.", one)
    return passed(BANNER, "Its headers give no software version.", answered[0])


def _copes(rule: str, what: str, seen: Exchange) -> Verdict:
    timed = replace(seen, response=f"{seen.response}\n(after more than {SLOW_SECONDS:g} s)")
    if seen.seconds > SLOW_SECONDS:
        return failed(rule, f"The server took more than {SLOW_SECONDS:g} s over {what}.", timed)
    if isinstance(seen.error, NetworkError) and rule == OVERSIZED:
        return passed(rule, f"The server hung up on {what}.", seen)
    if isinstance(seen.error, NetworkError) or (seen.status or 0) >= 500:
        return failed(rule, f"The server failed on {what} ({seen.outcome}).", seen)
    if seen.is_conclusive:
        return passed(rule, f"The server copes with {what}.", seen)
    return unknown(rule, f"The server did not judge {what} ({seen.outcome}).", seen)


def _burst(line: Line) -> Verdict:
    for count in range(1, _BURST + 1):
        seen = line.ask("tools/list")
        if seen.status == 429:
            return passed(RATE, "The server limits the rate of requests.", seen)
        if not seen.is_conclusive:
            return unknown(RATE, f"Request {count} of {_BURST} got {seen.outcome}.", seen)
    return failed(RATE, f"None of {_BURST} requests, at 5 a second, got HTTP 429.", seen)
