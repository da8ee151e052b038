"""MTC-SRC-009: an argument reaches a dangerous call unchecked. Only a flow that leaves no doubt is strong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mcptrust import catalogue
from mcptrust.catalogue import finding
from mcptrust.model.finding import Finding
from mcptrust.model.levels import Confidence, Severity
from mcptrust.source.arguments import DANGERS, Flow, is_declared, is_given_whole, one_program, schema_of, unchecked
from mcptrust.source.behaviour import ItemEffect
from mcptrust.source.evaluation.effect import Action
from mcptrust.source.evaluation.taint import Danger, Doubt, WeakPrefix, attempts_on
from mcptrust.source.evidence import call_text, code_flow, listed
from mcptrust.source.patterns import as_words, matches
from mcptrust.source.syntax.code import Place
from mcptrust.text.escape import shorten
from mcptrust.text.secrets import redact

INJECTION = catalogue.rule("MTC-SRC-009")

_DESTINATIONS = {
    Action.SHELL: "a shell command",
    Action.PROCESS: "the name of a program to start",
    Action.COMMAND_LINE: "a command line that another shell runs",
    Action.OPTION: "a program's arguments",
    Action.EVAL: "code that is evaluated",
    Action.IMPORT: "the name of a module to load",
    Action.SQL: "an SQL statement",
    Action.STATEMENT: "a query",
    Action.READ: "the path of a file that is read",
    Action.LIST: "the path of a folder that is listed",
    Action.WRITE: "the path of a file that is written",
    Action.DELETE: "the path of a file that is deleted",
    Action.REQUEST: "the address of a request",
}
_UNCHECKED = "puts {argument}, unchecked, into {destination}."


@dataclass(frozen=True, slots=True)
class _Judgement:
    message: str
    confidence: Confidence = Confidence.HEURISTIC
    severity: Severity = Severity.HIGH
    at: Place | None = None
    """Where to fix it, if not at the dangerous call."""


_STRONG = _Judgement(_UNCHECKED, Confidence.STRONG)
_ONE_PROGRAM = _Judgement(
    "is meant to run one program, but hands {argument} to a shell, which runs any other after a `;`.", Confidence.STRONG
)
_ESCAPES = _Judgement("is meant to run commands elsewhere, but first puts {argument}, unchecked, into a local shell.")
_CHAINED = _Judgement("tests only how {argument} starts, and hands it to a shell, which runs any command after a `;`.")
_ANY_PATH = _Judgement("takes {argument} as {destination}, and confines it to no folder.", severity=Severity.MEDIUM)
_ANY_HOST = _Judgement(
    "lets {argument} choose the host of a request, with no check for private addresses.", severity=Severity.MEDIUM
)
_OPTION = _Judgement(
    "passes {argument} to {program}, which takes it for an option if it starts with a dash.", severity=Severity.MEDIUM
)
_PREFIX = _Judgement(
    "confines {argument} with a prefix test that has no separator, so /srv/data would also admit /srv/data-old.",
    severity=Severity.MEDIUM,
)
_PARTLY_CHECKED = _Judgement("puts {argument} into {destination}. It is checked, but not fully or not on every branch.")
_ACCEPTED = _Judgement(f"{_UNCHECKED} Another service sees it first, and may refuse a malformed one.")
_UNENFORCED = _Judgement(
    f"{_UNCHECKED} Its schema would keep it harmless, but a low-level `Server` does not enforce schemas."
)
_POSSIBLE = _Judgement("may put {argument}, unchecked, into {destination}.")


@dataclass(frozen=True, slots=True)
class _Injection:
    use: ItemEffect
    flow: Flow
    judgement: _Judgement
    is_declared: bool

    @property
    def at(self) -> Place:
        return self.judgement.at or self.use.effect.at


def injections(uses: Sequence[ItemEffect]) -> Iterator[Finding]:
    """One finding for each dangerous call, however many tools and arguments reach it."""
    by_call: dict[Place, list[_Injection]] = {}
    for one in _judged(uses):
        by_call.setdefault(one.at, []).append(one)
    seen: set[object] = set()
    for found in by_call.values():
        gravest = max(found, key=lambda one: (one.judgement.confidence, one.judgement.severity, one.is_declared))
        # An open path, host or option is one trait of a tool, not a fault at each of its calls.
        traits = {(one.use.tool, one.judgement) for one in found}
        if gravest.judgement.severity is Severity.HIGH or not seen.issuperset(traits):
            yield _merged(gravest, found)
        seen |= traits


def _judged(uses: Sequence[ItemEffect]) -> Iterator[_Injection]:
    free = list(_without_strays([(use, flow) for use in uses for flow in unchecked(use.effect, use.item)]))
    declared = {(use.effect, flow) for use, flow in free if is_declared(flow, use.effect, use.item)}
    open_calls = {effect for effect, _ in declared}
    jobs = {(use.tool, DANGERS[use.effect.action]) for use, _ in free if use.item and use.effect in open_calls}
    queried = {(use.tool, flow.parameter) for use, flow in free if use.effect.action is Action.SQL}
    takes_sql = {use.effect.run for use in uses if use.effect.action is Action.SQL and is_given_whole(use.effect)}
    for use, flow in free:
        danger, is_open = DANGERS[use.effect.action], use.effect in open_calls
        if is_open and use.effect.action is Action.SHELL and (breach := _limit_of_shell_tool(use, flow)):
            yield _Injection(use, flow, breach, is_declared=False)
            continue
        # A tool that runs whatever it is given loses nothing by a second way in.
        runs_anything = danger is not Danger.SQL and {(use.tool, Danger.SHELL), (use.tool, Danger.EVAL)} & jobs
        if danger is not Danger.PATH and (is_open or runs_anything or (use.tool, danger) in jobs):
            continue
        if use.effect.action is Action.STATEMENT and (use.tool, flow.parameter) in queried:
            continue
        if judgement := _judgement(use, flow, is_open):
            # One that takes checked SQL gains little more through its other arguments.
            is_minor = judgement is _STRONG and danger is Danger.SQL and use.effect.run in takes_sql and not flow.leads
            yield _Injection(use, flow, _POSSIBLE if is_minor else judgement, (use.effect, flow) in declared)


def _limit_of_shell_tool(use: ItemEffect, flow: Flow) -> _Judgement | None:
    """A tool that says that it runs commands may still mean to limit which, or where."""
    if matches("runs_elsewhere", flow.before):
        return _ESCAPES
    is_limited = flow.leads and Doubt.START_ALLOWED in attempts_on(flow.taint.path, use.effect.attempts)
    return _CHAINED if is_limited else None


def _without_strays(free: Sequence[tuple[ItemEffect, Flow]]) -> Iterator[tuple[ItemEffect, Flow]]:
    """Where one function serves all tools from a registry, each seems to do what the others do with their arguments."""
    owned = {(use.effect.at, flow.parameter) for use, flow in free if not _is_stray(use, flow)}
    for use, flow in free:
        if not _is_stray(use, flow):
            yield use, flow
        elif (use.effect.at, flow.parameter) not in owned:
            yield use, replace(flow, taint=flow.taint.guessed())


def _is_stray(use: ItemEffect, flow: Flow) -> bool:
    """Whether the tool declares parameters, and this is none of them."""
    schema = schema_of(use.item, ())
    names = schema.get("properties") if isinstance(schema, dict) else None
    return bool(names and flow.parameter) and as_words(flow.parameter) not in map(as_words, names or ())


def _judgement(use: ItemEffect, flow: Flow, is_any_path: bool) -> _Judgement | None:
    effect, danger = use.effect, DANGERS[use.effect.action]
    attempts = attempts_on(flow.taint.path, effect.attempts)
    is_vague = flow.taint.is_guessed or not flow.parameter
    if danger in (Danger.HOST, Danger.OPTION):
        if is_vague or flow.is_closed or danger in attempts or (danger is Danger.HOST and not flow.leads):
            return None
        return _ANY_HOST if danger is Danger.HOST else _OPTION
    prefixes = [one.at for one in attempts if isinstance(one, WeakPrefix)] if danger is Danger.PATH else []
    if prefixes:
        first = min(prefixes, key=lambda at: (at.code.path, at.start))
        return None if danger in attempts or flow.is_closed else replace(_PREFIX, at=first)
    # Safe code and safe paths have too many forms to list, so there any test in a validator counts.
    is_tested = danger in attempts or (danger in (Danger.EVAL, Danger.PATH) and Doubt.TESTED in attempts)
    is_tested |= effect.action is Action.PROCESS and Doubt.START_TESTED in attempts
    if is_any_path:
        return None if danger in attempts else _ANY_PATH
    is_name = danger is Danger.PATH or matches("identifier_parameter", as_words(" ".join(flow.taint.path)))
    doubts = (
        (flow.is_closed, _UNENFORCED),
        (is_tested or Doubt.EXAMINED in attempts, _PARTLY_CHECKED),
        (Doubt.ACCEPTED in attempts and is_name, _ACCEPTED),
        (is_vague or effect.action in (Action.STATEMENT, Action.COMMAND_LINE), _POSSIBLE),
    )
    is_line = matches("program_parameter", as_words(flow.parameter))
    certain = _ONE_PROGRAM if is_line and one_program(flow, effect, use.item) else _STRONG
    return next((judgement for applies, judgement in doubts if applies), certain)


def _merged(gravest: _Injection, found: Sequence[_Injection]) -> Finding:
    """A waiver of the call for any one tool and argument covers it."""
    shown = _finding(gravest)
    distinct = {(one.use.tool, one.flow.parameter): one for one in found}
    former = {_finding(one).fingerprint for one in distinct.values()} - {shown.fingerprint}
    others = [tool for tool, _ in distinct if tool and tool != gravest.use.tool]
    message = f"{shown.message} The same call is reached from {listed(others)}." if others else shown.message
    return replace(shown, message=message, former_fingerprints=tuple(sorted(former)))


def _finding(injection: _Injection) -> Finding:
    use, flow, judgement = injection.use, injection.flow, injection.judgement
    argument = f"the argument {shorten(flow.parameter, 80)}" if flow.parameter else "its arguments"
    destination = _DESTINATIONS[use.effect.action]
    what = judgement.message.format(argument=argument, destination=destination, program=use.effect.program)
    return finding(
        INJECTION,
        f"{use.subject} {what}",
        injection.at.location,
        evidence=call_text(injection.at),
        tool=use.tool,
        field=f"inputSchema.properties.{redact(flow.parameter)}" if flow.parameter else None,
        severity=judgement.severity,
        confidence=judgement.confidence,
        code_flow=code_flow(
            flow.taint, f"The caller chooses {argument}", use.effect, f"It becomes part of {destination}"
        ),
    )
