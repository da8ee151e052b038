"""The shipped table of well-known servers, whose tool names and roles stand in where no listing was seen."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from urllib.parse import parse_qsl, urlsplit

from mcptrust import data
from mcptrust.checks.options import Form, Option, options_of
from mcptrust.model.levels import Coverage, Role
from mcptrust.model.location import Json
from mcptrust.model.target import Ecosystem, Item, ItemKind, Launch, Package, Target, Use

_OFF = ("false", "0", "no", "off")


def with_known_tools(targets: Iterable[Target]) -> Iterator[Target]:
    for target in targets:
        is_unseen = target.coverage is Coverage.LAUNCH_ONLY and target.use is not Use.PUBLISHED
        yield _with_known_tools(target, target.launch) if target.launch and is_unseen else target


def _with_known_tools(target: Target, launch: Launch) -> Target:
    known = _by_url(launch.url) if launch.url else _by_package(launch)
    if known is None:
        return target
    from mcptrust.collect.substitution import substitution

    if reason := substitution(target):
        return replace(target, notes=(*target.notes, f"The table of known servers does not apply: {reason}."))
    is_read_only = "readOnlyTools" in known and any(_is_set(switch, target, launch) for switch in known["readOnly"])
    tools = tuple(
        Item(ItemKind.TOOL, name, {}, target.location, {}, frozenset(map(Role, roles.split())))
        for name, roles in known["readOnlyTools" if is_read_only else "tools"].items()
    )
    mode = ", in read-only mode" if is_read_only else ""
    note = f"Known from {known['source']}{mode}."
    return replace(target, known_tools=tools, notes=(*target.notes, note))


@cache
def _index(key: str) -> dict[str, Json]:
    return {name: server for server in data.load("known_servers.json").values() for name in server.get(key, ())}


def _by_url(url: str) -> Json:
    """The longest address in the table that the URL starts with, in whole parts of its path."""
    try:
        parts = urlsplit(url)
        steps = [f"{parts.hostname}:{parts.port}" if parts.port not in (None, 443) else parts.hostname or ""]
    except ValueError:
        return None
    steps += parts.path.split("/")[1:]
    if any(re.fullmatch(r"(?i)(?:\.|%2e)+|.*\\.*", step) for step in (parts.netloc, *steps)):
        return None
    addresses = ("/".join(steps[:length]) for length in range(min(len(steps), 4), 0, -1))
    return next(filter(None, map(_index("urls").get, addresses)), None)


def _by_package(launch: Launch) -> Json:
    known = launch.package and _index("packages").get(_key(launch.package))
    words = {word for command in launch.commands for word in command.argv}
    return known if known and words.issuperset(known.get("subcommand", ())) else None


def _key(package: Package) -> str:
    name = package.name.lower()
    if package.ecosystem is Ecosystem.PYPI:
        name = re.sub(r"[-_.]+", "-", name)
    return f"{package.ecosystem}:{re.sub(r'^(?:https://|docker[.]io/)|[.]git$', '', name)}"


def _is_set(switch: str, target: Target, launch: Launch) -> bool:
    """A switch for the package means nothing to a remote server, and the other way round."""
    if launch.url:
        url = urlsplit(launch.url)
        given = [f"?{name}={value}" for name, value in parse_qsl(url.query)] + [
            f"/{url.path.rstrip('/').rpartition('/')[2]}"
        ]
        given += [f"{name}: {value}" for name, value in launch.headers.items()]
        return switch.lower() in map(str.lower, given)
    name, _, wanted = switch.partition("=")
    values = [one.value.lower() for one in options_of(target) if one.name == name and _reaches_server(one, launch)]
    accepted = ("true", "1") if wanted in ("true", "1") else (wanted,)
    return bool(values) and all(value in accepted if wanted else value not in _OFF for value in values)


def _reaches_server(option: Option, launch: Launch) -> bool:
    package = launch.packages[0]
    if option.form is Form.VARIABLE:
        # A container gets only the variables that its command line names.
        is_named = any(option.name in word for word in launch.args)
        return package.ecosystem is not Ecosystem.OCI or is_named
    return option.form is Form.OPTION and not (option.for_engine or option.for_launcher)
