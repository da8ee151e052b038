"""Reading a document's values into dataclasses, with errors that name the line and the nearest valid name.

pydantic could do this, but importing it would be a third of a small scan.
"""

import copy
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import MISSING, Field, dataclass, field, fields
from datetime import date, datetime, time
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from mcptrust.model.location import Json, Pointer, dotted
from mcptrust.text.document import Document
from mcptrust.text.validation import invalid, nearest

ANY_CASE = "any case"
"""In `Annotated`, lets a choice be written in any letter case. A function there checks and normalises the value."""

_R = TypeVar("_R", bound="Record")
_BOOLEANS = dict.fromkeys(("1", "on", "t", "true", "y", "yes"), True) | dict.fromkeys(
    ("0", "off", "f", "false", "n", "no"), False
)
_NOUNS = {
    bool: "true or false",
    date: "a date such as 2027-01-31",
    dict: "a map of keys and values",
    int: "a whole number",
    list: "a list",
    str: "text",
}


@dataclass(frozen=True, kw_only=True)
class Record:
    """Camel-case keys, and none that is unknown: a typo must never switch a gate off. A null gives the default."""

    @property
    def given(self) -> dict[str, Any]:
        """The fields that the document set."""
        return {name: getattr(self, name) for name in vars(self).get("_given", ())}


def key(default: Any = MISSING, description: str | None = None, **schema: Any) -> Any:
    """A record's field. `schema` takes `alias`, `ge` and `le`, which also go into the JSON Schema."""
    metadata = {"description": description, **schema}
    if isinstance(default, list | dict):
        metadata["json_schema_extra"] = {"default": default}
        return field(default_factory=lambda: copy.copy(default), metadata=metadata)
    return field(default=default, metadata=metadata)


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))


class InvalidValueError(ValueError):
    def __init__(self, cause: str, pointer: Pointer, on_key: bool = False) -> None:
        super().__init__(cause)
        self.pointer = pointer
        self.on_key = on_key


def read_record(shape: type[_R], document: Document, value: Json, at: Pointer = ()) -> _R:
    """`value`, which stands at `at` in the document. Raises `UnreadableError` for its first fault."""
    try:
        return from_json(shape, value)
    except InvalidValueError as error:
        raise invalid(document, at + error.pointer, str(error), error.on_key) from None


def from_json(shape: type[_R], value: Json, at: Pointer = ()) -> _R:
    """Raises `InvalidValueError`."""
    known = {_key_of(one): one for one in fields(shape)}
    # A mistyped key is also a missing one; the typo is the better message.
    for name in _expect(dict, value, at):
        if name not in known:
            hint = nearest(name, (one for one in known if not one.startswith("$")))
            raise InvalidValueError(f"unknown key '{name}'; did you mean '{hint}'?", (*at, name), on_key=True)
    values = {}
    for name, declared in known.items():
        is_required = declared.default is MISSING and declared.default_factory is MISSING
        if is_required and name not in value:
            raise InvalidValueError(f"'{name}' is required", (*at, name))
        if is_required or value.get(name) is not None:
            values[declared.name] = _within_bounds(declared, _convert(declared.type, value[name], (*at, name)), at)
    record = shape(**values)
    object.__setattr__(record, "_given", [known[name].name for name in value])
    return record


def to_json(value: Any, only_given: bool = False) -> Json:
    if isinstance(value, Record):
        shown = (one for one in fields(value) if not only_given or one.name in value.given)
        return {_key_of(one): to_json(getattr(value, one.name), only_given) for one in shown}
    if isinstance(value, dict):
        return {name: to_json(child, only_given) for name, child in value.items()}
    if isinstance(value, list):
        return [to_json(child, only_given) for child in value]
    return str(value) if isinstance(value, Enum | date) else value


def _key_of(declared: Field[Any]) -> str:
    return str(declared.metadata.get("alias") or camel_case(declared.name))


def _convert(shape: Any, value: Json, at: Pointer, any_case: bool = False) -> Any:
    origin, parts = get_origin(shape), get_args(shape)
    if shape is Any:
        return value
    if origin is Annotated:
        return _checked(parts[1:], _convert(parts[0], value, at, ANY_CASE in parts), at)
    if origin in (Union, UnionType):
        options = [one for one in parts if one is not NoneType]
        return _convert(options[-1] if isinstance(value, list) else options[0], value, at)
    if origin is list:
        return [_convert(parts[0], item, (*at, index)) for index, item in enumerate(_expect(list, value, at))]
    if origin is dict:
        # A null takes an entry out of the map that a policy extends.
        members = (pair for pair in _expect(dict, value, at).items() if pair[1] is not None or parts[1] is Any)
        return {_map_key(parts[0], name, at): _convert(parts[1], child, (*at, name)) for name, child in members}
    if origin is Literal or issubclass(shape, Enum):
        return _choice(parts or list(shape), value, at, any_case)
    if issubclass(shape, Record):
        return from_json(shape, value, at)
    return _expect(shape, _coerced(shape, value), at)


def _checked(checks: Iterable[Any], value: Any, at: Pointer) -> Any:
    try:
        for check in filter(callable, checks):
            value = check(value)
    except ValueError as error:
        raise _fault(str(error), at) from None
    return value


def _map_key(shape: Any, name: str, at: Pointer) -> Any:
    try:
        return _convert(shape, name, (*at, name))
    except InvalidValueError as error:
        error.on_key = True
        raise


def _choice(choices: Iterable[Any], value: Json, at: Pointer, any_case: bool) -> Any:
    by_name = {str(one): one for one in choices}
    for name, choice in by_name.items():
        if choice == value or (any_case and isinstance(value, str) and name.lower() == value.strip().lower()):
            return choice
    *first, last = (f"'{name}'" for name in by_name)
    expected = f"{', '.join(first)} or {last}" if first else last
    if str(value) in by_name:
        raise _fault(f"write {value} without quotation marks", at)
    raise _fault(f"unknown value '{value}'; did you mean '{nearest(str(value), by_name)}'? It takes {expected}", at)


def _coerced(shape: type, value: Json) -> Any:
    """People quote numbers, and YAML 1.2 reads `yes` as text."""
    with suppress(ValueError, KeyError, OverflowError):
        if shape is bool and not isinstance(value, bool):
            return _BOOLEANS[str(value).lower().removesuffix(".0")]
        if shape is int and isinstance(value, str | float) and float(value).is_integer():
            return int(float(value))
        if shape is date and isinstance(value, str) and not value.isdigit():
            moment = datetime.fromisoformat(value)
            return moment.date() if moment.time() == time() else value
    return value


def _within_bounds(declared: Field[Any], value: Any, at: Pointer) -> Any:
    bounds, here = declared.metadata, (*at, _key_of(declared))
    if "ge" in bounds and value < bounds["ge"]:
        raise _fault(f"must be greater than or equal to {bounds['ge']}", here)
    if "le" in bounds and value > bounds["le"]:
        raise _fault(f"must be less than or equal to {bounds['le']}", here)
    return value


def _expect(kind: type, value: Json, at: Pointer) -> Any:
    if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
        raise _fault(f"must be {_NOUNS[kind]}", at)
    return value


def _fault(cause: str, at: Pointer) -> InvalidValueError:
    return InvalidValueError(f"{dotted(at)}: {cause}" if at else cause, at)
