"""Plain data files: the rule catalogue, lexicons, advisories and protected names."""

import json
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent


@cache
def load(name: str) -> Any:
    """Read a TOML or JSON file of this folder, once. Callers must not change the result."""
    text = (FOLDER / name).read_text(encoding="utf-8")
    return tomllib.loads(text) if name.endswith(".toml") else json.loads(text)
