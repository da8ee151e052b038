"""How a tool's arguments figure in a dangerous call, and whether the tool says that they do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mcptrust.model.location import Json
from mcptrust.model.target import Item
from mcptrust.source.effects import Action, Effect
from mcptrust.source.evaluation.taint import Danger, Origin, Taint
from mcptrust.source.evaluation.text import render, variants
from mcptrust.source.evaluation.values import Symbol, Value, taints_of
from mcptrust.source.patterns import as_words, matches
from mcptrust.source.schemas import CHECKED

DANGERS = {
    Action.SHELL: Danger.SHELL,
    Action.PROCESS: Danger.SHELL,
    Action.EVAL: Danger.EVAL,
    Action.IMPORT: Danger.EVAL,
    Action.SQL: Danger.SQL,
    Action.READ: Danger.PATH,
    Action.LIST: Danger.PATH,
    Action.WRITE: Danger.PATH,
    Action.DELETE: Danger.PATH,
}
_DECLARATIONS = {
    Danger.SHELL: ("runs_commands", "runs_code"),
    Danger.EVAL: ("runs_commands", "runs_code"),
    Danger.SQL: ("runs_sql",),
}
_CLOSED_TYPES = ("integer", "number", "boolean", "null")
_CLOSED_FORMATS = ("uuid", "date", "date-time", "time", "ipv4", "ipv6", "hostname")


@dataclass(frozen=True, slots=True)
class Flow:
    """One argument in one call's operand."""

    taint: Taint
    leads: bool
    """Nothing that the author fixed comes before it, so it chooses the whole command, statement or path."""

    @property
    def parameter(self) -> str:
        return self.taint.path[0] if self.taint.path else ""


def own_taints(effect: Effect, taints: Sequence[Taint]) -> list[Taint]:
    """The taints of this run's arguments, not those that another handler left in a shared variable."""
    return [taint for taint in taints if taint.origin is Origin.ARGUMENT and taint.run == effect.run]


def flows(effect: Effect) -> Iterator[Flow]:
    for pieces in variants(effect.operand):
        first = next((index for index, piece in enumerate(pieces) if own_taints(effect, taints_of(piece))), 0)
        before = "".join("/" if _is_any_folder(piece) else render([piece], "x") for piece in pieces[:first])
        is_open = matches("open_folder", before) or (effect.action is Action.REQUEST and before.endswith("://"))
        for index, piece in enumerate(pieces):
            leads = is_open and (index == first or DANGERS.get(effect.action) is Danger.PATH)
            yield from (Flow(taint, leads) for taint in own_taints(effect, taints_of(piece)))


def _is_any_folder(piece: Value) -> bool:
    """A working folder confines nothing."""
    return isinstance(piece, Symbol) and piece.name in ("cwd", "getcwd")


def unchecked(effect: Effect, item: Item | None) -> list[Flow]:
    danger = DANGERS.get(effect.action)
    found: dict[tuple[str, ...], Flow] = {}
    for one in flows(effect):
        # A relative path may be put under a folder and an absolute one not; then the folder was never a fence.
        if danger and danger not in one.taint.safe and (one.leads or one.taint.path not in found):
            found[one.taint.path] = one
    return [one for path, one in found.items() if not _is_closed(schema_of(item, path))]


def unenforced(effect: Effect, item: Item | None) -> list[Flow]:
    """The arguments that only their schema keeps harmless, where nothing was seen to apply that schema."""
    reached = () if effect.schema_holds else unchecked(effect, None)
    return [one for one in reached if _is_closed(schema_of(item, one.taint.path))]


def schema_of(item: Item | None, path: Sequence[str]) -> Json:
    """The schema of the deepest declared property on the path."""
    schema = item.raw.get("inputSchema") if item else None
    for key in path:
        inner = schema.get("items", schema) if isinstance(schema, dict) else None
        properties = inner.get("properties") if isinstance(inner, dict) else None
        if not isinstance(properties, dict) or key not in properties:
            break
        schema = properties[key]
        if isinstance(schema, dict) and schema.get("$comment") == CHECKED:
            break
    return schema


def _is_closed(schema: Json) -> bool:
    """Whether the schema leaves the caller no free text."""
    if not isinstance(schema, dict):
        return False
    if isinstance(choices := schema.get("anyOf") or schema.get("oneOf"), list):
        return all(map(_is_closed, choices))
    pattern = schema.get("pattern")
    return (
        "enum" in schema
        or "const" in schema
        or schema.get("type") in _CLOSED_TYPES
        or schema.get("format") in _CLOSED_FORMATS
        or schema.get("$comment") == CHECKED
        or (isinstance(pattern, str) and matches("anchored_pattern", pattern) and not matches("wildcard", pattern))
        or _is_closed(schema.get("items"))
    )


def is_declared(flow: Flow, danger: Danger, item: Item | None) -> bool:
    """Whether passing this argument on is the tool's stated job."""
    name = as_words(" ".join(flow.taint.path))
    schema = schema_of(item, flow.taint.path)
    about = str(schema.get("description", "")) if isinstance(schema, dict) and flow.taint.path else ""
    if danger is Danger.PATH:
        return flow.leads and (not name or matches("file_parameter", f"{name} {about}"))
    is_program = matches("program_parameter", name)
    if item is None or (danger is Danger.SQL and flow.leads):
        return flow.leads and (is_program or item is not None)
    texts = (as_words(item.name), item.description, about)
    says_so = any(matches(pattern, text) for pattern in _DECLARATIONS[danger] for text in texts)
    return says_so and (flow.leads or is_program)
