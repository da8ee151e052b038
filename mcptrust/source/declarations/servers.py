"""Gives each server the tools that its package declares, and makes a server of a package that has none yet."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cache

from mcptrust import catalogue
from mcptrust.inputs.use import use_at
from mcptrust.model.levels import Coverage, Gap
from mcptrust.model.location import Location, Span
from mcptrust.model.target import Item, ItemKind, Listing, Target, Use
from mcptrust.source.declarations import tables
from mcptrust.source.declarations.nodes import settings
from mcptrust.source.declarations.reader import Reader
from mcptrust.source.evaluation.values import NOT_SEEN
from mcptrust.source.imports import Sources
from mcptrust.source.layout import ancestors, in_folder, is_own_code, language_of, mentions_mcp, plain_bytes
from mcptrust.source.packages import Package, Workspace, package_holding, pattern_of, sdks, shows
from mcptrust.source.runtime import free_garbage
from mcptrust.text.document import UnreadableError
from mcptrust.text.secrets import redact

TOOLS_NOT_READ = catalogue.rule("MTC-META-005")
STOPPED_SHORT = catalogue.rule("MTC-META-006")

_MAY_DECLARE = re.compile(
    rb"[Tt]ool|[Ii]nput_?[Ss]chema|Prompt|Resource|#\[prompt|(?:handler|execute|register)[ \t]*[:(]"
)
_IN_CODE = re.compile(
    rb"(?:Tool|tool|TOOL)(?:s|S)?+(?![a-z]|_?(?:[Rr]esult|[Rr]equest|[Rr]esponse|[Ee]rror|[Nn]ame|[Cc]all))"
    rb"\w*+(?:[ \t]*+[(<{\[=:)]|\.\w|[ \t]+(?:extends|implements|struct)\b|[ \t]*\r?$)"
    rb"|[Ii]nput_?[Ss]chema|handler[ \t]*[:(=]|(?<!\.)execute[ \t]*[:(=]|@[\w.]*(?:register|expose|action)\(",
    re.MULTILINE,
)
"""A closer sign, for a file that tracing has been through: such a word stands in code, and not in a sentence."""


@dataclass(eq=False)
class Server:
    """A target whose code is in the repository."""

    target: Target
    roots: Sequence[str]
    """The files that start it, create it or register with it. The first names it."""
    added: list[Item] = field(default_factory=list)
    about: list[Item] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        """Whether nothing launches it, and nothing was found in it."""
        target = self.target
        return bool(target.id) and not (target.launch or target.listings or target.findings or self.added)

    @property
    def traced(self) -> list[Item]:
        return [item for one in self.target.listings if one.kind is Coverage.SOURCE for item in one.items]


class _Traced:
    """Tells the declarations that tracing has read from those that it missed."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._places: set[tuple[str, str | int | None]] = set()
        self._names: dict[str, list[str]] = {}
        for item in items:
            if item.name and item.description != NOT_SEEN:
                for at in (item.location, *(item.places or {}).values()):
                    self._places |= {(at.path, at.line), (at.path, item.name)}
                self._names.setdefault(" ".join(item.description.split()), []).append(item.name)

    def has_place(self, name: str, at: Location) -> bool:
        return (at.path, name) in self._places or (at.path, at.line) in self._places

    def has_all(self, path: str, content: bytes) -> bool:
        """Whether each line that may start a declaration is one that tracing has read."""
        line, done = 1, 0
        for sign in _IN_CODE.finditer(content):
            line, done = line + content.count(b"\n", done, sign.start()), sign.start()
            if (path, line) not in self._places:
                return False
        return True

    def has_text(self, item: Item) -> bool:
        """A server may put a prefix before the name."""
        own = item.name.replace(NOT_SEEN, "").lower()
        return any(own in name.lower() for name in self._names.get(" ".join(item.description.split()), ()))


