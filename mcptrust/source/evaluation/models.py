"""Models of the standard functions that build strings and collections. The data files say which call follows which."""

import inspect
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from mcptrust.source.evaluation import members, paths
from mcptrust.source.evaluation.machine import Machine
from mcptrust.source.evaluation.operators import sliced
from mcptrust.source.evaluation.regexes import groups_of, pattern_of, ruled_out
from mcptrust.source.evaluation.taint import FIRST_WORD, KEY, VALUE, Danger, Origin, Taint
from mcptrust.source.evaluation.text import concatenate, formatted, interleave, variants
from mcptrust.source.evaluation.values import (
    ABSENT,
    UNKNOWN,
    Class,
    Closure,
    Invocation,
    Items,
    Known,
    Match,
    Native,
    Record,
    Results,
    Symbol,
    Text,
    Unknown,
    Value,
    derived,
    join,
    made_safe,
    options,
    part_of,
    string,
    taints_of,
    truth,
    under,
    verdict,
)
from mcptrust.source.patterns import matches


@dataclass(frozen=True, slots=True)
class Use:
    """One call. A method's object counts as its first argument."""

    machine: Machine
    call: Invocation

    def __getitem__(self, index: int) -> Value:
        return self.call.argument(index)

    def after(self, index: int) -> Sequence[Value]:
        return self.call.args[index + 1 :]

    def apply(self, callee: Value, *args: Value) -> Value:
        return self.machine.apply(callee, Invocation(args, self.call.at))

    def each(self, source: Value, callback: Value) -> list[tuple[Value, Value]]:
        """Every element with what the callback makes of it."""
        pairs = members.entries_of(source)
        if not pairs:
            self.apply(callback, UNKNOWN)
        return [(held, self.apply(callback, held, key)) for key, held in pairs]


_BUILT = "<text>"
MODELS: dict[str, Callable[[Use], Value | None]] = {}
_Model = TypeVar("_Model", bound=Callable[[Use], Value | None])


def _model(function: _Model) -> _Model:
    MODELS[function.__name__.lstrip("_")] = function
    return function


def _on_text(change: Callable[[str], str]) -> Callable[[Use], Value]:
    """A change that known text undergoes, and that leaves the rest as much in doubt as it was."""

    def changed(value: Value) -> Value:
        if isinstance(value, Known) and isinstance(value.value, str):
            return Known(change(value.value), value.at)
        return value

    return lambda use: join([changed(one) for one in options(use[0])])


MODELS |= {
    "same": lambda use: use[0],
    "second": lambda use: use[1],
    "pieces": lambda use: Results([derived(use[0]), derived(use[0]), UNKNOWN]),
    "carries": lambda use: derived(*use.call.inputs),
    "number": lambda use: use[0] if isinstance(use[0], Known) else UNKNOWN,
    "strip": _on_text(str.strip),
    "lower": _on_text(str.lower),
    "upper": _on_text(str.upper),
    "dedent": _on_text(textwrap.dedent),
    "cleandoc": _on_text(inspect.cleandoc),
    "home": lambda use: Known(paths.HOME),
    "working_folder": lambda use: Known(paths.WORKING_FOLDER),
    "path": lambda use: paths.joined(use.call.args),
    "folder": lambda use: paths.folder(use[0]),
    "children": lambda use: Items([paths.joined([use[0], UNKNOWN])]),
    "url": lambda use: paths.url(use[0], use[1] if use.after(0) else None),
    "url_from_base": lambda use: paths.url(use[1], use[0]),
    "concatenate": lambda use: use.machine.created(concatenate(use.call.args)),
    "percent_format": lambda use: use.machine.created(formatted(use[0], use.after(0), {})),
    "brace_format": lambda use: use.machine.created(formatted(use[0], use.after(0), use.call.named, braces=True)),
    "slice": lambda use: sliced(use[0], use[1], use[2]),
    "list": lambda use: use.machine.created(Items(list(members.elements_of(use[0])))),
    "keys": lambda use: Items([key for key, _ in _entries(use[0])]),
    "values": lambda use: Items([held for _, held in _entries(use[0])]),
    "entries": lambda use: Items([Items([key, held]) for key, held in _entries(use[0])]),
    "numbered": lambda use: Items([Items([UNKNOWN, held]) for held in members.elements_of(use[0])]),
    "element": lambda use: join([*members.values_of(use[0]), *use.after(0)[:1]]),
    "error": lambda use: Known("error"),
    "invoke": lambda use: use.apply(use[0], *use.after(1)),
    "invoke_with_list": lambda use: use.apply(use[0], *members.elements_of(use[2])),
    "mapped": lambda use: Items([result for _, result in use.each(use[0], use[1])]),
    "mapped_by": lambda use: Items([result for _, result in use.each(use[1], use[0])]),
    "flat_mapped": lambda use: _flattened([result for _, result in use.each(use[0], use[1])]),
    "flat": lambda use: _flattened(members.elements_of(use[0])),
    "combined": lambda use: use.machine.created(_flattened(use.call.args)),
    "tagged": lambda use: use[1] if not taints_of(use[1]) else made_safe(derived(use[1]), Danger),
}


