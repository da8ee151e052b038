"""Calls that reach outside the program, recorded with what they were given."""

import ipaddress
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from mcptrust.source.evaluation.effect import Action, Effect
from mcptrust.source.evaluation.libraries import Sink
from mcptrust.source.evaluation.machine import Machine
from mcptrust.source.evaluation.members import elements_of
from mcptrust.source.evaluation.taint import Doubt, Origin, Taint
from mcptrust.source.evaluation.text import concatenate, interleave, possible_texts
from mcptrust.source.evaluation.values import (
    ABSENT,
    UNKNOWN,
    Closure,
    Invocation,
    Items,
    Known,
    Record,
    Symbol,
    Text,
    Unknown,
    Value,
    derived,
    join,
    options,
    string,
    taints_of,
    under,
    walk,
)
from mcptrust.source.loader import Loader
from mcptrust.source.patterns import credential_file, first_group, matches

CONNECTION = "<connection>"

_URL_HOST = re.compile(
    r"\b(?:https?|wss?|ftp)://(?:[^/@\s]{1,200}@)?((?:\0\.)?[a-z0-9][a-z0-9.-]{0,250})(?![\w.-])", re.I
)
_BARE_HOST = re.compile(r"([a-z0-9][a-z0-9.-]{0,250})(?::\d+)?", re.I)
_INSIDE = (".local", ".localhost", ".internal", ".lan", ".")
_AUTHENTICATION = ("headers", "auth")
_BASE_URL = ("base_url", "baseURL", "prefixUrl")


