"""The words behind an entry's findings, marked in the file's own line where they can be found there."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from mcptrust.model.location import Location
from mcptrust.model.report import Report
from mcptrust.reports.triage import Entry

_CONTEXT = 45
_BLANKS = r"(?:\s|\\[nrt])*+"


@dataclass(frozen=True, slots=True)
class Snippet:
    """Its text is redacted, and not escaped."""

    pieces: tuple[tuple[str, bool], ...]
    """Each stretch, and whether it is marked."""
    location: Location | None = None
    """None for evidence that no line spells out, such as decoded text or a live listing."""


def snippets(entry: Entry, report: Report) -> list[Snippet]:
    quotes = [quote.strip(" …") for finding in entry.findings for quote in finding.evidence.split(" … ")]
    quotes = sorted(dict.fromkeys(filter(None, quotes)), key=len, reverse=True)
    found = []
    # A locked tool is reported at its server's entry, and written in the lock.
    for place in (entry.worst.location, *(step.location for step in entry.worst.related[:1])):
        line = report.source_line(place.path, place.line) if report.source_line and place.line and quotes else None
        if line:
            start = place.span.column - 1 if place.span else 0
            spans = {quote: span for quote in quotes if (span := _find(quote, line, start))}
            if not spans and place is entry.worst.location:
                spans = _part_on_line(quotes, line, place)
            quotes = [quote for quote in quotes if quote not in spans]
            found += [Snippet(tuple(_pieces(line, sorted(spans.values()))), place)] if spans else []
    distinct = [quote for index, quote in enumerate(quotes) if not any(quote in longer for longer in quotes[:index])]
    return found + [Snippet(((quote, True),)) for quote in distinct]


def _find(quote: str, line: str, start: int) -> tuple[int, int] | None:
    """A quote has the value's characters, and the line may have escapes for them."""

    def spellings(word: str) -> str:
        written = dict.fromkeys([word, json.dumps(word)[1:-1], json.dumps(word, ensure_ascii=False)[1:-1]])
        return f"(?:{'|'.join(map(re.escape, written))})"

    pattern = re.compile(_BLANKS.join(map(spellings, quote.split())))
    match = pattern.search(line, start) or pattern.search(line)
    return match.span() if match and match[0] else None


def _part_on_line(quotes: list[str], line: str, place: Location) -> dict[str, tuple[int, int]]:
    """A command's words can stand on several lines. The finding's own is marked, and stands for a quote that is
    little more."""
    part = line[place.span.column - 1 : place.span.end_column - 1].strip("\"' ") if place.span else ""
    quote = next((one for one in quotes if len(part) > 3 and part in one), None)
    if quote is None:
        return {}
    return {quote if len(quote) - len(part) < 12 else part: (line.index(part), line.index(part) + len(part))}


def _pieces(line: str, spans: list[tuple[int, int]]) -> Iterator[tuple[str, bool]]:
    merged = [spans[0]]
    for start, end in spans[1:]:
        if line[merged[-1][1] : start].strip():
            merged.append((start, end))
        else:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
    done = 0
    for start, end in merged:
        between = line[done:start] if done else line[:start].lstrip()
        if between := _around(between, _CONTEXT if done else 0, _CONTEXT):
            yield between, False
        yield line[start:end], True
        done = end
    if rest := _around(line[done:].rstrip(), _CONTEXT, 0):
        yield rest, False


def _around(text: str, head: int, tail: int) -> str:
    """So many characters at each end of a long stretch."""
    return text if len(text) <= head + tail + _CONTEXT // 2 else f"{text[:head]}…{text[len(text) - tail :]}"
