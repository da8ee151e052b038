"""Parsing with tree-sitter, which reads on past what it does not understand."""

import re

from tree_sitter import Language, Parser
from tree_sitter import Node as Syntax

# The grammars lag behind the compilers, mostly in types and in lists of imported names, where no call can hide.
_INERT = frozenset(
    {"type_annotation", "type_arguments", "type_parameters", "type_alias_declaration", "interface_declaration"}
    | {"ambient_declaration", "type_parameter_list", "type_parameter", "jsx_text", "export_clause", "named_imports"}
)
_OPTIONAL_TOKENS = ("!", "source_file_token1")
_TYPE_EXPORT = re.compile(rb"export\s+type\s")
_ESCAPE = re.compile(
    r"\\(?:u\{([0-9a-fA-F]{1,6})\}|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|x([0-9a-fA-F]{2})|([0-7]{1,3})|(.))", re.S
)
_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "\n": ""}


def parse(data: bytes, grammar: object) -> Syntax:
    return Parser(Language(grammar)).parse(data).root_node


def errors(root: Syntax, data: bytes) -> list[Syntax]:
    """The outermost nodes that the grammar did not understand, but for those that cannot hold a call."""
    found, pending = [], [root] if root.has_error else []
    while pending:
        node = pending.pop()
        if node.is_error or (node.is_missing and node.type not in _OPTIONAL_TOKENS):
            found.append(node)
        elif node.type not in _INERT and not _TYPE_EXPORT.match(data, node.start_byte):
            pending.extend(child for child in reversed(node.children) if child.has_error)
    return found


def unescape(text: str) -> str:
    """The value of a JavaScript or Go string literal."""
    if "\\" not in text:
        return text
    paired = _ESCAPE.sub(_character, text).encode("utf-16-le", "surrogatepass")
    return paired.decode("utf-16-le", "surrogatepass")


def _character(escape: re.Match[str]) -> str:
    if escape[6]:
        return _LETTERS.get(escape[6], escape[6])
    point = int(escape[5], 8) if escape[5] else int(escape[1] or escape[2] or escape[3] or escape[4], 16)
    return chr(point) if point <= 0x10FFFF else "\ufffd"
