"""Reading and writing fields, and going through collections."""

import posixpath
from collections.abc import Sequence

from mcptrust.source.evaluation.machine import Machine
from mcptrust.source.evaluation.taint import Danger, Origin, Taint
from mcptrust.source.evaluation.values import (
    ABSENT,
    UNKNOWN,
    Class,
    Closure,
    Invocation,
    Items,
    Known,
    Match,
    Record,
    Results,
    Super,
    Symbol,
    Text,
    Unknown,
    Value,
    checks_of,
    derived,
    join,
    made_safe,
    options,
    pooled,
    resolved,
    taints_of,
    under,
    verdict,
)
from mcptrust.source.patterns import matches
from mcptrust.source.syntax.code import Place

MODULE = Symbol(library="<module>")
"""The type of a record that holds a module's names."""
MAP = Symbol(library="Map")

_SHORT_TEXT = 40
"""Up to this length, a constant that is looped over is taken as a list of characters to look for."""
_ENVELOPE = frozenset({"Params", "Arguments", "RawArguments"})
"""Go's way from a request to its arguments."""


def key_text(key: Value) -> str | None:
    return str(key.value) if isinstance(key, Known) and key.value is not None else None


def read(machine: Machine, owner: Value, key: Value, at: Place | None = None) -> Value:
    found = []
    for one in options(owner):
        for name in map(key_text, options(key)):
            found.append(_any_member(machine, one, key) if name is None else named(machine, one, name, at))
    return found[0] if len(found) == 1 else join(found)


def named(machine: Machine, owner: Value, name: str, at: Place | None = None) -> Value:
    own = defined(machine, owner, name)
    if isinstance(own, Closure) and own.function.is_getter:
        return machine.apply(own, Invocation((), at or own.function.at))
    if own is not None:
        return machine.changeable(name, own)
    if isinstance(owner, Symbol):
        return _of_symbol(machine, owner, name, at)
    if isinstance(owner, Record | Class | Super):
        return _undefined(machine, owner, name, at)
    if isinstance(owner, Items) and name.lstrip("-").isdecimal() and len(name) < 9:
        size = len(owner.values)
        return owner.values[int(name)] if -size <= int(name) < size else join(owner.values)
    if isinstance(owner, Match):
        return owner if name == "groups" else named(machine, owner.groups or UNKNOWN, name)
    if isinstance(owner, Known):
        parent = name == "parent" and isinstance(owner.value, str)
        return Known(posixpath.dirname(str(owner.value)), owner.at) if parent else owner if name == "value" else UNKNOWN
    if machine.run and isinstance(owner, Text) and matches("host_member", name):
        machine.attempt(owner, Danger.HOST)
    return _of_data(owner, name, at)


def defined(machine: Machine, owner: Value, name: str) -> Value | None:
    """The member that the project's own code gave it, with a method bound to its object."""
    instance = owner.instance if isinstance(owner, Super) else owner
    for holder in _holders(owner):
        if isinstance(holder, Record | Class | Closure) and name in holder.fields:
            found = resolved(holder.fields[name])
            if isinstance(found, Closure) and found.function.receiver and found.receiver is None:
                kind = holder if isinstance(holder, Class) else found.owner
                return Closure(found.function, found.scope, found.fields, instance, kind)
            return found
    if isinstance(owner, Closure | Class) and name in ("__name__", "__doc__", "name"):
        node = owner.function if isinstance(owner, Closure) else owner.node
        if name == "__doc__":
            return Known(node.doc.value, node.doc.at) if node.doc else Known(None)
        return Known(node.name, owner.function.at if isinstance(owner, Closure) else None)
    return None


def _holders(owner: Value) -> Sequence[Value]:
    if isinstance(owner, Super):
        return owner.owner.lineage[1:]
    if isinstance(owner, Record) and isinstance(owner.type, Class):
        return [owner, *owner.type.lineage]
    return owner.lineage if isinstance(owner, Class) else [owner]


def outside_base(owner: Value) -> Symbol | None:
    """The library's class that the project's class, or its instance, inherits from."""
    typed = [owner.type] if isinstance(owner, Record) and owner.type not in (MODULE, MAP) else []
    return next((one for one in (*_holders(owner), *typed) if isinstance(one, Symbol)), None)


def _undefined(machine: Machine, owner: Record | Class | Super, name: str, at: Place | None) -> Value:
    if isinstance(owner, Record):
        if owner.type is MODULE and not owner.rest:
            return owner if name == "default" else machine.modules.submodule(owner, name)
        if owner.rest:
            return join(
                [named(machine, one, name, at) if isinstance(one, Unknown) else one for one in options(owner.rest)]
            )
        if name == "__class__" and owner.type:
            return owner.type
    if name == "prototype":
        return owner
    base = outside_base(owner)
    return Symbol((), base.library, name, owner, is_global=base.is_global) if base else ABSENT


