"""MTC-HTTP: whether the connection is encrypted, and how. These checks need no MCP answer."""

import socket
import ssl
import time
import warnings
from collections.abc import Iterator

from mcptrust import catalogue
from mcptrust.net.errors import ServerError
from mcptrust.net.guard import Origin, is_loopback
from mcptrust.probe.exchange import Exchange, Requester
from mcptrust.probe.results import Result, failed, inapplicable, passed, unknown

PLAIN = catalogue.rule("MTC-HTTP-008")
OLD_TLS = catalogue.rule("MTC-HTTP-009")

# OpenSSL's words for "I cannot offer that", as opposed to the peer's refusal.
_LOCAL_LIMITS = (
    "NO_PROTOCOLS_AVAILABLE",
    "NO_CIPHERS_AVAILABLE",
    "INTERNAL_ERROR",
    "LEGACY_SIGALG_DISALLOWED_OR_UNSUPPORTED",
)


def check(requester: Requester, origin: Origin) -> Iterator[Result]:
    if origin.scheme == "https":
        yield passed(PLAIN, "The endpoint uses https.")
        yield _old_tls(requester, origin)
        return
    if is_loopback(origin.host):
        yield inapplicable(PLAIN, "Plain HTTP on loopback does not leave the machine.")
    else:
        yield failed(PLAIN, "The endpoint uses plain HTTP, so tokens and tool results travel in the clear.")
    yield inapplicable(OLD_TLS, "The endpoint does not use TLS.")


def _old_tls(requester: Requester, origin: Origin) -> Result:
    request = f"TLS handshake with {origin.authority}, offering 1.0 and 1.1 only"
    if requester.guard.pace:
        requester.guard.pace()
    try:
        context = _old_context()
        address = requester.guard.addresses(origin.host, origin.port)
        connection = _connect(address, origin.port, requester.request_deadline)
    except (OSError, ValueError, ServerError):
        return unknown(OLD_TLS, "An old TLS version could not be offered.", Exchange(request, "(no connection)"))
    try:
        with connection, context.wrap_socket(connection, server_hostname=origin.host) as secured:
            version = str(secured.version())
    except OSError as error:
        seen = Exchange(request, str(getattr(error, "reason", None) or type(error).__name__))
        if isinstance(error, TimeoutError) or seen.response in _LOCAL_LIMITS:
            return unknown(OLD_TLS, "The handshake ended before the server accepted or refused it.", seen)
        return passed(OLD_TLS, "TLS below 1.2 is refused.", seen)
    return failed(OLD_TLS, f"The server accepts {version}.", Exchange(request, version))


def _connect(addresses: list[str], port: int, deadline: float) -> socket.socket:
    for address in addresses:
        try:
            return socket.create_connection((address, port), max(0.01, deadline - time.monotonic()))
        except OSError:
            continue
    raise ConnectionError


def _old_context() -> ssl.SSLContext:
    """Nothing is sent over this connection, so the certificate does not matter."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.set_ciphers("ALL:@SECLEVEL=0")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        context.minimum_version = ssl.TLSVersion.TLSv1
        context.maximum_version = ssl.TLSVersion.TLSv1_1
    return context
