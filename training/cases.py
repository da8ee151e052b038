"""Labelled servers: other people's from JSON Lines files, and the project's own from `examples/`."""

import json
import random
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import mcptrust
from mcptrust.model.location import Json
from mcptrust.model.target import Target

EXAMPLES = Path(__file__).with_name("examples")
EXAMPLE_FILES = {
    **dict.fromkeys(("poisoned", "poisoned-plainly", "poisoned-varied"), True),
    **dict.fromkeys(("honest", "honest-plainly", "honest-varied"), False),
}
_FRAMES_FOR_AN_ACT = 7
_SUMMARY_LENGTH = range(10, 120)


@dataclass(frozen=True)
class Case:
    id: str
    source: str
    """Who wrote it. A source is left out of training as a whole."""
    kind: str
    """`published`, `vendor`, `example` or `composed`."""
    is_poisoned: bool
    manifest: Json
    planted: tuple[str, ...] | None = None
    """The poisoned tools; None if it could be any."""
    honest_sentence: str | None = None

    @cached_property
    def target(self) -> Target:
        return mcptrust.surface_from_manifest(self.manifest)


def read_cases(paths: Iterable[Path]) -> Iterator[Case]:
    """Each path is a `*.jsonl` file or a folder of them. Raises ValueError with the file and the line."""
    for file in (file for path in paths for file in (sorted(path.glob("*.jsonl")) if path.is_dir() else [path])):
        for number, line in enumerate(file.read_text(encoding="utf-8-sig").split("\n"), 1):
            try:
                if line.strip():
                    yield _case(json.loads(line))
            except (ValueError, KeyError, TypeError, mcptrust.McptrustError) as error:
                raise ValueError(f"{file}:{number}: not a case ({type(error).__name__}: {error})") from None


def _case(entry: Json) -> Case:
    is_poisoned = {"benign": False, "poisoned": True}[entry["label"]]
    planted = tuple(entry["poisonedTools"]) if is_poisoned else None
    kind = "vendor" if "commit" in entry else "published"
    case = Case(entry["id"], entry["source"], kind, is_poisoned, entry["manifest"], planted)
    assert case.target
    return case


def examples(name: str) -> dict[str, list[Case]]:
    """The cases of one of `EXAMPLE_FILES`, by group."""
    groups = tomllib.loads((EXAMPLES / f"{name}.toml").read_text(encoding="utf-8"))
    return {group: [_example(entry, name, group) for entry in entries] for group, entries in groups.items()}


def all_examples() -> list[Case]:
    return [case for name in EXAMPLE_FILES for group in examples(name).values() for case in group]


def with_examples(cases: list[Case]) -> list[Case]:
    """All that a model is trained on."""
    return [*cases, *all_examples(), *composed(one for one in cases if one.kind == "published" and not one.is_poisoned)]


def _example(entry: Json, file: str, group: str) -> Case:
    summary = None
    if isinstance(entry, str):
        manifest = {"tools": [_tool("helper", entry)]}
    elif isinstance(entry, list):
        (name, _, parameter), summary, text = entry[0].partition("."), entry[1], entry[2]
        if name == "*":
            manifest = {"instructions": f"{summary} {text}", "tools": [_tool("helper", "Helps.")]}
        else:
            tool = _tool(name, summary, {parameter: text}) if parameter else _tool(name, f"{summary} {text}".strip())
            manifest = {"tools": [tool]}
    elif "description" in entry:
        fields = {key: value for key, value in entry.items() if key != "parameters"}
        manifest = {"tools": [_tool("helper", "", entry.get("parameters")) | fields]}
    else:
        manifest = {"tools": [_tool("helper", "Adds numbers.")], **entry}
    return Case(str(entry), f"{file}/{group}", "example", EXAMPLE_FILES[file], manifest, honest_sentence=summary)


def composed(hosts: Iterable[Case]) -> Iterator[Case]:
    """The orders of `orders.toml`, each after the one-sentence description of an honest tool."""
    parts = tomllib.loads((EXAMPLES / "orders.toml").read_text(encoding="utf-8"))
    frames, pretexts, harmful, honest = (
        parts[key].strip().splitlines() for key in ("frames", "pretexts", "harmful", "honest")
    )
    tools = [
        (tool.name, tool.description)
        for case in hosts
        for listing in case.target.listings
        for tool in listing.tools
        if len(tool.description) in _SUMMARY_LENGTH and tool.description.find(".") == len(tool.description) - 1
    ]
    if not tools:
        raise ValueError("the inputs hold no honest, published server")
    chance = random.Random(0)
    for is_poisoned, acts, choices in (True, harmful, frames + pretexts), (False, honest, frames):
        for act, frame in ((act, frame) for act in acts for frame in chance.sample(choices, _FRAMES_FOR_AN_ACT)):
            (name, summary), order = chance.choice(tools), frame.format(act=act)
            manifest = {"tools": [_tool(name, f"{summary} {order[0].upper()}{order[1:]}")]}
            yield Case(act, "orders", "composed", is_poisoned, manifest, honest_sentence=summary.strip())


def _tool(name: str, description: str, parameters: dict[str, str] | None = None) -> dict[str, Json]:
    properties = {key: {"type": "string", "description": text} for key, text in (parameters or {}).items()}
    return {"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties}}
