"""How to reach a server. The proxy stands in for the user's client, so a server gets what that client would give."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from mcptrust.client.admission import BATCH_ADVICE, find_program, is_mangled_by_cmd, search_path
from mcptrust.client.destination import Endpoint, Program
from mcptrust.client.plan import HOME, entry_headers, places
from mcptrust.client.scrub import Scrubber
from mcptrust.client.variables import expand
from mcptrust.model.target import Launch, Target, Transport
from mcptrust.net.errors import ServerError
from mcptrust.net.guard import ANY_ADDRESS
from mcptrust.text.document import UnreadableError, decode
from mcptrust.text.secrets import entry_secrets

ENVIRONMENT_SETTINGS = ("envFile", "bearer_token_env_var", "env_http_headers")
"""The further keys of an entry that decide what its server is given."""
_SHORTEST_SECRET = 8
"""A shorter one occurs in honest calls by chance, and would block them."""


Destination: TypeAlias = Program | Endpoint | ServerError
"""The error says why a server cannot be reached. It is reported when the server is needed, and stops no other."""


def scrubber_for(destination: Destination) -> Scrubber:
    """Takes the credentials that a server is given out of what is recorded about it."""
    scrubber = Scrubber()
    given: dict[str, object] = {}
    if isinstance(destination, Program):
        given = {"args": list(destination.argv), "env": dict(destination.env)}
    elif isinstance(destination, Endpoint):
        given = {"url": destination.url, "headers": dict(destination.headers), "env": dict(os.environ)}
    for secret in entry_secrets(given):
        if len(secret.text) >= _SHORTEST_SECRET:
            scrubber.add_literal(secret.text, secret.kind)
    return scrubber


def for_command(argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> Destination:
    """A command whose references have been filled."""
    if sys.platform != "win32":
        return Program(tuple(argv), env, cwd)
    # Windows starts `npx.cmd` only by its full name.
    if (program := find_program(argv[0], cwd, search_path(env))) is None:
        return ServerError(f"could not be started (`{argv[0]}` was not found)")
    if is_mangled_by_cmd(program, argv[1:]):
        return ServerError(f"was not started, since cmd.exe would change an argument of `{argv[0]}`. {BATCH_ADVICE}")
    return Program((program, *argv[1:]), env, cwd)


def for_entry(target: Target, root: Path, inherited: Mapping[str, str]) -> Destination:
    assert target.launch
    launch = target.launch.unredacted or target.launch
    own = {name: str(Path.home()) if place == HOME else place for name, place in places(target, root).items()}
    values = {**own, **os.environ}
    if launch.command and launch.transport is Transport.STDIO:
        return _program(launch, Path(own["workspaceFolder"]), values, inherited)
    if launch.transport is Transport.WS or not launch.url:
        return ServerError("uses a transport other than stdio, Streamable HTTP and SSE")
    if "headersHelper" in launch.settings:
        return ServerError("gets its headers from `headersHelper`, which the proxy does not run")
    missing: set[str] = set()
    url = expand(launch.url, values, missing)
    headers = {name: expand(text, values, missing) for name, text in entry_headers(launch, os.environ).items()}
    if missing:
        return ServerError(f"needs {', '.join(sorted(missing))} in the proxy's environment")
    # The user's own client would connect wherever the config says.
    return Endpoint(url, headers, ANY_ADDRESS, sse_first=launch.transport is Transport.SSE)


def _program(launch: Launch, project: Path, values: Mapping[str, str], inherited: Mapping[str, str]) -> Destination:
    env = dict(inherited)
    if isinstance(env_file := launch.settings.get("envFile"), str):
        try:
            env |= _read_env_file(project / expand(env_file, values))
        except (OSError, ValueError, UnreadableError):
            return ServerError(f"has an `envFile` that cannot be read ({env_file})")
    env |= {name: expand(text, values) for name, text in launch.env.items()}
    argv = [_expand_word(word, values) for word in (launch.command or "", *launch.args)]
    cwd = project / os.path.expanduser(expand(launch.cwd or "", values))  # noqa: PTH111 (never raises)
    return for_command(argv, env, cwd)


def _expand_word(word: str, values: Mapping[str, str]) -> str:
    """A bare `$NAME` in an argument is left for the shell or the server that it was written for."""
    return expand(word, values) if "{" in word else word


def _read_env_file(path: Path) -> dict[str, str]:
    values = {}
    for line in decode(str(path), path.read_bytes()).splitlines():
        name, equals, value = (part.strip() for part in line.strip().removeprefix("export ").partition("="))
        if equals and not name.startswith("#"):
            is_quoted = value[:1] in ("'", '"') and value[0] in value[1:]
            values[name] = value[1 : value.rindex(value[0])] if is_quoted else value.partition(" #")[0].rstrip()
    return values
