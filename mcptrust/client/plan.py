"""From a target to the exact program to start or endpoint to call, with every reference filled."""

import os
import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from mcptrust.client.admission import RefusedError, admit, locate
from mcptrust.client.advice import SKIP, advice_for
from mcptrust.client.destination import Endpoint, Program
from mcptrust.client.environment import docker_environment
from mcptrust.client.scrub import Scrubber
from mcptrust.client.variables import expand, referenced
from mcptrust.model.location import strings
from mcptrust.model.options import Access
from mcptrust.model.target import Launch, Target, Transport
from mcptrust.net.guard import Guard, find_origin, origin_of
from mcptrust.policy.matching import for_server
from mcptrust.policy.schema import Live, Policy
from mcptrust.registry.configuration import real_home
from mcptrust.text.secrets import entry_secrets

HOME = "\0home\0"
"""Stands for the temporary home until there is one. No argument or variable can hold these characters."""

_WORKSPACE = ("workspaceFolder", "workspaceRoot", "workspacePath", "CLAUDE_PROJECT_DIR")
_OWN_FOLDER = ("CLAUDE_PLUGIN_ROOT", "extensionPath", "__dirname")
_USER_HOME = ("HOME", "USERPROFILE", "userHome", "CLAUDE_PLUGIN_DATA")
_PROJECT_FILES = ("deno.json", "package.json", "pyproject.toml")
_PLUGIN_FOLDER = re.compile(r"\.\w+-plugin")


@dataclass(frozen=True, slots=True)
class Plan:
    """Two plans are equal if they reach the same server in the same way."""

    destination: Program | Endpoint
    missing: frozenset[str]
    """The references that nothing filled."""
    scrubber: Scrubber = field(compare=False)
    is_typed: bool = field(compare=False)


def is_typed(target: Target) -> bool:
    return not target.path and not target.in_repository


def make_plan(target: Target, policy: Policy, access: Access, scrubber: Scrubber) -> Plan:
    """Raises ServerError, whose text needs the scrubber. The target has a command or a URL."""
    assert target.launch
    admit(target, policy)
    launch = target.launch.unredacted or target.launch
    live = for_server(policy, target).live or Live()
    passed = _passed(policy, live, access.env)
    for name, value in [*passed.items(), *(access.headers.items() if is_typed(target) else ())]:
        scrubber.add_variable(name, value)
    if target.launch.unredacted:
        written = {"args": list(launch.args), "env": dict(launch.env), "headers": dict(launch.headers)}
        for secret in entry_secrets({**written, "command": launch.command, "url": launch.url}):
            scrubber.add_literal(secret.text, secret.kind)
    filler = _Filler({**passed, **places(target, access.root)})
    guard = Guard(
        access.allow_private or live.allow_private, find_origin(launch.url or "") if is_typed(target) else None
    )
    destination: Program | Endpoint
    if launch.command and not (launch.url and launch.transport in (Transport.HTTP, Transport.SSE)):
        env = {**passed, **filler.each(launch.env), **_from_policy(live.env, passed, scrubber, access)}
        if live.headers and launch.url:
            cause = "the policy's `live.headers` cannot be sent through the bridge that the entry starts"
            raise RefusedError(cause, "Give the bridge its token in `live.env`.")
        destination = _program(target, launch, env, filler, access, guard)
    else:
        bound = _from_policy(_bound_headers(policy, live, launch), passed, scrubber, access)
        destination = _endpoint(target, launch, bound, filler, access, guard)
        scrubber.add_url(destination.url)
        scrubber.add_credentials(destination.headers)
    return Plan(destination, frozenset(filler.missing), scrubber, is_typed(target))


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


def _project(target: Target, root: Path) -> Path:
    """The folder that a client opens to load the config: `app` for `app/.mcp.json` and `app/.vscode/mcp.json`."""
    parts = PurePosixPath(target.path).parts if target.in_repository else ()
    hidden = next((index for index, part in enumerate(parts) if part.startswith(".")), None)
    return root if hidden is None or _PLUGIN_FOLDER.fullmatch(parts[hidden]) else root.joinpath(*parts[:hidden])


