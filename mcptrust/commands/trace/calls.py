"""What each library call of Python and JavaScript does with the values that it is given."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from mcptrust.commands.shell import SPLIT
from mcptrust.commands.trace.machine import Machine
from mcptrust.commands.trace.tables import call_effect
from mcptrust.commands.trace.values import GIVEN, UNKNOWN, Origin, Taint, identity_named, is_unknown
from mcptrust.commands.words import Dialect, Word

FIELD = "\x1e"
"""Starts each `key=value` of an object. A list starts each item with `SPLIT`."""

_SENDS = re.compile(r"get|post|put|patch|request|stream|send\w*|write|end|open|stor\w+|recv\w*|getresponse|connect")


class Name(str):
    """A module or function that the script does not define, by its full name."""


@dataclass(frozen=True, slots=True)
class LibraryCall:
    name: str
    """A method's starts with a dot."""
    receiver: str
    arguments: Sequence[str]
    keywords: Mapping[str, str]
    at: Word
    language: str

    def argument(self, index: int, *names: str) -> str:
        given = next((self.keywords[name] for name in names if name in self.keywords), "")
        return self.arguments[index] if index < len(self.arguments) else given

    @property
    def everything(self) -> str:
        return " ".join([*self.arguments, *self.keywords.values()])


def field_of(value: str, key: str) -> str | None:
    start = value.rfind(f"{FIELD}{key}=")
    return value[start + len(key) + 2 :].partition(FIELD)[0] if start >= 0 else None


def module_named(text: str) -> Name:
    return Name(re.sub(r"^node:|/promises$", "", text[:200]))


