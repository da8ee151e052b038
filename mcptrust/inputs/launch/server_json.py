"""The MCP registry's `server.json`, in its present spelling and its older snake-case ones."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from mcptrust.commands.unwrap import Unwrapper
from mcptrust.commands.words import Word
from mcptrust.inputs.fields import transport_named, transport_of
from mcptrust.inputs.launch import Reading
from mcptrust.model.location import Json, Pointer
from mcptrust.model.target import Launch, Package, Transport
from mcptrust.text.document import written_key
from mcptrust.text.escape import as_text
from mcptrust.text.secrets import redact_entry

_RUNNERS = {"npm": "npx", "pypi": "uvx", "oci": "docker run", "docker": "docker run", "nuget": "dnx"}


def read_server_json(entry: Json) -> Reading:
    """It names packages without saying how to start them, so the launch has no command."""
    redacted, formerly = redact_entry(entry), redact_entry(entry, former=True)
    reading = _read(redacted)
    if formerly == redacted:
        return reading
    return replace(reading, launch=replace(reading.launch, former=_read(formerly).launch))


def _read(entry: Json) -> Reading:
    unwrapper = Unwrapper()
    listed = list(_listed(entry, (), "packages"))
    packages = [package for pointer, one in listed for package in _packages(unwrapper, one, pointer)]
    remotes = [(at, one) for at, one in _listed(entry, (), "remotes") if isinstance(one.get("url"), str)]
    urls = [Word(one["url"], (*at, "url")) for at, one in remotes]
    launch = Launch(settings=entry, packages=tuple(packages), commands=tuple(unwrapper.commands), entry=entry)
    if listed:
        pointer, first = listed[0]
        declared = first.get("transport")
        transport = transport_named(_get(declared, "type") if isinstance(declared, dict) else declared)
        env, at = _inputs(first, pointer, "environmentVariables")
        launch = replace(launch, transport=transport or Transport.STDIO, env=env, pointers={"env": at})
        url = next(iter(unwrapper.urls), None)
    else:
        url = next(iter(urls), None)
        for pointer, first in remotes[:1]:
            transport = transport_named(_get(first, "type", "transportType")) or transport_of(first["url"])
            headers, at = _inputs(first, pointer, "headers")
            launch = replace(launch, transport=transport, headers=headers, pointers={"headers": at})
    if url:
        launch = replace(launch, url=url.text, pointers={**launch.pointers, "url": url.pointer})
    launch = replace(launch, doubt=next(iter(unwrapper.doubts), None))
    # Its other remotes are the same server. One is judged by itself only if there is something to say of it.
    others = [one for one in urls if one != url and one.text.lower().startswith(("http://", "ws://"))]
    return Reading(launch, tuple(others))


def _key(holder: Mapping[str, Json], *names: str) -> str | None:
    spellings = {key.replace("_", "").lower(): key for key in holder}
    return next((spellings[name.lower()] for name in names if name.lower() in spellings), None)


def _get(holder: Mapping[str, Json], *names: str) -> str:
    value = holder.get(_key(holder, *names) or "")
    return "" if value is None else as_text(value)


def _listed(holder: Mapping[str, Json], pointer: Pointer, name: str) -> Iterator[tuple[Pointer, dict[str, Json]]]:
    for key, items in holder.items():
        if written_key(key).replace("_", "").lower() == name.lower() and isinstance(items, list):
            yield from (((*pointer, key, index), item) for index, item in enumerate(items) if isinstance(item, dict))


def _inputs(holder: Mapping[str, Json], pointer: Pointer, name: str) -> tuple[dict[str, str], Pointer]:
    values = {_get(one, "name"): _get(one, "value", "default") for _, one in _listed(holder, pointer, name)}
    return {key: value for key, value in values.items() if value}, (*pointer, _key(holder, name) or name)


def _packages(unwrapper: Unwrapper, package: Mapping[str, Json], pointer: Pointer) -> list[Package]:
    registry = _get(package, "registryType", "registryName").lower()
    key = _key(package, "identifier", "name")
    if key is None or registry not in _RUNNERS:
        unwrapper.doubts.append("one of its packages is of a kind that is not checked")
        return []
    spec, version, at = _get(package, key.replace("_", "")), _get(package, "version"), (*pointer, key)
    if _RUNNERS[registry] == "docker run":
        spec = _with_host(spec, _get(package, "registryBaseUrl"))
    if version and _RUNNERS[registry] != "docker run":
        spec += f"@{version}"
    elif version and ":" not in spec.rpartition("/")[2]:
        spec += f":{version}"
    runner = [Word(text, at) for text in _RUNNERS[registry].split()]
    # Publishers put all sorts of things among the runtime's arguments, so these are judged apart from the package.
    if options := _arguments(package, pointer, "runtimeArguments"):
        unwrapper.command([*runner, *(word for word in options if word.text != "run"), Word(spec, at)])
    return unwrapper.command([*runner, Word(spec, at), *_arguments(package, pointer, "packageArguments")])


def _with_host(image: str, base_url: str) -> str:
    """Older files keep an image's registry apart from its name. Docker's own is left out, as on a command line."""
    host = base_url.rpartition("://")[2].partition("/")[0]
    is_implied = not host or "docker" in host.split(".") or "." in image.rpartition("/")[0]
    return image if is_implied else f"{host}/{image}"


def _arguments(package: Mapping[str, Json], pointer: Pointer, name: str) -> list[Word]:
    return [
        Word(text, at)
        for at, one in _listed(package, pointer, name)
        for text in (_get(one, "name") if one.get("type") == "named" else "", _get(one, "value", "default"))
        if text
    ]
