"""Python. Its grammar is tree-sitter's, so the result does not depend on the interpreter that runs the scan."""

import re
import unicodedata
from collections.abc import Sequence

import tree_sitter_python
from tree_sitter import Node as Syntax

from mcptrust.source.syntax import nodes as n
from mcptrust.source.syntax.code import Code
from mcptrust.source.syntax.lowering import Lowering, attribute, negation, operation
from mcptrust.source.syntax.treesitter import parse

_ESCAPE = re.compile(
    r"""\\(?:[\n\\'"abfnrtv]|[0-3]?[0-7]{1,2}|N\{[A-Za-z0-9 -]{1,99}\}"""
    r"|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})"
)
_GATHERS = {"list_splat_pattern": "*", "dictionary_splat_pattern": "**"}
_SET_TESTS = {"-": "issubset", "&": "isdisjoint"}


def lower(code: Code) -> n.Module:
    root = parse(code.data, tree_sitter_python.language())
    lowering = _Python(code, root)
    lowering.module.body = lowering.lower_all(lowering.children(root))
    return lowering.module


def _unescape(escape: re.Match[str]) -> str:
    return escape[0].encode().decode("unicode_escape", errors="replace")


class _Python(Lowering):
    arithmetic = ()
    on_block = on_with_clause = Lowering.sequence
    on_await = on_type = on_as_pattern_target = on_with_item = Lowering.inner
    on_list_splat = on_list_splat_pattern = Lowering.spread
    on_boolean_operator = Lowering.on_binary_expression
    on_future_import_statement = on_pass_statement = on_ellipsis = Lowering.ignored

    def __init__(self, code: Code, root: Syntax) -> None:
        super().__init__(code, root)
        self._outer_names: set[str] = set()
        self._in_class = False

    def name(self, node: Syntax | None) -> str:
        """Python takes look-alike letters in a name for the plain ones."""
        text = self.text(node)
        return text if text.isascii() else unicodedata.normalize("NFKC", text)

    def bind(self, target: Syntax | None, value: n.Node) -> n.Assign:
        lowered = self.lower(target)
        return self.assign(lowered, value, not (isinstance(lowered, n.Name) and lowered.id in self._outer_names))

    def on_identifier(self, node: Syntax) -> n.Node:
        return n.Name(self.name(node))

    def on_expression_statement(self, node: Syntax) -> n.Node:
        return self.inner(node) if node.named_child_count == 1 else self.sequence(node)

    def on_string(self, node: Syntax) -> n.Node:
        parts: list[n.Node] = []
        text = ""
        for literal in self.children(node) if node.type == "concatenated_string" else [node]:
            start, *pieces = literal.named_children
            prefix = self.text(start).lower()
            for piece in pieces:
                if piece.type == "interpolation":
                    parts += [*([self.string(text, node)] if text else []), self.field(piece, "expression")]
                    text = ""
                elif piece.type == "string_content":
                    content = self.text(piece)
                    content = content.replace("{{", "{").replace("}}", "}") if "f" in prefix else content
                    text += content if "r" in prefix or "\\" not in content else _ESCAPE.sub(_unescape, content)
        last = [self.string(text, node)] if text or not parts else []
        return n.Operation("text", [*parts, *last]) if parts else last[0]

    on_concatenated_string = on_string

    def on_attribute(self, node: Syntax) -> n.Node:
        owner, name = self.field(node, "object"), self.name(node.child_by_field_name("attribute"))
        match owner:
            case n.Call(callee=n.Name(id="super")):
                return n.Name("super") if name == "__init__" else attribute(n.Name("super"), name)
            case n.Spread():
                # The grammar can take `*a.b` for `(*a).b`, and likewise for an index or a call.
                return n.Spread(attribute(owner.value, name, self.place(node)))
        return attribute(owner, name, self.place(node))

    def on_member_type(self, node: Syntax) -> n.Node:
        owner, name = self.children(node)
        return attribute(self.lower(owner), self.name(name), self.place(node))

    def on_subscript(self, node: Syntax) -> n.Node:
        value, *keys = self.children(node)
        keys = self.children(keys[0]) if node.type == "generic_type" else keys
        written = self.lower(value)
        owner = written.value if isinstance(written, n.Spread) else written
        lowered: n.Node
        if len(keys) == 1 and keys[0].type == "slice":
            lowered = n.Operation("slice", [owner, *self._bounds(keys[0])])
        else:
            key = self.lower(keys[0]) if len(keys) == 1 else n.ListOf(self.lower_all(keys))
            lowered = n.Member(owner, key, True, self.place(node))
        return lowered if owner is written else n.Spread(lowered)

    on_generic_type = on_subscript

    def _bounds(self, node: Syntax) -> list[n.Node]:
        bounds: list[n.Node] = [n.Const(None)]
        for child in node.children:
            if child.type == ":":
                bounds.append(n.Const(None))
            elif not child.is_extra:
                bounds[-1] = self.lower(child)
        return bounds

    def on_call(self, node: Syntax) -> n.Node:
        callee, given = self.field(node, "function"), node.child_by_field_name("arguments")
        args: list[n.Node] = []
        named: list[tuple[str | None, n.Node]] = []
        for one in [given] if given and given.type == "generator_expression" else self.children(given):
            if one.type == "keyword_argument":
                named.append((self.name(one.child_by_field_name("name")), self.field(one, "value")))
                self.label(n.Const(named[-1][0]), named[-1][1])
            elif one.type == "dictionary_splat":
                named.append((None, self.inner(one)))
            else:
                args.append(self.lower(one))
        if isinstance(callee, n.Spread):
            return n.Spread(n.Call(callee.value, args, self.place(node), named))
        return n.Call(callee, args, self.place(node), named)

    def on_binary_operator(self, node: Syntax) -> n.Node:
        method, left = _SET_TESTS.get(self.field_text(node, "operator")), node.child_by_field_name("left")
        if method and left and self._is_set(left):
            # Such a set is built to be tested: it is empty if the text holds only the characters that it may.
            return negation(self._set_test(method, left, node.child_by_field_name("right")))
        return self.on_binary_expression(node)

    def on_union_type(self, node: Syntax) -> n.Node:
        return operation("|", *self.lower_all(self.children(node)))

    def on_not_operator(self, node: Syntax) -> n.Node:
        return negation(self.field(node, "argument"))

    def on_unary_operator(self, node: Syntax) -> n.Node:
        number = self.on_number(node)
        return self.other(node) if number is n.NOTHING else number

    def on_comparison_operator(self, node: Syntax) -> n.Node:
        operands, operator = self.children(node), node.children_by_field_name("operators")[0].type
        if operator in ("<", "<=") and self._is_set(operands[0]):
            return self._set_test("issubset", operands[0], operands[1])
        return operation(operator if len(operands) == 2 else "<", *self.lower_all(operands))

    def _is_set(self, node: Syntax) -> bool:
        return node.type == "call" and self.field_text(node, "function") in ("set", "frozenset")

    def _set_test(self, method: str, subject: Syntax, other: Syntax | None) -> n.Node:
        return n.Call(attribute(self.lower(subject), method), [self.lower(other)], self.place(subject))

    def on_list(self, node: Syntax) -> n.Node:
        return n.ListOf(self.lower_all(self.children(node)))

    on_tuple = on_set = on_expression_list = on_pattern_list = on_tuple_pattern = on_list_pattern = on_list

    def on_dictionary(self, node: Syntax) -> n.Node:
        entries: list[tuple[n.Node | None, n.Node]] = []
        for entry in self.children(node):
            if entry.type == "pair":
                key, value = self.field(entry, "key"), self.field(entry, "value")
                self.label(key, value)
                entries.append((key, value))
            else:
                entries.append((None, self.inner(entry)))
        return n.RecordOf(entries, self.place(node))

    def on_list_comprehension(self, node: Syntax) -> n.Node:
        body, *clauses = self.children(node)
        element = self.lower(body)
        for clause in reversed(clauses):
            if clause.type == "if_clause":
                element = n.Branch([(self.inner(clause), element)], n.Exit(n.Leave.CONTINUE))
            else:
                element = n.Loop(self.field(clause, "left"), self.field(clause, "right"), element)
                element = element if clause is clauses[0] else n.Spread(element)
        return element

    on_set_comprehension = on_generator_expression = on_list_comprehension
    on_pair = on_list

    def on_dictionary_comprehension(self, node: Syntax) -> n.Node:
        return n.Call(n.Name("dict"), [self.on_list_comprehension(node)], self.place(node))

    def on_yield(self, node: Syntax) -> n.Node:
        return n.Call(n.Name("<yield>"), [self.inner(node)], self.place(node))

    def on_assignment(self, node: Syntax) -> n.Node:
        value = node.child_by_field_name("right")
        return self.bind(node.child_by_field_name("left"), self.lower(value)) if value else n.NOTHING

    def on_named_expression(self, node: Syntax) -> n.Node:
        return self.bind(node.child_by_field_name("name"), self.field(node, "value"))

    def on_as_pattern(self, node: Syntax) -> n.Node:
        return self.bind(node.child_by_field_name("alias"), self.inner(node))

    def on_augmented_assignment(self, node: Syntax) -> n.Node:
        value = operation(self.field_text(node, "operator")[:-1], self.field(node, "left"), self.field(node, "right"))
        return self.bind(node.child_by_field_name("left"), value)

    def on_type_alias_statement(self, node: Syntax) -> n.Node:
        name = self.field_text(node, "left").partition("[")[0]
        return n.Assign(n.Name(name), n.Deferred(self.field(node, "right")))

    def on_global_statement(self, node: Syntax) -> n.Node:
        self._outer_names.update(map(self.name, self.children(node)))
        return n.NOTHING

    on_nonlocal_statement = on_global_statement

    def _imported_names(self, node: Syntax) -> list[tuple[str, str]]:
        """Each name with its alias, if it has one."""
        return [
            (self._dotted(one.child_by_field_name("name") or one), self.name(one.child_by_field_name("alias")))
            for one in node.children_by_field_name("name")
        ]

    def _dotted(self, node: Syntax | None) -> str:
        return "".join(self.name(node).replace("\\", "").split())

    def on_import_statement(self, node: Syntax) -> n.Node:
        steps: list[n.Node] = []
        for name, alias in self._imported_names(node):
            top = name.partition(".")[0]
            if not alias and top != name:
                steps.append(self.imported(name))
            steps.append(n.Assign(n.Name(alias or top), self.imported(name if alias else top)))
        return n.Block(steps)

    def on_import_from_statement(self, node: Syntax) -> n.Node:
        module, names = self._dotted(node.child_by_field_name("module_name")), self._imported_names(node) or [("*", "")]
        return n.Block([n.Assign(n.Name(alias or name), self.imported(module, name)) for name, alias in names])

    def on_if_statement(self, node: Syntax) -> n.Node:
        clauses = [node, *node.children_by_field_name("alternative")]
        last = clauses.pop() if clauses[-1].type == "else_clause" else None
        arms = [(self.field(one, "condition"), self.field(one, "consequence")) for one in clauses]
        return n.Branch(arms, self.field(last, "body") if last else None)

    def on_else_clause(self, node: Syntax) -> n.Node:
        return self.lower(self.children(node)[-1])

    on_finally_clause = on_except_clause = on_else_clause

    def on_conditional_expression(self, node: Syntax) -> n.Node:
        body, test, otherwise = self.lower_all(self.children(node))
        return n.Branch([(test, body)], otherwise)

    def on_assert_statement(self, node: Syntax) -> n.Node:
        test, *message = self.lower_all(self.children(node))
        return n.Branch([(negation(test), n.Exit(n.Leave.RAISE, *message[:1]))])

    def on_match_statement(self, node: Syntax) -> n.Node:
        arms = []
        for case in self.children(node.child_by_field_name("body")):
            patterns = [self._pattern(one) for one in self.children(case) if one.type == "case_pattern"]
            guard = [self.inner(one) for one in case.children_by_field_name("guard")]
            arms.append((operation("and", *patterns, *guard), self.field(case, "consequence")))
        return n.Block([n.Assign(n.SUBJECT, self.field(node, "subject")), n.Branch(arms)])

    def _pattern(self, pattern: Syntax) -> n.Node:
        parts = self.children(pattern)
        if pattern.type in ("case_pattern", "union_pattern"):
            return operation("or", *(self.nested(one, _Python._pattern) for one in parts)) if parts else n.Const(True)
        if pattern.type in ("dotted_name", "identifier"):
            value: n.Node = self.lower(parts[0] if parts else pattern)
            if len(parts) <= 1:
                return n.Block([n.Assign(value, n.SUBJECT), n.Const(True)])
            for part in parts[1:]:
                value = attribute(value, self.name(part))
            return operation("==", n.SUBJECT, value)
        if pattern.type in ("string", "integer"):
            return operation("==", n.SUBJECT, self.lower(pattern))
        captures = parts[1:] if pattern.type in ("class_pattern", "keyword_pattern") else parts
        return n.Block([*(self.nested(one, _Python._pattern) for one in captures), n.NOTHING])

    def on_for_statement(self, node: Syntax) -> n.Node:
        source = self.lower(node.child_by_field_name("right") or node.child_by_field_name("condition"))
        target = self.field(node, "left") if node.type == "for_statement" else None
        loop = n.Loop(target, source, self.field(node, "body"), scoped=False)
        otherwise = node.child_by_field_name("alternative")
        return n.Block([loop, n.Branch([(n.NOTHING, self.lower(otherwise))])]) if otherwise else loop

    on_while_statement = on_for_statement
    on_with_statement = Lowering.sequence

    def on_try_statement(self, node: Syntax) -> n.Node:
        parts: dict[str, list[n.Node]] = {"except_clause": [], "finally_clause": [], "": []}
        for part in self.children(node):
            parts.get(part.type, parts[""]).append(self.lower(part))
        return n.Block([n.Attempt(n.Block(parts[""]), parts["except_clause"]), *parts["finally_clause"]])

    def on_return_statement(self, node: Syntax) -> n.Node:
        return n.Exit(n.Leave.RETURN, self.inner(node) if self.children(node) else None)

    def on_raise_statement(self, node: Syntax) -> n.Node:
        return n.Exit(n.Leave.RAISE, self.sequence(node))

    def on_lambda(self, node: Syntax) -> n.Node:
        return n.Function(
            "", self._parameters(node), n.Exit(n.Leave.RETURN, self.field(node, "body")), self.place(node)
        )

    def on_decorated_definition(self, node: Syntax) -> n.Node:
        *decorators, definition = self.children(node)
        decorators = [self.children(one)[0] for one in decorators]
        if definition.type == "class_definition":
            return self.on_class_definition(definition, decorators)
        return self.on_function_definition(definition, decorators)

    def _decorated(self, value: n.Node, decorators: Sequence[Syntax]) -> n.Node:
        for decorator in reversed(decorators):
            value = n.Call(self.lower(decorator), [value], self.place(decorator), decorates=True)
        return value

    def on_function_definition(self, node: Syntax, decorators: Sequence[Syntax] = ()) -> n.Node:
        kinds = {self.text(one).rpartition(".")[2] for one in decorators}
        parameters, written = self._parameters(node), node.child_by_field_name("name") or node
        is_method = self._in_class and "staticmethod" not in kinds and parameters and not parameters[0].gathers
        receiver, name = parameters.pop(0).name if is_method else "", self.name(written)
        body, doc = self._body(node, in_class=False)
        is_getter = bool(kinds & {"property", "cached_property"})
        function = n.Function(
            name, parameters, n.Block(body), self.place(written), receiver, doc, is_getter, self.place(node)
        )
        if "setter" in kinds:
            return function
        target = n.Name(n.CONSTRUCTOR if is_method and name == "__init__" else name)
        return n.Assign(target, self._decorated(function, decorators))

    def on_class_definition(self, node: Syntax, decorators: Sequence[Syntax] = ()) -> n.Node:
        body, doc = self._body(node, in_class=True)
        fields = []
        for statement, lowered in zip(self.children(node.child_by_field_name("body")), body, strict=True):
            for one in self.children(statement)[:1]:
                target = one.child_by_field_name("left")
                if target and target.type == "identifier" and one.child_by_field_name("type"):
                    default = lowered.value if isinstance(lowered, n.Assign) else None
                    fields.append(n.Parameter(self.lower(target), self.place(target), self.field(one, "type"), default))
        bases = [
            one for one in self.children(node.child_by_field_name("superclasses")) if one.type != "keyword_argument"
        ]
        name = self.name(node.child_by_field_name("name"))
        return n.Assign(
            n.Name(name), self._decorated(n.Class(name, self.lower_all(bases), body, fields, doc), decorators)
        )

    def _body(self, definition: Syntax, in_class: bool) -> tuple[list[n.Node], n.Const | None]:
        outer = self._outer_names, self._in_class
        self._outer_names, self._in_class = set(), in_class
        body = self.lower_all(self.children(definition.child_by_field_name("body")))
        self._outer_names, self._in_class = outer
        return body, body[0] if body and isinstance(body[0], n.Const) and isinstance(body[0].value, str) else None

    def _parameters(self, definition: Syntax) -> list[n.Parameter]:
        declared = self.children(definition.child_by_field_name("parameters"))
        return [self._parameter(one) for one in declared if not one.type.endswith("_separator")]

    def _parameter(self, node: Syntax) -> n.Parameter:
        written = self.children(node)[0] if node.type.endswith("_parameter") else node
        annotation, default = node.child_by_field_name("type"), node.child_by_field_name("value")
        at = self.place(written)
        return n.Parameter(
            n.Name(self.name(written).lstrip("* ")),
            at._replace(end=annotation.end_byte) if annotation else at,
            self.lower(annotation) if annotation else None,
            self.lower(default) if default else None,
            _GATHERS.get(written.type, ""),
        )
