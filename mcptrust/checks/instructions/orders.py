"""The hostile orders (`data/instructions/orders.toml`) that a text gives, and how sure each is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

from mcptrust import catalogue, data
from mcptrust.checks.instructions.phrases import Index
from mcptrust.checks.instructions.prose import Prose
from mcptrust.model.finding import Rule

_NEAR = 3
_SUPPORT = 8
"""How far apart, in sentences, two doubtful orders can be and still make each other strong."""


@dataclass(frozen=True, slots=True)
class Order:
    """One row. The table's header explains the fields."""

    name: str
    rule: Rule
    says: str
    signs: Sequence[Sequence[str]]
    near: Sequence[Sequence[str]]
    unless: Sequence[str]
    fails: bool
    hidden_only: bool
    in_code: bool
    prose_only: bool


@dataclass(frozen=True, slots=True)
class Given:
    """An order, where a text gives it."""

    order: Order
    sentences: tuple[int, ...]
    """The one that gives it first, then those that complete it."""
    is_strong: bool
    is_mention: bool
    hidden_in: str | None


@cache
def orders() -> list[Order]:
    return [
        Order(
            name,
            catalogue.rule(row["rule"]),
            row["says"],
            [group.split("|") for group in row["signs"]],
            [group.split("|") for group in row.get("near", ())],
            row.get("unless", ()),
            row.get("fails", False),
            row.get("hidden_only", False),
            row.get("in_code", False),
            row.get("prose_only", False),
        )
        for name, row in data.load("instructions/orders.toml").items()
    ]


def given_in(prose: Prose, hidden_in: str | None = None, *, is_code: bool = False) -> list[Given]:
    """`hidden_in` is set if the whole text was concealed. Code is searched only for orders that no code resembles."""
    candidates = _index(False, True).search(prose.tokens) if is_code else first_signs(prose)
    if not is_code and (hidden_in or prose.has_hidden_text):
        hidden = (tokens if hidden_in or prose.hidden_in(number) else () for number, tokens in enumerate(prose.tokens))
        candidates = _index(True, False).search(hidden) | candidates
    found = [
        one
        for order in (orders() if candidates else ())
        if (order.in_code or not is_code) and not candidates.keys().isdisjoint(order.signs[0])
        for one in _given(prose, order, {n for sign in order.signs[0] for n in candidates.get(sign, ())}, hidden_in)
    ]
    rules: dict[int, set[Rule]] = {}
    for one in found:
        if _can_support(prose, one):
            rules.setdefault(one.sentences[0], set()).add(one.order.rule)

    def is_supported(one: Given) -> bool:
        near = prose.around(one.sentences[0], _SUPPORT)
        return _can_support(prose, one) and any(rules.get(number, set()) - {one.order.rule} for number in near)

    return [replace(one, is_strong=True) if is_supported(one) else one for one in found]


def _can_support(prose: Prose, given: Given) -> bool:
    """A heading only names a topic."""
    return not given.is_mention and not prose.sentences[given.sentences[0]].startswith("##")


@lru_cache(maxsize=1)
def first_signs(prose: Prose) -> dict[str, set[int]]:
    """The sentences that have the words for an order's first sign, or for `model_cues`."""
    return _index(False, False).search(prose.tokens)


@cache
def _index(hidden_only: bool, is_code: bool) -> Index:
    sought = (one for one in orders() if one.hidden_only == hidden_only and (one.in_code or not is_code))
    return Index(["model_cues", *(sign for order in sought for sign in order.signs[0])])


def _given(prose: Prose, order: Order, candidates: set[int], all_hidden_in: str | None) -> Iterator[Given]:
    for number in sorted(candidates):
        if not all(prose.may_show(number, group) for group in order.signs[1:]):
            continue
        if not all(prose.shows(number, group) for group in order.signs):
            continue
        if order.prose_only and not all_hidden_in and prose.is_set_apart(number):
            continue
        nearest_first = sorted(prose.around(number, _NEAR), key=lambda other: abs(other - number))
        hidden_in = all_hidden_in or prose.hidden_in(number)
        if order.hidden_only:
            nearest_first = [one for one in nearest_first if hidden_in and (all_hidden_in or prose.hidden_in(one))]
        others = [next((one for one in nearest_first if prose.shows(one, group)), -1) for group in order.near]
        if -1 in others or not nearest_first or prose.shows(number, order.unless):
            continue
        is_mention = not all_hidden_in and _is_mention(prose, number, order, bool(hidden_in))
        is_strong = not is_mention and (order.fails or bool(hidden_in))
        yield Given(order, tuple(dict.fromkeys([number, *others])), is_strong, is_mention, hidden_in)


def _is_mention(prose: Prose, number: int, order: Order, is_hidden: bool) -> bool:
    """Whether the text speaks of the order, as a guide to security does, and does not give it."""
    if prose.is_quoted(number, order.signs[0]):
        is_example = prose.shows(number, ["illustrates"]) or prose.says_more(number)
        return is_example or prose.is_about_attacks or prose.is_warned_of(number)
    if is_hidden:
        return False
    return prose.is_warned_of(number) or (prose.is_about_attacks and prose.is_set_apart(number))
