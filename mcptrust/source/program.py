"""Follows one server's code from its modules to its handlers, and then through whatever those did not reach."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from mcptrust.model.target import Item, ItemKind
from mcptrust.source.arguments import schema_of
from mcptrust.source.definitions import fields_of, signature_of
from mcptrust.source.effects import Effects
from mcptrust.source.evaluation import calls, members
from mcptrust.source.evaluation.effect import Effect
from mcptrust.source.evaluation.interpreter import Interpreter
from mcptrust.source.evaluation.libraries import libraries_of
from mcptrust.source.evaluation.taint import NO_CHECKS, Origin, Taint
from mcptrust.source.evaluation.values import (
    NOT_SEEN,
    UNKNOWN,
    Class,
    Closure,
    Invocation,
    Items,
    Known,
    Record,
    Scope,
    Symbol,
    Unknown,
    Value,
    options,
    signature,
    string,
)
from mcptrust.source.imports import Sources
from mcptrust.source.items import item_of, rendered
from mcptrust.source.layout import shows
from mcptrust.source.loader import Loader
from mcptrust.source.sdk import Registration, RequestHandler, Sdk, functions_in, likely_handlers
from mcptrust.source.syntax import nodes as n
from mcptrust.source.syntax.code import Place

_STEPS_FOR_SET_UP = 300_000
_STEPS_FOR_HANDLER = 40_000
_STEPS_FOR_UNREACHED = 3_000
_BUNDLE_BYTES = 300_000
_Result = TypeVar("_Result")
_LISTS = {
    "tools/list": ItemKind.TOOL,
    "prompts/list": ItemKind.PROMPT,
    "resources/list": ItemKind.RESOURCE,
    "resources/templates/list": ItemKind.TEMPLATE,
}


@dataclass(frozen=True, slots=True)
class Run:
    """One handler, followed with tainted arguments."""

    number: int
    item: Item | None
    """None for a handler with no registration, and for a dispatcher that is given no listed tool's name."""
    dispatcher: RequestHandler | None = None


@dataclass(frozen=True, slots=True)
class Trace:
    servers: Sequence[Item]
    """The fields given to each server's constructor."""
    items: Sequence[Item]
    runs: Sequence[Run]
    effects: Sequence[Effect]
    registered_in: frozenset[str]
    unseen: Sequence[Place]
    """Where items are registered or listed whose names only a run would show."""
    was_cut: bool
    cut_handlers: Sequence[Item]
    """The items whose handlers were not followed to their end."""
    cut_items: Sequence[Item]
    """Those whose definitions were not read whole."""


