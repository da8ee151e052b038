"""Which detectors run, in which order."""

from collections.abc import Sequence

from mcptrust.detectors.settings import Analysis, Settings
from mcptrust.model.surface import Surface


def analyse_surface(surface: Surface, settings: Settings) -> Analysis:
    """Run every stage over one server's launch and all its listings."""
    return Analysis()


def analyse_context(context: str, members: Sequence[tuple[Surface, Analysis]], settings: Settings) -> Analysis:
    """What only shows across the enabled servers of one config: flows and name collisions.

    A finding that is one server's fault has its `server` set.
    """
    return Analysis()
