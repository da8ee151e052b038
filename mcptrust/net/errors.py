"""Why a server, a registry or another service could not be used."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Response:
    """What is kept of an HTTP response once it has been read."""

    status: int
    headers: Mapping[str, str] = field(repr=False)
    """By lower-case name."""
    body: str = field(default="", repr=False)
    """Its start, where it was not the expected answer."""


class ServerError(Exception):
    """`cause` completes the sentence "The server ...". Waivers are made for it, so a released cause keeps its words.

    `detail` is text that the server chose. It is uncut, so that secrets can be removed before it is shortened.
    """

    def __init__(self, cause: str, *, detail: str = "", response: Response | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.detail = detail
        self.response = response

    @property
    def status(self) -> int | None:
        return self.response.status if self.response else None

    def header(self, name: str) -> str:
        return self.response.headers.get(name, "") if self.response else ""


class TimedOutError(ServerError):
    """A deadline passed."""


class NetworkError(ServerError):
    """The connection could not be made, or broke."""


class CertificateError(NetworkError):
    """The server's certificate is not trusted."""


class PrivateAddressError(ServerError):
    """The guard refused an address."""
