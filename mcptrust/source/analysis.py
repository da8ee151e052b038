"""Everything that one server's code shows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from weakref import WeakKeyDictionary

from mcptrust.model.finding import Finding
from mcptrust.model.levels import Coverage, Role
from mcptrust.model.location import Location, Pointer, Span, strings
from mcptrust.model.target import Item, Listing
from mcptrust.source.behaviour import ItemEffect, attribute_effects, roles_of
from mcptrust.source.evaluation.values import NOT_SEEN
from mcptrust.source.imports import Sources
from mcptrust.source.items import alternative
from mcptrust.source.layout import language_of
from mcptrust.source.limits import gaps
from mcptrust.source.notes import UNSEEN_ITEMS, UNSEEN_TEXT
from mcptrust.source.program import Program, Trace
from mcptrust.source.rules import findings_of, hidden_code_in_text, secrets_in
from mcptrust.source.runtime import free_garbage
from mcptrust.source.servers import Unit
from mcptrust.source.syntax.nodes import Module, only_defines
from mcptrust.text.document import UnreadableError
from mcptrust.text.escape import plural

_IN_TEXT: WeakKeyDictionary[Module, list[Finding]] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class Analysis:
    is_server: bool
    name: str | None
    location: Location
    listing: Listing | None
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]
    files: tuple[str, ...]
    """Those that declare the server or its items."""
    failures: tuple[UnreadableError, ...]


def analyse(sources: Sources, unit: Unit, *, is_own: bool = True) -> Analysis:
    """`is_own` is false for a package or a compiler's output, whose gaps the user cannot close."""
    free_garbage()
    core = sources.reachable([*unit.launched, *unit.creators])
    trace = Program(sources, language_of(unit.entry) or "").trace(unit.roots, core, sources.reachable(unit.registrars))
    sources.quiet.update(_quiet(sources, core, unit, trace))
    uses = attribute_effects(trace)
    # An entry point that merely can start the server is not the server's code, and nor is all else that it imports.
    own = dict.fromkeys([*core, *sources.reachable(sorted(trace.registered_in))])
    own |= dict.fromkeys(use.effect.at.code.path for use in uses if use.effect.run)
    uses = [use for use in uses if use.effect.at.code.path in own]
    modules = list(filter(None, map(sources.module, own)))
    skipped = {module.code.path: module.skipped for module in modules if module.skipped}
    findings = findings_of(uses)
    known = {(one.rule, one.location.path, one.location.line) for one in findings}
    in_text = (one for module in modules for one in _in_text(module))
    findings += [one for one in in_text if (one.rule, one.location.path, one.location.line) not in known]
    items = _distinct(trace.items, uses)
    about = _about(trace.servers)
    first = next((one for one in trace.servers if one.location.path == unit.entry), next(iter(trace.servers), None))
    name = first.raw.get("serverInfo", {}).get("name") if first else None
    unreadable = [path for path in dict.fromkeys([*own, *unit.registrars]) if path in sources.failures]
    failures = [sources.failures[path] for path in unreadable]
    # With the file that creates it unread, nothing at all is known of the server.
    failures += [
        sources.unparsed[path] for path in dict.fromkeys([unit.entry, *unit.creators]) if path in sources.unparsed
    ]
    failed = {error.path for error in failures}
    findings += gaps(trace, {path: at for path, at in skipped.items() if path not in failed}, unit.entry, is_own)
    return Analysis(
        is_server=bool(trace.servers or any(run.item or run.dispatcher for run in trace.runs))
        or not skipped.keys().isdisjoint(unit.creators),
        name=name if isinstance(name, str) and NOT_SEEN not in name else None,
        location=first.location if first else Location(unit.entry, span=Span()),
        listing=Listing(Coverage.SOURCE, tuple(items), about)
        if items or (about and "instructions" in about.raw)
        else None,
        findings=tuple(findings),
        notes=tuple(_notes(trace, [*items, *filter(None, [about])])),
        files=tuple(dict.fromkeys([unit.entry, *unit.creators, *sorted(trace.registered_in)])),
        failures=tuple(failures),
    )


