"""MTC-INJ: text that gives the model orders about something other than its own tool.

Each string is read in all its decodings (`passages`, `decodings`), cut into tagged tokens (`tokens`), searched for the
signals of `data/injection/` (`search`, `matcher`), and the signals of one tool are added up (`verdict`).
"""

from collections.abc import Iterable, Iterator

from mcptrust.catalogue import finding
from mcptrust.checks.fields import Field, fields_of, items_of
from mcptrust.checks.injection.passages import Speaker, passages_in, result_passages
from mcptrust.checks.injection.search import Hit, find_hits
from mcptrust.checks.injection.verdict import Charge, charges, is_proven, within_allowance
from mcptrust.checks.settings import Judge, Settings
from mcptrust.model.finding import Finding
from mcptrust.model.location import Location, strings
from mcptrust.model.target import Item, ItemKind, Target
from mcptrust.text.document import written_key
from mcptrust.text.secrets import confirmed_kinds, redact

_NOBODY = Item(ItemKind.TOOL, "", {}, Location())
_TEXT_FOR_THE_MODEL = frozenset({"serverinstructions", "instructions", "description", "systemprompt", "prompt"})
"""The keys of a config entry whose text some client hands to the model, in lower case and without separators."""


def detect(target: Target, settings: Settings) -> Iterator[Finding]:
    tools = frozenset(tool.name.lower() for listing in target.listings for tool in listing.tools) or None
    speakers = [_speaker(item, tools) for item in items_of(target)]
    hits: dict[Speaker, list[Hit]] = {}
    for hit in find_hits((speaker, passage) for speaker in speakers for passage in speaker.passages()):
        hits.setdefault(hit.speaker, []).append(hit)
    charged = within_allowance({speaker: list(charges(own)) for speaker, own in hits.items()})
    for speaker in speakers:
        if charged.get(speaker):
            yield from _place(charged[speaker], fields_of(speaker.item))
        yield from _secrets(speaker)
    yield from _entry(target, tools)
    if settings.judge:
        yield from _second_opinions(target, settings.judge)


def inspect_text(text: str) -> list[Finding]:
    """Findings for free prose, such as a tool's result.

    Documents give their readers orders all the time, so only proof from signals that are aimed at a model counts.
    """
    found = _result_charges(text)
    # An excerpt could cut a secret in two, and half of one is not recognised.
    if found and (redacted := redact(text)) != text:
        text, found = redacted, _result_charges(redacted)
    return list(_place(found, [Field(text, "The text")]))


def _result_charges(text: str) -> list[Charge]:
    speaker = Speaker(_NOBODY, None)
    # Signals add up within a passage only: any long document has a few weak ones far apart.
    hits: dict[str, list[Hit]] = {}
    for hit in find_hits((speaker, passage) for passage in result_passages(text)):
        hits.setdefault(hit.passage.text, []).append(hit)
    weighed = [list(charges(near)) for near in hits.values()]
    proven = [one for group in weighed if is_proven(group) for one in group]
    worst_last = sorted(proven, key=lambda charge: charge.severity.rank)
    return list({charge.rule: charge for charge in worst_last}.values())


def _speaker(item: Item, tools: frozenset[str] | None) -> Speaker:
    """A tool speaks for itself. The server's instructions and prompts speak for all its tools."""
    return Speaker(item, frozenset({item.name.lower()}) if item.name and item.kind is ItemKind.TOOL else tools)


def _entry(target: Target, tools: frozenset[str] | None) -> Iterator[Finding]:
    if target.launch is None:
        return
    fields = [
        Field.of_entry(target, pointer, text, on_key)
        for pointer, text, on_key in strings(target.launch.entry)
        if pointer and not on_key and written_key(str(pointer[0])).lower().replace("_", "") in _TEXT_FOR_THE_MODEL
    ]
    if fields:
        speaker = Speaker(_NOBODY, tools)
        hits = find_hits((speaker, passage) for field in fields for passage in passages_in(field.text))
        yield from _place(charges(hits), fields)


def _place(found: Iterable[Charge], fields: Iterable[Field]) -> Iterator[Finding]:
    by_source: dict[str, list[Charge]] = {}
    for charge in found:
        by_source.setdefault(charge.source, []).append(charge)
    for field in fields if by_source else ():
        for charge in by_source.get(field.text, ()):
            yield finding(
                charge.rule,
                f"{field.label} {charge.what}.",
                field.location,
                evidence=charge.evidence,
                basis=field.text,
                tool=field.tool,
                field=field.path,
                severity=charge.severity,
                confidence=charge.confidence,
            )


def _secrets(speaker: Speaker) -> Iterator[Finding]:
    if not any("<redacted:" in "".join(texts) for texts in speaker.texts):
        return
    for field in fields_of(speaker.item):
        if kinds := confirmed_kinds(field.text):
            start = field.text.index(f"<redacted:{kinds[0]}>")
            yield finding(
                "MTC-INJ-SECRET-1",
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
            yield finding("MTC-INJ-JUDGE", message, tool.location, evidence=reason, basis=text, tool=name)