def _of_symbol(machine: Machine, owner: Symbol, name: str, at: Place | None) -> Value:
    if name == "default":
        return owner
    # zod lets code read back what it was given: `schema.shape.name.value`.
    if owner.call and (owner.name, name) in (("object", "shape"), ("literal", "value")):
        return owner.call.argument(0)
    if at and f"{owner.library}:{name}" in machine.libraries.environment:
        return Unknown((Taint(Origin.ENVIRONMENT, at),))
    return Symbol(owner.taints, owner.library, name, owner, is_global=owner.is_global)


def _of_data(owner: Value, name: str, at: Place | None) -> Value:
    if name in ("length", "size") and not any(
        taint.origin is Origin.ARGUMENT and not taint.path for taint in taints_of(owner)
    ):
        return UNKNOWN
    if isinstance(owner, Text):
        if name in ("name", "stem", "suffix"):
            return made_safe(derived(owner), {Danger.PATH})
        return owner if name in ("parent", "href") else derived(owner)
    if name in _ENVELOPE or name.isdecimal():
        return derived(owner)
    taints = taints_of(owner)
    narrowed = tuple(taint.narrowed(name, at) for taint in taints)
    return Unknown(narrowed, is_argument=len(taints) == 1 and narrowed != taints) if taints else UNKNOWN


def _any_member(machine: Machine, owner: Value, key: Value) -> Value:
    if isinstance(owner, Record | Items):
        held = values_of(owner)
        if held and all(isinstance(one, Known) and one.value is True for one in held):
            return verdict(machine.checks | checks_of(key), machine.checks)
        return join([*held, ABSENT])
    if isinstance(owner, Match):
        return join(values_of(owner))
    if any(taint.origin is Origin.ENVIRONMENT for taint in taints_of(owner)) and not taints_of(key):
        return UNKNOWN
    return derived(owner)


def write(machine: Machine, owner: Value, key: Value, value: Value) -> None:
    name, value = key_text(key), under(value, machine.checks)
    for one in options(owner):
        if isinstance(one, Record | Class | Closure) and name is not None:
            if isinstance(one, Class) and isinstance(value, Closure):
                machine.define_method(one, name, value)
            machine.write(one.fields, name, value)
        elif isinstance(one, Record):
            one.keys = join([under(key, machine.checks), *_unknown_keys(one)])
            one.rest = join([value, *filter(None, [one.rest])])
        elif isinstance(one, Items):
            one.values.append(value)


def _unknown_keys(record: Record) -> list[Value]:
    """Fields that were copied from a placeholder have keys from that placeholder."""
    if record.keys or not record.rest:
        return [record.keys] if record.keys else []
    return [derived(*(one for one in options(record.rest) if isinstance(one, Unknown)))]


def entries_of(value: Value) -> list[tuple[Value, Value]]:
    """Each key or index with what it holds. A placeholder stands for all its own."""
    found: list[tuple[Value, Value]] = []
    choices = options(value)
    if len(lists := [one for one in choices if type(one) is Items]) > 1:
        # They are mostly one list at several stages of its growth.
        choices = [pooled(lists), *(one for one in choices if type(one) is not Items)]
    for one in choices:
        if isinstance(one, Record | Class):
            shown = ((key, resolved(held)) for key, held in list(one.fields.items()) if key != "__esModule")
            found += [
                (Known(key), held) for key, held in shown if not (isinstance(one, Class) and isinstance(held, Closure))
            ]
            if isinstance(one, Record) and one.rest:
                key = join(_unknown_keys(one))
                found += [(key, held) for held in options(one.rest)]
        elif isinstance(one, Items | Results):
            found += [(Known(index), held) for index, held in enumerate(one.values)]
        elif isinstance(one, Match):
            found += entries_of(one.groups or UNKNOWN)
        elif not (isinstance(one, Known) and not one.value) and one is not ABSENT:
            found.append((derived(one), one if isinstance(one, Symbol) else derived(one)))
    return found


def values_of(value: Value) -> list[Value]:
    return [held for _, held in entries_of(value)]


def elements_of(value: Value) -> list[Value]:
    """What a loop over it gets: a mapping's keys, but a JavaScript `Map`'s pairs."""
    found: list[Value] = []
    for one in options(value):
        if isinstance(one, Record):
            found += [Items([key, held]) if one.type is MAP else key for key, held in entries_of(one)]
        elif isinstance(one, Known) and isinstance(one.value, str) and len(one.value) <= _SHORT_TEXT:
            found += map(Known, one.value)
        else:
            found += one.values if isinstance(one, Items) else values_of(one)
    return list(dict.fromkeys(found)) if len(options(value)) > 1 else found


def merge(target: Record, source: Value) -> None:
    """Copy in the fields of whatever the source can be."""
    choices = options(source)
    for one in choices:
        if isinstance(one, Record):
            for key, held in list(one.fields.items()):
                is_certain = len(choices) == 1 or key not in target.fields
                target.fields[key] = held if is_certain else join([target.fields[key], held])
        rest = one.rest if isinstance(one, Record) else one if isinstance(one, Unknown) else None
        if rest and rest is not ABSENT:
            keys = _unknown_keys(one) if isinstance(one, Record) else [derived(one)]
            target.keys = join([*keys, *_unknown_keys(target)])
            target.rest = join([rest, *filter(None, [target.rest])])
