"""Matching patterns against many tokens at once.

A set of positions is an integer, in which bit i stands for token i, or for a cursor that is about to read it. A step
of a pattern moves all cursors with a few operations on those integers. Nothing backtracks, so time is linear in the
text whatever it holds.
"""

from collections.abc import Iterable, Sequence

from mcptrust.checks.injection import patterns
from mcptrust.checks.injection.patterns import Steps
from mcptrust.checks.injection.tokens import tags

_REACH = 32
"""In tokens. Without a bound, a description with no full stops would join words that are far apart."""


class Matcher:
    """A run of tokens that ends in `END`, indexed by tag."""

    def __init__(self, tokens: Sequence[str]) -> None:
        places: dict[str, int] = {}
        bit = 1
        for token in tokens:
            places[token] = places.get(token, 0) | bit
            bit <<= 1
        masks: dict[str, int] = {}
        for token, mask in places.items():
            for tag in tags(token):
                masks[tag] = masks.get(tag, 0) | mask
        self.masks = masks
        self.everywhere = bit - 1
        self.stops = masks["STOP"]
        self.inside = self.everywhere ^ self.stops
        masks["START"] = (self.stops << 1 | 1) & self.everywhere
        self._phrases = patterns.phrases()
        self._ends: dict[str, int] = {}
        self._around: dict[str, int] = {}

    def any_of(self, names: Iterable[str]) -> int:
        """The tokens that have one of these tags."""
        mask = 0
        for name in names:
            mask |= self.masks.get(name, 0)
        return mask

    def ends(self, step: str) -> int:
        """The cursors that a step leaves, when it may start anywhere."""
        cursors = self._ends.get(step)
        if cursors is None:
            cursors = self._ends[step] = self._advance(step, self.everywhere)
        return cursors

    def match(self, pattern: Steps, cursors: int | None = None) -> int:
        """The cursors after each match that starts at one of `cursors`, or anywhere."""
        for step in pattern:
            cursors = self.ends(step) if cursors is None else self._advance(step, cursors)
            if not cursors:
                return 0
        return cursors or 0

    def onwards(self, cursors: int) -> int:
        """The cursors, and every later one of the same clause."""
        return _run(cursors, self.inside)

    def around(self, step: str) -> int:
        """The cursors of the same clause as a match of the step, and near it."""
        if step not in self._around:
            last = self.ends(step) >> 1
            reached, passable, stride = spread(last, _REACH) & self.onwards(last), self.inside, 1
            while stride < _REACH and last:
                last |= last >> stride & passable
                passable &= passable >> stride
                stride *= 2
            self._around[step] = reached | last
        return self._around[step]

    def _advance(self, step: str, cursors: int) -> int:
        before, names, phrase_names, after = patterns.step(step)
        if before.startswith("~"):
            passable = self.inside & ~self.any_of(("COMMA", "COLON")) if before == "~~" else self.inside
            reached = _run(cursors, passable)
            return reached & spread(cursors, int(names[0])) if names[0] else reached
        if before.startswith("@"):
            around = self.around(step.lstrip("@!"))
            return cursors & ~around if before == "@!" else cursors & around
        mask = self.any_of(names)
        if before:
            if before[0] == "<":
                mask <<= 1
                for name in phrase_names:
                    mask |= self.ends(name)
            if before != "-":
                return cursors & ~mask if before[-1] == "!" else cursors & mask
            mask = self.inside & ~mask
        if after == "*":
            return _run(cursors, mask)
        moved = (cursors & mask) << 1
        for name in phrase_names:
            moved |= self._phrase(name, cursors)
        return moved | cursors if after else moved

    def _phrase(self, name: str, cursors: int) -> int:
        anywhere = cursors is self.everywhere
        if not anywhere and not self.ends(name):
            return 0
        moved = 0
        for pattern in self._phrases[name]:
            moved |= self.match(pattern, None if anywhere else cursors)
        return moved


def spread(positions: int, distance: int) -> int:
    """The positions, and those up to `distance` after each."""
    covered = 0
    while covered < distance:
        stride = min(covered + 1, distance - covered)
        positions |= positions << stride
        covered += stride
    return positions


def _run(cursors: int, mask: int) -> int:
    """Where cursors can get to by reading tokens of `mask`. The addition carries each one along its run."""
    return ((cursors & mask) + mask) ^ mask | cursors
