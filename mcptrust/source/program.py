"""Follows one server's code from its modules to its handlers, and then through whatever those did not reach."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from mcptrust.model.target import Item, ItemKind
from mcptrust.source.definitions import fields_of
from mcptrust.source.effects import Effects
from mcptrust.source.evaluation import calls, members
from mcptrust.source.evaluation.effect import Effect
from mcptrust.source.evaluation.interpreter import Interpreter
from mcptrust.source.evaluation.libraries import libraries_of
from mcptrust.source.evaluation.taint import NO_CHECKS
from mcptrust.source.evaluation.values import (
    NOT_SEEN,
    UNKNOWN,
    Closure,
    Invocation,
    Items,
    Known,
    Record,
    Scope,
    Symbol,
    Value,
    options,
    signature,
    string,
)
from mcptrust.source.handlers import Run, dispatcher_call, handler_call, likely_handlers, set_up_code
from mcptrust.source.imports import Sources
from mcptrust.source.items import item_of, rendered
from mcptrust.source.loader import Loader
from mcptrust.source.sdk import HANDLER_FIELDS, Registration, RequestHandler, Sdk, functions_in
from mcptrust.source.syntax import nodes as n
from mcptrust.source.syntax.code import Place

_STEPS_FOR_SET_UP = 300_000
_STEPS_FOR_HANDLER = 40_000
_STEPS_FOR_UNREACHED = 3_000
_LISTS = {
    "tools/list": ItemKind.TOOL,
    "prompts/list": ItemKind.PROMPT,
    "resources/list": ItemKind.RESOURCE,
    "resources/templates/list": ItemKind.TEMPLATE,
}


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
        self._sources = sources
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
        self._seen: set[object] = set()
        self._cut_handlers: list[Item] = []
        self._cut_items: list[Item] = []

    def trace(self, roots: Sequence[str], files: Sequence[str], used: Collection[str]) -> Trace:
        """`roots` start the server or register with it. `files` are its code, and `used` adds that of its tools."""
        self._machine.own = {*roots, *files, *used}
        for path in (*roots, *(path for path in files if path not in self._sources.quiet)):
            self._loader.load(path)
        while self._sweep(set_up_code(self._machine, roots)):
            pass
        while self._serve() | self._sweep(None):
            pass
        for registration, handler, before in self._documented:
            # A server that rewrites a docstring as it runs means the new text to be listed.
            if (now := handler.fields.get("__doc__")) and now is not before:
                self._add(replace(registration, fields=registration.fields | {"description": now}))
        named = {at for item, at in self._items if item.name}
        unseen = [at for _, at in self._items if at not in named]
        is_partial = bool(unseen) or not any(item.kind is ItemKind.TOOL and item.name for item, _ in self._items)
        if is_partial:
            self._adopt_candidates()
        for dispatcher in self._dispatchers:
            for item in (*(self._listed if dispatcher.method == "tools/call" else ()), None):
                self._run(dispatcher.function, dispatcher.at, item, dispatcher)
        # Go's handlers have a type of their own, so there is no harm in always looking for more.
        if is_partial or self._machine.libraries.language == "go":
            for function in likely_handlers(self._machine, self._sdk.definitions):
                if function.function not in self._machine.served:
                    self._run(function, function.function.at)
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
            was_cut=self._machine.was_cut or bool(self._cut_handlers or self._cut_items),
            cut_handlers=self._cut_handlers,
            cut_items=self._cut_items,
        )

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

    def _sweep(self, wanted: Collection[Closure] | None) -> bool:
        """Follow the functions that are wanted, or else everything that has not been reached. Say if there was any."""
        machine = self._machine
        pending = [
            (node, context)
            for node, context in reversed(machine.postponed.items())
            if node not in machine.followed
            and (context in wanted if wanted is not None else self._needs_sweep(context))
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

    def _needs_sweep(self, context: Scope | Closure) -> bool:
        path = (context.scope if isinstance(context, Closure) else context).module.code.path
        return path in self._machine.own and path not in self._sources.quiet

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
                    if key not in self._seen:
                        self._seen.add(key)
                        self._run(function, registration.at, item)
        return bool(handlers or registrations)

    def _add(self, registration: Registration) -> Item | None:
        self._machine.allow(_STEPS_FOR_HANDLER)
        earlier, self._machine.was_cut = self._machine.was_cut, False
        item = item_of(self._machine, registration)
        was_cut, self._machine.was_cut = self._machine.was_cut, earlier
        key = registration.at, item.kind, repr(item.raw)
        if key in self._seen:
            return None
        self._cut_items += [item] if was_cut else []
        self._seen.add(key)
        self._items.append((item, registration.at))
        if registration.at.code.path not in self._machine.own:
            self._machine.own.update(self._sources.reachable([registration.at.code.path]))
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
        made = entry.call if isinstance(entry, Symbol) else entry
        at = made.at if isinstance(made, Record | Invocation) else None
        fields = fields_of(self._machine, entry)
        if (item := self._add(Registration(kind, at or listed_at, fields))) and kind is ItemKind.TOOL and item.name:
            self._listed.append(item)

    def _adopt_candidates(self) -> None:
        names = {item.name for item, _ in self._items}
        for registration in list(self._sdk.candidates):
            name = string(registration.fields.get("name"))
            if name and name not in names and (item := self._add(registration)):
                self._listed.append(item)
                handlers = (registration.fields.get(key, UNKNOWN) for key in HANDLER_FIELDS)
                for function in [one for handler in handlers for one in functions_in(handler)][:1]:
                    self._run(function, registration.at, item)

    def _run(
        self, function: Value, at: Place, item: Item | None = None, dispatcher: RequestHandler | None = None
    ) -> None:
        machine, run = self._machine, Run(len(self._runs) + 1, item, dispatcher)
        self._runs.append(run)
        repeated, was_cut = machine.repeated, machine.was_cut
        machine.run, machine.repeated, machine.summarises, machine.was_cut = run.number, {}, True, False
        machine.schema_holds = dispatcher is None or machine.libraries.sdk.get("validates_dispatch", True)
        language = machine.libraries.language
        call = dispatcher_call(run, dispatcher, language) if dispatcher else handler_call(machine, run, function, at)
        self._effects.answered(self._perhaps(_STEPS_FOR_HANDLER, partial(machine.apply, function, call)))
        self._cut_handlers += [item] if machine.was_cut and item else []
        # A run with no item only adds to the others, unless it is the only one of its dispatcher.
        is_only = bool(dispatcher) and not any(one.dispatcher is dispatcher for one in self._runs[:-1])
        machine.run, machine.repeated, machine.summarises = 0, repeated, False
        machine.was_cut = was_cut or (machine.was_cut and is_only)


def _distinct(effects: Sequence[Effect]) -> list[Effect]:
    found: dict[object, Effect] = {}
    for one in effects:
        found.setdefault((one.action, one.at, one.run, signature(one.operand), one.hosts, one.payload), one)
    return list(found.values())


def _sweep_order(context: Scope | Closure) -> int:
    """Callers before what they may call, so that it gets real arguments: `main`, other functions, methods, the rest."""
    if isinstance(context, Scope):
        return 4
    function = context.function
    if function.name == "main":
        return 0
    return 3 if context.owner else 1 + bool(function.parameters)
