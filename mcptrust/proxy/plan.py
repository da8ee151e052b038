"""Before anything starts: the policy, the lock and the servers. Whatever is broken here stops the proxy."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from mcptrust import catalogue
from mcptrust.client.variables import expand, referenced
from mcptrust.collect.request import Request
from mcptrust.collect.rules import Rules, load_rules
from mcptrust.commands.words import program
from mcptrust.inputs.approvals import off_switches
from mcptrust.inputs.discovery import discover
from mcptrust.inputs.files import WorkTree
from mcptrust.inputs.launch import read_launch
from mcptrust.lock.compare import item_changes
from mcptrust.lock.drift import DRIFT
from mcptrust.lock.entry import MANIFEST, Entry, Lock, entry_of, with_current_redaction
from mcptrust.lock.pairing import pair
from mcptrust.lock.store import LOCK_FILE, read_lock
from mcptrust.model.errors import McptrustError
from mcptrust.model.levels import Gap
from mcptrust.model.location import Json, Location
from mcptrust.model.report import FileStatus
from mcptrust.model.target import Launch, Target
from mcptrust.policy.matching import means, rejection
from mcptrust.policy.runtime import CallRules, Runtime
from mcptrust.proxy.destination import ENVIRONMENT_SETTINGS, Destination, for_command, for_entry
from mcptrust.proxy.verdict import Reason, Verdict, reasons_for
from mcptrust.text.secrets import redact
from mcptrust.text.validation import nearest

REPEATED_KEY = catalogue.rule("MTC-META-003")
PIN = "`mcptrust pin --run`"


@dataclass(frozen=True)
class ServerPlan:
    target: Target
    destination: Destination
    calls: CallRules
    locked: Mapping[str, Json]
    """The listing that the team approved; empty if there is none."""
    reasons: tuple[Reason, ...]
    """Reasons against the server as a whole. One that blocks keeps it from being started."""


@dataclass(frozen=True)
class Plan:
    root: Path
    context: str
    """The config's path, or the id of the one server."""
    rules: Rules
    runtime: Runtime
    enforcing: bool
    servers: tuple[ServerPlan, ...]


def make_plan(request: Request, command: Sequence[str], *, monitor: bool, withheld: Sequence[str] = ()) -> Plan:
    """For `command`, or else for the config that is the request's one path. Servers do not inherit `withheld`."""
    files = WorkTree(request.root)
    rules = load_rules(files, request)
    runtime = rules.policy.runtime or Runtime()
    lock = read_lock(files, request.lockfile or LOCK_FILE)
    if lock is None and request.lockfile:
        raise McptrustError(f"there is no such lock; {PIN} writes one", request.lockfile)
    inherited = {name: value for name, value in os.environ.items() if name not in withheld}
    if command:
        target, entry = _wrapped(request.servers[0], command, lock)
        found = [(target, entry, for_command(command, inherited, Path.cwd()))]
    else:
        targets = _configured(files, request)
        entries = _entries(files, targets, lock)
        found = [(one, entries.get(one.id), for_entry(one, request.root, inherited)) for one in targets]
    servers = tuple(_server(rules, runtime, *one, wrapped=bool(command)) for one in found)
    enforcing = runtime.mode == "enforce" and not monitor
    if lock is None and enforcing and all(server.calls.on_new == "block" for server in servers):
        cause = f"there is no lock, so no tool is approved; review the servers and run {PIN}, or pass --monitor"
        raise McptrustError(cause, str(request.root / LOCK_FILE))
    context = servers[0].target.id if len(servers) == 1 else request.paths[0]
    return Plan(request.root, context, rules, runtime, enforcing, servers)


def _server(
    rules: Rules, runtime: Runtime, target: Target, entry: Entry | None, destination: Destination, *, wrapped: bool
) -> ServerPlan:
    calls: CallRules = runtime
    for pattern, override in runtime.servers.items():
        if means(pattern, target):
            calls = replace(calls, **override.given)
    reasons = []
    if why := rejection(rules.policy, target):
        reasons.append(Reason(Verdict.BLOCK, "servers", f"the policy rejects the server: {why}"))
    if entry is None:
        reasons += reasons_for(calls.on_new, "onNew", f"the server is not in the lock; review it and run {PIN}")
    elif changed := _launch_changes(entry, target, wrapped):
        text = f"the server's launch differs from the lock in {', '.join(changed)}; review it and run {PIN}"
        reasons.append(Reason(Verdict.BLOCK, DRIFT.id, text))
    locked = (entry.listed or entry.listings.get(MANIFEST, {})) if entry else {}
    return ServerPlan(target, destination, calls, locked, tuple(reasons))


