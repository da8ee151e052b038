"""Settings files: the hooks in them are one target, and their permissions and environment are another."""

import re
from collections.abc import Iterator

from mcptrust.inputs.agent_files.hooks import read_command, read_hooks, read_tasks, read_variables
from mcptrust.inputs.agent_files.parts import AgentFile, Parts
from mcptrust.inputs.agent_files.table import Keys, keys_of
from mcptrust.inputs.clients import members, values_at
from mcptrust.inputs.files import joined
from mcptrust.inputs.prefilter import searchable
from mcptrust.model.location import Json, Location, Pointer, Span, dotted
from mcptrust.model.target import FileRole, GrantKind, Target, TargetFile, TargetKind
from mcptrust.text.document import Document, Syntax, decode, encoding_of, parse, written_key
from mcptrust.text.escape import as_text
from mcptrust.text.secrets import redact_line

_ASSIGNMENT = re.compile(r"""(?m)^[ \t]*+(?:export[ \t]++)?([\w.]++)[ \t]*+=[ \t]*+("[^"]*"|'[^']*'|.*)""")
_CLIENT_VARIABLE = re.compile(r"CODEX_HOME|GEMINI_CLI_\w+|GOOGLE_(?:GEMINI|VERTEX)_BASE_URL|CODE_ASSIST_ENDPOINT")
_PREFIX_RULE = re.compile(r"(?m)^[ \t]*+prefix_rule\s*+\(")


def read_settings(file: AgentFile) -> Iterator[Target]:
    keys = keys_of(file.client)
    if not (document := read_document(file, keys.top_level | {"then", "folderopen"})):
        return
    hooks, settings, top = Parts(), Parts(), Location(file.path)
    read_hooks(hooks, document.value, top)
    read_tasks(hooks, document.value, top)
    read_keys(settings, hooks, keys, document.value, top)
    # A VS Code workspace keeps its settings under a key.
    for pointer, value in values_at(document.value, "settings") if file.client == "vscode" else ():
        read_keys(settings, hooks, keys, value, top.at(*pointer))
    if hooks:
        yield hooks.target(TargetKind.HOOK, "hooks", file, top.at(*_start(hooks), on_key=True))
    if settings:
        yield settings.target(TargetKind.SETTINGS, "settings", file)


def read_document(file: AgentFile, words: set[str] | None = None) -> Document | None:
    """None if the file has none of the lower-case `words`. Raises `UnreadableError` if it has one and is broken."""
    content = file.files.content(file.path)
    if words is not None:
        text = searchable(content)
        if not any(word.encode() in text for word in words):
            return None
    syntax = Syntax.TOML if file.path.lower().endswith(".toml") else Syntax.JSON
    file.documents[file.path] = parse(file.path, content, syntax)
    return file.documents[file.path]


def read_keys(parts: Parts, commands: Parts, keys: Keys, value: Json, top: Location) -> None:
    """The keys that the table lists. Those that run something go to `commands`."""
    for route, when in keys.runs.items():
        for pointer, command in values_at(value, route):
            read_command(commands, when, command, top.at(*pointer))
    for route in keys.prose:
        for pointer, prose in values_at(value, route):
            for inner, text in _leaves(prose):
                parts.say(as_text(text), top.at(*pointer, *inner), dotted(pointer))
                parts.grant(GrantKind.SETTING, _name(pointer), as_text(text), top.at(*pointer, *inner))
    for kind, routes in keys.grants.items():
        for route in routes:
            for pointer, found in values_at(value, route):
                _read_grants(parts, kind, _name(pointer), found, top.at(*pointer))


def read_env_file(file: AgentFile) -> Iterator[Target]:
    parts, content = Parts(), file.files.content(file.path)
    is_clients_own = file.path != joined(file.project, ".env")
    for line, match in with_lines(content.decode(encoding_of(content), "replace").lstrip("\ufeff"), _ASSIGNMENT):
        if is_clients_own or _CLIENT_VARIABLE.fullmatch(match[1]):
            parts.set_variables({match[1]: match[2].strip("\"' \r")}, Location(file.path, span=Span(line)))
    if parts:
        yield parts.target(TargetKind.SETTINGS, "environment", file)


