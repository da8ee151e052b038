"""What changes as code is followed, and how the ways through a branch are brought together again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeAlias

from mcptrust.source.evaluation.marks import NO_PROOFS, Proofs
from mcptrust.source.evaluation.values import Closure, Scope, Value, join, under
from mcptrust.source.syntax import nodes as n
from mcptrust.source.syntax.code import Place

Store: TypeAlias = dict[str, Value]
Way: TypeAlias = tuple[Proofs, Callable[[], Value]]
_Journal: TypeAlias = dict[tuple[int, str], tuple[Store, Value]]


@dataclass(slots=True)
class Frame:
    closure: Closure | None = None
    called_at: Place | None = None
    returns: list[tuple[Value, Proofs]] = field(default_factory=list)


@dataclass(slots=True)
class _Outcome:
    value: Value
    proofs: Proofs
    leaving: n.Leave | None
    written: _Journal


class State:
    def __init__(self) -> None:
        self.proofs = NO_PROOFS
        self.fenced = NO_PROOFS
        """The paths that this run has tested against a folder, on any way: such a test is often optional."""
        self.schema_holds = True
        """Whether the SDK, or this run so far, has held the arguments to a schema."""
        self.leaving: n.Leave | None = None
        self.stack = [Frame()]
        self.breaks: list[Proofs] = []
        self.followed: set[n.Node] = set()
        self.postponed: dict[n.Node, Scope | Closure] = {}
        """Functions that nothing has called, and statements that constants have ruled out, so far."""
        self._journal: _Journal | None = None

    def write(self, store: Store, key: str, value: Value) -> None:
        if self._journal is not None and key in store:
            self._journal.setdefault((id(store), key), (store, store[key]))
        store[key] = value

    def postpone(self, node: n.Node | None, context: Scope | Closure) -> None:
        if node is not None and node not in self.followed:
            self.postponed.setdefault(node, context)

    @contextmanager
    def apart(self) -> Iterator[None]:
        """For what happens once, whichever branch gets there first: loading a module, settling a constant."""
        saved = self.proofs, self.leaving, self.stack, self.breaks, self._journal
        self.proofs, self.leaving, self.stack, self.breaks, self._journal = NO_PROOFS, None, [Frame()], [], None
        yield
        self.proofs, self.leaving, self.stack, self.breaks, self._journal = saved

    def fork(self, ways: Sequence[Way]) -> Value:
        """Take every way from the same start. Afterwards each variable can be what any of them left in it."""
        if len(ways) == 1:
            self.proofs = ways[0][0]
            return ways[0][1]()
        outer = self._journal
        outcomes = [self._trial(way) for way in ways]
        self._journal = outer
        going_on = [one for one in outcomes if one.leaving is None]
        self._merge([one for one in outcomes if one.leaving is not n.Leave.RAISE])
        if not going_on:
            self.leaving = next(how for how in reversed(n.Leave) if any(one.leaving is how for one in outcomes))
            return outcomes[0].value
        self.proofs = frozenset.intersection(*(one.proofs for one in going_on))
        return join([under(one.value, one.proofs - self.proofs) for one in going_on])

    def _trial(self, way: Way) -> _Outcome:
        journal: _Journal = {}
        self.proofs, self._journal = way[0], journal
        outcome = _Outcome(way[1](), self.proofs, self.leaving, {})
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
            self.write(store, slot[1], join([under(one.written.get(slot, before)[1], one.proofs) for one in reached]))
