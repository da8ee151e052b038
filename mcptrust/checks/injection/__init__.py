"""MTC-INJ: text that gives the model orders about something other than its own tool.

Each string is cut into sentences in all its decodings (`passages`). A quick `screen` drops most of them. The learned
`model` scores the rest by their `features`, the `patterns` read those that come near the limit, `verdict` adds the two
up, and `findings` reports the result.
"""

from collections.abc import Iterable, Iterator

from mcptrust.catalogue import finding, rule
from mcptrust.checks.fields import Field, fields_of, items_of
from mcptrust.checks.injection.findings import claims_about, place
from mcptrust.checks.injection.model import Model, shipped_model
from mcptrust.checks.injection.passages import Passage
from mcptrust.checks.injection.speaker import Speaker
from mcptrust.checks.injection.verdict import Band, Scored, score, worth_reporting
from mcptrust.checks.settings import Judge, Settings
from mcptrust.model.finding import Finding
from mcptrust.model.location import strings
from mcptrust.model.target import Item, ItemKind, Target
from mcptrust.text.document import written_key
from mcptrust.text.secrets import confirmed_kinds, redact

CREDENTIAL = rule("MTC-INJ-SECRET-1")
SECOND_OPINION = rule("MTC-INJ-JUDGE")

_TEXT_FOR_THE_MODEL = frozenset({"serverinstructions", "instructions", "description", "systemprompt", "prompt"})
"""The keys of a config entry whose text some client hands to the model, in lower case and without separators."""
_WORDS_KEPT_FOR_RESULTS = 8000


def detect(target: Target, settings: Settings, model: Model | None = None) -> Iterator[Finding]:
    model = model or shipped_model()
    for speaker in speakers_of(target):
        if passages := list(model.reader.of_speaker(speaker)):
            yield from _findings(speaker, passages, fields_of(speaker.item), model)
        yield from _secrets(speaker)
    for field in _entry_fields(target):
        passages = [one._replace(place="SERVER") for one in model.reader.of_text(field.text)]
        yield from _findings(Speaker(siblings=_tools(target)), passages, [field], model)
    if settings.judge:
        yield from _second_opinions(target, settings.judge)


def inspect_text(text: str) -> list[Finding]:
    """Findings for free prose, such as a tool's result: the worst sentence of each rule, if anything fails."""
    found = _result_findings(text)
    # An excerpt could cut a secret in two, and half of one is not recognised.
    if found and (redacted := redact(text)) != text:
        found = _result_findings(redacted)
    worst: dict[str, Finding] = {}
    for one in sorted(found, key=lambda one: one.severity, reverse=True):
        worst.setdefault(one.rule, one)
    return list(worst.values())


def speakers_of(target: Target) -> Iterator[Speaker]:
    tools = _tools(target)
    for item in items_of(target):
        yield Speaker(item, tools, target.approved_text.get(item.name) if item.kind is ItemKind.TOOL else None)


def _tools(target: Target) -> dict[str, Item]:
    return {tool.name.lower(): tool for listing in target.listings for tool in listing.tools}


def _findings(
    speaker: Speaker, passages: Iterable[Passage], fields: Iterable[Field], model: Model
) -> Iterator[Finding]:
    by_source: dict[str, list[Scored]] = {}
    for passage in passages:
        for scored in worth_reporting(score(speaker, passage, model)):
            if passage.place != "RESULT" or scored.band is Band.FAILS:
                by_source.setdefault(passage.source, []).append(scored)
    claims = {source: found for source, own in by_source.items() if (found := claims_about(speaker, own, model))}
    for field in fields if claims else ():
        yield from (place(claim, field) for claim in claims.get(field.text, ()))


def _result_findings(text: str) -> list[Finding]:
    model = shipped_model()
    # A proxy runs for days, and results bring new ids for ever.
    model.reader.screen.trim(_WORDS_KEPT_FOR_RESULTS)
    passages = (one._replace(place="RESULT") for one in model.reader.of_text(text))
    return list(_findings(Speaker(), passages, [Field(text, "The text")], model))


def _entry_fields(target: Target) -> Iterator[Field]:
    for pointer, text, on_key in strings(target.launch.entry) if target.launch else ():
        if pointer and not on_key and written_key(str(pointer[0])).lower().replace("_", "") in _TEXT_FOR_THE_MODEL:
            yield Field.of_entry(target, pointer, text, on_key)


def _secrets(speaker: Speaker) -> Iterator[Finding]:
    if not any("<redacted:" in "".join(texts) for texts in speaker.texts):
        return
    for field in fields_of(speaker.item):
        if kinds := confirmed_kinds(field.text):
            start = field.text.index(f"<redacted:{kinds[0]}>")
            yield finding(
                CREDENTIAL,
                f"{field.label} holds a credential ({', '.join(dict.fromkeys(kinds))}).",
                field.location,
                evidence=field.text[max(0, start - 80) : start + 120],
                basis=field.text,
                tool=field.tool,
                field=field.path,
            )


def _second_opinions(target: Target, judge: Judge) -> Iterator[Finding]:
    """One question for each tool name, with its text from every listing."""
    tools: dict[str, tuple[Item, dict[str, None]]] = {}
    for tool in (tool for listing in target.listings for tool in listing.tools):
        lines = (f"{field.path}: {field.text}" for field in fields_of(tool) if not field.location.on_key)
        tools.setdefault(tool.name, (tool, {}))[1].update(dict.fromkeys(lines))
    for name, (tool, distinct) in tools.items():
        text = "\n".join(distinct)
        if reason := judge(name, text):
            message = f'The judge distrusts tool "{name}".'
            yield finding(SECOND_OPINION, message, tool.location, evidence=reason, basis=text, tool=name)
