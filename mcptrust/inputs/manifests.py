"""Files that describe one server: registry `server.json`, MCPB and DXT, Smithery, Docker's catalogue, tool lists."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import PurePosixPath

from mcptrust.inputs.clients import values_at
from mcptrust.inputs.configs import launched
from mcptrust.inputs.launch import Reading, read_entry, transport_named
from mcptrust.inputs.launch.launchers import Word
from mcptrust.inputs.launch.peel import Peeler
from mcptrust.inputs.listing import build_listing
from mcptrust.inputs.server_json import is_server_json, read_server_json
from mcptrust.inputs.tool_lists import Part, find_lists, read_listing
from mcptrust.model.levels import Coverage
from mcptrust.model.location import Json, Location, dotted
from mcptrust.model.surface import Launch, Surface, Transport
from mcptrust.text.document import written_key
from mcptrust.text.escape import as_text
from mcptrust.text.secrets import redact, redact_entry, redact_value

_JS_STRING = r"""'([^'\n]*)'|"([^"\n]*)"|`([^`]*)`"""


def read_manifests(value: Json, path: str, *, lenient: bool = False) -> list[Surface]:
    """`lenient` is for a value that is said to be a manifest. Raises `UnreadableError` past a limit."""
    stem = PurePosixPath(path).stem
    if isinstance(value, dict):
        for recognises, launch_keys, read in _FORMATS:
            if recognises(value):
                return list(_described(value, path, stem, launch_keys, read))
    surfaces = []
    for parts in find_lists(value, lenient=lenient):
        pointer = parts[0].pointer if len(parts) == 1 and "result" not in parts[0].pointer else ()
        fallback = pointer[-1] if pointer and isinstance(pointer[-1], str) else stem
        name = _name([part.value for part in parts], fallback)
        listing, findings = read_listing(parts, path)
        surfaces.append(
            Surface(f"{path}#{name}", name, Location(path, pointer), listings=(listing,), findings=findings)
        )
    return surfaces


def _name(holders: Sequence[Json], fallback: str) -> str:
    objects = [holder for holder in holders if isinstance(holder, dict)]
    objects += [info for holder in objects if isinstance(info := holder.get("serverInfo"), dict)]
    return redact(next((name for one in objects if isinstance(name := one.get("name"), str) and name), fallback))


def _described(
    manifest: dict[str, Json], path: str, stem: str, launch_keys: Sequence[str], read: Callable[[Json], Reading]
) -> Iterator[Surface]:
    name = _name([manifest], stem)
    entry = {key: value for key, value in manifest.items() if written_key(key) in launch_keys}
    # A launch is judged as a launch. Only its prose joins the text that a model or a user will read.
    content = {key: _prose(value) if key in entry else value for key, value in manifest.items()}
    notes: tuple[str, ...] = ()
    if any(written_key(key) == "tools" and isinstance(tools, list) and tools for key, tools in content.items()):
        listing, findings = read_listing([Part((), content)], path)
    else:
        listing, findings = build_listing(Coverage.LAUNCH_ONLY, content, Location(path)), ()
    if manifest.get("tools_generated") is True:
        notes = ("Its manifest says that it offers further tools when it runs.",)
    surface = Surface(f"{path}#{name}", name, Location(path), listings=(listing,), findings=findings, notes=notes)
    return launched(surface, read(entry))


def _prose(value: Json) -> Json:
    """The titles and descriptions in a value, at the pointers that they have there; None if it has none."""
    if isinstance(value, list):
        items = [_prose(item) for item in value]
        return items if any(items) else None
    members = value.items() if isinstance(value, dict) else ()
    kept = {
        key: child if isinstance(child, str) and written_key(key) in ("title", "description") else _prose(child)
        for key, child in members
    }
    return {key: child for key, child in kept.items() if child} or None


def _is_bundle(value: Mapping[str, Json]) -> bool:
    has_version = any(isinstance(value.get(key), str) for key in ("manifest_version", "dxt_version"))
    return has_version and isinstance(value.get("server"), dict)


def _read_bundle(entry: Json) -> Reading:
    reading = read_entry(entry)
    return replace(reading, launch=replace(reading.launch, transport=reading.launch.transport or Transport.STDIO))


def _is_smithery(value: Mapping[str, Json]) -> bool:
    start = value.get("startCommand")
    return isinstance(start, dict) and ("commandFunction" in start or transport_named(start.get("type")) is not None)


def _read_smithery(entry: Json) -> Reading:
    """The launch is JavaScript, which is never run: only a literal `command` and `args` in it are judged."""
    # The rest is a schema and an example of it, whose values are made up, so only known shapes count as secrets.
    entry = deepcopy(redact_value(entry))
    peeler, packages, sources = Peeler(), [], {}
    for pointer, function in values_at(entry, "startCommand/commandFunction"):
        source = entry[pointer[0]][pointer[1]] = sources[dotted(pointer)] = redact_entry(as_text(function))
        command = re.search(rf"\bcommand['\"]?\s*:\s*(?:{_JS_STRING})", source)
        arguments = re.search(r"\bargs['\"]?\s*:\s*\[([^\]]*)", source)
        literals = [command, *re.finditer(_JS_STRING, arguments[1] if arguments else "")] if command else []
        packages += peeler.command([Word(one[one.lastindex or 0], pointer) for one in literals])
    launch = Launch(
        transport=transport_named(entry["startCommand"].get("type")),
        settings=sources,
        packages=tuple(packages),
        commands=tuple(peeler.commands),
        doubt="its command is JavaScript, which is never run" if sources else None,
        entry=entry,
    )
    return Reading(launch)


def _is_catalogued(value: Mapping[str, Json]) -> bool:
    has_server = isinstance(value.get("image"), str) or isinstance(value.get("remote"), dict) or "tools" in value
    return value.get("type") in ("server", "remote", "poci") and isinstance(value.get("about"), dict) and has_server


def _read_catalogued(entry: Json) -> Reading:
    launch = read_entry(entry).launch
    entry, run = launch.entry, launch.entry.get("run")
    if not isinstance(image := entry.get("image"), str):
        return Reading(launch)
    options = {key: items for key, items in run.items() if isinstance(items, list)} if isinstance(run, dict) else {}
    words = [Word("docker", ("image",)), Word("run", ("image",))]
    for index, volume in enumerate(options.get("volumes", ())):
        words += [Word(text, ("run", "volumes", index)) for text in ("-v", as_text(volume))]
    words.append(Word(image, ("image",)))
    words += [Word(as_text(word), ("run", "command", index)) for index, word in enumerate(options.get("command", ()))]
    peeler = Peeler()
    packages = tuple(peeler.command(words))
    return Reading(replace(launch, transport=Transport.STDIO, packages=packages, commands=tuple(peeler.commands)))


_FORMATS: tuple[tuple[Callable[[Json], bool], Sequence[str], Callable[[Json], Reading]], ...] = (
    (_is_bundle, ("server", "user_config"), _read_bundle),
    (is_server_json, ("packages", "remotes"), read_server_json),
    (_is_smithery, ("startCommand",), _read_smithery),
    (_is_catalogued, ("image", "run", "remote", "config"), _read_catalogued),
)
"""How each format is recognised, which of its keys say how the server is launched, and how those are read."""
