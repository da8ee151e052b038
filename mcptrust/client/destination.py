"""Where a server is: the exact program to start or the endpoint to call."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mcptrust.client.scrub import without_credentials
from mcptrust.net.guard import Guard


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    guard: Guard
    sse_first: bool = False

    @property
    def has_credentials(self) -> bool:
        """Any header may be one."""
        return bool(self.headers) or without_credentials(self.url) != self.url


@dataclass(frozen=True, slots=True)
class Program:
    argv: tuple[str, ...] = field(repr=False)
    env: Mapping[str, str] = field(repr=False)
    cwd: Path
    bridged: Endpoint | None = None
    """The remote server, if the program only relays to one."""
