"""From a surface to the exact program to start or endpoint to call, with every reference filled."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from mcptrust.client.admission import RefusedError, admit, locate
from mcptrust.client.guard import Guard, find_origin, origin_of
from mcptrust.client.scrub import Scrubber, without_credentials
from mcptrust.client.variables import expand, referenced
from mcptrust.model.location import strings
from mcptrust.model.options import Access
from mcptrust.model.target import Launch, Target, Transport
from mcptrust.policy.matching import for_server
from mcptrust.policy.schema import Live, Policy
from mcptrust.text.secrets import entry_secrets

HOME = "\0home\0"
"""Stands for the temporary home until there is one. No argument or variable can hold these characters."""

_WORKSPACE = ("workspaceFolder", "workspaceRoot", "workspacePath", "CLAUDE_PROJECT_DIR")
_OWN_FOLDER = ("CLAUDE_PLUGIN_ROOT", "extensionPath", "__dirname")
_USER_HOME = ("HOME", "USERPROFILE", "userHome", "CLAUDE_PLUGIN_DATA")
_PROJECT_FILES = ("deno.json", "package.json", "pyproject.toml")
_PLUGIN_FOLDER = re.compile(r"\.\w+-plugin")


@dataclass(frozen=True, slots=True)
class Program:
    argv: tuple[str, ...] = field(repr=False)
    env: Mapping[str, str] = field(repr=False)
    cwd: Path
    bridged: "Endpoint | None" = None
    """The remote server, if the program only relays to one."""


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
class Plan:
    """Two plans are equal if they reach the same server in the same way."""

    target: Program | Endpoint
    missing: frozenset[str]
    """The references that nothing filled."""
    scrubber: Scrubber = field(compare=False)
    is_typed: bool = field(compare=False)


def is_typed(surface: Target) -> bool:
    return not surface.path and not surface.in_repository


def make_plan(surface: Target, policy: Policy, access: Access, scrubber: Scrubber) -> Plan:
    """Raises LiveError, whose text needs the scrubber. The surface has a command or a URL."""
    assert surface.launch
    admit(surface, policy)
    launch = surface.launch.unredacted or surface.launch
    live = for_server(policy, surface).live or Live.model_validate({})
    passed = _passed(policy, live, access.env)
    for name, value in [*passed.items(), *(access.headers.items() if is_typed(surface) else ())]:
        scrubber.add_variable(name, value)
    if surface.launch.unredacted:
        written = {"args": list(launch.args), "env": dict(launch.env), "headers": dict(launch.headers)}
        for secret in entry_secrets({**written, "command": launch.command, "url": launch.url}):
            scrubber.add_literal(secret.text, secret.kind)
    filler = _Filler({**passed, **places(surface, access.root)})
    guard = Guard(
        access.allow_private or live.allow_private, find_origin(launch.url or "") if is_typed(surface) else None
    )
    target: Program | Endpoint
    if launch.command and not (launch.url and launch.transport in (Transport.HTTP, Transport.SSE)):
        env = {**passed, **filler.each(launch.env), **_from_policy(live.env, passed, scrubber)}
        if live.headers and launch.url:
            cause = "the policy's `live.headers` cannot be sent through the bridge that the entry starts"
            raise RefusedError(cause, "Give the bridge its token in `live.env`.")
        target = _program(surface, launch, env, filler, access, guard)
    else:
        target = _endpoint(
            surface, launch, _bound_headers(policy, live, launch, passed, scrubber), filler, access, guard
        )
        scrubber.add_url(target.url)
        scrubber.add_credentials(target.headers)
    return Plan(target, frozenset(filler.missing), scrubber, is_typed(surface))


@dataclass(frozen=True, slots=True)
class _Filler:
    values: Mapping[str, str]
    missing: set[str] = field(default_factory=set)

    def __call__(self, text: str) -> str:
        return expand(text, self.values, self.missing)

    def each(self, texts: Mapping[str, str]) -> dict[str, str]:
        return {name: self(text) for name, text in texts.items()}

    def can_fill(self, text: str) -> bool:
        missing: set[str] = set()
        expand(text, self.values, missing)
        self.missing.update(missing)
        return not missing


def _passed(policy: Policy, live: Live, names: Iterable[str]) -> dict[str, str]:
    """The user's variables for one server. One that a `live` block uses is kept from the servers outside that block."""
    reserved = {name for override in policy.servers.values() if override.live for name in _uses(override.live)}
    return {name: os.environ[name] for name in names if name in os.environ and name not in reserved - _uses(live)}


def _uses(live: Live) -> set[str]:
    return {name for _, text, _ in strings([live.env, live.headers]) for name in referenced(text)}


def _project(surface: Target, root: Path) -> Path:
    """The folder that a client opens to load the config: `app` for `app/.mcp.json` and `app/.vscode/mcp.json`."""
    parts = PurePosixPath(surface.path).parts if surface.in_repository else ()
    hidden = next((index for index, part in enumerate(parts) if part.startswith(".")), None)
    return root if hidden is None or _PLUGIN_FOLDER.fullmatch(parts[hidden]) else root.joinpath(*parts[:hidden])


