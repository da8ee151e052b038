"""From the paths that discovery matched to targets, each file once however many names it has."""

import hashlib
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from mcptrust.inputs.agent_files import plugins, prompts, settings, skills
from mcptrust.inputs.agent_files.parts import AgentFile, Parts
from mcptrust.inputs.agent_files.table import Format, Match, keys_of, match_path
from mcptrust.inputs.clients import values_at
from mcptrust.inputs.files import NOT_A_FILE, FileSource, Kind
from mcptrust.inputs.inventory import Inventory, unreadable_finding
from mcptrust.inputs.use import is_example
from mcptrust.model.location import Json, Location, strings
from mcptrust.model.report import FileRecord, FileStatus
from mcptrust.model.target import Target, TargetKind, Use
from mcptrust.text.document import Document, Syntax, UnreadableError, parse

_READERS: dict[Format, tuple[Callable[[AgentFile], Iterable[Target]], TargetKind]] = {
    Format.SKILL: (skills.read_skill, TargetKind.SKILL),
    Format.INSTRUCTIONS: (prompts.read_instructions, TargetKind.INSTRUCTIONS),
    Format.PROMPT: (prompts.read_prompt, TargetKind.INSTRUCTIONS),
    Format.SETTINGS: (settings.read_settings, TargetKind.HOOK),
    Format.TASKS: (settings.read_settings, TargetKind.HOOK),
    Format.ENV: (settings.read_env_file, TargetKind.SETTINGS),
    Format.CODE: (settings.read_code, TargetKind.HOOK),
    Format.RULES: (settings.read_rules, TargetKind.SETTINGS),
    Format.MANIFEST: (plugins.read_manifest, TargetKind.PLUGIN),
    Format.MARKETPLACE: (plugins.read_marketplace, TargetKind.PLUGIN),
}
"""Each with the kind of target that a file is if it cannot be read."""


def with_agent_files(
    inventory: Inventory,
    files: FileSource,
    matches: Mapping[str, Match],
    kinds: Collection[TargetKind],
    excluded: Callable[[str], bool] = lambda _: False,
) -> Inventory:
    documents: dict[str, Document] = {}
    records = {record.path: record for record in inventory.files}
    reported = {path for path, record in records.items() if record.status is FileStatus.UNREADABLE}
    targets: dict[str, Target] = {}
    for name, match in _once_each(files, _with_plugins(files, matches) | _named_instructions(files, matches)):
        # What a loaded file names is read even where it is excluded.
        is_named = match.is_loaded and match != matches.get(name)
        if excluded(name) and not is_named:
            records.setdefault(name, FileRecord(name, FileStatus.EXCLUDED, "the policy excludes it"))
            continue
        use = Use.LOADED if match.is_loaded else Use.EXAMPLE if is_example(_holder(name, match)) else Use.PUBLISHED
        for target in _read(AgentFile(name, match.client, use, match.project, files, documents), match.format):
            if target.kind in kinds and not (target.gaps and reported.intersection((name, target.path))):
                targets.setdefault(target.id, target)
                records[target.path] = _record(target, records.get(target.path))
    return replace(
        inventory,
        targets=tuple(sorted([*inventory.targets, *targets.values()], key=lambda target: target.id)),
        files=tuple(records[path] for path in sorted(records)),
        documents={**documents, **inventory.documents},
    )


def _holder(path: str, match: Match) -> str:
    """The folder that tells an example from the rest. A skill may be called `docs`, and a command `test`."""
    return posixpath.dirname(match.project) if match.format is Format.SKILL else match.project


def _record(target: Target, earlier: FileRecord | None) -> FileRecord:
    if broken := next((one for one in target.findings if one.is_threat), None):
        return FileRecord(target.path, FileStatus.UNREADABLE, broken.message.partition(": ")[2].removesuffix("."))
    return (
        earlier if earlier and earlier.status is FileStatus.UNREADABLE else FileRecord(target.path, FileStatus.SCANNED)
    )


