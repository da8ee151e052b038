"""Calls: into the project's own functions and classes, and out to libraries."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from mcptrust.source.evaluation import library_calls, members
from mcptrust.source.evaluation.effect import Action
from mcptrust.source.evaluation.machine import Frame, Machine
from mcptrust.source.evaluation.summaries import Inputs, Summary, arguments_in, outline
from mcptrust.source.evaluation.taint import NO_CHECKS, Danger, Origin, Taint
from mcptrust.source.evaluation.values import (
    ABSENT,
    UNKNOWN,
    Class,
    Closure,
    Either,
    Invocation,
    Items,
    Known,
    Native,
    Record,
    Results,
    Scope,
    Super,
    Symbol,
    Text,
    Unknown,
    Value,
    derived,
    join,
    map_taints,
    options,
    signature,
    taints_of,
    under,
)
from mcptrust.source.patterns import matches
from mcptrust.source.syntax import nodes as n
from mcptrust.source.syntax.code import Place

_MAX_CALL_DEPTH = 100
_MAX_OUTSIDE_DEPTH = 3
_MAX_IMPLEMENTATIONS = 3
_VARIANTS = 2
"""How often a harmless function is followed with other constants."""
_NEVER = -(2**31)
_COSTLY = 40
"""Steps. A cheaper function is followed again rather than summarised."""
_COSTLY_IN_SET_UP = 2000
_FRESH_RESULTS = 3
"""How often the same call is followed again because its result is a container, which callers must not share."""
_REST = "**"


def nowhere(scope: Scope) -> Place:
    return Place(scope.module.code)


def evaluate_call(machine: Machine, node: n.Call, scope: Scope) -> Value:
    method = node.callee if isinstance(node.callee, n.Member) and not node.callee.indexed else None
    target = machine.evaluate(method.owner if method else node.callee, scope)
    name = str(method.key.value) if method and isinstance(method.key, n.Const) else None
    args: list[Value] = []
    if type(target) is Symbol and matches("message_call", name or target.name or target.library):
        # Much code builds messages for logs and errors, where only the calls inside matter.
        machine.spread(_calls_in(node.args), scope)
    else:
        args = machine.spread(node.args, scope)
    if len(args) == 1 and isinstance(args[0], Results):
        args = list(args[0].values)
    call = Invocation(args, node.at, _named(machine, node, scope) if node.named else {}, node.decorates)
    if type(target) is not Either:
        target = UNKNOWN if isinstance(target, Known) and target.value is None else target
        return apply(machine, target, call) if name is None else call_method(machine, target, name, call)
    run = partial(apply, machine, call=call) if name is None else partial(call_method, machine, name=name, call=call)
    choices = [one for one in options(target) if not (isinstance(one, Known) and one.value is None)] or [UNKNOWN]
    if len(choices) > 1 and taints_of(target) and f"*:{name}" in machine.libraries.guards:
        # A check is of the value, whichever it is: the choices that hold no argument must not water it down.
        return library_calls.call(machine, call.of(target, "", name or ""))
    return machine.fork([(machine.checks, partial(run, one)) for one in choices])


def _calls_in(nodes: Iterable[n.Node]) -> list[n.Node]:
    found: list[n.Node] = []
    for node in nodes:
        if type(node) is n.Operation:
            found += _calls_in(node.operands)
        elif type(node) is n.Member:
            found += _calls_in([node.owner, node.key])
        elif type(node) is not n.Const and type(node) is not n.Name:
            found.append(node)
    return found


def _named(machine: Machine, node: n.Call, scope: Scope) -> dict[str, Value]:
    given = Record()
    for name, item in node.named:
        value = machine.evaluate(item, scope)
        if name is None:
            members.merge(given, value)
        else:
            given.fields[name] = value
    return given.fields | {_REST: given.rest} if given.rest else given.fields


def call_method(machine: Machine, owner: Value, name: str, call: Invocation) -> Value:
    if machine.run and (methods := _implementations(machine, owner, name, call)):
        args = [map_taints(one, Taint.guessed) for one in call.args]
        named = {key: map_taints(one, Taint.guessed) for key, one in call.named.items()}
        return apply(machine, join(methods), Invocation(args, call.at, named))
    if isinstance(owner, Symbol):
        if name == "default" and not owner.call and not owner.name:
            return apply(machine, owner, call)
        return library_calls.call(machine, call.of(owner, owner.library, name))
    if isinstance(owner, Unknown | Text | Items):
        return library_calls.call(machine, call.of(owner, "", name))
    own = members.defined(machine, owner, name)
    is_module = isinstance(owner, Record) and owner.type is members.MODULE
    if is_module or any(isinstance(one, Closure | Class | Native | Unknown) for one in options(own or Known(None))):
        return apply(machine, members.named(machine, owner, name, call.at), call)
    base = members.outside_base(owner)
    return library_calls.call(machine, call.of(owner, base.library if base else "", name))


def _implementations(machine: Machine, owner: Value, name: str, call: Invocation) -> Sequence[Closure]:
    """The project's methods of this name, where an argument is given to an object that came by a route not followed."""
    methods = machine.methods.get(name, ())
    if not 0 < len(methods) <= _MAX_IMPLEMENTATIONS or machine.libraries.is_listed(name):
        return ()
    if isinstance(owner, Symbol):
        is_open = machine.libraries.holds_any_object(owner.library)
    elif isinstance(owner, Record):
        # All that is known of it is an interface, which has no code.
        is_open = isinstance(owner.type, Class) and not (
            members.defined(machine, owner, name) or members.outside_base(owner)
        )
    else:
        is_open = isinstance(owner, Unknown)
    return methods if is_open and arguments_in(Items(call.inputs)) else ()


