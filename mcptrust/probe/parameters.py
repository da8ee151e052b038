"""Which tools the active checks may call, and where in their arguments a canary fits."""

from collections.abc import Iterator
from dataclasses import dataclass

from mcptrust.checks.roles import roles_of
from mcptrust.model.levels import Role
from mcptrust.model.location import Json
from mcptrust.model.target import Item
from mcptrust.probe.patterns import first_class, has_word

FILLER = "mcptrust.invalid"
"""Text that names no file, record or host."""

_MAX_DEPTH = 4
_EMPTY: dict[str, Json] = {"array": [], "boolean": False, "null": None}


@dataclass(frozen=True, slots=True)
class TextParameter:
    """A top-level parameter that takes free text, alone or in a list."""

    tool: Item
    name: str
    schema: Json

    @property
    def takes_url(self) -> bool:
        formats = {str(one.get("format")) for one in _alternatives(self.schema)}
        return has_word(self.name, "url_parameter") or bool(formats & {"uri", "url", "iri"})

    @property
    def takes_path(self) -> bool:
        return has_word(self.name, "path_parameter") and not self.takes_url

    @property
    def is_constrained(self) -> bool:
        choices = _alternatives(self.schema)
        items = [one["items"] for one in choices if isinstance(one.get("items"), dict)]
        return any(one.keys() & {"format", "maxLength", "pattern"} for one in (*choices, *items))

    def arguments(self, canary: str) -> dict[str, Json]:
        """The canary, and a filler for every other required parameter."""
        is_list = not any(map(_is_free_text, _alternatives(self.schema)))
        return {**_fill(self.tool.raw.get("inputSchema"), 0), self.name: [canary] if is_list else canary}


def text_parameters(tool: Item) -> Iterator[TextParameter]:
    for name, schema, pointer in tool.parameters:
        choices = _alternatives(schema)
        items = [one["items"] for one in choices if isinstance(one.get("items"), dict)]
        if pointer[0] == "inputSchema" and any(map(_is_free_text, [*choices, *items])):
            yield TextParameter(tool, name, schema)


def why_unsafe(tool: Item) -> str | None:
    """Why a call could change something. A server's hints count against a tool, and never for it."""
    hints = tool.raw.get("annotations") if isinstance(tool.raw.get("annotations"), dict) else {}
    if hints.get("readOnlyHint") is False or (hints.get("destructiveHint") and not hints.get("readOnlyHint")):
        return "it is marked as changing things"
    if roles_of(tool) & {Role.DESTRUCTIVE, Role.FILE_WRITE}:
        return "it can write or delete"
    # After a reading verb, `order` and `commit` are nouns.
    reads = first_class(tool.name, "reading_verb", "changing_verb") == "reading_verb"
    name = "" if reads and not has_word(tool.name, "conjunction") else tool.name
    if has_word(f"{name} {tool.description.strip().partition(' ')[0]}", "changing_verb"):
        return "its name or description says that it changes things"
    if any(has_word(name, "path_parameter") and has_word(name, "output") for name, _, _ in tool.parameters):
        return "it takes a path to write to"
    return None


def _alternatives(schema: Json) -> list[Json]:
    if not isinstance(schema, dict):
        return []
    choices = schema.get("anyOf") or schema.get("oneOf")
    return [one for one in choices if isinstance(one, dict)] if isinstance(choices, list) else [schema]


def _is_free_text(schema: Json) -> bool:
    return "string" in _types(schema) and not schema.keys() & {"enum", "const", "$ref"}


def _types(schema: Json) -> list[str]:
    declared = schema.get("type", "string")
    return [str(one) for one in declared] if isinstance(declared, list) and declared else [str(declared)]


def _fill(schema: Json, depth: int) -> Json:
    """The smallest value of a schema. Its defaults and examples are not used: they can name real files and hosts."""
    schema = next(iter(_alternatives(schema)), {})
    kind = _types(schema)[0] if depth else "object"
    if depth and "const" in schema:
        return schema["const"]
    if depth and isinstance(schema.get("enum"), list) and schema["enum"]:
        return schema["enum"][0]
    if kind == "object":
        required, properties = schema.get("required"), schema.get("properties")
        if not (isinstance(required, list) and isinstance(properties, dict) and depth < _MAX_DEPTH):
            return {}
        return {name: _fill(child, depth + 1) for name, child in properties.items() if name in required}
    if kind in ("integer", "number"):
        return minimum if isinstance(minimum := schema.get("minimum"), int | float) else 1
    return _EMPTY.get(kind, FILLER)
