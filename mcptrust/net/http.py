"""HTTP that is safe against a hostile server: guarded addresses, checked redirects, bounded bodies and deadlines.

This uses httpcore and not a higher-level library, because only there can the connected address be chosen. It also
means no cookies, no .netrc and no decompression.
"""

import base64
import os
import re
import socket
import ssl
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar
from urllib.parse import quote, unquote_to_bytes, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

import certifi
import httpcore

from mcptrust.net.errors import CertificateError, NetworkError, Response, ServerError, TimedOutError
from mcptrust.net.guard import Guard, Origin, find_origin, is_loopback, origin_of
from mcptrust.net.threads import in_background
from mcptrust.version import VERSION

_CONNECT_SECONDS = 20.0
_MAX_REDIRECTS = 5
# Any other header may be a credential, whatever its name.
_SHAREABLE = frozenset({"accept", "content-type", "mcp-protocol-version", "mcp-method", "mcp-name"})
_FRAMING = ("content-length", "transfer-encoding", "upgrade")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
NETWORK_FAILURES = (
    httpcore.NetworkError,
    httpcore.TimeoutException,
    httpcore.ProtocolError,
    httpcore.ProxyError,
    OSError,
)

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Reply:
    url: str
    """After redirects."""
    status: int
    headers: Mapping[str, str]
    """By lower-case name. The values of a repeated one are joined."""
    chunks: Iterator[bytes]

    @property
    def is_stream(self) -> bool:
        return self.headers.get("content-type", "").lower().startswith("text/event-stream")

    def summary(self, body: str = "") -> Response:
        return Response(self.status, self.headers, body)

    def read(self, limit: int) -> bytes:
        body = self.start(limit + 1)
        if len(body) > limit:
            raise ServerError(f"sent a message of more than {limit >> 20} MiB")
        return body

    def start(self, limit: int) -> bytes:
        """The body, or its first `limit` bytes."""
        body = bytearray()
        for chunk in self.chunks:
            body += chunk
            if len(body) >= limit:
                break
        return bytes(body[:limit])


@cache
def tls_context(ca_files: tuple[str | None, ...] = ()) -> ssl.SSLContext:
    """Trusts what `SSL_CERT_FILE` or `SSL_CERT_DIR` names, or else Mozilla's list; and `ca_files` besides."""
    file, folder = os.environ.get("SSL_CERT_FILE") or None, os.environ.get("SSL_CERT_DIR") or None
    context = ssl.create_default_context(cafile=file if file or folder else certifi.where(), capath=folder)
    for extra in filter(None, ca_files):
        # A file that cannot be used shows as a failed handshake, if it was needed at all.
        with suppress(OSError):
            context.load_verify_locations(extra)
    return context


class _GuardedBackend(httpcore.SyncBackend):
    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore.NetworkStream:
        *others, last = self._guard.addresses(host, port)
        for address in others:
            with suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
                return super().connect_tcp(address, port, timeout and timeout / 4, local_address, socket_options)
        return super().connect_tcp(last, port, timeout, local_address, socket_options)


