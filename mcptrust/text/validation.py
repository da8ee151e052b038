"""Checking a document against a pydantic model, with errors that name the line and the nearest valid name."""

from collections.abc import Iterable
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from mcptrust.model.location import Json, Pointer, dotted
from mcptrust.text.document import Document, UnreadableError
from mcptrust.text.escape import shorten
from mcptrust.text.secrets import redact

M = TypeVar("M", bound=BaseModel)

_EXPECTED = {
    "bool": "true or false",
    "date": "a date such as 2027-01-31",
    "dict": "a map of keys and values",
    "int": "a whole number",
    "list": "a list",
    "model": "a map of keys and values",
    "string": "text",
}


def nearest(word: str, names: Iterable[str]) -> str:
    """The valid name that is most like a mistyped one."""
    import difflib

    by_folded = {name.lower(): name for name in names}
    return by_folded[difflib.get_close_matches(word.lower()[:100], by_folded, n=1, cutoff=0)[0]]


def invalid(document: Document, pointer: Pointer, cause: str, on_key: bool = False) -> UnreadableError:
    return UnreadableError(shorten(redact(cause), 600), document.path, document.span(pointer, on_key).line)


def refuse_duplicates(document: Document) -> None:
    for pointer in document.duplicates:
        key = str(pointer[-1]).rpartition(" (duplicate")[0]
        raise invalid(document, pointer, f"the key '{key}' is given more than once; keep one", on_key=True)


def validate(model: type[M], document: Document, value: Json, at: Pointer = ()) -> M:
    """`value`, which stands at `at` in the document, as a model. Raises `UnreadableError` for its first fault."""
    try:
        return model.model_validate(value)
    except ValidationError as failure:
        # A mistyped key is also a missing one; the typo is the better message.
        error = min(failure.errors(), key=lambda one: one["type"] != "extra_forbidden")
    pointer = tuple(step for step in error["loc"] if step != "[key]")
    kind, where = error["type"], f"{dotted(pointer)}: " if pointer else ""
    if kind == "extra_forbidden":
        key, known = str(pointer[-1]), _keys(model.model_json_schema(), pointer[:-1])
        cause = f"unknown key '{key}'" + (f"; did you mean '{nearest(key, known)}'?" if known else "")
    elif kind == "missing":
        cause = f"'{pointer[-1]}' is required"
    elif kind in ("enum", "literal_error"):
        expected, given = error["ctx"]["expected"], str(error["input"])
        cause = f"{where}must be {expected}"
        if names := expected.split("'")[1::2]:
            cause = f"{where}unknown value '{given}'; did you mean '{nearest(given, names)}'? It takes {expected}"
    elif noun := _EXPECTED.get(kind.partition("_")[0]):
        cause = f"{where}must be {noun}"
    else:
        cause = where + error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    raise invalid(document, at + pointer, cause, on_key=kind == "extra_forbidden" or "[key]" in error["loc"])


def _keys(schema: Json, pointer: Pointer) -> list[str]:
    """The keys that a JSON Schema allows at a pointer."""

    def resolve(node: Json) -> Json:
        node = node.get("anyOf", [node])[0]
        return schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node

    node = resolve(schema)
    for step in pointer:
        node = resolve(
            node.get("properties", {}).get(step) or node.get("items") or node.get("additionalProperties") or {}
        )
    return [key for key in node.get("properties", ()) if not key.startswith("$")]
