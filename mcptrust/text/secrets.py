"""Recognising credentials in text, and replacing them with placeholders."""

import re

from mcptrust.model.location import Json

PLACEHOLDER = re.compile(r"<redacted:([a-z0-9-]+)>")
"""What stands where a secret was. Rules find secrets by this mark, so a locked listing raises its finding again."""

_GITHUB_TOKEN = re.compile(r"gh[pousr]_[A-Za-z0-9]{36,}")


def redact(text: str) -> str:
    """The text with every recognisable credential replaced."""
    return _GITHUB_TOKEN.sub("<redacted:github-token>", text)


def redact_value(value: Json) -> Json:
    """The same for every key and string at any depth."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list):
        return [redact_value(child) for child in value]
    if isinstance(value, dict):
        return {redact(key): redact_value(child) for key, child in value.items()}
    return value


def redact_entry(entry: Json) -> Json:
    """A config entry without its literal secrets, which the key or option in front of them can also give away."""
    return redact_value(entry)
