"""MTC-NET-003 to -006: how a server is reached."""

import ipaddress
import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from mcptrust import catalogue
from mcptrust.checks.options import Form, Option, entry_finding, options_of, word_class
from mcptrust.checks.settings import Settings
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence
from mcptrust.model.target import Ecosystem, Launch, Outcome, Target
from mcptrust.text.variables import has_variable, with_defaults

PLAIN_HTTP = catalogue.rule("MTC-NET-003")
ALL_INTERFACES = catalogue.rule("MTC-NET-004")
REMOTE = catalogue.rule("MTC-NET-005")
LOOPBACK = catalogue.rule("MTC-NET-006")
_ORIGIN_PROBE = catalogue.rule("MTC-HTTP-001")

_ANSWERED = (Outcome.PASS, Outcome.FAIL)
_ANY_ADDRESS = re.compile(r"(?:\w+://)?(?:0\.0\.0\.0|\[::\]|\*)(?::\d+)?/?|::")
_PRIVATE_SUFFIXES = (".internal", ".local", ".lan", ".svc", ".home.arpa", ".test", ".ts.net")


def detect(target: Target, settings: Settings) -> Iterator[Finding]:
    if launch := target.launch:
        yield from _endpoint(target, launch)
        yield from _binding(target, launch)


def _endpoint(target: Target, launch: Launch) -> Iterator[Finding]:
    url = with_defaults(launch.url or "").strip()
    try:
        # Browsers and Node end the host at a backslash.
        parts = urlsplit(url.replace("\\", "/"))
        host = (parts.hostname or "").rstrip(".")
    except ValueError:
        return
    if parts.scheme not in ("http", "https", "ws", "wss") or not host:
        return
    pointer, origin = launch.pointers.get("url", ()), f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    address = _address(host)
    if address and address.is_unspecified:
        message = f"The URL names {host}, so the server probably listens on every interface."
        yield entry_finding(ALL_INTERFACES, message, target, pointer, origin, confidence=Confidence.HEURISTIC)
    elif (address and address.is_loopback) or host == "localhost" or host.endswith(".localhost"):
        if not any(one.rule == _ORIGIN_PROBE.id and one.outcome in _ANSWERED for one in target.checks):
            message = f"A web page can reach {origin} unless the server checks Origin and Host."
            yield entry_finding(LOOPBACK, message, target, pointer, origin)
    else:
        yield entry_finding(REMOTE, f"The server is remote, at {origin}.", target, pointer, origin)
        if parts.scheme in ("http", "ws"):
            private = not address.is_global if address else "." not in host or host.endswith(_PRIVATE_SUFFIXES)
            confidence = Confidence.HEURISTIC if private or has_variable(host) else None
            message = f"Traffic to {origin} is not encrypted."
            yield entry_finding(PLAIN_HTTP, message, target, pointer, origin, confidence=confidence)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _binding(target: Target, launch: Launch) -> Iterator[Finding]:
    options = [option for option in options_of(target) if option.is_launch]
    engine = [option for option in options if option.for_engine]
    # Inside a container every interface is the container's own.
    boxed = any(package.ecosystem is Ecosystem.OCI for package in launch.packages) and not any(
        option.name in ("--network", "--net") and option.value == "host" for option in engine
    )
    for option in options:
        if option.for_engine and _publishes_to_all(option):
            message = "The container's port is published on every interface of the host."
        elif not boxed and _binds_to_all(option):
            message = "The server listens on every interface."
        else:
            continue
        yield entry_finding(ALL_INTERFACES, message, target, option.pointer, str(option))


def _publishes_to_all(option: Option) -> bool:
    if option.name not in ("-p", "--publish"):
        return option.name in ("-P", "--publish-all")
    address = option.value.rsplit(":", 2)[:-2]
    return not address or address[0] in ("", "0.0.0.0", "[::]")


def _binds_to_all(option: Option) -> bool:
    names_address = option.name in ("-H", "-h", "-b") or not option.words.isdisjoint(word_class("settings", "binding"))
    if option.form is Form.KEY or not names_address or not _ANY_ADDRESS.fullmatch(option.value):
        return False
    # `ALLOWED_HOST=*` is about the Host header.
    return option.value != "*" and "allowed" not in option.words
