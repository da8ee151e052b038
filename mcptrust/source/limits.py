"""Says where a bound stopped the analysis, and fails the gate where that may hide a threat."""

from collections.abc import Iterator, Sequence

from mcptrust.catalogue import finding
from mcptrust.model.finding import Finding
from mcptrust.model.location import Location, Span
from mcptrust.model.target import Item
from mcptrust.source.arguments import DANGERS
from mcptrust.source.behaviour import ItemEffect
from mcptrust.source.effects import Effect
from mcptrust.source.evaluation.taint import Danger
from mcptrust.source.evaluation.values import Known, Text, options
from mcptrust.source.program import Trace
from mcptrust.source.rules import call_text
from mcptrust.text.escape import shorten
from mcptrust.text.secrets import redact

_NAMES_SHOWN = 3


def cuts(trace: Trace, uses: Sequence[ItemEffect], entry: str, may_fail: bool) -> Iterator[Finding]:
    serious = "MTC-META-002" if may_fail else "MTC-SRC-013"
    for item in trace.cut_items:
        message = f"The definition of {_names([item])} is too large or too deep, so some of its text was not read."
        yield finding(serious, message, item.location, basis=f"definition {item.name}")
    if trace.cut_handlers:
        stop = f"The analysis reached its limit in the code behind {_names(trace.cut_handlers)}"
        for effect in (unreached := _unreached(trace, uses)):
            message = f"{stop}, so it cannot tell whether an argument reaches this call."
            yield finding(serious, message, effect.at.location, evidence=call_text(effect))
        if not unreached:
            message = f"{stop}. Arguments were not followed past that point, so a flow there would be missed."
            yield finding("MTC-SRC-013", message, trace.cut_handlers[0].location, basis="handlers")
    elif trace.was_cut and not trace.cut_items:
        message = "The analysis reached its limit in the code that starts the server, and judged the rest out of order."
        yield finding("MTC-SRC-013", message, Location(entry, span=Span()), basis="budget")


def _unreached(trace: Trace, uses: Sequence[ItemEffect]) -> list[Effect]:
    """The dangerous calls that take something computed, and that no handler was seen to make."""
    reached = {effect.at for effect in trace.effects if effect.run}
    found = {use.effect.at: use.effect for use in uses if _is_open(use.effect)}
    return [effect for at, effect in found.items() if at not in reached]


def _is_open(effect: Effect) -> bool:
    """A path that is wholly computed would pass the gate even as an argument; one under a fixed folder would not."""
    danger, values = DANGERS.get(effect.action), options(effect.operand)
    if danger is Danger.PATH:
        return any(isinstance(one, Text) for one in values)
    return danger is not None and not all(isinstance(one, Known) for one in values)


def _names(items: Sequence[Item]) -> str:
    names = list(dict.fromkeys(shorten(redact(item.name), 80) or "an unnamed item" for item in items))
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
