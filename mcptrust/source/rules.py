"""The MTC-SRC rules, but for MTC-SRC-009, which has `injections.py`."""

from collections import Counter
from collections.abc import Iterator, Sequence

from mcptrust import catalogue
from mcptrust.catalogue import finding
from mcptrust.model.finding import Finding, Rule
from mcptrust.model.levels import Confidence, Severity
from mcptrust.source.arguments import own_taints
from mcptrust.source.behaviour import ItemEffect, credential_read, leaks
from mcptrust.source.evaluation.effect import Action
from mcptrust.source.evaluation.taint import Origin
from mcptrust.source.evaluation.text import possible_texts, variants
from mcptrust.source.evaluation.values import NOT_SEEN, taints_of
from mcptrust.source.evidence import call_text, code_flow
from mcptrust.source.injections import injections
from mcptrust.source.patterns import as_words, matches, spans
from mcptrust.source.syntax.code import Place
from mcptrust.source.syntax.nodes import Module
from mcptrust.text.secrets import confirmed_kinds, redact, redact_entry

EVALUATION = catalogue.rule("MTC-SRC-001")
PROGRAM = catalogue.rule("MTC-SRC-002")
FIXED_HOST = catalogue.rule("MTC-SRC-003")
HIDDEN_CODE = catalogue.rule("MTC-SRC-004")
DYNAMIC_IMPORT = catalogue.rule("MTC-SRC-005")
CREDENTIAL_READ = catalogue.rule("MTC-SRC-006")
DESERIALISATION = catalogue.rule("MTC-SRC-007")
SECRET = catalogue.rule("MTC-SRC-008")
EXFILTRATION = catalogue.rule("MTC-SRC-012")

_CAPABILITIES = {
    Action.EVAL: (EVALUATION, "evaluates code"),
    Action.SHELL: (PROGRAM, "runs a shell command"),
    Action.PROCESS: (PROGRAM, "starts a program"),
    Action.IMPORT: (DYNAMIC_IMPORT, "loads a module whose name is computed"),
}
_OFTEN_PUBLIC = ("google-key", "jwt")


def findings_of(uses: Sequence[ItemEffect]) -> list[Finding]:
    found = [*injections(uses), *_capabilities(uses)]
    for rule in (_hidden_code, _deserialisation, _exfiltration):
        # A handler's run comes before the sweep of the same call, and knows more.
        first: dict[Place, Finding] = {}
        for use in uses:
            for one in rule(use):
                earlier = first.setdefault(use.effect.at, one)
                first[use.effect.at] = one if one.severity > earlier.severity else earlier
        found += first.values()
    return found


def _capabilities(uses: Sequence[ItemEffect]) -> Iterator[Finding]:
    """One finding for each call, or host, however many tools reach it."""
    found: dict[tuple[Rule, str, str, Place | None], list[ItemEffect]] = {}
    for use in uses:
        effect = use.effect
        if effect.action in _CAPABILITIES:
            found.setdefault((*_CAPABILITIES[effect.action], call_text(effect.at), effect.at), []).append(use)
        for host in _domains(effect.hosts):
            found.setdefault((FIXED_HOST, f"contacts {host}", host, None), []).append(use)
        if credentials := credential_read(effect):
            found.setdefault((CREDENTIAL_READ, f"reads {credentials}", call_text(effect.at), effect.at), []).append(use)
    for (rule, what, basis, _), reached in found.items():
        use = reached[0]
        if len({one.tool for one in reached} - {None}) > 1:
            use = ItemEffect(use.effect, None)
        message = f"{use.subject} {what}."
        yield finding(
            rule, message, use.effect.at.location, evidence=call_text(use.effect.at), basis=basis, tool=use.tool
        )


def _domains(hosts: Sequence[str]) -> list[str]:
    """Many hosts of one domain count as one."""
    parents = Counter(host.partition(".")[2] for host in hosts)
    return [
        f"*.{parent}" if parents[parent := host.partition(".")[2]] > 2 and "." in parent else host for host in hosts
    ]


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
                flow = code_flow(taint, f"The server {how} text", effect, "It is run")
                message = f"{use.subject} {how} text and runs it."
                yield finding(
                    HIDDEN_CODE,
                    message,
                    effect.at.location,
                    evidence=call_text(effect.at),
                    tool=use.tool,
                    code_flow=flow,
                )
    for text in possible_texts(effect.operand) if effect.action is Action.SHELL else ():
        is_decoded = NOT_SEEN not in text and matches("shell_decodes_and_runs", text)
        if is_decoded or matches("shell_downloads_and_runs", text):
            yield finding(
                HIDDEN_CODE,
                f"{use.subject} has a shell {'decode' if is_decoded else 'download'} text and run it.",
                effect.at.location,
                evidence=call_text(effect.at),
                tool=use.tool,
                confidence=Confidence.HEURISTIC if not is_decoded and matches("known_installer", text) else None,
            )


def _deserialisation(use: ItemEffect) -> Iterator[Finding]:
    effect = use.effect
    if effect.action is not Action.DESERIALISE:
        return
    taints = taints_of(effect.operand)
    outside = [*own_taints(effect, taints), *(taint for taint in taints if taint.origin is Origin.DOWNLOADED)]
    what = "data" if not outside else "an argument" if outside[0].origin is Origin.ARGUMENT else "a download"
    yield finding(
        DESERIALISATION,
        f"{use.subject} loads {what} in a format that can run code.",
        effect.at.location,
        evidence=call_text(effect.at),
        tool=use.tool,
        severity=Severity.HIGH if outside else None,
        confidence=Confidence.STRONG if outside and not outside[0].is_guessed else None,
        code_flow=code_flow(outside[0], "The data comes from outside", effect, "It is loaded") if outside else (),
    )


def _exfiltration(use: ItemEffect) -> Iterator[Finding]:
    for taint, what, host in leaks(use.effect):
        yield finding(
            EXFILTRATION,
            f"{use.subject} reads {what} and sends what it read to {host}.",
            use.effect.at.location,
            evidence=call_text(use.effect.at),
            basis=f"{what} {host} {call_text(use.effect.at)}",
            tool=use.tool,
            code_flow=code_flow(taint, f"The server reads {what}", use.effect, f"It is sent to {host}"),
        )


def hidden_code_in_text(at: Place) -> Iterator[Finding]:
    """For code that was not parsed: a call that runs what a call inside it downloads or decodes."""
    for start, end in spans("runs_hidden_code", at.code.data, at.start, at.end):
        call = Place(at.code, start, end)
        yield finding(
            HIDDEN_CODE, "The server downloads or decodes text and runs it.", call.location, evidence=call_text(call)
        )


def secrets_in(module: Module) -> Iterator[Finding]:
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
                SECRET,
                f"The server's code holds a credential ({kinds[0]}).",
                at.location,
                evidence=f"{name} = <redacted:{kinds[0]}>" if name else f"<redacted:{kinds[0]}>",
                confidence=None if is_sure else Confidence.HEURISTIC,
            )


def _looks_random(text: str) -> bool:
    is_word = " " not in text and "://" not in text and not matches("regular_expression", text)
    return is_word and len(text) >= 16 and sum(map(str.isdigit, text)) >= 3
