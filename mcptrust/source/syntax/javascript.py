"""JavaScript and TypeScript, as written or as compilers emit them. Every module is lowered to CommonJS."""

import re
from collections.abc import Sequence

from tree_sitter import Node as Syntax

from mcptrust.source.syntax import nodes as n
from mcptrust.source.syntax.code import Code
from mcptrust.source.syntax.lowering import Lowering, attribute, negation, operation, type_test
from mcptrust.source.syntax.treesitter import parse, unescape

_EXPORTS = n.Name("exports")
_THIS = n.Name("this")
_HOISTED = ("import_statement", "function_declaration", "generator_function_declaration")
_ENDS_A_CASE = ("break_statement", "return_statement", "throw_statement", "continue_statement")
_PASSES_MODULE = ("__importStar", "__toESM", "_interopRequireWildcard")
_PASSES_DEFAULT = ("__importDefault", "_interopRequireDefault")
_NAME_LIKE_OPERATOR = re.compile(rb"(\n[ \t]*)i(?=n(?:stanceof)?[_$0-9])")
"""The grammar takes a line that starts with `in_stock` to go on with `in`. It parses with that letter masked."""


def lower(code: Code) -> n.Module:
    if code.path.endswith((".ts", ".mts", ".cts", ".tsx")):
        import tree_sitter_typescript as typescript

        grammar = typescript.language_tsx() if code.path.endswith("x") else typescript.language_typescript()
    else:
        import tree_sitter_javascript

        grammar = tree_sitter_javascript.language()
    root = parse(code.data, grammar)
    if root.has_error:
        root = parse(_NAME_LIKE_OPERATOR.sub(rb"\1_", code.data), grammar)
    lowering = _JavaScript(code, root)
    lowering.module.body = lowering.statements(lowering.children(root))
    return lowering.module


