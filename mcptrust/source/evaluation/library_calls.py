"""What calls into libraries give back. One that has no model gives a placeholder, and its callbacks are followed."""

from dataclasses import replace
from functools import partial

from mcptrust.source.evaluation import guards
from mcptrust.source.evaluation.libraries import look_up
from mcptrust.source.evaluation.machine import Machine
from mcptrust.source.evaluation.models import MODELS, Use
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

_ON_ANY_OBJECT = frozenset(
    {"then", "bind", "invoke", "invoke_with_list", "append", "parsed", "run_later", "quantified", "mapped"}
)
"""The models that also fit a library's own objects, whose `trim` or `join` is not a string's or a list's."""


def call(machine: Machine, given: Invocation) -> Value:
    given.args = [machine.scanned(one) for one in given.args]
    given.receiver = given.receiver and machine.scanned(given.receiver)
    if registered := machine.observer.registration(given):
        machine.observed += 1
        return registered
    result = machine.observer.effect(given)
    if result is not None:
        machine.observed += 1
    else:
        if modelled := _modelled(machine, given):
            return modelled
        if given.decorates:
            return given.args[0]
        result = guards.by_name(machine, given) or _placeholder(given)
    # During set-up a callback can wait for the sweep, unless it is given something that the rules follow.
    for callback in given.inputs if machine.summarises or taints_of(result) else ():
        if isinstance(callback, Closure):
            passed = Invocation([derived(result)] * len(callback.function.parameters), given.at)
            machine.fork(
                [(machine.checks, partial(machine.apply, callback, passed)), (machine.checks, lambda: UNKNOWN)]
            )
    return result


def _modelled(machine: Machine, given: Invocation) -> Value | None:
    if sanitiser := look_up(machine.libraries.sanitisers, given):
        return made_safe(derived(*given.inputs), sanitiser[0])
    on_symbol = isinstance(given.receiver, Symbol)
    if found := look_up(machine.libraries.guards, given):
        check, is_method = found
        call = _with_receiver(given) if is_method else given
        # With nothing to check, it may be a link in a chain that builds a schema.
        return guards.check(machine, check, call) if taints_of(*call.args) or not on_symbol else None
    if found := look_up(machine.libraries.models, given):
        model, is_method = found
        if not (is_method and on_symbol) or model in _ON_ANY_OBJECT:
            return MODELS[model](Use(machine, _with_receiver(given) if is_method else given))
    return None


def _with_receiver(given: Invocation) -> Invocation:
    return replace(given, args=[given.receiver or UNKNOWN, *given.args])


def _placeholder(given: Invocation) -> Value:
    receiver = given.receiver or UNKNOWN
    if given.library:
        is_global = isinstance(receiver, Symbol) and receiver.is_global
        taints = () if isinstance(receiver, Class) else taints_of(receiver)
        return Symbol(taints, given.library, given.name, receiver, given, is_global)
    # An unknown method of a string gives a string; one of an object says nothing of where its result is from.
    return derived(receiver) if isinstance(receiver, Text | Unknown) else UNKNOWN
