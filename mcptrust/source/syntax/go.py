"""Go. Pointers are lowered to what they point at, and a struct type to a class."""

import re
from dataclasses import replace

import tree_sitter_go
from tree_sitter import Node as Syntax

from mcptrust.source.syntax import nodes as n
from mcptrust.source.syntax.code import Code
from mcptrust.source.syntax.lowering import Lowering, attribute, negation, operation, type_test
from mcptrust.source.syntax.treesitter import parse, unescape

_TAG = re.compile(r'(\w{1,40}):"((?:[^"\\]|\\.)*)"')
_NEW_OF_VALUE = re.compile(rb'new\((?=[-\d"`]|[*!]?[\w.]{1,80}(?:\(| [-+*/=!<>]))')
_LISTS = ("slice_type", "array_type", "implicit_length_array_type")


def lower(code: Code) -> n.Module:
    # The grammar wants a type after `new`, but Go also takes a value. Under another name it is an ordinary call.
    root = parse(_NEW_OF_VALUE.sub(b"nEw(", code.data), tree_sitter_go.language())
    lowering = _Go(code, root)
    module = lowering.module
    for node in lowering.children(root):
        lowered = lowering.lower(node)
        if node.type == "import_declaration":
            module.prelude.append(lowered)
        elif node.type in ("const_declaration", "var_declaration", "type_declaration"):
            module.body += _deferred(lowered)
        else:
            module.body.append(lowered)
    return module


def _deferred(node: n.Node) -> list[n.Node]:
    if isinstance(node, n.Block):
        return [one for part in node.body for one in _deferred(part)]
    if isinstance(node, n.Assign) and isinstance(node.target, n.Name):
        return [n.Assign(node.target, n.Deferred(node.value))]
    return [node]


