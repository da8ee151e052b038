"""One finding for many tools, so that a large server stays readable."""

from collections.abc import Sequence

from mcptrust import catalogue
from mcptrust.model.finding import Finding, Rule
from mcptrust.model.levels import Confidence
from mcptrust.model.location import Pointer, dotted
from mcptrust.model.target import Item
from mcptrust.text.escape import shorten

_NAMED = 3


def some(names: Sequence[str]) -> str:
    """`a`, `a and b`, or `a, b, c and 4 more`."""
    shown = [shorten(name, 80) or "(no name)" for name in names[:_NAMED]]
    if len(names) > _NAMED:
        shown.append(f"{len(names) - _NAMED} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def summarise(
    rule: Rule, claim: str, places: Sequence[tuple[Item, Pointer]], confidence: Confidence | None = None
) -> list[Finding]:
    """A finding that names all these tools, anchored at the first by name; none if there are none.

    `claim` has `{}` where the names go. The order of the tools in their listing changes nothing.
    """
    if not places:
        return []
    names = sorted({item.name for item, _ in places})
    item, pointer = next(place for place in places if place[0].name == names[0])
    alone = len(names) == 1
    return [
        catalogue.finding(
            rule,
            claim.format(some(names)),
            item.at(pointer),
            evidence=", ".join(names),
            basis="\n".join([claim, *names]),
            tool=item.name if alone else None,
            field=dotted(pointer) if alone else None,
            confidence=confidence,
        )
    ]
