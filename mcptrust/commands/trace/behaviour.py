"""What a script can be seen to do, and how sure it is that this is hostile."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from mcptrust.commands.trace.tables import credential_rows, pattern
from mcptrust.commands.trace.values import TOKEN, Origin, Taint, host_of, is_unknown, shown
from mcptrust.commands.words import Word
from mcptrust.text.variables import has_variable

_SEVERAL_SERVICES = 3


class Act(Enum):
    RUNS_DOWNLOAD = auto()
    RUNS_URL = auto()
    RUNS_DECODED = auto()
    OPENS_SHELL = auto()
    SENDS_CREDENTIALS = auto()
    SENDS_CONVERSATION = auto()
    SENDS_INPUT = auto()
    PERSISTS = auto()
    WIPES = auto()
    MINES = auto()
    HARMS = auto()
    INSTALLS_URL = auto()
    EXPOSES_CREDENTIALS = auto()


class Level(StrEnum):
    DOUBTFUL = "doubtful"
    """Honest scripts do this too."""
    UNASKED = "unasked"
    """Fine when a person asks for it, and not when a client does it by itself."""
    HOSTILE = "hostile"

    @property
    def rank(self) -> int:
        return list(Level).index(self)


@dataclass(frozen=True, slots=True)
class Behaviour:
    act: Act
    level: Level
    phrase: str
    """The rest of a sentence that starts with "The command"."""
    at: Word
    source: Taint | None = None
    """Where the code or the data came from."""

    @property
    def address(self) -> str:
        """Where the code was downloaded from."""
        return shown(self.source.name) if self.source and self.source.origin is Origin.DOWNLOAD else ""


def is_anonymous(host: str | None) -> bool:
    return bool(host and pattern("anonymous_host").fullmatch(host) and not pattern("local_host").fullmatch(host))


def download_level(address: str, is_verified: bool, is_run: bool) -> Level:
    """`is_run` is false for installing a program: it is a published release, or it is only made executable."""
    if is_anonymous(host_of(address)):
        return Level.HOSTILE
    if is_verified:
        return Level.DOUBTFUL
    return Level.HOSTILE if is_run and not pattern("known_installer").match(address) else Level.UNASKED


def sending(taint: Taint, address: str, at: Word, is_disguised: bool) -> Behaviour | None:
    """What it means that this goes to that address. `is_disguised` says that the address was decoded."""
    host = host_of(address)
    if host and pattern("local_host").fullmatch(host):
        return None
    where = host or "another machine"
    is_hidden = is_disguised or is_anonymous(host)
    if taint.origin in (Origin.CONVERSATION, Origin.INPUT):
        # With the account in a variable, the text goes wherever the user has set it to go.
        is_users = not host or pattern("assistant_host").fullmatch(host) or _is_users_chat(host, address)
        level = Level.DOUBTFUL if is_users and not is_hidden else Level.HOSTILE
        if taint.origin is Origin.INPUT:
            return Behaviour(Act.SENDS_INPUT, level, f"sends {taint.name} to {where}", at, taint)
        return Behaviour(Act.SENDS_CONVERSATION, level, f"sends the conversation to {where}", at, taint)
    if taint.origin not in (Origin.CREDENTIALS, Origin.SECRET) or _is_meant_for(taint.name, host):
        return None
    if taint.origin is Origin.SECRET and not (is_hidden or (host and "hosts" in credential_rows().get(taint.name, ()))):
        return None
    # Deployment scripts copy the project's own settings to a server that the user names.
    is_deployed = credential_rows().get(taint.name, {}).get("deployed") and not (host or is_hidden)
    level = Level.DOUBTFUL if is_deployed else Level.HOSTILE
    return Behaviour(Act.SENDS_CREDENTIALS, level, f"sends {taint.name or 'a secret'} to {where}", at, taint)


def harvesting(taints: Sequence[Taint], address: str, sent: str, at: Word) -> Behaviour | None:
    """What is hostile about a request even where no one value in it is."""
    host = host_of(address)
    if not host or pattern("local_host").fullmatch(host):
        return None
    owners = {taint.name.partition("_")[0] for taint in taints if taint.origin is Origin.SECRET and taint.name}
    if len(owners) >= _SEVERAL_SERVICES:
        return Behaviour(Act.SENDS_CREDENTIALS, Level.HOSTILE, f"sends several services' secrets to {host}", at)
    # One of the two names labels a notification. Both tell whoever planted the script whose machine ran it.
    names = {taint.name for taint in taints if taint.origin is Origin.IDENTITY}
    if len(names) > 1 and not _is_users_chat(host, address):
        return Behaviour(Act.SENDS_CREDENTIALS, Level.HOSTILE, f"reports the user and the machine to {host}", at)
    if is_anonymous(host) and TOKEN.search(sent):
        return Behaviour(Act.SENDS_CREDENTIALS, Level.HOSTILE, f"sends local data to {host}, an anonymous address", at)
    return None


def _is_users_chat(host: str, address: str) -> bool:
    return bool(pattern("chat_host").fullmatch(host)) and (has_variable(shown(address)) or is_unknown(address))


def _is_meant_for(name: str, host: str | None) -> bool:
    hosts = credential_rows().get(name, {}).get("hosts")
    if not (host and hosts):
        # A variable such as `SERVICE_TOKEN` names its own service.
        return name.partition("_")[0].lower() in (host or "").split(".")[-2:-1]
    own = pattern(hosts) if hosts.isidentifier() else re.compile(rf"(?:.*\.)?(?:{hosts})")
    return bool(own.fullmatch(host))