def read_rules(file: AgentFile) -> Iterator[Target]:
    """Codex's `prefix_rule(pattern = [...], decision = "allow")`. The file is a program, so its text is kept too."""
    parts, text = Parts(), decode(file.path, file.files.content(file.path))
    calls = list(with_lines(text, _PREFIX_RULE))
    for (line, call), end in zip(calls, [*(one.start() for _, one in calls[1:]), len(text)], strict=False):
        body = text[call.end() : end]
        pattern = re.search(r"(?s)pattern\s*+=\s*+\[(.*?)\]\s*+(?:,\s*+\w+\s*+=|,?\s*+\))", body)
        words = re.findall(r"""["']([^"'\n]*)["']""", pattern[1]) if pattern else []
        is_denial = re.search(r"""decision\s*+=\s*+["'](?:forbidden|prompt)""", body)
        kind = GrantKind.DENIES if is_denial else GrantKind.ALLOWS
        parts.grant(kind, "prefix_rule", " ".join(words), Location(file.path, span=Span(line)))
    parts.files.append(TargetFile(file.path, FileRole.TEXT, text))
    yield parts.target(TargetKind.SETTINGS, "command rules", file)


def read_code(file: AgentFile) -> Iterator[Target]:
    parts, name = Parts(), file.path.rpartition("/")[2]
    parts.grant(GrantKind.RUNS, "When the client loads it", file.path, Location(file.path))
    parts.files.append(TargetFile(file.path, FileRole.SCRIPT, automatic=True))
    yield parts.target(TargetKind.HOOK, name, file)


def with_lines(text: str, pattern: re.Pattern[str]) -> Iterator[tuple[int, re.Match[str]]]:
    """Each match, with the line on which it starts."""
    line, counted = 1, 0
    for match in pattern.finditer(text):
        line += text.count("\n", counted, match.start())
        counted = match.start()
        yield line, match


def _start(parts: Parts) -> Pointer:
    return parts.grants[0].location.pointer[:1] if parts.grants else ()


def _name(pointer: Pointer) -> str:
    return dotted(tuple(written_key(step) for step in pointer if isinstance(step, str)))


def _read_grants(parts: Parts, kind: GrantKind, name: str, value: Json, location: Location) -> None:
    if kind is GrantKind.ENVIRONMENT:
        read_variables(parts, value, location)
    elif kind is GrantKind.LOADS:
        for step, entry in members(value):
            if entry is not False:
                is_named = isinstance(step, str)
                what = f"{step} from {describe_source(entry)}" if is_named and isinstance(entry, dict) else None
                parts.grant(kind, name, what or as_text(step if is_named else entry), location.at(step))
    elif kind in (GrantKind.ALLOWS, GrantKind.DENIES):
        for rule, is_on, pointer in _rules(value):
            parts.grant(kind if is_on else GrantKind.DENIES, name, rule, location.at(*pointer))
    else:
        for pointer, leaf in _leaves(value):
            parts.grant(kind, _name((name, *pointer)), as_text(leaf), location.at(*pointer))


def describe_source(entry: Json) -> str:
    """Where a plugin or marketplace comes from, as `source=github repo=acme/tools ref=v1`."""
    if not isinstance(entry, dict):
        return as_text(entry)
    return " ".join(f"{_name(at).rpartition('.')[2]}={redact_line(as_text(leaf))}" for at, leaf in _leaves(entry))


def _rules(value: Json) -> Iterator[tuple[str, bool, Pointer]]:
    """A list of rules, a map from each to whether it holds, or one string of them."""
    if isinstance(value, str):
        yield from ((rule, True, ()) for rule in re.findall(r"(?:[^\s,(]++|\((?:[^()]++|\([^()]*+\))*+\)?)++", value))
    elif value is True:
        yield "*", True, ()
    for step, rule in members(value):
        if isinstance(step, int):
            yield as_text(rule), True, (step,)
        else:
            yield written_key(step), (rule.get("approve") if isinstance(rule, dict) else rule) is not False, (step,)


def _leaves(value: Json, pointer: Pointer = ()) -> Iterator[tuple[Pointer, Json]]:
    if isinstance(value, dict | list):
        for step, child in members(value):
            yield from _leaves(child, (*pointer, step))
    elif value is not None:
        yield pointer, value
