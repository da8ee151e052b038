"""Package names that imitate a well-known one (`data/protected.toml`, and the policy's own).

Thousands of honest packages share words with the well-known ones. So a likeness is strong only where chance can
hardly explain it; the rest is heuristic, and passes the default policy.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from mcptrust import catalogue, data
from mcptrust.model.finding import Rule
from mcptrust.model.levels import Confidence
from mcptrust.model.target import Ecosystem

FAKE_SCOPE = catalogue.rule("MTC-SUP-002")
UNSCOPED = catalogue.rule("MTC-SUP-003")
HOMOGLYPH = catalogue.rule("MTC-SUP-004")
NEAR_MISS = catalogue.rule("MTC-SUP-005")
COMBOSQUAT = catalogue.rule("MTC-SUP-006")

_SEPARATORS = re.compile(r"[-_.]+")
_GIT_NOISE = re.compile(r"^(?:git\+)?\w+://(?:[^/@]*@)?|\.git$|/$")
_LOOKALIKES = (("rn", "m"), ("vv", "w"), ("0", "o"), ("1", "l"))
_KEYBOARD = ("1234567890-", "qwertyuiop", "asdfghjkl", "zxcvbnm")
_LONGEST_NAME = 300


@dataclass(frozen=True, slots=True)
class Likeness:
    rule: Rule
    original: str
    how: str
    """Completes a sentence that starts with the name and ends with the original."""
    confidence: Confidence


def canonical(ecosystem: Ecosystem, name: str) -> str:
    """One spelling for all that a registry treats as the same name."""
    name = name.lower()
    if ecosystem is Ecosystem.PYPI:
        return _SEPARATORS.sub("-", name)
    if ecosystem is Ecosystem.OCI:
        return name.removeprefix("index.").removeprefix("docker.io/")
    return _GIT_NOISE.sub("", name) if ecosystem is Ecosystem.GIT else name


@cache
def protected(ecosystem: Ecosystem, extra: tuple[str, ...] = ()) -> tuple[str, ...]:
    names = data.load("protected.toml")["names"].get(ecosystem, "").split()
    for entry in extra:
        prefix, colon, name = entry.partition(":")
        if not colon or prefix.lower() == ecosystem:
            names.append(canonical(ecosystem, name if colon else entry))
    return tuple(names)


@cache
def _words(name: str) -> Any:
    return data.load("protected.toml")["words"][name]


def likeness(ecosystem: Ecosystem, written: str, extra: tuple[str, ...] = ()) -> Likeness | None:
    """The most telling way in which a name imitates a protected one."""
    name = canonical(ecosystem, written)
    originals = protected(ecosystem, extra)
    scope = _split(name)[0]
    # Only a scope's owner can publish in it.
    if len(name) > _LONGEST_NAME or name in originals or (scope and any(_split(one)[0] == scope for one in originals)):
        return None
    found = [*_homoglyphs(written, name, originals)]
    if scope:
        found += _fake_scopes(name, originals)
    else:
        found += _shadows(ecosystem, name, originals, extra)
        found += _variations(name, [one for one in originals if "/" not in one])
    return max(found, key=lambda one: one.confidence.rank, default=None)


def _split(name: str) -> tuple[str, str]:
    scope, _, rest = name.rpartition("/")
    return scope, rest


def _tokens(name: str) -> list[str]:
    return _SEPARATORS.split(name.lstrip("@"))


def _is_generic(name: str) -> bool:
    return all(token in _words("generic") for token in _tokens(name))


@cache
def _skeleton(name: str) -> str:
    if not name.isascii():
        from mcptrust.checks.unicode.letters import fold

        name = fold(name)
    for drawn, read in _LOOKALIKES:
        name = name.replace(drawn, read)
    return name


def _homoglyphs(written: str, name: str, originals: tuple[str, ...]) -> Iterator[Likeness]:
    skeletons = {_skeleton(name), _skeleton(written.replace("I", "l").lower())}
    for original in originals:
        if _skeleton(original) in skeletons:
            yield Likeness(HOMOGLYPH, original, "is drawn like, but is not,", Confidence.STRONG)


def _fake_scopes(name: str, originals: tuple[str, ...]) -> Iterator[Likeness]:
    scope, rest = _split(name)
    host, owner = _split(scope)
    claims_official = all(token in _words("official") for token in _tokens(owner))
    for original in sorted(originals, key=lambda one: _split(one)[1] != rest):
        real_scope, real_rest = _split(original)
        real_host, real = _split(real_scope)
        if not real or host != real_host:
            continue
        official = real_scope == _words("official_scope")
        same_name = rest == real_rest
        telling = same_name and not _is_generic(rest)
        if not (same_name or official):
            continue
        letters = len(real.lstrip("@"))
        if _distance(owner, real) <= (2 if letters >= 12 else 1) or _skeleton(owner) == _skeleton(real):
            sure = telling or letters >= 8 or _is_stumble(owner, real) or _skeleton(owner) == _skeleton(real)
            if not sure and letters < 5:
                continue
        elif _without_affix(owner.lstrip("@"), real.lstrip("@")) or "".join(_tokens(owner)) == "".join(_tokens(real)):
            sure = telling or official
        elif official and telling and claims_official:
            sure = True
        else:
            continue
        confidence = Confidence.STRONG if sure else Confidence.HEURISTIC
        yield Likeness(FAKE_SCOPE, original if same_name else real_scope, "has a scope that imitates", confidence)


def _shadows(ecosystem: Ecosystem, name: str, originals: tuple[str, ...], extra: tuple[str, ...]) -> Iterator[Likeness]:
    if ecosystem not in (Ecosystem.NPM, Ecosystem.PYPI):
        return
    if ecosystem is Ecosystem.NPM and name in _words("official_python"):
        yield Likeness(UNSCOPED, f"pypi:{name}", "is an npm package, not the well-known", Confidence.STRONG)
    tokens = _tokens(name)
    for original in originals:
        scope, rest = _split(original)
        if not scope or name[-3:] != rest[-3:]:
            continue
        official = scope == _words("official_scope")
        if tokens == _tokens(scope) + _tokens(rest):
            sure = official or not _is_generic(rest)
        elif name == rest and not _is_generic(rest):
            sure = official or any(entry.lower().endswith(original) for entry in extra)
        else:
            continue
        confidence = Confidence.STRONG if sure else Confidence.HEURISTIC
        yield Likeness(UNSCOPED, original, "lacks the scope of", confidence)


def _variations(name: str, originals: list[str]) -> Iterator[Likeness]:
    for original in originals:
        own = _own_part(original)
        if len(original) < 6:
            continue
        distance = _distance(name, original)
        # `mcp-server-gis` is another word, not a slip for `mcp-server-git`.
        allowed = 2 if len(own) >= 9 else 1 if len(own) >= 5 or _own_part(name) == own or own in name else 0
        stumble = distance == 1 and _is_stumble(name, original)
        if distance <= allowed or stumble:
            slip = stumble or (distance == 1 and _is_neighbour_key(name, original))
            how = "is a typing slip for" if slip else f"is {'one edit' if distance == 1 else 'two edits'} away from"
            yield Likeness(NEAR_MISS, original, how, Confidence.STRONG if slip else Confidence.HEURISTIC)
        elif affix := _without_affix(name, original):
            yield Likeness(COMBOSQUAT, original, f'adds "{affix}" to', Confidence.HEURISTIC)


@cache
def _own_part(name: str) -> str:
    return "".join(token for token in _tokens(name) if token not in _words("generic"))


def _without_affix(name: str, original: str) -> str | None:
    """The affix that turns the original into the name."""
    if original not in name:
        return None
    rests = (name.removeprefix(original).strip("-_."), name.removesuffix(original).strip("-_."))
    return next((rest for rest in rests if rest in _words("affixes")), None)


def _distance(one: str, other: str, limit: int = 2) -> int:
    """Edits, a swap of neighbours counting as one; `limit + 1` for any more. Loading a library would cost more."""
    if one == other:
        return 0
    if limit == 0 or abs(len(one) - len(other)) > limit or len(set(one) ^ set(other)) > 2 * limit:
        return limit + 1
    same = next((index for index, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), None)
    if same is None:
        return abs(len(one) - len(other))
    one, other = one[same:], other[same:]
    rests = [(one[1:], other[1:]), (one[1:], other), (one, other[1:])]
    if one[:2] == other[1::-1]:
        rests.append((one[2:], other[2:]))
    return 1 + min(_distance(*rest, limit - 1) for rest in rests)


def _is_stumble(one: str, other: str) -> bool:
    """For names one edit apart: whether two letters are swapped, or one is doubled or undoubled."""
    return sorted(one) == sorted(other) or re.sub(r"(.)\1+", r"\1", one) == re.sub(r"(.)\1+", r"\1", other)


def _is_neighbour_key(one: str, other: str) -> bool:
    """For names one edit apart: whether a key was hit instead of the one beside it."""
    if len(one) != len(other):
        return False
    places = {key: (row, column) for row, keys in enumerate(_KEYBOARD) for column, key in enumerate(keys)}
    pair = next((pair for pair in zip(one, other, strict=True) if pair[0] != pair[1]), ("", ""))
    if not all(key in places for key in pair):
        return False
    (row, column), (other_row, other_column) = sorted(places[key] for key in pair)
    return (other_row - row, other_column - column) in ((0, 1), (1, 0), (1, -1))
