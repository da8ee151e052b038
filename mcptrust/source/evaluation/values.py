"""What an expression can stand for."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

from mcptrust.source.evaluation.taint import ALL_DANGERS, NO_CHECKS, Checks, Danger, Origin, Taint, Taints
from mcptrust.source.syntax import nodes as n
from mcptrust.source.syntax.code import Place

NOT_SEEN = "[not seen]"
MAX_OPTIONS = 200
_MAX_VISITS = 150
_MAX_TAINTS = 24


class Value:
    __slots__ = ()


@dataclass(slots=True, eq=False)
class Known(Value):
    value: str | int | float | bool | None
    at: Place | None = None
    checks: Checks = NO_CHECKS
    """What held where it was made. Testing a flag or an error thereby recalls the check that set it."""


@dataclass(slots=True, eq=False)
class Match(Known):
    """A regular expression's match. It counts as true, and its members are the groups."""

    groups: "Value | None" = None


@dataclass(slots=True, eq=False)
class Unknown(Value):
    taints: Taints = ()
    is_argument: bool = field(default=False, kw_only=True)
    """It is the argument itself, not something computed from it."""
    is_text: bool = field(default=False, kw_only=True)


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

    __slots__ = ("_key", "parts", "size", "taints")

    def __init__(self, parts: Sequence[Value]) -> None:
        self.parts = parts
        self.size: int = sum(map(size_of, parts))
        self.taints = taints_of(*parts)
        self._key: object = None

    @property
    def key(self) -> object:
        self._key = self._key or (Text, *map(signature, self.parts))
        return self._key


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
    keys: Value | None = None
    """Stands for those keys, where they were computed."""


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
    lineage: list[Value] = field(init=False)
    """Itself and its ancestors, nearest first."""

    def __post_init__(self) -> None:
        self.lineage = [self]
        for one in self.lineage:
            if isinstance(one, Class) and len(self.lineage) < _MAX_VISITS:
                self.lineage += [base for base in one.bases if base not in self.lineage]

    def declared(self) -> list[tuple[n.Parameter, Scope]]:
        classes = (one for one in reversed(self.lineage) if isinstance(one, Class))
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
    def inputs(self) -> list[Value]:
        return [*self.args, *self.named.values()]

    def of(self, receiver: Value, library: str, name: str) -> "Invocation":
        return Invocation(self.args, self.at, self.named, self.decorates, receiver, library, name)

    def with_receiver_first(self) -> "Invocation":
        args = [self.receiver or UNKNOWN, *self.args]
        return Invocation(args, self.at, self.named, self.decorates, self.receiver, self.library, self.name)

    def argument(self, index: int, *names: str) -> Value:
        if index < len(self.args):
            return self.args[index]
        return next((self.named[name] for name in names if name in self.named), ABSENT)


_TAINTED = (Unknown, Text)
_COPIED = (Unknown, Text, Either, Results)
UNKNOWN = Unknown()
ABSENT = Unknown()
"""An argument or a field that was not given."""


def resolved(value: Value) -> Value:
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
    if len(given) < 2 or (len(given) == 2 and given[0] is given[1]):
        return resolved(given[0]) if given else UNKNOWN
    distinct: dict[object, Value] = {}
    for value in given:
        for one in value.options if type(value) is Either else options(resolved(value)):
            key = _sources(one) if type(one) is Unknown and one.taints else signature(one)
            earlier = distinct.setdefault(key, one)
            if earlier is not one:
                distinct[key] = _common(earlier, one)
    found = list(distinct.values())
    if len(found) > 2:
        found = _narrowed(found)
    return Either(found) if len(found) > 1 else found[0]


def _sources(value: Unknown) -> object:
    return value.is_argument, *[taint.source for taint in value.taints]


def _common(one: Value, other: Value) -> Value:
    """Of two values that differ at most in the checks that they have passed, what holds of both."""
    if type(one) is Known and type(other) is Known and one.checks != other.checks:
        return Known(one.value, one.at, one.checks & other.checks)
    if type(one) is Unknown and type(other) is Unknown and one.taints != other.taints:
        return Unknown(taints_of(one, other), is_argument=one.is_argument, is_text=one.is_text)
    return one


def _narrowed(choices: list[Value]) -> list[Value]:
    """Fewer choices that hold the same constants and taints, so that loops and branches cannot multiply them."""
    kinds = [type(one) for one in choices]
    for kind, limit in ((Unknown, 2), (Symbol, 6), (Text, 4), (Items, 4)):
        if kinds.count(kind) > limit:
            extra = [one for one in choices if type(one) is kind and one is not ABSENT][limit - 1 :]
            merged = flattened(extra) if kind is Text else derived(*extra) if kind is not Items else pooled(extra)
            dropped = set(extra)
            choices = [*(one for one in choices if one not in dropped), merged]
    if len(choices) > MAX_OPTIONS:
        choices[MAX_OPTIONS - 1 :] = [flattened(choices[MAX_OPTIONS - 1 :])]
    return choices