class _Go(Lowering):
    on_type_identifier = on_field_identifier = on_package_identifier = Lowering.on_identifier
    on_pointer_type = on_generic_type = on_parenthesized_type = on_literal_element = Lowering.inner
    on_type_assertion_expression = on_go_statement = on_defer_statement = Lowering.inner
    on_variadic_argument = Lowering.spread
    on_type_instantiation_expression = Lowering.inner
    on_package_clause = on_function_type = on_interface_type = on_channel_type = Lowering.ignored

    on_statement_list = on_import_declaration = on_import_spec_list = on_type_declaration = Lowering.sequence
    on_const_declaration = on_var_declaration = on_var_spec_list = Lowering.sequence

    def on_block(self, node: Syntax) -> n.Node:
        return n.Block(self.lower_all(self.children(node)), scoped=True)

    def on_import_spec(self, node: Syntax) -> n.Node:
        path, alias = self.field_text(node, "path")[1:-1], self.field_text(node, "name")
        name = alias or re.sub(r"[./]v\d+$", "", path).rpartition("/")[2].removeprefix("go-")
        imported = self.imported(path, "*" if alias == "." else None)
        return imported if alias == "_" else n.Assign(n.Name(name), imported)

    def on_interpreted_string_literal(self, node: Syntax) -> n.Node:
        text = self.text(node)[1:-1]
        # Go's `\x` and octal escapes are bytes of UTF-8, not characters.
        runs = re.split(r"((?<!\\)(?:\\x[89a-fA-F][0-9a-fA-F]|\\[23][0-7]{2})+)", text)
        parts = [unescape(run) for run in runs]
        parts[1::2] = [part.encode("latin-1").decode(errors="replace") for part in parts[1::2]]
        return self.string("".join(parts), node)

    on_rune_literal = on_interpreted_string_literal

    def on_raw_string_literal(self, node: Syntax) -> n.Node:
        return self.string(self.text(node)[1:-1], node)

    def on_selector_expression(self, node: Syntax) -> n.Node:
        return attribute(self.field(node, "operand"), self.field_text(node, "field"), self.place(node))

    def on_qualified_type(self, node: Syntax) -> n.Node:
        return attribute(self.field(node, "package"), self.field_text(node, "name"))

    def on_slice_type(self, node: Syntax) -> n.Node:
        return n.Member(n.Name("list"), self.field(node, "element"), indexed=True)

    on_array_type = on_slice_type

    def on_map_type(self, node: Syntax) -> n.Node:
        return n.Name("dict")

    def on_index_expression(self, node: Syntax) -> n.Node:
        return n.Member(self.field(node, "operand"), self.field(node, "index"), True, self.place(node))

    def on_slice_expression(self, node: Syntax) -> n.Node:
        bounds = (node.child_by_field_name(name) for name in ("start", "end", "capacity"))
        return n.Operation(
            "slice", [self.field(node, "operand"), *(self.lower(b) if b else n.Const(None) for b in bounds)]
        )

    def on_unary_expression(self, node: Syntax) -> n.Node:
        operator, operand = self.field_text(node, "operator"), self.field(node, "operand")
        if operator == "-":
            return n.Block([operand, self.on_number(node)])
        return negation(operand) if operator == "!" else operand

    def on_call_expression(self, node: Syntax) -> n.Node:
        given = self.children(node.child_by_field_name("arguments"))
        if given and _NEW_OF_VALUE.match(self.module.code.data, node.start_byte):
            return self.lower(given[0])
        if given and self.field_text(node, "function") in ("make", "new"):
            return self._literal(given[0], None, node)
        callee = self.field(node, "function")
        if not given and "Schema" in self.field_text(node, "function").partition("[")[0]:
            # In `WithInputSchema[T]()`, the type is all that is given. The grammar takes a bare name for an index.
            if isinstance(callee, n.Member) and callee.indexed:
                return n.Call(callee.owner, [callee.key], self.place(node))
            given = [self.children(one)[0] for one in self.children(node.child_by_field_name("type_arguments"))]
        return n.Call(callee, self.lower_all(given), self.place(node))

    def on_type_conversion_expression(self, node: Syntax) -> n.Node:
        kind = node.child_by_field_name("type")
        if kind and kind.type == "generic_type":
            # The grammar cannot tell `F[T](x)` from a conversion.
            return n.Call(self.lower(kind), [self.field(node, "operand")], self.place(node))
        return self.field(node, "operand")

    def on_composite_literal(self, node: Syntax) -> n.Node:
        return self._literal(node.child_by_field_name("type"), node.child_by_field_name("body"), node)

    def on_literal_value(self, node: Syntax) -> n.Node:
        return self._literal(None, node, node)

    def _literal(self, kind: Syntax | None, body: Syntax | None, whole: Syntax) -> n.Node:
        elements = self.children(body)
        of = kind and (kind.child_by_field_name("element") or kind.child_by_field_name("value"))
        if kind and kind.type in _LISTS:
            return n.ListOf([self._element(element, of) for element in elements])
        is_map = bool(kind and kind.type == "map_type")
        entries: list[tuple[n.Node | None, n.Node]] = []
        for index, element in enumerate(elements):
            key: n.Node = n.Const(index)
            if written := element.child_by_field_name("key"):
                is_field = not is_map and self.text(written).isidentifier()
                key = n.Const(self.text(written), self.place(written)) if is_field else self.lower(written)
            entries.append((key, self._element(element.child_by_field_name("value") or element, of)))
            self.label(key, entries[-1][1])
        return n.RecordOf(entries, self.place(whole), None if is_map or not kind else self.lower(kind))

    def _element(self, element: Syntax, kind: Syntax | None) -> n.Node:
        """An element may leave out the type that its container gives."""
        inner = next(iter(self.children(element)), None)
        if inner and inner.type == "literal_value" and kind:
            return self.nested(inner, lambda _, body: self._literal(kind, body, body))
        return self.lower(element)

    def on_struct_type(self, node: Syntax) -> n.Node:
        bases, fields = [], []
        for declared in self.children(self.children(node)[0]):
            names = declared.children_by_field_name("name")
            if not names:
                bases.append(self.field(declared, "type"))
            fields += [self._struct_field(name, declared) for name in names]
        return n.Class("", bases, (), fields)

    def _struct_field(self, name: Syntax, declared: Syntax) -> n.Parameter:
        field = n.Parameter(self.lower(name), self.place(name), self.field(declared, "type"))
        written = declared.child_by_field_name("tag")
        if written and isinstance(tag := self.lower(written), n.Const):
            tags = {key: unescape(text) for key, text in _TAG.findall(str(tag.value))}
            field.alias, _, options = tags.get("json", "").partition(",")
            field.default = n.NOTHING if "omit" in options else None
            text = tags.get("jsonschema_description") or tags.get("jsonschema") or tags.get("description")
            field.doc = n.Const(re.sub(r"^(required,)?description=", "", text), tag.at) if text else None
        return field

    def on_type_spec(self, node: Syntax) -> n.Node:
        name, kind = self.field_text(node, "name"), self.field(node, "type")
        return n.Assign(
            n.Name(name), replace(kind, name=name) if isinstance(kind, n.Class) else n.Class(name, [kind], ())
        )

    def on_type_alias(self, node: Syntax) -> n.Node:
        return n.Assign(self.field(node, "name"), self.field(node, "type"))

    def on_var_spec(self, node: Syntax) -> n.Node:
        names = self.lower_all(name for name in node.children_by_field_name("name") if name.is_named)
        if values := node.child_by_field_name("value"):
            return self._assignment(names, self.children(values), declares=True)
        kind = node.child_by_field_name("type")
        is_plain = not kind or self.text(kind) in ("string", "error", "bool", "int", "any")
        return n.Block([n.Assign(name, n.NOTHING if is_plain else self._literal(kind, None, node)) for name in names])

    on_const_spec = on_var_spec

    def on_short_var_declaration(self, node: Syntax) -> n.Node:
        targets = self.lower_all(self.children(node.child_by_field_name("left")))
        values = self.children(node.child_by_field_name("right"))
        operator = self.field_text(node, "operator")
        if len(operator) > 1 and targets and values:
            return self.assign(targets[0], operation(operator[:-1], targets[0], self.lower(values[0])), declares=False)
        return self._assignment(targets, values, declares=not operator)

    on_assignment_statement = on_short_var_declaration

    def _assignment(self, targets: list[n.Node], values: list[Syntax], declares: bool) -> n.Node:
        if len(targets) == len(values):
            return n.Block([self.assign(t, self.lower(v), declares) for t, v in zip(targets, values, strict=True)])
        value = self.lower(next(iter(values), None))
        if isinstance(value, n.Member) and values[0].type == "index_expression":
            value = n.ResultsOf([value, operation("in", value.key, value.owner)])
        return n.Assign(n.ResultsOf(targets), value, declares)

    def on_inc_statement(self, node: Syntax) -> n.Node:
        return self.assign(self.inner(node), n.NOTHING, declares=False)

    on_dec_statement = on_inc_statement

    def on_func_literal(self, node: Syntax) -> n.Function:
        parameters = []
        for declared in self.children(node.child_by_field_name("parameters")):
            gathers = "*" if declared.type.startswith("variadic") else ""
            for name in declared.children_by_field_name("name") or [declared]:
                target = n.NOTHING if name is declared else self.lower(name)
                parameters.append(n.Parameter(target, self.place(name), self.field(declared, "type"), gathers=gathers))
        results = self.children(node.child_by_field_name("result"))
        named = self.lower_all(name for result in results for name in result.children_by_field_name("name"))
        body = self.field(node, "body")
        if named:
            body = n.Block(
                [*(n.Assign(name, n.NOTHING) for name in named), body, n.Exit(n.Leave.RETURN, n.ResultsOf(named))]
            )
        return n.Function(self.field_text(node, "name"), parameters, body, self.place(node))

    def on_function_declaration(self, node: Syntax) -> n.Node:
        function = self.on_func_literal(node)
        return (
            n.Call(function, (), function.at) if function.name == "init" else n.Assign(n.Name(function.name), function)
        )

    def on_method_declaration(self, node: Syntax) -> n.Node:
        function = self.on_func_literal(node)
        for receiver in self.children(node.child_by_field_name("receiver"))[:1]:
            function.receiver = self.field_text(receiver, "name") or "_"
            return n.Assign(attribute(self.field(receiver, "type"), function.name), function)
        return function

    def on_return_statement(self, node: Syntax) -> n.Node:
        values = self.lower_all(value for values in self.children(node) for value in self.children(values))
        return n.Exit(n.Leave.RETURN, n.ResultsOf(values) if len(values) > 1 else next(iter(values), n.NOTHING))

    def on_if_statement(self, node: Syntax) -> n.Node:
        arms = []
        rest: Syntax | None = node
        while rest and rest.type == "if_statement":
            test = n.Block([self.field(rest, "initializer"), self.field(rest, "condition")])
            arms.append((test, self.field(rest, "consequence")))
            rest = rest.child_by_field_name("alternative")
        return n.Block([n.Branch(arms, self.lower(rest) if rest else None)], scoped=True)

    def on_expression_switch_statement(self, node: Syntax) -> n.Node:
        start = [self.field(node, "initializer")]
        subject = self.field(node, "value") if node.child_by_field_name("value") else n.Const(True)
        if alias := node.child_by_field_name("alias"):
            start.append(n.Assign(self.inner(alias), subject))
        cases: list[tuple[list[n.Node], n.Node]] = []
        for case in (child for child in self.children(node) if child.type.endswith("_case")):
            values = self.lower_all(self.children(case.child_by_field_name("value")))
            tests: list[n.Node] = [operation("==", value, n.SUBJECT) for value in values]
            if case.type == "type_case":
                tests = [type_test(n.SUBJECT, map(self.text, case.children_by_field_name("type")), self.place(case))]
            body = n.Block(self.lower_all(child for child in self.children(case) if child.type == "statement_list"))
            cases.append((tests or ([] if case.type == "default_case" else [n.NOTHING]), body))
        return n.Block([*start, self.switch(subject, cases)], scoped=True)

    on_type_switch_statement = on_select_statement = on_expression_switch_statement

    def on_for_statement(self, node: Syntax) -> n.Node:
        clause, body = self.children(node)[0], self.field(node, "body")
        if clause.type != "range_clause":
            return n.Block([n.Loop(None, n.NOTHING if clause.type == "block" else self.lower(clause), body)], True)
        targets = self.lower_all(self.children(clause.child_by_field_name("left")))
        return n.Loop(n.ListOf(targets), self.field(clause, "right"), body, over="entries")
