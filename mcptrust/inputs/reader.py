"""One file's bytes as what it contributes to the inventory."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mcptrust.catalogue import finding, rule
from mcptrust.inputs import prefilter
from mcptrust.inputs.approvals import Settings, read_settings
from mcptrust.inputs.candidates import Candidate
from mcptrust.inputs.clients import ClientUse, client
from mcptrust.inputs.configs import Table, embedded_servers, find_tables, lone_server, read_servers
from mcptrust.inputs.fields import folded
from mcptrust.inputs.inventory import unreadable_finding
from mcptrust.inputs.manifests import read_manifests
from mcptrust.model.finding import Finding
from mcptrust.model.location import Json, Location, Pointer, dotted
from mcptrust.model.report import FileRecord, FileStatus
from mcptrust.model.target import Target
from mcptrust.text.document import Document, Syntax, UnreadableError, parse, written_key
from mcptrust.text.secrets import redact

DUPLICATE_KEY = rule("MTC-META-003")

_EVENT_STREAM = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:(?:event|data|id|retry):|: )")
_OWN_MARKS = ("methodologyVersion", "lockfileVersion", "runs")
"""Top-level keys of our own JSON report, lock and SARIF, which quote configs and tools further down."""
_OTHERS_MARKS = frozenset({*prefilter.SERVER_KEYS, "name", "result", "tools", "prompts", "resources"})
"""Top-level keys that none of those has, so that a file cannot hide by imitating them."""
_RECORDING_KEYS = frozenset({"interactions", "http_interactions", "recorded_with", "version"})
"""Of a VCR or Betamax cassette."""
_RECORDED_CALL = frozenset({"scope", "method", "path", "status"})
"""Of each call that nock records."""


@dataclass(frozen=True, slots=True)
class FileResult:
    record: FileRecord
    document: Document | None = None
    targets: Sequence[Target] = ()
    findings: Sequence[Finding] = ()
    uses: Sequence[ClientUse] = ()
    settings: Sequence[Settings] = ()


def read_candidate(candidate: Candidate, content: bytes) -> FileResult | None:
    """None for a file that is not about MCP."""
    path = candidate.path
    if not (candidate.uses or is_surely_mcp(candidate)) and prefilter.is_recording(content):
        return None
    text = prefilter.searchable(content, front_matter=prefilter.syntax_of(path) is Syntax.FRONT_MATTER)
    syntax = _syntax(candidate, text)
    # Settings in these two syntaxes are quickly parsed, and can approve tools without a word of MCP.
    is_settings = candidate.uses and syntax in (Syntax.JSON, Syntax.TOML)
    is_expected = is_settings or is_surely_mcp(candidate) or prefilter.has_suggestive_name(path)
    is_claimed = candidate.uses and prefilter.claims_to_be_mcp(text, claiming_keys(candidate))
    if not (is_expected or is_claimed or prefilter.may_be_mcp(text, syntax)):
        return None
    try:
        return _read(candidate, _parse(path, content, syntax), prefilter.has_server_key(text))
    except UnreadableError as error:
        # A named file of some other kind, such as a README, is not MCP, and not broken either.
        is_data = candidate.is_config or prefilter.syntax_of(path) not in (None, Syntax.FRONT_MATTER)
        if not (is_data and is_surely_mcp(candidate)) and not prefilter.claims_to_be_mcp(
            text, claiming_keys(candidate)
        ):
            return None
        is_template = prefilter.is_template(path) or (syntax is Syntax.YAML and re.search(rb"(?<!\$)\{[{%]", text))
        if is_template and not candidate.uses and not candidate.is_argument:
            return FileResult(FileRecord(path, FileStatus.EXCLUDED, f"a template that no client loads: {error.cause}"))
        return unreadable(error, hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest())


def is_surely_mcp(candidate: Candidate) -> bool:
    """Whether the file must be read, whatever it holds."""
    return candidate.is_config or candidate.is_argument or prefilter.has_telling_name(candidate.path)


def claiming_keys(candidate: Candidate) -> list[str]:
    """The keys that make this file, though not every file, one about MCP."""
    routes = [route for use in candidate.uses for route in use.client.servers]
    # Front matter is mostly prose, where "MCP:" is no key.
    if routes and prefilter.syntax_of(candidate.path) is not Syntax.FRONT_MATTER:
        routes.append("mcp")
    keys = [key for route in routes if (key := route.rpartition("/")[2].lower()) != "servers"]
    return [*keys, '"command'] if prefilter.has_suggestive_name(candidate.path) else keys


def unreadable(error: UnreadableError, basis: str) -> FileResult:
    record = FileRecord(error.path, FileStatus.UNREADABLE, error.cause)
    return FileResult(record, findings=[unreadable_finding(error, basis)])


def _syntax(candidate: Candidate, text: bytes) -> Syntax:
    syntax = prefilter.syntax_of(candidate.path)
    if syntax in (Syntax.JSON, None) and not candidate.uses and _EVENT_STREAM.match(text):
        return Syntax.EVENTS
    if syntax or candidate.is_config:
        return syntax or Syntax.JSON
    if re.search(rb"(?m)^\[\w+\.", text):
        return Syntax.TOML
    return Syntax.JSON if text.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in b"{[/" else Syntax.YAML


def _parse(path: str, content: bytes, syntax: Syntax) -> Document:
    if syntax is not Syntax.YAML:
        return parse(path, content, syntax)
    stream = parse(path, content, Syntax.YAML_STREAM)
    if len(stream.value) > 1:
        return stream
    return Document(
        path,
        stream.text,
        next(iter(stream.value), None),
        tuple(pointer[1:] for pointer in stream.duplicates),
        lambda pointer, on_key: stream.span((0, *pointer), on_key),
        lambda pointer: stream.extent((0, *pointer)),
    )


def _read(candidate: Candidate, document: Document, has_server_key: bool) -> FileResult | None:
    path, uses, value = candidate.path, candidate.uses, document.value
    is_config = candidate.is_config
    if not uses and (_is_own_output(value) or (_is_recording(value) and not is_surely_mcp(candidate))):
        return None
    owner = uses[0].client if uses else client(None)
    tables = find_tables(document, uses, deep=has_server_key)
    if is_config:
        _check_form(document, tables)
    servers = list(read_servers(document, tables, [use.client for use in uses] or [owner]))
    if has_server_key and prefilter.syntax_of(path) is Syntax.YAML:
        servers += embedded_servers(document)
    is_settings = bool(uses) and not is_config
    is_said = candidate.is_argument or "mcp" in path.rpartition("/")[2].lower()
    manifests = [] if is_settings else read_manifests(_without(value, tables), path, lenient=is_said and not tables)
    if not servers and (is_config or (not manifests and prefilter.has_telling_name(path))):
        servers += lone_server(document, owner, is_certain=is_config)
    settings = [read_settings(document, use.client, use.project) for use in uses]
    is_empty_config = isinstance(value, dict) and value.get("mcpServers") == {}
    if not (tables or servers or manifests or is_config or is_empty_config or any(s.says_anything for s in settings)):
        return None
    targets, findings = _with_duplicates(document, servers + manifests, tables, settings, is_config)
    reason = None if targets else "it is empty" if value is None else "it declares no server"
    return FileResult(FileRecord(path, FileStatus.SCANNED, reason), document, targets, findings, uses, settings)


def _is_own_output(value: Json) -> bool:
    keys = value.keys() if isinstance(value, dict) else set()
    return not keys.isdisjoint(_OWN_MARKS) and _OTHERS_MARKS.isdisjoint(map(folded, keys))


def _is_recording(value: Json) -> bool:
    """Recorded HTTP traffic quotes tools and servers. It has no other keys, so that a config cannot imitate it."""
    if isinstance(value, list):
        return bool(value) and all(isinstance(call, dict) and call.keys() >= _RECORDED_CALL for call in value)
    if not isinstance(value, dict):
        return False
    is_archive = value.keys() == {"log"} and isinstance(value["log"], dict) and "entries" in value["log"]
    return is_archive or (value.keys() <= _RECORDING_KEYS and any(key.endswith("interactions") for key in value))


def _without(value: Json, tables: Sequence[Table]) -> Json:
    """The file less its server entries."""
    if not isinstance(value, dict) or not tables:
        return value
    taken = {table.pointer[0] for table in tables if table.pointer}
    if any(not table.pointer for table in tables):
        taken |= {key for key, entry in value.items() if isinstance(entry, dict)}
    return {key: child for key, child in value.items() if key not in taken}


def _check_form(document: Document, tables: Sequence[Table]) -> None:
    """A client's own config must have the form of one."""
    usable = any(isinstance(table.value, dict | list) for table in tables)
    odd = [table for table in tables if not isinstance(table.value, dict | list | None)]
    if odd and not usable:
        line = document.span(odd[0].pointer, False).line
        raise UnreadableError(f"{odd[0].pointer[-1]} is not a map of servers", document.path, line)
    if not tables and not isinstance(document.value, dict | None) and document.value != []:
        raise UnreadableError("it is not an object", document.path, document.span((), False).line)


