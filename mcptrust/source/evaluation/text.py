"""Strings that are built from parts, some of which only a run would show."""

import re
from collections.abc import Iterable, Mapping, Sequence

from mcptrust.source.evaluation.values import (
    ABSENT,
    NOT_SEEN,
    Either,
    Known,
    Text,
    Unknown,
    Value,
    derived,
    flattened,
    join,
    options,
    size_of,
)

_MAX_LENGTH = 1_000_000
_MAX_SIZE = 80
"""Parts, counting those of the choices that a text holds."""
_MAX_TEXTS = 24
_PERCENT = re.compile(r"%%|%(?:\((\w+)\))?[-+ #0-9.*]{0,10}([a-zA-Z])")
_BRACES = re.compile(r"\{\{|\}\}|\{(\w*)[^{}]{0,80}\}")


def concatenate(values: Iterable[Value]) -> Value:
    parts: list[Value] = []
    run: list[Known] = []
    for part in (part for value in values for part in (value.parts if isinstance(value, Text) else (value,))):
        if isinstance(part, Known) and isinstance(part.value, str | int | float) and not isinstance(part.value, bool):
            run.append(part)
        else:
            parts += [*_merged(run), _placeholder(part)]
            run = []
    parts += _merged(run)
    if len(parts) <= 1:
        return parts[0] if parts else Known("")
    return Text(parts) if sum(map(size_of, parts)) <= _MAX_SIZE else flattened(parts)


def _placeholder(part: Value) -> Value:
    if isinstance(part, Either):
        return join([one if isinstance(one, Known | Text) else _placeholder(one) for one in part.options])
    return part if isinstance(part, Unknown) else derived(part)


def _merged(run: Sequence[Known]) -> list[Value]:
    texts = [str(part.value) for part in run]
    if sum(map(len, texts)) > _MAX_LENGTH:
        return [max(run, key=lambda part: len(str(part.value))), Unknown()]
    if not any(texts):
        return []
    # Findings point at the first piece that is a fair share of the text, not at a short prefix defined elsewhere.
    share = max(map(len, texts)) / 2
    at = next((part.at for part, text in zip(run, texts, strict=True) if part.at and len(text) >= share), run[0].at)
    return [Known("".join(texts), at)]


def interleave(values: Sequence[Value], separator: Value) -> Value:
    return concatenate([part for value in values for part in (separator, value)][1:])


def formatted(template: Value, args: Sequence[Value], named: Mapping[str, Value], braces: bool = False) -> Value:
    """Fill in `%s` or, with `braces`, `{}`."""
    if not (isinstance(template, Known) and isinstance(template.value, str)):
        return concatenate([template, *args, *named.values()])
    parts: list[Value] = []
    position, unused = 0, iter(args)
    for hole in (_BRACES if braces else _PERCENT).finditer(template.value):
        parts.append(Known(template.value[position : hole.start()], template.at))
        position, key = hole.end(), hole[1]
        if hole[0] in ("%%", "{{", "}}"):
            parts.append(Known(hole[0][0], template.at))
        elif key and key.isdecimal() and len(key) < 4:
            parts.append(args[int(key)] if int(key) < len(args) else ABSENT)
        else:
            value = named.get(key, derived(*args)) if key else next(unused, derived(*args[-1:]))
            is_number = not braces and hole[2] in "dfx" and not isinstance(value, Known)
            parts.append(Unknown() if is_number else value)
    return concatenate([*parts, Known(template.value[position:], template.at)])


def variants(value: Value) -> list[list[Value]]:
    """Ways in which the value can be put together from constants and placeholders. Each constant is in one of them."""
    if isinstance(value, Text):
        choices = [variants(part) for part in value.parts]
        count = max(map(len, choices))
        return [
            [piece for alternatives in choices for piece in alternatives[min(index, len(alternatives) - 1)]]
            for index in range(count)
        ]
    ordered = sorted(options(value), key=lambda option: not isinstance(option, Known | Text))
    return [alternative for one in ordered for alternative in (variants(one) if isinstance(one, Text) else [[one]])]


def render(pieces: Sequence[Value], hole: str = NOT_SEEN) -> str:
    return "".join(str(p.value) if isinstance(p, Known) and p.value is not None else hole for p in pieces)


def possible_texts(value: Value, hole: str = NOT_SEEN) -> list[str]:
    """The texts that the value can be, as far as they are known; none if nothing is."""
    alternatives = (
        alternative
        for alternative in variants(value)
        if any(isinstance(p, Known) and isinstance(p.value, str) for p in alternative)
    )
    texts = list(dict.fromkeys(render(alternative, hole) for alternative in alternatives))
    return [*texts[:_MAX_TEXTS], "\n".join(texts[_MAX_TEXTS:])] if len(texts) > _MAX_TEXTS else texts
