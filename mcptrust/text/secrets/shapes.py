"""Credentials that their own form gives away, in any text. The forms are in `data/secrets.toml`."""

import binascii
import marshal
import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from typing import NamedTuple

from mcptrust import data
from mcptrust.model.location import Json
from mcptrust.text.secrets.values import MASK, UNSURE, Hit, is_made_up, is_stand_in, looks_random, words

_SHORTEST = 20
"""Every shape holds this many characters in a row with no space among them."""
_LONG_TEXT = 2000
_RUN = b"x" * _SHORTEST
_PRINTABLE_AS_X = bytes(ord("x") if ord("!") <= byte <= ord("~") else ord(" ") for byte in range(256))
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[23][0-9A-F]))"


class _Shape(NamedTuple):
    kind: str
    anchor: str
    pattern: str
    loose: bool


@cache
def _shapes() -> list[_Shape]:
    rows = data.load("secrets.toml")["shapes"]
    return [_Shape(row["kind"], row["anchor"], row["pattern"], row.get("loose", False)) for row in rows]


@cache
def _any_anchor() -> re.Pattern[str]:
    """Alternatives are tried one by one at each place, so they are grouped by their first character."""
    anchors = sorted(anchor for shape in _shapes() for anchor in shape.anchor.split("|"))
    groups = groupby(anchors, key=lambda anchor: anchor[0])
    return re.compile("|".join(f"{first}(?:{'|'.join(one[1:] for one in group)})" for first, group in groups))


@cache
def _spaced_anchors() -> list[bytes]:
    return [shape.anchor.encode() for shape in _shapes() if " " in shape.anchor]


@cache
def _compiled(pattern: str, loose: bool) -> re.Pattern[str]:
    return re.compile(f"{_WORD_START}(?:{pattern})" if loose else pattern, re.ASCII)


def may_hold_shape(value: Json) -> bool:
    """False only if no key or string of the value holds a shape.

    Tool lists run to megabytes and seldom hold one. So the value is flattened in C, and only its few long runs
    without a space are searched for an anchor.
    """
    try:
        flat = marshal.dumps(value)
    except ValueError:
        return True
    outline = flat.translate(_PRINTABLE_AS_X) + b" "
    runs = set()
    end = 0
    while (start := outline.find(_RUN, end)) >= 0:
        end = outline.index(b" ", start)
        runs.add(flat[start:end])
    return bool(runs) and (
        any(anchor in flat for anchor in _spaced_anchors()) or bool(_any_anchor().search(b" ".join(runs).decode()))
    )


def find_shapes(text: str) -> list[Hit]:
    """In order, and without overlaps."""
    if len(text) < _SHORTEST or (len(text) > _LONG_TEXT and not may_hold_shape(text)) or not _any_anchor().search(text):
        return []
    hits: list[Hit] = []
    for shape in _shapes():
        if _compiled(shape.anchor, False).search(text):
            found = list(_matches(shape, text))
            hits += found
            text = masked(text, found)
    return sorted(hits)


def _matches(shape: _Shape, text: str) -> Iterator[Hit]:
    pattern = _compiled(shape.pattern, shape.loose)
    for match in pattern.finditer(text):
        start, end = match.span("s" if pattern.groupindex else 0)
        secret = text[start:end]
        # A key of some kilobytes holds any short word by chance.
        sample = secret[:200]
        if not is_stand_in(sample) and (not shape.loose or looks_random(sample)):
            is_public = shape.kind == "jwt" and _has_public_claim(secret)
            yield Hit(start, end, UNSURE if is_public or is_made_up(sample) else shape.kind)


def _has_public_claim(jwt: str) -> bool:
    payload = jwt.split(".")[1].encode().translate(bytes.maketrans(b"-_", b"+/"))
    claims = binascii.a2b_base64(payload + b"A" * (-len(payload) % 4))
    return any(claim.encode() in claims for claim in words("values", "public_claims"))


def masked(text: str, hits: list[Hit]) -> str:
    """The text at the same length, with the hits (in order) blanked so that no later search takes them again."""
    pieces, done = [], 0
    for hit in hits:
        pieces += [text[done : hit.start], MASK * (hit.end - hit.start)]
        done = hit.end
    return "".join([*pieces, text[done:]])