class _JavaScript(Lowering):
    on_this = on_super = on_shorthand_property_identifier_pattern = Lowering.on_identifier
    on_as_expression = on_satisfies_expression = on_non_null_expression = Lowering.inner
    on_await_expression = on_yield_expression = on_computed_property_name = on_else_clause = Lowering.inner
    on_sequence_expression = on_lexical_declaration = on_variable_declaration = on_type_assertion = Lowering.sequence
    on_spread_element = on_rest_pattern = Lowering.spread
    on_interface_declaration = on_type_alias_declaration = on_ambient_declaration = Lowering.ignored
    on_function_signature = on_type_annotation = on_type_arguments = Lowering.ignored

    def statements(self, nodes: Sequence[Syntax]) -> list[n.Node]:
        def runs_late(node: Syntax) -> bool:
            return (node.child_by_field_name("declaration") or node).type not in _HOISTED

        return self.lower_all(sorted(nodes, key=runs_late))

    def on_statement_block(self, node: Syntax) -> n.Node:
        return n.Block(self.statements(self.children(node)), scoped=True)

    def on_string(self, node: Syntax) -> n.Node:
        return self.string(unescape(self.text(node)[1:-1]), node)

    def on_template_string(self, node: Syntax) -> n.Node:
        data, start = self.module.code.data, node.start_byte + 1
        parts: list[n.Node] = []
        for hole in node.named_children:
            if hole.type == "template_substitution":
                parts += [self.string(unescape(data[start : hole.start_byte].decode()), node), self.inner(hole)]
                start = hole.end_byte
        last = self.string(unescape(data[start : node.end_byte - 1].decode()), node)
        return n.Operation("text", [*parts, last]) if parts else last

    def on_regex(self, node: Syntax) -> n.Node:
        return n.Call(n.Name("RegExp"), [n.Const(self.field_text(node, "pattern"))], self.place(node))

    def on_property_identifier(self, node: Syntax) -> n.Node:
        return n.Const(self.text(node), self.place(node))

    on_private_property_identifier = on_property_identifier

    def on_meta_property(self, node: Syntax) -> n.Node:
        return n.Name("import.meta")

    def on_member_expression(self, node: Syntax) -> n.Node:
        return attribute(self.field(node, "object"), self.field_text(node, "property"), self.place(node))

    def on_subscript_expression(self, node: Syntax) -> n.Node:
        return n.Member(self.field(node, "object"), self.field(node, "index"), True, self.place(node))

    def on_array(self, node: Syntax) -> n.Node:
        return n.ListOf(self.lower_all(self.children(node)))

    on_array_pattern = on_array

    def on_object(self, node: Syntax) -> n.Node:
        return n.RecordOf([self._entry(child) for child in self.children(node)], self.place(node))

    on_object_pattern = on_object

    def _entry(self, node: Syntax) -> tuple[n.Node | None, n.Node]:
        if node.type in ("pair", "pair_pattern"):
            key, value = self.field(node, "key"), self.field(node, "value")
            self.label(key, value)
            return key, value
        if node.type == "method_definition":
            return self.field(node, "name"), self.on_function_expression(node)
        if node.type == "object_assignment_pattern":
            return n.Const(self.field_text(node, "left")), self.on_assignment_pattern(node)
        if node.type.startswith("shorthand"):
            return self.on_property_identifier(node), self.on_identifier(node)
        return None, self.inner(node)

    def on_assignment_pattern(self, node: Syntax) -> n.Node:
        return n.Assign(self.field(node, "left"), self.field(node, "right"))

    def on_variable_declarator(self, node: Syntax) -> n.Node:
        value = node.child_by_field_name("value")
        lowered = self.lower(value) if value else n.Const(None)
        if isinstance(lowered, n.Class):
            lowered.name = self.field_text(node, "name")
        return self.assign(self.field(node, "name"), lowered)

    def on_assignment_expression(self, node: Syntax) -> n.Node:
        return self.assign(self.field(node, "left"), self.field(node, "right"), declares=False)

    def on_augmented_assignment_expression(self, node: Syntax) -> n.Node:
        target = self.field(node, "left")
        value = operation(self.field_text(node, "operator")[:-1], target, self.field(node, "right"))
        return self.assign(target, value, declares=False)

    def on_update_expression(self, node: Syntax) -> n.Node:
        return self.assign(self.field(node, "argument"), n.NOTHING, declares=False)

    def on_unary_expression(self, node: Syntax) -> n.Node:
        operator, operand = self.field_text(node, "operator"), self.field(node, "argument")
        if operator == "void":
            return n.Block([operand, n.Const(None)])
        if operator == "-" and isinstance(operand, n.Const):
            return self.on_number(node)
        return negation(operand) if operator == "!" else n.Block([operand, n.NOTHING])

    def on_binary_expression(self, node: Syntax) -> n.Node:
        left, operator = node.child_by_field_name("left"), self.field_text(node, "operator")
        is_typeof = left and left.type == "unary_expression" and self.field_text(left, "operator") == "typeof"
        if left and is_typeof and operator in ("==", "===", "!=", "!=="):
            test = type_test(self.field(left, "argument"), [self.field_text(node, "right")[1:-1]], self.place(node))
            return negation(test) if operator.startswith("!") else test
        return super().on_binary_expression(node)

    def on_ternary_expression(self, node: Syntax) -> n.Node:
        arm = self.field(node, "condition"), self.field(node, "consequence")
        return n.Branch([arm], self.field(node, "alternative"))

    def on_call_expression(self, node: Syntax) -> n.Node:
        callee = node.child_by_field_name("function") or node.child_by_field_name("constructor")
        given, at = node.child_by_field_name("arguments"), self.place(node)
        if given and given.type == "template_string":
            # The tag gets the values apart from the text, as a parameterised query does.
            return n.Call(n.Name("<tagged>"), [self.lower(callee), self.lower(given)], at)
        args = self.lower_all(self.children(given))
        name = self.text(callee).removeprefix("tslib_1.") if callee and callee.end_byte - callee.start_byte < 32 else ""
        match args:
            case [n.Const(value=str(module)), *_] if name in ("require", "__require", "import"):
                return self.imported(module)
            case [n.Import(module=module)] if name in _PASSES_DEFAULT:
                return n.RecordOf([(n.Const("default"), n.Import(module, "default"))], at)
            case [module_value, *_] if name in _PASSES_MODULE:
                return module_value
            case [n.Name() as target, n.RecordOf(entries=entries)] if name == "__export" and _is_zod(entries):
                return n.Assign(target, n.Import("zod"), declares=False)
            case [source, target] if name == "__exportStar":
                return n.Call(attribute(n.Name("Object"), "assign"), [target, source], at)
            case [_, passed, _, n.Function() as generator] if name == "__awaiter":
                generator.receiver = ""
                return n.Call(generator, [n.Spread(passed)] if isinstance(passed, n.Name) else [], at)
        return n.Call(n.Name(name) if name in ("import", "require") else self.lower(callee), args, at)

    on_new_expression = on_call_expression

    def on_function_expression(self, node: Syntax) -> n.Function:
        declared = self.children(node.child_by_field_name("parameters"))
        if lone := node.child_by_field_name("parameter"):
            declared = [lone]
        declared = [one for one in declared if self.field_text(one, "pattern") != "this"]
        parameters = [self._parameter(one) for one in declared]
        body = self.field(node, "body")
        if not (isinstance(body, n.Block) and body.scoped):
            body = n.Exit(n.Leave.RETURN, body)
        kept = [
            n.Assign(attribute(_THIS, parameter.name), parameter.target)
            for parameter, one in zip(parameters, declared, strict=True)
            if any(child.type in ("accessibility_modifier", "readonly") for child in one.children)
        ]
        return n.Function(
            self.field_text(node, "name"),
            parameters,
            n.Block([*kept, body]) if kept else body,
            self.place(node),
            receiver="" if node.type == "arrow_function" else "this",
            is_getter=node.type == "method_definition" and any(child.type == "get" for child in node.children),
        )

    on_arrow_function = on_generator_function = on_function_expression

    def _parameter(self, node: Syntax) -> n.Parameter:
        target = self.lower(node.child_by_field_name("pattern") or node)
        default = self.field(node, "value") if node.child_by_field_name("value") else None
        if isinstance(target, n.Assign):
            return n.Parameter(target.target, self.place(node), default=target.value)
        if isinstance(target, n.Spread):
            return n.Parameter(target.value, self.place(node), gathers="*")
        declared_type = self.field_text(node, "type").lstrip(": ")
        annotation = n.Name(declared_type) if declared_type.isidentifier() else None
        return n.Parameter(target, self.place(node), annotation, default)

    def on_function_declaration(self, node: Syntax) -> n.Node:
        return n.Assign(n.Name(self.field_text(node, "name")), self.on_function_expression(node))

    on_generator_function_declaration = on_function_declaration

    def on_class(self, node: Syntax) -> n.Node:
        bases: list[n.Node] = []
        for clause in (c for part in node.named_children if part.type == "class_heritage" for c in self.children(part)):
            if clause.type != "implements_clause":
                bases.append(
                    self.lower(clause.child_by_field_name("value") if clause.type == "extends_clause" else clause)
                )
        body: list[n.Node] = []
        initialisers: list[n.Node] = []
        for member in self.children(node.child_by_field_name("body")):
            name = self.field_text(member, "name") or self.field_text(member, "property")
            if member.type == "method_definition":
                target = n.Name(n.CONSTRUCTOR if name == "constructor" else name)
                method = self.on_function_expression(member)
                body.append(method if any(c.type == "set" for c in member.children) else n.Assign(target, method))
            elif member.type == "class_static_block":
                body.append(self.field(member, "body"))
            elif any(child.type == "static" for child in member.children):
                body.append(self.assign(n.Name(name), self.field(member, "value")))
            elif member.child_by_field_name("value"):
                initialisers.append(self.assign(attribute(_THIS, name), self.field(member, "value")))
        if initialisers:
            fields = n.Function("", (), n.Block(initialisers), self.place(node), receiver="this")
            body.append(n.Assign(n.Name(n.FIELD_INITIALISER), fields))
        return n.Class(self.field_text(node, "name"), bases, body)

    def on_class_declaration(self, node: Syntax) -> n.Node:
        return n.Assign(n.Name(self.field_text(node, "name")), self.on_class(node))

    on_abstract_class_declaration = on_class_declaration

    def on_enum_declaration(self, node: Syntax) -> n.Node:
        members = self.children(node.child_by_field_name("body"))
        entries = [(self.lower(one.child_by_field_name("name") or one), self.field(one, "value")) for one in members]
        return n.Assign(n.Name(self.field_text(node, "name")), n.RecordOf(entries, self.place(node)))

    def on_import_statement(self, node: Syntax) -> n.Node:
        clause = self.children(node)[0]
        module = self.text(node.child_by_field_name("source") or clause.child_by_field_name("source"))[1:-1]
        if any(child.type == "type" for child in node.children):
            return n.NOTHING
        steps: list[n.Node] = [self.imported(module)]
        for part in self.children(clause):
            if part.type == "identifier":
                steps.append(n.Assign(self.lower(part), n.Import(module, "default")))
            elif part.type == "namespace_import":
                steps.append(n.Assign(self.inner(part), n.Import(module)))
            elif part.type == "named_imports":
                steps += [n.Assign(n.Name(alias), n.Import(module, name)) for name, alias in self._specifiers(part)]
        return n.Block(steps)

    def _specifiers(self, node: Syntax) -> list[tuple[str, str]]:
        names = [(self.field_text(one, "name"), self.field_text(one, "alias")) for one in self.children(node)]
        return [(name.strip("\"'"), (alias or name).strip("\"'")) for name, alias in names]

    def on_export_statement(self, node: Syntax) -> n.Node:
        words = {child.type: child for child in node.children}
        if "type" in words or "ERROR" in words:
            return n.NOTHING
        if declaration := node.child_by_field_name("declaration"):
            lowered = self.lower(declaration)
            assigns = lowered.body if isinstance(lowered, n.Block) else [lowered]
            names = [name for one in assigns if isinstance(one, n.Assign) for name in _declared(one.target)]
            exports = [n.Assign(attribute(_EXPORTS, "default" if "default" in words else x.id), x) for x in names]
            return n.Block([lowered, *exports])
        module = self.field_text(node, "source")[1:-1]
        if clause := words.get("export_clause"):
            return n.Block(
                [
                    n.Assign(
                        attribute(_EXPORTS, alias), self.imported(module, name) if module else n.Deferred(n.Name(name))
                    )
                    for name, alias in self._specifiers(clause)
                ]
            )
        if namespace := words.get("namespace_export"):
            return n.Assign(attribute(_EXPORTS, self.text(self.children(namespace)[0])), self.imported(module))
        if module:
            return n.Call(attribute(n.Name("Object"), "assign"), [_EXPORTS, self.imported(module)], self.place(node))
        return n.Assign(attribute(_EXPORTS, "default"), self.lower(next(reversed(self.children(node)), None)))

    def on_if_statement(self, node: Syntax) -> n.Node:
        arms = []
        rest: Syntax | None = node
        while rest and rest.type == "if_statement":
            arms.append((self.field(rest, "condition"), self.field(rest, "consequence")))
            rest = next(iter(self.children(rest.child_by_field_name("alternative"))), None)
        return n.Branch(arms, self.lower(rest) if rest else None)

    def on_switch_statement(self, node: Syntax) -> n.Node:
        cases: list[tuple[list[n.Node], n.Node]] = []
        following: list[n.Node] = []
        for case in reversed(self.children(node.child_by_field_name("body"))):
            statements = case.children_by_field_name("body")
            last = [one for statement in statements[-1:] for one in (statement, *self.children(statement)[-1:])]
            body = self.statements(statements) + ([] if any(one.type in _ENDS_A_CASE for one in last) else following)
            tests: list[n.Node] = [operation("==", self.field(case, "value"), n.SUBJECT)]
            cases.append((tests if case.type == "switch_case" else [], n.Block(body)))
            following = body if not statements else [cases[-1][1]]
        return self.switch(self.field(node, "value"), reversed(cases))

    def on_for_in_statement(self, node: Syntax) -> n.Node:
        over = "keys" if self.field_text(node, "operator") == "in" else "values"
        return n.Loop(self.field(node, "left"), self.field(node, "right"), self.field(node, "body"), over)

    def on_for_statement(self, node: Syntax) -> n.Node:
        start = n.Block([self.field(node, part) for part in ("initializer", "increment", "condition")])
        return n.Block([n.Loop(None, start, self.field(node, "body"))], scoped=True)

    on_while_statement = on_do_statement = on_for_statement

    def on_try_statement(self, node: Syntax) -> n.Node:
        handlers: list[n.Node] = []
        if handler := node.child_by_field_name("handler"):
            caught = n.Assign(self.field(handler, "parameter"), n.NOTHING)
            handlers.append(n.Block([caught, self.field(handler, "body")], scoped=True))
        return n.Block([n.Attempt(self.field(node, "body"), handlers), self.field(node, "finalizer")])

    def on_return_statement(self, node: Syntax) -> n.Node:
        return n.Exit(n.Leave.RETURN, self.inner(node) if self.children(node) else None)

    def on_throw_statement(self, node: Syntax) -> n.Node:
        return n.Exit(n.Leave.RAISE, self.inner(node))


def _is_zod(exports: Sequence[tuple[n.Node | None, n.Node]]) -> bool:
    """Whether a bundler's table of exports is zod's. Its schemas are better read as calls than followed inside."""
    return {"ZodString", "object", "string"} <= {key.value for key, _ in exports if isinstance(key, n.Const)}


def _declared(target: n.Node) -> list[n.Name]:
    match target:
        case n.Name():
            return [target]
        case n.ListOf(items=items):
            return [name for item in items for name in _declared(item)]
        case n.RecordOf(entries=entries):
            return [name for _, item in entries for name in _declared(item)]
    return []
