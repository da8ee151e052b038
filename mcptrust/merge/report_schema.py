"""The shape of a JSON report, as pydantic models that are made from the report model and its keys.

Later versions may add keys, so none is refused.
"""

from collections.abc import Callable
from functools import cache, reduce
from operator import or_
from types import GenericAlias, UnionType
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import BaseModel, Field, StrictBool, create_model

from mcptrust.model.finding import Waiver
from mcptrust.model.report import FileRecord, FlowEnd, Report, ToolRoles
from mcptrust.model.target import PackageFacts
from mcptrust.reports.json_keys import KEYS, Key

_TITLES = {FileRecord: "File", FlowEnd: "FlowTool", PackageFacts: "Registry", ToolRoles: "Tool"}
_LIMITS = {
    "rule": Field(pattern=r"^MTC(-[A-Z0-9]+)+$"),
    "fingerprint": Field(pattern="^[0-9a-f]+$"),
    "score": Field(ge=0, le=100),
    "penalty": Field(allow_inf_nan=False),
    **dict.fromkeys(("line", "column", "endColumn"), Field(ge=1)),
}
_VERSIONS = {"schemaVersion": Literal[1], "methodologyVersion": str, "toolVersion": str}


@cache
def schema_of(kind: type) -> type[BaseModel]:
    """Its fields have the names of the JSON keys."""
    fields: dict[str, Any] = dict(_VERSIONS) if kind is Report else {}
    for key in KEYS[kind]:
        saved = _saved_type(type_of(kind, key.source if callable(key.source) else key.attribute))
        # A waiver holds patterns, as their author wrote them.
        if key.name in _LIMITS and kind is not Waiver:
            saved = Annotated[saved, _LIMITS[key.name]]
        fields[key.name] = saved, _field(key)
    about = "What `mcptrust scan --format json` writes." if kind is Report else None
    return create_model(_TITLES.get(kind) or kind.__name__.removesuffix("Report") or "Report", __doc__=about, **fields)


@cache
def type_of(kind: type, source: str | Callable[[Any], Any]) -> Any:
    """The model's type for a field, a property, a dotted path of them, or a function's result."""
    if callable(source):
        return get_type_hints(source)["return"]
    first, _, rest = source.partition(".")
    found = get_type_hints(kind).get(first) or type_of(kind, getattr(kind, first).fget)
    return type_of(found, rest) if rest else found


def _field(key: Key) -> Any:
    if key.added or key.sparse:
        return Field(default_factory=lambda: None, description=key.about)
    return Field(description=key.about)


def _saved_type(declared: Any) -> Any:
    if isinstance(declared, UnionType):
        return reduce(or_, map(_saved_type, get_args(declared)))
    if get_origin(declared) in (tuple, frozenset):
        return GenericAlias(list, _saved_type(get_args(declared)[0]))
    if declared is bool:
        return StrictBool
    return schema_of(declared) if declared in KEYS else declared
