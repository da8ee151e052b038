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
from mcptrust.model.target import Target, Use


def assemble(results: Iterable[FileResult]) -> Inventory:
    ordered = sorted(results, key=lambda result: result.record.path)
    targets: dict[str, Target] = {}
    governed: dict[tuple[str, str], list[str]] = {}
    taken: Counter[str] = Counter()
    for result in ordered:
        for target in result.targets:
            target = replace(_distinct(target, taken), use=_use(target, result))
            targets[target.id] = target
            for scope in {(use.client.key, use.project) for use in result.uses if target.client}:
                governed.setdefault(scope, []).append(target.id)
    findings = [finding for result in ordered for finding in result.findings]
    findings += _apply_settings(ordered, targets, governed)
    _join_catalogue_tools(targets)
    records = {result.record.path: result.record for result in sorted(ordered, key=lambda r: bool(r.findings))}
    return Inventory(
        targets=tuple(targets[key] for key in sorted(targets)),
        findings=tuple(dict.fromkeys(findings)),
        files=tuple(records[path] for path in sorted(records)),
        documents={result.document.path: result.document for result in ordered if result.document},
    )


def _use(target: Target, result: FileResult) -> Use:
    """A link or a plugin can make a client load a file from any folder."""
    is_loaded = any(use.purpose is not Purpose.PLUGIN for use in result.uses)
    return Use.LOADED if is_loaded else use_at(target.path, target.client is not None)


def _distinct(target: Target, taken: Counter[str]) -> Target:
    suffix = ""
    while taken[target.id + suffix]:
        suffix = f" (duplicate {taken[target.id]})"
        taken[target.id] += 1
    taken[target.id + suffix] = 1
    return replace(target, id=target.id + suffix, name=target.name + suffix) if suffix else target


def _apply_settings(
    results: Sequence[FileResult], targets: dict[str, Target], governed: dict[tuple[str, str], list[str]]
) -> Iterator[Finding]:
    for result in results:
        for settings in result.settings:
            if settings.says_anything or settings.allowed:
                ids = governed.get((settings.client.key, settings.project), [])
                changed, findings = apply_settings(settings, [targets[key] for key in ids])
                targets.update({target.id: target for target in changed})
                yield from findings


def _join_catalogue_tools(targets: dict[str, Target]) -> None:
    """In Docker's catalogue, the `tools.json` beside a `server.yaml` lists that server's tools."""
    for server in [one for one in targets.values() if one.client is None and one.path.endswith("server.yaml")]:
        if server.launch and (tools := targets.pop(f"{server.path.removesuffix('server.yaml')}tools.json#tools", None)):
            listings, findings = server.listings + tools.listings, server.findings + tools.findings
            targets[server.id] = replace(server, listings=listings, findings=findings)
