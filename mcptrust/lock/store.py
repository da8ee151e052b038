"""The lock file, version 1: reading, checking and writing it."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from mcptrust.inputs.files import FileSource
from mcptrust.inputs.listing import item_name
from mcptrust.inputs.loose import holder, read_if_there
from mcptrust.lock.entry import LIVE, STALE, Entry, Lock, canonical
from mcptrust.model.location import Json
from mcptrust.model.target import ItemKind
from mcptrust.text.document import Document, Syntax, UnreadableError, parse
from mcptrust.text.escape import harden_json
from mcptrust.text.records import Record, key, read_record
from mcptrust.text.secrets import redact, redact_entry, redact_value
from mcptrust.text.validation import invalid, refuse_duplicates

LOCK_FILE = "mcptrust.lock"
VERSION = 1

_CONFLICT = re.compile(rb"^<{7}(?: |\r?$)", re.MULTILINE)
_MARKER = re.compile(rb"([<|=>])\1{6}(?: |\r?\n|\Z)")
_FIRST_KEYS = {key: rank for rank, key in enumerate(("name", "title", "description", "instructions", "command"))}


@dataclass(frozen=True, kw_only=True)
class StoredEntry(Record):
    """An unknown key is refused, because the next `pin` would lose it."""

    path: str | None = key(None, "The file that declares the server; absent for a typed target.")
    launch: dict[str, Any] = key({}, "What decides which server answers.")
    settings: dict[str, Any] = key({}, "The config entry's other keys.")
    resolved: dict[Literal["version", "integrity"], str] = key({}, "What the package resolved to.")
    listings: dict[Literal["live", "manifest", "stale"], dict[str, Any]] = key({}, "Raw listings.")
    digests: dict[str, str] = key(description="SHA-256 of `entry` (the keys above but listings) and of each listing.")


@dataclass(frozen=True, kw_only=True)
class LockFile(Record):
    version: Literal[1] = key(alias="lockfileVersion")
    servers: dict[str, StoredEntry]


def read_lock(files: FileSource, name: str = LOCK_FILE, *, repair: bool = False) -> Lock | None:
    """The lock, or None if there is none. Raises `UnreadableError` with the line and the cause.

    With `repair`, the two sides of a merge conflict are joined.
    """
    files, path = holder(files, name)
    content = read_if_there(files, path)
    if content is None:
        return None
    if conflict := _CONFLICT.search(content):
        if repair:
            return Lock(path, _join(*(_parse(path, side, verify=False).entries for side in _sides(content))))
        line = content.count(b"\n", 0, conflict.start()) + 1
        raise UnreadableError("it holds a merge conflict; run `mcptrust pin` to repair it", path, line)
    return _parse(path, content, verify=True)


def serialise(path: str, entries: Mapping[str, Entry]) -> bytes:
    """The file's bytes. Raises `UnreadableError` rather than give a lock that could not be read back."""
    servers = {}
    for server_id in sorted(entries):
        entry = entries[server_id]
        listings = {kind: _in_order(content) for kind, content in entry.listings.items()}
        parts = {"path": entry.path, "launch": entry.launch, "settings": entry.settings, "resolved": entry.resolved}
        stored = {key: _readable(value) for key, value in (parts | {"listings": listings}).items() if value}
        servers[server_id] = stored | {"digests": _digests(stored)}
    text = json.dumps({"lockfileVersion": VERSION, "servers": servers}, indent=2, ensure_ascii=False)
    content = (harden_json(text) + "\n").encode()
    try:
        parse(path, content, Syntax.JSON, max_values=None)
    except UnreadableError as error:
        raise UnreadableError(f"not written, as it could not be read back: {error.cause}", path) from None
    return content


