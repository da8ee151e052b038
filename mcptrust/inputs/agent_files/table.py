"""The table of agent files (`data/agent_files.toml`): what a file of a given name is, and which keys matter."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache

from mcptrust import data
from mcptrust.inputs.path_patterns import PathPatterns, relative
from mcptrust.model.target import GrantKind


class Format(StrEnum):
    """What a file is to its client. Each value is the table's key for such files."""

    SKILL = "skills"
    INSTRUCTIONS = "instructions"
    PROMPT = "prompts"
    SETTINGS = "settings"
    TASKS = "tasks"
    ENV = "env"
    CODE = "code"
    RULES = "rules"
    MANIFEST = "manifests"
    MARKETPLACE = "marketplaces"


@dataclass(frozen=True, slots=True)
class Keys:
    grants: Mapping[GrantKind, Sequence[str]] = field(default_factory=dict)
    runs: Mapping[str, str] = field(default_factory=dict)
    """For each key that holds a command, when it runs."""
    prose: Sequence[str] = ()
    names: Sequence[str] = ()

    @property
    def top_level(self) -> set[str]:
        routes = ["hooks", *self.runs, *self.prose, *(route for routes in self.grants.values() for route in routes)]
        return {route.partition("/")[0].lower() for route in routes}


@dataclass(frozen=True, slots=True)
class Match:
    client: str
    format: Format
    project: str
    """The folder in which the client is opened."""
    is_loaded: bool
    """False for a file that is known by its name alone, and lies where no client looks by itself."""


_ANYWHERE = ("SKILL.md", "hooks/hooks.json")


def match_path(path: str) -> Match | None:
    if not (found := _paths().search(path)):
        return None
    (client, format, pattern), project = found
    is_packaged = format in (Format.MANIFEST, Format.MARKETPLACE) or pattern in _ANYWHERE
    return Match(client, format, project, not is_packaged)


def patterns() -> Iterator[tuple[str, Format, str]]:
    """Every path of the table, with its client and format."""
    for client, row in data.load("agent_files.toml").items():
        yield from ((client, format, pattern) for format in Format for pattern in row.get(format, ()))


@cache
def client_folders() -> frozenset[str]:
    """The dot-folders that clients look into."""
    starts = (relative(pattern).partition("/") for _, _, pattern in patterns())
    return frozenset(first.lower() for first, _, rest in starts if rest and first.startswith("."))


@cache
def keys_of(client: str) -> Keys:
    row = data.load("agent_files.toml")[client].get("keys", {})
    grants: dict[GrantKind, Sequence[str]] = {
        kind: row[kind] for kind in GrantKind if kind in row and kind is not GrantKind.RUNS
    }
    return Keys(grants, row.get("runs", {}), row.get("prose", ()), row.get("names", ()))


@cache
def _paths() -> PathPatterns[tuple[str, Format, str]]:
    return PathPatterns((relative(row[2]), row) for row in patterns())
