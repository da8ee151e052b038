"""What a regular expression in the scanned code lets through. The expressions are read, never compiled."""

import re
from functools import lru_cache

from mcptrust.source.evaluation.taint import ALL_DANGERS, Danger
from mcptrust.source.evaluation.text import possible_texts
from mcptrust.source.evaluation.values import Record, Symbol, Value, made_safe
from mcptrust.source.patterns import matches

_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\]){0,200}\]|\((?:\?P?<(\w+)>|(\?))?|\)")
_NEGATED_CLASS = re.compile(r"(?<!\\)\[\^((?:\\.|[^\]\\]){0,200})\]")
_MAX_PATTERN = 2000


def pattern_of(value: Value) -> str | None:
    """The source of a regular expression, compiled or not."""
    if isinstance(value, Symbol) and (calls := value.calls()):
        value = calls[0].argument(0)
    return next(iter(possible_texts(value, "")), None)


@lru_cache(maxsize=1024)
def ruled_out(pattern: str) -> frozenset[Danger]:
    """The uses for which a value is safe once this text or regular expression is gone from it."""
    if matches("unlisted_characters", pattern):
        return ALL_DANGERS
    return frozenset(danger for danger in Danger if matches(f"{danger}_syntax", pattern))


@lru_cache(maxsize=1024)
def allowed_by(pattern: str) -> frozenset[Danger]:
    """The uses for which a text is safe if all of it matches."""
    if matches("wildcard", pattern):
        return frozenset()
    dangers = ALL_DANGERS - {Danger.PATH} if matches("path_characters", pattern) else ALL_DANGERS
    return dangers.intersection(*(ruled_out(f"[{one}]") for one in _NEGATED_CLASS.findall(pattern[:_MAX_PATTERN])))


def groups_of(pattern: str | None, subject: Value) -> Record:
    """What a match holds, by each group's number and name."""
    groups = Record(rest=made_safe(subject, allowed_by(pattern)) if pattern else subject)
    for key, text in _groups((pattern or "")[:_MAX_PATTERN]):
        groups.fields[key] = made_safe(subject, allowed_by(text))
    return groups


@lru_cache(maxsize=1024)
def _groups(pattern: str) -> list[tuple[str, str]]:
    found: list[tuple[str, str]] = []
    opened: list[tuple[list[str], int]] = []
    count = 0
    for token in _TOKEN.finditer(pattern):
        if token[0].startswith("("):
            count += not token[2]
            opened.append(([] if token[2] else [str(count), *filter(None, [token[1]])], token.end()))
        elif token[0] == ")" and opened:
            keys, start = opened.pop()
            found += [(key, pattern[start : token.start()]) for key in keys]
    return found
