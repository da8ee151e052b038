"""JSON Schemas, as records, from zod chains, Python annotations and Go structs."""

from collections.abc import Iterable, Sequence

from mcptrust.source.definitions import fields_of
from mcptrust.source.evaluation.machine import Machine
from mcptrust.source.evaluation.members import elements_of, entries_of, outside_base, values_of
from mcptrust.source.evaluation.regexes import pattern_of
from mcptrust.source.evaluation.values import (
    ABSENT,
    UNKNOWN,
    Class,
    Closure,
    Invocation,
    Items,
    Known,
    Record,
    Scope,
    Symbol,
    Value,
    options,
    string,
)
from mcptrust.source.loader import parsed_json
from mcptrust.source.syntax import nodes as n

CHECKED = "checked by the server's own code"
"""The `$comment` of a parameter with a validator, which JSON Schema cannot express."""

_TYPES = {
    "string": "str string bytes Path AnyUrl HttpUrl url email",
    "integer": "int int32 int64 uint uint32 uint64 bigint PositiveInt NonNegativeInt StrictInt conint",
    "number": "float float32 float64 number Decimal",
    "boolean": "bool boolean StrictBool",
    "array": "list List set Set frozenset tuple Tuple Sequence Iterable array",
    "object": "dict Dict Mapping record object strictObject looseObject",
}
_TYPE_OF = {name: kind for kind, names in _TYPES.items() for name in names.split()}
_FORMATS = {"uuid": "uuid", "UUID": "uuid", "date": "date", "datetime": "date-time", "ip": "ipv4", "ipv4": "ipv4"}
_KEYWORDS = ("description", "title", "pattern", "examples", "default")
_OPTIONAL = "<optional>"
_MAX_SCHEMAS = 2000
_MAX_DEPTH = 24


class Schemas:
    """Reads the schemas of one item."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._left = _MAX_SCHEMAS
        self._open: list[Value] = []

    def of_input(self, value: Value) -> Record:
        """An input schema: JSON Schema as it is, or the TypeScript SDK's bare map of zod schemas."""
        one = _likeliest(value)
        is_plain = isinstance(one, Record) and one.type is None and not {"_def", "_zod"} & one.fields.keys()
        is_shape = (
            is_plain
            and isinstance(one, Record)
            and not isinstance(one.fields.get("type", one.fields.get("Type")), Known)
        )
        return self._object(one) if is_shape and "properties" not in getattr(one, "fields", ()) else self.of(one)

    def of(self, value: Value) -> Record:
        one = _likeliest(value)
        self._left -= 1
        self._machine.steps += 1
        if one in self._open or self._left < 0 or len(self._open) > _MAX_DEPTH:
            self._machine.was_cut |= one not in self._open
            return Record()
        self._open.append(one)
        schema = self._read(one)
        self._open.pop()
        return schema

    def _read(self, one: Value) -> Record:
        if isinstance(one, Known):
            one = parsed_json(one)
        if isinstance(one, Class):
            return self._of_class(one)
        if isinstance(one, Record) and (isinstance(one.type, Class) or {"_def", "_zod"} & one.fields.keys()):
            return Record()  # The insides of a bundled schema library.
        if isinstance(one, Record):
            return Record(
                fields_of(self._machine, one) if isinstance(one.type, Symbol) else dict(one.fields), at=one.at
            )
        schema = Record()
        links: list[Value] = [one]
        while isinstance(last := links[-1], Symbol) and last.parent and len(links) < _MAX_SCHEMAS:
            links.append(last.parent)
        for link in reversed(links if isinstance(one, Symbol) else []):
            schema = self._step(schema, link) if isinstance(link, Symbol) else self.of(link)
        return schema

    def _step(self, schema: Record, link: Symbol) -> Record:
        """The schema after one more member or call of a chain."""
        name, fields, call = link.name or link.library, schema.fields, link.call
        if isinstance(link.parent, Symbol) and link.parent.name == "shape":
            return self.of(_properties(schema).get(name, UNKNOWN))
        if name in _FORMATS:
            fields |= {"type": Known("string"), "format": Known(_FORMATS[name])}
        elif name in _TYPE_OF and ("type" not in fields or name == "int"):
            fields["type"] = Known(_TYPE_OF[name])
        if call is None:
            return schema
        schema.at = schema.at or call.at
        if self._machine.libraries.language == "javascript":
            return self._zod(schema, name, call)
        return self._annotation(schema, name, call)

    def _zod(self, schema: Record, name: str, call: Invocation) -> Record:
        fields, first = schema.fields, call.argument(0)
        match name:
            case "object" | "strictObject" | "looseObject" | "extend" | "merge" | "and":
                added = self._object(first) if isinstance(_likeliest(first), Record) else self.of(first)
                fields |= {"type": Known("object"), "properties": Record(_properties(schema) | _properties(added))}
            case "pick" | "omit" if isinstance(first, Record):
                kept = {k: v for k, v in _properties(schema).items() if (k in first.fields) == (name == "pick")}
                fields["properties"] = Record(kept)
            case "array":
                return Record({"type": Known("array"), "items": self.of(first) if call.args else schema}, at=call.at)
            case "enum" | "nativeEnum" | "literal":
                fields["enum"] = Items([first] if name == "literal" else values_of(first))
            case "union" | "discriminatedUnion" | "tuple" if call.args:
                fields["anyOf"] = Items([self.of(one) for one in elements_of(call.args[name == "discriminatedUnion"])])
            case "or":
                return Record({"anyOf": Items([schema, self.of(first)])}, at=call.at)
            case "describe" | "default":
                fields["description" if name == "describe" else "default"] = first
            case "meta":
                fields |= fields_of(self._machine, first)
            case "regex":
                fields["pattern"] = Known(pattern_of(first))
            case "refine" | "superRefine" | "check":
                fields["$comment"] = Known(CHECKED)
            case _ if not fields and call.args:
                # A wrapper, such as `zodToJsonSchema(schema)` or `z.preprocess(convert, schema)`.
                schema = self.of(next((one for one in call.args if not isinstance(one, Closure)), UNKNOWN))
        if name in ("optional", "nullish", "default"):
            schema.fields[_OPTIONAL] = UNKNOWN
        return schema

    def _object(self, shape: Value) -> Record:
        properties: dict[str, Value] = {}
        for key, value in entries_of(shape):
            properties |= {name: self.of(value)} if (name := string(key)) else _properties(self.of(value))
        return Record({"type": Known("object"), "properties": Record(properties)})

    def _annotation(self, schema: Record, name: str, call: Invocation) -> Record:
        args = [one for one in call.args if not (isinstance(one, Known) and one.value is None)]
        if name == "Literal":
            schema.fields["enum"] = Items(args)
        elif name in ("Union", "Optional") and len(args) > 1:
            schema.fields["anyOf"] = Items([self.of(one) for one in args])
        elif name in ("Annotated", "Union", "Optional", "NotRequired", "Required") and args:
            schema = self.of(args[0])
            for extra in args[1:]:
                _describe(schema, extra)
        elif _TYPE_OF.get(name) == "array" and args:
            schema.fields["items"] = self.of(args[0])
        elif name == "constr":
            _describe(schema, Symbol(call=call))
        return schema

    def _of_class(self, kind: Class) -> Record:
        base = outside_base(kind)
        if any(isinstance(one, Symbol) and one.library == "enum" for one in kind.lineage):
            return Record({"enum": Items([one for one in values_of(kind) if isinstance(one, Known)])})
        if base and not kind.declared():
            return self.of(base)
        schema = self.of_parameters(kind.declared())
        if kind.node.doc:
            schema.fields["description"] = Known(str(kind.node.doc.value).strip(), kind.node.doc.at)
        for name in _validated(kind.node.body):
            if isinstance(field := _properties(schema).get(name), Record):
                field.fields["$comment"] = Known(CHECKED)
        return schema

    def of_parameters(self, parameters: Iterable[tuple[n.Parameter, Scope]]) -> Record:
        properties: dict[str, Value] = {}
        for parameter, scope in parameters:
            annotation = self._machine.evaluate(parameter.annotation, scope) if parameter.annotation else UNKNOWN
            default = self._machine.evaluate(parameter.default, scope) if parameter.default else ABSENT
            if parameter.gathers or parameter.alias == "-" or _is_injected(annotation) or _is_injected(default):
                continue
            schema = properties[parameter.alias or parameter.name] = self.of(annotation)
            schema.at = parameter.at
            if isinstance(default, Symbol) and default.name in ("Field", "field"):
                _describe(schema, default)
            elif default is not ABSENT:
                schema.fields |= {"default": default, _OPTIONAL: UNKNOWN}
            if parameter.doc:
                schema.fields["description"] = Known(parameter.doc.value, parameter.doc.at)
        return Record({"type": Known("object"), "properties": Record(properties)})


