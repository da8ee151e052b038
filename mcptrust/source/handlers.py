"""Finds the functions to start from, and gives a handler tainted arguments as its SDK would pass them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from mcptrust.model.target import Item, ItemKind
from mcptrust.source.arguments import schema_of
from mcptrust.source.definitions import signature_of
from mcptrust.source.evaluation.machine import Machine
from mcptrust.source.evaluation.taint import Origin, Taint
from mcptrust.source.evaluation.values import (
    UNKNOWN,
    Class,
    Closure,
    Invocation,
    Known,
    Record,
    Scope,
    Symbol,
    Unknown,
    Value,
    options,
)
from mcptrust.source.layout import shows
from mcptrust.source.patterns import matches
from mcptrust.source.sdk import HANDLER_FIELDS, RequestHandler
from mcptrust.source.syntax import nodes as n
from mcptrust.source.syntax.code import Place

_BUNDLE_BYTES = 300_000


@dataclass(frozen=True, slots=True)
class Run:
    """One handler, followed with tainted arguments."""

    number: int
    item: Item | None
    """None for a handler with no registration, and for a dispatcher that is given no listed tool's name."""
    dispatcher: RequestHandler | None = None

    def argument(self, at: Place, *path: str) -> Unknown:
        # Without a registration, neither the schema nor the tool's purpose is known.
        taint = Taint(Origin.ARGUMENT, at, path, self.number, is_guessed=not (self.item or self.dispatcher))
        schema = schema_of(self.item, path) if path else None
        return Unknown((taint,), is_argument=True, is_text=isinstance(schema, dict) and schema.get("type") == "string")


def handler_call(machine: Machine, run: Run, function: Value, at: Place) -> Invocation:
    declared, language = signature_of(function), machine.libraries.language
    parameters = declared.function.parameters if declared else ()
    if declared and language == "python":
        return Invocation((), at, {one.name: run.argument(one.at, one.name) for one in parameters if not one.gathers})
    args: list[Value] = [UNKNOWN] * max(len(parameters), 1)
    if declared and language == "go":
        args = [_go_argument(machine, run, one, declared.scope) for one in parameters]
    else:
        # A resource's handler takes the URI first, and then the variables of its template.
        index = bool(run.item and run.item.kind in (ItemKind.RESOURCE, ItemKind.TEMPLATE) and len(args) > 1)
        args[index] = run.argument(parameters[index].at if parameters else at)
    return Invocation(args, at)


def _go_argument(machine: Machine, run: Run, parameter: n.Parameter, scope: Scope) -> Value:
    kind = machine.evaluate(parameter.annotation, scope) if parameter.annotation else UNKNOWN
    if isinstance(kind, Symbol) and kind.library in ("context", "io"):
        return UNKNOWN
    if not isinstance(kind, Class):
        return run.argument(parameter.at)
    return Record({one.name: run.argument(one.at, one.alias or one.name) for one, _ in kind.declared()}, kind)


def dispatcher_call(run: Run, dispatcher: RequestHandler, language: str) -> Invocation:
    at = dispatcher.at
    fields: dict[str, Value] = {"name": Known(run.item.name) if run.item else UNKNOWN, "arguments": run.argument(at)}
    if dispatcher.method == "resources/read":
        fields = {"uri": run.argument(at, "uri")}
    elif dispatcher.method == "prompts/get":
        fields["name"] = run.argument(at, "name")
    parameters = Record(fields, rest=UNKNOWN)
    if language == "python":
        return Invocation(list(fields.values()) if dispatcher.takes_name else [UNKNOWN, parameters], at)
    return Invocation([Record({"params": parameters}, rest=UNKNOWN), UNKNOWN], at)


def likely_handlers(machine: Machine, definitions: Sequence[Record]) -> list[Closure]:
    """Functions that have a handler's shape, whether or not they were seen to be registered."""
    held = (record.fields.get(key, UNKNOWN) for record in definitions for key in HANDLER_FIELDS)
    found = [one for value in held for one in options(value) if isinstance(one, Closure)]
    found += [one for one in machine.postponed.values() if isinstance(one, Closure) and _has_shape_of_handler(one)]
    return list({one.function: one for one in found if one.function.parameters}.values())


def _has_shape_of_handler(closure: Closure) -> bool:
    """A Go function that takes the SDK's request, or the main method of a class that seems to be a tool."""
    function, owner = closure.function, closure.owner
    types = (one.annotation.key for one in function.parameters[1:] if isinstance(one.annotation, n.Member))
    if any(isinstance(one, n.Const) and one.value == "CallToolRequest" for one in types):
        return True
    if owner is None or not matches("handler_method", function.name):
        return False
    classes = [one for one in owner.lineage if isinstance(one, Class)]
    return any(matches("tool_class", name) for one in classes for name in (one.node.name, *one.fields))


def set_up_code(machine: Machine, roots: Collection[str]) -> set[Closure]:
    """The functions that create a server or register with one, and those that name such a function."""
    closures = (one for one in machine.postponed.values() if isinstance(one, Closure))
    texts = {one: one.function.source for one in closures if one.function.at.code.path in roots}
    language = machine.libraries.language
    found: set[Closure] = set()
    fresh = {
        one
        for one, text in texts.items()
        if one.function.name == "main" or shows("registers", language, text) or shows("creates", language, text)
    }
    # A bundle is mostly libraries, whose short names recur by chance.
    texts = {one: text for one, text in texts.items() if len(one.function.at.code.data) < _BUNDLE_BYTES}
    while fresh:
        found |= fresh
        names = {name.encode() for one in fresh for name in _names_of(one) if name}
        fresh = {one for one in texts.keys() - found if any(name in texts[one] for name in names)}
    return found


def _names_of(closure: Closure) -> list[str]:
    held = [name for name, value in closure.scope.variables.items() if value is closure]
    return [closure.function.name, closure.owner.node.name if closure.owner else "", *held]