def _with_duplicates(
    document: Document, targets: list[Target], tables: Sequence[Table], settings: Sequence[Settings], is_config: bool
) -> tuple[list[Target], list[Finding]]:
    """Give each repeated key to the server that it is in, or else to the file, unless it has nothing to do with MCP."""
    if not document.duplicates:
        return targets, []
    owners = {target.location.pointer: index for index, target in reversed(list(enumerate(targets)))}
    places = [table.pointer for table in tables] + [at.pointer for one in settings for at in one.approve_all]
    relevant = {_written(pointer[:length]) for pointer in places for length in range(1, len(pointer) + 1)}
    owned: dict[int | None, list[Finding]] = {}
    for pointer in document.duplicates:
        owner = next((owners[prefix] for prefix in _prefixes(pointer) if prefix in owners), None)
        if owner is not None or is_config or not relevant.isdisjoint((_written(pointer), _written(pointer[:-1]))):
            start = 0 if owner is None else len(targets[owner].location.pointer)
            owned.setdefault(owner, []).append(_duplicate(document, pointer, start))
    with_findings = [replace(one, findings=(*one.findings, *owned.get(i, ()))) for i, one in enumerate(targets)]
    return with_findings, owned.get(None, [])


def _prefixes(pointer: Pointer) -> Iterator[Pointer]:
    return (pointer[:length] for length in range(len(pointer), -1, -1))


def _written(pointer: Pointer) -> Pointer:
    return tuple(written_key(step) if isinstance(step, str) else step for step in pointer)


def _duplicate(document: Document, pointer: Pointer, start: int) -> Finding:
    key = redact(written_key(str(pointer[-1])))
    message = f'The key "{key}" is given again further on, and most clients ignore this value.'
    field = redact(dotted(pointer[start:])) or None
    return finding(DUPLICATE_KEY, message, Location(document.path, pointer, on_key=True), evidence=key, field=field)
