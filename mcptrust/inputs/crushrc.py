"""Crush's `crushrc`: a shell script that Crush runs as it starts, and whose `mcp add` lines declare servers."""

from collections.abc import Sequence

from mcptrust.commands.shell import Shell
from mcptrust.commands.walk import walk
from mcptrust.commands.words import Word
from mcptrust.inputs.assembly import assemble
from mcptrust.inputs.clients import client
from mcptrust.inputs.configs import Table, read_servers
from mcptrust.inputs.files import FileSource
from mcptrust.inputs.inventory import Inventory
from mcptrust.inputs.reader import FileResult, unreadable
from mcptrust.model.location import Json, Location, Pointer, Span
from mcptrust.model.report import FileRecord, FileStatus
from mcptrust.model.target import FileRole, Target, TargetFile, TargetKind
from mcptrust.text.document import Document, UnreadableError, decode

_MAPS = {"--env": "env", "--header": "headers"}


class _Servers(Shell):
    def __init__(self) -> None:
        super().__init__()
        self.entries: dict[str, dict[str, Json]] = {}
        self.lines: dict[Pointer, int] = {}

    def run(self, words: Sequence[Word], stdin: Word | None) -> None:
        if len(words) < 3 or [word.text for word in words[:2]] != ["mcp", "add"]:
            return
        # A name that is added again may stand in another branch, so both entries are kept.
        name = words[2].text + (f" (duplicate {len(self.entries)})" if words[2].text in self.entries else "")
        entry = self.entries[name] = {}
        self.lines["mcp", name] = words[0].line + 1
        rest = (word.text for word in words[3:])
        for option in rest:
            option, equals, value = option.partition("=")
            value = value if equals else next(rest, "")
            if option in _MAPS:
                key, _, joined = value.partition(" ")
                entry.setdefault(_MAPS[option], {})[key] = joined or next(rest, "")
            elif option == "--args" or option.endswith("-tools"):
                entry.setdefault(option.lstrip("-").replace("-", "_"), []).append(value)
            elif (key := option.lstrip("-").replace("-", "_")) not in ("args", *_MAPS.values()):
                entry[key] = value


def read_crushrc(files: FileSource, path: str) -> Inventory:
    """Its servers, and the script itself as a hook."""
    try:
        text = decode(path, files.content(path))
    except UnreadableError as error:
        return assemble([unreadable(UnreadableError(error.cause, path), error.cause)])
    servers = _Servers()
    servers.allow(len(text))
    walk(servers, [Word(text)])
    document = Document(path, text, {"mcp": servers.entries}, (), lambda at, _: Span(servers.lines.get(at[:2], 1)))
    script = TargetFile(path, FileRole.SCRIPT, automatic=True, language="posix")
    targets = [
        *read_servers(document, [Table(("mcp",), servers.entries, is_certain=True)], [client("crush")]),
        Target(f"hook:{path}", path, Location(path), "crush", kind=TargetKind.HOOK, files=(script,)),
    ]
    return assemble([FileResult(FileRecord(path, FileStatus.SCANNED), document, targets)])
