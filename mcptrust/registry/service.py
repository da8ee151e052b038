"""Bounded requests to the services that the user has configured."""

import json
import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus

from mcptrust.model.location import Json
from mcptrust.net.errors import CertificateError, ServerError
from mcptrust.net.guard import ANY_ADDRESS
from mcptrust.net.http import Reply, fetch

MAX_BYTES = 128 * 1024 * 1024


class NotCheckedError(Exception):
    """A look-up failed. The text is a clause that gives the cause, and names no host, which may be private."""


class NotPublishedError(NotCheckedError):
    """The service answered, and does not have it."""


@dataclass(frozen=True, slots=True)
class Services:
    """`who` names the service in errors."""

    seconds: float
    """The time for each request, however slowly its body arrives."""
    ca_files: tuple[str | None, ...] = ()

    def fetch(self, who: str, url: str, headers: Mapping[str, str], body: Json = None) -> tuple[bytes, Reply]:
        """GET, or POST a JSON body. The content is as it was sent: some servers label a .tgz as gzip-encoded."""

        def read(reply: Reply) -> tuple[bytes, Reply]:
            if reply.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                raise NotPublishedError(f"{who} does not have it")
            if reply.status != HTTPStatus.OK:
                raise NotCheckedError(f"{who} answered with status {reply.status}")
            return reply.read(MAX_BYTES), reply

        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        headers = {**headers, "Content-Type": "application/json"} if content else headers
        deadline = time.monotonic() + self.seconds
        try:
            return fetch(
                ANY_ADDRESS, method, url, headers, content, read=read, deadline=deadline, ca_files=self.ca_files
            )
        except CertificateError:
            raise NotCheckedError(f"{who} has a certificate that is not trusted") from None
        except ServerError as error:
            raise NotCheckedError(f"{who} {error.cause}") from None

    def document(self, who: str, url: str, headers: Mapping[str, str], body: Json = None) -> tuple[bytes, Reply]:
        """The same for text, which may travel compressed."""
        content, reply = self.fetch(who, url, {**headers, "Accept-Encoding": "gzip"}, body)
        if reply.headers.get("content-encoding", "").lower() != "gzip":
            return content, reply
        try:
            content = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(content, MAX_BYTES + 1)
        except zlib.error:
            raise NotCheckedError(f"{who} sent a damaged answer") from None
        if len(content) > MAX_BYTES:
            raise NotCheckedError(f"{who} sent a message of more than {MAX_BYTES >> 20} MiB")
        return content, reply

    def json(self, who: str, url: str, headers: Mapping[str, str], body: Json = None) -> dict[str, Json]:
        value = json_object(self.document(who, url, headers, body)[0])
        if value is None:
            raise NotCheckedError(f"{who} did not answer with a JSON object")
        return value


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
