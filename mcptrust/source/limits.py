"""Says once for each server where the analysis stopped short. That is our limit, not a fault of the code."""

from collections.abc import Iterator, Mapping, Sequence

from mcptrust import catalogue
from mcptrust.catalogue import finding
from mcptrust.model.finding import Finding
from mcptrust.model.location import Location, Span
from mcptrust.source.evidence import listed
from mcptrust.source.program import Trace
from mcptrust.source.syntax.code import Place

STOPPED_SHORT = catalogue.rule("MTC-META-006")
PACKAGE_SEEN_IN_PART = catalogue.rule("MTC-SRC-013")


def gaps(trace: Trace, skipped: Mapping[str, Sequence[Place]], entry: str, is_own: bool) -> Iterator[Finding]:
    """`skipped` has the parts of each file that were not parsed. The basis names nothing that an edit would move."""
    handlers, definitions = ([item.name for item in items] for items in (trace.cut_handlers, trace.cut_items))
    parts = [
        (skipped, f"parts of {listed(f'{path}:{places[0].line}' for path, places in skipped.items())} were not parsed"),
        (handlers, f"not every call behind {listed(handlers)} was followed"),
        (definitions, f"the definition of {listed(definitions)} is too large to read whole"),
        (trace.was_cut and not handlers and not definitions, "not every call was followed"),
    ]
    if causes := [text for applies, text in parts if applies]:
        places = [*(places[0].location for places in skipped.values()), *(one.location for one in trace.cut_handlers)]
        yield finding(
            STOPPED_SHORT if is_own else PACKAGE_SEEN_IN_PART,
            f"The analysis stopped short: {'; '.join(causes)}.",
            next(iter(places), Location(entry, span=Span())),
            basis="\n".join(sorted({*skipped, *handlers, *definitions})),
        )