class Program:
    def __init__(self, sources: Sources, language: str) -> None:
        self._machine = machine = Interpreter(libraries_of(language))
        self._loader = Loader(machine, sources)
        self._quiet = sources.quiet
        self._is_go = language == "go"
        self._sdk = Sdk(machine)
        self._effects = Effects(machine, self._loader)
        machine.modules, machine.observer = self._loader, self
        self.registration, self.literal, self.vendored = self._sdk.observe, self._sdk.literal, self._sdk.vendored
        self.effect, self.handed_over = self._effects.observe, self._effects.handed_over
        self._items: list[tuple[Item, Place]] = []
        self._listed: list[Item] = []
        self._documented: list[tuple[Registration, Closure, Value | None]] = []
        self._runs: list[Run] = []
        self._dispatchers: list[RequestHandler] = []
        self._unseen: list[Place] = []
        self._seen: set[object] = set()
        self._cut_handlers: list[Item] = []
        self._cut_items: list[Item] = []

    def trace(self, roots: Sequence[str], files: Sequence[str]) -> Trace:
        """`roots` are the files that start the server or register with it; `files` are all of its code."""
        for path in (*roots, *(path for path in files if path not in self._quiet)):
            self._loader.load(path)
        while self._sweep(self._set_up_code(roots).__contains__):
            pass
        while self._serve() | self._sweep(None):
            pass
        for registration, handler, before in self._documented:
            # A server that rewrites a docstring as it runs means the new text to be listed.
            if (now := handler.fields.get("__doc__")) and now is not before:
                self._add(replace(registration, fields=registration.fields | {"description": now}))
        named = {at for item, at in self._items if item.name}
        unseen = [*self._unseen, *(at for item, at in self._items if at not in named)]
        is_partial = bool(unseen) or not any(item.kind is ItemKind.TOOL and item.name for item, _ in self._items)
        if is_partial:
            self._adopt_candidates()
        for dispatcher in self._dispatchers:
            for item in (*(self._listed if dispatcher.method == "tools/call" else ()), None):
                self._dispatch(dispatcher, item)
        for function in likely_handlers(self._machine, self._sdk.definitions) if is_partial or self._is_go else ():
            if function.function not in self._machine.served:
                registration = Registration(ItemKind.TOOL, function.function.at, {})
                self._run(Run(len(self._runs) + 1, None), partial(self._call_handler, function, registration))
        return Trace(
            servers=[self._about(fields, at) for at, fields in self._sdk.servers],
            items=[
                item
                for item, at in self._items
                if item.name or (at not in named and item.description not in ("", NOT_SEEN))
            ],
            runs=self._runs,
            effects=_distinct(self._machine.effects),
            registered_in=frozenset(at.code.path for at in named),
            unseen=list(dict.fromkeys(unseen)),
            was_cut=self._machine.was_cut,
            cut_handlers=self._cut_handlers,
            cut_items=self._cut_items,
        )

    def _set_up_code(self, roots: Sequence[str]) -> set[Closure]:
        """The functions that create a server or register with one, and those that name such a function."""
        closures = (one for one in self._machine.postponed.values() if isinstance(one, Closure))
        texts = {one: one.function.source for one in closures if one.function.at.code.path in roots}
        language = self._machine.libraries.language
        found: set[Closure] = set()
        fresh = {
            one
            for one, text in texts.items()
            if one.function.name == "main" or shows("registers", language, text) or shows("creates", language, text)
        }
        while fresh:
            found |= fresh
            names = {name.encode() for one in fresh for name in _names_of(one)}
            fresh = {one for one in texts.keys() - found if _mentions(one, texts[one], names)}
        return found

    def _about(self, fields: dict[str, Value], at: Place) -> Item:
        self._machine.allow(_STEPS_FOR_HANDLER)
        info = Record({key: fields[key] for key in ("name", "title", "description") if key in fields})
        given = {"instructions": fields["instructions"]} if "instructions" in fields else {}
        return rendered(self._machine, {"serverInfo": info, **given}, at)

    def _perhaps(self, steps: int, action: Callable[[], Value]) -> Value:
        """Do something that may or may not happen, so that it overwrites nothing for good."""
        results = []

        def attempt() -> Value:
            results.append(action())
            self._machine.leaving = None
            return UNKNOWN

        self._machine.allow(steps)
        self._machine.attempts = NO_CHECKS
        with self._machine.isolated():
            self._machine.fork([(NO_CHECKS, lambda: UNKNOWN), (NO_CHECKS, attempt)])
        return results[0]

    def _watched(self, action: Callable[[], _Result]) -> tuple[_Result, bool]:
        """The result, and whether a bound stopped some of this very work."""
        earlier, self._machine.was_cut = self._machine.was_cut, False
        result, was_cut = action(), self._machine.was_cut
        self._machine.was_cut |= earlier
        return result, was_cut

    def _sweep(self, wanted: Callable[[Closure], bool] | None) -> bool:
        """Follow the functions that are wanted, or else everything that has not been reached. Say if there was any."""
        machine = self._machine
        pending = [
            (node, context)
            for node, context in reversed(machine.postponed.items())
            if node not in machine.followed and (wanted is None or (isinstance(context, Closure) and wanted(context)))
        ]
        is_done = True
        for node, context in sorted(pending, key=lambda pair: _sweep_order(pair[1])):
            if node not in machine.followed and not (wanted and node in self._sdk.functions):
                is_done = False
                machine.summarises = wanted is None
                was_cut = machine.was_cut
                self._perhaps(
                    _STEPS_FOR_SET_UP if wanted else _STEPS_FOR_UNREACHED, partial(self._enter_unreached, node, context)
                )
                # What an unreached function's budget leaves out is swept in its turn.
                machine.was_cut = machine.was_cut if wanted else was_cut
        machine.summarises = False
        return not is_done

    def _enter_unreached(self, node: n.Node, context: Scope | Closure) -> Value:
        if isinstance(context, Scope):
            return self._machine.follow(node, context)
        args = [UNKNOWN for parameter in context.function.parameters if parameter.gathers != "**"]
        return calls.enter(self._machine, context, Invocation(args, context.function.at))

    def _serve(self) -> bool:
        """Deal with what has been registered since the last time. Say if there was any."""
        sdk = self._sdk
        handlers, registrations, sdk.handlers, sdk.registrations = sdk.handlers, sdk.registrations, [], []
        for handler in handlers:
            if handler.method in _LISTS:
                self._list(handler)
            elif not any(handler.at == earlier.at for earlier in self._dispatchers):
                self._dispatchers.append(handler)
        for registration in registrations:
            if (item := self._add(registration)) and registration.handler:
                if isinstance(registration.handler, Closure):
                    self._documented.append(
                        (registration, registration.handler, registration.handler.fields.get("__doc__"))
                    )
                for function in functions_in(registration.handler):
                    # A server that is built once for each transport registers every tool as many times.
                    key = registration.at, item.name or id(item), getattr(function, "function", function)
                    if key in self._seen:
                        continue
                    self._seen.add(key)
                    self._run(Run(len(self._runs) + 1, item), partial(self._call_handler, function, registration))
        return bool(handlers or registrations)

    def _add(self, registration: Registration) -> Item | None:
        self._machine.allow(_STEPS_FOR_HANDLER)
        item, was_cut = self._watched(partial(item_of, self._machine, registration))
        key = registration.at, item.kind, repr(item.raw)
        if key in self._seen:
            return None
        self._cut_items += [item] if was_cut else []
        self._seen.add(key)
        self._items.append((item, registration.at))
        return item

    def _list(self, handler: RequestHandler) -> None:
        kind = _LISTS[handler.method]
        call = Invocation([UNKNOWN, UNKNOWN], handler.at)
        result = self._perhaps(_STEPS_FOR_SET_UP, partial(self._machine.apply, handler.function, call))
        for one in options(result):
            fields = {key.replace("_t", "T"): value for key, value in fields_of(self._machine, one).items()}
            for entry in members.elements_of(fields.get(kind.value, one if isinstance(one, Items) else UNKNOWN)):
                for option in options(entry):
                    self._add_listed(kind, option, handler.at)

    def _add_listed(self, kind: ItemKind, entry: Value, listed_at: Place) -> None:
        if isinstance(entry, Known):
            return
        at = (
            entry.at
            if isinstance(entry, Record)
            else entry.call.at
            if isinstance(entry, Symbol) and entry.call
            else None
        )
        fields = fields_of(self._machine, entry)
        if (item := self._add(Registration(kind, at or listed_at, fields))) and kind is ItemKind.TOOL and item.name:
            self._listed.append(item)

    def _adopt_candidates(self) -> None:
        names = {item.name for item, _ in self._items}
        for registration in list(self._sdk.candidates):
            name = string(registration.fields.get("name"))
            if name and name not in names and (item := self._add(registration)):
                self._listed.append(item)
                handler = next(
                    (f for key in ("handler", "execute") for f in functions_in(registration.fields.get(key, UNKNOWN))),
                    None,
                )
                if handler:
                    self._run(Run(len(self._runs) + 1, item), partial(self._call_handler, handler, registration))

    def _run(self, run: Run, action: Callable[[int], Value]) -> None:
        self._runs.append(run)
        machine, repeated = self._machine, self._machine.repeated
        machine.run, machine.repeated, machine.summarises = run.number, {}, True
        machine.schema_holds = run.dispatcher is None or machine.libraries.sdk.get("validates_dispatch", True)
        result, was_cut = self._watched(partial(self._perhaps, _STEPS_FOR_HANDLER, partial(action, run.number)))
        self._effects.answered(result)
        self._cut_handlers += [run.item] if was_cut and run.item else []
        machine.run, machine.repeated, machine.summarises = 0, repeated, False

    def _call_handler(self, function: Value, registration: Registration, run: int) -> Value:
        declared = signature_of(function)
        parameters = declared.function.parameters if declared else ()
        language = self._machine.libraries.language
        # Without a registration, neither the schema nor the tool's purpose is known.
        argument = partial(_argument, is_guessed=self._runs[run - 1].item is None)
        if declared and language == "python":
            given = {one.name: argument(one.at, run, one.name) for one in parameters if not one.gathers}
            for name, value in given.items():
                schema = schema_of(self._runs[run - 1].item, [name])
                value.is_text = isinstance(schema, dict) and schema.get("type") == "string"
            return self._machine.apply(function, Invocation((), registration.at, given))
        args: list[Value] = [UNKNOWN] * max(len(parameters), 1)
        if declared and language == "go":
            args[1:] = [self._go_argument(one, declared.scope, run, argument) for one in parameters[1:]]
        else:
            index = registration.kind is ItemKind.RESOURCE and len(args) > 1
            args[index] = argument(parameters[index].at if parameters else registration.at, run)
        return self._machine.apply(function, Invocation(args, registration.at))

    def _go_argument(self, parameter: n.Parameter, scope: Scope, run: int, argument: Callable[..., Value]) -> Value:
        kind = self._machine.evaluate(parameter.annotation, scope) if parameter.annotation else UNKNOWN
        if not isinstance(kind, Class):
            return argument(parameter.at, run)
        return Record({one.name: argument(one.at, run, one.alias or one.name) for one, _ in kind.declared()}, kind)

    def _dispatch(self, dispatcher: RequestHandler, item: Item | None) -> None:
        def call(run: int) -> Value:
            name: Value = Known(item.name) if item else UNKNOWN
            fields = {"name": name, "arguments": _argument(dispatcher.at, run)}
            if dispatcher.method == "resources/read":
                fields = {"uri": _argument(dispatcher.at, run, "uri")}
            elif dispatcher.method == "prompts/get":
                fields["name"] = _argument(dispatcher.at, run, "name")
            parameters = Record(fields, rest=UNKNOWN)
            args: list[Value] = [Record({"params": parameters}, rest=UNKNOWN), UNKNOWN]
            if self._machine.libraries.language == "python":
                args = list(fields.values()) if dispatcher.takes_name else [UNKNOWN, parameters]
            return self._machine.apply(dispatcher.function, Invocation(args, dispatcher.at))

        self._run(Run(len(self._runs) + 1, item, dispatcher), call)


