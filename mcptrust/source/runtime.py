"""The interpreter's settings while code is read."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_STACK_FRAMES = 12_000
"""Enough for the deepest code that the front ends accept, nested as deep as the evaluator follows."""
_OBJECTS_BEFORE_COLLECTING = 400_000


@contextmanager
def deep_stack() -> Iterator[None]:
    """The collector is paused too: the trees live to the end, and searching them again and again doubles the time."""
    limit, collects = sys.getrecursionlimit(), gc.isenabled()
    gc.disable()
    sys.setrecursionlimit(max(limit, _STACK_FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if gc.get_count()[0] <= _OBJECTS_BEFORE_COLLECTING and not gc.get_freeze_count():
            # This moves the little that is left to the oldest generation, where the next full collection frees it.
            gc.freeze()
            gc.unfreeze()
        if collects:
            gc.enable()


def free_garbage() -> None:
    """Between two pieces of work, if much was made since the last time. It looks at nothing older."""
    if gc.get_count()[0] > _OBJECTS_BEFORE_COLLECTING:
        gc.collect(0)
