"""What a host's name says about who receives the traffic."""

import re

from mcptrust.commands.trace.tables import pattern

_PRIVATE = re.compile(
    r"(?i)[a-z][\w-]*|\[?|.*\.(?:local|internal|lan|corp)"
    r"|(?:10\.\d+|192\.168|169\.254|172\.(?:1[6-9]|2\d|3[01]))\.\d+\.\d+"
)


def is_local(host: str) -> bool:
    """On this machine, or on a private network."""
    return bool(pattern("local_host").fullmatch(host) or _PRIVATE.fullmatch(host))


def is_anonymous(host: str) -> bool:
    """ngrok's own site is no tunnel."""
    return bool(pattern("anonymous_host").fullmatch(host)) and not f".{host}".endswith(".ngrok.com")
