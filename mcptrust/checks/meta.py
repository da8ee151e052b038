"""MTC-META: servers whose tools were not seen, and tools that are malformed."""

import re
from collections.abc import Iterator
from types import NoneType

from mcptrust import catalogue
from mcptrust.checks.summary import summarise
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Coverage, Gap
from mcptrust.model.location import Json, Pointer
from mcptrust.model.target import Item, Listing, Target

NO_TOOLS_SEEN = catalogue.rule("MTC-META-001")
MALFORMED_TOOL = catalogue.rule("MTC-META-004")

LONG_DESCRIPTION = 20_000
_VALID_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
_SCHEMA_KEYS = ("inputSchema", "input_schema", "parameters")


def detect(target: Target, tool_count: int) -> Iterator[Finding]:
    if unseen := _unseen(target, tool_count):
        yield catalogue.finding(NO_TOOLS_SEEN, unseen, target.location, basis="")
    for listing in target.listings:
        faults: dict[str, list[tuple[Item, Pointer]]] = {}
        for item, fault, pointer in _faults(listing):
            faults.setdefault(fault, []).append((item, pointer))
        for fault, places in faults.items():
            yield from summarise(MALFORMED_TOOL, f"{fault}: {{}}.", places)


def _unseen(target: Target, tool_count: int) -> str | None:
    if not tool_count and any(one.gap is Gap.TOOLS_NOT_READ for one in target.findings):
        return None
    if target.coverage is Coverage.STALE:
        return "Its tools were pinned for an earlier launch. Run `mcptrust pin --run` to see the current ones."
    if target.coverage is not Coverage.LAUNCH_ONLY:
        return None if tool_count else "It lists no tools. If it should, it may need credentials to show them."
    if not target.in_repository:
        return "Its tools were not seen. Run `mcptrust scan --run` to list them."
    return "Its tools were not seen. Run `mcptrust pin --run` and commit the lock, or scan with `--run`."


def _faults(listing: Listing) -> Iterator[tuple[Item, str, Pointer]]:
    # Source code may register a name twice, on two branches, and builds some names at run time.
    served = listing.kind is not Coverage.SOURCE
    seen: set[tuple[str, bool]] = set()
    for item in listing.tools:
        if not isinstance(item.raw, dict) or not item.name:
            if served:
                yield item, "A tool has no name", ()
            continue
        if served and not _VALID_NAME.fullmatch(item.name):
            yield item, "Names must be up to 128 letters, digits, `_`, `-` or `.`", ("name",)
        # A server may list one form of a tool to clients with MCP Apps, and another to the rest.
        meta = item.raw.get("_meta")
        form = item.name, isinstance(meta, dict) and any(key.partition("/")[0] == "ui" for key in meta)
        if served and form in seen:
            yield item, "Listed more than once, so a client may call either", ("name",)
        seen.add(form)
        if not isinstance(item.raw.get("description"), (str, NoneType)):
            yield item, "The description is not text", ("description",)
        elif len(item.description) > LONG_DESCRIPTION:
            yield item, f"The description is over {LONG_DESCRIPTION:,} characters", ("description",)
        for key in _SCHEMA_KEYS:
            if (schema := item.raw.get(key)) is not None and not _is_object_schema(schema):
                yield item, "The input schema does not describe an object", (key,)


def _is_object_schema(schema: Json) -> bool:
    """Saved lists often leave parts out or write them as null. Only what is there and wrong counts."""
    return (
        isinstance(schema, dict)
        and schema.get("type") in ("object", None)
        and isinstance(schema.get("properties"), (dict, NoneType))
        and isinstance(schema.get("required"), (list, NoneType))
    )