def apply(machine: Machine, callee: Value, call: Invocation) -> Value:
    if len(choices := options(callee)) > 1:
        return machine.fork([(machine.checks, partial(apply, machine, one, call)) for one in choices])
    match callee:
        case Closure():
            return _cached(machine, callee, call)
        case Class():
            return construct(machine, callee, call)
        case Super():
            _initialise(machine, callee, call)
            return UNKNOWN
        case Native():
            return callee.run(call)
        case Symbol():
            name = "()" if callee.call else callee.name
            return library_calls.call(machine, call.of(callee.parent or callee, callee.library, name))
    if own := members.defined(machine, callee, "__call__"):
        return apply(machine, own, call)
    return library_calls.call(machine, call.of(callee, "", "()"))


def _cached(machine: Machine, closure: Closure, call: Invocation) -> Value:
    """Follow a call once for all that look the same, which keeps layered helpers from costing exponential time."""
    function = closure.function
    for frame in machine.stack:
        if frame.closure and frame.closure.function is function and frame.closure.scope is closure.scope:
            return _guess(call)
    key = (function, closure.scope, closure.receiver, machine.checks, *call.named, *map(signature, call.inputs))
    earlier, count = machine.repeated.get(key, (None, 0))
    if earlier and (count > _FRESH_RESULTS or not isinstance(earlier.result, Record | Items | Closure)):
        machine.effects += earlier.effects
        return _applied(machine, earlier)
    if len(machine.stack) > _MAX_CALL_DEPTH:
        machine.was_cut = True
        return _guess(call)
    if not machine.run and len(machine.stack) > _MAX_OUTSIDE_DEPTH and _has_left_server(machine, function):
        return UNKNOWN
    if machine.steps >= machine.limit:
        return _beyond_budget(machine, closure, call)
    # A program may build its server once for each transport, command or session.
    # A handler must have the effects of what it calls, so it does not take over what set-up code has done.
    phase = function, machine.summarises
    if phase in machine.set_up_calls and (done := machine.set_up_calls[phase].get(outline(closure, call))):
        return done.result
    steps, registrations = machine.steps, machine.registrations
    summary = _summarised(machine, closure, call) if machine.summarises else _followed(machine, closure, call)
    is_long = machine.steps > steps + _COSTLY_IN_SET_UP
    if is_long and (machine.registrations > registrations or (not machine.summarises and _builds(summary))):
        machine.set_up_calls.setdefault(phase, {})[outline(closure, call)] = summary
    machine.repeated[key] = summary, count + 1
    return summary.result


def _builds(summary: Summary) -> bool:
    """A call that gives back no object is there to change one, and must do so to each."""
    return any(isinstance(one, Record | Items | Results | Closure) for one in options(summary.result))