def _entries(mapping: Value) -> list[tuple[Value, Value]]:
    """A check of an argument's keys says nothing of its values."""
    return [
        pair
        for one in options(mapping)
        for pair in (
            [(part_of(one, KEY), part_of(one, VALUE))]
            if type(one) is Unknown and one.taints
            else members.entries_of(one)
        )
    ]


def _flattened(values: Sequence[Value]) -> Value:
    if values and isinstance(values[0], Text | Known) and string(values[0]) is not None:
        return concatenate(values)
    flat = (one.values if isinstance(one, Items) else [one] for value in values for one in options(value))
    return Items([element for part in flat for element in part])


@_model
def _docstring(use: Use) -> Value:
    return (
        MODELS["cleandoc"](
            Use(use.machine, Invocation([members.read(use.machine, use[0], Known("__doc__"))], use.call.at))
        )
        or UNKNOWN
    )


@_model
def _join(use: Use) -> Value:
    """Python has the separator first; the others have it last."""
    separator, source = (use[0], use[1]) if use.machine.libraries.language == "python" else (use[1], use[0])
    separator = Known(",") if separator is ABSENT else separator
    return use.machine.created(interleave(members.elements_of(source), separator))


@_model
def _split(use: Use) -> Value:
    text, separator = use[0], string(use[1])
    if isinstance(text, Known) and isinstance(text.value, str) and (separator or use[1] is ABSENT):
        return use.machine.created(Items([Known(part, text.at) for part in text.value.split(separator)]))
    if not matches("white_space", pattern_of(use[1]) or " "):
        return derived(text)
    # The first word of a command line is its program, which matters even when the rest is not known.
    return Items([join([_first_word(pieces) for pieces in variants(text)]), derived(text)])


def _first_word(pieces: Sequence[Value]) -> Value:
    head = string(pieces[0])
    if head and (" " in head.lstrip() or len(pieces) == 1):
        return Known(next(iter(head.split()), ""))
    end = next((index for index, piece in enumerate(pieces) if index and " " in (string(piece) or "")), len(pieces))
    return part_of(Items(list(pieces[:end])), FIRST_WORD)


@_model
def _group(use: Use) -> Value | None:
    """`group(1)` gives one group; `groups()` and `groupdict()` give them all."""
    if not isinstance(use[0], Match):
        return None
    if use.call.name == "group":
        return members.read(use.machine, use[0], use[1] if use.after(0) else Known(0))
    groups = use[0].groups or UNKNOWN
    numbered = sorted((int(key), held) for key, held in getattr(groups, "fields", {}).items() if key.isdecimal())
    return Items([held for _, held in numbered]) if use.call.name == "groups" and numbered else groups


@_model
def _all_matches(use: Use) -> Value:
    operands = [*filter(None, [use.call.receiver]), *use.call.args]
    pattern = next(filter(None, (pattern_of(one) for one in operands if not taints_of(one))), None)
    groups = groups_of(pattern, derived(*operands))
    if matches("gives_matches", use.call.name):
        return Items([Match(True, groups=groups)])
    return derived(*groups.fields.values()) if groups.fields else derived(groups)


