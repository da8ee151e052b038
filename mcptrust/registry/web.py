"""Bounded requests to the services that the user has configured."""

import json
import ssl
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from http import HTTPStatus

import httpx

from mcptrust.model.errors import McptrustError
from mcptrust.model.location import Json
from mcptrust.version import VERSION

MAX_BYTES = 128 * 1024 * 1024
_MAX_REDIRECTS = 5


class NotCheckedError(Exception):
    """A look-up failed. The text is a clause that gives the cause, and names no host, which may be private."""


class NotPublishedError(NotCheckedError):
    """The service answered, and does not have it."""


class Web:
    """One pool of connections for all threads. `seconds` bounds each request, however slowly its body arrives."""

    def __init__(self, seconds: float, ca_files: Iterable[str] = ()) -> None:
        self._seconds = seconds
        try:
            context = httpx.create_ssl_context()
            for file in ca_files:
                # A file that cannot be used shows as a failed handshake, if it was needed at all.
                with suppress(OSError):
                    context.load_verify_locations(file)
            self._client = httpx.Client(verify=context, timeout=seconds, headers={"User-Agent": f"mcptrust/{VERSION}"})
        except (OSError, ValueError, ImportError, httpx.InvalidURL):
            raise McptrustError("the proxy or certificate settings of the environment cannot be used") from None

    def close(self) -> None:
        self._client.close()

    def fetch(self, who: str, url: str, headers: Mapping[str, str], body: Json = None) -> tuple[bytes, httpx.Response]:
        """GET, or POST a JSON body. `who` names the service in errors."""
        deadline = time.monotonic() + self._seconds
        try:
            request = self._client.build_request("GET" if body is None else "POST", url, headers=headers, json=body)
            for _ in range(_MAX_REDIRECTS + 1):
                response = self._client.send(request, stream=True)
                try:
                    # httpx makes this request, and leaves Authorization out of it if the origin changes.
                    if response.next_request is None:
                        return _read(who, response, deadline), response
                    request = response.next_request
                finally:
                    response.close()
                if (response.url.scheme, request.url.scheme) == ("https", "http"):
                    raise NotCheckedError(f"{who} redirected to plain HTTP")
        except httpx.TimeoutException:
            raise NotCheckedError(f"{who} did not answer in time") from None
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError):
            raise NotCheckedError(f"the address or credentials of {who} are malformed") from None
        except httpx.HTTPError as error:
            raise NotCheckedError(f"{who} {_failure(error)}") from None
        raise NotCheckedError(f"{who} redirected more than {_MAX_REDIRECTS} times")

    def json(self, who: str, url: str, headers: Mapping[str, str], body: Json = None) -> dict[str, Json]:
        value = json_object(self.fetch(who, url, headers, body)[0])
        if value is None:
            raise NotCheckedError(f"{who} did not answer with a JSON object")
        return value


def _failure(error: BaseException | None) -> str:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return "has a certificate that is not trusted" if error else "could not be reached"


def _read(who: str, response: httpx.Response, deadline: float) -> bytes:
    if response.status_code in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        raise NotPublishedError(f"{who} does not have it")
    if response.status_code != HTTPStatus.OK:
        raise NotCheckedError(f"{who} answered with status {response.status_code}")
    content = bytearray()
    # An archive is hashed as it was sent: some servers label a .tgz as gzip-encoded.
    as_sent = response.request.headers.get("Accept-Encoding") == "identity"
    for chunk in response.iter_raw() if as_sent else response.iter_bytes():
        content += chunk
        if len(content) > MAX_BYTES:
            raise NotCheckedError(f"{who} sent more than {MAX_BYTES >> 20} MiB")
        if time.monotonic() > deadline:
            raise NotCheckedError(f"{who} did not answer in time")
    return bytes(content)


def json_object(content: bytes) -> dict[str, Json] | None:
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def member(value: Json, key: str, kind: type) -> Json:
    """A member of a foreign object if it has the expected type, else that type's empty value."""
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, kind) else kind()