class HttpClient:
    """Connections for any number of threads. Reads have no time limit of their own: `close` breaks them off."""

    def __init__(self, guard: Guard, ca_files: tuple[str | None, ...] = ()) -> None:
        self._guard = guard
        self._ca_files = ca_files
        self._pools: dict[Origin, httpcore.ConnectionPool] = {}
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._closed = False

    @contextmanager
    def open(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None, *, follow: bool = True
    ) -> Iterator[Reply]:
        """Make a request, and raise only ServerError. A redirect is followed if it keeps the method."""
        try:
            for _ in range(_MAX_REDIRECTS + 1):
                with self._request(method, url, headers, body) as reply:
                    kept = reply.status in (307, 308) or (method == "GET" and reply.status in (301, 302, 303))
                    if not (follow and kept and "location" in reply.headers):
                        yield reply
                        return
                url, headers = redirect(url, reply.headers["location"], headers, confined=self._guard.confined)
        except NETWORK_FAILURES as error:
            kind = CertificateError if _is_untrusted(error) else NetworkError
            raise kind("could not be reached", detail=str(error) or type(error).__name__) from None
        raise ServerError(f"redirected more than {_MAX_REDIRECTS} times")

    def close(self) -> None:
        with self._lock:
            self._closed = True
            sockets, pools = list(self._sockets), list(self._pools.values())
        for one in sockets:
            # Closing does not wake a thread that is reading; this does, and leaves the TLS state alone.
            with suppress(OSError):
                socket.socket.shutdown(one, socket.SHUT_RDWR)
        for pool in pools:
            pool.close()

    @contextmanager
    def _request(self, method: str, url: str, headers: Mapping[str, str], body: bytes | None) -> Iterator[Reply]:
        origin = origin_of(url)
        parts = urlsplit(url)
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        target = quote(target, safe="%/?:@!$&'()*+,;=[]", errors="replace")
        if self._guard.pace:
            self._guard.pace()
        with self._pool(origin).stream(
            method,
            httpcore.URL(scheme=origin.scheme, host=origin.host, port=origin.port, target=target),
            headers=_wire_headers(url, origin, headers),
            content=body,
            extensions={"timeout": {"connect": _CONNECT_SECONDS}, "trace": self._track},
        ) as response:
            yield Reply(url, response.status, _read_headers(response.headers), response.iter_stream())

    def _track(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            stream = details["return_value"]
            with self._lock:
                self._sockets.add(stream.get_extra_info("socket"))
                if self._closed:
                    stream.close()

    def _pool(self, origin: Origin) -> httpcore.ConnectionPool:
        if self._closed:
            raise NetworkError("was disconnected")
        if origin not in self._pools:
            if proxy := _proxy_for(origin):
                self._guard.check_url(str(origin))
            pool = httpcore.ConnectionPool(
                ssl_context=tls_context(self._ca_files) if origin.scheme == "https" else None,
                proxy=proxy,
                max_connections=None,
                keepalive_expiry=2,
                network_backend=None if proxy else _GuardedBackend(self._guard),
            )
            with self._lock:
                self._pools.setdefault(origin, pool)
        return self._pools[origin]


def fetch(
    guard: Guard,
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: bytes | None = None,
    *,
    read: Callable[[Reply], T],
    deadline: float,
    follow: bool = True,
    ca_files: tuple[str | None, ...] = (),
) -> T:
    """One request and what `read` makes of it, finished by the deadline however slowly the server sends."""
    http = HttpClient(guard, ca_files)

    def run() -> T:
        with http.open(method, url, headers, body, follow=follow) as reply:
            return read(reply)

    try:
        if deadline <= time.monotonic():
            raise TimeoutError
        return in_background(run).result(deadline - time.monotonic())
    except TimeoutError:
        raise TimedOutError("did not answer in time") from None
    finally:
        http.close()


def resolve(base: str, reference: str) -> str:
    """A URL that a server gave, made absolute. Raises ServerError unless it is http or https."""
    with suppress(ValueError):
        reference = urljoin(base, reference)
    origin_of(reference)
    return reference


def redirect(url: str, location: str, headers: Mapping[str, str], *, confined: bool) -> tuple[str, Mapping[str, str]]:
    """Where a redirect leads, and the headers that may go along."""
    target = resolve(url, location)
    here, there = origin_of(url), origin_of(target)
    if here.scheme == "https" and there.scheme == "http":
        raise ServerError("redirected from https to plain http", detail=str(there))
    if here == there:
        return target, headers
    if confined:
        raise ServerError("redirected to another origin, which is not the one to be probed", detail=str(there))
    return target, {name: value for name, value in headers.items() if name.lower() in _SHAREABLE}


def _read_headers(pairs: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name.decode("latin-1").lower(), []).append(value.decode("latin-1"))
    return {name: ", ".join(parts) for name, parts in values.items()}


def _is_untrusted(error: BaseException) -> bool:
    """httpcore passes the error of the layer below as the argument of its own."""
    return any(isinstance(one, ssl.SSLCertVerificationError) for one in (error, *error.args))


def _wire_headers(url: str, origin: Origin, headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    merged = {"host": origin.authority, "user-agent": f"mcptrust/{VERSION}", "accept-encoding": "identity"}
    if login := _user_info(url):
        merged["authorization"] = "Basic " + base64.b64encode(b":".join(login)).decode()
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or name.lower() in _FRAMING or _CONTROL.search(value.strip()):
            raise ServerError("has a header that HTTP cannot carry", detail=name)
        merged[name.lower()] = value.strip()
    return [(name.title().encode(), value.encode(errors="replace")) for name, value in merged.items()]


def _user_info(url: str) -> tuple[bytes, bytes] | None:
    parts = urlsplit(url)
    if not (parts.username or parts.password):
        return None
    return unquote_to_bytes(parts.username or ""), unquote_to_bytes(parts.password or "")


def _proxy_for(origin: Origin) -> httpcore.Proxy | None:
    """The user's own proxy for an origin."""
    proxies = getproxies()
    url = proxies.get(origin.scheme) or proxies.get("all")
    if not url or is_loopback(origin.host) or proxy_bypass(origin.authority):
        return None
    url = url if "://" in url else f"http://{url}"
    if not (proxy := find_origin(url)):
        raise NetworkError("could not be reached: the proxy that the environment names is not an HTTP proxy")
    return httpcore.Proxy(str(proxy), auth=_user_info(url))
