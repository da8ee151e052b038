"""Python, read with the standard library's parser."""

# The handlers are named after the classes of `ast`.
# ruff: noqa: N802, N815

import ast
import sys
import warnings
from collections.abc import Iterable, Sequence

from mcptrust.source.syntax import nodes as n
from mcptrust.source.syntax.code import Code, Place
from mcptrust.source.syntax.lowering import Lowering, attribute, negation, operation
from mcptrust.source.syntax.newer_python import respell
from mcptrust.text.document import UnreadableError

_OPERATORS: dict[type[ast.AST], str] = {ast.Add: "+", ast.Mod: "%", ast.Div: "/", ast.BitOr: "|", ast.And: "and"}
_OPERATORS |= {ast.Or: "or", ast.Eq: "==", ast.NotEq: "!=", ast.Is: "is", ast.IsNot: "is not"}
_OPERATORS |= {ast.In: "in", ast.NotIn: "not in"}


def lower(code: Code) -> n.Module:
    try:
        tree = _parse(code.data)
    except SyntaxError as error:
        try:
            tree = _parse(respell(code.data))
        except SyntaxError:
            version = f"{sys.version_info.major}.{sys.version_info.minor}"
            raise UnreadableError(f"it is not valid Python {version}", code.path, error.lineno) from None
    lowering = _Python(code)
    lowering.module.body = lowering.lower_all(tree.body)
    return lowering.module


def _parse(data: bytes) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(data.decode())
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError from error


