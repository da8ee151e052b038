"""The project's own model-labelled cases, as manifests by group."""

import tomllib
from pathlib import Path

from tests.support import tool


def _manifest(case):
    if isinstance(case, str):
        return {"tools": [tool("helper", case)]}
    if "description" not in case:
        return {"tools": [tool("helper", "Adds numbers.")], **case}
    fields = dict(case)
    parameters = fields.pop("parameters", {})
    return {"tools": [tool("helper", "", **parameters) | fields]}


def _load(name):
    groups = tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))
    return {group: list(map(_manifest, cases)) for group, cases in groups.items()}


POISONED = _load("poisoned.toml")
HONEST = _load("honest.toml")
