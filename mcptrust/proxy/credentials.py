"""Credentials in what a client sends to a server."""

import base64
import binascii
import re
from collections import Counter
from urllib.parse import unquote

from mcptrust.client.scrub import Scrubber
from mcptrust.model.location import Json, strings
from mcptrust.text.secrets import PLACEHOLDER, confirmed_kinds, redact_entry, redact_line, redact_value

BY_NAME = "secret"
"""The kind of a credential that only the key or option in front of it gives away."""

_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{24,}={0,2}")


def without_credentials(value: Json, scrubber: Scrubber) -> tuple[Json, list[str]]:
    """The value as it may be stored, and the kinds of credential that were certainly in it."""
    # Surest first: each step hides what it finds from the next.
    clean = redact_entry(_without_encoded(redact_value(scrubber.value(value)), scrubber))
    if clean == value:
        return value, []
    return clean, sorted(_kinds(clean) - _kinds(value))


def _kinds(value: Json) -> Counter[str]:
    return Counter(kind for _, text, _ in strings(value) for kind in confirmed_kinds(text))


def _without_encoded(value: Json, scrubber: Scrubber) -> Json:
    """Also take out what one round of percent-encoding or Base64 hides."""
    if isinstance(value, list):
        return [_without_encoded(child, scrubber) for child in value]
    if isinstance(value, dict):
        return {key: _without_encoded(child, scrubber) for key, child in value.items()}
    if not isinstance(value, str):
        return value

    def hidden(plain: str) -> str | None:
        clean = redact_line(scrubber.text(plain))
        return None if clean == plain else clean

    def placeholders(run: re.Match[str]) -> str:
        try:
            clean = hidden(base64.urlsafe_b64decode(run[0] + "==").decode())
        except (binascii.Error, UnicodeDecodeError):
            clean = None
        return "".join(found[0] for found in PLACEHOLDER.finditer(clean)) if clean else run[0]

    if (plain := unquote(value)) != value:
        value = hidden(plain) or value
    return _BASE64.sub(placeholders, value)
