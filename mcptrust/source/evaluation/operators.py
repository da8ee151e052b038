"""Operators, on constants and on placeholders."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from mcptrust.source.evaluation import guards, members, paths
from mcptrust.source.evaluation.machine import Machine
from mcptrust.source.evaluation.taint import NO_CHECKS, Checks
from mcptrust.source.evaluation.text import concatenate, formatted
from mcptrust.source.evaluation.values import (
    ABSENT,
    UNKNOWN,
    Class,
    Closure,
    Either,
    Invocation,
    Items,
    Known,
    Record,
    Scope,
    Symbol,
    Text,
    Unknown,
    Value,
    checks_if_empty,
    derived,
    join,
    options,
    taints_of,
    truth,
    verdict,
)
from mcptrust.source.syntax import nodes as n
from mcptrust.source.syntax.code import Place

_MAX_PAIRS = 64
_BUILDING = ("text", "+", "%", "/", "|", "in", "slice")
"""The operators whose cost grows with their operands."""


def operate(machine: Machine, node: n.Operation, scope: Scope) -> Value:
    if node.operator in ("and", "or"):
        return _logical(machine, node, scope)
    operands = [machine.evaluate(operand, scope) for operand in node.operands]
    if node.operator in _BUILDING:
        operands = [machine.scanned(one) for one in operands]
    match node.operator:
        case "text":
            return machine.created(concatenate(operands))
        case "+":
            return machine.created(_sum(operands))
        case "%":
            return machine.created(reduce(_percent, operands))
        case "/":
            return paths.joined(operands)
        case "|":
            return _union(operands, Place(scope.module.code))
        case "not":
            return _decision(machine, *reversed(truth(operands[0])))
        case "is empty":
            return _decision(machine, checks_if_empty(operands[0]), NO_CHECKS)
        case "==":
            return _equality(machine, *operands)
        case "in":
            return guards.membership(machine, *operands)
        case "compare":
            proved = NO_CHECKS.union(*(side or () for operand in operands for side in truth(operand)))
            return _decision(machine, proved, proved)
        case "slice":
            return sliced(operands[0], *operands[1:3])
    return UNKNOWN


def _decision(machine: Machine, if_true: Checks | None, if_false: Checks | None) -> Value:
    if if_true is None or if_false is None:
        return Known(if_false is None, None, machine.checks.union(if_true or (), if_false or ()))
    return verdict(machine.checks | if_true, machine.checks | if_false)


def _logical(machine: Machine, node: n.Operation, scope: Scope) -> Value:
    """Each operand that may end the chain gives its value; the next is reached only if it did not."""
    ends_on, before = node.operator == "or", machine.checks
    results: list[Value] = []
    for index, operand in enumerate(node.operands):
        value = machine.evaluate(operand, scope)
        is_last = index == len(node.operands) - 1
        for one in options(value):
            if isinstance(one, Known):
                ends = is_last or bool(one.value) == ends_on
                results += [_with_checks(one, machine.checks)] if ends else []
            elif is_last or (one is not ABSENT and truth(one)[not ends_on] is not None):
                results.append(one if ends_on or is_last else Known(None, None, machine.checks | checks_if_empty(one)))
        goes_on = truth(value)[ends_on]
        if goes_on is None:
            for skipped in node.operands[index + 1 :]:
                machine.postpone(skipped, scope)
            break
        if is_last and machine.checks != before:
            results.append(Known(not ends_on, None, machine.checks | goes_on))
        machine.checks |= goes_on
    machine.checks = before
    return join(results or [ABSENT])


def _with_checks(known: Known, checks: Checks) -> Known:
    if checks <= known.checks:
        return known
    return (
        Known(known.value, known.at, known.checks | checks)
        if type(known) is Known
        else replace(known, checks=known.checks | checks)
    )


def _equality(machine: Machine, left: Value, right: Value) -> Value:
    if machine.run and all(not isinstance(one, Known) or one.value for one in (left, right)):
        machine.note_host(derived(left, right))
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Either) and (checks := guards.equality(one, other)):
            return _decision(machine, checks, NO_CHECKS)
    if len(options(left)) * len(options(right)) > _MAX_PAIRS:
        return _decision(machine, NO_CHECKS, NO_CHECKS)
    pairs = [(one, other) for one in options(left) for other in options(right)]
    results = [_equal(machine, *pair) for pair in pairs]
    # Where a check's own result is among the options, a placeholder beside it must not cancel what it proved.
    proven = [one for one in results if isinstance(one, Known) and one.checks > machine.checks]
    decided = {one.value for one in proven}
    rest = [
        one for result in results for one in options(result) if not (isinstance(one, Known) and one.value in decided)
    ]
    return join([*proven, *rest, *(one for one in results if isinstance(one, Known))])


def _equal(machine: Machine, left: Value, right: Value) -> Value:
    if isinstance(left, Known) and not isinstance(right, Known):
        left, right = right, left
    if isinstance(right, Known):
        if isinstance(left, Known):
            machine.deciding.update(one.value for one in (left, right) if isinstance(one.value, str))
            return Known(left.value == right.value, None, machine.checks | left.checks | right.checks)
        if isinstance(left, Record | Items | Closure | Class | Text) and right.value is None:
            return Known(False, None, machine.checks)
    return _decision(machine, guards.equality(left, right), NO_CHECKS)


def _sum(operands: Sequence[Value]) -> Value:
    if any(isinstance(one, Items) for operand in operands for one in options(operand)):
        return Items([element for operand in operands for element in members.elements_of(operand)])
    if any(isinstance(operand, Known) and not isinstance(operand.value, str) for operand in operands[:2]):
        is_text = any(isinstance(one, Known) and isinstance(one.value, str) for one in operands)
        return concatenate(operands) if is_text else derived(*operands)
    return concatenate(operands)


def _percent(template: Value, values: Value) -> Value:
    if isinstance(template, Known) and not isinstance(template.value, str):
        return UNKNOWN
    fill = partial(formatted, args=values.values if isinstance(values, Items) else [values])
    return join([fill(one, named=values.fields if isinstance(values, Record) else {}) for one in options(template)])


def _union(operands: Sequence[Value], at: Place) -> Value:
    if any(isinstance(operand, Record) for operand in operands):
        merged = Record()
        for operand in operands:
            members.merge(merged, operand)
        return merged
    if any(isinstance(operand, Items) for operand in operands):
        return _sum(operands)
    return Symbol(taints_of(*operands), "typing", "Union", call=Invocation(operands, at, name="Union"))


def sliced(whole: Value, start: Value = ABSENT, end: Value = ABSENT) -> Value:
    bounds = [bound.value if isinstance(bound, Known) else None for bound in (start, end)]
    first, last = (bound if isinstance(bound, int) else None for bound in bounds)
    if isinstance(whole, Items):
        return Items(whole.values[first:last])
    is_exact = not any(isinstance(bound, Unknown) and bound is not ABSENT for bound in (start, end))
    if isinstance(whole, Known) and isinstance(whole.value, str) and is_exact:
        return Known(whole.value[first:last], whole.at)
    return whole