def _read(file: AgentFile, format: Format) -> list[Target]:
    read, kind = _READERS[format]
    parts, is_prose = Parts(), kind in (TargetKind.SKILL, TargetKind.INSTRUCTIONS)
    try:
        real, found = file.files.resolve(file.path)
    except UnreadableError as error:
        if format is Format.ENV:
            return []
        # People link to instructions and skills that they keep elsewhere.
        if is_prose:
            parts.gap(f"The file was not read: {error.cause}.", Location(file.path), "")
        else:
            parts.findings.append(unreadable_finding(error, error.cause))
        return [parts.target(kind, posixpath.basename(file.path), file)]
    # A password manager serves a .env file through a FIFO.
    if found in (None, Kind.FOLDER) or (format is Format.ENV and found is not Kind.FILE):
        return []
    file = replace(file, path=real)
    try:
        if found is not Kind.FILE:
            raise UnreadableError(NOT_A_FILE, real)
        return list(read(file))
    except UnreadableError as error:
        digest = hashlib.sha256()
        with suppress(UnreadableError):
            for chunk in file.files.chunks(real):
                digest.update(chunk.replace(b"\r", b""))
        error = UnreadableError(error.cause, error.path or real, error.line)
        parts.findings.append(unreadable_finding(error, digest.hexdigest()))
        return [parts.target(kind, posixpath.basename(real), file)]


def _once_each(files: FileSource, matches: Mapping[str, Match]) -> Iterator[tuple[str, Match]]:
    """For each file and format, the name that a client loads, else the one without links."""
    best: dict[tuple[str, Format, str], tuple[tuple[bool, bool, str], Match]] = {}
    for name, match in matches.items():
        real = name
        with suppress(UnreadableError):
            real = files.resolve(name)[0]
        # Each client reads its own keys of a settings file.
        key = real, match.format, match.client if match.format is Format.SETTINGS else ""
        rank = not match.is_loaded, name != real, name
        if key not in best or rank < best[key][0]:
            best[key] = rank, match
    # Of two formats that give one target, the one that reads more comes first.
    ordered = sorted(best.values(), key=lambda one: (one[1].format is Format.INSTRUCTIONS, one[0]))
    return ((rank[2], match) for rank, match in ordered)


def _with_plugins(files: FileSource, matches: Mapping[str, Match]) -> dict[str, Match]:
    """Adds the parts of plugins. A plugin is loaded if a settings file enables it, or it is a loaded skill's folder."""
    found = dict(matches)
    packages = {name: match for name, match in matches.items() if match.format in (Format.MANIFEST, Format.MARKETPLACE)}
    enabled = _enabled_plugins(files, matches) if packages else set()
    loaded = {posixpath.dirname(name) for name, one in matches.items() if one.format is Format.SKILL and one.is_loaded}
    roots: list[tuple[str, Json, Match]] = []
    for name, match in packages.items():
        value = _value(files, name)
        if match.format is Format.MANIFEST:
            roots.append((match.project, value, match))
            loaded |= {match.project} if match.is_loaded else set()
            continue
        for root, entry in plugins.local_plugins(match.project, value):
            roots.append((root, entry, match))
            if plugins.name_of(entry) in enabled:
                loaded.add(root)
                found[name] = replace(match, is_loaded=True)
    for name, match in packages.items():
        if match.format is Format.MANIFEST and match.project in loaded:
            found[name] = replace(match, is_loaded=True)
    for root, manifest, match in roots:
        for path, format in plugins.components(files, root, manifest):
            known = found.get(path) or match_path(path) or Match(match.client, format, root, False)
            found[path] = replace(known, is_loaded=known.is_loaded or root in loaded)
    return found


def _named_instructions(files: FileSource, matches: Mapping[str, Match]) -> dict[str, Match]:
    """The instruction files that settings name, from the project's folder or from their own. Globs are not followed."""
    found = {}
    for path, match in matches.items():
        routes = keys_of(match.client).names if match.format is Format.SETTINGS else ()
        value = _value(files, path) if routes else None
        for name in (name for route in routes for _, node in values_at(value, route) for _, name, _ in strings(node)):
            for folder in (match.project, posixpath.dirname(path)):
                named = posixpath.normpath(posixpath.join(folder, name))
                with suppress(UnreadableError):
                    if named not in matches and files.resolve(named)[1] is Kind.FILE:
                        found[named] = replace(match, format=Format.INSTRUCTIONS)
    return found


def _enabled_plugins(files: FileSource, matches: Mapping[str, Match]) -> set[str]:
    """By name alone, since a settings file can call a marketplace what it likes."""
    return {
        str(pointer[-1]).partition("@")[0]
        for name, match in matches.items()
        if match.format is Format.SETTINGS and match.is_loaded
        for pointer, is_on in values_at(_value(files, name), "enabledPlugins/*")
        if is_on
    }


def _value(files: FileSource, path: str) -> Json:
    """A file that cannot be read is reported when its own turn comes."""
    with suppress(UnreadableError):
        return parse(path, files.read(path) or b"", Syntax.TOML if path.endswith(".toml") else Syntax.JSON).value
    return None
