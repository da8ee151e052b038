"""The endpoint under test, and what a first look showed of it."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from mcptrust.client.guard import Origin, is_loopback, origin_of
from mcptrust.client.scrub import without_credentials
from mcptrust.probe.lines import LegacyLine, Line, ModernLine, SseLine
from mcptrust.probe.wire import Exchange, Wire

LOCKED = "The server wants a token first. Pass --header or --login to run this check."

_FIRST_EVENT_SECONDS = 3.0


@dataclass(frozen=True, slots=True)
class Subject:
    wire: Wire
    url: str
    tried: tuple[Line, ...]
    """One line of each kind that was tried, with the user's credentials if there are any."""

    @property
    def lines(self) -> list[Line]:
        """Those that opened, newest era first. Empty for a server that wants a token."""
        return [line for line in self.tried if line.is_open]

    @property
    def kinds(self) -> list[type[Line]]:
        """The ways in that the server has or, behind a login, may have."""
        return [type(line) for line in self.lines or self.tried if line.is_open or line.opening.denied]

    @property
    def version(self) -> str | None:
        """The newest revision that it speaks."""
        return self.lines[0].version if self.lines else None

    @property
    def origin(self) -> Origin:
        return origin_of(self.url)

    @property
    def is_local(self) -> bool:
        return is_loopback(self.origin.host)

    def open(self, kind: type[Line], headers: Mapping[str, str] | None = None) -> Line:
        """A further line with the user's credentials."""
        return kind(self.wire, self.url, {**self.wire.credentials, **(headers or {})})

    def list_as_stranger(self, headers: Mapping[str, str], query: str = "") -> list[Exchange]:
        """Ask for the tools in each way, without the user's credentials."""
        url = without_credentials(self.url)
        url += f"{'&' if '?' in url else '?'}{query}" if query else ""
        seen = []
        for kind in self.kinds:
            with kind(self.wire, url, headers) as line:
                seen.append(line.list_tools())
        return seen


def survey(wire: Wire, url: str, cleanup: ExitStack) -> Subject:
    """Try each way in. The lines stay open until `cleanup` ends."""
    tried = [cleanup.enter_context(kind(wire, url, wire.credentials)) for kind in (ModernLine, LegacyLine)]
    # Without a session, a Streamable HTTP server may hold a GET open and send nothing, so that wait is kept short.
    brief = wire.within(_FIRST_EVENT_SECONDS) if any(line.is_open for line in tried) else wire
    stream = cleanup.enter_context(SseLine(brief, url, wire.credentials))
    stream.wire = wire
    return Subject(wire, url, (*tried, stream))
