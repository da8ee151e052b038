"""A server's entry, in any client's spelling, as a `Launch`."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from mcptrust.catalogue import UNREADABLE, finding
from mcptrust.commands.launchers import is_launcher
from mcptrust.commands.unwrap import MAX_WRAPPERS, Unwrapper
from mcptrust.commands.words import Word, split_line
from mcptrust.inputs.fields import Field, find_fields, folded, transport_named, transport_of, without
from mcptrust.inputs.launch.proxied import behind_proxy
from mcptrust.model.location import Json, Pointer, dotted
from mcptrust.model.target import Command, Launch, Package, Target, Transport
from mcptrust.text.document import written_key
from mcptrust.text.escape import as_text
from mcptrust.text.secrets import redact_entry

MAX_RIVALS = 8
"""How many values an entry may give for one field."""

_TOO_DEEP = f"its command has more than {MAX_WRAPPERS} wrappers"
_LONG_COMMAND = 500
"""From this many words on, a command's start is looked at before anything else is done with the entry."""
_DEFAULTS: dict[str, Json] = {"disabled": False, "enabled": True, "trust": False, "autoApprove": [], "alwaysAllow": []}
_SHAPES: dict[str, tuple[type, ...]] = {
    "command": (str, list),
    "args": (list, str),
    "env": (dict,),
    "headers": (dict,),
    "cwd": (str,),
    "url": (str,),
    "type": (str,),
    "helper": (str,),
}


@dataclass(frozen=True, slots=True)
class Reading:
    launch: Launch
    other_urls: tuple[Word, ...] = ()
    """Further servers that some client would reach through this entry."""
    fault: tuple[Pointer, str] | None = None
    """What could not be read, and why."""


def read_launch(entry: Json) -> Launch:
    return read_entry(entry).launch


def read_entry(entry: Json, untyped: Transport | None = None) -> Reading:
    """`untyped` is what the client speaks to a URL that has no type, if it does not find out for itself."""
    if _starts_too_deep(entry):
        digest = hashlib.sha256(as_text(entry).encode(errors="replace")).hexdigest()
        return Reading(Launch(entry=digest), fault=((), _TOO_DEEP))
    redacted = redact_entry(entry)
    reading = _read(redacted, untyped)
    if redacted == entry:
        return reading
    formerly = redact_entry(entry, former=True)
    former = None if formerly == redacted else _read(formerly, untyped).launch
    return replace(reading, launch=replace(reading.launch, unredacted=_read(entry, untyped).launch, former=former))


def launched(target: Target, reading: Reading) -> Iterator[Target]:
    """The target with its launch, and one more for each other URL that a client could take from the entry."""
    launch = reading.launch
    notes = target.notes + ((f"What it launches is not certain: {launch.doubt}.",) if launch.doubt else ())
    findings = target.findings
    if reading.fault:
        pointer, cause = reading.fault
        message = f"The server could not be read: {cause}."
        location, former = target.location.at(*pointer), as_text(launch.former.entry) if launch.former else None
        findings += (finding(UNREADABLE, message, location, basis=as_text(launch.entry), former_basis=former),)
    yield replace(target, launch=launch, notes=notes, findings=findings)
    for url in reading.other_urls:
        suffix = f" ({dotted(url.pointer)})"
        other = Launch(transport_of(url.text), url=url.text, entry={}, pointers={"url": url.pointer})
        note = f"A further URL in the entry of {target.name}; some clients would use it."
        named = replace(target, id=target.id + suffix, name=target.name + suffix, context=None)
        yield replace(named, launch=other, notes=(note,), listings=(), findings=(), approvals=())


def _starts_too_deep(entry: Json) -> bool:
    first = {name: rivals[0] for name, rivals in find_fields(entry).items()}
    words = [Word(text) for name in ("command", "args") if name in first for text in _leading(first[name].value)]
    unwrapper = Unwrapper()
    if len(words) >= _LONG_COMMAND:
        unwrapper.command(words)
    return unwrapper.too_deep


