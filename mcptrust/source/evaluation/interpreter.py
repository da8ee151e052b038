"""Follows lowered code. Constants decide the branches that they can, and every other branch is taken both ways.

Nothing is executed: a call that leaves the project gives a placeholder. Work is bounded by steps and depth.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mcptrust.source.evaluation import calls, members, operators
from mcptrust.source.evaluation.libraries import Libraries
from mcptrust.source.evaluation.machine import Alternative, Machine
from mcptrust.source.evaluation.taint import Doubt
from mcptrust.source.evaluation.values import (
    ABSENT,
    UNKNOWN,
    Class,
    Closure,
    Either,
    Invocation,
    Items,
    Known,
    Lazy,
    Record,
    Results,
    Scope,
    Symbol,
    Value,
    join,
    options,
    resolved,
    truth,
    walk,
)
from mcptrust.source.syntax import nodes as n

_MAX_NESTING = 900
_IDLE_STEPS = {False: 3000, True: 300}
"""After this many steps without an event, a loop takes its remaining elements as one. Sooner in a handler."""


class Interpreter(Machine):
    def __init__(self, libraries: Libraries) -> None:
        super().__init__(libraries)
        self._nesting = 0

    def evaluate(self, node: n.Node, scope: Scope) -> Value:
        if self._nesting > _MAX_NESTING:
            self.was_cut = True
            self.postponed[n.Block([node])] = scope
            return UNKNOWN
        self.steps += 1
        self._nesting += 1
        value = _HANDLERS[type(node)](self, node, scope)
        self._nesting -= 1
        if type(value) is Either:
            self.steps += len(value.options)
        return value

    def apply(self, callee: Value, call: Invocation) -> Value:
        return calls.apply(self, callee, call)

    def spread(self, nodes: Sequence[n.Node], scope: Scope) -> list[Value]:
        values: list[Value] = []
        for node in nodes:
            value = self.evaluate(node, scope)
            values += members.elements_of(self.created(value)) if isinstance(node, n.Spread) else [value]
        return values

    def bind(self, target: n.Node | None, value: Value, scope: Scope, declares: bool = True) -> None:
        if type(target) is n.Name:
            home = scope if declares else _home(scope, target.id) or scope
            self.write(home.variables, target.id, value)
            return
        match target:
            case n.Member():
                members.write(self, self.evaluate(target.owner, scope), self.evaluate(target.key, scope), value)
            case n.Assign():
                self.bind(target.target, self.or_default(value, target.value, scope), scope, declares)
            case n.ListOf(items=items):
                for index, item in enumerate(items):
                    rest = isinstance(item, n.Spread)
                    part = operators.sliced(value, Known(index)) if rest else members.read(self, value, Known(index))
                    self.bind(item.value if isinstance(item, n.Spread) else item, part, scope, declares)
            case n.RecordOf(entries=entries):
                for key, item in entries:
                    part = members.read(self, value, self.evaluate(key, scope), target.at) if key else value
                    self.bind(item, part, scope, declares)
            case n.ResultsOf(items=items):
                for index, item in enumerate(items):
                    self.bind(item, join([_result(one, index) for one in options(value)]), scope, declares)

    def or_default(self, value: Value, default: n.Node | None, scope: Scope) -> Value:
        if default is None or ABSENT not in options(value):
            return value
        return join([self.evaluate(default, scope) if one is ABSENT else one for one in options(value)])

    def _const(self, node: n.Const, scope: Scope) -> Value:
        return Known(node.value, node.at, self.checks)

    def _name(self, node: n.Name, scope: Scope) -> Value:
        home = scope if node.id in scope.variables else _home(scope, node.id)
        if home is None:
            return Symbol(library=node.id, is_global=True)
        value = home.variables[node.id]
        if type(value) is Lazy:
            value = resolved(value)
        return value if home.function is scope.function else self.changeable(node.id, value)

    def _member(self, node: n.Member, scope: Scope) -> Value:
        owner = self.evaluate(node.owner, scope)
        if not node.indexed and type(node.key) is n.Const and type(owner) is not Either:
            return members.named(self, owner, str(node.key.value), node.at)
        key = self.evaluate(node.key, scope)
        if node.indexed and isinstance(owner, Symbol) and owner.library in self.libraries.generic_types:
            given = key.values if isinstance(key, Items) else [key]
            call = Invocation(given, node.at or calls.nowhere(scope), name=owner.name or owner.library)
            return Symbol((), owner.library, owner.name, owner, call)
        if node.indexed and (isinstance(owner, Class | Closure) or self._is_sdk_class(owner)):
            return owner  # With type arguments.
        if node.indexed:
            self.note_constants(key)
        return members.read(self, owner if isinstance(key, Known) else self.scanned(owner), key, node.at)

    def _is_sdk_class(self, value: Value) -> bool:
        return isinstance(value, Symbol) and not value.call and value.name in self.libraries.sdk["servers"]

    def _inner(self, node: n.Spread, scope: Scope) -> Value:
        return self.evaluate(node.value, scope)

    def _list(self, node: n.ListOf, scope: Scope) -> Value:
        return Items(self.spread(node.items, scope))

    def _results(self, node: n.ResultsOf, scope: Scope) -> Value:
        return Results(self.spread(node.items, scope))

    def _record(self, node: n.RecordOf, scope: Scope) -> Value:
        record = Record(type=self.evaluate(node.type, scope) if node.type else None, at=node.at)
        for key, item in node.entries:
            value = self.evaluate(item, scope)
            if key is None:
                members.merge(record, self.created(value))
            else:
                members.write(self, record, self.evaluate(key, scope), value)
        if isinstance(record.type, Class):
            record.type.sample = record
        self.observer.literal(record)
        return record

    def _function(self, node: n.Function, scope: Scope) -> Value:
        closure = Closure(node, scope)
        self.postpone(node, closure)
        return closure

    def _class(self, node: n.Class, scope: Scope) -> Value:
        body = Scope({}, scope, scope.module, scope.function)
        defined = Class(node, scope, self.spread(node.bases, scope), body.variables)
        if copied := self.observer.vendored(defined):
            return copied
        for statement in node.body:
            self.evaluate(statement, body)
        for name, member in body.variables.items():
            if isinstance(member, Closure) and member.scope is body:
                # Methods do not see their class's names.
                member.scope = scope
                self.define_method(defined, name, member)
        return defined

    def _assign(self, node: n.Assign, scope: Scope) -> Value:
        source, target = node.value, node.target
        if type(source) is n.Import and type(target) is n.Name and self.modules.can_wait(source, scope):
            self.bind(target, Lazy(partial(self.modules.imported, source, scope)), scope, node.declares)
            return UNKNOWN
        value = self.evaluate(source, scope)
        self.bind(target, value, scope, node.declares)
        return value

    def _import(self, node: n.Import, scope: Scope) -> Value:
        return self.modules.imported(node, scope)

    def _deferred(self, node: n.Deferred, scope: Scope) -> Value:
        def compute() -> Value:
            with self.isolated():
                return self.follow(node.value, scope)

        self.postpone(node.value, scope)
        return Lazy(compute)

    def _block(self, node: n.Block, scope: Scope) -> Value:
        inner = Scope({}, scope, scope.module, scope.function) if node.scoped else scope
        value: Value = UNKNOWN
        for statement in node.body:
            if self.leaving:
                self.postpone(statement, inner)
            else:
                self.followed.add(statement)
                value = self.evaluate(statement, inner)
        return value

    def _branch(self, node: n.Branch, scope: Scope) -> Value:
        alternatives: list[Alternative] = []
        is_decided = False
        for test, body in node.arms:
            if_true, if_false = (None, None) if is_decided else truth(self.follow(test, scope))
            if if_true is None:
                self.postpone(body, scope)
            else:
                alternatives.append((self.checks | if_true, partial(self.follow, body, scope)))
            if is_decided:
                self.postpone(test, scope)
            is_decided = if_false is None
            if if_false:
                self.checks |= if_false
        if is_decided:
            self.postpone(node.otherwise, scope)
        else:
            alternatives.append((self.checks, partial(self.follow, node.otherwise, scope)))
        return self.fork(alternatives)

    def _attempt(self, node: n.Attempt, scope: Scope) -> Value:
        before = self.attempts

        def recover(handler: n.Node) -> Value:
            """What the body sent to a service may be just what that refused."""
            later = self.attempts
            self.attempts = before | {one for one in later if one[1] is not Doubt.ACCEPTED}
            value = self.follow(handler, scope)
            self.attempts |= later
            return value

        handlers = [(self.checks, partial(recover, one)) for one in node.handlers]
        return self.fork([(self.checks, partial(self.follow, node.body, scope)), *handlers])

    def _loop(self, node: n.Loop, scope: Scope) -> Value:
        source = self.scanned(self.evaluate(node.source, scope))
        if node.target is None:
            elements: list[Value] = []
        elif node.over == "values":
            elements = members.elements_of(source)
        else:
            elements = [key if node.over == "keys" else Items([key, held]) for key, held in members.entries_of(source)]
        outer, self.breaks, results = self.breaks, [], []
        pending = list(reversed(elements)) or [UNKNOWN]
        start, events = self.steps, self.events
        while pending and not self.leaving:
            is_idle = self.steps > start + _IDLE_STEPS[self.summarises] and self.events == events
            if len(pending) > 1 and ((is_idle and self._can_merge(pending)) or not self.has_budget()):
                pending = [join(pending)]
            element = pending.pop()
            inner = Scope({}, scope, scope.module, scope.function) if node.scoped else scope
            self.bind(node.target, element, inner)
            value = self.follow(node.body, inner)
            if self.leaving is None:
                results += members.elements_of(value) if isinstance(node.body, n.Spread) else [value]
            elif self.leaving in (n.Leave.BREAK, n.Leave.CONTINUE) or not elements:
                self.leaving = None
        self.checks, self.breaks = self.checks.union(*self.breaks), outer
        return Items(results if elements else [])

    def _can_merge(self, elements: Sequence[Value]) -> bool:
        """While the server is being set up, each object may be a tool."""
        return self.summarises or not any(
            isinstance(one, Record | Closure | Class | Symbol) for one in walk(*elements[:20])
        )

    def _switch(self, node: n.Switch, scope: Scope) -> Value:
        outer, self.breaks = self.breaks, []
        self.evaluate(node.body, scope)
        if ends := self.breaks + ([] if self.leaving else [self.checks]):
            self.checks, self.leaving = frozenset.intersection(*ends), None
        self.breaks = outer
        return UNKNOWN

    def _exit(self, node: n.Exit, scope: Scope) -> Value:
        value = self.evaluate(node.value, scope) if node.value else Known(None, None, self.checks)
        if node.how is n.Leave.RETURN:
            self.stack[-1].returns.append((value, self.checks))
        elif node.how is not n.Leave.RAISE:
            self.breaks.append(self.checks)
        self.leaving = node.how
        return UNKNOWN


def _home(scope: Scope, name: str) -> Scope | None:
    home: Scope | None = scope
    while home is not None and name not in home.variables:
        home = home.parent
    return home


def _result(value: Value, index: int) -> Value:
    if isinstance(value, Results):
        return value.values[index] if index < len(value.values) else UNKNOWN
    return UNKNOWN if index else value


_HANDLERS: dict[type[n.Node], Callable[[Interpreter, Any, Scope], Value]] = {
    n.Const: Interpreter._const,
    n.Name: Interpreter._name,
    n.Member: Interpreter._member,
    n.Spread: Interpreter._inner,
    n.Call: calls.evaluate_call,
    n.Operation: operators.operate,
    n.ListOf: Interpreter._list,
    n.ResultsOf: Interpreter._results,
    n.RecordOf: Interpreter._record,
    n.Function: Interpreter._function,
    n.Class: Interpreter._class,
    n.Assign: Interpreter._assign,
    n.Import: Interpreter._import,
    n.Deferred: Interpreter._deferred,
    n.Block: Interpreter._block,
    n.Branch: Interpreter._branch,
    n.Attempt: Interpreter._attempt,
    n.Loop: Interpreter._loop,
    n.Switch: Interpreter._switch,
    n.Exit: Interpreter._exit,
}
