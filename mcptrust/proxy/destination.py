"""How to reach a server. The proxy stands in for the user's client, so a server gets what that client would give."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mcptrust.client.plan import HOME, places
from mcptrust.client.scrub import Scrubber
from mcptrust.client.variables import expand
from mcptrust.model.target import Launch, Target, Transport
from mcptrust.text.document import UnreadableError, decode
from mcptrust.text.secrets import entry_secrets

ENVIRONMENT_SETTINGS = ("envFile", "bearer_token_env_var", "env_http_headers")
"""The further keys of an entry that decide what its server is given."""
_SHORTEST_SECRET = 8
"""A shorter one occurs in honest calls by chance, and would block them."""


@dataclass(frozen=True, repr=False)
class Destination:
    """A program if it has `argv`, else an endpoint."""

    argv: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: Path | None = None
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    sse_first: bool = False
    fault: str | None = None
    """Why it cannot be reached; it reads on from "the server ..."."""

    def scrubber(self) -> Scrubber:
        """Takes the credentials that this server is given out of what is recorded about it."""
        scrubber = Scrubber()
        given = {"args": list(self.argv), "env": dict(self.env), "url": self.url, "headers": dict(self.headers)}
        for secret in entry_secrets(given):
            if len(secret.text) >= _SHORTEST_SECRET:
                scrubber.add_literal(secret.text, secret.kind)
        return scrubber


def typed_target(command: Sequence[str], inherited: Mapping[str, str]) -> Destination:
    """The client has already filled the references, set the variables and chosen the folder."""
    return Destination(_located(command, inherited), inherited)


def written_target(surface: Target, root: Path, inherited: Mapping[str, str]) -> Destination:
    assert surface.launch
    launch = surface.launch.unredacted or surface.launch
    own = {name: str(Path.home()) if place == HOME else place for name, place in places(surface, root).items()}
    values = {**own, **os.environ}
    if launch.command and launch.transport is Transport.STDIO:
        return _program(launch, Path(own["workspaceFolder"]), values, inherited)
    if launch.transport is Transport.WS or not launch.url:
        return Destination(fault="uses a transport other than stdio, Streamable HTTP and SSE")
    if "headersHelper" in launch.settings:
        return Destination(fault="gets its headers from `headersHelper`, which the proxy does not run")
    missing: set[str] = set()
    url = expand(launch.url, values, missing)
    headers = {name: expand(text, values, missing) for name, text in _headers(launch).items()}
    fault = f"needs {', '.join(sorted(missing))} in the proxy's environment" if missing else None
    return Destination(
        env=inherited, url=url, headers=headers, sse_first=launch.transport is Transport.SSE, fault=fault
    )


def _program(launch: Launch, project: Path, values: Mapping[str, str], inherited: Mapping[str, str]) -> Destination:
    env = dict(inherited)
    if isinstance(env_file := launch.settings.get("envFile"), str):
        try:
            env |= _read_env_file(project / expand(env_file, values))
        except (OSError, ValueError, UnreadableError):
            return Destination(fault=f"has an `envFile` that cannot be read ({env_file})")
    env |= {name: expand(text, values) for name, text in launch.env.items()}
    argv = [_expand_word(word, values) for word in (launch.command or "", *launch.args)]
    cwd = project / os.path.expanduser(expand(launch.cwd or "", values))  # noqa: PTH111 (never raises)
    return Destination(_located(argv, env), env, cwd)


def _expand_word(word: str, values: Mapping[str, str]) -> str:
    """A bare `$NAME` in an argument is left for the shell or the server that it was written for."""
    return expand(word, values) if "{" in word else word


def _headers(launch: Launch) -> dict[str, str]:
    headers = dict(launch.headers)
    if isinstance(named := launch.settings.get("env_http_headers"), dict):
        headers |= {header: f"${{{name}}}" for header, name in named.items() if name in os.environ}
    if token := launch.settings.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{token}}}"
    return headers


def _read_env_file(path: Path) -> dict[str, str]:
    values = {}
    for line in decode(str(path), path.read_bytes()).splitlines():
        name, equals, value = (part.strip() for part in line.strip().removeprefix("export ").partition("="))
        if equals and not name.startswith("#"):
            is_quoted = value[:1] in ("'", '"') and value[0] in value[1:]
            values[name] = value[1 : value.rindex(value[0])] if is_quoted else value.partition(" #")[0].rstrip()
    return values


def _located(argv: Sequence[str], env: Mapping[str, str]) -> tuple[str, ...]:
    """Windows starts `npx.cmd` only by its full name."""
    found = shutil.which(argv[0], path=env.get("PATH")) if os.name == "nt" else None
    return (found or argv[0], *argv[1:])
