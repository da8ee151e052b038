"""Calls to an MCP SDK: creating a server, and registering what it offers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mcptrust.model.target import ItemKind
from mcptrust.source.definitions import fields_of, signature_of
from mcptrust.source.evaluation.machine import Machine
from mcptrust.source.evaluation.members import elements_of, named
from mcptrust.source.evaluation.text import possible_texts
from mcptrust.source.evaluation.values import (
    ABSENT,
    UNKNOWN,
    Class,
    Closure,
    Invocation,
    Items,
    Known,
    Native,
    Record,
    Symbol,
    Unknown,
    Value,
    options,
    string,
    walk,
)
from mcptrust.source.syntax.code import Place
from mcptrust.source.syntax.nodes import Node

HANDLER_FIELDS = ("handler", "execute", "load", "fn", "createTask")
_ANNOTATIONS = frozenset({"title", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"})


@dataclass(eq=False)
class Registration:
    kind: ItemKind
    at: Place
    fields: dict[str, Value]
    handler: Value | None = None


@dataclass(frozen=True, slots=True)
class RequestHandler:
    """A low-level server's answer to one of the protocol's requests."""

    method: str
    function: Value
    at: Place
    takes_name: bool = False
    """It is given the tool's name and arguments, rather than the request."""


@dataclass
class Sdk:
    machine: Machine
    servers: list[tuple[Place, dict[str, Value]]] = field(default_factory=list)
    registrations: list[Registration] = field(default_factory=list)
    handlers: list[RequestHandler] = field(default_factory=list)
    candidates: list[Registration] = field(default_factory=list)
    """Whatever has a tool's shape, for servers whose way of listing them could not be followed."""

    definitions: list[Record] = field(default_factory=list)
    """Objects with a description and a function that may be a handler."""
    functions: set[Node] = field(default_factory=set)
    """The code of every handler."""

    def __post_init__(self) -> None:
        self._shapes = self.machine.libraries.sdk
        self.is_ours = self.machine.libraries.is_sdk
        self._forms = {method: form for form in self._shapes["forms"] for method in form["methods"]}

    def observe(self, call: Invocation) -> Value | None:
        name, is_ours = call.name or call.library, self.is_ours(call.library)
        made = call.receiver.name if isinstance(call.receiver, Symbol) and name.startswith("from_") else name
        if made in self._shapes["servers"] and (is_ours or (call.library and "mcp" in made.lower())):
            return self._server(call)
        if is_ours and name in ("Tool", "NewTool"):
            self.candidates.append(Registration(ItemKind.TOOL, call.at, fields_of(self.machine, Symbol(call=call))))
        if is_ours and name == "createMcpHandler" and not call.library.startswith("@modelcontextprotocol"):
            return self.machine.apply(call.argument(0), Invocation([self._server(replace(call, args=()))], call.at))
        if not (is_ours or self._may_be_server(call)):
            return None
        if name in self._forms:
            return self._register(self._forms[name], call, is_certain=is_ours)
        if name in self._shapes["handlers"] and call.args:
            request = call.args[0]
            method = self._shapes["requests"].get(request.name) if isinstance(request, Symbol) else string(request)
            return self._handle(method or "", call.args[-1], call.at)
        if name in self._shapes["requests"] and not call.args:
            return Native(lambda use: self._handle(self._shapes["requests"][name], use.argument(0), call.at, True))
        return None

    def _may_be_server(self, call: Invocation) -> bool:
        """An object of unknown origin may be the server. Another library's is, if a name on the way says so."""
        if isinstance(call.receiver, Symbol):
            names = " ".join([call.library, *(one.name for one in call.receiver.calls())]).lower()
            return (
                call.receiver.is_global
                or "mcp" in names
                or call.library == "agents"
                or call.name in self._shapes["own_methods"]
            )
        return isinstance(call.receiver, Unknown)

    def literal(self, record: Record) -> None:
        if "description" in record.fields and not record.fields.keys().isdisjoint(HANDLER_FIELDS):
            self.definitions.append(record)
        if len(record.fields) > 1 and record.at and ("name" in record.fields or "Name" in record.fields):
            is_typed = (
                isinstance(record.type, Symbol) and record.type.name == "Tool" and self.is_ours(record.type.library)
            )
            if is_typed or "inputSchema" in record.fields:
                self.candidates.append(Registration(ItemKind.TOOL, record.at, fields_of(self.machine, record)))

    def vendored(self, defined: Class) -> Value | None:
        """A bundler copies the SDK's classes into the file, sometimes with a number after the name."""
        name = defined.node.name.strip("_0123456789")
        members = {getattr(getattr(node, "target", None), "id", "") for node in defined.node.body}
        if name in self._shapes["servers"] and members & {"_createRegisteredTool", "assertRequestHandlerCapability"}:
            return Symbol(library=f"{self._shapes['libraries'][0]}sdk", name=name)
        return None

    def _server(self, call: Invocation) -> Value:
        server = Symbol((), call.library, call.name, call.receiver, call)
        fields = fields_of(self.machine, server)
        if self.machine.libraries.language == "python":
            # The second positional argument was the instructions before it became the title.
            fields |= dict(zip(("name", "instructions"), call.args, strict=False))
        self.servers.append((call.at, fields))
        for name, function in call.named.items():
            if name.startswith("on_") and (method := self._shapes["requests"].get(name[3:])):
                self._handle(method, function, call.at)
        for tool in elements_of(call.named.get("tools", ABSENT)):
            self._register(self._forms["add_tool"], Invocation([tool], call.at), is_certain=True)
        return server

    def _add(self, registration: Registration) -> None:
        self.registrations.append(registration)
        self._note(registration.handler or UNKNOWN)

    def _note(self, handler: Value) -> None:
        closures = (closure for one in functions_in(handler) for closure in (one, signature_of(one)))
        self.functions.update(closure.function for closure in closures if isinstance(closure, Closure))

    def _handle(self, method: str, function: Value, at: Place, takes_name: bool = False) -> Value:
        if method in self._shapes["requests"].values():
            self.handlers.append(RequestHandler(method, function, at, takes_name))
            self._note(function)
        return function

    def _register(self, form: Mapping[str, Any], call: Invocation, is_certain: bool) -> Value | None:
        args = [one for one in call.args if not self._is_server(one)]
        if call.name.endswith("s"):
            for one in (element for arg in args for element in (arg.values if isinstance(arg, Items) else [arg])):
                self._register(form, replace(call, args=[one], name=""), is_certain)
            return UNKNOWN
        if self.machine.libraries.language == "python":
            return self._register_function(form, call)
        fields = self._positional(form, args)
        handler = next(
            (one for one in (*args[:0:-1], *map(fields.get, HANDLER_FIELDS)) if one and functions_in(one)), None
        )
        if not handler and args[1:] and isinstance(args[-1], Symbol) and args[-1].call:
            # A library has wrapped it, to add tracing or a check of the caller.
            handler = next((one for one in args[-1].call.args if isinstance(one, Closure)), None)
        if not (is_certain or handler or "description" in fields):
            return None
        self._add(Registration(ItemKind(form["kind"]), call.at, fields, handler))
        # The SDK gives back a handle whose `update` changes what is listed.
        return Record({"update": Native(lambda use: self._updated(form, fields, use))}, rest=UNKNOWN)

    def _updated(self, form: Mapping[str, Any], fields: dict[str, Value], call: Invocation) -> Value:
        changed = fields | fields_of(self.machine, call.argument(0))
        self._add(Registration(ItemKind(form["kind"]), call.at, changed))
        return UNKNOWN

    def _is_server(self, value: Value) -> bool:
        return (
            isinstance(value, Symbol)
            and self.is_ours(value.library)
            and "Server" in value.name
            and "Tool" not in value.name
        )

    def _positional(self, form: Mapping[str, Any], args: Sequence[Value]) -> dict[str, Value]:
        """The SDK tells its overloads apart by the sort of each argument, and so does this."""
        fields: dict[str, Value] = {}
        strings, records = list(form.get("strings", ())), list(form.get("records", ()))
        for index, value in enumerate(args):
            is_opaque = all(type(one) is Unknown for one in options(value))
            if isinstance(value, Symbol) and value.name == "ResourceTemplate" and value.call:
                value = value.call.argument(0)
            if strings and (possible_texts(value) or index == 0 or (is_opaque and index < len(args) - 2)):
                fields[strings.pop(0)] = value
            elif records and not is_opaque and not any(isinstance(one, Closure | Native) for one in options(value)):
                strings = []
                is_hints = isinstance(value, Record) and value.fields and value.fields.keys() <= _ANNOTATIONS
                key = records.pop(-1 if is_hints and not any(isinstance(v, Symbol) for v in walk(value)) else 0)
                fields = fields_of(self.machine, value) | fields if key == "*" else fields | {key: value}
        return fields

    def _register_function(self, form: Mapping[str, Any], call: Invocation) -> Value:
        """Python registers a function: at once, or through the decorator that the call returns."""
        first = call.argument(0, "fn", "name_or_fn")
        if isinstance(first, Symbol) and first.call and self.is_ours(first.library):
            self._register_function(form, replace(first.call, at=call.at, name="add_"))
            return first
        texts = [one for one in call.args if not functions_in(one)]
        fields = dict(zip(form["strings"], texts, strict=False)) | fields_of(self.machine, Record(dict(call.named)))

        def register(function: Value) -> Value:
            for one in functions_in(function) or [UNKNOWN]:
                own = {"name": named(self.machine, one, "__name__"), "description": named(self.machine, one, "__doc__")}
                given = {key: value for key, value in fields.items() if key not in own or not _is_empty(value)}
                self._add(Registration(ItemKind(form["kind"]), call.at, own | given, one))
            return function

        if functions_in(first) or call.decorates or call.name.startswith("add_"):
            return register(first)
        return Native(lambda use: register(use.argument(0)))


def _is_empty(value: Value) -> bool:
    return all(one is ABSENT or (isinstance(one, Known) and not one.value) for one in options(value))


def functions_in(value: Value) -> list[Value]:
    """The project's functions that the value can be, or that an SDK's adapter has wrapped."""
    found: list[Value] = []
    for one in options(value):
        if isinstance(one, Symbol) and one.call and one.name.endswith(("Handler", "HandlerFunc")):
            found += [arg for arg in one.call.args if isinstance(arg, Closure)]
        elif isinstance(one, Closure | Native):
            found += [one, *_reflected(one)]
    return found


def _reflected(wrapper: Value) -> list[Value]:
    """The functions that a Go wrapper calls by reflection, which is also how it derives their schemas."""
    found: list[Value] = []
    scope = wrapper.scope if isinstance(wrapper, Closure) else None
    while scope and scope.function:
        for held in scope.variables.values():
            if isinstance(held, Symbol) and held.call and (held.library, held.name) == ("reflect", "ValueOf"):
                found += [one for one in held.call.args if isinstance(one, Closure)]
        scope = scope.parent
    return found
