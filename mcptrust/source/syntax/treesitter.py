"""What the front ends on tree-sitter share."""

import re
from collections.abc import Iterable

from tree_sitter import Language, Parser
from tree_sitter import Node as Syntax

from mcptrust.source.syntax import nodes as n
from mcptrust.source.syntax.code import Code, Place
from mcptrust.source.syntax.lowering import Lowering, operation
from mcptrust.text.document import UnreadableError

# The grammars lag behind the compilers, mostly in types and in lists of imported names, where no call can hide.
_INERT = frozenset(
    {"type_annotation", "type_arguments", "type_parameters", "type_alias_declaration", "interface_declaration"}
    | {"ambient_declaration", "type_parameter_list", "jsx_text", "export_clause", "named_imports"}
)
_TYPE_EXPORT = re.compile(rb"export\s+type\s")
_ESCAPE = re.compile(
    r"\\(?:u\{([0-9a-fA-F]{1,6})\}|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|x([0-9a-fA-F]{2})|([0-7]{1,3})|(.))", re.S
)
_ARITHMETIC = ("%", "/", "|")
"""Only Python also formats text, joins paths and merges with these."""
_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "\n": ""}


def parse(code: Code, grammar: object, language: str) -> Syntax:
    root = Parser(Language(grammar)).parse(code.data).root_node
    pending = [root] if root.has_error else []
    while pending:
        node = pending.pop()
        if node.is_error or (node.is_missing and node.type not in ("!", "source_file_token1")):
            raise UnreadableError(f"it is not valid {language}", code.path, Place(code, node.start_byte).line)
        if node.type not in _INERT and not _TYPE_EXPORT.match(code.data, node.start_byte):
            pending.extend(child for child in reversed(node.children) if child.has_error)
    return root


def unescape(text: str) -> str:
    if "\\" not in text:
        return text
    paired = _ESCAPE.sub(_character, text).encode("utf-16-le", "surrogatepass")
    return paired.decode("utf-16-le", "surrogatepass")


def _character(escape: re.Match[str]) -> str:
    if escape[6]:
        return _LETTERS.get(escape[6], escape[6])
    point = int(escape[5], 8) if escape[5] else int(escape[1] or escape[2] or escape[3] or escape[4], 16)
    return chr(point) if point <= 0x10FFFF else "\ufffd"


class TreeSitterLowering(Lowering[Syntax]):
    def kind(self, node: Syntax) -> str:
        return node.type

    def place(self, node: Syntax) -> Place:
        return Place(self.module.code, node.start_byte, node.end_byte)

    def children(self, node: Syntax | None) -> list[Syntax]:
        return [child for child in node.named_children if not child.is_extra] if node else []

    def text(self, node: Syntax | None) -> str:
        return self.module.code.data[node.start_byte : node.end_byte].decode(errors="replace") if node else ""

    def field(self, node: Syntax, name: str) -> n.Node:
        return self.lower(node.child_by_field_name(name))

    def field_text(self, node: Syntax, name: str) -> str:
        return self.text(node.child_by_field_name(name))

    def inner(self, node: Syntax) -> n.Node:
        """The value of a node that only wraps another."""
        return self.lower(next(iter(self.children(node)), None))

    def ignored(self, node: Syntax) -> n.Node:
        return n.NOTHING

    def on_identifier(self, node: Syntax) -> n.Node:
        return n.Name(self.text(node))

    def on_true(self, node: Syntax) -> n.Node:
        return n.Const(node.type == "true", self.place(node))

    def on_null(self, node: Syntax) -> n.Node:
        return n.Const(None, self.place(node))

    def on_number(self, node: Syntax) -> n.Node:
        text = self.text(node).replace("_", "")
        if re.fullmatch(r"-?\d{1,18}(\.\d{1,18})?|0x[0-9a-fA-F]{1,15}", text):
            value = float(text) if "." in text else int(text, 16 if "x" in text else 10)
            return n.Const(value, self.place(node))
        return n.NOTHING

    def on_break_statement(self, node: Syntax) -> n.Node:
        return n.Exit(n.Leave.BREAK)

    on_false = on_true
    on_nil = on_undefined = on_null
    on_int_literal = on_float_literal = on_number
    on_continue_statement = on_break_statement
    on_parenthesized_expression = on_expression_statement = inner

    def on_binary_expression(self, node: Syntax) -> n.Node:
        operator = self.field_text(node, "operator")
        rights, left = [node.child_by_field_name("right")], node.child_by_field_name("left")
        while (
            operator in ("+", "||", "&&")
            and left
            and left.type == node.type
            and self.field_text(left, "operator") == operator
        ):
            rights.append(left.child_by_field_name("right"))
            left = left.child_by_field_name("left")
        operands = [self.lower(one) for one in (left, *reversed(rights))]
        return operation("" if operator in _ARITHMETIC else operator, *operands)

    def switch(self, subject: n.Node, cases: Iterable[tuple[list[n.Node], n.Node]]) -> n.Node:
        """Cases with no values are the default."""
        arms, otherwise = [], None
        for values, body in cases:
            if values:
                arms.append((operation("or", *(operation("==", value, n.SUBJECT) for value in values)), body))
            else:
                otherwise = body
        return n.Switch(n.Block([n.Assign(n.SUBJECT, subject), n.Branch(arms, otherwise)], scoped=True))