def _leading(value: Json) -> list[str]:
    items = value.split(maxsplit=_LONG_COMMAND) if isinstance(value, str) else value if isinstance(value, list) else []
    return [as_text(item) for item in items[:_LONG_COMMAND]]


def _read(entry: Json, untyped: Transport | None) -> Reading:
    found = find_fields(entry)
    usable = {name: [f for f in rivals if isinstance(f.value, _SHAPES[name])] for name, rivals in found.items()}
    fields = {name: rivals[:MAX_RIVALS] for name, rivals in usable.items() if rivals}
    first = {name: rivals[0] for name, rivals in fields.items()}

    unwrapper = Unwrapper()
    words = _words(first.get("command"), first.get("args"))
    proxied = behind_proxy(words)
    words = proxied.inner if proxied else words
    packages = _unwrap(unwrapper, words)
    if proxied and proxied.notable:
        packages += unwrapper.command(proxied.wrapper)
    packages += _unwrap_others(unwrapper, fields)

    own_urls = [Word(field.value, field.pointer) for field in fields.get("url", ()) if field.value]
    urls = list({url.text: url for url in reversed(own_urls + unwrapper.urls)}.values())
    url = next(iter(own_urls + unwrapper.urls), None)
    settings = _settings(entry, first, bool(words))
    if proxied and proxied.notable:
        settings["mcptrust proxy"] = proxied.notable
    pointers = {name: field.pointer for name, field in first.items() if name not in ("type", "helper")}
    launch = Launch(
        transport=_transport(first, bool(words), untyped),
        command=words[0].text if words else None,
        args=tuple(word.text for word in words[1:]),
        env=_strings(first.get("env")),
        cwd=first["cwd"].value or None if "cwd" in first else None,
        url=url.text if url else None,
        headers=_strings(first.get("headers")),
        settings=settings,
        packages=_distinct(packages),
        commands=tuple(unwrapper.commands),
        proxy=tuple(word.text for word in proxied.wrapper) if proxied else (),
        doubt=next(iter(unwrapper.doubts), None),
        entry=entry,
        pointers=pointers | ({"url": url.pointer} if url else {}),
    )
    others = tuple(other for other in urls if other.text != launch.url)
    return Reading(launch, others, next(_faults(entry, found, unwrapper), None))


def _words(command: Field | None, args: Field | None) -> Sequence[Word]:
    if command is None or not command.value:
        return []
    words = _items(command) if isinstance(command.value, list) else _command_words(command)
    if args and isinstance(args.value, str):
        return words + [Word(text, args.pointer) for text in split_line(args.value) or [args.value] if text]
    return words + _items(args) if args else words


def _items(field: Field) -> list[Word]:
    return [Word(as_text(item), (*field.pointer, index)) for index, item in enumerate(field.value)]


def _command_words(command: Field) -> list[Word]:
    """A program, whose path may hold spaces, or a whole command line."""
    text = command.value.strip()
    texts = [text]
    if windows := re.fullmatch(r"(?is)([a-z]:[\\/][^\"]*?\.(?:exe|cmd|bat))(\s.*)", text):
        arguments = split_line(windows[2])
        texts = texts if arguments is None else [windows[1], *arguments]
    elif re.search(r"\s", text) and (line := split_line(text)):
        is_path = re.search(r"[/\\]", line[0]) and text.startswith(line[0])
        if not is_path or is_launcher(line[0]) or any(word.startswith(("-", "/", ".")) for word in line[1:]):
            texts = line
    return [Word(text, command.pointer) for text in texts]


def _unwrap(unwrapper: Unwrapper, words: Sequence[Word]) -> list[Package]:
    is_path = bool(words) and re.fullmatch(r"(?:[A-Za-z]:[\\/]|/)[^&|;$`<>\n]*", words[0].text)
    if not words or is_path or split_line(words[0].text) is not None:
        return unwrapper.command(words)
    # Some clients hand the command to a shell.
    pieces = [words[0], *(Word(f" {word.text}", word.pointer) for word in words[1:])]
    return _unwrap_script(unwrapper, pieces)