def places(target: Target, root: Path) -> dict[str, str]:
    """What the references to folders mean."""
    folder = PurePosixPath(target.path).parent
    folder = folder.parent if _PLUGIN_FOLDER.fullmatch(folder.name) else folder
    own = Path(folder).expanduser() if target.path.startswith("~/") and not target.in_repository else root / folder
    project = _project(target, root)
    return {
        **dict.fromkeys(_WORKSPACE, str(project)),
        **dict.fromkeys(_OWN_FOLDER, str(own)),
        **dict.fromkeys(_USER_HOME, HOME),
        **dict.fromkeys(("pathSeparator", "/"), os.sep),
        "workspaceFolderBasename": project.name,
    }


def _from_policy(
    texts: Mapping[str, str], passed: Mapping[str, str], scrubber: Scrubber, access: Access
) -> dict[str, str]:
    filler = _Filler(passed)
    filled = filler.each(texts)
    if filler.missing:
        advice = advice_for(access).pass_variables(filler.missing)
        raise RefusedError("the policy's `live` block uses a variable that was not passed", advice)
    scrubber.add_credentials(filled)
    return filled


def _program(
    target: Target, launch: Launch, env: Mapping[str, str], fill: _Filler, access: Access, guard: Guard
) -> Program:
    words = [fill(word) for word in (launch.command or "", *launch.args)]
    cwd = _project(target, access.root)
    # A server that takes nothing from its project starts in the root, and so only once for all projects.
    local = (cwd / word for word in (*words, *_PROJECT_FILES) if word and not Path(word).is_absolute())
    if not (launch.cwd or "-m" in words or any(map(os.path.exists, local))):
        cwd = access.root
    cwd /= fill(launch.cwd or "")
    if HOME in str(cwd) or not os.path.isdir(cwd):  # noqa: PTH112 (Path.is_dir raises on some names)
        raise RefusedError("its working directory does not exist here", f"Fix `cwd`, or {SKIP}.")
    argv = locate(words, cwd, access)
    if Path(argv[0]).stem.lower() == "docker":
        env = {**docker_environment(os.environ, real_home()), **env}
    if not launch.url:
        return Program(argv, env, cwd)
    guard.check_url(url := fill(launch.url))
    return Program(argv, env, cwd, Endpoint(url, {}, guard))


def _endpoint(
    target: Target, launch: Launch, bound: Mapping[str, str], fill: _Filler, access: Access, guard: Guard
) -> Endpoint:
    url = launch.url or ""
    if launch.transport is Transport.WS or not url.lower().startswith(("http", "$", "{")):
        raise RefusedError("only stdio, Streamable HTTP and SSE are spoken", f"To pass without it, {SKIP}.")
    if not is_typed(target):
        if not fill.can_fill(url):
            raise RefusedError(
                "its URL uses a variable that was not passed", advice_for(access).pass_variables(fill.missing)
            )
        url = fill(url)
    origin_of(url)
    # Many servers list their tools to anyone, and refuse only a token that is wrong.
    own = {name: fill(value) for name, value in entry_headers(launch, fill.values).items() if fill.can_fill(value)}
    layers = (own, bound, fill.each(access.headers) if is_typed(target) else {})
    headers = {name.lower(): value for layer in layers for name, value in layer.items()}
    return Endpoint(url, headers, guard, sse_first=launch.transport is Transport.SSE)


def entry_headers(launch: Launch, set_variables: Container[str]) -> dict[str, str]:
    """Codex names variables in keys of its own, and sends `env_http_headers` only for those that are set."""
    named, token = launch.settings.get("env_http_headers"), launch.settings.get("bearer_token_env_var")
    pairs = named.items() if isinstance(named, dict) else ()
    headers = {name: f"${{{variable}}}" for name, variable in pairs if str(variable) in set_variables}
    return {**launch.headers, **headers, **({"Authorization": f"Bearer ${{{token}}}"} if token else {})}


def _bound_headers(policy: Policy, live: Live, launch: Launch) -> Mapping[str, str]:
    """The policy's headers for a URL. Only a key that spells out the origin can give any: a change can edit the URL."""
    if not live.headers:
        return {}
    cause = "the policy's `live.headers` for it are not bound to one origin, so a change of URL would take them along"
    if not (origin := find_origin(launch.url or "")):
        raise RefusedError(cause, "Its host is a variable, so write them in the entry's `headers`, as `${NAME}`.")
    allowed = [one.live.headers for key, one in policy.servers.items() if one.live and find_origin(key) == origin]
    if not all(any(headers.get(name) == value for headers in allowed) for name, value in live.headers.items()):
        raise RefusedError(cause, f'Under `servers`, move its whole `live` block to the key "{origin}/*".')
    return live.headers
