"""The path patterns of the tables in `data/`, which match the end of a path in any letter case."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Generic, TypeVar

_T = TypeVar("_T")


def relative(pattern: str) -> str:
    """Without the `~`, `{config}` or `{system}` that tells `--installed` where to look."""
    return pattern.split("/", 1)[1] if pattern[0] in "~{" else pattern


class PathPatterns(Generic[_T]):
    """Path patterns, filed so that a path is tried against almost none of them."""

    def __init__(self, rows: Iterable[tuple[str, _T]]) -> None:
        self._rows = sorted(rows, key=lambda row: (-row[0].count("/"), -len(row[0]), row[0]))
        self._by_step: dict[str, list[int]] = {}
        self._by_piece: list[tuple[str, int]] = []
        for index, (pattern, _) in enumerate(self._rows):
            if whole_steps := [step for step in pattern.lower().split("/") if "*" not in step]:
                self._by_step.setdefault(whole_steps[0], []).append(index)
            else:
                self._by_piece.append((max(pattern.lower().split("*"), key=len), index))

    def search(self, path: str) -> tuple[_T, str] | None:
        """What the most specific pattern that ends the path stands for, and the folder in front of it."""
        lowered = path.lower()
        indexes = [index for piece, index in self._by_piece if piece in lowered]
        for step in self._by_step.keys() & lowered.split("/"):
            indexes += self._by_step[step]
        for index in sorted(indexes):
            pattern, meaning = self._rows[index]
            if match := _compiled(pattern).search(path):
                return meaning, path[: match.start()].rstrip("/")
        return None


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    wildcards = {"**/": "(?:[^/]+/)*", "**": ".+", "*": "[^/]*"}
    body = "".join(wildcards.get(piece) or re.escape(piece) for piece in re.split(r"(\*\*/?|\*)", pattern))
    return re.compile(rf"(?<![^/]){body}\Z", re.IGNORECASE | re.DOTALL)
