"""Instruction files, sub-agents and slash commands, and the Markdown that skills share with them."""

import posixpath
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from mcptrust.inputs.agent_files.hooks import read_hooks
from mcptrust.inputs.agent_files.parts import AgentFile, Parts
from mcptrust.inputs.agent_files.settings import read_document, read_keys, with_lines
from mcptrust.inputs.agent_files.table import Keys, keys_of
from mcptrust.inputs.clients import GENERIC, values_at
from mcptrust.inputs.files import Kind
from mcptrust.model.location import Location, Span, dotted, strings
from mcptrust.model.target import FileRole, GrantKind, Target, TargetFile, TargetKind
from mcptrust.text.document import Syntax, UnreadableError, encoding_of, parse
from mcptrust.text.markdown import CODE_SPAN, blocks

_MAX_HOPS = 5
"""How deep clients follow imports."""
_FRONT_MATTER = re.compile(r"(?s)\s*+---[^\n]*+\n(.*?)(?:\n---|\Z)")
_ENTRY = re.compile(r"(?m)^([\w-]++)[ \t]*+:(.*+(?:\n(?:[ \t#-].*+|$))*+)")
_PLAIN_ENTRIES = re.compile(r"(?i)(?:\n|(?!hooks|shell)[\w-]++: \w[^\n#\\]*+)*+")
"""These need no YAML parser, which would take most of the time for a skill."""
_BANG = re.compile(r"!(?<!\S!)`([^`]++)`")
_GEMINI_BANG = re.compile(r"!\{((?:[^{}]++|\{\{?[^{}]*+\}\}?)++)\}")
_IMPORT = re.compile(r"@(?<![^\s(]@)\{?((?:[\w~./-]|\\ )++)")
_SCRIPT_ENDING = re.compile(r"\.(?:(?:ba|z)?sh|py|[cm]?[jt]s|ps1)\b")
_RUN = re.compile(
    r"""(?<![\w./-])(?:(?:(?:ba|z)?sh|source|python3?|node|bun|tsx|pwsh|[Rr]un|[Ee]xecute) ++[`"']?"""
    r"""|(?=\./[\w./-]+sh\Z))"""
    r"(?:\$\{?\w++\}?\"?/)?([\w./-]++)\Z"
)
_WHEN_USED = "When it is used"


def read_instructions(file: AgentFile) -> Iterator[Target]:
    parts = Parts()
    read_named_files(parts, file, add_prose(parts, file.path, file.files.content(file.path)))
    yield parts.target(TargetKind.INSTRUCTIONS, posixpath.basename(file.path), file)


def read_prompt(file: AgentFile) -> Iterator[Target]:
    parts = Parts()
    if file.path.lower().endswith((".toml", ".json")):
        _read_structured(parts, file)
    else:
        read_markdown(parts, file)
    yield parts.target(TargetKind.INSTRUCTIONS, posixpath.basename(file.path), file)


def read_markdown(parts: Parts, file: AgentFile) -> str:
    """A skill, sub-agent or slash command: its text, its front matter, its `!` commands and its imports."""
    text = add_prose(parts, file.path, file.files.content(file.path))
    shell = _read_front_matter(parts, file, text)
    for block in blocks(text) if "!`" in text or "`!" in text else ():
        if block.language == "!":
            parts.run(_WHEN_USED, block.text.rstrip(), _line(file.path, block.line + 1), shell)
        # The client does not skip fences when it looks for these.
        for line, bang in with_lines(block.text, _BANG):
            parts.run(_WHEN_USED, bang[1], _line(file.path, block.line + line), shell)
    read_named_files(parts, file, text)
    return text


def add_prose(parts: Parts, path: str, content: bytes) -> str:
    """Clients put up with bytes that are not UTF-8, so these do not make the file unreadable."""
    text = content.decode(encoding_of(content), "replace").lstrip("\ufeff")
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    parts.files.append(TargetFile(path, FileRole.TEXT, text))
    parts.say(text, _line(path, 1))
    return text


def read_named_files(parts: Parts, file: AgentFile, text: str) -> None:
    """The files that `@path` puts into the prompt, and the scripts that the text tells the agent to run.

    A name that leads nowhere is a mention, a package or an example, and no gap.
    """
    seen = {one.path for one in parts.files}
    pending = deque([(file.path, text, 0)])
    while pending:
        importer, text, hops = pending.popleft()
        for name in _scripts(text):
            with suppress(UnreadableError):
                if (path := _resolve(file, importer, name)) and path not in seen:
                    seen.add(path)
                    parts.files.append(TargetFile(path, FileRole.SCRIPT))
        for name, location in _imports(importer, text) if "@" in text and hops < _MAX_HOPS else ():
            try:
                if (path := _resolve(file, importer, name)) and path not in seen:
                    seen.add(path)
                    content = file.files.content(path)
                    if is_binary(content):
                        raise UnreadableError("it is binary")
                    pending.append((path, add_prose(parts, path, content), hops + 1))
            except UnreadableError as error:
                parts.grant(GrantKind.LOADS, "import", name, location)
                parts.gap(f"The imported file {name} was not read: {error.cause}.", location, name)


