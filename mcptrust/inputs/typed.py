"""Targets for what a user types or passes in, in place of a file. Each raises `McptrustError` for bad input."""

import json
from dataclasses import replace
from urllib.parse import urlsplit

from mcptrust.commands.specs import read_spec
from mcptrust.commands.words import program, split_line
from mcptrust.inputs.launch import launched, read_entry
from mcptrust.inputs.manifests import read_manifests
from mcptrust.model.errors import McptrustError
from mcptrust.model.location import Json
from mcptrust.model.target import Ecosystem, Launch, Target
from mcptrust.text.document import Syntax, UnreadableError, parse
from mcptrust.text.readers.tree import TOO_DEEP
from mcptrust.text.secrets import redact, redact_line


def target_for_url(url: str) -> Target:
    reading = read_entry({"url": url})
    shown = reading.launch.url or ""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https", "ws", "wss") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise McptrustError(f"{shown} is not a server's URL; write it like https://example.com/mcp")
    return Target(shown, redact(parts.hostname or shown), launch=reading.launch, in_repository=False)


def target_for_command(text: str) -> Target:
    words = split_line(text)
    if words is None:
        raise McptrustError("the command needs a shell; write it as sh -c '...'")
    if not words or not words[0]:
        raise McptrustError("the command is empty")
    reading = read_entry({"command": words})
    launch = reading.launch
    shown = " ".join(json.dumps(word, ensure_ascii=False) if " " in word else word for word in launch.entry["command"])
    name = launch.package.name if launch.package else program(launch.command or shown)
    return next(launched(Target(shown, name, in_repository=False), reading))


def target_for_package(spec: str) -> Target:
    shown = redact_line(spec)
    package = read_spec("prefixed", f"npm:{shown}" if shown.startswith("@") else shown)
    if package is None or package.ecosystem not in (Ecosystem.NPM, Ecosystem.PYPI):
        raise McptrustError(f"{shown} is not a package; write npm:NAME[@VERSION], pypi:NAME[@VERSION] or @scope/name")
    return Target(shown, package.name, launch=Launch(packages=(package,), entry=shown), in_repository=False)


def target_for_manifest(value: Json, name: str | None = None) -> Target:
    """`name` replaces the manifest's own. The value is held to the limits of a file."""
    try:
        content = json.dumps(value).encode()
        targets = read_manifests(parse("", content, Syntax.JSON).value, "", lenient=True)
    except UnreadableError as error:
        raise McptrustError(f"the manifest could not be read: {error.cause}") from None
    except RecursionError:
        raise McptrustError(f"the manifest could not be read: {TOO_DEEP}") from None
    except (TypeError, ValueError):
        raise McptrustError("the manifest could not be read: it is not a JSON value") from None
    if not targets:
        raise McptrustError("this is not an MCP manifest or tool list")
    if sum(bool(target.listings) for target in targets) > 1:
        raise McptrustError("this holds the tools of several servers; pass one at a time")
    name = redact(name) if name else targets[0].name or "manifest"
    return replace(targets[0], id=name, name=name, in_repository=False)