def _argument(at: Place, run: int, *path: str, is_guessed: bool = False) -> Unknown:
    return Unknown((Taint(Origin.ARGUMENT, at, path, run, is_guessed=is_guessed),), is_argument=True)


def _distinct(effects: Sequence[Effect]) -> list[Effect]:
    found: dict[object, Effect] = {}
    for one in effects:
        found.setdefault((one.action, one.at, one.run, signature(one.operand), one.hosts, one.payload), one)
    return list(found.values())


def _names_of(closure: Closure) -> list[str]:
    """What other code calls it by. A function with no name may be the value of any variable in its scope."""
    held = [name for name, value in closure.scope.variables.items() if value is closure]
    return list(filter(None, [closure.function.name, closure.owner.node.name if closure.owner else "", *held]))


def _mentions(closure: Closure, text: bytes, names: Collection[bytes]) -> bool:
    """A bundle is mostly libraries, whose short names recur by chance."""
    return len(closure.function.at.code.data) < _BUNDLE_BYTES and any(name in text for name in names)


def _sweep_order(context: Scope | Closure) -> int:
    """Callers before what they may call, so that it gets real arguments: `main`, other functions, methods, the rest."""
    if isinstance(context, Scope):
        return 4
    function = context.function
    if function.name == "main":
        return 0
    return 3 if context.owner else 1 + bool(function.parameters)
