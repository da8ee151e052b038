"""Writing the JSON report. `json_keys` says what it holds."""

import json
from collections.abc import Callable
from datetime import date
from functools import cache
from operator import attrgetter
from typing import Any

from mcptrust.model.location import Json
from mcptrust.model.report import Report
from mcptrust.reports.json_keys import KEYS, SCHEMA_VERSION
from mcptrust.text.escape import harden_json
from mcptrust.version import METHODOLOGY, VERSION


def render(report: Report) -> str:
    """One record a line: as easy to diff and grep as deep indentation, and several times as fast to write."""
    encode = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=_plain).encode

    def value(given: Json) -> str:
        if given and isinstance(given, tuple | list):
            return "[\n    " + ",\n    ".join(map(encode, given)) + "\n  ]"
        return encode(given)

    versions = {"schemaVersion": SCHEMA_VERSION, "methodologyVersion": METHODOLOGY, "toolVersion": VERSION}
    fields = ",\n".join(f'  "{key}": {value(given)}' for key, given in (versions | _plain(report)).items())
    return harden_json(f"{{\n{fields}\n}}\n")


def _plain(value: object) -> Json:
    """What the encoder cannot write by itself, one level deep."""
    if isinstance(value, frozenset):
        return sorted(value)
    if isinstance(value, date):
        return value.isoformat()
    kind: type = type(value)
    return {name: given for name, get, sparse in _getters(kind) if (given := get(value)) or not sparse}


@cache
def _getters(kind: type) -> list[tuple[str, Callable[[Any], Any], bool]]:
    return [
        (key.name, key.source if callable(key.source) else attrgetter(key.attribute), key.sparse) for key in KEYS[kind]
    ]
