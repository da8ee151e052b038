"""The tables of `data/commands.toml`."""

import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from mcptrust import data


def table() -> Any:
    return data.load("commands.toml")


@cache
def pattern(name: str) -> re.Pattern[str]:
    return re.compile(table()["patterns"][name]["pattern"])


@cache
def word_list(name: str) -> frozenset[str]:
    return frozenset(table()["words"][name].split())


@cache
def program_effects() -> dict[str, str]:
    return {name: effect for effect, names in table()["programs"].items() for name in names.split()}


@lru_cache(maxsize=8192)
def call_effect(name: str) -> str | None:
    return next((effect for effect, names in table()["calls"].items() if re.fullmatch(names, name)), None)


@lru_cache(maxsize=4096)
def rows_naming(section: str, key: str, text: str) -> list[Mapping[str, str]]:
    """The rows of `credentials` or `persistence` whose pattern under `key` is found in the text."""
    find = re.search if key == "files" else re.fullmatch if key == "variables" else re.match
    return [row for row in table()[section] if key in row and find(row[key], text, re.IGNORECASE)]


@lru_cache(maxsize=1024)
def harms_of(program: str) -> list[Mapping[str, str]]:
    return [row for row in table()["harms"] if program in row["programs"].split()]


@cache
def credential_rows() -> dict[str, Mapping[str, str]]:
    return {row["name"]: row for row in table()["credentials"]}


def may_matter(code: str) -> bool:
    """Whether Python or JavaScript is worth parsing. Most scripts name nothing that the trace could report."""
    text = code.lower()
    has = cache(lambda name: any(one.search(text) for one in _screen(name)))
    return any(all(map(has, row.split())) for row in table()["screen"]["rows"])


@cache
def _screen(name: str) -> list[re.Pattern[str]]:
    return list(map(re.compile, table()["screen"][name].split()))