class _Python(Lowering[ast.AST]):
    def __init__(self, code: Code) -> None:
        super().__init__(code)
        self._outer_names: set[str] = set()
        self._in_class = False

    def kind(self, node: ast.AST) -> str:
        return type(node).__name__.removeprefix("Async")

    def place(self, node: ast.AST) -> Place:
        code = self.module.code
        if not isinstance(node, ast.expr | ast.stmt | ast.arg):
            return Place(code)
        starts = code.line_starts
        end = starts[(node.end_lineno or node.lineno) - 1] + (node.end_col_offset or 0)
        return Place(code, starts[node.lineno - 1] + node.col_offset, end)

    def children(self, node: ast.AST) -> Iterable[ast.AST]:
        return (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr | ast.stmt))

    def block(self, body: Sequence[ast.stmt]) -> n.Block:
        return n.Block(self.lower_all(body))

    def bind(self, target: ast.expr, value: n.Node) -> n.Assign:
        is_outer = isinstance(target, ast.Name) and target.id in self._outer_names
        return self.assign(self.lower(target), value, declares=not is_outer)

    def on_Constant(self, node: ast.Constant) -> n.Node:
        value = node.value.decode("latin-1") if isinstance(node.value, bytes) else node.value
        if isinstance(value, str):
            return self.string(value, node)
        if value is None or (isinstance(value, int | float) and abs(value) < 2**63):
            return n.Const(value, self.place(node))
        return n.NOTHING

    def on_JoinedStr(self, node: ast.JoinedStr) -> n.Node:
        # Where the parts stand differs between Python versions; where the whole does, does not.
        parts = [self.string(str(v.value), node) if isinstance(v, ast.Constant) else self.lower(v) for v in node.values]
        return n.Operation("text", parts)

    def on_Name(self, node: ast.Name) -> n.Node:
        return n.Name(node.id)

    def on_Attribute(self, node: ast.Attribute) -> n.Node:
        match node.value:
            case ast.Call(func=ast.Name(id="super")):
                return n.Name("super") if node.attr == "__init__" else attribute(n.Name("super"), node.attr)
        return attribute(self.lower(node.value), node.attr, self.place(node))

    def on_Subscript(self, node: ast.Subscript) -> n.Node:
        if isinstance(node.slice, ast.Slice):
            bounds = (node.slice.lower, node.slice.upper, node.slice.step)
            return n.Operation(
                "slice", [self.lower(node.value), *(self.lower(b) if b else n.Const(None) for b in bounds)]
            )
        return n.Member(self.lower(node.value), self.lower(node.slice), True, self.place(node))

    def on_Starred(self, node: ast.Starred) -> n.Node:
        return n.Spread(self.lower(node.value))

    def on_Call(self, node: ast.Call) -> n.Node:
        callee, args = self.lower(node.func), self.lower_all(node.args)
        named = []
        for keyword in node.keywords:
            named.append((keyword.arg, self.lower(keyword.value)))
            self.label(n.Const(keyword.arg), named[-1][1])
        return n.Call(callee, args, self.place(node), named)

    def on_BinOp(self, node: ast.BinOp) -> n.Node:
        if isinstance(node.op, ast.Sub | ast.BitAnd) and _is_set(node.left):
            # Such a set is built to be tested: it is empty if the text holds only the characters that it may.
            method = "issubset" if isinstance(node.op, ast.Sub) else "isdisjoint"
            return negation(self._set_test(method, node.left, node.right))
        rights, left = [node.right], node.left
        while isinstance(left, ast.BinOp) and type(left.op) is type(node.op):
            rights.append(left.right)
            left = left.left
        return operation(_OPERATORS.get(type(node.op), ""), *self.lower_all([left, *reversed(rights)]))

    def on_BoolOp(self, node: ast.BoolOp) -> n.Node:
        return operation(_OPERATORS[type(node.op)], *self.lower_all(node.values))

    def on_UnaryOp(self, node: ast.UnaryOp) -> n.Node:
        operand = self.lower(node.operand)
        if isinstance(node.op, ast.USub) and isinstance(operand, n.Const) and isinstance(operand.value, int | float):
            return n.Const(-operand.value, self.place(node))
        return negation(operand) if isinstance(node.op, ast.Not) else n.Operation("other", [operand])

    def on_Compare(self, node: ast.Compare) -> n.Node:
        if isinstance(node.ops[0], ast.LtE | ast.Lt) and _is_set(node.left):
            return self._set_test("issubset", node.left, node.comparators[0])
        operator = _OPERATORS.get(type(node.ops[0]), "<") if len(node.ops) == 1 else "<"
        return operation(operator, *self.lower_all([node.left, *node.comparators]))

    def _set_test(self, method: str, subject: ast.expr, other: ast.expr) -> n.Node:
        return n.Call(attribute(self.lower(subject), method), [self.lower(other)], self.place(subject))

    def on_List(self, node: ast.List | ast.Tuple | ast.Set) -> n.Node:
        return n.ListOf(self.lower_all(node.elts))

    on_Tuple = on_Set = on_List

    def on_Dict(self, node: ast.Dict) -> n.Node:
        entries = []
        for key, value in zip(node.keys, node.values, strict=True):
            entries.append((self.lower(key) if key else None, self.lower(value)))
            self.label(entries[-1][0] or n.NOTHING, entries[-1][1])
        return n.RecordOf(entries, self.place(node))

    def on_ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp) -> n.Node:
        return self._comprehension(self.lower(node.elt), node.generators)

    on_SetComp = on_GeneratorExp = on_ListComp

    def on_DictComp(self, node: ast.DictComp) -> n.Node:
        pairs = self._comprehension(n.ListOf(self.lower_all([node.key, node.value])), node.generators)
        return n.Call(n.Name("dict"), [pairs], self.place(node))

    def _comprehension(self, element: n.Node, generators: Sequence[ast.comprehension]) -> n.Node:
        for generator in reversed(generators):
            if generator.ifs:
                element = n.Branch([(operation("and", *self.lower_all(generator.ifs)), element)], n.Exit(n.Leave.BREAK))
            element = n.Loop(self.lower(generator.target), self.lower(generator.iter), element)
            if generator is not generators[0]:
                element = n.Spread(element)
        return element

    def on_Await(self, node: ast.Await | ast.Expr | ast.FormattedValue | ast.Yield) -> n.Node:
        return self.lower(node.value)

    on_Expr = on_FormattedValue = on_Await

    def on_Yield(self, node: ast.Yield) -> n.Node:
        return n.Call(n.Name("<yield>"), [self.lower(node.value)], self.place(node))

    def on_Assign(self, node: ast.Assign) -> n.Node:
        value = self.lower(node.value)
        for target in node.targets:
            value = self.bind(target, value)
        return value

    def on_AnnAssign(self, node: ast.AnnAssign | ast.NamedExpr) -> n.Node:
        return self.bind(node.target, self.lower(node.value)) if node.value else n.NOTHING

    on_NamedExpr = on_AnnAssign

    def on_TypeAlias(self, node: ast.AST) -> n.Node:
        name, *_, value = self.children(node)
        return n.Assign(self.lower(name), n.Deferred(self.lower(value)))

    def on_AugAssign(self, node: ast.AugAssign) -> n.Node:
        operator = _OPERATORS.get(type(node.op), "")
        return self.bind(node.target, operation(operator, self.lower(node.target), self.lower(node.value)))

    def on_Global(self, node: ast.Global | ast.Nonlocal) -> n.Node:
        self._outer_names.update(node.names)
        return n.NOTHING

    on_Nonlocal = on_Global

    def on_Import(self, node: ast.Import) -> n.Node:
        steps: list[n.Node] = []
        for alias in node.names:
            top = alias.name.partition(".")[0]
            if not alias.asname and top != alias.name:
                steps.append(self.imported(alias.name))
            steps.append(n.Assign(n.Name(alias.asname or top), self.imported(alias.name if alias.asname else top)))
        return n.Block(steps)

    def on_ImportFrom(self, node: ast.ImportFrom) -> n.Node:
        module = "." * node.level + (node.module or "")
        return n.Block([n.Assign(n.Name(a.asname or a.name), self.imported(module, a.name)) for a in node.names])

    def on_If(self, node: ast.If) -> n.Node:
        arms = [(self.lower(node.test), self.block(node.body))]
        while len(node.orelse) == 1 and isinstance(node.orelse[0], ast.If):
            node = node.orelse[0]
            arms.append((self.lower(node.test), self.block(node.body)))
        return n.Branch(arms, self.block(node.orelse) if node.orelse else None)

    def on_IfExp(self, node: ast.IfExp) -> n.Node:
        return n.Branch([(self.lower(node.test), self.lower(node.body))], self.lower(node.orelse))

    def on_Assert(self, node: ast.Assert) -> n.Node:
        return n.Branch([(negation(self.lower(node.test)), n.Exit(n.Leave.RAISE))])

    def on_Match(self, node: ast.Match) -> n.Node:
        arms = []
        for case in node.cases:
            guard = [self.lower(case.guard)] if case.guard else []
            arms.append((operation("and", self._pattern(case.pattern), *guard), self.block(case.body)))
        return n.Block([n.Assign(n.SUBJECT, self.lower(node.subject)), n.Branch(arms)])

    def _pattern(self, pattern: ast.pattern) -> n.Node:
        if isinstance(pattern, ast.MatchValue):
            return operation("==", n.SUBJECT, self.lower(pattern.value))
        if isinstance(pattern, ast.MatchOr):
            return operation("or", *map(self._pattern, pattern.patterns))
        names = [part.name for part in ast.walk(pattern) if isinstance(part, ast.MatchAs) and part.name]
        always = isinstance(pattern, ast.MatchAs) and pattern.pattern is None
        return n.Block([*(n.Assign(n.Name(name), n.SUBJECT) for name in names), n.Const(True) if always else n.NOTHING])

    def on_For(self, node: ast.For) -> n.Node:
        loop = n.Loop(self.lower(node.target), self.lower(node.iter), self.block(node.body), scoped=False)
        return n.Block([loop, n.Branch([(n.NOTHING, self.block(node.orelse))])]) if node.orelse else loop

    def on_While(self, node: ast.While) -> n.Node:
        loop = n.Loop(None, self.lower(node.test), self.block(node.body), scoped=False)
        return n.Block([loop, self.block(node.orelse)])

    def on_With(self, node: ast.With) -> n.Node:
        entered = []
        for item in node.items:
            value = self.lower(item.context_expr)
            entered.append(self.bind(item.optional_vars, value) if item.optional_vars else value)
        return n.Block([*entered, *self.lower_all(node.body)])

    def on_Try(self, node: ast.Try) -> n.Node:
        attempt = n.Attempt(self.block(node.body + node.orelse), [self.block(one.body) for one in node.handlers])
        return n.Block([attempt, *self.lower_all(node.finalbody)])

    on_TryStar = on_Try

    def on_Return(self, node: ast.Return) -> n.Node:
        return n.Exit(n.Leave.RETURN, self.lower(node.value) if node.value else None)

    def on_Raise(self, node: ast.Raise) -> n.Node:
        return n.Exit(n.Leave.RAISE, self.lower(node.exc))

    def on_Break(self, node: ast.AST) -> n.Node:
        return n.Exit(n.Leave.BREAK)

    on_Continue = on_Break

    def on_Lambda(self, node: ast.Lambda) -> n.Node:
        body = n.Exit(n.Leave.RETURN, self.lower(node.body))
        return n.Function("", self._parameters(node.args), body, self.place(node))

    def on_FunctionDef(self, node: ast.FunctionDef) -> n.Node:
        marks = {getattr(one, "id", None) or getattr(one, "attr", None) for one in node.decorator_list}
        parameters = self._parameters(node.args)
        is_method = self._in_class and "staticmethod" not in marks and parameters and not parameters[0].gathers
        receiver = parameters.pop(0).name if is_method else ""
        start = self.module.code.data.find(node.name.encode(), self.place(node).start + len("def"))
        at = Place(self.module.code, start, start + len(node.name.encode())) if start >= 0 else self.place(node)
        body, doc = self._body(node.body, in_class=False)
        is_getter = bool(marks & {"property", "cached_property"})
        value: n.Node = n.Function(node.name, parameters, n.Block(body), at, receiver, doc, is_getter)
        if "setter" in marks:
            return value
        for decorator in reversed(node.decorator_list):
            value = n.Call(self.lower(decorator), [value], self.place(decorator), decorates=True)
        return n.Assign(n.Name(n.CONSTRUCTOR if is_method and node.name == "__init__" else node.name), value)

    def on_ClassDef(self, node: ast.ClassDef) -> n.Node:
        body, doc = self._body(node.body, in_class=True)
        fields = []
        for statement, lowered in zip(node.body, body, strict=True):
            if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
                default = lowered.value if isinstance(lowered, n.Assign) else None
                name, at = n.Name(statement.target.id), self.place(statement.target)
                fields.append(n.Parameter(name, at, self.lower(statement.annotation), default))
        value: n.Node = n.Class(node.name, self.lower_all(node.bases), body, fields, doc)
        for decorator in reversed(node.decorator_list):
            value = n.Call(self.lower(decorator), [value], self.place(decorator), decorates=True)
        return n.Assign(n.Name(node.name), value)

    def _body(self, statements: Sequence[ast.stmt], in_class: bool) -> tuple[list[n.Node], n.Const | None]:
        outer = self._outer_names, self._in_class
        self._outer_names, self._in_class = set(), in_class
        body = self.lower_all(statements)
        self._outer_names, self._in_class = outer
        return body, body[0] if isinstance(body[0], n.Const) and isinstance(body[0].value, str) else None

    def _parameters(self, spec: ast.arguments) -> list[n.Parameter]:
        positional = spec.posonlyargs + spec.args
        defaults = [None] * (len(positional) - len(spec.defaults)) + spec.defaults
        declared: list[tuple[ast.arg | None, ast.expr | None, str]] = [
            *((arg, default, "") for arg, default in zip(positional, defaults, strict=True)),
            (spec.vararg, None, "*"),
            *((arg, default, "") for arg, default in zip(spec.kwonlyargs, spec.kw_defaults, strict=True)),
            (spec.kwarg, None, "**"),
        ]
        return [
            n.Parameter(
                n.Name(arg.arg),
                self.place(arg),
                self.lower(arg.annotation) if arg.annotation else None,
                self.lower(default) if default else None,
                gathers,
            )
            for arg, default, gathers in declared
            if arg
        ]


def _is_set(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in ("set", "frozenset")
