"""The declarations of a package's files, as the items of a listing."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property

from mcptrust.model.location import Json, Location, Pointer
from mcptrust.model.target import Item, ItemKind
from mcptrust.source.declarations.calls import call_of, fields_of, key_of
from mcptrust.source.declarations.names import Names, docstring_of
from mcptrust.source.declarations.nodes import Node, parse, settings, words
from mcptrust.source.declarations.parameters import Parameters, Schema
from mcptrust.source.declarations.shapes import Declaration, Shapes, first_field
from mcptrust.source.declarations.texts import Texts, TooMuchTextError
from mcptrust.source.evaluation.values import NOT_SEEN
from mcptrust.source.imports import MAX_CODE_BYTES
from mcptrust.source.syntax.code import Code
from mcptrust.source.tree import Tree, within
from mcptrust.text.document import UnreadableError, decode
from mcptrust.text.secrets import redact, redact_value

_INSTRUCTIONS = re.compile(rb"[iI]nstructions[ \t]*[=:(]")
_TEXT_FILES = (".md", ".txt")


class Reader:
    def __init__(self, tree: Tree, code: Sequence[str], others: Sequence[str]) -> None:
        """Names are looked up in the files of `code`, and descriptions that are read from a file in `others`."""
        self._tree = tree
        self._others = others
        self.unread: list[str] = []
        """The files whose declarations were not all read."""
        self._root = cache(self._parse)
        self._names = Names(code, tree.peek, self._root)
        self._texts = Texts(self._names, self._text_file)

    def items(self, path: str, is_known: Callable[[str, Location], bool]) -> Iterator[Item]:
        """Those that the file declares, but for the ones whose name and place are known already."""
        root = self._root(path)
        try:
            yield from self._items(root, is_known) if root else ()
        except TooMuchTextError:
            root = None
        self.unread += [] if root else [path]

    def _items(self, root: Node, is_known: Callable[[str, Location], bool]) -> Iterator[Item]:
        seen: set[tuple[str, Node | None]] = set()
        for found in Shapes(self._names, self._texts).find(root):
            key = found.name, first_field(found.fields, "description")
            if key not in seen and not is_known(found.name, found.node.location):
                seen |= {key, (found.name, None)}
                yield self._item(found)

    def instructions(self, path: str) -> Iterator[Item]:
        """What a file gives its server as `instructions`."""
        root = None if self.unread else self._root(path)
        for match in _INSTRUCTIONS.finditer(root.code.data) if root else ():
            node = root
            while node and node.kind not in ("string", "name"):
                node = next((one for one in node.children if one.syntax.end_byte > match.start()), None)
            if node and key_of(node.text) in words("fields", "instructions"):
                holder = next((one for one in node.ancestors() if one.kind != "member"), node)
                given = call_of(holder).positional[:1] if holder.kind == "call" else holder.children[-1:]
                if text := self._texts.of(next(iter(given), None)):
                    place = self._names.resolve(given[0]).location
                    yield Item(ItemKind.TOOL, "", {"instructions": redact(text)}, place, {})

    def is_quoted(self, path: str, sign: re.Pattern[bytes]) -> bool:
        """Whether the sign stands only in comments and in strings of several lines, as it does in a code sample."""
        root = self._root(path)
        places = (match.end() - 1 for match in sign.finditer(root.code.data)) if root else ()
        nodes = [root.syntax.named_descendant_for_byte_range(at, at) for at in places if root]
        return bool(nodes) and all(
            node and ("comment" in node.type or ("string" in node.type and b"\n" in (node.text or b"")))
            for node in nodes
        )

    def _parse(self, path: str) -> Node | None:
        content = self._tree.peek(path)
        if len(content) > MAX_CODE_BYTES:
            return None
        try:
            text = decode(path, content)
        except UnreadableError:
            # The compilers of C# and Java take the system's code page.
            text = content.decode("cp1252", "replace").replace("\r\n", "\n")
        return parse(Code(path, text.encode(errors="replace")))

    @cached_property
    def _text_files(self) -> list[str]:
        return [path for path in self._others if path.endswith(_TEXT_FILES)]

    def _text_file(self, user: str, name: str) -> str | None:
        if not re.fullmatch(r"[\w./-]{1,200}", name) or not ("/" in name or name.endswith(_TEXT_FILES)):
            return None
        endings = tuple(f"/{name}{suffix}" for suffix in ("", *_TEXT_FILES))
        paths = [within(posixpath.dirname(user), name), *(one for one in self._text_files if one.endswith(endings))]
        path = next(filter(self._tree.is_file, paths), None)
        try:
            return decode(path, self._tree.peek(path)) if path else None
        except UnreadableError:
            return None

    def _item(self, found: Declaration) -> Item:
        raw: dict[str, Json] = {"name": found.name}
        places: dict[Pointer, Location] = {}
        for key in ("title", "description"):
            if node := first_field(found.fields, key):
                raw[key] = self._texts.of(node) or NOT_SEEN
                places[key,] = self._names.resolve(node).location
        if "description" not in raw and found.function:
            docstring = docstring_of(found.function)
            text = self._texts.of(docstring) or re.sub(r"</?(?:summary|para)>", "", found.function.doc_comment).strip()
            raw |= {"description": text} if text else {}
            places["description",] = (docstring or found.function).location
        if hints := self._hints(found.fields):
            raw["annotations"] = hints
        schema = self._schema(found)
        if found.kind is ItemKind.TOOL:
            raw["inputSchema"] = {"type": "object"} | _as_json(schema, ("inputSchema",), places)
        elif schema.properties:
            raw["arguments"] = [{"name": key, "description": one.description} for key, one in schema.properties.items()]
        return Item(found.kind, redact(found.name), redact_value(raw), found.node.location, places)

    def _schema(self, found: Declaration) -> Schema:
        parameters = Parameters(self._names, self._texts)
        schema = Schema("object", properties=parameters.of_builders(found.builders))
        if given := first_field(found.fields, "schema"):
            schema.add(parameters.of_value(given))
        if found.function and not (schema.properties or schema.written):
            is_type = found.function.kind == "class"
            schema.add(parameters.of_value(found.function) if is_type else parameters.of_signature(found.function))
        return schema

    def _hints(self, fields: dict[str, Node]) -> dict[str, bool]:
        given = first_field(fields, "annotations")
        if given and (node := self._names.resolve(given)).kind in ("call", "record"):
            fields = fields_of(call_of(node).chain) | fields
        values = ((hint, fields.get(key)) for hint in settings()["hints"] for key in words("hints", hint))
        found = ((hint, re.search(r"\b(?:true|false)\b", node.text[:60].lower())) for hint, node in values if node)
        return {hint: value[0] == "true" for hint, value in found if value}


def _as_json(schema: Schema, pointer: Pointer, places: dict[Pointer, Location]) -> dict[str, Json]:
    if schema.described_at:
        places[pointer] = schema.described_at.location
    properties = {
        name: _as_json(one, (*pointer, "properties", name), places) for name, one in schema.properties.items()
    }
    parts = {"type": schema.type, "description": schema.description, "properties": properties}
    return {key: value for key, value in parts.items() if value} | schema.written
