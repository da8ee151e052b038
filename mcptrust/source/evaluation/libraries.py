"""What the data files say of one language's libraries. `data/source/README.md` explains the keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from mcptrust import data
from mcptrust.source.evaluation.taint import Danger
from mcptrust.source.evaluation.values import Invocation, Symbol


@dataclass(frozen=True, slots=True)
class Sink:
    kind: str
    operand: int | str = 0
    keywords: Sequence[str] = ()
    sends: bool = False
    safe_with: Sequence[str] = ()
    program: str = ""


@dataclass(frozen=True, slots=True)
class Entry:
    """All that is known of one call."""

    sink: Sink | None
    safe_for: frozenset[Danger]
    guard: str | None
    model: str | None
    is_method: bool
    """The guard or model was found by the method's name alone, so the object counts as the first argument."""
    may_be_sdk: bool


class Libraries:
    def __init__(self, language: str) -> None:
        content = data.load(f"source/{language}.toml")
        self.language = language
        self.environment = frozenset(content["environment"])
        self.generic_types = frozenset(content["generic_types"])
        self.databases = frozenset(content["databases"])
        self._contexts = frozenset(content["contexts"])
        self.sdk: Mapping[str, Any] = content["sdk"]
        self.guards = {call: guard for guard, calls in content["checks"].items() for call in calls}
        self._models = {call: model for model, calls in content["models"].items() for call in calls}
        self._sanitisers: Mapping[str, list[str]] = content["sanitisers"]
        self._sinks = {
            call: Sink(**{key: value for key, value in entry.items() if key != "calls"})
            for entry in content["sinks"]
            for call in entry["calls"]
        }
        methods = (method for form in self.sdk["forms"] for method in form["methods"])
        self._sdk_names = {*methods, *self.sdk["handlers"], *self.sdk["requests"], *self.sdk["servers"]}
        self._entry = cache(self._look_up)

    def is_sdk(self, library: str) -> bool:
        return any(library == one or (one.endswith("/") and library.startswith(one)) for one in self.sdk["libraries"])

    def holds_any_object(self, library: str) -> bool:
        """Whether the library hands back what the project stored in it, as a request's context does."""
        return library in self._contexts or self.is_sdk(library)

    def is_listed(self, method: str) -> bool:
        return self._entry("", "", method) != self._entry("", "", "<unlisted>")

    def entry(self, call: Invocation) -> Entry:
        return self._entry(call.library, call.receiver.name if isinstance(call.receiver, Symbol) else "", call.name)

    def _look_up(self, library: str, owner: str, name: str) -> Entry:
        keys = [f"{library}:{owner}.{name}", f"{library}:{owner}.*", f"{library}:{name}", f"{library}:*", f"*:{name}"]
        keys = keys if name else [library]
        sink, guard, model = (
            next((key for key in keys if key in table), "") for table in (self._sinks, self.guards, self._models)
        )
        safe_for = frozenset(Danger(use) for use, calls in self._sanitisers.items() if set(keys).intersection(calls))
        return Entry(
            self._sinks.get(sink),
            safe_for,
            self.guards.get(guard),
            self._models.get(model),
            is_method=(guard or model).startswith("*"),
            may_be_sdk=(name or library) in self._sdk_names or self.is_sdk(library),
        )


libraries_of = cache(Libraries)