def _has_left_server(machine: Machine, function: n.Function) -> bool:
    """The rest of a program matters only for the objects that it hands to the server, which are made near the top."""
    callers = (frame.closure.function for frame in machine.stack[-_MAX_OUTSIDE_DEPTH:] if frame.closure)
    return all(one.at.code.path not in machine.own for one in (function, *callers))


def _guess(call: Invocation, *more: Value) -> Value:
    return map_taints(derived(*call.inputs, *more), Taint.guessed)


def _beyond_budget(machine: Machine, closure: Closure, call: Invocation) -> Value:
    """Follow a function once for each kind of taint, so that padding cannot hide a download that is run."""
    key = closure.function, frozenset(taint.origin for taint in taints_of(*call.inputs))
    if key not in machine.summaries:
        machine.summaries[key] = Summary((), UNKNOWN, NO_CHECKS, NO_CHECKS, NO_CHECKS, (), 0)  # Ends any recursion.
        machine.summaries[key] = _followed(machine, closure, call)
        return machine.summaries[key].result
    machine.was_cut |= not machine.run or Origin.ARGUMENT in key[1]
    kept = (taint for taint in taints_of(machine.summaries[key].result) if taint.origin is not Origin.ARGUMENT)
    return _guess(call, Unknown(tuple(kept)))


def _followed(machine: Machine, closure: Closure, call: Invocation) -> Summary:
    start, checks, attempts, depth = len(machine.effects), machine.checks, machine.attempts, len(machine.stack) - 1
    result = enter(machine, closure, call)
    effects = machine.effects[start:] = list(dict.fromkeys(machine.effects[start:]))
    return Summary((), result, checks, machine.checks - checks, machine.attempts - attempts, effects, depth)


def _applied(machine: Machine, summary: Summary) -> Value:
    machine.checks |= summary.gained
    machine.attempts |= summary.attempts
    return summary.result


def _summarised(machine: Machine, closure: Closure, call: Invocation) -> Summary:
    function, checks, registrations, steps = closure.function, machine.checks, machine.registrations, machine.steps
    inputs = Inputs(closure, call, checks) if function in machine.costly else None
    for key in (inputs.loose_key, inputs.key) if inputs else ():
        if inputs and (earlier := machine.summaries.get(key(machine.deciding))):
            return _replayed(machine, earlier.for_inputs(inputs.arguments), (function.name, call.at))
    summary = _followed(machine, closure, call)
    local = [effect for effect in summary.effects if effect.action is not Action.REQUEST]
    # A call that takes an argument to a dangerous place is followed every time, since a finding may rest on it.
    if machine.registrations > registrations or any(arguments_in(effect.operand) for effect in local):
        machine.costly[function] = _NEVER
    elif machine.steps > steps + _COSTLY:
        inputs = inputs or Inputs(closure, call, checks)
        summary.given = inputs.arguments
        machine.costly[function] += 1
        if local:
            machine.note_constants(*call.inputs)
        elif machine.costly[function] >= _VARIANTS and (loose := inputs.loose_key(machine.deciding)):
            machine.summaries[loose] = summary
        machine.summaries[inputs.key(machine.deciding)] = summary
    return summary


def _replayed(machine: Machine, summary: Summary, caller: tuple[str, Place]) -> Summary:
    callers = (*machine.callers(), caller) if len(machine.stack) > 1 else ()
    _applied(machine, summary)
    effects = [
        replace(one, run=machine.run, attempts=machine.attempts, callers=callers + one.callers[summary.depth :])
        for one in summary.effects
    ]
    machine.effects += effects
    machine.steps += len(effects)
    return replace(summary, effects=effects)


