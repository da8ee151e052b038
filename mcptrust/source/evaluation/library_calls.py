"""What calls into libraries give back. One that has no model gives a placeholder, and its callbacks are followed."""

from functools import partial

from mcptrust.source.evaluation import guards
from mcptrust.source.evaluation.libraries import Entry
from mcptrust.source.evaluation.machine import Machine
from mcptrust.source.evaluation.models import MODELS, Use
from mcptrust.source.evaluation.taint import Danger, Doubt
from mcptrust.source.evaluation.values import (
    UNKNOWN,
    Class,
    Closure,
    Invocation,
    Symbol,
    Text,
    Unknown,
    Value,
    derived,
    made_safe,
    taints_of,
)
from mcptrust.source.patterns import matches

_ON_ANY_OBJECT = frozenset(
    {"then", "bind", "invoke", "invoke_with_list", "append", "parsed", "run_later", "quantified", "mapped"}
)
"""The models that also fit a library's own objects, whose `trim` or `join` is not a string's or a list's."""


def call(machine: Machine, given: Invocation) -> Value:
    entry = machine.libraries.entry(given)
    if entry.model or entry.guard:
        given.args = [machine.scanned(one) for one in given.args]
        given.receiver = given.receiver and machine.scanned(given.receiver)
    if entry.may_be_sdk and (registered := machine.observer.registration(given)):
        machine.registrations += 1
        return registered
    result = machine.observer.effect(entry.sink, given) if entry.sink else None
    if result is None:
        if entry.model == "carries" and machine.run:
            machine.observer.handed_over(given)
        if modelled := _modelled(machine, entry, given):
            return modelled
        if given.decorates:
            return given.args[0]
        result = (machine.run and _unmodelled(machine, given)) or _placeholder(given)
    # During set-up a callback can wait, unless it is given something that the rules follow.
    for callback in given.inputs:
        if isinstance(callback, Closure) and (machine.summarises or taints_of(result)):
            passed = Invocation([derived(result)] * len(callback.function.parameters), given.at)
            machine.fork(
                [(machine.checks, partial(machine.apply, callback, passed)), (machine.checks, lambda: UNKNOWN)]
            )
    return result


def _modelled(machine: Machine, entry: Entry, given: Invocation) -> Value | None:
    if entry.safe_for:
        return made_safe(derived(*given.inputs), entry.safe_for)
    on_symbol = isinstance(given.receiver, Symbol)
    call = given.with_receiver_first() if entry.is_method else given
    # With nothing to check, it may be a link in a chain that builds a schema.
    if entry.guard and (not on_symbol or taints_of(*call.args)):
        return guards.check(machine, entry.guard, call)
    if entry.model and (not (entry.is_method and on_symbol) or entry.model in _ON_ANY_OBJECT):
        return MODELS[entry.model](Use(machine, call))
    return None


def _unmodelled(machine: Machine, given: Invocation) -> Value | None:
    """Note what may have become of the arguments that a library was given."""
    name, receiver = given.name or given.library, given.receiver
    if matches("host_member", name) and receiver:
        machine.attempt(receiver, Danger.HOST)
    machine.note_host(receiver or UNKNOWN)
    held = derived(*given.inputs)
    if not held.taints or matches("reporting_call", name):
        return None
    machine.note_host(held)
    if matches("host_check_name", name):
        machine.attempt(held, Danger.HOST)
    if not (isinstance(receiver, Symbol) and receiver.is_global):
        machine.observer.handed_over(given)
        if machine.stack[-1].validates and matches("examining_call", f"{given.library} {name}"):
            machine.attempt(held, Doubt.EXAMINED)
        elif _is_client(receiver):
            machine.attempt(held, Doubt.ACCEPTED)
    return guards.by_name(machine, given)


def _is_client(receiver: Value | None) -> bool:
    """An object that a library made, or of unknown origin, as opposed to a module or the caller's own text."""
    return bool(receiver.calls()) if isinstance(receiver, Symbol) else not taints_of(receiver or UNKNOWN)


def _placeholder(given: Invocation) -> Value:
    receiver = given.receiver or UNKNOWN
    if given.library:
        is_global = isinstance(receiver, Symbol) and receiver.is_global
        taints = () if isinstance(receiver, Class) else taints_of(receiver)
        return Symbol(taints, given.library, given.name, receiver, given, is_global)
    # An unknown method of a string gives a string; one of an object says nothing of where its result is from.
    return derived(receiver) if isinstance(receiver, Text | Unknown) else UNKNOWN