def _quiet(sources: Sources, paths: Sequence[str], unit: Unit, trace: Trace) -> Iterator[str]:
    """The files that the next server need not load until it uses them."""
    places = [at for effect in trace.effects for at in (effect.at, *(at for _, at in effect.callers))]
    active = {*unit.roots, *trace.registered_in, *(at.code.path for at in places), *sources.quiet}
    for path in () if trace.was_cut else paths:
        if path not in active and not path.endswith(".go") and (module := sources.module(path)):
            yield from [path] if all(map(only_defines, module.body)) else []


def _in_text(module: Module) -> list[Finding]:
    """What the file shows without being followed. Servers that share it share the work."""
    if module not in _IN_TEXT:
        _IN_TEXT[module] = [*secrets_in(module), *(one for at in module.skipped for one in hidden_code_in_text(at))]
    return _IN_TEXT[module]


def _distinct(items: Sequence[Item], uses: Sequence[ItemEffect]) -> list[Item]:
    """One item for each name. What another registration of that name says differently is kept beside it."""
    done: dict[int, list[ItemEffect]] = {}
    for use in uses:
        done.setdefault(id(use.item), []).append(use)
    found: dict[object, Item] = {}
    for item in items:
        key = item.kind, item.name or id(item), item.raw.get("uri")
        merged = _combined(found[key], item) if key in found else item
        roles: frozenset[Role] = merged.behaviour | roles_of(done.get(id(item), ()))
        found[key] = replace(merged, behaviour=roles)
    return list(found.values())


def _combined(first: Item, other: Item) -> Item:
    raw, places = dict(first.raw), dict(first.places or {})
    known = {text for _, text, _ in strings(raw)} | {NOT_SEEN}
    for key, value in other.raw.items():
        if key in raw and all(text in known for _, text, _ in strings(value)):
            continue
        name = next(
            one for index in range(len(raw) + 1) if (one := alternative(key.partition(" (")[0], index)) not in raw
        )
        raw[name] = value
        moved: dict[Pointer, Location] = {(key,): other.location, **(other.places or {})}
        places |= {(name, *pointer[1:]): at for pointer, at in moved.items() if pointer[:1] == (key,)}
    return replace(first, raw=raw, places=places, behaviour=first.behaviour | other.behaviour)


def _about(servers: Sequence[Item]) -> Item | None:
    about = None
    for server in servers:
        about = _combined(about, server) if about else server
    return about


def _notes(trace: Trace, items: Sequence[Item]) -> Iterator[str]:
    if trace.unseen:
        places = ", ".join(f"{at.code.path}:{at.line}" for at in trace.unseen[:3])
        yield f"{UNSEEN_ITEMS} ({places}{', …' if trace.unseen[3:] else ''})."
    partial = [item for item in items if any(NOT_SEEN in text for _, text, _ in strings(item.raw))]
    if partial:
        count = plural(len(partial), "definition")
        yield f"{UNSEEN_TEXT} in {count}; it is marked {NOT_SEEN}."


def _additional(later: Sequence[Finding], earlier: Sequence[Finding]) -> list[Finding]:
    """Each earlier finding accounts for one later one: itself, or else its compiled copy. The rest are new."""
    unmatched, fresh = list(earlier), list(later)
    for fields in (("location", "fingerprint"), ("fingerprint",), ("rule", "tool", "field")):
        key = attrgetter(*fields)
        for finding in list(fresh):
            if twin := next((one for one in unmatched if key(one) == key(finding)), None):
                unmatched.remove(twin)
                fresh.remove(finding)
    return fresh


def united(analyses: Sequence[Analysis]) -> Analysis:
    """Several views of one server as one. A later view adds only what the earlier ones lack."""
    items: dict[object, Item] = {}
    findings: list[Finding] = []
    for analysis in analyses:
        for item in analysis.listing.items if analysis.listing else ():
            key = item.kind, item.name, item.raw.get("uri")
            items[key] = _combined(items[key], item) if key in items else item
        findings += _additional(analysis.findings, findings)
    listings = [one.listing for one in analyses if one.listing]
    about = _about([one.about for one in listings if one.about])
    return replace(
        analyses[0],
        listing=Listing(Coverage.SOURCE, tuple(items.values()), about) if listings else None,
        findings=tuple(findings),
        notes=tuple(dict.fromkeys(note for one in analyses for note in one.notes)),
        files=tuple(dict.fromkeys(path for one in analyses for path in one.files)),
        failures=tuple({error.path: error for one in analyses for error in one.failures}.values()),
    )
