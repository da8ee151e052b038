"""The targets that one tree's files declare."""

import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from mcptrust import catalogue
from mcptrust.collect.bundles import is_bundle, read_bundles
from mcptrust.collect.checkout import absent_submodules, hidden_configs
from mcptrust.collect.log import log_inventory, logging_exclusions
from mcptrust.collect.own_packages import with_own_packages
from mcptrust.collect.request import Request
from mcptrust.collect.rules import Rules
from mcptrust.inputs.discovery import discover
from mcptrust.inputs.files import FileSource, Kind
from mcptrust.inputs.gitignore import is_personal
from mcptrust.inputs.inventory import Inventory
from mcptrust.inputs.use import use_at
from mcptrust.lock.entry import Entry, is_lockable
from mcptrust.lock.store import LOCK_FILE
from mcptrust.model.errors import McptrustError
from mcptrust.model.levels import Coverage
from mcptrust.model.report import FileStatus
from mcptrust.model.target import Target, TargetKind
from mcptrust.policy.globs import path_matcher
from mcptrust.policy.matching import for_server
from mcptrust.policy.schema import Policy
from mcptrust.policy.waivers import IGNORE_FILE
from mcptrust.source.attach import attach_sources
from mcptrust.text.document import UnreadableError
from mcptrust.text.validation import nearest


@dataclass(frozen=True)
class Scope:
    """All of a policy that decides which targets a tree has."""

    exclude: tuple[str, ...]
    own_files: frozenset[str]
    manifests: tuple[tuple[str, str | None], ...]
    kinds: frozenset[TargetKind]


def scope_of(request: Request, rules: Rules) -> Scope:
    own_files = frozenset({request.lockfile or LOCK_FILE, request.ignore_file or IGNORE_FILE, *rules.policy_paths})
    ties = ((name, one.manifest) for name, one in rules.policy.servers.items() if "manifest" in one.given)
    return Scope(tuple(rules.policy.exclude), own_files, tuple(ties), frozenset(rules.policy.targets))


@dataclass(frozen=True)
class Found:
    inventory: Inventory
    gone: frozenset[str]
    """The lock's entries whose server is missing, and not just out of this scan's sight."""
    absent: tuple[str, ...] = ()
    """The submodules that are not checked out."""


def find_targets(
    files: FileSource, request: Request, rules: Rules, locked: Mapping[str, Entry], *, is_base: bool = False
) -> Found:
    excluded = logging_exclusions(path_matcher(rules.policy.exclude))
    own_files, kinds = scope_of(request, rules).own_files, rules.policy.targets
    inventory = Inventory()
    if request.paths:
        inventory = _in_repository(files, request.paths, rules.policy, excluded, own_files, must_exist=not is_base)
    if request.installed:
        from mcptrust.inputs.installed import HomeFiles, discover_installed

        inventory = _joined(inventory, _followed(HomeFiles(), discover_installed(kinds=kinds), is_home=True))
    inventory = replace(inventory, targets=tuple(one for one in inventory.targets if one.kind in kinds))
    absent = absent_submodules(files, request, excluded)
    inventory = _joined(inventory, Inventory(request.typed, tuple(hidden_configs(absent))))
    log_inventory(inventory)
    unreadable = {file.path for file in inventory.files if file.status is FileStatus.UNREADABLE}

    def was_searched(path: str) -> bool:
        is_hidden = path in unreadable or excluded(path) or any(path.startswith(f"{one}/") for one in absent)
        return TargetKind.SERVER in kinds and request.covers(path) and not is_hidden

    found = {target.id for target in inventory.targets if is_lockable(target)}
    gone = {
        key: entry.path for key, entry in locked.items() if key not in found and entry.path and was_searched(entry.path)
    }
    if request.servers:
        return _narrowed(inventory, gone, request.servers)
    return Found(inventory, frozenset(gone), absent)


def _in_repository(
    files: FileSource,
    paths: Sequence[str],
    policy: Policy,
    excluded: Callable[[str], bool],
    own_files: frozenset[str],
    must_exist: bool,
) -> Inventory:
    bundles = {path for path in paths if is_bundle(path) and files.kind(path) is Kind.FILE}
    paths = [path for path in paths if path not in bundles]
    inventory = discover(
        files, paths, excluded=excluded, own_files=own_files, must_exist=must_exist, kinds=policy.targets
    )
    inventory = _followed(files, _tie_manifests(files, inventory, policy))
    inventory = attach_sources(files, inventory, _unless_named(excluded, inventory))
    if bundles := bundles.union(filter(is_bundle, inventory.other_paths)):
        inventory = _joined(inventory, *read_bundles(files, sorted(bundles)))
    unread = set(paths).intersection(inventory.other_paths) - {file.path for file in inventory.files}
    if unread and must_exist and not excluded(min(unread)):
        raise McptrustError("this is not an MCP config, manifest or server", min(unread))
    inventory = replace(inventory, targets=tuple(_classified(one, files) for one in inventory.targets))
    return with_own_packages(files, inventory)


