"""What the lock approved of a tool that has changed since, so that a check can tell which text was added."""

from dataclasses import replace

from mcptrust.inputs.listing import item_name
from mcptrust.lock.entry import Lock
from mcptrust.model.location import Json, strings
from mcptrust.model.target import ItemKind, Target


def with_approved_text(target: Target, lock: Lock | None) -> Target:
    entry = lock.entries.get(target.id) if lock else None
    if entry is None:
        return target
    approved: dict[str, list[Json]] = {}
    for content in entry.listings.values():
        tools = content.get(ItemKind.TOOL)
        for raw in tools if isinstance(tools, list) else ():
            approved.setdefault(item_name(raw), []).append(raw)
    now = (tool for listing in target.listings for tool in listing.tools)
    changed = {tool.name for tool in now if tool.name in approved and tool.raw not in approved[tool.name]}
    texts = {name: "\n".join(text for _, text, _ in strings(approved[name])) for name in sorted(changed)}
    return replace(target, approved_text=texts) if texts else target
