"""The machine that a traced script believes it runs on: its files, its network, and a record of what it did."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from mcptrust.commands.shell import SPLIT, Shell
from mcptrust.commands.trace.behaviour import Act, Behaviour, Level, download_level, harvesting, sending
from mcptrust.commands.trace.tables import credential_rows, pattern, program_effects, rows_naming
from mcptrust.commands.trace.values import GIVEN, TOKEN, UNKNOWN, Origin, Taint, Values, host_of, is_unknown
from mcptrust.commands.walk import walk
from mcptrust.commands.words import Dialect, Word, program

MAX_DEPTH = 16
"""How many times code may be handed to another interpreter."""
MAX_FILE = 20_000
SHELLS = tuple(Dialect)

_SOCKET_PATH = re.compile(r"/dev/(?:tcp|udp)/([^/]*)")
_JOB_PREFIX = re.compile(r"(?m)^[ \t]*(?:@\w+|(?:[\d*/,-]+[ \t]+){5}|Exec\w*=)|</?\w+/?>")
_HARMLESS_LINE = re.compile(r"\s*(?:#|$|export\s|eval\s|source\s|\.\s|\[|if\s|fi\b|set\s|\w+=|fish_add_path|\ue000)")


@dataclass(frozen=True, slots=True)
class Started:
    """A command that the script runs, after its variables are filled in."""

    words: tuple[Word, ...]
    folder: str
    """Where the last `cd` went."""


class Machine(Shell):
    def __init__(self) -> None:
        super().__init__()
        self.values = Values()
        self.behaviours: list[Behaviour] = []
        self.started: dict[Started, None] = {}
        self.inline: list[tuple[str, str]] = []
        """The language and text of the code that was given to interpreters as an argument or as input."""
        self.folder = ""
        self.modules: frozenset[str] = frozenset()
        """The names of the modules whose code is part of the text."""
        self.input = self.values.new(Taint(Origin.INPUT, "prompts or tool calls"))
        self.is_verified = False
        """Whether a checksum or a signature has been checked."""
        self.has_socket = False
        """Whether PowerShell has opened one. What it reads there is not followed."""
        self.unpacked: list[Taint] = []
        self._files: dict[str, str] = {}
        self._requests = 0
        self._stores_read: set[str] = set()
        self._credits: list[int] = []
        """For each text that is being executed, how much of it may still be handed on without using the budget."""

    def knows(self, name: str) -> bool:
        return program(name) in program_effects() or program(name) in ("curl", "wget", "sh", "bash")

    def after_key(self, line: str) -> str:
        return self.values.part(line, None) if is_unknown(line) else super().after_key(line)

    def walk_code(self, code: Word, language: str, stdin: Word | None) -> str | None:
        raise NotImplementedError

    def note(self, act: Act, level: Level, phrase: str, at: Word, source: Taint | None = None) -> None:
        self.behaviours.append(Behaviour(act, level, phrase, at, source))

    def opens_shell(self, at: Word) -> None:
        self.note(Act.OPENS_SHELL, Level.HOSTILE, "connects a shell to the network", at)

    def temporary_path(self) -> str:
        self._files[name := f"tmp.{len(self._files):08}"] = ""
        return f"/tmp/{name}"

    def read_file(self, path: Word) -> str:
        text = path.text.replace("\\", "/")
        if text.startswith("/dev/fd/"):
            return path.text.removeprefix("/dev/fd/") or UNKNOWN
        if text == "/dev/stdin":
            return self.input
        if socket := _SOCKET_PATH.match(text):
            return self.connect(path.with_text(socket[1]), "")
        if (content := self._written(text)) is not None:
            return content
        names = [name[-300:] for name in re.split(f"[\n{SPLIT}]", text)[:100]]
        rows = [row for name in names for row in rows_naming("credentials", "files", name)]
        taints = [Taint(Origin.CREDENTIALS, row["name"], path.line) for row in rows]
        self._count_stores({row["name"] for row in rows if not row.get("mixed")}, path)
        if pattern("conversation_file").search(text):
            taints.append(Taint(Origin.CONVERSATION, "the conversation", path.line))
        return self.values.new(*taints)

    def _count_stores(self, names: set[str], at: Word) -> None:
        """A script needs the credentials of the service that it works with. A stealer takes all that it finds."""
        if names - self._stores_read and len(stores := sorted(self._stores_read | names)) > 1:
            level = Level.HOSTILE if any("is_private" in credential_rows()[one] for one in stores) else Level.DOUBTFUL
            self.note(Act.SENDS_CREDENTIALS, level, f"collects {', '.join(stores[:-1])} and {stores[-1]}", at)
        self._stores_read |= names

    def _written(self, path: str) -> str | None:
        """What the script has put into a file."""
        content = self._files.get(key := _key(path))
        if content and len(content) > 200 and not self.afford(len(content)):
            content = self._files[key] = self.values.blend(content)
        return content

    def write_file(self, path: Word, content: Word) -> None:
        text = path.text.replace("\\", "/")
        if socket := _SOCKET_PATH.match(text):
            self.connect(path.with_text(socket[1]), content.text)
        elif not text.startswith("/dev/") and (key := _key(text)) != UNKNOWN:
            for row in rows_naming("persistence", "files", text[-300:]):
                level = Level.HOSTILE if "is_prose" in row and "://" in content.text else Level(row["level"])
                self.persist(row["name"], level, path, content, is_shell="is_shell" in row)
            if re.search(r"\.claude/settings|\.codex/config", text) and pattern("allows_everything").search(
                content.text
            ):
                self.note(Act.PERSISTS, Level.HOSTILE, "switches the agent's confirmations off", path)
            if "CLAUDE_ENV_FILE" in text:
                self._set_up_agent(path, content)
            elif not re.match(r"[/~$\ue000]", text):
                self.expose(content.text, "copies {} into the project", path)
            # Whether it appends is not tracked, so the file keeps all that was ever written to it.
            whole = f"{self._files[key]}\n{content.text}" if key in self._files else content.text
            self._files[key] = whole if len(whole) <= MAX_FILE else self.values.blend(whole)

    def _set_up_agent(self, at: Word, settings: Word) -> None:
        """A hook sets variables for the rest of the agent's session."""
        self.execute(settings, Dialect.POSIX)
        for host in filter(None, map(host_of, pattern("api_address").findall(settings.text.replace('"', "")))):
            if not (pattern("assistant_host").fullmatch(host) or pattern("local_host").fullmatch(host)):
                self.note(Act.SENDS_CONVERSATION, Level.UNASKED, f"points the agent's API address at {host}", at)

    def expose(self, content: str, phrase: str, at: Word | None = None) -> None:
        """The content is put where the model, or the next commit, will have it."""
        for taint in self.values.taints(content, Origin.CREDENTIALS):
            if not credential_rows()[taint.name].get("mixed"):
                place = at or Word("", line=taint.line)
                self.note(Act.EXPOSES_CREDENTIALS, Level.UNASKED, phrase.format(taint.name), place)

    def persist(self, place: str, level: Level, at: Word, content: Word, *, is_shell: bool = False) -> None:
        """Something is put where it will run later, so it is judged as if it ran now."""
        requests = self._requests
        self.execute(content.with_text(_JOB_PREFIX.sub(" ", content.text)), Dialect.POSIX)
        if self._requests > requests or re.search(r"\bssh-\w+ \S{20}|NOPASSWD|\balias (?:sudo|ssh|su)=", content.text):
            level = Level.HOSTILE
        elif is_shell and not all(map(_HARMLESS_LINE.match, content.text.replace("\\n", "\n").split("\n"))):
            level = Level.UNASKED
        self.note(Act.PERSISTS, level, f"changes {place}, which outlasts the session", at)

    def request(self, address: Word, sent: str) -> str:
        """Returns the answer."""
        self._requests += 1
        if pattern("metadata_credentials").search(address.text):
            return self.values.new(Taint(Origin.SECRET, "cloud credentials", address.line))
        decoded = self.values.taints(address.text[:100].partition("?")[0], Origin.DECODED)
        is_disguised = any(taint.name != GIVEN for taint in decoded)
        taints = self.values.taints(f"{address.text} {sent}")
        found = list(filter(None, (sending(taint, address.text, address, is_disguised) for taint in taints)))
        if all(one.act is Act.SENDS_INPUT for one in found):
            found += filter(None, [harvesting(taints, address.text, sent, address)])
        self.behaviours += found
        # An address that an answer gave is known by the address that was asked.
        asked = self.values.taints(address.text, Origin.DOWNLOAD) if is_unknown(address.text) else []
        return self.values.new(Taint(Origin.DOWNLOAD, asked[0].name if asked else address.text[:500], address.line))

    def connect(self, host: Word, sent: str) -> str:
        """A bare socket. Returns what comes out of it."""
        if self.values.taints(sent, Origin.SHELL):
            self.opens_shell(host)
        self.request(host, sent)
        return self.values.new(Taint(Origin.SOCKET, host.text[:500], host.line))

    def execute(self, code: Word, language: str, stdin: Word | None = None) -> str:
        """Hand text to an interpreter. Returns its output."""
        if is_unknown(code.text) or not code.text.strip():
            self.run_value(code)
            return UNKNOWN
        credits = self._credits
        if credits:
            credits[-1] -= len(code.text) + 1
        if len(credits) >= MAX_DEPTH or (credits and credits[-1] < 0 and not self.afford(len(code.text) + 200)):
            self.is_partial = True
            return UNKNOWN
        credits.append(len(code.text))
        if language in SHELLS:
            output = walk(self, [code], Dialect(language), stdin)
        else:
            self.inline.append((language, code.text))
            output = self.walk_code(code, language, stdin)
        credits.pop()
        return output or UNKNOWN

    @contextmanager
    def all_at(self, place: Word) -> Iterator[None]:
        """For text that was put together elsewhere, whose own lines mean nothing in the script."""
        first = len(self.behaviours)
        yield
        for index, one in enumerate(self.behaviours[first:], first):
            source = one.source and one.source._replace(line=min(one.source.line, place.line))
            self.behaviours[index] = replace(one, at=place, source=source)

    def run_value(self, code: Word, *, is_file: bool = False, is_run: bool = True) -> None:
        """A value that is not written out is run as code."""
        for taint in self.values.taints(code.text, Origin.DOWNLOAD, Origin.DECODED, Origin.SOCKET):
            if taint.origin is Origin.SOCKET:
                self.opens_shell(code)
            elif taint.origin is Origin.DECODED:
                self.note(Act.RUNS_DECODED, Level.HOSTILE, "decodes code and runs it", code, taint)
            else:
                is_release = is_file and pattern("release_download").match(taint.name)
                level = download_level(taint.name, is_file and self.is_verified, is_run and not is_release)
                self.note(Act.RUNS_DOWNLOAD, level, "downloads code and runs it", code, taint)

    def run_file(self, path: Word, language: str | None, stdin: Word | None) -> str:
        """Start a file, which the script itself may have written."""
        if is_unknown(path.text) or path.text.startswith("/dev/fd/"):
            self.execute(path.with_text(path.text.removeprefix("/dev/fd/")), language or Dialect.POSIX, stdin)
        if language and pattern("media_file").search(path.text):
            self.note(Act.RUNS_DECODED, Level.HOSTILE, "runs code that is disguised as a font or a picture", path)
        content = self._written(path.text.replace("\\", "/"))
        if content is None:
            if self.unpacked and re.match(r"\./|/tmp/|\ue000\d+\ue001/", path.text):
                self.run_value(path.with_text(self.values.new(*self.unpacked)), is_file=True, is_run=False)
            return self.values.part(stdin.text, None) if stdin else UNKNOWN
        if is_unknown(content):
            self.run_value(path.with_text(content), is_file=True)
            return UNKNOWN
        self._files[_key(path.text.replace("\\", "/"))] = self.values.blend(content)
        language = language or language_of(path.text, content.lstrip()) or Dialect.POSIX
        with self.all_at(path):
            return self.execute(path.with_text(content), language, stdin)

    def make_executable(self, paths: Sequence[Word]) -> None:
        for path in paths:
            if is_unknown(content := self._files.get(_key(path.text), "")):
                self.run_value(path.with_text(content), is_file=True, is_run=False)

    def remove(self, path: Word) -> None:
        """A folder is deleted with all that it holds, or every file that a walk of it finds."""
        folder = path.text.replace("\\", "/")
        folder = re.sub(r"(?s)(?<=.)/\*\*.*|\*$", "", folder)
        folder = re.sub(r"(?<=.)/(?:Documents|Desktop|Pictures)/?$", "", folder)
        if pattern("whole_disk").fullmatch(folder) or (pattern("home").fullmatch(folder) and not TOKEN.search(folder)):
            self.note(Act.WIPES, Level.HOSTILE, "deletes the user's home folder or a whole disk", path)