class Declarations:
    def __init__(self, sources: Sources, packages: Sequence[Package], paths: Sequence[str]) -> None:
        self._sources = sources
        self._packages = packages
        self._paths = paths
        self._tables = list(filter(tables.may_hold_tools, paths))
        self._reach = cache(lambda server: frozenset(sources.reachable(server.roots)))
        self._workspace = Workspace(packages, sources.tree.peek)
        self.files: list[str] = []
        """Those in which something was found."""

    def complete(self, traced: Sequence[Server]) -> list[Target]:
        """The traced servers in their order, then the others."""
        servers: dict[Package, list[Server]] = {}
        for server in traced:
            if package := package_holding(server.roots[0], self._packages):
                servers.setdefault(package, []).append(server)
        known = dict(servers)
        made = {one: self._new_server(one) for one in self._packages if one.may_serve and one not in servers}
        servers |= {package: [server] for package, server in made.items()}
        parts = {package: self._part_of(package, servers, known) for package in self._packages} if servers else {}
        for package, whole in parts.items():
            if whole:
                self._read(package, servers[whole], servers.get(package, ()))
                free_garbage()
        first: dict[tuple[str, ...], Server] = {}
        for server in traced:
            # Entries that launch the same code have the same tools.
            twin = first.setdefault(tuple(server.roots), server)
            server.added, server.unread = twin.added, twin.unread
        owners = {one for one in servers if any(server.traced or server.added for server in servers[one])}
        new = [made[one] for one in made if parts[one] is one and (one in owners or self._is_unread(one, owners))]
        self.files += [server.target.path for server in new]
        libraries = {one for owner in owners for one in self._workspace.needs(owner)}
        empty = {server for one in libraries for server in known.get(one, ()) if server.is_empty}
        return [self._finished(server) for server in (*traced, *new) if server not in empty]

    def _is_unread(self, package: Package, owners: Set[Package]) -> bool:
        """Whether a package without tools is a server, and not a library or a front end of one that has them."""
        if not owners.isdisjoint(self._workspace.needs(package)) or any(
            package in self._workspace.needs(owner) for owner in owners
        ):
            return False
        reader, sign = Reader(self._sources.tree, (), ()), pattern_of(package.language, "serves")
        if not all(_has_grammar(path) and reader.is_quoted(path, sign) for path in package.serving):
            return True
        if not package.sdk_manifest or package.is_client:
            return False
        # A dependency alone says little in an example, or at the top of a workspace.
        inside = f"{package.folder}/".lstrip("/")
        members = (one for one in self._packages if one is not package and one.folder.startswith(inside))
        is_workspace = any(one.language == package.language and one.sdk_manifest for one in members)
        return not is_workspace and use_at(package.sdk_manifest, is_config=False) is not Use.EXAMPLE

    def _new_server(self, package: Package) -> Server:
        entry = package.sdk_manifest or next(iter([*package.manifests, *package.serving]))
        name = redact(
            self._workspace.name(package) or posixpath.basename(next(iter(package.serving), "server")).partition(".")[0]
        )
        target = Target(f"{entry}#{name}", name, Location(entry, span=Span()))
        return Server(target, package.serving or [entry])

    def _part_of(
        self, package: Package, servers: Mapping[Package, list[Server]], traced: Mapping[Package, list[Server]]
    ) -> Package | None:
        """The package whose server gets this one's tools. In a workspace, tools often have packages of their own."""
        if package in traced:
            return package
        users = [one for one in servers if one.language == package.language and package in self._workspace.needs(one)]
        if package.may_serve:
            return next((one for one in users if one in traced), package)
        if package.is_client or not any(mentions_mcp(self._sources.tree.peek(path)) for path in package.manifests):
            return None
        return next((one for one in users if one in traced), next((one for one in users if one.serving), None))

    def _read(self, package: Package, servers: Sequence[Server], own: Sequence[Server]) -> None:
        code = list(filter(_has_grammar, package.code))
        code = [path for path in code if not in_folder("compiled", path) and ".min." not in path] or code
        # What a server imports is its code, even in a folder for tests.
        imported = (self._reach(one) for one in own if language_of(one.roots[0]))
        code += sorted(path for path in frozenset[str]().union(*imported) if not is_own_code(path))
        related = [path for one in self._workspace.needs(package) for path in one.code]
        reader = Reader(self._sources.tree, [*code, *related], self._paths)
        traced = _Traced([item for server in servers for item in server.traced])
        for path in code:
            content = plain_bytes(self._sources.tree.peek(path))
            server = self._server_of(path, content, package, servers) if _MAY_DECLARE.search(content) else None
            if server and not (server.traced and language_of(path) and traced.has_all(path, content)):
                found = [item for item in reader.items(path, traced.has_place) if not traced.has_text(item)]
                server.added += found
                server.unread += [path] if path in reader.unread[-1:] else []
                self.files += [path] if found else []
        if servers is own:
            self._read_tables(package, servers)
        for server in own if servers is own else ():
            if not any(one.about for one in server.target.listings):
                server.about += [one for path in package.serving if path in code for one in reader.instructions(path)]

    def _read_tables(self, package: Package, servers: Sequence[Server]) -> None:
        for path in (path for path in self._tables if package.folder in ancestors(path)):
            server = _nearest(path, servers)
            try:
                found = tables.tools_in_table(path, self._sources.tree.peek(path))
            except UnreadableError:
                server.unread.append(path)
                continue
            known = {item.name for item in (*server.traced, *server.added)} if found else ()
            server.added += [item for item in found if item.name not in known]
            self.files += [path] if found else []

    def _server_of(self, path: str, content: bytes, package: Package, servers: Sequence[Server]) -> Server | None:
        """The server that imports the file, else the nearest. Without an SDK in the manifest, few files count."""
        if path not in package.serving and shows("agent_tools", package.language, content):
            return None
        users = [one for one in servers if language_of(one.roots[0]) and path in self._reach(one)]
        is_traced = any(one.traced for one in servers)
        is_whole = bool(package.manifests) and not is_traced
        if not (users or is_whole or path in package.serving or (package.manifests and mentions_mcp(content))):
            return None
        return _nearest(path, users or servers)

    def _finished(self, server: Server) -> Target:
        target = server.target
        if server.added or server.about:
            old = next((one for one in target.listings if one.kind is Coverage.SOURCE), Listing(Coverage.SOURCE))
            about = old.about or _about(server.about)
            listing = Listing(Coverage.SOURCE, tuple(_merged(old.items, server.added)), about)
            target = replace(target, listings=(*(one for one in target.listings if one is not old), listing))
        if server.unread and not target.gaps:
            message = f"Tools may be declared in {', '.join(server.unread[:3])}, which could not be read whole."
            gap = catalogue.finding(STOPPED_SHORT, message, target.location, basis=" ".join(server.unread))
            target = replace(target, findings=(*target.findings, gap))
        if any(item.kind is ItemKind.TOOL and item.name for one in target.listings for item in one.items):
            return target
        package = package_holding(server.roots[0], self._packages) or next(
            (one for one in self._packages if server.roots[0] in one.manifests), None
        )
        if package is None or not package.may_serve or any(one.gap is Gap.UNREADABLE for one in target.gaps):
            return target
        if _has_grammar(package.code[0]):
            message = "This code uses an MCP SDK, but no tool could be read from it."
        else:
            message = f"This server is written in {sdks()[package.language]['name']}, whose tools are not read."
        gap = catalogue.finding(TOOLS_NOT_READ, message, target.location, basis="")
        return replace(target, findings=(*target.findings, gap))


