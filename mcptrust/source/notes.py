"""What a report says of definitions that the code does not spell out."""

from collections.abc import Iterable

UNSEEN_ITEMS = "Its code offers items that only a run would show"
UNSEEN_TEXT = "Text that is built at run time was not seen"


def after_live_listing(notes: Iterable[str]) -> tuple[str, ...]:
    """Without those that a run has answered."""
    return tuple(note for note in notes if not note.startswith((UNSEEN_ITEMS, UNSEEN_TEXT)))
