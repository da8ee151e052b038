"""A tool's parameters: from JSON Schema, a schema library's calls, a builder, a signature or a type's fields."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from mcptrust.model.location import Json
from mcptrust.source.declarations.calls import Call, call_of, fields_of, key_of
from mcptrust.source.declarations.names import Names, declarations_of, parameters_of, result_of
from mcptrust.source.declarations.nodes import Node, settings, words
from mcptrust.source.declarations.texts import Texts, is_prose
from mcptrust.text.identifiers import words_of

_PARAMETER_NAME = re.compile(r"[\w$.\[\]-]{1,100}")
_GO_TAG = re.compile(r'(json|jsonschema|jsonschema_description|description):"((?:[^"\\]|\\.)*)"')
_MOST_DEPTH = 10
_MOST_STEPS = 5000
_STEP_COST = 100


@dataclass
class Schema:
    type: str = ""
    description: str = ""
    described_at: Node | None = None
    properties: dict[str, "Schema"] = field(default_factory=dict)
    written: dict[str, Json] = field(default_factory=dict)
    """The whole schema, where the code holds it as a string of JSON."""

    def add(self, other: "Schema") -> None:
        """Take what this one lacks."""
        self.type = self.type or other.type
        if not self.description:
            self.description, self.described_at = other.description, other.described_at
        self.properties = other.properties | self.properties
        self.written = self.written or other.written


class Parameters:
    """Reads the parameters of one tool, within a budget of steps."""

    def __init__(self, names: Names, texts: Texts) -> None:
        self._names = names
        self._texts = texts
        self._steps = _MOST_STEPS

    def of_value(self, node: Node, depth: int = 0) -> Schema:
        self._steps -= 1
        self._texts.spend(_STEP_COST)
        if depth > _MOST_DEPTH or self._steps < 0:
            return Schema()
        node, depth = self._names.resolve(node), depth + 1
        if node.kind in ("call", "record"):
            return self._of_chain(call_of(node).chain, depth)
        if node.kind == "class":
            return Schema("object", properties=self._of_members(_fields_of_type(node), depth))
        if node.kind == "function":
            result = result_of(node)
            return self.of_value(result, depth) if result else Schema()
        if node.kind in ("string", "concatenation"):
            return Schema(written=_json_object(self._texts.of(node) or ""))
        schema = Schema()
        parts = node.children[:1] if node.kind == "member" else node.children
        for part in parts if node.kind != "name" else ():
            schema.add(self.of_value(part, depth))
        return schema

    def of_signature(self, function: Node) -> Schema:
        listed = parameters_of(function)
        if function.code.path.endswith(".rs") and (wrapped := [one for one in listed if "Parameters<" in one.text]):
            return self.of_value(wrapped[0].children[-1])
        if function.code.path.endswith(".go"):
            return self.of_value(listed[-1].children[-1]) if listed and listed[-1].children else Schema()
        if function.code.path.endswith(("js", "ts", "sx")):
            return Schema()
        return Schema("object", properties=self._of_members(filter(_is_from_model, listed), 0))

    def of_builders(self, calls: Iterable[Call], depth: int = 0) -> dict[str, Schema]:
        """The parameters that calls such as `addString("path", "The file")` or `WithString("path", ...)` add."""
        found: dict[str, Schema] = {}
        for call in calls:
            name = self._texts.of(call.positional[0]) if call.positional else None
            if not (name and _PARAMETER_NAME.fullmatch(name)):
                continue
            schema = self._of_link(call, depth)
            prose = ((one, self._texts.of(one) or "") for one in call.positional[1:])
            schema.add(next((Schema("", text, one) for one, text in prose if is_prose(text)), Schema()))
            if name in ("properties", "object"):
                found |= schema.properties
            elif schema.description or schema.properties or (schema.type and words_of(call.name)[0] in ("with", "add")):
                found[name] = schema
        return found

    def _of_chain(self, links: list[Call], depth: int) -> Schema:
        schema = Schema(properties=self.of_builders(links, depth))
        for link in links:
            if not (schema.properties and link.positional and self._texts.of(link.positional[0]) in schema.properties):
                schema.add(self._of_link(link, depth))
        last = links[-1]
        for origin in filter(
            None, [last.receiver, last.node.children[0] if last.name and last.node.children else None]
        ):
            schema.add(self.of_value(origin, depth) if origin.kind != "member" or origin is last.receiver else Schema())
        return schema

    def _of_link(self, call: Call, depth: int) -> Schema:
        schema = Schema(_type_named(call.name))
        if key_of(call.name) in words("fields", "description") and call.positional:
            return self._described(call.positional[0])
        fields = fields_of([call]) if call.name else {key_of(key.text): value for key, value in call.named}
        described = self._described(
            next((fields[key] for key in words("fields", "description") if key in fields), None)
        )
        type_name = _type_named(self._texts.of(fields.get("type")) or "")
        if described.description or type_name or "properties" in fields:
            schema = Schema(type_name or schema.type, described.description, described.described_at)
            if "properties" in fields:
                schema.properties = self._of_map(fields["properties"], depth)
            for key in ("items", "anyof", "oneof", "allof"):
                schema.properties |= self.of_value(fields[key], depth).properties if key in fields else {}
        elif not call.name or call.node.type == "composite_literal" or call.name.lower().endswith("of"):
            schema.properties = self._of_entries(call, depth)
        inner = [call_of(one) for one in call.positional if one.kind == "call" and one.parent]
        schema.properties |= self.of_builders(inner, depth)
        for given in call.positional:
            if given.kind != "record" or not described.description:
                nested = self.of_value(given, depth)
                is_wrapper = call.name.startswith("Json") and len(call.positional) == 1
                schema.add(nested if is_wrapper else Schema(properties=nested.properties, written=nested.written))
        return schema

    def _of_map(self, node: Node, depth: int) -> dict[str, Schema]:
        """Here each key is a parameter's name, even `type` or `description`."""
        node = self._names.resolve(node)
        if node.kind in ("record", "call") and (call := call_of(node)).named:
            spread = (self._of_map(one.children[0], depth + 1) for one in call.positional if _is_spread(one, depth))
            return {name: one for more in spread for name, one in more.items()} | self._of_entries(call, depth)
        return self.of_value(node, depth).properties

    def _of_entries(self, call: Call, depth: int) -> dict[str, Schema]:
        return {
            (key.text if key.kind == "name" else self._texts.of(key) or key.text): self.of_value(value, depth)
            for key, value in call.named
        }

    def _described(self, node: Node | None) -> Schema:
        text = self._texts.of(node)
        return Schema("", text, self._names.resolve(node)) if node and text else Schema()

    def _of_members(self, members: Iterable[Node], depth: int) -> dict[str, Schema]:
        found = {}
        for member in members:
            name, declared = member.name, member.field("type")
            schema = Schema(_type_named(declared.text[:80]) if declared else "")
            for annotation in map(call_of, member.annotations):
                schema.add(self._of_annotation(annotation))
            for part in filter(None, [declared, member.value]):
                schema.add(self._of_annotated_type(part, depth + 1))
            if tag := member.field("tag"):
                tags = dict(_GO_TAG.findall(tag.text))
                name = tags.pop("json", "").partition(",")[0] or name
                schema.add(Schema("", next(iter(tags.values()), "").rpartition("description=")[2], tag))
            schema.add(Schema("", member.doc_comment if member.code.path.endswith(".rs") else "", member))
            if name:
                found[name] = schema
        return found

    def _of_annotation(self, call: Call) -> Schema:
        fields = fields_of([call])
        named = next((fields[key] for key in (*words("fields", "description"), "value") if key in fields), None)
        prose = (one for one in call.positional if is_prose(self._texts.of(one)) or "Description" in call.name)
        return self._described(named or next(prose, None))

    def _of_annotated_type(self, node: Node, depth: int) -> Schema:
        """`Annotated[str, Field(description=...)]`, a default of `Field(...)`, or a type with fields of its own."""
        self._steps -= 1
        self._texts.spend(_STEP_COST)
        if depth > _MOST_DEPTH or self._steps < 0:
            return Schema()
        node = self._names.resolve(node)
        if node.kind == "call":
            return self._of_annotation(call_of(node))
        if node.kind == "class":
            return Schema(properties=self.of_value(node, depth).properties)
        schema = Schema()
        for part in node.children if node.kind not in ("string", "function") else ():
            is_note = part.inner.kind == "string" and node.parent and node.parent.text.startswith("Annotated")
            schema.add(self._described(part) if is_note else self._of_annotated_type(part, depth + 1))
        return schema