def _nearest(path: str, servers: Sequence[Server]) -> Server:
    return max(servers, key=lambda one: len(posixpath.commonpath([one.roots[0], path])))


def _has_grammar(path: str) -> bool:
    return path[path.rfind(".") :].lower() in settings()["grammars"]


def _about(found: Sequence[Item]) -> Item | None:
    if not found:
        return None
    texts = dict.fromkeys(one.raw["instructions"] for one in found)
    return replace(found[0], raw={"instructions": "\n".join(texts)})


def _merged(traced: Sequence[Item], declared: Sequence[Item]) -> Iterator[Item]:
    """A traced tool whose description was not seen takes it from its declaration."""
    unseen = {item.name for item in traced if item.description == NOT_SEEN}
    fills = {item.name: item for item in reversed(declared) if item.name in unseen}
    for item in traced:
        if item.name in fills and item.description == NOT_SEEN:
            other = fills[item.name]
            places = {**(item.places or {}), ("description",): other.at(("description",))}
            item = replace(item, raw=item.raw | {"description": other.description or NOT_SEEN}, places=places)
        yield item
    seen: set[tuple[str, str]] = set()
    for item in declared:
        if item is not fills.get(item.name) and (item.name, item.description) not in seen:
            seen.add((item.name, item.description))
            yield item
