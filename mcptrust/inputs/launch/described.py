"""How a manifest says that its server is launched, format by format."""

import re
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace

from mcptrust.commands.unwrap import Unwrapper
from mcptrust.commands.words import Word
from mcptrust.inputs.clients import values_at
from mcptrust.inputs.fields import transport_named
from mcptrust.inputs.launch import Reading, read_entry
from mcptrust.inputs.launch.server_json import read_server_json
from mcptrust.model.location import Json, dotted
from mcptrust.model.target import Launch, Transport
from mcptrust.text.escape import as_text
from mcptrust.text.secrets import redact_entry, redact_value

_JS_STRING = r"""'([^'\n]*)'|"([^"\n]*)"|`([^`]*)`"""


def _read_bundle(entry: Json) -> Reading:
    reading = read_entry(entry)
    return replace(reading, launch=replace(reading.launch, transport=reading.launch.transport or Transport.STDIO))


def _read_smithery(entry: Json) -> Reading:
    """The launch is JavaScript, which is never run: only a literal `command` and `args` in it are judged."""
    # The rest is a schema and an example of it, whose values are made up, so only known shapes count as secrets.
    entry = deepcopy(redact_value(entry))
    unwrapper, packages, sources = Unwrapper(), [], {}
    for pointer, function in values_at(entry, "startCommand/commandFunction"):
        source = entry[pointer[0]][pointer[1]] = sources[dotted(pointer)] = redact_entry(as_text(function))
        command = re.search(rf"\bcommand['\"]?\s*:\s*(?:{_JS_STRING})", source)
        arguments = re.search(r"\bargs['\"]?\s*:\s*\[([^\]]*)", source)
        literals = [command, *re.finditer(_JS_STRING, arguments[1] if arguments else "")] if command else []
        packages += unwrapper.command([Word(one[one.lastindex or 0], pointer) for one in literals])
    launch = Launch(
        transport=transport_named(entry["startCommand"].get("type")),
        settings=sources,
        packages=tuple(packages),
        commands=tuple(unwrapper.commands),
        doubt="its command is JavaScript, which is never run" if sources else None,
        entry=entry,
    )
    return Reading(launch)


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
    unwrapper = Unwrapper()
    packages = tuple(unwrapper.command(words))
    return Reading(replace(launch, transport=Transport.STDIO, packages=packages, commands=tuple(unwrapper.commands)))


READERS: dict[str, Callable[[Json], Reading]] = {
    "bundle": _read_bundle,
    "registry": read_server_json,
    "smithery": _read_smithery,
    "catalogue": _read_catalogued,
}
