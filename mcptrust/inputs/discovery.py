"""Finding every MCP server and agent file under some folders and files."""

import hashlib
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from mcptrust.inputs import prefilter
from mcptrust.inputs.approvals import BLANKET_APPROVAL
from mcptrust.inputs.assembly import assemble
from mcptrust.inputs.candidates import Candidate, Walk
from mcptrust.inputs.clients import ClientUse, Purpose, values_at
from mcptrust.inputs.files import NOT_A_FILE, FileSource, Kind, TooLargeError
from mcptrust.inputs.inventory import Inventory
from mcptrust.inputs.reader import FileResult, claiming_keys, is_surely_mcp, read_candidate, unreadable
from mcptrust.model.errors import McptrustError
from mcptrust.model.location import Json
from mcptrust.model.report import FileRecord, FileStatus
from mcptrust.model.target import TargetKind
from mcptrust.text.document import Syntax, UnreadableError, parse
from mcptrust.text.limits import MAX_STREAMED_BYTES
from mcptrust.text.secrets import redact

_SOURCE_SUFFIXES = (
    *(".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx"),
    *(".go", ".rs", ".cs", ".java", ".kt"),
)


def discover(
    files: FileSource,
    targets: Sequence[str],
    *,
    excluded: Callable[[str], bool],
    own_files: Collection[str] = (),
    must_exist: bool = True,
    kinds: Collection[TargetKind] = (TargetKind.SERVER,),
) -> Inventory:
    """Targets are folders or files below the root, which is "". `own_files` are skipped silently.

    With `must_exist`, raises `McptrustError` for a target that is missing, or is a file that no agent loads.
    Source code is not judged here: it goes to `other_paths`.
    """
    walk = Walk(files, excluded, frozenset(own_files))
    for target in dict.fromkeys(targets):
        _visit(files, walk, target, must_exist)
    agent_files = walk.agent_files.matches if set(kinds) - {TargetKind.SERVER} else {}
    referenced = [one for candidate in walk.candidates for one in _references(files, walk, candidate)]
    results = [unreadable(error, error.cause) for error in walk.refused]
    for candidate in _once_each(walk.candidates + referenced):
        if candidate.path in agent_files and candidate.is_argument:
            # It was named for what it is, and need not be about MCP.
            candidate = replace(candidate, is_argument=False)
        if result := _read(files, candidate):
            results.append(result)
        elif candidate.is_argument and must_exist:
            raise McptrustError("this is not an MCP config, manifest or tool list", candidate.path)
        elif candidate.kind is Kind.FILE and candidate.path == candidate.real:
            walk.others.append(candidate.path)
    results += [FileResult(record) for record in walk.skipped]
    inventory = replace(assemble(results), other_paths=tuple(sorted(set(walk.others))))
    if not agent_files:
        return inventory
    from mcptrust.inputs.agent_files.reader import with_agent_files

    inventory = with_agent_files(inventory, files, agent_files, kinds, lambda one: one not in targets and excluded(one))
    return _without_repeats(inventory, results)


def _without_repeats(inventory: Inventory, results: Iterable[FileResult]) -> Inventory:
    """A switch that turns every confirmation off is a finding of its settings target, where there is one."""
    switches = {at for result in results for one in result.settings for at in one.approve_all}
    switches &= {grant.location for target in inventory.targets for grant in target.grants}
    kept = (one for one in inventory.findings if not (one.location in switches and one.rule == BLANKET_APPROVAL.id))
    return replace(inventory, findings=tuple(kept))


def _visit(files: FileSource, walk: Walk, target: str, must_exist: bool) -> None:
    try:
        real, kind = files.resolve(target)
    except UnreadableError as error:
        walk.refused.append(error)
        return
    if kind is not None and (kind is not Kind.FOLDER or real != target):
        walk.agent_files.visit(target, kind if real == target else Kind.LINK)
    if kind is Kind.FOLDER:
        walk.folder(real)
        if real != target:
            walk.link(target)
    elif kind is Kind.FILE and target.lower().endswith(_SOURCE_SUFFIXES):
        walk.others.append(target)
    elif kind is not None:
        walk.target(target, real, kind)
    elif must_exist:
        raise McptrustError("there is no such file or folder", target)