@_model
def _replace(use: Use) -> Value:
    subject, old, new = use[0], use[1], use[2]
    if use.call.library == "re":
        subject, old, new = (use[2], use[0], use[1]) if use.after(1) else (use[1], use.call.receiver or UNKNOWN, use[0])
    elif use.call.library == "regexp":
        subject, old, new = use[0], use.call.receiver or UNKNOWN, use[1]
    elif isinstance(subject, Known) and isinstance(old, Known) and old.value and not isinstance(new, Closure):
        pieces = str(subject.value).split(str(old.value))
        return use.machine.created(interleave([Known(piece, subject.at) for piece in pieces], new))
    pattern = pattern_of(old)
    use.machine.note_test(subject)
    # Trimming the ends, or swapping one kind of slash for the other, removes nothing.
    is_tidying = matches("ends_only", pattern or "") or string(new) in ("/", "\\")
    cleaned = subject if is_tidying else made_safe(subject, Danger if pattern is None else ruled_out(pattern))
    return concatenate([cleaned, derived(new)]) if taints_of(new) else cleaned


@_model
def _append(use: Use) -> Value:
    target, added = use[0], [under(one, use.machine.checks) for one in use.after(0)]
    if isinstance(target, Items):
        if use.call.name in ("insert", "unshift"):
            target.values[:0] = added[use.call.name == "insert" :]
        else:
            target.values += added
    elif isinstance(target, Record):
        if target.type is members.MAP or use.call.name == "setdefault":
            members.write(use.machine, target, use[1], use[2])
            return use[2] if use.call.name == "setdefault" else target
        target.rest = derived(target, *added)
    elif isinstance(target, Symbol) and target.call:
        target.taints = taints_of(target, *added)
    return target


@_model
def _extend(use: Use) -> Value:
    for target in options(use[0]):
        for source in (*use.after(0), Record(dict(use.call.named))):
            if isinstance(target, Items):
                target.values += members.elements_of(use.machine.created(source))
            elif isinstance(target, Record):
                members.merge(target, source)
    return use[0]


@_model
def _written(use: Use) -> Value:
    """Go's `strings.Builder`."""
    builder, added = use[0], formatted(use[1], use.after(1), {}) if use.after(1) else use[1]
    if isinstance(builder, Record):
        text = concatenate([builder.fields.get(_BUILT, Known("")), added])
        use.machine.write(builder.fields, _BUILT, use.machine.created(text))
    return UNKNOWN


@_model
def _built(use: Use) -> Value:
    return members.defined(use.machine, use[0], _BUILT) or derived(use[0])


@_model
def _appended(use: Use) -> Value:
    earlier = use[0].values if isinstance(use[0], Items) else members.values_of(use[0])
    return use.machine.scanned(Items([*earlier, *(under(one, use.machine.checks) for one in use.after(0))]))


@_model
def _mapping(use: Use) -> Value:
    record = Record(type=members.MAP if use.call.library == "Map" else None, at=use.call.at)
    if isinstance(use[0], Items):
        for pair in use[0].values:
            key, held = (members.read(use.machine, pair, Known(index)) for index in (0, 1))
            members.write(use.machine, record, key, held)
    else:
        members.merge(record, use[0])
    record.fields |= use.call.named
    return record


@_model
def _field(use: Use) -> Value:
    """A field by its key, or a default."""
    use.machine.note_constants(use[1])
    found = members.read(use.machine, use[0], use[1], use.call.at)
    if not use.after(1):
        return found
    return join(
        [*(one for one in options(found) if one is not ABSENT), *([] if isinstance(found, Known) else [use[2]])]
    )


@_model
def _set_field(use: Use) -> Value:
    members.write(use.machine, use[0], use[1], use[2])
    return UNKNOWN


@_model
def _define(use: Use) -> Value:
    getter = members.defined(use.machine, use[2], "get")
    value = use.apply(getter) if getter else members.read(use.machine, use[2], Known("value"))
    members.write(use.machine, use[0], use[1], value)
    return use[0]


@_model
def _variable(use: Use) -> Value:
    name = string(use[0])
    value = Unknown((Taint(Origin.ENVIRONMENT, use.call.at, (name,)),)) if name else derived(use[0])
    return join([value, *use.after(0), *use.call.named.values()])


