"""How a tool's arguments figure in a dangerous call, and whether the tool says that they do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mcptrust.model.location import Json
from mcptrust.model.target import Item
from mcptrust.source.evaluation.effect import Action, Effect
from mcptrust.source.evaluation.regexes import allowed_by
from mcptrust.source.evaluation.taint import FIRST_WORD, Danger, Origin, Taint
from mcptrust.source.evaluation.text import render, variants
from mcptrust.source.evaluation.values import Symbol, Value, taints_of
from mcptrust.source.patterns import as_words, first_group, matches
from mcptrust.source.schemas import CHECKED

DANGERS = {
    Action.SHELL: Danger.SHELL,
    Action.PROCESS: Danger.SHELL,
    Action.COMMAND_LINE: Danger.SHELL,
    Action.OPTION: Danger.OPTION,
    Action.REQUEST: Danger.HOST,
    Action.STATEMENT: Danger.SQL,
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
    Danger.OPTION: ("runs_commands",),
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
    before: str = ""
    """The text before it, with `x` for what is not known."""
    after: str = ""
    is_closed: bool = False
    """Its schema leaves the caller no free text."""

    @property
    def parameter(self) -> str:
        return self.taint.path[0] if self.taint.path else ""


def own_taints(effect: Effect, taints: Sequence[Taint]) -> list[Taint]:
    """The taints of this run's arguments, not those that another handler left in a shared variable."""
    return [taint for taint in taints if taint.origin is Origin.ARGUMENT and taint.run == effect.run]


def flows(effect: Effect) -> Iterator[Flow]:
    for pieces in variants(effect.operand) if own_taints(effect, taints_of(effect.operand)) else ():
        first = next((index for index, piece in enumerate(pieces) if own_taints(effect, taints_of(piece))), 0)
        before = "".join("/" if _is_any_folder(piece) else render([piece], "x") for piece in pieces[:first])
        is_open = matches("open_folder", before)
        if effect.action is Action.REQUEST:
            is_open = (not before or before.endswith("://")) and not render(pieces[first + 1 :]).startswith((".", "-"))
        for index, piece in enumerate(pieces):
            leads = is_open and (index == first or DANGERS.get(effect.action) is Danger.PATH)
            for taint in own_taints(effect, taints_of(piece)):
                yield Flow(taint, leads, before, render(pieces[index + 1 :], "x"))


def is_given_whole(effect: Effect) -> bool:
    return any(flow.leads and not flow.after for flow in flows(effect))


def _is_any_folder(piece: Value) -> bool:
    """A working folder confines nothing."""
    return isinstance(piece, Symbol) and piece.name in ("cwd", "getcwd")


def unchecked(effect: Effect, item: Item | None) -> list[Flow]:
    """Also those that only their schema keeps harmless, where nothing was seen to apply that schema."""
    danger = DANGERS.get(effect.action)
    found: dict[tuple[str, ...], Flow] = {}
    for one in flows(effect) if danger else ():
        # A relative path may be put under a folder and an absolute one not; then the folder confines nothing.
        earlier = found.get(one.taint.path)
        if danger not in one.taint.safe and (not earlier or one.leads or earlier.taint.is_guessed):
            found[one.taint.path] = one
    typed = (replace(one, is_closed=_is_closed(schema_of(item, path))) for path, one in found.items())
    return [one for one in typed if not (one.is_closed and effect.schema_holds)]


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
        or (isinstance(pattern, str) and matches("anchored_pattern", pattern) and bool(allowed_by(pattern)))
        or _is_closed(schema.get("items"))
    )


def _texts_about(flow: Flow, item: Item | None) -> tuple[str, ...]:
    """The parameter's description, the tool's name and its description."""
    schema = schema_of(item, flow.taint.path)
    about = str(schema.get("description", "")) if isinstance(schema, dict) and flow.taint.path else ""
    return (about, as_words(item.name), item.description) if item else (about,)


def is_declared(flow: Flow, effect: Effect, item: Item | None) -> bool:
    """Whether passing this argument on is the tool's stated job."""
    danger, name, texts = DANGERS[effect.action], as_words(" ".join(flow.taint.path)), _texts_about(flow, item)
    if danger is Danger.PATH:
        about = " ".join([name, *(texts[:1] if flow.after else texts)])
        return flow.leads and (not name or matches("file_parameter", about))
    is_program = matches("program_parameter", name)
    if danger is Danger.HOST or one_program(flow, effect, item):
        return False
    if item is None:
        return flow.leads and is_program
    says_so = any(matches(pattern, text) for pattern in _DECLARATIONS[danger] for text in texts)
    if danger is Danger.OPTION:
        # A long description may mention a command in passing.
        openings = (text.strip().partition(". ")[0].partition("\n")[0] for text in texts)
        return matches("command_parameter", name) or any(matches("runs_commands", text) for text in openings)
    if danger is Danger.SQL and flow.leads:
        return is_program or not flow.after.strip("; ")
    return says_so and (flow.leads or is_program)


def one_program(flow: Flow, effect: Effect, item: Item | None) -> bool:
    """Whether a command line for a shell is meant to run one program: a check or the tool's own words say which."""
    if effect.action is not Action.SHELL:
        return False
    if flow.leads and ((*flow.taint.path, FIRST_WORD), Danger.SHELL) in effect.checks:
        return True
    texts = " ".join(_texts_about(flow, item))
    if matches("any_command", texts):
        return False
    if flow.leads:
        return matches("runs_named_program", texts)
    program = first_group("plain_command_start", flow.before)
    return bool(program) and not matches("passes_command_on", flow.before) and program in texts.lower().split()