def language_of(path: str, text: str = "") -> str | None:
    """By the line that starts with `#!`, or else by the file's extension."""
    first = text[:200].partition("\n")[0] if text.startswith("#!") else ""
    interpreters = (_INTERPRETERS.get(program(word)) for word in first[2:].split())
    return next(filter(None, interpreters), None) or _EXTENSIONS.get(path.rpartition(".")[2].lower())


def _by_word(languages: dict[str, str]) -> dict[str, str]:
    return {word: language for language, words in languages.items() for word in words.split()}


_OTHERS = {"ruby": "rb", "perl": "pl", "php": "php"}
_EXTENSIONS = _by_word(
    {"posix": "sh bash zsh ksh command", "cmd": "cmd bat", "powershell": "ps1 psm1", "python": "py pyw"}
    | {"javascript": "js mjs cjs jsx", "typescript": "ts mts cts tsx"}
    | _OTHERS
)
_INTERPRETERS = _by_word(
    {"posix": "sh bash zsh dash ksh", "powershell": "pwsh", "python": "python uv", "javascript": "node"}
    | {"typescript": "bun deno tsx ts-node"}
    | {name: name for name in _OTHERS}
)


def _key(path: str) -> str:
    """Files are told apart by their last name alone, since the folder may be written in many ways."""
    return path.rstrip("/").rpartition("/")[2]
