"""What the data files say of one language's libraries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from mcptrust import data
from mcptrust.source.evaluation.taint import Danger
from mcptrust.source.evaluation.values import Invocation

Entry = TypeVar("Entry")


@dataclass(frozen=True)
class Sink:
    """One entry of a language's `sinks`; `data/source/README.md` explains the keys."""

    kind: str
    operand: int | str = 0
    keywords: Sequence[str] = ()
    sends: bool = False
    safe_with: Sequence[str] = ()


@dataclass(frozen=True)
class Libraries:
    language: str
    models: Mapping[str, str]
    guards: Mapping[str, str]
    sanitisers: Mapping[str, frozenset[Danger]]
    sinks: Mapping[str, Sink]
    environment: frozenset[str]
    generic_types: frozenset[str]
    databases: frozenset[str]
    sdk: Mapping[str, Any]


def look_up(entries: Mapping[str, Entry], call: Invocation) -> tuple[Entry, bool] | None:
    """The call's entry, and whether that was found by the method's name alone."""
    for key in call.keys:
        if key in entries:
            return entries[key], key.startswith("*")
    return None


@cache
def libraries_of(language: str) -> Libraries:
    content = data.load(f"source/{language}.toml")
    sanitisers: dict[str, frozenset[Danger]] = {}
    for danger, calls in content["sanitisers"].items():
        sanitisers |= {call: sanitisers.get(call, frozenset()) | {Danger(danger)} for call in calls}
    sinks = {
        call: Sink(**{key: value for key, value in entry.items() if key != "calls"})
        for entry in content["sinks"]
        for call in entry["calls"]
    }
    return Libraries(
        language=language,
        models={call: model for model, calls in content["models"].items() for call in calls},
        guards={call: check for check, calls in content["checks"].items() for call in calls},
        sanitisers=sanitisers,
        sinks=sinks,
        environment=frozenset(content["environment"]),
        generic_types=frozenset(content["generic_types"]),
        databases=frozenset(content["databases"]),
        sdk=content["sdk"],
    )
