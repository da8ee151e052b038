"""The MTC-SRC rules."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from mcptrust.catalogue import finding
from mcptrust.model.finding import Finding, Step
from mcptrust.model.levels import Confidence, Severity
from mcptrust.source.arguments import DANGERS, Reach, is_declared, own_marks, unchecked, unenforced
from mcptrust.source.behaviour import Deed, credential_read, leaks
from mcptrust.source.effects import Action, Effect
from mcptrust.source.evaluation.marks import Danger, Mark, Origin, proved_for
from mcptrust.source.evaluation.text import readings, spellings
from mcptrust.source.evaluation.values import NOT_SEEN, marks_of
from mcptrust.source.syntax.code import Place
from mcptrust.source.syntax.nodes import Module
from mcptrust.source.words import as_words, matches, replace_group
from mcptrust.text.escape import shorten
from mcptrust.text.secrets import UNSURE, confirmed_kinds, redact, redact_entry, redact_line

_EVIDENCE_LENGTH = 200
_CAPABILITIES = {
    Action.EVAL: ("MTC-SRC-001", "evaluates code"),
    Action.SHELL: ("MTC-SRC-002", "runs a shell command"),
    Action.PROCESS: ("MTC-SRC-002", "starts a program"),
    Action.IMPORT: ("MTC-SRC-005", "loads a module whose name is computed"),
}
_DESTINATIONS = {
    Action.SHELL: "a shell command",
    Action.PROCESS: "the name of a program to start",
    Action.EVAL: "code that is evaluated",
    Action.IMPORT: "the name of a module to load",
    Action.SQL: "an SQL statement",
    Action.READ: "the path of a file that is read",
    Action.LIST: "the path of a folder that is listed",
    Action.WRITE: "the path of a file that is written",
    Action.DELETE: "the path of a file that is deleted",
}
_OFTEN_PUBLIC = ("google-key", "jwt")


def judge(deeds: Sequence[Deed], modules: Iterable[Module]) -> list[Finding]:
    found = [*_injections(deeds), *_capabilities(deeds), *(one for module in modules for one in _secrets(module))]
    for rule in (_hidden_code, _deserialisation, _exfiltration):
        # A handler's run comes before the sweep of the same call, and knows more.
        first: dict[Place, Finding] = {}
        for deed in deeds:
            for one in rule(deed):
                earlier = first.setdefault(deed.effect.at, one)
                first[deed.effect.at] = one if one.severity.rank > earlier.severity.rank else earlier
        found += first.values()
    return found


def call_text(effect: Effect) -> str:
    text = Place(effect.at.code, effect.at.start, min(effect.at.end, effect.at.start + 20 * _EVIDENCE_LENGTH)).text
    # Fingerprints are made of this text, so it is redacted as in release 1.0.0. The patterns below hide the rest.
    text = " ".join(redact_line(text, former=True).split())
    for pattern in ("password_option", "password_in_pair", "opaque_word"):
        text = replace_group(pattern, f"<redacted:{UNSURE}>", text)
    return shorten(text, _EVIDENCE_LENGTH)


def _subject(deed: Deed) -> str:
    return f"The {deed.item.kind.noun} {shorten(deed.item.name, 80)}" if deed.item else "The server"


def _tool(deed: Deed) -> str | None:
    return deed.item.name if deed.item else None


def _flow(source: Mark, start: str, effect: Effect, end: str) -> tuple[Step, ...]:
    hops = [Step(at.location, f"Through {redact(name) or 'a function'}") for name, at in effect.callers if name]
    return Step(source.at.location, redact(start)), *hops, Step(effect.at.location, redact(end))


def _capabilities(deeds: Sequence[Deed]) -> Iterator[Finding]:
    """One finding for each call, or host, however many tools reach it."""
    found: dict[tuple[str, str, str, Place | None], list[Deed]] = {}
    for deed in deeds:
        effect = deed.effect
        if effect.action in _CAPABILITIES:
            found.setdefault((*_CAPABILITIES[effect.action], call_text(effect), effect.at), []).append(deed)
        for host in _domains(effect.hosts):
            found.setdefault(("MTC-SRC-003", f"contacts {host}", host, None), []).append(deed)
        if credentials := credential_read(effect):
            found.setdefault(("MTC-SRC-006", f"reads {credentials}", call_text(effect), effect.at), []).append(deed)
    for (rule, what, basis, _), reached in found.items():
        deed = reached[0]
        if len({_tool(one) for one in reached} - {None}) > 1:
            deed = Deed(deed.effect, None)
        message = f"{_subject(deed)} {what}."
        yield finding(
            rule, message, deed.effect.at.location, evidence=call_text(deed.effect), basis=basis, tool=_tool(deed)
        )


def _domains(hosts: Sequence[str]) -> list[str]:
    """Many hosts of one domain count as one."""
    parents = Counter(host.partition(".")[2] for host in hosts)
    return [
        f"*.{parent}" if parents[parent := host.partition(".")[2]] > 2 and "." in parent else host for host in hosts
    ]


def _injections(deeds: Sequence[Deed]) -> Iterator[Finding]:
    free = [
        (deed, reach, DANGERS[deed.effect.action])
        for deed in deeds
        for reach in (*unchecked(deed.effect, deed.item), *unenforced(deed.effect, deed.item))
    ]
    # A tool that runs whatever command it is given loses nothing by a second way in.
    jobs = {(deed.item.name, use) for deed, reach, use in free if deed.item and is_declared(reach, use, deed.item)}
    reported: set[object] = set()
    for deed, reach, danger in free:
        is_job = (_tool(deed), danger) in jobs or is_declared(reach, danger, deed.item)
        if danger is Danger.PATH:
            is_job = reach.leads and is_job
            if is_job and proved_for(reach.mark.path, deed.effect.fenced):
                continue
        elif is_job or (danger is not Danger.SQL and {(_tool(deed), Danger.SHELL), (_tool(deed), Danger.EVAL)} & jobs):
            continue
        # An open path is one trait of a tool, and of the helper that many tools share, not a fault at every call.
        keys = {deed.effect.at, _tool(deed)} if is_job else {(deed.effect.at, _tool(deed), reach.parameter)}
        if reported.isdisjoint(keys):
            yield _injection(deed, reach, is_job)
        reported |= keys


def _injection(deed: Deed, reach: Reach, is_any_path: bool) -> Finding:
    argument = f"the argument {shorten(reach.parameter, 80)}" if reach.parameter else "its arguments"
    destination = _DESTINATIONS[deed.effect.action]
    message = f"{_subject(deed)} puts {argument}, unchecked, into {destination}."
    if is_any_path:
        message = f"{_subject(deed)} takes {argument} as {destination}, and confines it to no folder."
    is_fenced = DANGERS[deed.effect.action] is Danger.PATH and proved_for(reach.mark.path, deed.effect.fenced)
    if is_fenced:
        message = f"{_subject(deed)} puts {argument} into {destination}, and checks it on some ways only."
    if is_unenforced := reach in unenforced(deed.effect, deed.item):
        message += " Its schema would keep it harmless, but a low-level `Server` does not enforce schemas."
    is_doubtful = is_any_path or is_fenced or is_unenforced or not reach.parameter
    return finding(
        "MTC-SRC-009",
        message,
        deed.effect.at.location,
        evidence=call_text(deed.effect),
        tool=_tool(deed),
        field=f"inputSchema.properties.{redact(reach.parameter)}" if reach.parameter else None,
        severity=Severity.MEDIUM if is_any_path else None,
        confidence=Confidence.HEURISTIC if is_doubtful else None,
        code_flow=_flow(reach.mark, f"The caller chooses {argument}", deed.effect, f"It becomes part of {destination}"),
    )


def _hidden_code(deed: Deed) -> Iterator[Finding]:
    effect = deed.effect
    if effect.action not in (Action.EVAL, Action.SHELL, Action.PROCESS):
        return
    if any(mark.origin is Origin.ARGUMENT for mark in marks_of(effect.operand)):
        return  # The caller's own code, however it was wrapped, is MTC-SRC-009's matter.
    for pieces in spellings(effect.operand):
        for mark in marks_of(*pieces[:1]):
            is_fetched = mark.origin is Origin.DOWNLOADED and effect.action is not Action.PROCESS
            if is_fetched or mark.origin is Origin.DECODED:
                how = "downloads" if is_fetched else "decodes"
                flow = _flow(mark, f"The server {how} text", effect, "It is run")
                message = f"{_subject(deed)} {how} text and runs it."
                yield finding(
                    "MTC-SRC-004",
                    message,
                    effect.at.location,
                    evidence=call_text(effect),
                    tool=_tool(deed),
                    code_flow=flow,
                )
    fixed = (text for text in readings(effect.operand) if NOT_SEEN not in text)
    if effect.action is Action.SHELL and any(matches("shell_decodes_and_runs", text) for text in fixed):
        message = f"{_subject(deed)} has a shell decode text and run it."
        yield finding("MTC-SRC-004", message, effect.at.location, evidence=call_text(effect), tool=_tool(deed))


def _deserialisation(deed: Deed) -> Iterator[Finding]:
    effect = deed.effect
    if effect.action is not Action.DESERIALISE:
        return
    marks = marks_of(effect.operand)
    outside = [*own_marks(effect, marks), *(mark for mark in marks if mark.origin is Origin.DOWNLOADED)]
    what = "data" if not outside else "an argument" if outside[0].origin is Origin.ARGUMENT else "a download"
    yield finding(
        "MTC-SRC-007",
        f"{_subject(deed)} loads {what} in a format that can run code.",
        effect.at.location,
        evidence=call_text(effect),
        tool=_tool(deed),
        severity=Severity.HIGH if outside else None,
        confidence=Confidence.STRONG if outside else None,
        code_flow=_flow(outside[0], "The data comes from outside", effect, "It is loaded") if outside else (),
    )


def _exfiltration(deed: Deed) -> Iterator[Finding]:
    for mark, what, host in leaks(deed.effect):
        yield finding(
            "MTC-SRC-012",
            f"{_subject(deed)} reads {what} and sends what it read to {host}.",
            deed.effect.at.location,
            evidence=call_text(deed.effect),
            basis=f"{what} {host} {call_text(deed.effect)}",
            tool=_tool(deed),
            code_flow=_flow(mark, f"The server reads {what}", deed.effect, f"It is sent to {host}"),
        )


def _secrets(module: Module) -> Iterator[Finding]:
    texts = [(name, str(literal.value), literal.at) for name, literal in module.strings if len(str(literal.value)) > 11]
    everything = "\n".join(text for _, text, _ in texts)
    has_shapes = redact(everything) is not everything
    for name, text, at in texts:
        kinds = [kind for kind in confirmed_kinds(redact(text)) if f":{kind}>" not in text] if has_shapes else []
        is_sure = bool(set(kinds) - set(_OFTEN_PUBLIC))
        if not kinds and name and matches("secret_name", as_words(name)) and _looks_random(text):
            kinds = confirmed_kinds(str(redact_entry({"env": {name: text}})))
        if kinds and at:
            yield finding(
                "MTC-SRC-008",
                f"The server's code holds a credential ({kinds[0]}).",
                at.location,
                evidence=f"{name} = <redacted:{kinds[0]}>" if name else f"<redacted:{kinds[0]}>",
                confidence=None if is_sure else Confidence.HEURISTIC,
            )


def _looks_random(text: str) -> bool:
    return len(text) >= 16 and " " not in text and "://" not in text and sum(map(str.isdigit, text)) >= 3
