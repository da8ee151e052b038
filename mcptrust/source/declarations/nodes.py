"""One view of the syntax trees of all languages."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from importlib import import_module
from typing import Any

import tree_sitter

from mcptrust import data
from mcptrust.model.location import Location
from mcptrust.source.syntax.code import Code, Place

_JSON_MACROS = ("json", "object")
_MOST_DEPTH = 1000
"""A chain of calls nests two deeper with each link."""


def settings() -> Any:
    return data.load("source/declarations.toml")


@cache
def words(table: str, name: str) -> tuple[str, ...]:
    return tuple(settings()[table][name].split())


@cache
def _kinds() -> dict[str, str]:
    kinds = (kind for kind in settings()["kinds"] if kind not in ("group", "modifiers"))
    return {node_type: kind for kind in kinds for node_type in words("kinds", kind)}


@cache
def _language(suffix: str) -> tree_sitter.Language:
    module, _, function = settings()["grammars"][suffix].partition(".")
    return tree_sitter.Language(getattr(import_module(module), function)())


def parse(code: Code) -> "Node":
    """The file's tree. What the grammar does not understand stays in it, and is searched like the rest."""
    suffix = code.path[code.path.rfind(".") :].lower()
    return Node(code, tree_sitter.Parser(_language(suffix)).parse(code.data).root_node, None)


class Node:
    def __init__(self, code: Code, syntax: tree_sitter.Node, parent: "Node | None") -> None:
        self.code = code
        self.syntax = syntax
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.type = syntax.type
        if self.type == "attribute" and not code.path.endswith(".py"):
            self.type = "annotation"
        self.kind = _kinds().get(self.type, "")
        self.call: Any = None
        """Kept here by `call_of`."""

    @cached_property
    def children(self) -> list["Node"]:
        """Without comments and punctuation."""
        if self.depth > _MOST_DEPTH:
            return []
        if self.type == "token_tree" and self.parent and self.parent.type != "token_tree":
            return self._macro_arguments(self.parent)
        return [Node(self.code, one, self) for one in self.syntax.named_children if not one.is_extra or one.is_error]

    def _macro_arguments(self, macro: "Node") -> list["Node"]:
        """Rust leaves them as tokens. They nearly always read as expressions, or in `json!` as JavaScript."""
        is_json = macro.children[0].text.endswith(_JSON_MACROS)
        parser = tree_sitter.Parser(_language(".js" if is_json else ".rs"), included_ranges=[self.syntax.range])
        node = Node(self.code, parser.parse(self.code.data).root_node, self)
        while len(node.children) == 1 and node.type in ("program", "source_file", "expression_statement", "ERROR"):
            node = node.children[0]
        return node.children

    @property
    def text(self) -> str:
        return self.code.data[self.syntax.start_byte : self.syntax.end_byte].decode(errors="replace")

    @property
    def location(self) -> Location:
        return Place(self.code, self.syntax.start_byte, self.syntax.end_byte).location

    def field(self, *names: str) -> "Node | None":
        """The part that the grammar gives the first of these names."""
        found = next(filter(None, map(self.syntax.child_by_field_name, names)), None)
        return next((child for child in self.children if child.syntax == found), None) if found else None

    def child(self, kind: str) -> "Node | None":
        return next((child for child in self.children if child.kind == kind), None)

    @property
    def inner(self) -> "Node":
        """Without brackets, casts and the like."""
        node = self
        while node.children and (
            node.kind in ("wrapper", "return")
            or (node.kind == "pair" and len(node.children) == 1)
            or (node.type == "annotation" and node.code.path.endswith(".kt"))
        ):
            node = node.children[-1 if node.type == "reference_expression" else 0]
        return node

    def ancestors(self) -> Iterator["Node"]:
        node = self.parent
        while node:
            yield node
            node = node.parent

    @cached_property
    def position(self) -> int:
        return self.parent.positions[self] if self.parent else 0

    @cached_property
    def positions(self) -> dict["Node", int]:
        return {child: index for index, child in enumerate(self.children)}

    @property
    def name(self) -> str:
        """What a variable, function, class or parameter is called, or the last word of a name such as `a.b.c`."""
        if self.kind == "name":
            return self.text
        if self.kind == "member":
            return self.children[-1].name if self.children else ""
        if self.kind == "wrapper":
            return self.inner.name if self.children else ""
        named = self.field("name", "left", "pattern", "property", "declarator")
        named = named or self.field("type") if self.type == "impl_item" else named
        if named is None and self.type not in ("arrow_function", "func_literal", "lambda_expression"):
            holders = ("variable_declaration", "variable_declarator")
            named = next((one for one in self.children if one.type in holders), None) or self.child("name")
        return named.name if named else ""

    @property
    def value(self) -> "Node | None":
        """What a variable or parameter is set to."""
        if value := self.field("value", "right"):
            return value
        last = self.children[-1] if len(self.children) > 1 else None
        has_sign = any(one.type == "=" for one in self.syntax.children)
        return last if last and (has_sign or last.type == "getter") else None

    @property
    def annotations(self) -> list["Node"]:
        """The decorators, attributes or annotations of a declaration."""
        types = words("kinds", "modifiers")
        holders = [child for child in self.children if child.type in types]
        for index in range(self.position - 1, -1, -1):
            if not self.parent or self.parent.children[index].type not in types:
                break
            holders.append(self.parent.children[index])
        found = (child.inner for holder in holders for child in holder.children)
        return [one for one in found if one.kind in ("call", "name", "member")]

    @property
    def doc_comment(self) -> str:
        """The `///` lines before it, and Rust's `#[doc = "..."]`."""
        lines: list[str] = []
        before = self.syntax.prev_named_sibling
        while before and ("comment" in before.type or before.type == "attribute_item"):
            written = self.code.data[before.start_byte : before.end_byte].decode(errors="replace")
            if written.startswith("///"):
                lines[:0] = [line.strip().removeprefix("///").strip() for line in written.splitlines()]
            elif doc := re.fullmatch(r'#\[doc\s*=\s*r?#*"(.*)"#*\]', written, re.DOTALL):
                lines.insert(0, doc[1])
            before = before.prev_named_sibling
        return "\n".join(lines)