def _references(files: FileSource, walk: Walk, plugin: Candidate) -> Iterator[Candidate]:
    """The files that a plugin's manifest names as its configs. They are loaded wherever they are."""
    for use in plugin.uses if plugin.kind is Kind.FILE else ():
        manifest = None
        # If the manifest cannot be read, that is reported when its own turn comes.
        with suppress(UnreadableError):
            if use.purpose is Purpose.PLUGIN:
                manifest = parse(plugin.path, files.content(plugin.real), Syntax.JSON).value
        for name, is_optional in _named_files(manifest):
            path = posixpath.normpath(posixpath.join(use.project, name.removeprefix("${CLAUDE_PLUGIN_ROOT}/")))
            try:
                if "://" in name:
                    raise UnreadableError("is a URL")
                real, kind = files.resolve(path)
            except UnreadableError:
                cause = f"it takes its servers from {redact(name)}, which is outside the repository"
                walk.refused += [] if is_optional else [UnreadableError(cause, plugin.path)]
                continue
            if kind not in (None, Kind.FOLDER):
                yield Candidate(path, real, kind, (ClientUse(use.client, Purpose.CONFIG, use.project),))


def _named_files(manifest: Json) -> Iterator[tuple[str, bool]]:
    for _, value in values_at(manifest, "mcpServers"):
        yield from ((name, False) for name in (value if isinstance(value, list) else [value]) if isinstance(name, str))
    for _, plugins in values_at(manifest, "plugins"):
        for plugin in plugins if isinstance(plugins, list) else ():
            if isinstance(plugin, dict) and isinstance(source := plugin.get("source"), str):
                for name, is_optional in [(".mcp.json", True), *_named_files(plugin)]:
                    yield name if "://" in name else f"{source}/{name}", is_optional


def _once_each(candidates: Iterable[Candidate]) -> Iterator[Candidate]:
    """A file that has several names is read once for each project that loads it, under a name that a client loads.

    So a new link from another project is a new server, to which no waiver for the old path applies.
    """
    names: dict[tuple[str, Syntax | None], list[Candidate]] = {}
    for candidate in candidates:
        names.setdefault((candidate.real, prefilter.syntax_of(candidate.path)), []).append(candidate)
    for group in names.values():
        yield from group if len(group) == 1 else map(_merged, _by_project(group))


def _by_project(names: Sequence[Candidate]) -> Iterable[list[Candidate]]:
    """A name that no client loads goes with the first project."""
    projects = {one.path: one.uses[0].project for one in reversed(names) if one.uses}
    first = min(projects.values(), default="")
    groups: dict[str, list[Candidate]] = {}
    for one in names:
        groups.setdefault(projects.get(one.path, first), []).append(one)
    return groups.values()


def _merged(names: Sequence[Candidate]) -> Candidate:
    names = sorted(names, key=lambda one: (not one.uses, one.path != one.real, one.path))
    uses = {(use.client.key, use.purpose, use.project): use for one in names for use in one.uses}
    return replace(names[0], uses=tuple(uses.values()), is_argument=any(one.is_argument for one in names))


def _read(files: FileSource, candidate: Candidate) -> FileResult | None:
    try:
        if candidate.kind is not Kind.FILE:
            raise UnreadableError(NOT_A_FILE if candidate.kind else "it is a link that leads to nothing")
        return read_candidate(candidate, files.content(candidate.real))
    except UnreadableError as error:
        error, is_too_large = UnreadableError(error.cause, candidate.path), isinstance(error, TooLargeError)
        if not is_too_large:
            return unreadable(error, error.cause) if candidate.uses or is_surely_mcp(candidate) else None
        return _too_large(files, candidate, error)


def _too_large(files: FileSource, candidate: Candidate, error: UnreadableError) -> FileResult | None:
    if (size := files.size(candidate.real)) > MAX_STREAMED_BYTES:
        if candidate.uses or is_surely_mcp(candidate):
            return unreadable(error, str(size))
        reason = f"no client loads it, and it is larger than {MAX_STREAMED_BYTES >> 20} MiB"
        return FileResult(FileRecord(candidate.path, FileStatus.EXCLUDED, reason))
    keys = claiming_keys(candidate)
    if not is_surely_mcp(candidate) and not prefilter.stream_claims_to_be_mcp(files.chunks(candidate.real), keys):
        return None
    digest = hashlib.sha256()
    for chunk in files.chunks(candidate.real):
        digest.update(chunk)
    return unreadable(error, digest.hexdigest())
