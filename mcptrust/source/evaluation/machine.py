"""The state of an evaluation: its budget, the checks that have passed, and how branches are merged.

The modules that give meaning to calls, members and operators depend on this class. `Interpreter` completes it.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

from mcptrust.source.evaluation.effect import Callers, Effect
from mcptrust.source.evaluation.libraries import Libraries, Sink
from mcptrust.source.evaluation.summaries import Summary
from mcptrust.source.evaluation.taint import NO_CHECKS, Attempt, Attempts, Checks, Danger, Doubt
from mcptrust.source.evaluation.values import (
    UNKNOWN,
    Class,
    Closure,
    Either,
    Invocation,
    Items,
    Known,
    Record,
    Scope,
    Unknown,
    Value,
    checks_of,
    join,
    taints_of,
    under,
    walk,
)
from mcptrust.source.patterns import matches
from mcptrust.source.syntax import nodes as n
from mcptrust.source.syntax.code import Place

MAX_STEPS = 2_000_000
"""For one server. Past a budget, each function is still followed once, so that the work stays linear."""
_ELEMENT_SIZE = 32
"""Sizes are in characters, and an element of a collection counts as this many."""
_MADE_PER_STEP = 64
_READ_PER_STEP = 512
_LARGE = 16_000

Store: TypeAlias = dict[str, Value]
Alternative: TypeAlias = tuple[Checks, Callable[[], Value]]
_Journal: TypeAlias = dict[tuple[int, str], tuple[Store, Value]]


@dataclass(slots=True)
class Frame:
    closure: Closure | None = None
    called_at: Place | None = None
    validates: bool = False
    """It is, or is called by, a function that is named as a validator."""
    returns: list[tuple[Value, Checks]] = field(default_factory=list)


@dataclass(slots=True)
class _Outcome:
    value: Value
    checks: Checks
    leaving: n.Leave | None
    written: _Journal


class Modules(Protocol):
    def imported(self, node: n.Import, scope: Scope) -> Value: ...

    def can_wait(self, node: n.Import, scope: Scope) -> bool:
        """Whether the module need not be loaded until it is used."""

    def submodule(self, package: Record, name: str) -> Value: ...


class Observer(Protocol):
    def registration(self, call: Invocation) -> Value | None:
        """The result of a call to the SDK; None for any other call."""

    def effect(self, sink: Sink, call: Invocation) -> Value | None:
        """The result of a call that reaches outside the program; None if it turns out not to."""

    def handed_over(self, call: Invocation) -> None:
        """A handler gives something to a library that is no known sink."""

    def literal(self, record: Record) -> None: ...

    def vendored(self, defined: Class) -> Value | None:
        """The SDK's class of which this is a bundled copy, if it is one."""


