"""What single files gave, joined into one inventory."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from mcptrust.inputs.approvals import apply_settings
from mcptrust.inputs.clients import Purpose
from mcptrust.inputs.inventory import Inventory
from mcptrust.inputs.reader import FileResult
from mcptrust.inputs.use import use_at
from mcptrust.model.finding import Finding
from mcptrust.model.surface import Surface, Use


def assemble(results: Iterable[FileResult]) -> Inventory:
    ordered = sorted(results, key=lambda result: result.record.path)
    surfaces: dict[str, Surface] = {}
    governed: dict[tuple[str, str], list[str]] = {}
    taken: Counter[str] = Counter()
    for result in ordered:
        for surface in result.surfaces:
            surface = replace(_distinct(surface, taken), use=_use(surface, result))
            surfaces[surface.id] = surface
            for scope in {(use.client.key, use.project) for use in result.uses if surface.client}:
                governed.setdefault(scope, []).append(surface.id)
    findings = [finding for result in ordered for finding in result.findings]
    findings += _apply_settings(ordered, surfaces, governed)
    _join_catalogue_tools(surfaces)
    records = {result.record.path: result.record for result in sorted(ordered, key=lambda r: bool(r.findings))}
    return Inventory(
        surfaces=tuple(surfaces[key] for key in sorted(surfaces)),
        findings=tuple(dict.fromkeys(findings)),
        files=tuple(records[path] for path in sorted(records)),
        documents={result.document.path: result.document for result in ordered if result.document},
    )


def _use(surface: Surface, result: FileResult) -> Use:
    """A link or a plugin can make a client load a file from any folder."""
    is_loaded = any(use.purpose is not Purpose.PLUGIN for use in result.uses)
    return Use.LOADED if is_loaded else use_at(surface.path, surface.client is not None)


def _distinct(surface: Surface, taken: Counter[str]) -> Surface:
    suffix = ""
    while taken[surface.id + suffix]:
        suffix = f" (duplicate {taken[surface.id]})"
        taken[surface.id] += 1
    taken[surface.id + suffix] = 1
    return replace(surface, id=surface.id + suffix, name=surface.name + suffix) if suffix else surface


def _apply_settings(
    results: Sequence[FileResult], surfaces: dict[str, Surface], governed: dict[tuple[str, str], list[str]]
) -> Iterator[Finding]:
    for result in results:
        for settings in result.settings:
            if settings.says_anything or settings.allowed:
                ids = governed.get((settings.client.key, settings.project), [])
                changed, findings = apply_settings(settings, [surfaces[key] for key in ids])
                surfaces.update({surface.id: surface for surface in changed})
                yield from findings


def _join_catalogue_tools(surfaces: dict[str, Surface]) -> None:
    """In Docker's catalogue, the `tools.json` beside a `server.yaml` lists that server's tools."""
    for server in [one for one in surfaces.values() if one.client is None and one.path.endswith("server.yaml")]:
        if server.launch and (
            tools := surfaces.pop(f"{server.path.removesuffix('server.yaml')}tools.json#tools", None)
        ):
            listings, findings = server.listings + tools.listings, server.findings + tools.findings
            surfaces[server.id] = replace(server, listings=listings, findings=findings)
