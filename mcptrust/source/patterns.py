"""The patterns of `data/source/patterns.toml`."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache

from mcptrust import data
from mcptrust.text.identifiers import words_of

_FILE = "source/patterns.toml"
_MAX_TEXT = 4000
"""Only the start of a text is matched, which bounds the time whatever the pattern."""


@dataclass(frozen=True, slots=True)
class CredentialFile:
    name: str
    owners: tuple[str, ...]


@cache
def _compiled(regex: str) -> re.Pattern[str]:
    classes = data.load(_FILE)["classes"]
    return re.compile(
        re.sub(r"\{([a-z_]+)\}", lambda m: f"(?:{'|'.join(classes[m[1]].split())})", regex), re.IGNORECASE
    )


@cache
def _pattern(name: str) -> re.Pattern[str]:
    return _compiled(data.load(_FILE)["patterns"][name]["regex"])


@lru_cache(maxsize=20_000)
def matches(pattern: str, text: str) -> bool:
    return bool(_pattern(pattern).search(text[:_MAX_TEXT]))


def first_group(pattern: str, text: str) -> str:
    found = _pattern(pattern).search(text[:_MAX_TEXT])
    return found[1].lower() if found else ""


def spans(pattern: str, content: bytes, start: int, end: int) -> list[tuple[int, int]]:
    """Every match in a range of any length. Only for a pattern whose repeats are all bounded."""
    return [found.span() for found in re.compile(_pattern(pattern).pattern.encode()).finditer(content, start, end)]


def replace_group(pattern: str, replacement: str, text: str) -> str:
    """The pattern's one group must end its match."""
    return _pattern(pattern).sub(lambda match: text[match.start() : match.start(1)] + replacement, text)


def credential_file(text: str) -> CredentialFile | None:
    for entry in data.load(_FILE)["credentials"].values():
        if _compiled(entry["regex"]).search(text[:_MAX_TEXT]):
            return CredentialFile(entry["name"], tuple(entry["owners"]))
    return None


def as_words(name: str) -> str:
    return " ".join(words_of(name))