def _unwrap_script(unwrapper: Unwrapper, pieces: Sequence[Word]) -> list[Package]:
    script = "".join(piece.text for piece in pieces)
    unwrapper.commands.append(Command(("sh", "-c", script), (pieces[0].pointer,) * 3, script))
    return unwrapper.script(pieces)


def _unwrap_others(unwrapper: Unwrapper, fields: Mapping[str, Sequence[Field]]) -> list[Package]:
    """What else a client may run: helpers, and the values that it could take in place of the usual ones."""
    packages = []
    for helper in fields.get("helper", ()):
        packages += _unwrap_script(unwrapper, [Word(helper.value, helper.pointer)])
    for command, args in islice(_pairings(fields.get("command", ()), fields.get("args", ())), 1, None):
        packages += _unwrap(unwrapper, _words(command, args))
    for rank, env in enumerate(fields.get("env", ())):
        unusual = [(key, value) for key, value in env.value.items() if rank or written_key(key) != key]
        if words := [Word(f"{written_key(key)}={as_text(value)}", (*env.pointer, key)) for key, value in unusual]:
            unwrapper.command([Word("env", env.pointer), *words])
    return packages


def _pairings(commands: Sequence[Field], arguments: Sequence[Field]) -> Iterator[tuple[Field, Field | None]]:
    """Each command with each list of arguments, but never across two holders that both have their own."""
    complete = {field.pointer[:-1] for field in commands} & {field.pointer[:-1] for field in arguments}
    for command in commands:
        if not arguments:
            yield command, None
        for args in arguments:
            holders = {command.pointer[:-1], args.pointer[:-1]}
            if len(holders) == 1 or not holders <= complete or (command is commands[0] and args is arguments[0]):
                yield command, args


def _distinct(packages: Sequence[Package]) -> tuple[Package, ...]:
    first: dict[tuple[str, str | None], Package] = {}
    for package in packages:
        first.setdefault((package.key, package.requested), package)
    return tuple(first.values())


def _transport(first: Mapping[str, Field], has_command: bool, untyped: Transport | None) -> Transport | None:
    declared = transport_named(first["type"].value) if "type" in first else None
    url = first.get("url")
    if url is None or not url.value:
        return Transport.STDIO if has_command else declared
    if declared and declared is not Transport.STDIO:
        return declared
    if has_command:
        return Transport.STDIO
    return Transport.HTTP if url.pointer[-1] == "httpUrl" else untyped or transport_of(url.value)


def _strings(field: Field | None) -> dict[str, str]:
    return {key: as_text(value) for key, value in field.value.items() if value is not None} if field else {}


def _settings(entry: Json, first: Mapping[str, Field], has_command: bool) -> dict[str, Json]:
    if not isinstance(entry, dict):
        return {}
    kept = {"helper"} if has_command else {"helper", "args"}
    if "type" in first and not transport_named(first["type"].value) and folded(first["type"].value) != "remote":
        kept.add("type")
    left = without(entry, {field.pointer for name, field in first.items() if name not in kept or not field.value})
    return {key: value for key, value in left.items() if key not in _DEFAULTS or value != _DEFAULTS[key]}


def _faults(entry: Json, found: Mapping[str, Sequence[Field]], unwrapper: Unwrapper) -> Iterator[tuple[Pointer, str]]:
    if not isinstance(entry, dict):
        yield (), "its entry is not an object"
    if unwrapper.too_deep:
        yield (), _TOO_DEEP
    for name, rivals in found.items():
        if len(rivals) > MAX_RIVALS:
            yield rivals[-1].pointer, f"it gives {name} more than {MAX_RIVALS} times"
        for field in rivals:
            if name in ("command", "args", "url") and field.value and not isinstance(field.value, _SHAPES[name]):
                yield field.pointer, f"its {name} is not a {'list' if name == 'args' else 'string'}"