def is_binary(content: bytes) -> bool:
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        return False
    start = content[:4096].decode(errors="replace")
    return (start.count("\0") + start.count("\ufffd")) * 20 > len(start)


def _scripts(text: str) -> Iterator[str]:
    for ending in _SCRIPT_ENDING.finditer(text):
        if run := _RUN.search(text, max(0, ending.start() - 200), ending.end()):
            yield run[1]


def _imports(path: str, text: str) -> Iterator[tuple[str, Location]]:
    for block in blocks(text):
        if block.language is None and "@" in block.text:
            for line, match in with_lines(CODE_SPAN.sub("", block.text), _IMPORT):
                if name := match[1].replace("\\ ", " ").rstrip("."):
                    yield name, _line(path, block.line + line)


def _resolve(file: AgentFile, importer: str, name: str) -> str | None:
    if name.startswith("~/") and not importer.startswith("~/"):
        raise UnreadableError("it is outside the repository")
    for folder in ("",) if name.startswith("~/") else (posixpath.dirname(importer), file.project):
        real, kind = file.files.resolve(posixpath.normpath(posixpath.join(folder, name)))
        if kind is Kind.FILE:
            return real
    return None


def _line(path: str, line: int) -> Location:
    return Location(path, span=Span(line))


def _read_front_matter(parts: Parts, file: AgentFile, text: str) -> str:
    """Gives the shell that `!` commands use.

    Clients accept front matter that is not YAML, such as `argument-hint: [a] [b]`. So entries that grant nothing are
    left out before it is parsed, and only broken hooks make it unreadable.
    """
    keys, top = keys_of(GENERIC), Location(file.path)
    if not (matter := _FRONT_MATTER.match(text)):
        return "posix"
    wanted = keys.top_level

    def kept(entry: re.Match[str]) -> str:
        is_needed = entry[1].lower() in wanted or re.search(r"\\[xuU]|(?:^|[:-])\s++&\w", entry[2])
        return entry[0] if is_needed else "\n" * entry[0].count("\n")

    if not (needed := _ENTRY.sub(kept, matter[1])).strip():
        return "posix"
    above = text.count("\n", 0, matter.start(1))
    document = None
    try:
        if not _PLAIN_ENTRIES.fullmatch(needed):
            document = parse(file.path, ("\n" * above + needed).encode(errors="replace"), Syntax.YAML)
    except UnreadableError:
        if re.search(r"(?im)^[\"']?hooks\b", needed):
            raise
    if not document:
        for line, entry in with_lines(needed, _ENTRY):
            read_keys(parts, parts, keys, {entry[1]: entry[2].strip()}, _line(file.path, above + line))
        return "posix"
    file.documents[file.path] = document
    read_hooks(parts, document.value, top)
    read_keys(parts, parts, keys, document.value, top)
    # An escape can spell what the file does not show.
    for pointer, value, is_key in strings(document.value) if "\\" in needed else ():
        if not is_key and value not in text:
            parts.say(value, top.at(*pointer), dotted(pointer))
    return "powershell" if any(shell == "powershell" for _, shell in values_at(document.value, "shell")) else "posix"


def _read_structured(parts: Parts, file: AgentFile) -> None:
    """Gemini CLI's commands, and the agents of Codex and Kiro."""
    document, top = read_document(file), Location(file.path)
    assert document
    parts.files.append(TargetFile(file.path, FileRole.TEXT, document.text))
    read_hooks(parts, document.value, top)
    keys = keys_of(file.client)
    read_keys(parts, parts, Keys(keys.grants), document.value, top)
    for key in ("description", "prompt", "developer_instructions"):
        for pointer, text in values_at(document.value, key):
            if not isinstance(text, str):
                continue
            location = top.at(*pointer)
            # A long string that is written out as it is has lines of its own.
            with suppress(ValueError):
                location = _line(file.path, document.text.count("\n", 0, document.text.index(text)) + 1)
            parts.say(text, location, key)
            for line, bang in with_lines(text, _GEMINI_BANG):
                parts.run(
                    _WHEN_USED, bang[1], _line(file.path, location.line + line - 1) if location.line else location
                )
            read_named_files(parts, file, text)
