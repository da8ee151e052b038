"""Finding the few patterns that can match, among thousands: a policy may have a line for each of its servers."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from urllib.parse import unquote

# Matching may ignore case, normalise a URL or path, and treat these three characters alike.
_ALIKE = re.compile(r"[-_.]+")
_SEPARATOR = re.compile(r"[*?/\\:@#\s\[\]]")
_DEFAULT_PORTS = "443 80"


class PatternIndex:
    """Each entry has globs that must all match, and is filed under the rarest piece of plain text in them."""

    def __init__(self, entries: Sequence[Iterable[str | None]]) -> None:
        pieces = [{piece for glob in globs if glob for piece in _pieces(glob)} for globs in entries]
        counts = Counter(piece for some in pieces for piece in some)
        self._places: dict[str, list[int]] = {}
        for place, some in enumerate(pieces):
            rarest = min(some, key=lambda piece: (counts[piece], -len(piece), piece), default="")
            self._places.setdefault(rarest, []).append(place)
        self._lengths = set(map(len, self._places))

    def candidates(self, texts: Iterable[str | None]) -> list[int]:
        """In order, the places of the entries that may match these texts. It never leaves out one that does."""
        text = _folded(" ".join(f"{one} {unquote(one)}" for one in (*texts, _DEFAULT_PORTS) if one))
        found = {text[start : start + size] for size in self._lengths for start in range(len(text) - size + 1)}
        return sorted(place for piece in found & self._places.keys() for place in self._places[piece])


def _pieces(glob: str) -> list[str]:
    if ".." in glob or "%" in glob or glob.lstrip().startswith("!"):
        return []
    return [piece for part in _SEPARATOR.split(_folded(glob)) if (piece := part.strip("-"))]


def _folded(text: str) -> str:
    return _ALIKE.sub("-", text.lower())
