"""What the three front ends share as they turn a syntax tree into the language-neutral one."""

import re
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from tree_sitter import Node as Syntax

from mcptrust.source.syntax import nodes as n
from mcptrust.source.syntax.code import Code, Place
from mcptrust.source.syntax.treesitter import errors
from mcptrust.text.limits import MAX_DEPTH

_OPERATORS = {"===": "==", "is": "==", "&&": "and", "||": "or", "??": "or", "<": "compare", ">": "compare"}
_OPERATORS |= {"<=": "compare", ">=": "compare", "instanceof": "compare"}
_OPERATORS |= {same: same for same in ("+", "%", "/", "|", "==", "in", "and", "or")}
_NEGATED = {"!=": "==", "!==": "==", "is not": "==", "not in": "in"}
_TESTS_FOR_CONTENT = {">": True, "!=": True, "!==": True, "==": False, "===": False}
_CHAINED = ("+", "||", "&&", "or", "and", "|", "/", "%")
_NUMBER = re.compile(r"-?\d{1,18}(\.\d{1,18})?|0x[0-9a-fA-F]{1,15}")


class Lowering:
    """A subclass has a method `on_<type>` for each type of syntax node that means something to the analysis."""

    arithmetic: ClassVar[tuple[str, ...]] = ("%", "/", "|")
    """Operators that only compute numbers. Python also formats text, joins paths and merges with these."""
    _handlers: ClassVar[dict[str, Callable[[Any, Syntax], n.Node]]]

    def __init_subclass__(cls) -> None:
        cls._handlers = {name[3:]: getattr(cls, name) for name in dir(cls) if name.startswith("on_")}

    def __init__(self, code: Code, root: Syntax) -> None:
        self.module = n.Module(code)
        self.module.skipped = [self.place(node) for node in errors(root, code.data)]
        self._depth = 0

    def lower(self, node: Syntax | None) -> n.Node:
        if node is None:
            return n.NOTHING
        return self.nested(node, self._handlers.get(node.type, Lowering.other))

    def nested(self, node: Syntax, handler: Callable[[Any, Syntax], n.Node]) -> n.Node:
        depth = self._depth
        if depth > MAX_DEPTH:
            self.module.skipped.append(self.place(node))
            return n.NOTHING
        self._depth = depth + 1
        try:
            return handler(self, node)
        except (IndexError, ValueError):
            # A node with an error in it may lack a part that the grammar promises.
            if not node.has_error:
                raise
            self.module.skipped.append(self.place(node))
            return n.NOTHING
        finally:
            self._depth = depth

    def lower_all(self, nodes: Iterable[Syntax | None]) -> list[n.Node]:
        return [self.lower(node) for node in nodes]

    def place(self, node: Syntax) -> Place:
        return Place(self.module.code, node.start_byte, node.end_byte)

    def children(self, node: Syntax | None) -> list[Syntax]:
        return [child for child in node.named_children if not child.is_extra or child.is_error] if node else []

    def text(self, node: Syntax | None) -> str:
        return self.module.code.data[node.start_byte : node.end_byte].decode(errors="replace") if node else ""

    def field(self, node: Syntax, name: str) -> n.Node:
        return self.lower(node.child_by_field_name(name))

    def field_text(self, node: Syntax, name: str) -> str:
        return self.text(node.child_by_field_name(name))

    def other(self, node: Syntax) -> n.Node:
        return n.Operation("other", self.lower_all(self.children(node)))

    def inner(self, node: Syntax) -> n.Node:
        """The value of a node that only wraps another."""
        return self.lower(next(iter(self.children(node)), None))

    def sequence(self, node: Syntax) -> n.Node:
        return n.Block(self.lower_all(self.children(node)))

    def spread(self, node: Syntax) -> n.Node:
        return n.Spread(self.inner(node))

    def ignored(self, node: Syntax) -> n.Node:
        return n.NOTHING

    def on_ERROR(self, node: Syntax) -> n.Node:  # noqa: N802
        """How its parts belong together is not known, so each may or may not run."""
        return n.Block([n.Branch([(n.NOTHING, part)]) for part in self.lower_all(self.children(node))])

    def on_identifier(self, node: Syntax) -> n.Node:
        return n.Name(self.text(node))

    def on_true(self, node: Syntax) -> n.Node:
        return n.Const(node.type == "true", self.place(node))

    def on_null(self, node: Syntax) -> n.Node:
        return n.Const(None, self.place(node))

    def on_number(self, node: Syntax) -> n.Node:
        text = self.text(node).replace("_", "")
        if _NUMBER.fullmatch(text):
            value = float(text) if "." in text else int(text, 16 if "x" in text else 10)
            return n.Const(value, self.place(node))
        return n.NOTHING

    def on_break_statement(self, node: Syntax) -> n.Node:
        return n.Exit(n.Leave.BREAK)

    def on_continue_statement(self, node: Syntax) -> n.Node:
        return n.Exit(n.Leave.CONTINUE)

    on_false = on_true
    on_nil = on_undefined = on_none = on_null
    on_int_literal = on_float_literal = on_integer = on_float = on_number
    on_parenthesized_expression = on_expression_statement = inner

    def on_binary_expression(self, node: Syntax) -> n.Node:
        """A chain of one operator becomes one node, so that its length does not count as depth."""
        operator = self.field_text(node, "operator")
        rights, left = [node.child_by_field_name("right")], node.child_by_field_name("left")
        while operator in _CHAINED and left and left.type == node.type:
            if self.field_text(left, "operator") != operator:
                break
            rights.append(left.child_by_field_name("right"))
            left = left.child_by_field_name("left")
        return operation("" if operator in self.arithmetic else operator, *self.lower_all([left, *reversed(rights)]))

    def switch(self, subject: n.Node, cases: Iterable[tuple[list[n.Node], n.Node]]) -> n.Node:
        """Each case has its tests of `SUBJECT` and its body. One with no test is the default."""
        arms, otherwise = [], None
        for tests, body in cases:
            if tests:
                arms.append((operation("or", *tests), body))
            else:
                otherwise = body
        return n.Switch(n.Block([n.Assign(n.SUBJECT, subject), n.Branch(arms, otherwise)], scoped=True))

    def string(self, value: str, node: Syntax) -> n.Const:
        literal = n.Const(value, self.place(node))
        self.module.strings.append(("", literal))
        return literal

    def label(self, key: n.Node, value: n.Node) -> None:
        """Remember what the literal that was just lowered is called: a name can give a secret away."""
        key = key.key if isinstance(key, n.Member) else key
        strings = self.module.strings
        if strings and strings[-1][1] is value and isinstance(key, n.Name | n.Const):
            strings[-1] = (key.id if isinstance(key, n.Name) else str(key.value), strings[-1][1])

    def assign(self, target: n.Node, value: n.Node, declares: bool = True) -> n.Assign:
        self.label(target, value)
        if isinstance(target, n.Name) and not declares:
            self.module.reassigned.add(target.id)
        elif isinstance(target, n.Member) and isinstance(target.key, n.Const):
            self.module.reassigned.add(str(target.key.value))
        return n.Assign(target, value, declares)

    def imported(self, module: str, name: str | None = None) -> n.Import:
        self.module.imports.append(n.Import(module, name))
        return self.module.imports[-1]


def operation(operator: str, *operands: n.Node) -> n.Operation:
    """An operator as any of the languages spells it."""
    match operands:
        case (n.Call(callee=n.Name(id="len"), args=[sized]), n.Const(value=0)) | (
            n.Member(owner=sized, key=n.Const(value="length")),
            n.Const(value=0),
        ) if operator in _TESTS_FOR_CONTENT:
            is_empty = n.Operation("is empty", [sized])
            return negation(is_empty) if _TESTS_FOR_CONTENT[operator] else is_empty
    if operator in _NEGATED:
        return negation(n.Operation(_NEGATED[operator], operands))
    return n.Operation(_OPERATORS.get(operator, "other"), operands)


def negation(test: n.Node) -> n.Operation:
    return n.Operation("not", (test,))


def attribute(owner: n.Node, name: str, at: Place | None = None) -> n.Member:
    return n.Member(owner, n.Const(name), at=at)


def type_test(subject: n.Node, names: Iterable[str], at: Place) -> n.Node:
    """Whether the subject has one of the named types, as a call of Python's `isinstance` would ask."""
    return n.Call(n.Name("<has type>"), [subject, n.ListOf([n.Const(name) for name in names])], at)