def enter(machine: Machine, closure: Closure, call: Invocation) -> Value:
    function = closure.function
    machine.followed.add(function)
    scope = Scope({}, closure.scope, closure.scope.module, function)
    if function.receiver:
        receiver = closure.receiver or (instance_of(machine, closure.owner) if closure.owner else UNKNOWN)
        scope.variables[function.receiver] = receiver
        if function.receiver == "this":
            scope.variables["arguments"] = Items(list(call.args))
        if closure.owner:
            scope.variables["super"] = Super(receiver, closure.owner)
    _bind_parameters(machine, function, call, scope)
    if machine.run:
        machine.served.add(function)
    if machine.run and matches("host_check_name", function.name):
        machine.attempt(Items(call.inputs), Danger.HOST)
    validates = machine.stack[-1].validates or matches("checking_name", function.name)
    frame, breaks, before = Frame(closure, call.at, validates), machine.breaks, machine.checks
    machine.stack.append(frame)
    machine.breaks = []
    machine.evaluate(function.body, scope)
    if machine.leaving is None:
        frame.returns.append((Known(None, None, machine.checks), machine.checks))
    machine.stack.pop()
    machine.leaving, machine.breaks = None, breaks
    machine.checks = frozenset.intersection(*(checks for _, checks in frame.returns)) if frame.returns else before
    return join([under(value, checks) for value, checks in frame.returns])


def _bind_parameters(machine: Machine, function: n.Function, call: Invocation, scope: Scope) -> None:
    args, named = list(call.args), dict(call.named)
    rest = named.pop(_REST, None)
    for parameter in function.parameters:
        value: Value
        if parameter.gathers == "*":
            value, args = Items(args), []
        elif parameter.gathers:
            value = Record(named, rest=rest)
        elif args or parameter.name in named:
            value = args.pop(0) if args else named.pop(parameter.name)
        else:
            value = members.read(machine, rest, Known(parameter.name), parameter.at) if rest else ABSENT
        if value is UNKNOWN and parameter.annotation:
            value = _typed(machine, machine.evaluate(parameter.annotation, scope))
        machine.bind(parameter.target, machine.or_default(value, parameter.default, scope), scope)


def _typed(machine: Machine, annotation: Value) -> Value:
    if isinstance(annotation, Class):
        return instance_of(machine, annotation)
    if isinstance(annotation, Symbol) and not annotation.is_global and annotation.library != "typing":
        return annotation
    return UNKNOWN


def instance_of(machine: Machine, kind: Class) -> Value:
    """Some instance, for code whose caller is not known."""
    if kind.sample is None:
        kind.sample = Record(type=kind, rest=UNKNOWN)
        _initialise(machine, kind.sample, Invocation((), nowhere(kind.scope), {_REST: UNKNOWN}))
    return kind.sample


def construct(machine: Machine, kind: Class, call: Invocation) -> Value:
    base = members.outside_base(kind)
    if base and base.library == "enum":
        return call.argument(0) if isinstance(call.argument(0), Known) else UNKNOWN
    if machine.libraries.language == "go" and len(call.args) == 1:
        # A conversion. It can give a function methods, which is how one comes to satisfy an interface.
        is_adapter = kind.fields and isinstance(call.args[0], Closure)
        return Record({"__call__": call.args[0]}, kind) if is_adapter else call.args[0]
    if base and base.is_global and len(call.args) == 1 and not kind.node.body:
        return call.args[0]  # A subclass of `str` or the like that adds nothing.
    kind.sample = instance = Record(type=kind, at=call.at)
    _initialise(machine, instance, call)
    return instance


def _initialise(machine: Machine, target: Record | Super, call: Invocation) -> None:
    instance = target.instance if isinstance(target, Super) else target
    if isinstance(target, Record) and isinstance(target.type, Class):
        for ancestor in reversed(target.type.lineage):
            if isinstance(ancestor, Class) and isinstance(fields := ancestor.fields.get(n.FIELD_INITIALISER), Closure):
                apply(machine, replace(fields, receiver=target), Invocation((), call.at))
    if constructor := members.defined(machine, target, n.CONSTRUCTOR):
        apply(machine, constructor, call)
    elif isinstance(instance, Record) and isinstance(instance.type, Class):
        names = [field.name for field, _ in instance.type.declared()]
        instance.fields |= dict(zip(names, call.args, strict=False))
        instance.fields |= {name: value for name, value in call.named.items() if name != _REST}
        if rest := call.named.get(_REST):
            instance.rest = rest
            if taints_of(rest):
                instance.fields |= {name: members.read(machine, rest, Known(name), call.at) for name in names}
        if base := members.outside_base(target):
            apply(machine, base, call)
        if after := members.defined(machine, instance, "__post_init__"):
            apply(machine, after, Invocation((), call.at))
