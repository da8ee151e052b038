"""Finding a server's OAuth metadata, for logging in and for the probe. The server chooses every URL here."""

import json
import re
from urllib.parse import urlsplit

from mcptrust.model.location import Json
from mcptrust.net.errors import ServerError
from mcptrust.net.guard import origin_of

MAX_DOCUMENT_BYTES = 1 << 20
ENDPOINTS = ("authorization_endpoint", "token_endpoint", "registration_endpoint")

_RESOURCE = "/.well-known/oauth-protected-resource"
_OAUTH = "/.well-known/oauth-authorization-server"
_OPENID = "/.well-known/openid-configuration"


def challenge_value(challenge: str, name: str) -> str | None:
    """A parameter of a `WWW-Authenticate` header."""
    for key, quoted, bare in re.findall(r'(?<![\w-])([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,"]*))', challenge):
        if key.lower() == name:
            return re.sub(r"\\(.)", r"\1", quoted) or bare or None
    return None


def resource_metadata_urls(url: str, challenge: str) -> list[str]:
    """Where a server's RFC 9728 document can be, in the order that clients try."""
    origin, path = _split(url)
    named = challenge_value(challenge, "resource_metadata")
    return list(dict.fromkeys(filter(None, [named, f"{origin}{_RESOURCE}{path}", f"{origin}{_RESOURCE}"])))


def issuer_metadata_urls(issuer: str) -> list[str]:
    """The same for an authorization server's RFC 8414 or OpenID document."""
    origin, path = _split(issuer)
    return list(dict.fromkeys([f"{origin}{_OAUTH}{path}", f"{origin}{_OPENID}{path}", f"{origin}{path}{_OPENID}"]))


def read_document(body: bytes) -> dict[str, Json] | None:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        return None
    return document if isinstance(document, dict) else None


def texts(document: Json, key: str) -> list[str]:
    """The strings in one of a document's lists."""
    values = document.get(key)
    return [value for value in values if isinstance(value, str)] if isinstance(values, list) else []


def covers(resource: Json, url: str) -> bool:
    """Whether a token for this resource is one for the URL. Otherwise a server could ask for another's token."""
    try:
        (origin, path), (own_origin, own_path) = _split(str(resource)), _split(url)
    except ServerError:
        return False
    return origin == own_origin and f"{own_path}/".startswith(f"{path}/")


def same_issuer(document: Json, issuer: str) -> bool:
    # URL types add a slash to a bare origin, in one document and not the other.
    return str(document.get("issuer")).removesuffix("/") == issuer.removesuffix("/")


def _split(url: str) -> tuple[str, str]:
    return str(origin_of(url)), urlsplit(url).path.rstrip("/")
