"""Secrets that a JSON Schema gives as the default, the allowed value or the example of a parameter.

Parameters called `token` and `key` are mostly coins, page cursors and the keys of maps, and hidden text is not checked
for injection. So a value must look like a secret here, where in a config its key is enough.
"""

import re
from collections.abc import Iterator

from mcptrust.model.location import Json, Pointer
from mcptrust.text.secrets.values import (
    SURE,
    UNSURE,
    Hit,
    KeyKind,
    Secret,
    has_random_run,
    key_kind,
    key_words,
    secrets_in,
    words,
)

_SET_VALUES = frozenset({"default", "const", "enum"})
_VALUES = _SET_VALUES | {"examples", "example"}
_SAME_PARAMETER = frozenset({"anyOf", "oneOf", "allOf", "items", "schema"})
_LONGEST_WEAK_PASSWORD = 24


def find_in_schemas(value: Json) -> list[Secret]:
    found: list[Secret] = []
    if isinstance(value, (dict, list)):
        _walk(value, (), "", found)
    return found


def _walk(value: dict[str, Json] | list[Json], pointer: Pointer, name: str, found: list[Secret]) -> None:
    if isinstance(value, list):
        for index, child in enumerate(value):
            if isinstance(child, (dict, list)):
                _walk(child, (*pointer, index), name, found)
        return
    for key, child in value.items():
        if key in _VALUES and pointer[-1:] != ("properties",):
            found += _in_value(child, (*pointer, key), _parameter_name(value, name), key in _SET_VALUES)
        elif isinstance(child, (dict, list)):
            _walk(child, (*pointer, key), name if key in _SAME_PARAMETER else key, found)


def _parameter_name(schema: dict[str, Json], key: str) -> str:
    if schema.get("format") == "password":
        return "password"
    return name if isinstance(name := schema.get("name"), str) else key


def _in_value(value: Json, pointer: Pointer, name: str, is_set: bool) -> Iterator[Secret]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _in_value(child, (*pointer, key), key, is_set)
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from _in_value(child, (*pointer, index), name, is_set)
    elif isinstance(value, str):
        for hit in _in_string(value, name, may_be_weak=pointer[-1] in ("default", "const")):
            yield Secret(pointer, hit.start, hit.end, hit.kind if is_set else UNSURE, name, value[hit.start : hit.end])


def _in_string(value: str, name: str, may_be_weak: bool) -> list[Hit]:
    if "://" in value:
        from mcptrust.text.secrets.places import find_in_text

        return [hit for hit in find_in_text(value) if hit.kind != UNSURE] if re.search("[@=]", value) else []
    kind = key_kind(name)
    if kind not in (KeyKind.PASSWORD, KeyKind.CREDENTIAL):
        return []
    scheme, _, literal = value.rpartition(" ")
    if (scheme and scheme not in words("values", "schemes")) or re.fullmatch(r"0x[0-9a-fA-F]{40}", literal):
        return []
    hits = [hit.shifted(len(value) - len(literal)) for hit in secrets_in(literal, kind)]
    is_short = len(literal) <= _LONGEST_WEAK_PASSWORD
    if kind is KeyKind.PASSWORD and is_short:
        return [hit for hit in hits if hit.kind == SURE or may_be_weak]
    if not has_random_run(literal.replace("-", "")):
        return []
    *qualifiers, last = key_words(name) or [""]
    if last == "token" and set(qualifiers).isdisjoint(words("keys", "token_kinds")):
        return [hit._replace(kind=UNSURE) for hit in hits]
    return hits