class Machine(ABC):
    modules: Modules
    observer: Observer

    def __init__(self, libraries: Libraries) -> None:
        self.libraries = libraries
        self.own: set[str] = set()
        """The server's files, as opposed to the rest of a program that can start it."""
        self.reassigned: set[str] = set()
        self.summaries: dict[object, Summary] = {}
        self.summarises = False
        """Off while the server is being set up, where every constant counts."""
        self.costly: Counter[n.Function] = Counter()
        """How many summaries were made of each function."""
        self.set_up_calls: dict[tuple[n.Function, bool], dict[object, Summary]] = {}
        """The long calls that were made while the server was set up, by the outline of what they were given."""
        self.repeated: dict[object, tuple[Summary, int]] = {}
        """Calls of the current run with these very arguments, and how often each was followed."""
        self.deciding = {"POST", "PUT", "PATCH", "DELETE"}
        """The texts that were compared, looked up or given to a sink, and so may change what a call does."""
        self.methods: dict[str, list[Closure]] = {}
        """The methods of the project's classes, by name, for calls on an object whose class is not known."""
        self.effects: list[Effect] = []
        self.registrations = 0
        self.tests = 0
        self.run = 0
        """The number of the handler run; 0 outside any."""
        self.steps = 0
        self.limit = 0
        self.was_cut = False
        """Whether a bound has kept some call or iteration from being followed."""
        self.checks = NO_CHECKS
        self.attempts: Attempts = NO_CHECKS
        """What this run has tried on its arguments, on any branch and whatever the outcome."""
        self.schema_holds = True
        """Whether the SDK, or this run so far, has held the arguments to a schema."""
        self.leaving: n.Leave | None = None
        self.stack = [Frame()]
        self.breaks: list[Checks] = []
        self.followed: set[n.Node] = set()
        self.served: set[n.Function] = set()
        """The functions that a handler has reached."""
        self.postponed: dict[n.Node, Scope | Closure] = {}
        """Functions that nothing has called, and statements that constants have ruled out, so far."""
        self._journal: _Journal | None = None

    @abstractmethod
    def evaluate(self, node: n.Node, scope: Scope) -> Value: ...

    @abstractmethod
    def apply(self, callee: Value, call: Invocation) -> Value: ...

    @abstractmethod
    def bind(self, target: n.Node | None, value: Value, scope: Scope, declares: bool = True) -> None: ...

    @abstractmethod
    def spread(self, nodes: Sequence[n.Node], scope: Scope) -> list[Value]: ...

    @abstractmethod
    def or_default(self, value: Value, default: n.Node | None, scope: Scope) -> Value: ...

    def follow(self, node: n.Node | None, scope: Scope) -> Value:
        """Evaluate a statement, and remember that it was reached."""
        if node is None:
            return UNKNOWN
        self.followed.add(node)
        return self.evaluate(node, scope)

    @property
    def events(self) -> int:
        return self.registrations + self.tests + len(self.effects)

    def allow(self, steps: int) -> None:
        """Start on a module, a handler or an unreached function with a budget of its own."""
        self.limit = min(self.steps + steps, MAX_STEPS)

    def has_budget(self) -> bool:
        self.was_cut |= self.steps >= self.limit
        return self.steps < self.limit

    def created(self, value: Value, per_step: int = _MADE_PER_STEP) -> Value:
        """Count a new string or collection by its size, and drop a large one that there is no budget for."""
        if type(value) is Known:
            size = len(value.value) if isinstance(value.value, str) else 0
        elif type(value) is Items or type(value) is Record:
            size = _ELEMENT_SIZE * len(value.values if isinstance(value, Items) else value.fields)
        else:
            return value
        self.steps += size // per_step
        return value if size < _LARGE or self.has_budget() else UNKNOWN

    def scanned(self, value: Value) -> Value:
        """The same for one that is only gone through."""
        return self.created(value, _READ_PER_STEP)

    def attempt(self, value: Value, kind: Attempt) -> None:
        paths = [path for path, _ in checks_of(value, [Danger.PATH])]
        if kind is Danger.HOST:
            paths = [path for path in paths if not matches("url_part_beside_host", path[-1])]
        if found := {(path, kind) for path in paths} - self.attempts:
            self.attempts |= found

    def note_test(self, value: Value) -> None:
        self.tests += bool(checks_of(value))
        self.note_host(value)
        if self.stack[-1].validates:
            self.attempt(value, Doubt.TESTED)

    def note_host(self, value: Value) -> None:
        """Doing something with a URL's host counts as checking it. Asking whether it has one does not."""
        hosts = (taint for taint in taints_of(value) if taint.path[1:] and matches("host_member", taint.path[-1]))
        self.attempt(Unknown(tuple(hosts)), Danger.HOST)

    def define_method(self, owner: Class, name: str, method: Closure) -> None:
        method.owner = owner
        self.methods.setdefault(name, []).append(method)

    def note_constants(self, *values: Value) -> None:
        for one in values if len(values) == 1 and type(values[0]) is Known else walk(*values):
            if type(one) is Known and type(one.value) is str:
                self.deciding.add(one.value)

    def callers(self) -> Callers:
        return tuple(
            (one.closure.function.name, one.called_at) for one in self.stack[2:] if one.closure and one.called_at
        )

    def changeable(self, name: str, value: Value) -> Value:
        """A flag that other code assigns to may hold anything by the time that it is read."""
        if isinstance(value, Known) and not isinstance(value.value, str) and name in self.reassigned:
            return Either((value, UNKNOWN))
        return value

    def write(self, store: Store, key: str, value: Value) -> None:
        if self._journal is not None and key in store:
            self._journal.setdefault((id(store), key), (store, store[key]))
        store[key] = value

    def postpone(self, node: n.Node | None, context: Scope | Closure) -> None:
        if node is not None and node not in self.followed:
            self.postponed.setdefault(node, context)

    @contextmanager
    def isolated(self) -> Iterator[None]:
        """For what happens once, whichever branch gets there first: loading a module, settling a constant."""
        saved = self.checks, self.leaving, self.stack, self.breaks, self._journal
        self.checks, self.leaving, self.stack, self.breaks, self._journal = NO_CHECKS, None, [Frame()], [], None
        yield
        self.checks, self.leaving, self.stack, self.breaks, self._journal = saved

    def fork(self, alternatives: Sequence[Alternative]) -> Value:
        """Take every way from the same start. Afterwards each variable can be what any of them left in it."""
        if len(alternatives) == 1:
            self.checks = alternatives[0][0]
            return alternatives[0][1]()
        outer = self._journal
        outcomes = [self._trial(alternative) for alternative in alternatives]
        self._journal = outer
        going_on = [one for one in outcomes if one.leaving is None]
        if any(one.written for one in outcomes):
            self._merge([one for one in outcomes if one.leaving is not n.Leave.RAISE])
        if not going_on:
            self.leaving = next(how for how in reversed(n.Leave) if any(one.leaving is how for one in outcomes))
            return outcomes[0].value
        if len(going_on) == 1:
            self.checks = going_on[0].checks
            return going_on[0].value
        self.checks = frozenset.intersection(*[one.checks for one in going_on])
        return join([under(one.value, one.checks - self.checks) for one in going_on])

    def _trial(self, alternative: Alternative) -> _Outcome:
        journal: _Journal = {}
        self.checks, self._journal = alternative[0], journal
        outcome = _Outcome(alternative[1](), self.checks, self.leaving, {})
        for (identity, key), (store, before) in journal.items():
            outcome.written[identity, key] = store, store[key]
            store[key] = before
        self.leaving = None
        return outcome

    def _merge(self, outcomes: Sequence[_Outcome]) -> None:
        stores = {slot: store for one in outcomes for slot, (store, _) in one.written.items()}
        for slot, store in stores.items():
            before = store, store[slot[1]]
            reached = [one for one in outcomes if slot in one.written or one.leaving is not n.Leave.RETURN]
            self.write(store, slot[1], join([under(one.written.get(slot, before)[1], one.checks) for one in reached]))
