"""Plugins and marketplaces. A plugin's skills, commands and hooks are targets of their own."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from mcptrust.inputs.agent_files.hooks import read_command, read_events, read_hooks
from mcptrust.inputs.agent_files.parts import AgentFile, Parts
from mcptrust.inputs.agent_files.settings import describe_source, read_document
from mcptrust.inputs.agent_files.skills import add_files, files_below
from mcptrust.inputs.agent_files.table import Format
from mcptrust.inputs.clients import members, values_at
from mcptrust.inputs.files import FileSource, Kind, joined
from mcptrust.model.location import Json, Location
from mcptrust.model.target import GrantKind, Target, TargetKind
from mcptrust.text.document import UnreadableError
from mcptrust.text.escape import as_text

_COMPONENTS = {
    "skills": (Format.SKILL, "skills"),
    "commands": (Format.PROMPT, "commands"),
    "agents": (Format.PROMPT, "agents"),
    "outputStyles": (Format.INSTRUCTIONS, "output-styles"),
    "rules": (Format.INSTRUCTIONS, "rules"),
    "hooks": (Format.SETTINGS, "hooks/hooks.json"),
    "contextFileName": (Format.INSTRUCTIONS, "GEMINI.md"),
}
"""By the manifest's key that can name other paths: what they are, and where a plugin has them by default."""
_PROGRAMS = {
    "lspServers": (".lsp.json", "As a language server"),
    "experimental/monitors": ("monitors/monitors.json", "As a background monitor"),
    "monitors": ("monitors/monitors.json", "As a background monitor"),
}
_ENDINGS = {
    Format.SKILL: ("/skill.md",),
    Format.PROMPT: (".md", ".toml"),
    Format.INSTRUCTIONS: (".md", ".mdc"),
    Format.SETTINGS: (".json",),
}


def read_manifest(file: AgentFile) -> Iterator[Target]:
    document, parts = read_document(file), Parts()
    assert document
    _read_plugin(parts, file, file.project, document.value, Location(file.path))
    yield parts.target(TargetKind.PLUGIN, name_of(document.value) or posixpath.basename(file.project) or "plugin", file)


def read_marketplace(file: AgentFile) -> Iterator[Target]:
    document, parts = read_document(file), Parts()
    assert document
    for pointer, entry in values_at(document.value, "plugins/*"):
        location = Location(file.path, pointer)
        for inner, source in values_at(entry, "source"):
            parts.grant(
                GrantKind.LOADS, "plugins", f"{name_of(entry)} from {describe_source(source)}", location.at(*inner)
            )
            for at, command in values_at(source, "command"):
                read_command(parts, "To fetch the plugin, at each start", command, location.at(*inner, *at))
        _read_inline(parts, entry, location)
    yield parts.target(TargetKind.PLUGIN, name_of(document.value) or "marketplace", file)


def name_of(manifest: Json) -> str:
    return as_text(manifest.get("name", "")) if isinstance(manifest, dict) else ""


def local_plugins(root: str, marketplace: Json) -> Iterator[tuple[str, Json]]:
    """The folder and the entry of each plugin that a marketplace keeps in this repository."""
    bases = [as_text(base) for _, base in values_at(marketplace, "metadata/pluginRoot")]
    for _, entry in values_at(marketplace, "plugins/*"):
        for _, source in values_at(entry, "source"):
            if isinstance(source, dict) and source.get("source") == "local":
                source = source.get("path")
            if isinstance(source, str) and "://" not in source:
                yield _inside(root, source if source.startswith(".") else posixpath.join(*bases[:1], source)), entry


def components(files: FileSource, root: str, manifest: Json) -> Iterator[tuple[str, Format]]:
    for key, (format, usual) in _COMPONENTS.items():
        for name in dict.fromkeys([usual, *_named(manifest, key)]):
            with suppress(UnreadableError):
                real, kind = files.resolve(_inside(root, name))
                if kind is Kind.FILE:
                    yield _inside(root, name), format
                for path, _ in files.entries(real) if kind is Kind.FOLDER else ():
                    if f"/{path}".lower().endswith(_ENDINGS[format]):
                        yield path, format


def _named(manifest: Json, key: str) -> Iterator[str]:
    for _, value in values_at(manifest, key):
        yield from (name for name in (value if isinstance(value, list) else [value]) if isinstance(name, str))


def _inside(root: str, name: str) -> str:
    path = posixpath.normpath(posixpath.join(root, name.removeprefix("${CLAUDE_PLUGIN_ROOT}/")))
    return "" if path == "." else path


def _read_plugin(parts: Parts, file: AgentFile, root: str, manifest: Json, top: Location) -> None:
    _read_inline(parts, manifest, top)
    names = {name: when for key, (usual, when) in _PROGRAMS.items() for name in (usual, *_named(manifest, key))}
    for name, when in names.items():
        real, kind = file.files.resolve(_inside(root, name))
        if kind is Kind.FILE and (document := read_document(replace(file, path=real))):
            _read_programs(parts, when, document.value, Location(real))
    programs = list(files_below(file.files, joined(root, "bin")))
    for path in programs:
        parts.grant(GrantKind.SETTING, "On the shell's PATH", path.removeprefix(f"{root}/"), Location(path))
    add_files(parts, file, [*programs, *files_below(file.files, joined(root, "workflows"))])


def _read_inline(parts: Parts, manifest: Json, top: Location) -> None:
    for pointer, hooks in values_at(manifest, "hooks"):
        inline = [((), hooks), *(((step,), one) for step, one in members(hooks) if isinstance(step, int))]
        for inner, one in inline:
            if isinstance(one, dict):
                (read_hooks if "hooks" in one else read_events)(parts, one, top.at(*pointer, *inner))
    for key, (_, when) in _PROGRAMS.items():
        for pointer, programs in values_at(manifest, key):
            _read_programs(parts, when, programs, top.at(*pointer))


def _read_programs(parts: Parts, when: str, programs: Json, location: Location) -> None:
    for step, program in members(programs):
        if isinstance(program, dict):
            read_command(parts, when, program, location.at(step))
