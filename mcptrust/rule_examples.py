"""An example of each rule that can fail the gate, with its corrected form (`data/rule_examples.toml`)."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mcptrust import data

_CAPTIONS = {
    "description": "A tool's description",
    "tool": "A tool",
    "server": "A server in .mcp.json",
    "handler": "A tool of a Python server",
    "observed": "What happens",
}


@dataclass(frozen=True)
class Example:
    """The data file's header explains the fields."""

    form: str
    wrong: str
    corrected: str
    path: str = ""
    pinned: str = ""
    beside: Mapping[str, str] = field(default_factory=dict)

    @property
    def caption(self) -> str:
        others = [f"{path} holds {text}" for path, text in self.beside.items()]
        others += [f"the lock was written for {self.pinned}"] if self.pinned else []
        what = _CAPTIONS.get(self.form, self.path)
        return f"{what}, where {'; '.join(others)}" if others else what


def example_of(rule_id: str) -> Example | None:
    entry = data.load("rule_examples.toml").get(rule_id)
    return Example(**entry) if entry else None