def pooled(lists: Sequence[Value]) -> Value:
    """One list with the distinct elements of all."""
    elements = dict.fromkeys(one for held in lists for one in contents(held))
    return Items(list({signature(one): one for one in elements}.values()))


def flattened(values: Sequence[Value]) -> Value:
    """One flat text with every constant that these hold, and all their taints. How they were arranged is lost."""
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
        return value.taints, value.is_argument
    if type(value) is Either:
        return tuple(map(signature, value.options))
    return value.key if type(value) is Text else value


def contents(value: Value) -> Sequence[Value]:
    if type(value) is Either:
        return value.options
    if type(value) is Items or type(value) is Results:
        return value.values
    if type(value) is Record:
        return [*value.fields.values(), *filter(None, [value.rest, value.keys])]
    return value.parts if type(value) is Text else ()


def walk(*values: Value) -> Iterator[Value]:
    """The values and what they hold, shallowest first, up to a bound."""
    found = list(values)
    for value in found:
        yield value
        if type(value) is not Known and len(found) < _MAX_VISITS:
            found += contents(value)[:_MAX_VISITS]


def taints_of(*values: Value) -> Taints:
    """Each source once, safe only for the uses that every copy of it is safe for."""
    if len(values) == 1 and isinstance(values[0], _TAINTED):
        return values[0].taints
    found: dict[object, Taint] = {}
    pending = list(values)
    for value in pending:
        if type(value) is Known:
            continue
        if isinstance(value, _TAINTED):
            for taint in value.taints:
                earlier = found.setdefault(taint.source, taint)
                if earlier is not taint and not earlier.safe <= taint.safe:
                    found[taint.source] = taint.with_safe(earlier.safe & taint.safe)
        elif len(pending) < _MAX_VISITS:
            pending += contents(value)[:_MAX_VISITS]
    if len(found) <= _MAX_TAINTS:
        return tuple(found.values())
    # Too many: the parts of arguments go first, as the whole is usually among them.
    return tuple(
        sorted(found.values(), key=lambda taint: (taint.origin is Origin.ARGUMENT, len(taint.path)))[:_MAX_TAINTS]
    )


def checks_of(value: Value, dangers: Iterable[Danger] = ALL_DANGERS) -> Checks:
    """What checking this value for these dangers would establish about the arguments in it."""
    paths = [taint.path for taint in taints_of(value) if taint.origin is Origin.ARGUMENT and taint.path]
    return frozenset(product(paths, dangers)) if paths else NO_CHECKS


def checks_if_empty(value: Value) -> Checks:
    """An argument that is empty, or missing, is safe for every use."""
    given = [one for one in options(value) if isinstance(one, Unknown) and one.is_argument]
    return checks_of(given[0] if len(given) == 1 else Items(list(given))) if given else NO_CHECKS


def derived(*values: Value) -> Unknown:
    """Something that is computed from these."""
    taints = taints_of(*values)
    return Unknown(taints) if taints else UNKNOWN


def map_taints(value: Value, change: Callable[[Taint], Taint]) -> Value:
    """The same text or placeholder with each taint changed. Containers are shared, so they stay as they are."""
    if type(value) is Unknown and value.taints:
        return Unknown(tuple(map(change, value.taints)), is_argument=value.is_argument, is_text=value.is_text)
    if isinstance(value, Text | Either | Results) and taints_of(value):
        return type(value)([map_taints(part, change) for part in contents(value)])
    return value


def part_of(value: Value, step: str) -> Value:
    """The keys, the values or the first word of whatever arguments it holds."""
    return map_taints(derived(value), lambda taint: taint.part(step))


def made_safe(value: Value, dangers: Iterable[Danger]) -> Value:
    safe = frozenset(dangers)
    return map_taints(value, lambda taint: taint.made_safe(safe)) if safe else value


def under(value: Value, checks: Checks) -> Value:
    """The value as it leaves a stretch of code in which these checks had passed."""
    if checks and isinstance(value, _COPIED):
        for taint in taints_of(value):
            if taint.after(checks) is not taint:
                return map_taints(value, lambda taint: taint.after(checks))
    return value


def verdict(if_true: Checks, if_false: Checks) -> Value:
    return Either((Known(True, None, if_true), Known(False, None, if_false)))


def truth(value: Value) -> tuple[Checks | None, Checks | None]:
    """What is proved if the value counts as true, and if it counts as false; None where it cannot."""
    if type(value) is Known:
        return (value.checks, None) if value.value else (None, value.checks)
    if isinstance(value, Unknown) and not value.is_argument:
        return NO_CHECKS, NO_CHECKS
    sides: dict[bool, Checks] = {}
    is_open = False
    for one in options(value):
        if isinstance(one, Known):
            side = bool(one.value)
            sides[side] = sides.get(side, one.checks) & one.checks
        elif isinstance(one, Closure | Class) or (isinstance(one, Record) and one.fields):
            sides[True] = NO_CHECKS
        else:
            is_open = True
    if not is_open:
        return sides.get(True), sides.get(False)
    return sides.get(True, NO_CHECKS), sides.get(False, NO_CHECKS) | checks_if_empty(value)