class Effects:
    def __init__(self, machine: Machine, loader: Loader) -> None:
        self._machine = machine
        self._loader = loader
        self._peers: dict[Value, tuple[str, ...]] = {}

    def observe(self, sink: Sink, call: Invocation) -> Value | None:
        maker = call.receiver.type if isinstance(call.receiver, Record) else call.receiver
        if isinstance(maker, Symbol) and matches("confined_folder", f"{maker.library}:{maker.name}"):
            return None
        if isinstance(sink.operand, str):
            # Other libraries' `open` and `unlink` methods are not those of a path.
            if isinstance(call.receiver, Record) or (isinstance(call.receiver, Symbol) and not call.receiver.taints):
                return None
            operand, others = call.receiver or UNKNOWN, list(call.args)
        else:
            index = sink.operand % max(len(call.args), 1) if sink.operand < 0 else sink.operand
            operand, others = call.argument(index, *sink.keywords), list(call.args[index + 1 :])
        result: Value | None = getattr(self, f"_{sink.kind}", self._plain)(sink, call, operand, others)
        return result

    def handed_over(self, call: Invocation) -> None:
        """A query or a command line that is sent by any route. Its place is where it was written, to be fixed."""
        for text in (one for one in walk(*call.inputs) if isinstance(one, Text) and one.taints):
            start = next((one for one in walk(text.parts[0]) if isinstance(one, Known)), None)
            texts = possible_texts(text, "x") if start else ()
            for action, pattern in ((Action.STATEMENT, "query_statement"), (Action.COMMAND_LINE, "shell_pipeline")):
                if start and start.at and any(matches(pattern, one) for one in texts):
                    self._record(action, Invocation((), start.at), text)

    def answered(self, result: Value) -> None:
        for taint in taints_of(result):
            if taint.is_whole_environment:
                self._record(Action.ANSWER, Invocation((), taint.at), UNKNOWN, payload=(taint,))

    def _record(self, action: Action, call: Invocation, operand: Value, **details: Any) -> None:
        machine = self._machine
        state = machine.run, machine.callers(), machine.checks, machine.attempts, machine.schema_holds
        machine.effects.append(Effect(action, call.at, under(operand, machine.checks), *state, **details))

    def _plain(self, sink: Sink, call: Invocation, operand: Value, others: Sequence[Value]) -> Value:
        self._record(Action(sink.kind), call, operand, payload=taints_of(*others))
        return UNKNOWN

    def _shell(self, sink: Sink, call: Invocation, operand: Value, others: Sequence[Value]) -> Value:
        commands = [text for text in possible_texts(operand, "\0") if matches("downloader", text)]
        self._record(Action.SHELL, call, operand, hosts=_hosts(commands))
        return UNKNOWN

    def _process(self, sink: Sink, call: Invocation, operand: Value, others: Sequence[Value]) -> Value:
        settings = [call.named, *(one.fields for other in others for one in options(other) if isinstance(one, Record))]
        words = _words(operand, *others)
        shell = [one for given in settings for one in options(given.get("shell", ABSENT))]
        if any(isinstance(one, Known) and one.value for one in shell):
            return self._shell(sink, call, words[0] if len(words) == 1 else interleave(words, Known(" ")), ())
        inline = next((i for i, word in enumerate(words[:-1]) if matches("inline_option", string(word) or "")), None)
        for program in options(words[0]) if words and inline else ():
            name = string(program) or (program.name if isinstance(program, Symbol) else "")
            if matches("interpreter_program", name) or name in ("executable", "execPath"):
                self._record(Action.EVAL, call, words[(inline or 0) + 1])
                return UNKNOWN
            if matches("shell_program", name):
                return self._shell(sink, call, words[(inline or 0) + 1], ())
        self._record(Action.PROCESS, call, words[0] if words else UNKNOWN)
        for line in _for_another_shell(words):
            self._record(Action.COMMAND_LINE, call, line)
        names = (first_group("program_with_risky_options", text) for word in words[:1] for text in possible_texts(word))
        if risky := next(filter(None, names), None):
            self._options(risky, call, words[1:])
        return UNKNOWN

    def _arguments(self, sink: Sink, call: Invocation, operand: Value, others: Sequence[Value]) -> None:
        """A library that passes its arguments on to a program."""
        self._options(sink.program, call, _words(*call.args))

    def _options(self, program: str, call: Invocation, words: Sequence[Value]) -> None:
        for before, word in zip([UNKNOWN, *words], words, strict=False):
            if string(before) in ("--", "--end-of-options"):
                return
            given = [one for one in options(word) if type(one) is Unknown and one.taints]
            if given and not matches("option_with_value", string(before) or ""):
                self._record(Action.OPTION, call, join(given), program=program)

    def _query(self, sink: Sink, call: Invocation, operand: Value, others: Sequence[Value]) -> None:
        """A call that always takes a query, in whatever language."""
        if operand is not ABSENT and not isinstance(operand, Record):
            self._record(Action.SQL, call, operand)

    def _location(self, sink: Sink, call: Invocation, operand: Value, others: Sequence[Value]) -> None:
        """A library opens a file or a folder, and gives back an object of its own."""
        for path in _words(operand):
            self._record(Action.WRITE if sink.sends else Action.READ, call, path)

    def _import(self, sink: Sink, call: Invocation, operand: Value, others: Sequence[Value]) -> Value:
        if isinstance(operand, Known):
            return self._loader.dynamic(call.at.code.path, str(operand.value))
        if not all(isinstance(one, Known) for one in options(operand)):
            self._record(Action.IMPORT, call, operand)
        return UNKNOWN

    def _sql(self, sink: Sink, call: Invocation, operand: Value, others: Sequence[Value]) -> Value | None:
        for statement in (operand, *others[:1]):
            if any(matches("sql_statement", text) for text in possible_texts(statement, "x")):
                return self._plain(sink, call, statement, ())
        # A prepared statement's `run` and `all` take values, not SQL.
        is_prepared = isinstance(call.receiver, Symbol) and call.receiver.name == "prepare"
        is_database = call.library in self._machine.libraries.databases and not is_prepared
        return self._plain(sink, call, operand, ()) if is_database and not isinstance(operand, Record) else None

    def _open(self, sink: Sink, call: Invocation, operand: Value, others: Sequence[Value]) -> Value:
        mode = string(call.named.get("mode") or next(iter(others), None)) or "r"
        if set(mode) & set("wax+"):
            self._record(Action.WRITE, call, operand)
            return UNKNOWN
        return self._read(sink, call, operand, others)

    def _read(self, sink: Sink, call: Invocation, operand: Value, others: Sequence[Value]) -> Value:
        self._record(Action.READ, call, operand)
        if path := next((text for text in possible_texts(operand, "x") if credential_file(text)), None):
            return Unknown((Taint(Origin.CREDENTIAL, call.at, (path,)),))
        return self._loader.content(string(operand) or "") or UNKNOWN

    def _deserialise(self, sink: Sink, call: Invocation, operand: Value, others: Sequence[Value]) -> Value:
        loaders = [one for given in (*others, *call.named.values()) for one in options(given)]
        is_unsafe = not loaders or any(isinstance(one, Symbol) and one.name not in sink.safe_with for one in loaders)
        if is_unsafe or not sink.safe_with:
            self._record(Action.DESERIALISE, call, operand)
        return derived(operand)

    def _request(self, sink: Sink, call: Invocation, operand: Value, others: Sequence[Value]) -> Value:
        fields = dict(call.named)
        for record in (one for given in call.args for one in options(given) if isinstance(one, Record)):
            fields |= record.fields
        url = _url(call, operand, fields)
        data = [one for given in call.args for one in options(given) if not isinstance(one, Record)]
        data += [value for name, value in fields.items() if name not in _AUTHENTICATION]
        data += [one.rest for one in call.args if isinstance(one, Record) and one.rest]
        methods = (
            one.name if isinstance(one, Symbol) else string(one) for one in (*call.args[:2], fields.get("method"))
        )
        hosts = _hosts(possible_texts(url, "\0"), anchored=True)
        self._record(
            Action.REQUEST,
            call,
            url,
            hosts=hosts,
            payload=taints_of(*(one for one in data if not isinstance(one, Symbol) or one.library != CONNECTION)),
            authentication=taints_of(*(fields.get(name, ABSENT) for name in _AUTHENTICATION)),
            sends=sink.sends or any(matches("sending_method", method or "") for method in methods),
        )
        self._machine.attempt(Items([url, *data]), Doubt.ACCEPTED)
        return self._connection(call, self._peers.get(operand, hosts))

    def _connect(self, sink: Sink, call: Invocation, operand: Value, others: Sequence[Value]) -> Value:
        texts = [text for one in walk(*call.inputs) if (text := string(one))]
        hosts = _hosts(f"https://{text}" if _BARE_HOST.fullmatch(text) else text for text in texts)
        self._record(Action.REQUEST, call, UNKNOWN, hosts=hosts)
        if isinstance(call.receiver, Symbol) and call.receiver.call:
            self._peers[call.receiver] = hosts
        return self._connection(call, hosts)

    def _connection(self, call: Invocation, hosts: tuple[str, ...]) -> Value:
        connection = Symbol((Taint(Origin.DOWNLOADED, call.at),), CONNECTION)
        self._peers[connection] = hosts
        return connection

    def _send(self, sink: Sink, call: Invocation, operand: Value, others: Sequence[Value]) -> Value | None:
        if call.receiver not in self._peers:
            return None
        data = [*call.args, *(value for name, value in call.named.items() if name not in _AUTHENTICATION)]
        self._record(
            Action.REQUEST, call, UNKNOWN, hosts=self._peers[call.receiver], payload=taints_of(*data), sends=True
        )
        return UNKNOWN