def _followed(files: FileSource, inventory: Inventory, is_home: bool = False) -> Inventory:
    for path in inventory.other_paths:
        if path.endswith("crushrc") and posixpath.basename(path) in ("crushrc", ".crushrc"):
            from mcptrust.inputs.crushrc import read_crushrc

            inventory = _joined(inventory, read_crushrc(files, path))
    if not any(target.all_commands or target.files for target in inventory.targets):
        return inventory
    from mcptrust.collect.follow import follow
    from mcptrust.collect.follow.configs import with_named_configs

    inventory = inventory if is_home else with_named_configs(files, inventory)
    return replace(inventory, targets=follow(inventory.targets, files, is_home=is_home))


def _unless_named(excluded: Callable[[str], bool], inventory: Inventory) -> Callable[[str], bool]:
    """The policy cannot exclude a file that a target names, or the folders that lead to it."""
    paths = {file.path for target in inventory.targets for file in target.files}
    named = {step for path in paths for step in accumulate(path.split("/"), posixpath.join)}
    return lambda path: path not in named and excluded(path)


def _classified(target: Target, files: FileSource) -> Target:
    is_config = target.client is not None or not target.is_server
    use = target.use if is_config else use_at(target.path, is_config)
    return replace(target, use=use, personal=(is_config or is_bundle(target.path)) and is_personal(files, target.path))


def _narrowed(inventory: Inventory, gone: Mapping[str, str], wanted: tuple[str, ...]) -> Found:
    names = {target.id: target.name for target in inventory.targets}
    names |= {server_id: server_id.removeprefix(f"{path}#") for server_id, path in gone.items()}
    for name in wanted:
        if name not in names and name not in names.values():
            hint = f"; did you mean '{nearest(name, names.values())}'?" if names else ""
            raise McptrustError(f"there is no server '{name}'{hint}")
    chosen = {server_id for server_id, name in names.items() if server_id in wanted or name in wanted}
    targets = tuple(target for target in inventory.targets if target.id in chosen)
    return Found(replace(inventory, targets=targets), frozenset(chosen & gone.keys()))


def _tie_manifests(files: FileSource, inventory: Inventory, policy: Policy) -> Inventory:
    """Give each config entry the tool list that the policy names for it. That list is then no server of its own."""
    if not any(override.manifest for override in policy.servers.values()):
        return inventory
    targets = []
    manifests: dict[str, Inventory] = {}
    for target in inventory.targets:
        if target.is_server and target.client and (name := for_server(policy, target).manifest):
            path = posixpath.normpath(name.replace("\\", "/"))
            if path not in manifests:
                manifests[path] = _read_manifest(files, path)
            target = _with_manifest(target, path, manifests[path])
        targets.append(target)
    tied = {one.id for manifest in manifests.values() for one in manifest.targets if one.launch is None}
    inventory = _joined(inventory, *(replace(one, targets=(), findings=()) for one in manifests.values()))
    return replace(inventory, targets=tuple(target for target in targets if target.id not in tied))


def _read_manifest(files: FileSource, path: str) -> Inventory:
    try:
        files.read(path)
    except UnreadableError:
        return Inventory()
    return discover(files, [path], excluded=lambda _: False, must_exist=False)


def _with_manifest(target: Target, path: str, manifest: Inventory) -> Target:
    listings = tuple(one for found in manifest.targets for one in found.listings if one.kind is Coverage.MANIFEST)
    findings = tuple(one for found in manifest.targets for one in found.findings)
    if not listings:
        message = f"The policy names {path} as this server's tool list, but no tool list can be read there."
        findings += (catalogue.finding(catalogue.UNREADABLE, message, target.location, evidence=path),)
    return replace(target, listings=target.listings + listings, findings=target.findings + findings)


def _joined(*parts: Inventory) -> Inventory:
    return replace(
        parts[0],
        targets=tuple({target.id: target for part in parts for target in part.targets}.values()),
        findings=tuple(finding for part in parts for finding in part.findings),
        files=tuple({file.path: file for part in parts for file in part.files}.values()),
        documents={path: document for part in parts for path, document in part.documents.items()},
    )
