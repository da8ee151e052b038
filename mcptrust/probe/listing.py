"""MTC-LIST: prompts for a server's owner about its listing. They are too common to report in an ordinary scan."""

import re
from collections.abc import Iterator, Mapping

from mcptrust import catalogue
from mcptrust.client.scrub import Scrubber
from mcptrust.model.location import Json, dotted, strings
from mcptrust.model.target import Item, Listing, Outcome
from mcptrust.probe.exchange import Exchange
from mcptrust.probe.parameters import text_parameters
from mcptrust.probe.patterns import last_word_is
from mcptrust.probe.results import Result, failed, passed
from mcptrust.text.secrets.values import is_stand_in, looks_random

CHANGES = catalogue.rule("MTC-LIST-001")
RANDOM = catalogue.rule("MTC-LIST-002")
QUERY = catalogue.rule("MTC-LIST-003")
RULES = (CHANGES, RANDOM, QUERY)

_LONG_WORD = re.compile(r"(?<![\w+-])[\w+-]{24,}", re.ASCII)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def check(listing: Listing, capabilities: Mapping[str, Json], scrubber: Scrubber) -> Iterator[Result]:
    """The scrubber learns the random strings, which keeps them out of the other checks' evidence."""
    tools = capabilities.get("tools")
    if isinstance(tools, dict) and tools.get("listChanged"):
        seen = Exchange("handshake", "capabilities.tools.listChanged: true")
        yield failed(CHANGES, "The server says that its tools can change while a client is connected.", seen)
    else:
        yield passed(CHANGES, "The server does not announce changes to its tools.")
    items = [*filter(None, [listing.about]), *listing.items]
    random_strings = [result for item in items for result in _random_strings(item, scrubber)]
    yield from random_strings or [passed(RANDOM, "The listing has no unexplained random string.")]
    queries = [result for tool in listing.tools for result in _free_queries(tool)]
    yield from queries or [passed(QUERY, "No tool has an unconstrained query parameter.")]


def _random_strings(item: Item, scrubber: Scrubber) -> Iterator[Result]:
    """Credentials of a known shape have a rule of their own, and were hidden before this sees the listing."""
    for pointer, text, is_key in strings(item.raw):
        words = () if is_key or text.startswith("data:") else _LONG_WORD.findall(text)
        if suspects := list(filter(_is_unexplained, words)):
            for word in suspects:
                scrubber.add(word, f"<{len(word)} random characters>")
            field = dotted(pointer)
            seen = Exchange(f"{item.name} {field}".strip(), scrubber.text(suspects[0]))
            summary = "A long random string in the listing may be a secret."
            yield Result(RANDOM, Outcome.FAIL, summary, [seen], tool=item.name or None, field=field)


def _is_unexplained(word: str) -> bool:
    longest_run = max(re.split(r"[_-]", word), key=len)
    return len(longest_run) >= 16 and looks_random(longest_run) and not (is_stand_in(word) or _UUID.search(word))


def _free_queries(tool: Item) -> Iterator[Result]:
    for parameter in text_parameters(tool):
        if last_word_is(parameter.name, "query_parameter") and not parameter.is_constrained:
            summary = f"The parameter {parameter.name} of {tool.name} accepts any text of any length."
            seen = Exchange(f"{tool.name} {parameter.name}", "no enum, pattern, format or maxLength")
            field = f"inputSchema.properties.{parameter.name}"
            yield Result(QUERY, Outcome.FAIL, summary, [seen], tool=tool.name, field=field)
