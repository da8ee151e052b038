"""Files that describe one server: registry `server.json`, MCPB and DXT, Smithery, Docker's catalogue, tool lists."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath

from mcptrust.inputs.fields import folded, transport_named
from mcptrust.inputs.listing import build_listing
from mcptrust.inputs.tool_lists import Part, find_lists, read_listing
from mcptrust.model.levels import Coverage
from mcptrust.model.location import Json, Location
from mcptrust.model.target import Target
from mcptrust.text.document import written_key
from mcptrust.text.escape import as_text
from mcptrust.text.secrets import redact

_REGISTRY_WAYS = frozenset({("packages", "registrytype"), ("packages", "registryname"), ("remotes", "url")})


def read_manifests(value: Json, path: str, *, lenient: bool = False) -> list[Target]:
    """`lenient` is for a value that is said to be a manifest. Raises `UnreadableError` past a limit."""
    stem = PurePosixPath(path).stem
    if isinstance(value, dict):
        for form, (recognises, launch_keys) in _FORMATS.items():
            if recognises(value):
                return list(_described(value, path, stem, form, launch_keys))
    targets = []
    for parts in find_lists(value, lenient=lenient):
        pointer = parts[0].pointer if len(parts) == 1 and "result" not in parts[0].pointer else ()
        fallback = pointer[-1] if pointer and isinstance(pointer[-1], str) else stem
        name = _name([part.value for part in parts], fallback)
        listing, findings = read_listing(parts, path)
        targets.append(Target(f"{path}#{name}", name, Location(path, pointer), listings=(listing,), findings=findings))
    return targets


def _name(holders: Sequence[Json], fallback: str) -> str:
    objects = [holder for holder in holders if isinstance(holder, dict)]
    objects += [info for holder in objects if isinstance(info := holder.get("serverInfo"), dict)]
    return redact(next((name for one in objects if isinstance(name := one.get("name"), str) and name), fallback))


def _described(
    manifest: dict[str, Json], path: str, stem: str, form: str, launch_keys: Sequence[str]
) -> Iterator[Target]:
    # A scan of tool lists alone needs no launchers.
    from mcptrust.inputs.launch import launched
    from mcptrust.inputs.launch.described import READERS

    name = _name([manifest], stem)
    entry = {key: value for key, value in manifest.items() if written_key(key) in launch_keys}
    # A launch is judged as a launch. Only its prose joins the text that a model or a user will read.
    content = {key: _prose(value) if key in entry else value for key, value in manifest.items()}
    notes: tuple[str, ...] = ()
    if any(written_key(key) == "tools" and isinstance(tools, list) and tools for key, tools in content.items()):
        listing, findings = read_listing([Part((), content)], path)
    else:
        listing, findings = build_listing(Coverage.LAUNCH_ONLY, content, Location(path)), ()
    if manifest.get("tools_generated") is True:
        notes = ("Its manifest says that it offers further tools when it runs.",)
    target = Target(f"{path}#{name}", name, Location(path), listings=(listing,), findings=findings, notes=notes)
    return launched(target, READERS[form](entry))


def _prose(value: Json) -> Json:
    """The titles and descriptions in a value, at the pointers that they have there; None if it has none."""
    if isinstance(value, list):
        items = [_prose(item) for item in value]
        return items if any(items) else None
    members = value.items() if isinstance(value, dict) else ()
    kept = {
        key: child if isinstance(child, str) and written_key(key) in ("title", "description") else _prose(child)
        for key, child in members
    }
    return {key: child for key, child in kept.items() if child} or None


def _is_bundle(value: Mapping[str, Json]) -> bool:
    has_version = any(isinstance(value.get(key), str) for key in ("manifest_version", "dxt_version"))
    return has_version and isinstance(value.get("server"), dict)


def _is_registered(value: Mapping[str, Json]) -> bool:
    schema, name = as_text(value["$schema"]) if "$schema" in value else "", value.get("name")
    if "modelcontextprotocol" in schema and "server" in schema.rpartition("/")[2]:
        return True
    ways = (
        (folded(key), field.replace("_", "").lower())
        for key, items in value.items()
        if folded(key) in ("packages", "remotes") and isinstance(items, list)
        for item in items
        if isinstance(item, dict)
        for field in item
    )
    return isinstance(name, str) and "/" in name and not _REGISTRY_WAYS.isdisjoint(ways)


def _is_smithery(value: Mapping[str, Json]) -> bool:
    start = value.get("startCommand")
    return isinstance(start, dict) and ("commandFunction" in start or transport_named(start.get("type")) is not None)


def _is_catalogued(value: Mapping[str, Json]) -> bool:
    has_server = isinstance(value.get("image"), str) or isinstance(value.get("remote"), dict) or "tools" in value
    return value.get("type") in ("server", "remote", "poci") and isinstance(value.get("about"), dict) and has_server


_FORMATS: dict[str, tuple[Callable[[Json], bool], Sequence[str]]] = {
    "bundle": (_is_bundle, ("server", "user_config")),
    "registry": (_is_registered, ("packages", "remotes")),
    "smithery": (_is_smithery, ("startCommand",)),
    "catalogue": (_is_catalogued, ("image", "run", "remote", "config")),
}
"""How each format is recognised, and which of its keys say how the server is launched."""
