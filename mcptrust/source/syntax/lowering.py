"""What the three front ends share: the module under construction, and the bound on nesting."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from mcptrust.source.syntax.code import Code, Place
from mcptrust.source.syntax.nodes import NOTHING, Assign, Const, Import, Member, Module, Name, Node, Operation
from mcptrust.text.document import UnreadableError
from mcptrust.text.limits import MAX_DEPTH

Syntax = TypeVar("Syntax")

_OPERATORS = {"===": "==", "is": "==", "&&": "and", "||": "or", "??": "or", "<": "compare", ">": "compare"}
_OPERATORS |= {"<=": "compare", ">=": "compare", "instanceof": "compare"}
_OPERATORS |= {same: same for same in ("+", "%", "/", "|", "==", "in", "and", "or")}
_NEGATED = {"!=": "==", "!==": "==", "is not": "==", "not in": "in"}


class Lowering(ABC, Generic[Syntax]):
    """A subclass has a method `on_<kind>` for each kind of syntax node that means something to the analysis."""

    def __init__(self, code: Code) -> None:
        self.module = Module(code)
        self._depth = 0

    @abstractmethod
    def kind(self, node: Syntax) -> str: ...

    @abstractmethod
    def place(self, node: Syntax) -> Place: ...

    @abstractmethod
    def children(self, node: Syntax) -> Iterable[Syntax]: ...

    def lower(self, node: Syntax | None) -> Node:
        if node is None:
            return NOTHING
        return self.nested(node, getattr(self, f"on_{self.kind(node)}", self._other))

    def nested(self, node: Syntax, handler: Callable[[Syntax], Node]) -> Node:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            cause = f"the code is nested more than {MAX_DEPTH} levels deep"
            raise UnreadableError(cause, self.module.code.path, self.place(node).line)
        lowered = handler(node)
        self._depth -= 1
        return lowered

    def _other(self, node: Syntax) -> Node:
        return Operation("other", self.lower_all(self.children(node)))

    def lower_all(self, nodes: Iterable[Syntax]) -> list[Node]:
        return [self.lower(node) for node in nodes]

    def string(self, value: str, node: Syntax) -> Const:
        literal = Const(value, self.place(node))
        self.module.strings.append(("", literal))
        return literal

    def label(self, key: Node, value: Node) -> None:
        """Remember what the literal that was just lowered is called: a name can give a secret away."""
        key = key.key if isinstance(key, Member) else key
        strings = self.module.strings
        if strings and strings[-1][1] is value and isinstance(key, Name | Const):
            strings[-1] = (key.id if isinstance(key, Name) else str(key.value), strings[-1][1])

    def assign(self, target: Node, value: Node, declares: bool = True) -> Assign:
        self.label(target, value)
        if isinstance(target, Name) and not declares:
            self.module.reassigned.add(target.id)
        elif isinstance(target, Member) and isinstance(target.key, Const):
            self.module.reassigned.add(str(target.key.value))
        return Assign(target, value, declares)

    def imported(self, module: str, name: str | None = None) -> Import:
        self.module.imports.append(Import(module, name))
        return self.module.imports[-1]


def operation(operator: str, *operands: Node) -> Operation:
    """An operator as any of the languages spells it."""
    if operator in _NEGATED:
        return negation(Operation(_NEGATED[operator], operands))
    return Operation(_OPERATORS.get(operator, "other"), operands)


def negation(test: Node) -> Operation:
    return Operation("not", (test,))


def attribute(owner: Node, name: str, at: Place | None = None) -> Member:
    return Member(owner, Const(name), at=at)