def _is_spread(node: Node, depth: int) -> bool:
    return node.kind == "spread" and bool(node.children) and depth <= _MOST_DEPTH


def _is_from_model(parameter: Node) -> bool:
    declared = parameter.field("type")
    type_name = re.match(r"\w*", declared.text) if declared else None
    if parameter.name in ("self", "cls", "ctx") or parameter.type == "self_parameter":
        return False
    if type_name is None:
        return not (parameter.parent and parameter.parent.type == "inferred_parameters")
    return not type_name[0].endswith(words("words", "injected"))


def _fields_of_type(declaration: Node) -> Iterator[Node]:
    yield from parameters_of(declaration)
    for child in declaration.children:
        if child.type == "primary_constructor":
            yield from parameters_of(child)
        body = child.children[0] if child.type == "struct_type" and child.children else child
        yield from (one for one in body.children if one.type == "field_declaration" and "static" not in one.text[:30])
    typed = ("assignment", "property_declaration")
    yield from (one for one in declarations_of(declaration) if one.type in typed and one.field("type"))


def _type_named(name: str) -> str:
    if "[]" in name:
        return "array"
    types = settings()["types"]
    return next((one for word in words_of(name[:80]) for one in types if word in words("types", one)), "")


def _json_object(text: str) -> dict[str, Json]:
    try:
        # Nothing nests this deeply but a file made to exhaust the stack.
        value = json.loads(text) if text.lstrip().startswith("{") and text.count("{") + text.count("[") < 500 else {}
    except ValueError:
        return {"description": text}
    return dict(value)
