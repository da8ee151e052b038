"""Which addresses may be connected to when a config or a server chose them."""

import ipaddress
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from mcptrust.net.errors import PrivateAddressError, ServerError

_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[\w.:%-]+")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Azure's host agent answers on an address that is formally public.
_CLOUD_HOST = ipaddress.ip_address("168.63.129.16")


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _PORTS[self.scheme] else f"{host}:{self.port}"

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}"


def find_origin(url: str) -> Origin | None:
    """None unless the URL is http or https, and names a host that every parser agrees on."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in _PORTS and parts.hostname and "\\" not in parts.netloc:
            host = parts.hostname.encode("idna").decode()
            if _HOST.fullmatch(host):
                return Origin(parts.scheme, host, parts.port or _PORTS[parts.scheme])
    return None


def origin_of(url: str) -> Origin:
    """The same, but raises ServerError."""
    if origin := find_origin(url):
        return origin
    raise ServerError("has an address that is not an http or https URL", detail=url)


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        inner = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if inner:
            return is_public(str(inner))
        if ip.is_site_local:
            return False
    return ip.is_global and not (ip.is_multicast or ip.is_reserved or ip == _CLOUD_HOST)


def is_loopback(host: str) -> bool:
    """Whether a host is loopback by its spelling. A name that only resolves there can be made to resolve elsewhere."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def is_secure(url: str) -> bool:
    """Whether a credential can travel to this URL unread."""
    origin = find_origin(url)
    return origin is not None and (origin.scheme == "https" or is_loopback(origin.host))


@dataclass(frozen=True, slots=True)
class Guard:
    allow_private: bool = False
    typed: Origin | None = None
    """The origin that the user typed, which is allowed wherever it is."""
    confined: bool = False
    """Whether a redirect to another origin is refused."""
    pace: Callable[[], None] | None = None
    """Called before each request, which waits for it."""

    def addresses(self, host: str, port: int) -> list[str]:
        """Where to connect for a host. Connect to these, never to the name: a second look-up can differ.

        Raises OSError if the name does not resolve.
        """
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
        self.check(host, port, addresses)
        return addresses

    def check_url(self, url: str) -> None:
        """Check a URL that another program will connect to, by what its host resolves to here, if anything."""
        if not self.allow_private and (origin := find_origin(url)):
            with suppress(OSError):
                self.addresses(origin.host, origin.port)

    def check(self, host: str, port: int, addresses: list[str]) -> None:
        if self.allow_private or (self.typed and (self.typed.host, self.typed.port) == (host, port)):
            return
        if not all(map(is_public, addresses)):
            raise PrivateAddressError(f"leads to a private, loopback or link-local address ({host}, port {port})")


ANY_ADDRESS = Guard(allow_private=True)
"""For the services that the user configured. They may be private, and may redirect to private storage."""