def required(schema: Record) -> list[str]:
    return [
        name for name, one in _properties(schema).items() if isinstance(one, Record) and _OPTIONAL not in one.fields
    ]


def has_properties(schema: Record) -> bool:
    return bool(_properties(schema))


def _likeliest(value: Value) -> Value:
    choices = options(value)
    return next((one for one in choices if isinstance(one, Record | Class | Symbol)), choices[0])


def _properties(schema: Record) -> dict[str, Value]:
    held = schema.fields.get("properties")
    return held.fields if isinstance(held, Record) else {}


def _describe(schema: Record, extra: Value) -> None:
    """Add what `Field(...)`, or another part of an `Annotated`, says."""
    if not (isinstance(extra, Symbol) and extra.call):
        schema.fields |= {} if isinstance(extra, Symbol) else {"description": extra}
        return
    call = extra.call
    schema.fields |= {key: call.named[key] for key in _KEYWORDS if key in call.named}
    if isinstance(more := call.named.get("json_schema_extra"), Record):
        schema.fields |= more.fields
    if extra.name.endswith("Validator"):
        schema.fields["$comment"] = Known(CHECKED)
    elif isinstance(call.argument(0), Known):
        schema.fields["default"] = call.args[0]
    if "default" in schema.fields or "default_factory" in call.named:
        schema.fields[_OPTIONAL] = UNKNOWN


def _is_injected(value: Value) -> bool:
    """Whether the SDK, rather than the caller, supplies a parameter of this type or default."""
    if not isinstance(value, Symbol):
        return False
    is_wrapper = value.call and value.name in ("Union", "Optional", "Annotated")
    inner = value.call.args if value.call and is_wrapper else ()
    return any(isinstance(one, Symbol) and one.name in ("Context", "Depends", "ClassVar") for one in (value, *inner))


def _validated(body: Sequence[n.Node]) -> list[str]:
    """The fields that a pydantic class has a validator for."""
    names = []
    for node in body:
        match node:
            case n.Assign(value=n.Call(callee=n.Call(callee=n.Name(id="field_validator" | "validator"), args=args))):
                names += [str(one.value) for one in args if isinstance(one, n.Const)]
    return names