class Library:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._values = machine.values

    def call(self, call: LibraryCall) -> str:
        """Returns the result. Of what an unknown call is given, only files of secrets are taken to be in it."""
        if call.name.startswith(".") and (result := self._on_handle(call)) is not None:
            return result
        is_request = call.name in (".post", ".put") and "://" in call.argument(0, "url")
        effect = "request" if is_request else call_effect(call.name[:100].replace(".promises.", "."))
        if identity := identity_named(call.name):
            return self._values.new(identity)
        if effect is None:
            return self._values.new(*self._values.stores(f"{call.receiver} {call.everything}"))
        meaning: Callable[[LibraryCall], str] = getattr(self, f"_{effect}")
        with self._machine.all_at(call.at):
            return meaning(call)

    def _on_handle(self, call: LibraryCall) -> str | None:
        """A method of a connection, of an open file, or of a stream that is piped into one."""
        method, machine = call.name[1:], self._machine
        if method == "pipe":
            ends = {taint.origin for taint in self._values.taints(f"{call.receiver} {call.everything}")}
            if {Origin.SHELL, Origin.CONNECTION} <= ends:
                machine.opens_shell(call.at)
            self._on_handle(LibraryCall(".write", call.argument(0), [call.receiver], {}, call.at, call.language))
            return call.argument(0)
        for handle in self._values.taints(call.receiver, Origin.CONNECTION, Origin.FILE, Origin.ARCHIVE)[-1:]:
            if handle.origin is not Origin.CONNECTION and method in ("write", "writelines", "add"):
                given = call.at.with_text(call.argument(0))
                content = machine.read_file(given) if handle.origin is Origin.ARCHIVE else given.text
                machine.write_file(call.at.with_text(handle.name), call.at.with_text(content))
            elif handle.origin is Origin.CONNECTION and method in ("connect", "open"):
                return self._connect(call)
            elif handle.origin is Origin.CONNECTION and method == "accept":
                return call.receiver
            elif handle.origin is Origin.CONNECTION and _SENDS.fullmatch(method):
                address = next((one for one in (*call.arguments[:2], handle.name) if "://" in one), handle.name)
                address = address or call.argument(0, "url")
                return machine.request(call.at.with_text(address), call.everything)
        return None

    def _run(self, call: LibraryCall) -> str:
        machine, command = self._machine, call.argument(0, "args", "cmd")
        if call.name.startswith(("os.exec", "asyncio.create_subprocess_exec")):
            command = SPLIT + SPLIT.join(call.arguments[call.name.startswith("os.") :])
        elif call.argument(1).startswith(SPLIT):
            command = SPLIT + command + call.argument(1)
        given = call.keywords.get("input") or field_of(call.everything, "input")
        stdin = call.at.with_text(given) if given else None
        if command.startswith(SPLIT):
            output = machine.run([call.at.with_text(text) for text in command.split(SPLIT) if text], stdin) or UNKNOWN
        else:
            output = machine.execute(call.at.with_text(command), Dialect.POSIX, stdin)
        if self._values.taints(output, Origin.SHELL) and self._values.taints(call.everything, Origin.CONNECTION):
            machine.opens_shell(call.at)
        return self._values.blend(output)

    def _evaluate(self, call: LibraryCall) -> str:
        code = call.arguments[-1] if call.name == "Function" and call.arguments else call.argument(0)
        return self._machine.execute(call.at.with_text(code), call.language)

    def _request(self, call: LibraryCall) -> str:
        address = call.argument(call.name.endswith((".request", ".stream")) and len(call.arguments) > 1, "url")
        # `urlopen` is given a `Request`, which has been judged.
        earlier = self._values.taints(address, Origin.DOWNLOAD) if call.name.endswith("urlopen") else []
        if earlier and is_unknown(address):
            return self._machine.request(call.at.with_text(earlier[0].name), call.everything)
        return self._machine.request(call.at.with_text(address), call.everything)

    def _save(self, call: LibraryCall) -> str:
        self._machine.write_file(
            call.at.with_text(call.argument(1, "filename")), call.at.with_text(self._request(call))
        )
        return UNKNOWN

    def _connect(self, call: LibraryCall) -> str:
        given = (one for one in (*call.arguments, *call.keywords.values()) if "." in one or "localhost" in one)
        address = next((one for one in given if not isinstance(one, Name)), "")[:500]
        answer = self._machine.request(call.at.with_text(address), call.everything) if address else ""
        answer = answer or self._values.new(Taint(Origin.DOWNLOAD, line=call.at.line))
        return answer + self._values.new(Taint(Origin.CONNECTION, address))

    def _decode(self, call: LibraryCall) -> str:
        given = self._values.taints(f"{call.receiver} {call.everything}")
        is_given = "${" in call.argument(0) or is_unknown(call.argument(0))
        return self._values.new(*given, Taint(Origin.DECODED, GIVEN if is_given else "", call.at.line))

    def _open(self, call: LibraryCall) -> str:
        is_method = call.name.startswith(".")
        path, mode = call.receiver if is_method else call.argument(0, "file"), call.argument(1 - is_method, "mode")
        if not (re.match("[wax]", mode) or call.name.endswith("WriteStream")):
            return self._machine.read_file(call.at.with_text(path))
        origin = Origin.ARCHIVE if call.name.startswith(("tarfile", "zipfile")) else Origin.FILE
        return self._values.new(Taint(origin, path[:500]))

    def _read(self, call: LibraryCall) -> str:
        default = ".env" if call.name.startswith("dotenv") else ""
        path = call.receiver if call.name.startswith(".") else call.argument(0) or default
        return self._machine.read_file(call.at.with_text("/dev/stdin" if path == "0" else path))

    def _write(self, call: LibraryCall) -> str:
        path, content = (call.receiver, call.argument(0)) if call.name[0] == "." else map(call.argument, (0, 1))
        self._machine.write_file(call.at.with_text(path), call.at.with_text(content))
        return UNKNOWN

    def _copy(self, call: LibraryCall) -> str:
        source, target = call.at.with_text(call.argument(0)), call.at.with_text(call.argument(1))
        if call.name.endswith("copyfileobj"):
            return self.call(LibraryCall(".write", target.text, [source.text], {}, call.at, call.language))
        self._machine.write_file(target, source.with_text(self._machine.read_file(source)))
        return UNKNOWN

    def _remove(self, call: LibraryCall) -> str:
        self._machine.remove(call.at.with_text(call.receiver or call.argument(0)))
        return UNKNOWN

    def _load(self, call: LibraryCall) -> str:
        name = call.argument(0)
        if re.match(r"https?://", name):
            self._machine.run_value(call.at.with_text(self._request(call)))
        elif not is_unknown(name):
            self._machine.run_file(call.at.with_text(name), call.language, None)
        return module_named(name)

    def _load_file(self, call: LibraryCall) -> str:
        return self._machine.run_file(call.at.with_text(call.argument(len(call.arguments) > 1)), call.language, None)

    def _dump(self, call: LibraryCall) -> str:
        file = call.keywords.get("file", "") if call.name == "print" else call.argument(1, "fp")
        return self._on_handle(LibraryCall(".write", file, call.arguments[:1], {}, call.at, call.language)) or UNKNOWN

    def _attribute(self, call: LibraryCall) -> str:
        return Name(f"{call.argument(0)}.{call.argument(1)}")

    def _variable(self, call: LibraryCall) -> str:
        return self.variable(call.argument(0), call.argument(1, "default"))

    def variable(self, name: str, default: str = "") -> str:
        """In a loop over a list, `name` has a line for each item. In one over the environment, it is that."""
        if self._values.taints(name, Origin.CREDENTIALS):
            return name
        if not name.isidentifier():
            return " ".join(f"${{{one}}}" for one in name.split("\n") if one.isidentifier()) or UNKNOWN
        return f"${{{name}:-{default}}}" if default and not is_unknown(default) else f"${{{name}}}"

    def _temporary(self, call: LibraryCall) -> str:
        path = self._machine.temporary_path()
        return self._values.new(Taint(Origin.FILE, path)) if call.name.endswith("File") else path

    def _walk(self, call: LibraryCall) -> str:
        return f"{call.argument(0, 'top')}/**"

    def _home(self, call: LibraryCall) -> str:
        return "~"

    def _duplicate(self, call: LibraryCall) -> str:
        if self._values.taints(call.argument(0), Origin.CONNECTION):
            self._machine.opens_shell(call.at)
        return UNKNOWN

    def _join(self, call: LibraryCall) -> str:
        steps = [call.receiver, "**" if call.name == ".rglob" else "", *call.arguments]
        return "/".join(filter(None, steps)) or UNKNOWN

    def _convert(self, call: LibraryCall) -> str:
        first, name = call.argument(0), call.name
        if name == "Buffer.from" and call.argument(1) in ("base64", "hex", "base64url"):
            return self._decode(call)
        if name == ".join":
            glue, items = (call.receiver, first) if call.language == "python" else (first, call.receiver)
            return items.removeprefix(SPLIT).replace(SPLIT, glue[:20])
        if name == ".format":
            values = iter([*call.arguments, *call.keywords.values()])
            return re.sub(r"\{\w*\}", lambda _: next(values, UNKNOWN), call.receiver)
        if name in (".split", "shlex.split") and "\ue000" not in (text := call.receiver or first) and " " in text:
            return SPLIT + SPLIT.join(text.split())
        if name in (".concat", ".update", "Object.assign", "zip", "map", "urllib.parse.urljoin"):
            return call.receiver + "".join(call.arguments)
        if name == ".replace" and "." in call.argument(1)[:40]:
            # Another extension makes it another file.
            return call.receiver + call.argument(1)
        # A settings file is parsed by cutting its lines at a place that is computed.
        if name in (".slice", ".substring") and not all(map(str.isdigit, call.arguments)):
            return self._values.part(call.receiver, None)
        if name.startswith("."):
            return call.receiver
        return first if call.arguments else "".join(f"{FIELD}{key}={value}" for key, value in call.keywords.items())
