"""What an expression can stand for."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from mcptrust.source.evaluation.marks import NO_PROOFS, Danger, Mark, Marks, Proofs
from mcptrust.source.syntax import nodes as n
from mcptrust.source.syntax.code import Place

NOT_SEEN = "[not seen]"
MAX_OPTIONS = 200
_MAX_VISITS = 150
_MAX_MARKS = 12


class Value:
    __slots__ = ()


@dataclass(slots=True, eq=False)
class Known(Value):
    value: str | int | float | bool | None
    at: Place | None = None
    proofs: Proofs = NO_PROOFS
    """What held where it was made. Testing a flag or an error thereby recalls the check that set it."""


@dataclass(slots=True, eq=False)
class Unknown(Value):
    marks: Marks = ()


@dataclass(slots=True, eq=False)
class Symbol(Unknown):
    """Something from outside the project, with the chain of members and calls that led to it."""

    library: str = ""
    """The imported package, or the global at the start of the chain."""
    name: str = ""
    """The last member named."""
    parent: Value | None = None
    call: "Invocation | None" = None
    is_global: bool = False

    def calls(self) -> "list[Invocation]":
        """The calls along the chain, the first one first."""
        found: list[Invocation] = []
        link: Value | None = self
        while isinstance(link, Symbol) and len(found) < _MAX_VISITS:
            found += [link.call] if link.call else []
            link = link.parent
        return found[::-1]


class Text(Value):
    """A string or path of which only parts are known. It holds constants, placeholders and choices of those."""

    __slots__ = ("key", "marks", "parts", "size")

    def __init__(self, parts: Sequence[Value]) -> None:
        self.parts = parts
        self.size: int = sum(map(size_of, parts))
        self.marks = marks_of(*parts)
        self.key: object = (Text, *map(signature, parts))


@dataclass(slots=True, eq=False)
class Either(Value):
    options: Sequence[Value]


@dataclass(slots=True, eq=False)
class Items(Value):
    values: list[Value]


@dataclass(slots=True, eq=False)
class Results(Value):
    values: Sequence[Value]


@dataclass(slots=True, eq=False)
class Record(Value):
    """A mapping, an object or a module."""

    fields: dict[str, Value] = field(default_factory=dict)
    type: Value | None = None
    rest: Value | None = None
    """Stands for the fields whose keys are not known."""
    at: Place | None = None


@dataclass(slots=True, eq=False)
class Scope:
    variables: dict[str, Value]
    parent: "Scope | None"
    module: n.Module
    function: n.Function | None = None


@dataclass(slots=True, eq=False)
class Closure(Value):
    function: n.Function
    scope: Scope
    fields: dict[str, Value] = field(default_factory=dict)
    receiver: Value | None = None
    owner: "Class | None" = None


@dataclass(slots=True, eq=False)
class Class(Value):
    node: n.Class
    scope: Scope
    bases: Sequence[Value]
    fields: dict[str, Value]
    sample: Record | None = None
    """The latest instance, for following methods that nothing was seen to call."""

    def lineage(self) -> list[Value]:
        """Itself and its ancestors, nearest first."""
        found: list[Value] = [self]
        for one in found:
            if isinstance(one, Class) and len(found) < _MAX_VISITS:
                found += [base for base in one.bases if base not in found]
        return found

    def declared(self) -> list[tuple[n.Parameter, Scope]]:
        classes = (one for one in reversed(self.lineage()) if isinstance(one, Class))
        return list({field.name: (field, one.scope) for one in classes for field in one.node.fields}.values())


@dataclass(slots=True, eq=False)
class Super(Value):
    instance: Value
    owner: Class


@dataclass(slots=True, eq=False)
class Native(Value):
    """A function that the analysis itself supplies."""

    run: "Callable[[Invocation], Value]"


@dataclass(slots=True, eq=False)
class Lazy(Value):
    """Only ever stored: reading a variable or a field settles it."""

    compute: Callable[[], Value] | None
    value: Value | None = None


@dataclass(slots=True, eq=False)
class Invocation:
    args: Sequence[Value]
    at: Place
    named: Mapping[str, Value] = field(default_factory=dict)
    decorates: bool = False
    receiver: Value | None = None
    library: str = ""
    name: str = ""

    @property
    def keys(self) -> tuple[str, ...]:
        """The spellings by which the data files can mean it, the most exact first."""
        if not self.name:
            return (self.library,)
        return f"{self.library}:{self.name}", f"{self.library}:*", f"*:{self.name}"

    @property
    def inputs(self) -> list[Value]:
        return [*self.args, *self.named.values()]

    def of(self, receiver: Value, library: str, name: str) -> "Invocation":
        return Invocation(self.args, self.at, self.named, self.decorates, receiver, library, name)

    def argument(self, index: int, *names: str) -> Value:
        if index < len(self.args):
            return self.args[index]
        return next((self.named[name] for name in names if name in self.named), ABSENT)


UNKNOWN = Unknown()
ABSENT = Unknown()
"""An argument or a field that was not given."""


def settled(value: Value) -> Value:
    if not isinstance(value, Lazy):
        return value
    compute, value.compute = value.compute, None
    if compute:
        value.value = compute()
    return value.value or UNKNOWN


def options(value: Value) -> Sequence[Value]:
    return value.options if isinstance(value, Either) else (value,)


def string(value: Value | None) -> str | None:
    """The first constant string that it can be."""
    known = (one.value for one in options(value or UNKNOWN) if isinstance(one, Known))
    return next((text for text in known if isinstance(text, str)), None)


def join(values: Iterable[Value]) -> Value:
    """A value that can be any of these."""
    given = list(values)
    if len(given) == 1:
        return settled(given[0])
    distinct: dict[object, Value] = {}
    for one in [option for value in given for option in options(settled(value))]:
        key = signature(one)
        earlier = distinct.setdefault(key, one)
        if isinstance(one, Known) and isinstance(earlier, Known) and one.proofs != earlier.proofs:
            distinct[key] = Known(one.value, earlier.at, one.proofs & earlier.proofs)
    found = list(distinct.values())
    if len(found) > 2:
        found = _narrowed(found)
    return Either(found) if len(found) > 1 else found[0] if found else UNKNOWN


def _narrowed(choices: list[Value]) -> list[Value]:
    """Fewer choices that hold the same constants and marks, so that loops and branches cannot multiply them."""
    for kind, limit in ((Unknown, 2), (Symbol, 6), (Text, 4), (Items, 4)):
        alike = [one for one in choices if type(one) is kind and one is not ABSENT]
        if len(alike) > limit:
            extra = alike[limit - 1 :]
            merged = blurred(extra) if kind is Text else derived(*extra) if kind is not Items else _pooled(extra)
            choices = [*(one for one in choices if one not in extra), merged]
    if len(choices) > MAX_OPTIONS:
        choices[MAX_OPTIONS - 1 :] = [blurred(choices[MAX_OPTIONS - 1 :])]
    return choices


def _pooled(lists: Sequence[Value]) -> Value:
    return Items(list({signature(one): one for held in lists for one in contents(held)}.values()))


def blurred(values: Sequence[Value]) -> Value:
    """One flat text with every constant that these hold, and all their marks. How they were arranged is lost."""
    pieces: dict[str, Known] = {}
    pending = list(reversed(values))
    while pending:
        one = pending.pop()
        if isinstance(one, Known) and isinstance(one.value, str):
            pieces.setdefault(one.value, one)
        elif isinstance(one, Text | Either):
            pending += reversed(contents(one))
    lines = dict.fromkeys(line for text in pieces for line in text.split(NOT_SEEN))
    first = next(iter(pieces.values()), None)
    return Text([Known(NOT_SEEN.join(lines), first.at), derived(*values)]) if first else derived(*values)


def size_of(value: Value) -> int:
    return (
        value.size if isinstance(value, Text) else sum(map(size_of, value.options)) if isinstance(value, Either) else 1
    )


def signature(value: Value) -> object:
    """Equal for values that the analysis cannot tell apart."""
    if type(value) is Known:
        return type(value.value), value.value
    if type(value) is Unknown and value is not ABSENT:
        return value.marks
    if type(value) is Either:
        return tuple(map(signature, value.options))
    return value.key if type(value) is Text else value


def contents(value: Value) -> Sequence[Value]:
    match value:
        case Text(parts=inner) | Either(options=inner) | Items(values=inner) | Results(values=inner):
            return inner
        case Record():
            return [*value.fields.values(), *filter(None, [value.rest])]
    return ()


def walk(*values: Value) -> Iterator[Value]:
    """The values and what they hold, shallowest first, up to a bound."""
    found = list(values)
    for value in found:
        yield value
        if len(found) < _MAX_VISITS:
            found += contents(value)[:_MAX_VISITS]


def marks_of(*values: Value) -> Marks:
    found: dict[object, Mark] = {}
    pending = list(values)
    for value in pending:
        if isinstance(value, Unknown | Text):
            if len(pending) == 1:
                return value.marks
            for mark in value.marks:
                found.setdefault(mark, mark)
        elif type(value) is not Known and len(pending) < _MAX_VISITS:
            pending += contents(value)[:_MAX_VISITS]
    if len(found) <= _MAX_MARKS:
        return tuple(found.values())
    # Too many: keep each argument once, without saying which part of it.
    coarse = (replace(mark, path=mark.path[:1]) for mark in found.values())
    return tuple(dict.fromkeys(coarse))[: 4 * _MAX_MARKS]


def derived(*values: Value) -> Unknown:
    """Something that is computed from these."""
    marks = marks_of(*values)
    return Unknown(marks) if marks else UNKNOWN


def remarked(value: Value, change: Callable[[Mark], Mark]) -> Value:
    """The same text or placeholder with each mark changed. Containers are shared, so they stay as they are."""
    if type(value) is Unknown and value.marks:
        return Unknown(tuple(map(change, value.marks)))
    if isinstance(value, Text | Either | Results) and marks_of(value):
        return type(value)([remarked(part, change) for part in contents(value)])
    return value


def made_safe(value: Value, dangers: Iterable[Danger]) -> Value:
    safe = frozenset(dangers)
    return remarked(value, lambda mark: mark.made_safe(safe)) if safe else value


def under(value: Value, proofs: Proofs) -> Value:
    """The value as it leaves a stretch of code in which these checks had passed."""
    if proofs and not isinstance(value, Record | Items) and any(m.proved(proofs) is not m for m in marks_of(value)):
        return remarked(value, lambda mark: mark.proved(proofs))
    return value


def verdict(if_true: Proofs, if_false: Proofs) -> Value:
    return Either((Known(True, None, if_true), Known(False, None, if_false)))


def truth(value: Value) -> tuple[Proofs | None, Proofs | None]:
    """What is proved if the value counts as true, and if it counts as false; None where it cannot."""
    sides: dict[bool, Proofs] = {}
    is_open = False
    for one in options(value):
        if isinstance(one, Known):
            side = bool(one.value)
            sides[side] = sides.get(side, one.proofs) & one.proofs
        elif isinstance(one, Closure | Class) or (isinstance(one, Record) and one.fields):
            sides[True] = NO_PROOFS
        else:
            is_open = True
    otherwise = NO_PROOFS if is_open else None
    return sides.get(True, otherwise), sides.get(False, otherwise)
