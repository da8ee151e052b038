"""The language-neutral tree. Every node has a value, so one `Branch` serves `if`, `switch` and `a ? b : c`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from mcptrust.source.syntax.code import Code, Place

CONSTRUCTOR = "<constructor>"
FIELD_INITIALISER = "<fields>"


class Node:
    __slots__ = ()


@dataclass(slots=True, eq=False)
class Const(Node):
    value: str | int | float | bool | None
    at: Place | None = None


@dataclass(slots=True, eq=False)
class Name(Node):
    id: str


@dataclass(slots=True, eq=False)
class Member(Node):
    owner: Node
    key: Node
    indexed: bool = False
    """Written `a[b]` rather than `a.b`."""
    at: Place | None = None


@dataclass(slots=True, eq=False)
class Spread(Node):
    value: Node


@dataclass(slots=True, eq=False)
class Call(Node):
    callee: Node
    args: Sequence[Node]
    at: Place
    named: Sequence[tuple[str | None, Node]] = ()
    """Keyword arguments; one with no name is spread."""
    decorates: bool = False


@dataclass(slots=True, eq=False)
class Operation(Node):
    """One of `text` (interpolation), `+ % / | == in not and or`, `compare`, `is empty`, `slice` or `other`."""

    operator: str
    operands: Sequence[Node]


@dataclass(slots=True, eq=False)
class ListOf(Node):
    items: Sequence[Node]


@dataclass(slots=True, eq=False)
class ResultsOf(Node):
    """Go's several results, of which the first is the one that matters."""

    items: Sequence[Node]


@dataclass(slots=True, eq=False)
class RecordOf(Node):
    entries: Sequence[tuple[Node | None, Node]]
    """An entry with no key is spread."""
    at: Place
    type: Node | None = None


@dataclass(slots=True, eq=False)
class Parameter:
    """A function's parameter, or a class's declared field."""

    target: Node
    at: Place
    annotation: Node | None = None
    default: Node | None = None
    gathers: str = ""
    """`*` for the remaining positional arguments, `**` for the remaining named ones."""
    alias: str = ""
    """Its name in JSON, where that differs."""
    doc: Const | None = None

    @property
    def name(self) -> str:
        return self.target.id if isinstance(self.target, Name) else ""


@dataclass(slots=True, eq=False)
class Function(Node):
    name: str
    parameters: Sequence[Parameter]
    body: Node
    at: Place
    receiver: str = ""
    """What a method calls its object."""
    doc: Const | None = None
    is_getter: bool = False
    whole: Place | None = None
    """All of it, where `at` is only its name."""

    @property
    def source(self) -> bytes:
        at = self.whole or self.at
        return at.code.data[at.start : at.end]


@dataclass(slots=True, eq=False)
class Class(Node):
    name: str
    bases: Sequence[Node]
    body: Sequence[Node]
    """What this declares becomes the class's members."""
    fields: Sequence[Parameter] = ()
    doc: Const | None = None


@dataclass(slots=True, eq=False)
class Assign(Node):
    """The target may be a list or record of targets; nested in one, an `Assign` gives a default."""

    target: Node
    value: Node
    declares: bool = True


@dataclass(slots=True, eq=False)
class Import(Node):
    module: str
    name: str | None = None
    """None for the module itself; `*` declares all its names."""


@dataclass(slots=True, eq=False)
class Deferred(Node):
    """A value that is worked out when first used, since Go's declarations have no order."""

    value: Node


@dataclass(slots=True, eq=False)
class Block(Node):
    body: Sequence[Node]
    scoped: bool = False


@dataclass(slots=True, eq=False)
class Branch(Node):
    arms: Sequence[tuple[Node, Node]]
    """Each test with its body; the first that holds is taken."""
    otherwise: Node | None = None


@dataclass(slots=True, eq=False)
class Loop(Node):
    """Its value is the list of its body's values, which makes it a comprehension too."""

    target: Node | None
    source: Node
    body: Node
    over: str = "values"
    """Or `keys`, or `entries`."""
    scoped: bool = True


@dataclass(slots=True, eq=False)
class Attempt(Node):
    body: Node
    handlers: Sequence[Node]


class Leave(Enum):
    RETURN = auto()
    RAISE = auto()
    CONTINUE = auto()
    BREAK = auto()


@dataclass(slots=True, eq=False)
class Exit(Node):
    how: Leave
    value: Node | None = None


@dataclass(slots=True, eq=False)
class Switch(Node):
    """What a `break` inside the body leaves."""

    body: Node


@dataclass(eq=False)
class Module:
    code: Code
    body: list[Node] = field(default_factory=list)
    prelude: list[Node] = field(default_factory=list)
    """What only this file of a Go package sees: its imports."""
    imports: list[Import] = field(default_factory=list)
    strings: list[tuple[str, Const]] = field(default_factory=list)
    """Every string literal, with the name that it is assigned to, if any."""
    reassigned: set[str] = field(default_factory=set)
    """Variables and fields that change after they are declared."""
    skipped: list[Place] = field(default_factory=list)
    """What the grammar did not understand, or what is nested too deeply."""


SUBJECT = Name("<subject>")
"""Holds the value that a `switch` or `match` tests."""
NOTHING = Operation("other", ())


def only_defines(node: Node) -> bool:
    """Whether a module's statement leaves everything outside that module as it was."""
    match node:
        case Block():
            return all(map(only_defines, node.body))
        case Assign(target=Name() | Member(owner=Name(id="exports"))):
            return only_defines(node.value)
        case Call():
            return all(isinstance(one, Const) or getattr(one, "id", "") == "__name__" for one in node.args)
    return not isinstance(node, Assign | Branch | Attempt | Loop)
