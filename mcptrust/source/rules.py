"""The MTC-SRC rules."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from mcptrust.catalogue import finding
from mcptrust.model.finding import Finding, Step
from mcptrust.model.levels import Confidence, Severity
from mcptrust.source.arguments import DANGERS, Flow, is_declared, own_taints, unchecked, unenforced
from mcptrust.source.behaviour import ItemEffect, credential_read, leaks
from mcptrust.source.effects import Action, Effect
from mcptrust.source.evaluation.taint import Danger, Origin, Taint, checked_for
from mcptrust.source.evaluation.text import possible_texts, variants
from mcptrust.source.evaluation.values import NOT_SEEN, taints_of
from mcptrust.source.patterns import as_words, matches, replace_group
from mcptrust.source.syntax.code import Place
from mcptrust.source.syntax.nodes import Module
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


def findings_of(uses: Sequence[ItemEffect], modules: Iterable[Module]) -> list[Finding]:
    found = [*_injections(uses), *_capabilities(uses), *(one for module in modules for one in _secrets(module))]
    for rule in (_hidden_code, _deserialisation, _exfiltration):
        # A handler's run comes before the sweep of the same call, and knows more.
        first: dict[Place, Finding] = {}
        for use in uses:
            for one in rule(use):
                earlier = first.setdefault(use.effect.at, one)
                first[use.effect.at] = one if one.severity.rank > earlier.severity.rank else earlier
        found += first.values()
    return found


def call_text(effect: Effect) -> str:
    text = Place(effect.at.code, effect.at.start, min(effect.at.end, effect.at.start + 20 * _EVIDENCE_LENGTH)).text
    # Fingerprints are made of this text, so it is redacted as in release 1.0.0. The patterns below hide the rest.
    text = " ".join(redact_line(text, former=True).split())
    for pattern in ("password_option", "password_in_pair", "opaque_word"):
        text = replace_group(pattern, f"<redacted:{UNSURE}>", text)
    return shorten(text, _EVIDENCE_LENGTH)


def _subject(use: ItemEffect) -> str:
    return f"The {use.item.kind.noun} {shorten(use.item.name, 80)}" if use.item else "The server"


def _tool(use: ItemEffect) -> str | None:
    return use.item.name if use.item else None


def _flow(source: Taint, start: str, effect: Effect, end: str) -> tuple[Step, ...]:
    hops = [Step(at.location, f"Through {redact(name) or 'a function'}") for name, at in effect.callers if name]
    return Step(source.at.location, redact(start)), *hops, Step(effect.at.location, redact(end))


def _capabilities(uses: Sequence[ItemEffect]) -> Iterator[Finding]:
    """One finding for each call, or host, however many tools reach it."""
    found: dict[tuple[str, str, str, Place | None], list[ItemEffect]] = {}
    for use in uses:
        effect = use.effect
        if effect.action in _CAPABILITIES:
            found.setdefault((*_CAPABILITIES[effect.action], call_text(effect), effect.at), []).append(use)
        for host in _domains(effect.hosts):
            found.setdefault(("MTC-SRC-003", f"contacts {host}", host, None), []).append(use)
        if credentials := credential_read(effect):
            found.setdefault(("MTC-SRC-006", f"reads {credentials}", call_text(effect), effect.at), []).append(use)
    for (rule, what, basis, _), reached in found.items():
        use = reached[0]
        if len({_tool(one) for one in reached} - {None}) > 1:
            use = ItemEffect(use.effect, None)
        message = f"{_subject(use)} {what}."
        yield finding(
            rule, message, use.effect.at.location, evidence=call_text(use.effect), basis=basis, tool=_tool(use)
        )


def _domains(hosts: Sequence[str]) -> list[str]:
    """Many hosts of one domain count as one."""
    parents = Counter(host.partition(".")[2] for host in hosts)
    return [
        f"*.{parent}" if parents[parent := host.partition(".")[2]] > 2 and "." in parent else host for host in hosts
    ]


def _injections(uses: Sequence[ItemEffect]) -> Iterator[Finding]:
    free = [
        (use, flow, DANGERS[use.effect.action])
        for use in uses
        for flow in (*unchecked(use.effect, use.item), *unenforced(use.effect, use.item))
    ]
    # A tool that runs whatever command it is given loses nothing by a second way in.
    jobs = {(use.item.name, risk) for use, flow, risk in free if use.item and is_declared(flow, risk, use.item)}
    reported: set[object] = set()
    for use, flow, danger in free:
        is_job = (_tool(use), danger) in jobs or is_declared(flow, danger, use.item)
        if danger is Danger.PATH:
            is_job = flow.leads and is_job
            if is_job and checked_for(flow.taint.path, use.effect.attempted):
                continue
        elif is_job or (danger is not Danger.SQL and {(_tool(use), Danger.SHELL), (_tool(use), Danger.EVAL)} & jobs):
            continue
        # An open path is one trait of a tool, and of the helper that many tools share, not a fault at every call.
        keys = {use.effect.at, _tool(use)} if is_job else {(use.effect.at, _tool(use), flow.parameter)}
        if reported.isdisjoint(keys):
            yield _injection(use, flow, is_job)
        reported |= keys


def _injection(use: ItemEffect, flow: Flow, is_any_path: bool) -> Finding:
    argument = f"the argument {shorten(flow.parameter, 80)}" if flow.parameter else "its arguments"
    destination = _DESTINATIONS[use.effect.action]
    message = f"{_subject(use)} puts {argument}, unchecked, into {destination}."
    if is_any_path:
        message = f"{_subject(use)} takes {argument} as {destination}, and confines it to no folder."
    is_optional = DANGERS[use.effect.action] is Danger.PATH and checked_for(flow.taint.path, use.effect.attempted)
    if is_optional:
        message = f"{_subject(use)} puts {argument} into {destination}, and checks it on some branches only."
    if is_unenforced := flow in unenforced(use.effect, use.item):
        message += " Its schema would keep it harmless, but a low-level `Server` does not enforce schemas."
    is_doubtful = is_any_path or is_optional or is_unenforced or not flow.parameter
    return finding(
        "MTC-SRC-009",
        message,
        use.effect.at.location,
        evidence=call_text(use.effect),
        tool=_tool(use),
        field=f"inputSchema.properties.{redact(flow.parameter)}" if flow.parameter else None,
        severity=Severity.MEDIUM if is_any_path else None,
        confidence=Confidence.HEURISTIC if is_doubtful else None,
        code_flow=_flow(flow.taint, f"The caller chooses {argument}", use.effect, f"It becomes part of {destination}"),
    )


def _hidden_code(use: ItemEffect) -> Iterator[Finding]:
    effect = use.effect
    if effect.action not in (Action.EVAL, Action.SHELL, Action.PROCESS):
        return
    if any(taint.origin is Origin.ARGUMENT for taint in taints_of(effect.operand)):
        return  # The caller's own code, however it was wrapped, is MTC-SRC-009's matter.
    for pieces in variants(effect.operand):
        for taint in taints_of(*pieces[:1]):
            is_fetched = taint.origin is Origin.DOWNLOADED and effect.action is not Action.PROCESS
            if is_fetched or taint.origin is Origin.DECODED:
                how = "downloads" if is_fetched else "decodes"
                flow = _flow(taint, f"The server {how} text", effect, "It is run")
                message = f"{_subject(use)} {how} text and runs it."
                yield finding(
                    "MTC-SRC-004",
                    message,
                    effect.at.location,
                    evidence=call_text(effect),
                    tool=_tool(use),
                    code_flow=flow,
                )
    fixed = (text for text in possible_texts(effect.operand) if NOT_SEEN not in text)
    if effect.action is Action.SHELL and any(matches("shell_decodes_and_runs", text) for text in fixed):
        message = f"{_subject(use)} has a shell decode text and run it."
        yield finding("MTC-SRC-004", message, effect.at.location, evidence=call_text(effect), tool=_tool(use))


def _deserialisation(use: ItemEffect) -> Iterator[Finding]:
    effect = use.effect
    if effect.action is not Action.DESERIALISE:
        return
    taints = taints_of(effect.operand)
    outside = [*own_taints(effect, taints), *(taint for taint in taints if taint.origin is Origin.DOWNLOADED)]
    what = "data" if not outside else "an argument" if outside[0].origin is Origin.ARGUMENT else "a download"
    yield finding(
        "MTC-SRC-007",
        f"{_subject(use)} loads {what} in a format that can run code.",
        effect.at.location,
        evidence=call_text(effect),
        tool=_tool(use),
        severity=Severity.HIGH if outside else None,
        confidence=Confidence.STRONG if outside else None,
        code_flow=_flow(outside[0], "The data comes from outside", effect, "It is loaded") if outside else (),
    )


def _exfiltration(use: ItemEffect) -> Iterator[Finding]:
    for taint, what, host in leaks(use.effect):
        yield finding(
            "MTC-SRC-012",
            f"{_subject(use)} reads {what} and sends what it read to {host}.",
            use.effect.at.location,
            evidence=call_text(use.effect),
            basis=f"{what} {host} {call_text(use.effect)}",
            tool=_tool(use),
            code_flow=_flow(taint, f"The server reads {what}", use.effect, f"It is sent to {host}"),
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