def places(surface: Target, root: Path) -> dict[str, str]:
    """What the references to folders mean."""
    folder = PurePosixPath(surface.path).parent
    folder = folder.parent if _PLUGIN_FOLDER.fullmatch(folder.name) else folder
    own = Path(folder).expanduser() if surface.path.startswith("~/") and not surface.in_repository else root / folder
    project = _project(surface, root)
    return {
        **dict.fromkeys(_WORKSPACE, str(project)),
        **dict.fromkeys(_OWN_FOLDER, str(own)),
        **dict.fromkeys(_USER_HOME, HOME),
        **dict.fromkeys(("pathSeparator", "/"), os.sep),
        "workspaceFolderBasename": project.name,
    }


def _from_policy(texts: Mapping[str, str], passed: Mapping[str, str], scrubber: Scrubber) -> dict[str, str]:
    filler = _Filler(passed)
    filled = filler.each(texts)
    if filler.missing:
        raise RefusedError("the policy's `live` block uses a variable that was not passed", how_to_pass(filler.missing))
    scrubber.add_credentials(filled)
    return filled


def how_to_pass(names: Iterable[str]) -> str:
    names = sorted(names)
    return f"Set {', '.join(names)}, and pass {' '.join(f'--env {name}' for name in names)}."


def _program(
    surface: Target, launch: Launch, env: Mapping[str, str], fill: _Filler, access: Access, guard: Guard
) -> Program:
    words = [fill(word) for word in (launch.command or "", *launch.args)]
    cwd = _project(surface, access.root)
    # A server that takes nothing from its project starts in the root, and so only once for all projects.
    local = (cwd / word for word in (*words, *_PROJECT_FILES) if word and not Path(word).is_absolute())
    if not (launch.cwd or "-m" in words or any(map(os.path.exists, local))):
        cwd = access.root
    cwd /= fill(launch.cwd or "")
    if HOME in str(cwd) or not os.path.isdir(cwd):  # noqa: PTH112 (Path.is_dir raises on some names)
        raise RefusedError("its working directory does not exist here", "Mend `cwd`, or use `live.skip`.")
    argv = locate(words, cwd, allow_any=access.allow_any_command)
    if not launch.url:
        return Program(argv, env, cwd)
    guard.foresee(url := fill(launch.url))
    return Program(argv, env, cwd, Endpoint(url, {}, guard))


def _endpoint(
    surface: Target, launch: Launch, bound: Mapping[str, str], fill: _Filler, access: Access, guard: Guard
) -> Endpoint:
    url = launch.url or ""
    if launch.transport is Transport.WS or not url.lower().startswith(("http", "$", "{")):
        raise RefusedError("only stdio, Streamable HTTP and SSE are spoken", "Leave it out with `live.skip`.")
    if not is_typed(surface):
        if not fill.can_fill(url):
            raise RefusedError("its URL uses a variable that was not passed", how_to_pass(fill.missing))
        url = fill(url)
    origin_of(url)
    # Many servers list their tools to anyone, and refuse only a token that is wrong.
    own = {name: fill(value) for name, value in _own_headers(launch).items() if fill.can_fill(value)}
    layers = (own, bound, fill.each(access.headers) if is_typed(surface) else {})
    headers = {name.lower(): value for layer in layers for name, value in layer.items()}
    return Endpoint(url, headers, guard, sse_first=launch.transport is Transport.SSE)


def _own_headers(launch: Launch) -> dict[str, str]:
    """An entry's headers. Codex has no references, and names their variables in keys of its own."""
    named, token = launch.settings.get("env_http_headers"), launch.settings.get("bearer_token_env_var")
    headers = {name: f"${{{variable}}}" for name, variable in named.items()} if isinstance(named, dict) else {}
    return {**launch.headers, **headers, **({"Authorization": f"Bearer ${{{token}}}"} if token else {})}


def _bound_headers(
    policy: Policy, live: Live, launch: Launch, passed: Mapping[str, str], scrubber: Scrubber
) -> dict[str, str]:
    """The policy's headers for a URL. Only a key that spells out the origin can give any: a change can edit the URL."""
    if not live.headers:
        return {}
    cause = "the policy's `live.headers` for it are not bound to one origin, so a change of URL would take them along"
    if not (origin := find_origin(launch.url or "")):
        raise RefusedError(cause, "Its host is a variable, so write them in the entry's `headers`, as `${NAME}`.")
    allowed = [one.live.headers for key, one in policy.servers.items() if one.live and find_origin(key) == origin]
    if not all(any(headers.get(name) == value for headers in allowed) for name, value in live.headers.items()):
        raise RefusedError(cause, f'Under `servers`, move its whole `live` block to the key "{origin}/*".')
    return _from_policy(live.headers, passed, scrubber)