@_model
def _environment(use: Use) -> Value:
    return Unknown((Taint(Origin.ENVIRONMENT, use.call.at),))


@_model
def _decoded(use: Use) -> Value:
    # `Buffer.from` decodes only when it is told an encoding that hides text.
    if use.call.library == "Buffer" and string(use[1]) not in ("base64", "base64url", "hex"):
        return use[0]
    # Encoders spell out characters one by one too; only a run of constants is hidden text.
    if use.call.library == "String" and sum(isinstance(one, Known) for one in use.call.args) < 4:
        return UNKNOWN
    return Unknown((*taints_of(*use.call.args), Taint(Origin.DECODED, use.call.at)))


@_model
def _parsed(use: Use) -> Value:
    """Validation by a schema gives back the data."""
    data = use[1]
    use.machine.schema_holds |= bool(taints_of(data))
    return Record({"data": data, "success": UNKNOWN}, rest=UNKNOWN) if "safe" in use.call.name else data


@_model
def _filled(use: Use) -> Value:
    """Go decodes into its last argument."""
    target = use.call.args[-1] if use.call.args else UNKNOWN
    if isinstance(target, Record):
        target.rest = derived(*use.call.args[:-1])
    return UNKNOWN


@_model
def _filtered(use: Use) -> Value:
    tested = ((held, truth(result)[0]) for held, result in use.each(use[0], use[1]))
    kept = [under(held, checks) for held, checks in tested if checks is not None]
    return Items(kept) if use.call.name == "filter" else join(kept or [ABSENT])


@_model
def _quantified(use: Use) -> Value:
    results = members.elements_of(use[0])
    if use.after(0):
        # A list that is empty here is one that is filled at run time.
        results = [use.apply(use[1], one) for one in results or [UNKNOWN]]
    sides = [truth(result) for result in results]
    if_true, if_false = (use.machine.checks.union(*(side[index] or () for side in sides)) for index in (0, 1))
    return verdict(if_true, if_false)


@_model
def _reduced(use: Use) -> Value:
    total = use[2]
    for element in members.elements_of(use[0]):
        total = use.apply(use[1], total, element)
    return total


@_model
def _then(use: Use) -> Value:
    if use.call.name == "then":
        return use.apply(use[1], use[0])
    use.apply(use[1], UNKNOWN)
    return use[0]


@_model
def _promise(use: Use) -> Value:
    results: list[Value] = []

    def resolve(call: Invocation) -> Value:
        results.append(call.argument(0))
        return UNKNOWN

    use.apply(use[0], Native(resolve), UNKNOWN)
    return join(results)


@_model
def _yielded(use: Use) -> Value:
    use.machine.stack[-1].returns.append((use[0], use.machine.checks))
    return UNKNOWN


@_model
def _run_later(use: Use) -> Value | None:
    """A function, then its arguments, as threads and pools take them."""
    if target := use.call.named.get("target"):
        return use.apply(target, *members.elements_of(use.call.named.get("args", ABSENT)))
    for index, callee in enumerate(use.call.args):
        is_function = isinstance(callee, Symbol) and not callee.call and callee is not use.call.receiver
        if is_function or isinstance(callee, Closure | Native):
            return use.machine.apply(callee, Invocation(use.after(index), use.call.at, use.call.named))
    return None


@_model
def _bind(use: Use) -> Value:
    target = use[0]
    if use.call.name == "bind":
        return replace(target, receiver=use[1]) if isinstance(target, Closure) and use.after(0) else target

    def run(call: Invocation) -> Value:
        return use.machine.apply(
            target, replace(call, args=[*use.after(0), *call.args], named={**use.call.named, **call.named})
        )

    return Native(run)


@_model
def _wraps(use: Use) -> Value:
    def copy(call: Invocation) -> Value:
        wrapper = call.argument(0)
        if isinstance(wrapper, Closure) and isinstance(use[0], Closure | Class):
            wrapper.fields |= {name: members.read(use.machine, use[0], Known(name)) for name in ("__name__", "__doc__")}
            wrapper.fields["__wrapped__"] = use[0]
        return wrapper

    return Native(copy)