def _launch_changes(entry: Entry, target: Target, wrapped: bool) -> list[str]:
    if wrapped:
        return [] if target.launch and _is_expansion(entry, target.launch) else ["its command"]
    before, after = (
        {**one.launch, **{key: one.settings.get(key) for key in ENVIRONMENT_SETTINGS}}
        for one in (entry, entry_of(target))
    )
    return sorted({f"`{difference.pointer[0]}`" for difference in item_changes(before, after)})


def _configured(files: WorkTree, request: Request) -> list[Target]:
    path = request.paths[0]
    inventory = discover(files, [path], excluded=lambda _: False)
    if unreadable := next((file for file in inventory.files if file.status is FileStatus.UNREADABLE), None):
        line = next((one.location.line for one in inventory.findings if one.location.path == unreadable.path), None)
        raise McptrustError(unreadable.reason or "it cannot be read", unreadable.path, line)
    for finding in [*inventory.findings, *(one for target in inventory.targets for one in target.findings)]:
        if finding.gap is Gap.UNREADABLE or finding.rule == REPEATED_KEY.id:
            location, document = finding.location, inventory.documents.get(finding.location.path)
            line = location.line or (document.span(location.pointer, location.on_key).line if document else None)
            raise McptrustError(finding.message, path, line)
    servers = [one for one in inventory.targets if one.client and one.launch and not _is_proxy_for_config(one.launch)]
    if request.servers:
        chosen = [one for one in servers if request.servers[0] in (one.name, one.id)]
        if servers and not chosen:
            hint = nearest(request.servers[0], [one.name for one in servers])
            raise McptrustError(f"there is no server '{request.servers[0]}'; did you mean '{hint}'?", path)
    else:
        # Here the proxy is the client, and it honours either switch.
        chosen = [one for one in servers if one.launch and not (one.disabled or off_switches(one.launch.entry))]
    if not chosen:
        raise McptrustError("it declares no enabled server for the proxy to serve", path)
    return chosen


def _is_proxy_for_config(launch: Launch) -> bool:
    """Whether an entry is a proxy for a config. A client's config can hold its own, which must not start itself."""
    words = [launch.command or "", *launch.args]
    is_proxy = any(program(one) == "mcptrust" and other == "proxy" for one, other in pairwise(words))
    return is_proxy and any(word.partition("=")[0] == "--config" for word in words)


def _entries(files: WorkTree, targets: Sequence[Target], lock: Lock | None) -> dict[str, Entry]:
    if lock is None:
        return {}
    gone = [key for key, entry in lock.entries.items() if entry.path and not os.path.lexists(files.root / entry.path)]
    entries = with_current_redaction(lock.entries, targets)
    pairs = pair(entries, {target.id: entry_of(target) for target in targets}, gone)
    return {server_id: entries[old_id] for server_id, old_id in pairs.items()}


def _wrapped(name: str, command: Sequence[str], lock: Lock | None) -> tuple[Target, Entry | None]:
    """The client does not say which config it read, so the server is the locked one of that name that fits best."""
    launch = read_launch({"command": command[0], "args": list(command[1:])})
    name = redact(name)
    target = Target(f"(command)#{name}", name, client="generic", launch=launch)
    entries = lock.entries if lock else {}

    def fit(server_id: str) -> tuple[bool, int, bool]:
        entry = entries[server_id]
        misses = sum(not _could_be(text, os.environ.get(key, "")) for key, text in entry.launch.get("env", {}).items())
        return _is_expansion(entry, launch), -misses, entry.listed is not None

    named = [key for key, entry in sorted(entries.items()) if key in (name, f"{entry.path}#{name}")]
    if not named:
        return target, None
    server_id = max(named, key=fit)
    path = entries[server_id].path or ""
    target = replace(target, id=server_id, name=server_id.removeprefix(f"{path}#"), location=Location(path))
    return target, entries[server_id]


def _is_expansion(entry: Entry, launch: Launch) -> bool:
    """Whether a command is the locked one after a client has filled in its variables."""
    locked = [entry.launch.get("command", ""), *entry.launch.get("args", ())]
    given = [launch.command or "", *launch.args]
    return len(locked) == len(given) and all(map(_could_be, locked, given))


def _could_be(written: str, given: str) -> bool:
    marked = re.sub(r"^~(?=/|$)|<redacted:[\w-]+>", "\0", expand(written, dict.fromkeys(referenced(written), "\0")))
    return re.fullmatch(".*".join(map(re.escape, marked.split("\0"))), given, re.DOTALL) is not None
