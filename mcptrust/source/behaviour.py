"""Which tool each effect belongs to, and the roles that its effects show."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mcptrust.model.levels import Role
from mcptrust.model.target import Item
from mcptrust.source.arguments import flows, own_taints, unchecked
from mcptrust.source.evaluation.effect import Action, Effect
from mcptrust.source.evaluation.taint import Origin, Taint
from mcptrust.source.evaluation.text import possible_texts
from mcptrust.source.evaluation.values import taints_of
from mcptrust.source.patterns import as_words, credential_file, matches
from mcptrust.source.program import Trace
from mcptrust.text.escape import shorten


@dataclass(frozen=True, slots=True)
class ItemEffect:
    effect: Effect
    item: Item | None
    is_certain: bool = True
    """False where a dispatcher's choice of handler could not be followed, and only a parameter's name ties the two."""

    @property
    def tool(self) -> str | None:
        return self.item.name if self.item else None

    @property
    def subject(self) -> str:
        return f"The {self.item.kind.noun} {shorten(self.item.name, 80)}" if self.item else "The server"


def attribute_effects(trace: Trace) -> list[ItemEffect]:
    by_run: dict[int, list[Effect]] = {}
    for effect in trace.effects:
        by_run.setdefault(effect.run, []).append(effect)
    routes = {number: {_route(effect) for effect in effects} for number, effects in by_run.items()}
    dispatched = Counter(run.dispatcher for run in trace.runs if run.item)
    # What a dispatcher does for a name that is not known is everything that it can do.
    everything = {run.dispatcher: routes.get(run.number) for run in trace.runs if run.item is None}
    uses: list[ItemEffect] = []
    for run in (run for run in trace.runs if run.item):
        has_rivals = run.dispatcher and dispatched[run.dispatcher] > 1
        is_certain = not has_rivals or routes.get(run.number) != everything.get(run.dispatcher)
        names = {name for name, _, _ in run.item.parameters} if run.item else set()
        for effect in by_run.pop(run.number, ()):
            if is_certain or any(flow.parameter in names for flow in flows(effect)):
                uses.append(ItemEffect(effect, run.item, is_certain))
    claimed = {_route(use.effect) for use in uses}
    rest = (effect for effects in by_run.values() for effect in effects)
    return uses + [ItemEffect(effect, None) for effect in rest if not effect.run or _route(effect) not in claimed]


def _route(effect: Effect) -> object:
    return effect.at, effect.callers


def credential_read(effect: Effect) -> str | None:
    """What kind of credentials the call reads, if any."""
    if effect.action is Action.KEYCHAIN:
        return "the system's store of passwords"
    if any(taint.is_whole_environment for taint in effect.payload):
        return "the whole environment"
    is_sent_by_shell = effect.action is Action.SHELL and effect.hosts
    texts = possible_texts(effect.operand, "x") if effect.action is Action.READ or is_sent_by_shell else ()
    return next((file.name for text in texts if (file := credential_file(text))), None)


def leaks(effect: Effect) -> Iterator[tuple[Taint, str, str]]:
    """Each credential that the call sends to a host which it is not meant for, with its name and that host."""
    sent = [*effect.payload, *effect.authentication]
    if effect.action is Action.SHELL:
        sent = [
            *taints_of(effect.operand),
            *(Taint(Origin.CREDENTIAL, effect.at, (t,)) for t in possible_texts(effect.operand, "x")),
        ]
    for host in effect.hosts:
        for taint in sent:
            if taint.origin is Origin.CREDENTIAL and (file := credential_file(taint.path[0])):
                if not any(owner in host for owner in file.owners):
                    yield taint, file.name, host
            elif taint.origin is Origin.ENVIRONMENT and taint in effect.payload:
                if taint.is_whole_environment:
                    yield taint, "the whole environment", host
                elif _is_foreign(taint.path[0], host):
                    yield taint, f"the variable {taint.path[0]}", host


def _is_foreign(variable: str, host: str) -> bool:
    vendor = variable.partition("_")[0].lower()
    homes = {"gh": "github", "hf": "huggingface", "gcp": "google", "azure": "microsoft"}
    return matches("vendor_secret", variable) and vendor not in host and homes.get(vendor, vendor) not in host


def roles_of(uses: Sequence[ItemEffect]) -> frozenset[Role]:
    return frozenset(role for use in uses if use.is_certain for role in _roles(use))


def _roles(use: ItemEffect) -> Iterator[Role]:
    """Housekeeping is no role: a fixed program, a cache or a call to the server's own API gives the model nothing."""
    effect, reached = use.effect, list(flows(use.effect))
    texts = possible_texts(effect.operand, "x")
    if credential_read(effect) and effect.action is not Action.KEYCHAIN:
        yield from (Role.CREDENTIAL_ACCESS, Role.SENSITIVE_SOURCE)
    if any(leaks(effect)):
        yield from (Role.CREDENTIAL_ACCESS, Role.SENSITIVE_SOURCE, Role.EXTERNAL_SINK)
    match effect.action:
        case Action.SHELL | Action.PROCESS | Action.EVAL if any(
            not flow.is_closed for flow in unchecked(effect, use.item)
        ):
            yield Role.CODE_EXEC
        case Action.READ if any(flow.leads for flow in reached):
            yield Role.SENSITIVE_SOURCE
        case Action.WRITE | Action.DELETE if not _is_scratch(effect, texts, bool(reached)):
            yield Role.FILE_WRITE
            if effect.action is Action.DELETE:
                yield Role.DESTRUCTIVE
        case Action.REQUEST if any(flow.leads for flow in reached):
            yield Role.EXTERNAL_SINK if effect.sends else Role.UNTRUSTED_INPUT
    pattern = {Action.SQL: "sql_deletion", Action.SHELL: "shell_deletion", Action.PROCESS: "shell_deletion"}.get(
        effect.action
    )
    if pattern and any(matches(pattern, f"{text} ") for text in texts):
        yield Role.DESTRUCTIVE


def _is_scratch(effect: Effect, paths: Sequence[str], is_chosen: bool) -> bool:
    names = (as_words(name) for name, _ in effect.callers)
    if any(matches("scratch_file", text) for text in (*paths, *names)):
        return True
    is_named = any(len(path.strip("x/.")) > 1 for path in paths)
    return not (is_chosen or is_named or own_taints(effect, effect.payload))