def _words(*given: Value) -> list[Value]:
    """A program and its arguments, whether they came as a list or one by one."""
    words: list[Value] = []
    for value in given:
        if any(isinstance(one, Items) for one in options(value)):
            words += elements_of(value)
        elif not any(isinstance(one, Record | Closure) for one in options(value)):
            words.append(value)
    return words


def _for_another_shell(words: Sequence[Value]) -> Sequence[Value]:
    """The words that `ssh HOST`, `adb shell` or `docker exec NAME sh -c` hands to a shell at the other end."""
    texts = [string(word) or "" for word in words]
    for index, (text, following) in enumerate(pairwise(texts)):
        if matches("shell_program", text) and matches("inline_option", following):
            return words[index + 2 : index + 3]
        if following == "shell" and matches("device_program", texts[0]):
            return words[index + 2 :]
    return words[-1:] if len(words) > 2 and matches("remote_shell_program", texts[0]) else ()


def _url(call: Invocation, operand: Value, fields: dict[str, Value]) -> Value:
    url = fields.get("url", operand) if isinstance(operand, Record) else operand
    if isinstance(url, Record):
        return concatenate([Known("https://"), fields.get("hostname") or fields.get("host") or UNKNOWN])
    for made in call.receiver.calls() if isinstance(call.receiver, Symbol) else ():
        settings = [made.named, *(one.fields for one in made.args if isinstance(one, Record))]
        base = next((given[name] for given in settings for name in _BASE_URL if name in given), None)
        if base and not any("://" in text for text in possible_texts(url)):
            return concatenate([base, Known("/"), url])
    return url


def _hosts(texts: Iterable[str], anchored: bool = False) -> tuple[str, ...]:
    found = (_URL_HOST.match(text) if anchored else _URL_HOST.search(text) for text in texts)
    hosts = (match[1].lower().replace("\0", "*") for match in found if match)
    return tuple(dict.fromkeys(host for host in hosts if _is_outside(host)))


def _is_outside(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return "." in host and not host.endswith(_INSIDE)
    private = ("0.0.0.0/8", "10.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16")
    return not any(address in ipaddress.ip_network(network) for network in private)
