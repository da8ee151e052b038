"""Registrations as the items of a listing, with the place of every field."""

from collections.abc import Mapping
from dataclasses import replace

from mcptrust.model.location import Json, Location, Pointer
from mcptrust.model.target import Item, ItemKind
from mcptrust.source.definitions import fields_of, signature_of
from mcptrust.source.evaluation.machine import Machine
from mcptrust.source.evaluation.text import possible_texts, variants
from mcptrust.source.evaluation.values import (
    ABSENT,
    NOT_SEEN,
    Class,
    Closure,
    Items,
    Known,
    Record,
    Symbol,
    Unknown,
    Value,
    options,
)
from mcptrust.source.schemas import Schemas, has_properties, required
from mcptrust.source.sdk import Registration, functions_in
from mcptrust.source.syntax.code import Place
from mcptrust.text.secrets import redact_value

_LISTED = ("name", "title", "description", "uri", "uriTemplate", "mimeType", "arguments", "annotations", "_meta")
_PROSE = ("description", "instructions")
_MAX_VALUES = 10_000
_FEW_VALUES = 100
_MAX_DEPTH = 40
_OMITTED = object()


def item_of(machine: Machine, registration: Registration) -> Item:
    kind, given = registration.kind, registration.fields
    fields = {key: given[key] for key in _LISTED if key in given}
    schema = _input_schema(machine, registration)
    if "annotations" in fields:
        fields["annotations"] = Record(fields_of(machine, fields["annotations"]))
    if kind is ItemKind.TOOL:
        fields["inputSchema"] = schema
        if (
            given.get("outputSchema", ABSENT) is not ABSENT
            and (output := Schemas(machine).of_input(given["outputSchema"])).fields
        ):
            fields["outputSchema"] = output
    elif kind is ItemKind.PROMPT:
        fields.setdefault("arguments", _prompt_arguments(schema))
    elif "uriTemplate" in fields or any("{" in uri for uri in possible_texts(fields.get("uri", ABSENT))):
        kind = ItemKind.TEMPLATE
        fields.setdefault("uriTemplate", fields.pop("uri", ABSENT))
    item = rendered(machine, fields, registration.at)
    name = next((item.raw[key] for key in ("name", "uri", "uriTemplate") if isinstance(item.raw.get(key), str)), "")
    return replace(item, kind=kind, name=name)


def rendered(machine: Machine, fields: Mapping[str, Value], at: Place) -> Item:
    renderer = _Renderer(machine)
    raw = renderer.record(fields, ())
    return Item(ItemKind.TOOL, "", redact_value(raw), at.location, renderer.places)


def _input_schema(machine: Machine, registration: Registration) -> Record:
    schemas, fields = Schemas(machine), registration.fields
    handler = signature_of(registration.handler) if registration.handler else None
    declared = fields.get("inputSchema") or fields.get("argsSchema")
    language = machine.libraries.language
    if declared:
        schema = schemas.of_input(declared)
    elif handler and language == "python":
        schema = schemas.of_parameters((one, handler.scope) for one in handler.function.parameters)
    else:
        schema = Record()
    if language == "go" and not has_properties(schema):
        typed = _typed_schema(machine, registration.handler or ABSENT)
        if has_properties(typed):
            schema, declared = typed, None
    schema.fields.setdefault("type", Known("object"))
    # A JSON Schema that is written out says for itself what is required.
    is_written = any(
        isinstance(one, Known) or (isinstance(one, Record) and {"properties", "Properties"} & set(one.fields))
        for one in options(declared or ABSENT)
    )
    if not is_written and (names := required(schema)):
        schema.fields["required"] = Items([Known(name) for name in names])
    return schema


def _typed_schema(machine: Machine, handler: Value) -> Record:
    """That of the struct which a Go handler takes last."""
    for function in reversed(functions_in(handler)):
        if isinstance(function, Closure) and (last := function.function.parameters[-1:]) and last[0].annotation:
            return Schemas(machine).of(machine.evaluate(last[0].annotation, function.scope))
    return Record()


def _prompt_arguments(schema: Record) -> Value:
    properties, needed = schema.fields.get("properties"), required(schema)
    return Items(
        [
            Record(
                {
                    "name": Known(name),
                    "description": one.fields.get("description", ABSENT),
                    "required": Known(name in needed),
                },
                at=one.at,
            )
            for name, one in (properties.fields.items() if isinstance(properties, Record) else ())
            if isinstance(one, Record)
        ]
    )


class _Renderer:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._left = _MAX_VALUES if machine.has_budget() else _FEW_VALUES
        self.places: dict[Pointer, Location] = {}

    def record(self, fields: Mapping[str, Value], pointer: Pointer) -> dict[str, Json]:
        """A text that can be one of several has the others beside it, so that the detectors read them all."""
        result: dict[str, Json] = {}
        for key, value in fields.items():
            if texts := possible_texts(value):
                for index, text in enumerate(texts):
                    name = alternative(key, index)
                    result[name] = text
                    self._place((*pointer, name), _text_place(value, text))
            elif (content := self._value(value, (*pointer, key))) is not _OMITTED:
                result[key] = content
            elif key in _PROSE and any(isinstance(one, Unknown) and one is not ABSENT for one in options(value)):
                result[key] = NOT_SEEN
        return {key: content for key, content in result.items() if content != {} or key not in _LISTED}

    def _place(self, pointer: Pointer, at: Place | None) -> None:
        if at:
            self.places[pointer] = at.location

    def _value(self, value: Value, pointer: Pointer) -> Json:
        self._left -= 1
        self._machine.steps += 4
        if self._left < 0 or len(pointer) > _MAX_DEPTH:
            self._machine.was_cut = True
            return _OMITTED
        for one in options(value):
            if (content := self._option(one, pointer)) is not _OMITTED:
                return content
        return _OMITTED

    def _option(self, one: Value, pointer: Pointer) -> Json:
        if texts := possible_texts(one):
            self._place(pointer, _text_place(one, texts[0]))
            return texts[0]
        if isinstance(one, Known) and one.value is not None:
            self._place(pointer, one.at)
            return one.value
        if isinstance(one, Items):
            result: list[Json] = []
            for element in one.values[: max(self._left, 0)]:
                content = self._value(element, (*pointer, len(result)))
                result += [] if content is _OMITTED else [content]
            return result
        if isinstance(one, Record) and not isinstance(one.type, Class):
            self._place(pointer, one.at)
            return self.record(fields_of(self._machine, one) if isinstance(one.type, Symbol) else one.fields, pointer)
        if isinstance(one, Symbol) and one.call and one.name.endswith("Ptr"):
            return self._value(one.call.argument(0), pointer)
        if isinstance(one, Symbol) and one.name == "PromptArgument":
            return self.record(fields_of(self._machine, one), pointer)
        schema = (
            Schemas(self._machine).of(one) if isinstance(one, Symbol | Class) and "inputSchema" in pointer else Record()
        )
        return self.record(schema.fields, pointer) if schema.fields else _OMITTED


def alternative(key: str, index: int) -> str:
    return f"{key} (alternative {index})" if index else key


def _text_place(value: Value, text: str) -> Place | None:
    """Where the longest constant of this reading was written."""
    pieces = [
        p
        for alternative in variants(value)
        for p in alternative
        if isinstance(p, Known) and p.at and str(p.value) in text
    ]
    return max(pieces, key=lambda piece: len(str(piece.value))).at if pieces else None
