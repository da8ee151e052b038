"""The endpoint under test, and what a first look showed of it."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from mcptrust.client.scrub import without_credentials
from mcptrust.net.guard import Origin, is_loopback, origin_of
from mcptrust.probe.conversation import Conversation, Mode
from mcptrust.probe.exchange import Exchange, Requester

NEEDS_TOKEN = "The server requires a token. `mcptrust probe` runs this check with --header or --login."

_FIRST_EVENT_SECONDS = 3.0


@dataclass(frozen=True, slots=True)
class ProbedEndpoint:
    requester: Requester
    url: str
    tried: tuple[Conversation, ...]
    """One conversation in each mode, with the user's credentials if there are any."""

    @property
    def conversations(self) -> list[Conversation]:
        """Those that opened, newest era first. Empty for a server that requires a token."""
        return [one for one in self.tried if one.is_open]

    @property
    def modes(self) -> list[Mode]:
        """Those that the server supports or, behind a login, may support."""
        return [one.mode for one in self.conversations or self.tried if one.is_open or one.opening.denied]

    @property
    def version(self) -> str | None:
        """The newest revision that it speaks."""
        return self.conversations[0].version if self.conversations else None

    @property
    def origin(self) -> Origin:
        return origin_of(self.url)

    @property
    def is_local(self) -> bool:
        return is_loopback(self.origin.host)

    def first(self, mode: Mode) -> Conversation:
        return next(one for one in self.tried if one.mode is mode)

    def open(self, mode: Mode, headers: Mapping[str, str] | None = None) -> Conversation:
        """A further conversation with the user's credentials."""
        return Conversation(self.requester, self.url, {**self.requester.credentials, **(headers or {})}, mode)

    def list_anonymously(self, headers: Mapping[str, str], query: str = "") -> list[Exchange]:
        """Ask for the tools in each mode, without the user's credentials."""
        url = without_credentials(self.url)
        url += f"{'&' if '?' in url else '?'}{query}" if query else ""
        seen = []
        for mode in self.modes:
            with Conversation(self.requester, url, dict(headers), mode) as conversation:
                seen.append(conversation.list_tools())
        return seen


def try_each_mode(requester: Requester, url: str, cleanup: ExitStack) -> ProbedEndpoint:
    """The conversations stay open until `cleanup` ends."""
    headers = dict(requester.credentials)
    tried = [cleanup.enter_context(Conversation(requester, url, headers, mode)) for mode in (Mode.MODERN, Mode.LEGACY)]
    # Without a session, a Streamable HTTP server may hold a GET open and send nothing, so that wait is kept short.
    brief = requester.within(_FIRST_EVENT_SECONDS) if any(one.is_open for one in tried) else requester
    stream = cleanup.enter_context(Conversation(brief, url, headers, Mode.SSE))
    stream.requester = requester
    return ProbedEndpoint(requester, url, (*tried, stream))
