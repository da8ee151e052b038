"""The fields of a tool, prompt, resource or server, however the code spells its definition."""

from collections.abc import Mapping, Sequence

from mcptrust.source.evaluation.machine import Machine
from mcptrust.source.evaluation.values import (
    Class,
    Closure,
    Invocation,
    Items,
    Known,
    Record,
    Symbol,
    Value,
    join,
    options,
    resolved,
    string,
)

_FIELDS = """
    name title description instructions version uri uriTemplate mimeType inputSchema outputSchema argsSchema arguments
    annotations readOnlyHint destructiveHint idempotentHint openWorldHint _meta required type properties items enum
    default pattern handler
"""
_SPELLINGS = {name.replace("_", "").lower(): name for name in _FIELDS.split()} | {"parameters": "inputSchema"}
_WRAPPED = ("Tool", "Prompt", "Resource", "Template")
"""Go's `ServerTool` and its kin keep the definition beside its handler."""


def protocol_name(key: str) -> str:
    """`input_schema` and `InputSchema` are the protocol's `inputSchema`."""
    return _SPELLINGS.get(key.replace("_", "").lower(), key)


def fields_of(machine: Machine, definition: Value, is_inner: bool = False) -> dict[str, Value]:
    found: dict[str, list[Value]] = {}
    for one in options(definition):
        for key, value in _fields(machine, one, is_inner).items():
            found.setdefault(protocol_name(key), []).append(value)
    return {key: join(values) for key, values in found.items()}


def _fields(machine: Machine, definition: Value, is_inner: bool) -> Mapping[str, Value]:
    if isinstance(definition, Record):
        kinds = definition.type.lineage if isinstance(definition.type, Class) else []
        stores = [*(kind.fields for kind in reversed(kinds) if isinstance(kind, Class)), definition.fields]
        fields = {key: resolved(value) for store in stores for key, value in list(store.items())}
        inner = next((fields[key] for key in _WRAPPED if key in fields and not is_inner), None)
        return fields | fields_of(machine, inner, is_inner=True) if inner else fields
    if not isinstance(definition, Symbol) or not definition.call:
        return {}
    call, sdk = definition.call, machine.libraries.sdk
    if positional := sdk.get("constructors", {}).get(call.name):
        return dict(zip(positional, call.args, strict=False)) | _options(machine, call.args[len(positional) :])
    records = (one for arg in call.args for one in options(arg) if isinstance(one, Record))
    return {key: value for record in records for key, value in record.fields.items()} | dict(call.named)


def _options(machine: Machine, given: Sequence[Value]) -> dict[str, Value]:
    """What mcp-go's functional options set."""
    sdk, fields = machine.libraries.sdk, Record()
    calls = (one.call for value in given for one in options(value) if isinstance(one, Symbol) and one.call)
    for call in calls:
        if call.name in sdk["parameters"]:
            _add_parameter(machine, fields, call)
        elif call.name in sdk["options"]:
            *path, key = sdk["options"][call.name].split(".")
            _nested(fields, *path).fields[key] = call.argument(0)
        elif call.name.endswith("Items"):
            fields.fields["items"] = Record(_options(machine, call.args))
        elif call.name == "Enum":
            fields.fields["enum"] = Items(list(call.args))
        elif call.name.startswith("Required"):
            fields.fields["required"] = Known(True)
    return fields.fields


def _add_parameter(machine: Machine, fields: Record, call: Invocation) -> None:
    name, details = call.argument(0), _options(machine, call.args[1:])
    if call.name == "WithArgument":
        arguments = fields.fields.setdefault("arguments", Items([]))
        if isinstance(arguments, Items):
            arguments.values.append(Record({"name": name, **details}, at=call.at))
        return
    schema = _nested(fields, "inputSchema")
    schema.fields["type"] = Known("object")
    if details.pop("required", None) and isinstance(required := schema.fields.setdefault("required", Items([])), Items):
        required.values.append(name)
    kind = Known(machine.libraries.sdk["parameters"][call.name] or None)
    _nested(schema, "properties").fields[string(name) or "?"] = Record({"type": kind, **details}, at=call.at)


def _nested(record: Record, *path: str) -> Record:
    for key in path:
        inner = record.fields.setdefault(key, Record())
        record = inner if isinstance(inner, Record) else Record()
    return record


def signature_of(function: Value) -> Closure | None:
    """The function whose parameters the SDK reads, behind any wrappers that `functools.wraps` made."""
    seen = []
    while isinstance(function, Closure) and function not in seen:
        seen.append(function)
        function = function.fields.get("__wrapped__", function)
    return seen[-1] if seen else None