def _parse(path: str, content: bytes, verify: bool) -> Lock:
    document = parse(path, content, Syntax.JSON, max_values=None)
    if document.value is None:
        raise UnreadableError("it is empty; restore it from git, or delete it and run `mcptrust pin`", path, 1)
    version = document.value.get("lockfileVersion") if isinstance(document.value, dict) else None
    if isinstance(version, int) and version > VERSION:
        cause = f"lockfileVersion {version} is newer than this mcptrust reads ({VERSION}); upgrade mcptrust"
        raise invalid(document, ("lockfileVersion",), cause)
    refuse_duplicates(document)
    read_record(LockFile, document, document.value)
    entries = {redact(key): _entry(document, key, raw, verify) for key, raw in document.value["servers"].items()}
    return Lock(path, entries, document)


def _entry(document: Document, server_id: str, raw: dict[str, Json], verify: bool) -> Entry:
    digests, listings = _digests(raw), dict(raw.get("listings") or {})
    wrong = [part for part in sorted(digests | raw["digests"]) if digests.get(part) != raw["digests"].get(part)]
    if wrong and verify:
        what = "entry" if wrong[0] == "entry" else f"{wrong[0]} listing"
        cause = (
            f"the {what} of '{server_id}' does not match its digest, so something other than `mcptrust pin` changed "
            "it; restore the file from git, or delete this server from it and pin again"
        )
        raise invalid(document, ("servers", server_id, "digests", wrong[0]), cause)
    if LIVE in wrong and LIVE in listings:
        # git joined two listings line by line. No server said this, so it waits for `pin --run`.
        listings[STALE] = listings.pop(LIVE)
    return Entry(
        path=raw.get("path"),
        launch=redact_entry(raw.get("launch") or {}),
        settings=redact_entry(raw.get("settings") or {}),
        resolved=redact_value(raw.get("resolved") or {}),
        listings=redact_value(listings),
    )


def _digests(stored: Mapping[str, Json]) -> dict[str, str]:
    entry = {key: value for key, value in stored.items() if key not in ("listings", "digests")}
    listings = {kind: _in_order(content) for kind, content in sorted((stored.get("listings") or {}).items())}
    parts = {"entry": entry} | listings
    return {part: "sha256:" + hashlib.sha256(canonical(value).encode()).hexdigest() for part, value in parts.items()}


def _in_order(content: Mapping[str, Json]) -> dict[str, Json]:
    lists = {kind.value: items for kind in ItemKind if isinstance(items := content.get(kind), list)}
    ordered = {key: sorted(items, key=lambda raw: (item_name(raw), canonical(raw))) for key, items in lists.items()}
    return {**content, **ordered}


def _readable(value: Json) -> Json:
    """Keys in a fixed order, with what a reviewer reads first on top."""
    if isinstance(value, Mapping):
        keys = sorted(value, key=lambda key: (_FIRST_KEYS.get(key, len(_FIRST_KEYS)), key))
        return {key: _readable(value[key]) for key in keys}
    return [_readable(child) for child in value] if isinstance(value, list) else value


def _sides(content: bytes) -> tuple[bytes, bytes]:
    """The file as each side of a conflict has it. Dropped lines stay as blanks, so that errors name the true line."""
    ours, theirs, section = [], [], b">"
    for line in content.splitlines(keepends=True):
        if marker := _MARKER.match(line):
            section = marker[1]
        ours.append(line if not marker and section in b"><" else b"\n")
        theirs.append(line if not marker and section in b">=" else b"\n")
    return b"".join(ours), b"".join(theirs)


def _join(ours: Mapping[str, Entry], theirs: Mapping[str, Entry]) -> dict[str, Entry]:
    """Every server of either side. Where they list different tools, both sets stay, as stale, and are still scanned."""
    joined = {**theirs, **ours}
    for server_id in ours.keys() & theirs.keys():
        one, other = ours[server_id], theirs[server_id]
        if (one.launch, one.listings) == (other.launch, other.listings):
            continue
        stale = {**(other.listed or {}), **(one.listed or {})}
        for kind in stale.keys() & set(ItemKind):
            both = [raw for side in (one, other) for raw in (side.listed or {}).get(kind, ())]
            stale[kind] = list({canonical(raw): raw for raw in both}.values())
        kept = {kind: content for kind, content in one.listings.items() if kind != LIVE}
        joined[server_id] = replace(one, listings=kept | ({STALE: stale} if stale else {}))
    return joined
